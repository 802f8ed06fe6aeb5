package eventstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// unnamed runs every query as an unnamed statement, whatever the pool's own
// habit, because a transaction-mode pooler loses named ones.
type unnamed struct{ db dbsqlc.DBTX }

func withMode(args []any) []any { return append([]any{pgx.QueryExecModeCacheDescribe}, args...) }

func (u unnamed) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return u.db.Exec(ctx, sql, withMode(args)...)
}

func (u unnamed) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return u.db.Query(ctx, sql, withMode(args)...)
}

func (u unnamed) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return u.db.QueryRow(ctx, sql, withMode(args)...)
}

func isNoRows(err error) bool { return errors.Is(err, pgx.ErrNoRows) }

// Every query of the store is a lookup by key, which a plan made on stale
// statistics, or compiled, can only slow down. The first setting, which plain
// PostgreSQL ignores, has Citus pass the others on to its workers.
const planByKey = "SET LOCAL citus.propagate_set_commands = 'local'; SET LOCAL jit = off; SET LOCAL enable_seqscan = off"

const beginRead = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; " + planByKey

// Writes wait for locks and then look again, which needs READ COMMITTED.
const beginPlain = "BEGIN ISOLATION LEVEL READ COMMITTED"

// writeSettings make a transaction durable, without weakening a stricter
// setting, and end it if its process stalls while holding locks.
func writeSettings(idle time.Duration) string {
	return fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d; "+
		"SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'", idle.Milliseconds())
}

func beginWrite(idle time.Duration) string { return beginPlain + "; " + writeSettings(idle) }

// beginChange starts the transactions that reshape history, which may compute for a while between statements.
var beginChange = beginWrite(2*time.Minute) + "; " + planByKey

// transaction is a pgx transaction with the store's queries on it.
type transaction struct {
	tx pgx.Tx
	q  *dbsqlc.Queries
}

func (s *Store) begin(ctx context.Context, statement string) (transaction, error) {
	tx, err := s.pool.BeginTx(ctx, pgx.TxOptions{BeginQuery: statement})
	return transaction{tx, dbsqlc.New(unnamed{tx})}, err
}

// finish runs work and commits, or rolls back if it fails.
func (t transaction) finish(ctx context.Context, work func(transaction) error) error {
	defer t.tx.Rollback(ctx) //nolint:errcheck // a failed rollback closes the connection, which is as good
	if err := work(t); err != nil {
		return err
	}
	return t.tx.Commit(ctx)
}

func (s *Store) transact(ctx context.Context, statement string, work func(transaction) error) error {
	t, err := s.begin(ctx, statement)
	if err == nil {
		err = t.finish(ctx, work)
	}
	return classify(ctx, err)
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// orZero reads a nullable column.
func orZero[T any](p *T) T {
	if p == nil {
		var zero T
		return zero
	}
	return *p
}
