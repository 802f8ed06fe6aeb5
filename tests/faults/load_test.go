//go:build unix

package faults

import (
	"context"
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

var _ = register(operation{
	name: "load",
	step: func(ctx context.Context, w *worker) error {
		tick := w.anyTick()
		state, err := projection.Load(ctx, w.store, w.world, ecs.AtTick(tick), projection.Options{})
		if err == nil {
			err = checkState(state, tick)
		}
		if err == nil {
			w.report(w.extent.Head)
			err = verify(ctx, w)
		}
		return ignore(err, eventstore.ErrPruned)
	},
	check: verify,
})

func verify(ctx context.Context, w *worker) error {
	report, err := w.log.Verify(ctx, eventstore.VerifyOptions{})
	if len(report.Problems) > 0 {
		return fmt.Errorf("verify found %+v", report.Problems)
	}
	return err
}
