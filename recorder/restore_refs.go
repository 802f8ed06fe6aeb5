package recorder

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/upcast"
)

// WarningKind says what is wrong with a reference.
type WarningKind string

// The kinds of [Warning].
const (
	// Dangling is a reference that a restore leaves pointing at no entity.
	Dangling WarningKind = "dangling"
	// Duplicate is a reference that a restore brings back although another value
	// has taken it up since, as when a chest regains an item that a player carries.
	Duplicate WarningKind = "duplicate"
	// Outside is a reference in a merged save to an entity that is not in the save.
	// It is kept as it is, and may mean something else in this world.
	Outside WarningKind = "outside"
)

// Warning is about one reference, as the schema's refs find them.
type Warning struct {
	Kind      WarningKind
	Entity    string // that holds the reference; "" for a resource
	Component string
	Target    string // the id referred to
	// Others lists, for a duplicate, the entities that have taken up the reference,
	// with "" for a resource.
	Others []string
}

// String returns the warning as a sentence for people.
func (w Warning) String() string {
	refers := fmt.Sprintf("%s refers to %q", describe(w.Entity, w.Component), w.Target)
	switch w.Kind {
	case Dangling:
		return refers + ", which does not exist after the restore"
	case Outside:
		return refers + ", which is not in the save"
	}
	const shown = 5
	var others []string
	for _, id := range w.Others[:min(len(w.Others), shown)] {
		if id == "" {
			others = append(others, "a resource")
		} else {
			others = append(others, fmt.Sprintf("entity %q", id))
		}
	}
	if len(w.Others) > shown {
		others = append(others, fmt.Sprintf("%d more", len(w.Others)-shown))
	}
	return fmt.Sprintf("%s again, though it has since gone to %s: it may be duplicated", refers, strings.Join(others, ", "))
}

func sortWarnings(warnings []Warning) []Warning {
	compare := func(a, b Warning) int {
		return cmp.Or(address{a.Entity, a.Component}.compare(address{b.Entity, b.Component}),
			ecs.CompareIDs(a.Target, b.Target), cmp.Compare(a.Kind, b.Kind))
	}
	slices.SortFunc(warnings, compare)
	return slices.CompactFunc(warnings, func(a, b Warning) bool { return compare(a, b) == 0 })
}

// aftermath is the state as a restore would leave it, without a copy of the world.
type aftermath struct {
	now     *ecs.State
	touched map[string]bool // entities that change
	changed *ecs.State      // those entities, afterwards
}

func newAftermath(now *ecs.State, changes []ecs.Change) aftermath {
	a := aftermath{now: now, touched: map[string]bool{}, changed: &ecs.State{}}
	for _, c := range changes {
		if !a.touched[c.Entity] {
			a.touched[c.Entity] = true
			a.changed.SetComponents(c.Entity, slices.Clone(now.Components(c.Entity)))
		}
		a.changed.Set(c.Entity, c.Component, c.After)
	}
	return a
}

func (a aftermath) exists(id string) bool {
	if a.touched[id] {
		return len(a.changed.Components(id)) > 0
	}
	return len(a.now.Components(id)) > 0
}

// holders returns, for each of the targets, the values that would refer to it.
func (a aftermath) holders(schema *upcast.Schema, targets map[string]bool) map[string][]address {
	found := map[string][]address{}
	if len(targets) == 0 {
		return found
	}
	for _, state := range []*ecs.State{a.now, a.changed} {
		for id, components := range state.All() {
			for _, c := range components {
				if !schema.HasRefs(c.Name) || state == a.now && a.touched[id] {
					continue
				}
				for _, target := range schema.Refs(c.Name, c.Value) {
					if targets[target] {
						found[target] = append(found[target], address{id, c.Name})
					}
				}
			}
		}
	}
	return found
}

// checkRefs finds the references that changes, leading back towards a tick, would
// break or duplicate. What is broken already is not the restore's doing.
func (s *site) checkRefs(ctx context.Context, tick ecs.Tick, changes []ecs.Change) ([]Warning, error) {
	schema, after := s.schema.Until(s.state.Version), newAftermath(s.state, changes)
	var warnings, regained []Warning
	targets := map[string]bool{}
	for _, c := range changes {
		if c.Entity != "" && !after.exists(c.Entity) {
			targets[c.Entity] = true
		}
		held := selector.SetOf(schema.Refs(c.Component, c.Before)...)
		for _, target := range schema.Refs(c.Component, c.After) {
			switch {
			case held.Has(target):
			case !after.exists(target):
				warnings = append(warnings, Warning{Kind: Dangling, Entity: c.Entity, Component: c.Component, Target: target})
			case c.Component != selector.ChildOf: // a parent may have any number of children
				regained = append(regained, Warning{Kind: Duplicate, Entity: c.Entity, Component: c.Component, Target: target})
				targets[target] = true
			}
		}
	}

	holders := after.holders(schema, targets)
	for target, values := range holders {
		if !after.exists(target) {
			for _, at := range values {
				warnings = append(warnings, Warning{Kind: Dangling, Entity: at.entity, Component: at.component, Target: target})
			}
			delete(holders, target)
		}
	}
	duplicates, err := s.duplicates(ctx, tick, schema, regained, holders)
	return sortWarnings(append(warnings, duplicates...)), err
}

// duplicates keeps the regained references that another value holds now and did
// not hold at the tick. Sharing that the game itself had set up is no mistake.
func (s *site) duplicates(ctx context.Context, tick ecs.Tick, schema *upcast.Schema, regained []Warning, holders map[string][]address) ([]Warning, error) {
	suspects := map[string]bool{}
	for target, values := range holders {
		holders[target] = slices.DeleteFunc(values, func(at address) bool { return at.component == selector.ChildOf })
		if len(holders[target]) < 2 {
			delete(holders, target)
		}
		for _, at := range holders[target] {
			suspects[at.entity] = true
		}
	}
	if len(suspects) == 0 {
		return nil, nil
	}
	past, err := s.past(ctx, tick, slices.Collect(maps.Keys(suspects)))
	if err != nil {
		return nil, err
	}
	heldThen := map[address]selector.Set{}
	for target, values := range holders {
		holders[target] = slices.DeleteFunc(values, func(at address) bool {
			if _, known := heldThen[at]; !known {
				heldThen[at] = selector.SetOf(schema.Refs(at.component, past.Value(at.entity, at.component))...)
			}
			return heldThen[at].Has(target)
		})
	}

	var duplicates []Warning
	for _, w := range regained {
		for _, at := range holders[w.Target] {
			if at != (address{w.Entity, w.Component}) {
				w.Others = append(w.Others, at.entity)
			}
		}
		if len(w.Others) > 0 {
			slices.SortFunc(w.Others, ecs.CompareIDs)
			w.Others = slices.Compact(w.Others)
			duplicates = append(duplicates, w)
		}
	}
	return duplicates, nil
}
