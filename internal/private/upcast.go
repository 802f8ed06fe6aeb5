package private

import (
	"context"
	"slices"

	"github.com/worldstore/worldstore/ecs"
)

// StepsOf takes an *upcast.Schema, which may be nil. Package upcast sets it.
var StepsOf func(schema any) Steps

// Steps is the private half of an upcast.Schema.
type Steps interface {
	// Format returns the oldest format of database that can store the schema: 2 if
	// it has steps or refs that programs which know only format 1 cannot read.
	Format() int
	// Reach describes the steps from one version to another.
	Reach(from, to int) Reach
	// Renamed returns what the steps between two versions that rename ids make of each
	// of the given ones, whether or not it exists. One on which a step fails gives "".
	Renamed(ctx context.Context, ids []string, from, to int) ([]string, error)
	// Trace is Schema.State that says more, and always returns a copy.
	Trace(ctx context.Context, state *ecs.State, to int) (Trace, error)
}

// Trace is an upcast state, with how it came about.
type Trace struct {
	State *ecs.State
	// Origins has, for each entity that was renamed or spawned, the former id of it or
	// of its source. One that a step on the whole world made has none.
	Origins map[string]string
	// Unmatched is set if a step found nothing to work on, which a dry run can explain.
	Unmatched bool
}

// Reach says how far some steps reach beyond the entity that they work on.
type Reach struct {
	// Resources lists those that decide what the steps do, as the older version names them.
	Resources []string
	Spawns    bool // one entity may become several
	Renames   bool // ids may change
	World     bool // a step sees the whole world
}

// ChangesIDs reports whether an entity may come from one with another id.
func (r Reach) ChangesIDs() bool { return r.Spawns || r.Renames }

// OneEntity reports whether each entity is upcast from its own components alone, and keeps its id.
func (r Reach) OneEntity() bool { return len(r.Resources) == 0 && !r.ChangesIDs() && !r.World }

// SourceIDs returns the entities that must be read before the steps to work out the given ones after them, with ""
// for the resources. It returns nil, meaning all, if ids is nil or a step renames ids or sees the whole world.
func (r Reach) SourceIDs(ids []string) []string {
	if ids == nil || r.World || r.Renames && slices.ContainsFunc(ids, func(id string) bool { return id != "" }) {
		return nil
	}
	sources := slices.Clone(ids)
	if len(r.Resources) > 0 {
		sources = append(sources, "")
	}
	if r.Spawns {
		for _, id := range ids {
			for end := range id {
				if end > 0 {
					sources = append(sources, id[:end])
				}
			}
		}
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}
