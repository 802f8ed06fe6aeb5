//go:build unix

package faults

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

// This is an operator's restore. The games also restore their own worlds as they run.
var _ = register(operation{name: "restore", step: func(ctx context.Context, w *worker) error {
	return w.onFork(ctx, "restored", func(log *eventstore.Log, fork eventstore.World) error {
		rec, err := recorder.Open(ctx, w.store, fork.Name, recorder.Config{MustExist: true, Lease: lease})
		if err != nil {
			return err
		}
		to := (fork.First + fork.Head) / 2
		_, err = rec.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTick(to)})
		if err := rec.Close(ctx); err != nil {
			return err
		}
		if err != nil {
			return err
		}
		state, err := log.State(ctx, ecs.Head(), eventstore.Filter{})
		if err != nil {
			return err
		}
		return checkState(state, to)
	})
}})
