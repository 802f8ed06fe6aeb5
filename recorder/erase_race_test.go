package recorder_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

// statementHook is called before each statement of a store.
type statementHook func(sql string)

func (h statementHook) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	h(data.SQL)
	return ctx
}

func (statementHook) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func connectHooked(t *testing.T, url string, hook statementHook) *eventstore.Store {
	t.Helper()
	settings := must(pgxpool.ParseConfig(url))
	settings.ConnConfig.Tracer = hook
	pool := must(pgxpool.NewWithConfig(t.Context(), settings))
	t.Cleanup(pool.Close)
	return must(eventstore.New(t.Context(), pool, eventstore.Config{}))
}

func TestAnEraseOvertakesAnEditThatIsPlanned(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(context.Context, *recorder.Recorder) error{
		"restore": func(ctx context.Context, rec *recorder.Recorder) error {
			return second(rec.Restore(ctx, recorder.RestoreOptions{To: ecs.First()}))
		},
		"merge": func(ctx context.Context, rec *recorder.Recorder) error {
			return second(rec.Merge(ctx, must(rec.Log().State(ctx, ecs.First(), eventstore.Filter{})), recorder.MergeOptions{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := pgtest.New(t)
			store := connect(t, url)
			record(t, store, recorder.Config{}, delta(0, `ann.HP=1`, `bob.HP=1`), delta(1, `ann.HP=`))
			var armed atomic.Bool
			var erased error
			rec := open(t, connectHooked(t, url, func(sql string) {
				if strings.HasPrefix(sql, "BEGIN ISOLATION LEVEL READ COMMITTED") && armed.Swap(false) { // the append's
					_, erased = recorder.Erase(t.Context(), store, arena, recorder.EraseOptions{Entities: []string{"ann"}})
				}
			}), recorder.Config{SnapshotShare: -1})
			armed.Store(true)
			err := edit(t.Context(), rec)
			check(t, erased)
			wantEvents(t, store, arena, "0: bob.HP=1 | 1:")
			wantError(t, err, eventstore.ErrConflict, "erase")
		})
	}
}

func TestARestoreOvertakesThePlanOfAnErase(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	record(t, store, recorder.Config{}, delta(0, `ann.HP=1`, `pet.ChildOf="ann"`, `bob.HP=1`), delta(1, `ann`, `pet`))
	check(t, eraseAnn(ctx, store, sync.OnceFunc(func() {
		rec := open(t, store, recorder.Config{})
		must(rec.Restore(ctx, recorder.RestoreOptions{To: ecs.First(), Selection: ecs.Selection{Entities: []string{"pet"}}}))
		check(t, rec.Close(ctx))
	}), nil))
	wantEvents(t, store, arena, "0: bob.HP=1 | 1: | 2:")
}
