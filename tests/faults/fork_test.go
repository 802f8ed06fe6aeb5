//go:build unix

package faults

import (
	"context"
	"errors"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// A fork keeps all that it inherited while its parent is compacted and pruned.
var _ = register(operation{name: "fork", step: func(ctx context.Context, w *worker) error {
	return w.onFork(ctx, "fork", func(log *eventstore.Log, fork eventstore.World) error {
		time.Sleep(2 * rest)
		return checkTicks(ctx, log, fork.First, fork.Head)
	})
}})

// onFork gives an operation a world of its own for one round, and reports the round if it succeeds.
// The fork lasts until the next, which drops it.
func (w *worker) onFork(ctx context.Context, suffix string, use func(*eventstore.Log, eventstore.World) error) error {
	name := w.world + "-" + suffix
	log, err := w.store.Log(ctx, name)
	if err == nil {
		err = log.Drop(ctx, eventstore.DropOptions{Takeover: true})
	}
	if ignore(err, eventstore.ErrNotFound) != nil {
		return err
	}
	fork, err := w.log.Fork(ctx, name, ecs.AtTick(w.anyTick()))
	// A fork whose outcome was unknown may have landed since the drop.
	if errors.Is(err, eventstore.ErrPruned) || errors.Is(err, eventstore.ErrExists) {
		return nil
	}
	if err == nil {
		log, err = w.store.Log(ctx, name)
	}
	if err == nil {
		err = use(log, fork)
	}
	if err == nil {
		w.report(w.extent.Head)
	}
	return err
}
