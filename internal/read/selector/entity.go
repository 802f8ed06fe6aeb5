package selector

import (
	"iter"

	"github.com/worldstore/worldstore/ecs"
)

// members yields the entities of the set that exist in the state.
func members(state *ecs.State, set Set) iter.Seq2[string, []ecs.Component] {
	return func(yield func(string, []ecs.Component) bool) {
		if set.all || len(set.prefixes) > 0 {
			for id, components := range state.All() {
				if id != "" && (set.all || set.Has(id)) && !yield(id, components) {
					return
				}
			}
			return
		}
		for id := range set.ids {
			if components := state.Components(id); len(components) > 0 && !yield(id, components) {
				return
			}
		}
	}
}

func valueOf(components []ecs.Component, name string) ecs.Value {
	for _, c := range components {
		if c.Name == name {
			return c.Value
		}
	}
	return ""
}
