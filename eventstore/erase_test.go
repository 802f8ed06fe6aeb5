package eventstore_test

import (
	"context"
	"errors"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/erase"
	"github.com/worldstore/worldstore/internal/private"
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
