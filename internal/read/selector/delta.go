package selector

import (
	"cmp"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
)

// Delta is what one commit did to a [View].
type Delta struct {
	// Commit has the version that the view shows, and the events that lead
	// from its previous state to its present one. They may share memory with
	// the commit that was applied.
	ecs.Commit
	// Before holds, for each event, the value that it replaced.
	Before []ecs.Value
	// Replaced holds, for each event of the commit that was applied, the
	// as-written value that it replaced. Setting those in reverse undoes it.
	Replaced []ecs.Value
	// Upgraded reports that the version shown rose with this commit.
	Upgraded bool
}

// Line returns the delta as a line of a recording.
func (d Delta) Line() ecs.Line { return ecs.Line{Commit: d.Commit, Upgraded: d.Upgraded} }

// Changes returns the net effect of the events, ordered like [ecs.Diff].
func (d Delta) Changes() []ecs.Change { return Net(d.AppendChanges(nil)) }

// AppendChanges appends one change per event, in order.
func (d Delta) AppendChanges(changes []ecs.Change) []ecs.Change {
	changes = slices.Grow(changes, len(d.Events))
	for i, e := range d.Events {
		changes = append(changes, ecs.Change{Entity: e.Entity, Component: e.Component, Before: d.Before[i], After: e.Data})
	}
	return changes
}

// Net reduces, in place, changes that happened in the order given to their net
// effect, ordered like [ecs.Diff].
func Net(changes []ecs.Change) []ecs.Change {
	slices.SortStableFunc(changes, func(a, b ecs.Change) int {
		if a.Entity != b.Entity {
			return ecs.CompareIDs(a.Entity, b.Entity)
		}
		return cmp.Compare(a.Component, b.Component)
	})
	net := changes[:0]
	for i := 0; i < len(changes); {
		c := changes[i]
		for i++; i < len(changes) && changes[i].Entity == c.Entity && changes[i].Component == c.Component; i++ {
			c.After = changes[i].After
		}
		if !c.Before.Equal(c.After) {
			net = append(net, c)
		}
	}
	return net
}

func (d *Delta) add(e ecs.Event, before ecs.Value) {
	d.Events, d.Before = append(d.Events, e), append(d.Before, before)
}

// replace gives an entity of the state new components, and adds the difference.
func (d *Delta) replace(state *ecs.State, id string, components []ecs.Component) {
	old := state.Components(id)
	for _, c := range old {
		if valueOf(components, c.Name) == "" {
			d.add(ecs.Event{Entity: id, Component: c.Name}, c.Value)
		}
	}
	for _, c := range components {
		if before := valueOf(old, c.Name); !before.Equal(c.Value) {
			d.add(ecs.Event{Entity: id, Component: c.Name, Data: c.Value}, before)
		}
	}
	state.SetComponents(strings.Clone(id), components)
}

// credit gives each derived event the actor of the last cause on the same
// component or, since upcasting renames and splits, on the same entity.
func credit(derived, causes []ecs.Event) {
	if len(derived) == 0 || !slices.ContainsFunc(causes, func(e ecs.Event) bool { return e.Actor != "" }) {
		return
	}
	type key struct{ entity, component string }
	actors := make(map[key]string, 2*len(causes))
	for _, e := range causes {
		actors[key{e.Entity, e.Component}] = e.Actor
		actors[key{entity: e.Entity}] = e.Actor
	}
	for i, e := range derived {
		actor, ok := actors[key{e.Entity, e.Component}]
		if !ok {
			actor = actors[key{entity: e.Entity}]
		}
		derived[i].Actor = actor
	}
}
