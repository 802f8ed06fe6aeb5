package eventstore_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/erase"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

// A restore would copy what the erase has yet to reach to the head, where its plan does not look.
func TestARestoreIsRefusedUntilAnEraseIsFinished(t *testing.T) {
	t.Parallel()
	ctx, store, history := t.Context(), newStore(t), goldAt(0, 1)
	history[0].Events[0].Data = `"secret"`
	log := record(t, store, "w", eventstore.WriterConfig{}, history)
	cutShort := errors.New("cut short")
	fails(t, failure(private.LogOf(log).Erase(ctx, erase.Job{
		Plan:      erase.Plan{Texts: []string{"secret"}},
		Stretches: func(context.Context, string, []string, []erase.Stretch) ([]erase.Stretch, error) { return nil, nil },
		Cleaned:   func(context.Context, erase.Plan, []string) error { return cutShort },
	})), cutShort)
	same(t, "listed as erasing", must(store.Worlds(ctx))[0].Erasing, true)

	rec := must(recorder.Open(ctx, store, "w", recorder.Config{}))
	defer rec.Close(ctx)
	fails(t, failure(rec.Restore(ctx, recorder.RestoreOptions{To: ecs.First()})), eventstore.ErrConflict, "erased")
	must(recorder.Erase(ctx, store, "w", recorder.EraseOptions{Texts: []string{"secret"}}))
	must(rec.Restore(ctx, recorder.RestoreOptions{To: ecs.First()}))
	same(t, "the head", valuesOf(must(log.State(ctx, ecs.Head(), eventstore.Filter{}))), values{{"1", "Gold"}: `"[erased]"`})
}

// An id that is replaced in the old ticks and not yet in the new ones is not removed when it should be.
func TestNoSnapshotIsTakenOfAHalfErasedHistory(t *testing.T) {
	t.Parallel()
	ctx, url, history := t.Context(), pgtest.New(t), goldAt(0, 1, 2)
	history[0].Events[0].Entity = "secret"
	history[1].Events = append(history[1].Events, ecs.Event{Entity: "secret", Component: "Gold"})
	store, options := connect(t, url), recorder.EraseOptions{Texts: []string{"secret"}}
	log := record(t, store, "w", eventstore.WriterConfig{}, history[:2])
	must(log.Fork(ctx, "fork", ecs.First())) // which makes tick 0 a step of its own

	running, kill := context.WithCancel(ctx)
	defer kill()
	steps := 0
	killed := connectHooked(t, url, func(sql string) {
		if steps += strings.Count(sql, "name: DeleteEvents"); steps == 2 {
			kill()
		}
	})
	fails(t, failure(recorder.Erase(running, killed, "w", options)), context.Canceled, "not finished")
	record(t, store, "w", eventstore.WriterConfig{SnapshotShare: 1e-6}, history[2:])
	_, _, err := log.Snapshot(ctx)
	fails(t, err, eventstore.ErrConflict, "erase is unfinished")
	must(recorder.Erase(ctx, store, "w", options))
	same(t, "the head", valuesOf(must(log.State(ctx, ecs.Head(), eventstore.Filter{}))), values{{"1", "Gold"}: "2"})
	same(t, "problems", must(log.Verify(ctx, eventstore.VerifyOptions{})).Problems, nil)
}
