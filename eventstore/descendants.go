package eventstore

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

func (l privateLog) Descendants(ctx context.Context, position ecs.Position, entities, prefixes []string) (*ecs.State, error) {
	roots := layout.NewFilter(append([]string{}, entities...), nil, prefixes...)
	childOf := layout.NewFilter(nil, []string{"ChildOf"})
	return fetch(ctx, l.Log, func(v *view) (state *ecs.State, err error) {
		target, err := v.resolve(ctx, position)
		if err != nil {
			return nil, err
		}
		last, found, err := v.lastSnapshot(ctx, target.Tick)
		if err == nil && found {
			var since layout.SnapshotBuilder
			for reached := last.Tick; reached < target.Tick && err == nil; {
				reached, err = v.tables.FoldFiltered(ctx, v.spansOf(reached+1, target.Tick)[0], childOf, since.Set)
			}
			if err == nil {
				state, err = v.tables.Descendants(ctx, last, &since, roots)
			}
		}
		if err == nil && !found || l.passOver(ctx, last, err) {
			state, err = v.load(ctx, target, childOf)
		}
		if err == nil {
			state.Tick, state.Version = ecs.Tick(target.Tick), int(target.Version)
		}
		return state, err
	})
}
