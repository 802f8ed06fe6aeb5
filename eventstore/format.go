package eventstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/worldstore/worldstore/internal/dbsqlc"
	"github.com/worldstore/worldstore/migrations"
)

// newestFormat is the newest format that this release reads and writes. It also works in format 1.
const newestFormat = 2

// Format returns the format in which the store writes: 1 in a database that the
// first release may still use, and 2 from the moment of [migrations.Finalize].
func (s *Store) Format(ctx context.Context) (int, error) { return s.formatIn(ctx, s.queries) }

// formatIn is [Store.Format] on a transaction's own connection. Once that has read
// the table of worlds, the answer holds until it ends, since finalizing locks that table.
func (s *Store) formatIn(ctx context.Context, q *dbsqlc.Queries) (int, error) {
	if s.finalized.Load() { // the format never goes back
		return newestFormat, nil
	}
	found, err := q.Format(ctx)
	switch err = classify(ctx, err); {
	case errors.Is(err, ErrNotMigrated) || isNoRows(err):
		return 0, ErrNotMigrated
	case err != nil:
		return 0, err
	case found.OldestAllowed > newestFormat:
		return 0, fmt.Errorf("%w: it allows format %d and later, and this program has format %d", ErrTooNew, found.OldestAllowed, newestFormat)
	case found.Migration < migrations.Latest():
		return 0, ErrNotMigrated
	case found.CurrentFormat < newestFormat:
		return int(found.CurrentFormat), nil
	}
	s.finalized.Store(true)
	return newestFormat, nil
}

// needFormat2 fails with [ErrNotFinalized], naming the feature, in a database of format 1.
func (s *Store) needFormat2(ctx context.Context, q *dbsqlc.Queries, feature string) error {
	format, err := s.formatIn(ctx, q)
	if err == nil && format < 2 {
		return fmt.Errorf("%s needs format 2: %w", feature, ErrNotFinalized)
	}
	return err
}
