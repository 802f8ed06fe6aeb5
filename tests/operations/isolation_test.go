package operations

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

// A function's statements share one snapshot on PostgreSQL, but on Citus only under REPEATABLE READ.
// Each case stops a function just before it reads the events, and makes the
// change that a compaction or a prune would at that moment.
func TestSQLFunctionsNeverMixTwoMoments(t *testing.T) {
	t.Parallel()
	const (
		thin  = "DELETE FROM worldstore.snapshot; DELETE FROM worldstore.snapshot_page"
		prune = "UPDATE worldstore.world SET first_tick = 5; DELETE FROM worldstore.event WHERE tick < 5"
	)
	for _, c := range []struct{ call, change string }{
		{"state_at('arena', 10)", thin},
		{"history('arena', '1')", prune},
		{"events_between('arena', 0, 10)", prune},
	} {
		for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead} {
			t.Run(fmt.Sprint(c.call, " ", level), func(t *testing.T) {
				ctx := t.Context()
				store := connect(t, pgtest.New(t))
				if _, _, err := game(1).record(t, store, "arena", recorder.Config{}, 0, 10).Snapshot(ctx); err != nil {
					t.Fatal(err)
				}
				pool, query := store.Pool(), "SELECT count(*) FROM worldstore."+c.call
				want, got := ask[int](t, pool, query), 0

				var reader errgroup.Group
				check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
					must(tx.Exec(ctx, "LOCK TABLE worldstore.event"))
					reader.Go(func() error {
						return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: level}, func(tx pgx.Tx) error { return tx.QueryRow(ctx, query).Scan(&got) })
					})
					const waiting = `SELECT EXISTS (SELECT FROM pg_locks JOIN pg_database d ON d.oid = database
						WHERE NOT granted AND datname = current_database())`
					for deadline := time.Now().Add(patience); !ask[bool](t, pool, waiting); time.Sleep(5 * time.Millisecond) {
						equal(t, "the reader never waited for the table", time.Now().After(deadline), false)
					}
					_, err := tx.Exec(ctx, c.change)
					return err
				}))

				err := reader.Wait()
				if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == "40001" && level == pgx.ReadCommitted && pgtest.OnCitus(t) {
					return
				}
				check(err)
				equal(t, "rows", got, want)
			})
		}
	}
}
