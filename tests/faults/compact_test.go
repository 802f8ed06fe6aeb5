//go:build unix

package faults

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

var _ = register(operation{name: "compact", step: func(ctx context.Context, w *worker) error {
	report, err := w.log.Compact(ctx, ecs.AtTick(max(w.extent.First, w.extent.Head-20)))
	if err == nil && report.Commits > 0 {
		w.report(report.Before)
	}
	return ignore(err, eventstore.ErrPruned)
}})
