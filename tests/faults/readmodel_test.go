//go:build unix

package faults

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/projection"
)

var _ = register(operation{
	name: "read-model", follows: true,
	step: func(ctx context.Context, w *worker) error {
		_, err := lastTick(w.world).Run(ctx, w.store, w.world, w.following())
		return err
	},
	check: func(ctx context.Context, w *worker) error {
		var tick ecs.Tick
		err := w.store.Pool().QueryRow(ctx, "SELECT tick FROM public.last_"+w.world).Scan(&tick)
		if err == nil && (tick < w.reported || tick > w.extent.Head) {
			err = fmt.Errorf("the table is at tick %d, and the model reported %d", tick, w.reported)
		}
		return err
	},
})

func (w *worker) following() projection.RunOptions {
	return projection.RunOptions{Follow: true, Progress: func(status projection.Status) { w.report(status.Tick) }}
}

// lastTick keeps the last tick that it applied, and so sees any that is skipped or takes effect twice.
func lastTick(world string) projection.ReadModel {
	table := "public.last_" + world
	return projection.ReadModel{
		Name: "last-tick",
		Reset: func(ctx context.Context, tx pgx.Tx) error {
			// It fails if the table is there: nothing here is a reason to rebuild.
			_, err := tx.Exec(ctx, "CREATE TABLE "+table+" AS SELECT -1::bigint AS tick")
			return err
		},
		Apply: func(ctx context.Context, tx pgx.Tx, update projection.Update) error {
			var last ecs.Tick
			err := tx.QueryRow(ctx, "UPDATE "+table+" SET tick = $1 FROM "+table+" AS was RETURNING was.tick", update.Tick).Scan(&last)
			if err != nil {
				return err
			}
			before := ecs.NewState(0)
			if last >= 0 {
				before = stateAt(last)
			}
			if last >= 0 && update.Tick != last+1 || !slices.Equal(update.Changes, ecs.Diff(before, stateAt(update.Tick))) {
				return fmt.Errorf("after tick %d came tick %d, with %+v", last, update.Tick, update.Changes)
			}
			return nil
		},
	}
}
