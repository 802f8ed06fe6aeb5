//go:build unix

package faults

import (
	"context"
	"fmt"
)

var _ = register(operation{
	name: "snapshot",
	step: func(ctx context.Context, w *worker) error {
		tick, taken, err := w.log.Snapshot(ctx)
		if err == nil && taken {
			w.report(tick)
		}
		return err
	},
	check: func(ctx context.Context, w *worker) error {
		const unmatched = `SELECT count(*) FROM worldstore.shared_page h
			FULL JOIN (SELECT * FROM worldstore.snapshot_page WHERE shared <> 0) p ON p.family = h.family AND p.shared = h.page
			WHERE p.shared IS NULL OR h.page IS NULL`
		var pages int
		if err := w.store.Pool().QueryRow(ctx, unmatched).Scan(&pages); err != nil || pages == 0 {
			return err
		}
		return fmt.Errorf("%d shared pages are missing, or belong to no snapshot", pages)
	},
})
