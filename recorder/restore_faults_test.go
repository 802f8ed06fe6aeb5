package recorder_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

func TestAnEditThatIsNotYetDurableStillSaysWhatChanged(t *testing.T) {
	for name, edit := range map[string]func(context.Context, *recorder.Recorder) (recorder.Outcome, error){
		"restore": func(ctx context.Context, rec *recorder.Recorder) (recorder.Outcome, error) {
			result, err := rec.Restore(ctx, backTo(0))
			return result.Outcome, err
		},
		"merge": func(ctx context.Context, rec *recorder.Recorder) (recorder.Outcome, error) {
			result, err := rec.Merge(ctx, saveOf(1, `{"a":{"HP":1}}`), recorder.MergeOptions{})
			return result.Outcome, err
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, "")
			s.tick("", `a.HP=1`)
			s.tick("", `a.HP=2`)
			s.ok(s.rec.Flush(t.Context()))

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			blocker := must(s.store.Pool().Begin(t.Context()))
			defer blocker.Rollback(context.Background())
			must(blocker.Exec(t.Context(), "LOCK worldstore.commit IN SHARE MODE"))
			go func() {
				for ctx.Err() == nil && s.rec.Stats().Head < 2 {
					time.Sleep(time.Millisecond)
				}
				cancel()
			}()
			outcome, err := edit(ctx, s.rec)
			s.ok(blocker.Rollback(t.Context()))
			if !errors.Is(err, context.Canceled) {
				t.Fatalf("got %v, want the context's error", err)
			}
			s.is(outcome, `{2 1 true 1 [{a HP 2 1}]}`)
			s.holds(`a.HP=1`)
		})
	}
}

func TestUndoingAnActorIsRightOrRefusedWhereverAPruneFalls(t *testing.T) {
	first := newStage(t, "")
	var beforeRead func()
	config := first.store.Pool().Config()
	config.PrepareConn = func(context.Context, *pgx.Conn) (bool, error) {
		if beforeRead != nil {
			beforeRead()
		}
		return true, nil
	}
	pool := must(pgxpool.NewWithConfig(t.Context(), config))
	defer pool.Close()
	store := must(eventstore.New(t.Context(), pool, eventstore.Config{}))
	defer store.Close()

	for moment, pruned := 1, true; pruned; moment++ {
		s := first.another(fmt.Sprint("w", moment), recorder.Config{})
		s.tick("", `a.HP=1`)
		s.tick("mal", `a.HP=2`)
		s.ok(s.rec.Flush(t.Context()))
		dry := must(recorder.OpenDryRun(t.Context(), store, s.world, recorder.Config{}))
		reads := 0
		beforeRead = func() {
			if reads++; reads == moment {
				must(s.rec.Log().Prune(t.Context(), ecs.AtTick(1), eventstore.PruneOptions{}))
			}
		}
		result, err := dry.Restore(t.Context(), recorder.RestoreOptions{To: ecs.AtTick(0), By: "mal"})
		beforeRead, pruned = nil, reads >= moment
		if !errors.Is(err, eventstore.ErrPruned) {
			s.ok(err)
			s.is(result.Changes, `[{a HP 2 1}]`)
		}
	}
}

func TestAReplayThatAPruneOvertakesFails(t *testing.T) {
	s := newStage(t, "")
	s.tick("", `a.HP=1`)
	s.tick("", `a.HP=2`)
	s.ok(s.rec.Flush(t.Context()))
	idle := func(*recorder.Recorder) (recorder.StepFunc, error) {
		_, err := s.rec.Log().Prune(t.Context(), ecs.AtTick(1), eventstore.PruneOptions{})
		return func(ecs.Tick, ecs.Value) error { return nil }, err
	}
	if result, err := recorder.Replay(t.Context(), s.store, s.world, idle, recorder.ReplayOptions{}); !errors.Is(err, eventstore.ErrPruned) {
		t.Errorf("got %+v and %v, want ErrPruned", result, err)
	}
}

func TestAnEditCountsTheUpgradeAndTheSamplesThatItStores(t *testing.T) {
	for _, unconfirmed := range []int{0, 4} {
		s := newStage(t, "")
		s.tick("", `a.Life=1`)
		s.reopen(recorder.Config{MaxUnconfirmed: unconfirmed, Schema: must(upcast.New(upcast.Definition{
			Versions: []upcast.Version{{Number: 2, Steps: []upcast.Step{upcast.RenameComponent("Life", "HP")}}},
		}))})
		health := must(recorder.TrackWith[string, int](s.rec, "HP", recorder.Every(100)))
		s.is(must(s.rec.Upgrade(t.Context())).Events, "2")
		s.ok(errors.Join(health.Set("a", 2), s.rec.CommitSync(t.Context(), 2)))
		s.is([]int{must(s.rec.Restore(t.Context(), backTo(0))).Events, len(s.lastCommit().Events)}, "[2 2]")
	}
}
