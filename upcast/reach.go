package upcast

import (
	"fmt"
	"slices"

	"github.com/worldstore/worldstore/ecs"
)

// Reading returns the step with the resources that it may read, as the steps before it
// leave them. A jq program finds them in $resources, and a Go function by [GetResource].
// One that the world lacks is absent there. Only [JQ] and the entity and spawn steps take it.
func (s Step) Reading(resources ...string) Step {
	s.reads = slices.Clone(resources)
	return s
}

// GetResource decodes a resource that the step names with [Step.Reading], and reports whether the world has it.
func GetResource[T any](e *Entity, name string) (value T, ok bool, err error) {
	if !slices.Contains(e.step.reads, name) {
		return value, false, fmt.Errorf("the step reads the resource %q without saying so; add .Reading(%[1]q)", name)
	}
	return decode[T]("resource", name, e.step.resource(name))
}

func (s *Step) resource(name string) ecs.Value {
	for _, c := range s.resources {
		if c.Name == name {
			return c.Value
		}
	}
	return ""
}

// missingResource returns one that the step reads and was not given, if any.
func (s *Step) missingResource() string {
	for _, name := range s.reads {
		if s.resource(name) == "" {
			return name
		}
	}
	return ""
}

// Reach says how far some steps reach beyond the entity that they work on.
type Reach struct {
	// Resources lists those that decide what the steps do, as the older version names them.
	Resources []string
	Spawns    bool // one entity may become several
	Renames   bool // ids may change
	World     bool // a step sees the whole world
}

// OneEntity reports whether each entity is upcast from its own components alone, and keeps its id.
func (r Reach) OneEntity() bool { return len(r.Resources) == 0 && !r.Spawns && !r.Renames && !r.World }

// Reach describes the steps from one version to another.
func (s *Schema) Reach(from, to int) (r Reach) {
	steps := s.between(from, to)
	for i := len(steps) - 1; i >= 0; i-- {
		step := &steps[i]
		if step.kind == renameComponent && slices.Contains(r.Resources, step.to) {
			r.Resources = append(r.Resources, step.from)
		}
		r.Resources = append(r.Resources, step.reads...)
		r.Spawns, r.Renames, r.World = r.Spawns || step.spawns(), r.Renames || step.renames(), r.World || step.onWorld()
	}
	slices.Sort(r.Resources)
	r.Resources = slices.Compact(r.Resources)
	return r
}

// SourceIDs is [Schema.Sources] for entities, with "" for the resources. It returns nil,
// meaning all, if ids is nil or a step in between renames ids or sees the whole world.
func (s *Schema) SourceIDs(ids []string, from, to int) []string {
	reach := s.Reach(from, to)
	if ids == nil || reach.World || reach.Renames && slices.ContainsFunc(ids, func(id string) bool { return id != "" }) {
		return nil
	}
	sources := slices.Clone(ids)
	if len(reach.Resources) > 0 {
		sources = append(sources, "")
	}
	if reach.Spawns {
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
