//go:build unix

package faults

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/projection"
)

// The typed tables hold one row for each tick of entity 1, which moves at every tick.
var _ = register(operation{
	name: "project", follows: true,
	step: func(ctx context.Context, w *worker) error {
		// In rounds, unlike the read model, which follows.
		result, err := projection.Project(ctx, w.store, w.world, projection.ProjectOptions{Into: "tables_" + w.world})
		if err == nil {
			w.report(result.Tick)
		}
		return err
	},
	check: func(ctx context.Context, w *worker) error {
		var tick ecs.Tick
		var position ecs.Value
		last := ecs.Tick(-1)
		rows, _ := w.store.Pool().Query(ctx, `SELECT from_tick, format('{"x":%s,"y":%s}', x, y) FROM tables_`+w.world+`."Position_history" WHERE entity = '1' ORDER BY 1`)
		_, err := pgx.ForEachRow(rows, []any{&tick, &position}, func() error {
			if last >= 0 && tick != last+1 || position != stateAt(tick).Value("1", "Position") {
				return fmt.Errorf("after tick %d, the history has %s at tick %d", last, position, tick)
			}
			last = tick
			return nil
		})
		if err == nil && last < w.reported {
			err = fmt.Errorf("the history ends at tick %d, before %d", last, w.reported)
		}
		return err
	},
})
