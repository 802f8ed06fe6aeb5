package ecs

import "slices"

// Change is the difference in one component between two states.
type Change struct {
	Entity        string // "" for a resource
	Component     string
	Before, After Value // "" for absent
}

// Diff returns what changes between two states, ordered by entity
// ([CompareIDs]) and then component. Values that are [Value.Equal] are no change.
func Diff(from, to *State) []Change {
	type pair struct {
		id            string
		before, after []Component
	}
	var pairs []pair
	kept, room := 0, 0
	for id, after := range to.entities {
		before, ok := from.entities[id]
		if ok {
			kept++
		}
		if !slices.EqualFunc(before, after, func(a, b Component) bool { return a.Name == b.Name && a.Value.Equal(b.Value) }) {
			pairs, room = append(pairs, pair{id, before, after}), room+differing(before, after)
		}
	}
	if kept < len(from.entities) {
		for id, before := range from.entities {
			if _, ok := to.entities[id]; !ok {
				pairs, room = append(pairs, pair{id, before, nil}), room+len(before)
			}
		}
	}
	slices.SortFunc(pairs, func(a, b pair) int { return CompareIDs(a.id, b.id) })
	changes := slices.Grow([]Change(nil), room)
	for _, p := range pairs {
		changes = appendChanges(changes, p.id, p.before, p.after)
	}
	return changes
}

// differing estimates an entity's changes from its bytes alone. Growing the
// result instead would be a good part of a large diff.
func differing(before, after []Component) int {
	n := max(len(before), len(after))
	for i := range min(len(before), len(after)) {
		if before[i] == after[i] {
			n--
		}
	}
	return n
}

func appendChanges(changes []Change, id string, before, after []Component) []Change {
	for len(before) > 0 || len(after) > 0 {
		switch {
		case len(after) == 0 || len(before) > 0 && before[0].Name < after[0].Name:
			changes = append(changes, Change{id, before[0].Name, before[0].Value, ""})
			before = before[1:]
		case len(before) == 0 || after[0].Name < before[0].Name:
			changes = append(changes, Change{id, after[0].Name, "", after[0].Value})
			after = after[1:]
		default:
			if !before[0].Value.Equal(after[0].Value) {
				changes = append(changes, Change{id, after[0].Name, before[0].Value, after[0].Value})
			}
			before, after = before[1:], after[1:]
		}
	}
	return changes
}
