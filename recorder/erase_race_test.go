package recorder_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

func connectHooked(t *testing.T, url string, hook pgtest.StatementHook) *eventstore.Store {
	t.Helper()
	settings := must(pgxpool.ParseConfig(url))
	settings.ConnConfig.Tracer = hook
	pool := must(pgxpool.NewWithConfig(t.Context(), settings))
	t.Cleanup(pool.Close)
	return must(eventstore.New(t.Context(), pool, eventstore.Config{}))
}

// eraseOneStep kills an erase when it has rewritten the ticks up to one, and no later ones.
func eraseOneStep(t *testing.T, url string, log *eventstore.Log, upTo ecs.Tick, options recorder.EraseOptions) {
	t.Helper()
	must(log.Fork(t.Context(), "fork", ecs.AtTick(upTo))) // which makes those ticks a step of their own
	running, kill := context.WithCancel(t.Context())
	defer kill()
	steps := 0
	store := connectHooked(t, url, func(sql string) {
		if steps += strings.Count(sql, "name: DeleteEvents"); steps == 2 {
			kill()
		}
	})
	wantError(t, second(recorder.Erase(running, store, arena, options)), context.Canceled, "not finished")
}

func formatState(state *ecs.State) string {
	return strings.ReplaceAll(formatChanges(ecs.Diff(&ecs.State{}, state)), ":->", "=")
}

func TestARecorderNeverHoldsAHalfErasedHead(t *testing.T) {
	t.Parallel()
	ann := recorder.EraseOptions{Entities: []string{"ann"}, Descendants: true}
	for name, c := range map[string]struct {
		options             recorder.EraseOptions
		erased, later, want string
	}{
		"half an entity": {ann, `ann.HP=1`, `ann.Mail="a"`, `bob.HP=1`},
		"a traded item":  {ann, `ann.HP=1 sword.ChildOf="ann" sword.Edge=1`, `ann.HP= sword.ChildOf="bob"`, `bob.HP=1 sword.ChildOf="bob" sword.Edge=1`},
		"a renamed id":   {recorder.EraseOptions{Texts: []string{"ann"}}, `ann.HP=1`, `ann.HP=`, `bob.HP=1`},
		"a resource":     {recorder.EraseOptions{Texts: []string{"ann"}}, `.Gold-ann=1`, `.Gold-ann=2`, `.Gold-[erased]=2 bob.HP=1`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, ctx := pgtest.New(t), t.Context()
			store := connect(t, url)
			log := record(t, store, recorder.Config{}, delta(0, `bob.HP=1`), delta(1, strings.Fields(c.erased)...), delta(2, strings.Fields(c.later)...))
			eraseOneStep(t, url, log, 1, c.options)
			for _, partial := range []bool{false, true} {
				rec := open(t, store, recorder.Config{Partial: partial})
				if partial {
					if loaded := rec.Loaded(); len(loaded) > 0 {
						t.Errorf("a partial recorder starts with %v", loaded)
					}
					must(rec.Load(ctx, ecs.Selection{Entities: []string{"ann", "bob", "[erased]"}, Descendants: true}))
				}
				if got := formatState(must(rec.State())); got != c.want {
					t.Errorf("with Partial %v, the recorder has %s, want %s", partial, got, c.want)
				}
				check(t, rec.Close(ctx))
			}
			erase(t, store, c.options)
			wantStored(t, store, arena, c.want)
		})
	}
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
