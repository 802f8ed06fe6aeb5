//go:build unix

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

// Neither a scan nor a bisection is misled by the compactions and prunes around it.
var _ = register(operation{name: "find", step: func(ctx context.Context, w *worker) error {
	want := w.anyTick()
	options := projection.FindOptions{When: fmt.Sprintf(".resources.Clock >= %d", want), Bisect: rand.N(2) == 0}
	if _, restored := restoredAt(want); restored {
		return nil
	} else if options.Bisect { // a restore turns the clock back
		options.When = fmt.Sprintf(".tick >= %d", want)
	}
	options.From = ecs.AtTick(w.extent.First)
	commit, found, err := projection.Find(ctx, w.store, w.world, options)
	if err != nil {
		return ignore(err, eventstore.ErrPruned)
	} else if !found || commit.Tick != want {
		return fmt.Errorf("%+v gave tick %d (found: %v)", options, commit.Tick, found)
	}
	w.report(w.extent.Head)
	return nil
}})
