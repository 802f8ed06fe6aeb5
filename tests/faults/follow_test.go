//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

// A follower gets every tick once, and one that was killed resumes where it was.
var _ = register(operation{name: "follow", follows: true, step: func(ctx context.Context, w *worker) error {
	var options projection.FollowOptions
	var state *ecs.State
	if w.reported >= w.extent.First {
		options.Resume, state = &projection.Resume{Tick: w.reported}, stateAt(w.reported)
	}
	started := false
	for line, err := range projection.Follow(ctx, w.store, w.world, options) {
		switch {
		case err != nil && started:
			return permanent(ignore(err, eventstore.ErrPruned))
		case err != nil:
			return ignore(err, eventstore.ErrPruned)
		case line.Frame != nil && started:
			return fmt.Errorf("a frame at tick %d, though history has not changed", line.Tick)
		case line.Frame != nil:
			state = line.Frame
		case line.Tick != w.reported+1:
			return fmt.Errorf("tick %d follows tick %d", line.Tick, w.reported)
		default:
			state.Apply(line.Commit)
		}
		if err := checkState(state, line.Tick); err != nil {
			return err
		}
		started = true
		w.report(line.Tick)
	}
	return errors.New("the follower ended with no error")
}})
