package edit

import (
	"context"
	"maps"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/upcast"
)

// overlay is the state as a restore would leave it, without a copy of the world.
type overlay struct {
	now     *ecs.State
	touched map[string]bool // entities that change
	changed *ecs.State      // those entities, afterwards
}

func newOverlay(now *ecs.State, changes []ecs.Change) overlay {
	a := overlay{now: now, touched: map[string]bool{}, changed: &ecs.State{}}
	for _, c := range changes {
		if !a.touched[c.Entity] {
			a.touched[c.Entity] = true
			a.changed.SetComponents(c.Entity, slices.Clone(now.Components(c.Entity)))
		}
		a.changed.Set(c.Entity, c.Component, c.After)
	}
	return a
}

func (a overlay) exists(id string) bool {
	if a.touched[id] {
		return len(a.changed.Components(id)) > 0
	}
	return len(a.now.Components(id)) > 0
}

// holders returns, for each of the targets, the values that would refer to it.
func (a overlay) holders(schema *upcast.Schema, targets map[string]bool) map[string][]delta.Key {
	found := map[string][]delta.Key{}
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
						found[target] = append(found[target], delta.Key{Entity: id, Component: c.Name})
					}
				}
			}
		}
	}
	return found
}

// checkRefs finds the references that changes, leading back towards a tick, would
// break or duplicate. What is broken already is not the restore's doing.
func (h Head) checkRefs(ctx context.Context, tick ecs.Tick, changes []ecs.Change) ([]Warning, error) {
	schema, after := h.Schema.Until(h.State.Version), newOverlay(h.State, changes)
	var referred []string
	for _, c := range changes {
		referred = append(referred, schema.Refs(c.Component, c.After)...)
	}
	if err := h.hold(ctx, ecs.Selection{Entities: validIDs(referred)}); err != nil {
		return nil, err
	}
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

	if err := h.holdReferrers(ctx, schema, targets); err != nil {
		return nil, err
	}
	holders := after.holders(schema, targets)
	for target, values := range holders {
		if !after.exists(target) {
			for _, at := range values {
				warnings = append(warnings, Warning{Kind: Dangling, Entity: at.Entity, Component: at.Component, Target: target})
			}
			delete(holders, target)
		}
	}
	duplicates, err := h.duplicates(ctx, tick, schema, regained, holders)
	return sortByReference(append(warnings, duplicates...)), err
}

// validIDs removes the targets of references that no entity can have as its id.
func validIDs(ids []string) []string {
	return slices.DeleteFunc(ids, func(id string) bool { return ecs.CheckName(id) != nil })
}

// holdReferrers makes sure that State has every entity that may refer to one of the targets.
func (h Head) holdReferrers(ctx context.Context, schema *upcast.Schema, targets map[string]bool) error {
	if len(targets) == 0 {
		return nil
	}
	for _, component := range schema.RefComponents() {
		referrers := ecs.Selection{With: []string{component}}
		if component == selector.ChildOf {
			referrers = ecs.Selection{Entities: slices.Collect(maps.Keys(targets)), Descendants: true}
		}
		if err := h.hold(ctx, referrers); err != nil {
			return err
		}
	}
	return nil
}

// duplicates keeps the regained references that another value holds now and did
// not hold at the tick. Sharing that the game itself had set up is no mistake.
func (h Head) duplicates(ctx context.Context, tick ecs.Tick, schema *upcast.Schema, regained []Warning, holders map[string][]delta.Key) ([]Warning, error) {
	suspects := map[string]bool{}
	for target, values := range holders {
		holders[target] = slices.DeleteFunc(values, func(at delta.Key) bool { return at.Component == selector.ChildOf })
		if len(holders[target]) < 2 {
			delete(holders, target)
		}
		for _, at := range holders[target] {
			suspects[at.Entity] = true
		}
	}
	if len(suspects) == 0 {
		return nil, nil
	}
	past, err := h.past(ctx, tick, slices.Collect(maps.Keys(suspects)))
	if err != nil {
		return nil, err
	}
	heldThen := map[delta.Key]selector.Set{}
	for target, values := range holders {
		holders[target] = slices.DeleteFunc(values, func(at delta.Key) bool {
			if _, known := heldThen[at]; !known {
				heldThen[at] = selector.SetOf(schema.Refs(at.Component, past.Value(at.Entity, at.Component))...)
			}
			return heldThen[at].Has(target)
		})
	}

	var duplicates []Warning
	for _, w := range regained {
		for _, at := range holders[w.Target] {
			if at != w.holder() {
				w.Others = append(w.Others, at.Entity)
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
