package eventstore

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

func (l privateLog) Descendants(ctx context.Context, position ecs.Position, entities, prefixes []string) (state *ecs.State, err error) {
	roots := layout.NewFilter(append([]string{}, entities...), nil).WithPrefixes(prefixes)
	childOf := layout.NewFilter(nil, []string{"ChildOf"})
	err = l.read(ctx, func(v *view) error {
		target, err := v.resolve(ctx, position)
		if err != nil {
			return err
		}
		last, found, err := v.lastSnapshot(ctx, target.Tick)
		if err == nil && found {
			var since layout.SnapshotBuilder
			for reached := last.Tick; reached < target.Tick && err == nil; {
				reached, err = v.tables.FoldChanges(ctx, &since, v.spansOf(reached+1, target.Tick)[0], childOf)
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
		return err
	})
	if err != nil {
		return nil, err
	}
	return state, nil
}
