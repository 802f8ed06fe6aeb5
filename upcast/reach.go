package upcast

import (
	"fmt"
	"slices"

	"github.com/worldstore/worldstore/internal/private"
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
	return decode[T]("resource", name, e.step.resources.Value("", name))
}

// missingResource returns one that the step reads and was not given, if any.
func (s *Step) missingResource() string {
	for _, name := range s.reads {
		if s.resources.Value("", name) == "" {
			return name
		}
	}
	return ""
}

// privateSteps has the methods of [private.Steps], which documents them.
type privateSteps struct{ *Schema }

func init() {
	private.StepsOf = func(schema any) private.Steps { return privateSteps{schema.(*Schema)} }
}

func (s privateSteps) Reach(from, to int) (r private.Reach) {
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
