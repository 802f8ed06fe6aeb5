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

// Sources returns the components that must be read in version from to work out
// the given ones in version to. It returns nil, meaning all, if components is nil
// or a step in between may look at any of them.
func (s *Schema) Sources(components []string, from, to int) []string {
	if components == nil {
		return nil
	}
	needed := slices.Clone(components)
	for _, step := range slices.Backward(s.between(from, to)) {
		switch needed = append(needed, step.reads...); {
		case step.onEntity() || step.onWorld():
			return nil
		case step.kind == renameComponent && (slices.Contains(needed, step.to) || slices.Contains(needed, step.from)):
			needed = append(needed, step.from, step.to)
		case step.kind == addComponent && slices.Contains(needed, step.component):
			if len(step.with) == 0 {
				return nil
			}
			needed = append(needed, step.with...)
		}
	}
	slices.Sort(needed)
	return slices.Compact(needed)
}

// FormerNames returns the other names that components of version to have had
// since version from.
func (s *Schema) FormerNames(components []string, from, to int) (former []string) {
	current := slices.Clone(components)
	for _, step := range slices.Backward(s.between(from, to)) {
		if i := slices.Index(current, step.to); step.kind == renameComponent && i >= 0 {
			current[i], former = step.from, append(former, step.from)
		}
	}
	return former
}

func (s privateSteps) Format() int {
	for _, paths := range s.newestRefs() {
		if slices.ContainsFunc(paths, func(path refPath) bool { return path.startsWith("keys") }) {
			return 2
		}
	}
	for version := 2; version <= s.Version(); version++ {
		if _, own := s.versionRefs[version]; own || slices.ContainsFunc(s.between(version-1, version), func(step Step) bool {
			return len(step.reads) > 0 || step.spawns() || step.onWorld() || step.compiled != nil && step.compiled.HasVariables()
		}) {
			return 2
		}
	}
	return 1
}
