//go:build unix

package faults

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// Nothing else discards the games' ticks, so checking each before it goes, and the rest at the end, checks them all.
var _ = register(operation{
	name: "prune",
	step: func(ctx context.Context, w *worker) error {
		cut := w.extent.Head - 80
		if cut <= w.extent.First {
			return nil
		}
		// The prune of a process that was killed may land now.
		if err := checkTicks(ctx, w.log, w.extent.First, cut); err != nil {
			return ignore(err, eventstore.ErrPruned)
		}
		report, err := w.log.Prune(ctx, ecs.AtTick(cut), eventstore.PruneOptions{})
		if err == nil && report.Commits > 0 {
			w.report(report.First)
		}
		return ignore(err, eventstore.ErrPruned)
	},
	check: func(ctx context.Context, w *worker) error {
		return checkTicks(ctx, w.log, w.extent.First, w.extent.Head)
	},
})
