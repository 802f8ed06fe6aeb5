//go:build unix

package faults

import (
	"context"
	"fmt"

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
}, check: checkRestoresAreAudited})

// checkRestoresAreAudited finds a restore that was stored without its entry in the audit, or with two.
func checkRestoresAreAudited(ctx context.Context, w *worker) error {
	var wrong []string
	err := w.store.Pool().QueryRow(ctx, `SELECT array_agg(c.world || ' at ' || c.tick) FROM worldstore.commits c
		WHERE c.kind = 'restore' AND (SELECT count(*) FROM worldstore.audit_entry a WHERE a.tick = c.tick AND a.commit_time = c.time) <> 1`).Scan(&wrong)
	if err == nil && len(wrong) > 0 {
		return fmt.Errorf("these restores are not audited exactly once: %q", wrong)
	}
	return err
}
