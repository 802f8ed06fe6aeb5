package eventstore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/dbsqlc"
	"github.com/worldstore/worldstore/internal/private"
)

func (l privateLog) Crossings(ctx context.Context, after ecs.Tick) ([]private.Crossing, error) {
	return fetch(ctx, l.Log, func(v *view) ([]private.Crossing, error) { return v.crossings(ctx, int64(after), math.MaxInt32) })
}

func (v *view) crossings(ctx context.Context, after int64, most int32) (crossings []private.Crossing, err error) {
	// The spans do not name an ancestor whose ticks were thinned, so the parents are followed too.
	inherited := map[int32]int64{v.row.World: math.MaxInt64}
	for _, s := range v.spans {
		inherited[s.Source] = max(inherited[s.Source], s.To)
	}
	forks, err := v.q.ListParents(ctx, v.family)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(forks, func(a, b dbsqlc.ListParentsRow) int { return cmp.Compare(b.World, a.World) }) // children first
	for _, fork := range forks {
		if last, ok := inherited[fork.World]; ok {
			inherited[*fork.Parent] = max(inherited[*fork.Parent], min(last, orZero(fork.ForkTick)))
		}
	}
	query := dbsqlc.ListCrossingsParams{Family: v.family, After: after, Most: most}
	for world, last := range inherited {
		query.Worlds, query.LastTicks = append(query.Worlds, world), append(query.LastTicks, last)
	}
	rows, err := v.q.ListCrossings(ctx, query)
	for _, row := range rows {
		c := private.Crossing{Tick: ecs.Tick(row.Tick), Version: int(row.Version)}
		if err := cmp.Or(json.Unmarshal([]byte(row.Departed), &c.Departed), json.Unmarshal([]byte(row.Arrived), &c.Arrived)); err != nil {
			return nil, fmt.Errorf("%w: the transfers of tick %d: %w", ErrCorrupt, row.Tick, err)
		}
		crossings = append(crossings, c)
	}
	return crossings, err
}
