package eventstore

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/internal/postgres/citus"
)

// Distribute shards the store across a Citus cluster, keeping each world with
// its forks on one worker. The database must be migrated and have the citus
// extension; it may be new or filled. Every other call works as before.
//
// It is one transaction, which other users of the store wait for while the rows
// are copied. Calling it again changes nothing.
func Distribute(ctx context.Context, pool *pgxpool.Pool) error {
	if _, err := New(ctx, pool, Config{}); err != nil {
		return err
	}
	if err := citus.Distribute(ctx, pool); err != nil {
		return fmt.Errorf("distribute the database: %w", classify(ctx, err))
	}
	return nil
}
