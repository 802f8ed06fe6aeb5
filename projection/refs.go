package projection

import (
	"cmp"
	"context"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// DanglingRef is a reference to the entity Target, which does not exist, from a
// component of Entity, or from a resource if Entity is empty.
type DanglingRef struct {
	Entity, Component, Target string
}

// CheckRefs returns the references at a position whose target does not exist,
// ordered by entity and component. ChildOf is always a reference, and the
// schema's refs name the others. A selection chooses whose references are
// checked; their targets may be anywhere in the world.
func CheckRefs(ctx context.Context, store *eventstore.Store, world string, pos ecs.Position, options Options) ([]DanglingRef, error) {
	return consistently(func() ([]DanglingRef, error) {
		r, err := newReader(ctx, store, world, options)
		if err != nil {
			return nil, err
		}
		at, err := r.resolve(ctx, pos)
		if err != nil {
			return nil, err
		}
		whole, err := r.log.State(ctx, ecs.AtTick(at.Tick), eventstore.Filter{})
		if err != nil {
			return nil, err
		}
		if whole, err = r.upcast(ctx, whole); err != nil {
			return nil, err
		}
		holders, err := r.sel.Select(ctx, whole)
		if err != nil {
			return nil, err
		}
		var dangling []DanglingRef
		schema := r.schema.Until(whole.Version)
		for id, components := range holders.All() {
			for _, c := range components {
				for _, target := range schema.Refs(c.Name, c.Value) {
					if len(whole.Components(target)) == 0 {
						dangling = append(dangling, DanglingRef{Entity: id, Component: c.Name, Target: target})
					}
				}
			}
		}
		slices.SortFunc(dangling, func(a, b DanglingRef) int {
			return cmp.Or(ecs.CompareIDs(a.Entity, b.Entity), cmp.Compare(a.Component, b.Component), ecs.CompareIDs(a.Target, b.Target))
		})
		return slices.Compact(dangling), nil
	})
}
