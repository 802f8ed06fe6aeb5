package projection

import (
	"cmp"
	"context"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read"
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
	return read.Consistently(func() ([]DanglingRef, error) {
		r, err := read.OpenAt(ctx, store, world, pos, read.Options(options))
		if err != nil {
			return nil, err
		}
		whole, err := r.Whole(ctx, r.At)
		if err != nil {
			return nil, err
		}
		holders, err := r.Selector.Select(ctx, whole)
		if err != nil {
			return nil, err
		}
		var dangling []DanglingRef
		schema := r.Schema.Until(whole.Version)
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
