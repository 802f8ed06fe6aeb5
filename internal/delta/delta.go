// Package delta pairs events with the values that they replaced. The log stores
// no old values, so whatever goes backward or reports a net change (rollback, a
// cursor, a read model) works them out while it applies events, and keeps them here.
package delta

import (
	"cmp"
	"slices"

	"github.com/worldstore/worldstore/ecs"
)

// Delta is a run of events that can be taken back. The zero Delta is empty.
type Delta struct {
	Events []ecs.Event
	Before []ecs.Value // for each event, the value that it replaced
}

// WithRoom returns an empty delta that takes n events without growing.
func WithRoom(n int) Delta {
	return Delta{make([]ecs.Event, 0, n), make([]ecs.Value, 0, n)}
}

// Of returns the delta that makes changes, crediting each to actor.
func Of(changes []ecs.Change, actor string) Delta {
	d := WithRoom(len(changes))
	for _, c := range changes {
		d.Add(ecs.Event{Entity: c.Entity, Component: c.Component, Data: c.After, Actor: actor}, c.Before)
	}
	return d
}

// Add appends an event that has already been applied.
func (d *Delta) Add(e ecs.Event, before ecs.Value) {
	d.Events, d.Before = append(d.Events, e), append(d.Before, before)
}

// Append appends a delta that came later.
func (d *Delta) Append(later Delta) {
	d.Events, d.Before = append(d.Events, later.Events...), append(d.Before, later.Before...)
}

// Set applies an event to state and appends it, even if it changes nothing.
func (d *Delta) Set(state *ecs.State, e ecs.Event) {
	d.Add(e, state.Set(e.Entity, e.Component, e.Data))
}

// Apply is [Delta.Set] for an event that is not yet as the log stores it: one
// that changes nothing is dropped, and an [ecs.Despawn] becomes its removals.
func (d *Delta) Apply(state *ecs.State, e ecs.Event) {
	if e.Component == "" {
		for _, c := range slices.Clone(state.Components(e.Entity)) {
			d.Set(state, ecs.Event{Entity: e.Entity, Component: c.Name, Actor: e.Actor})
		}
	} else if !state.Value(e.Entity, e.Component).Equal(e.Data) {
		d.Set(state, e)
	}
}

// Undo takes the delta back from the state that it led to.
func (d Delta) Undo(state *ecs.State) {
	for i, e := range slices.Backward(d.Events) {
		state.Set(e.Entity, e.Component, d.Before[i])
	}
}

// Inverse returns the delta that leads back. Its events have no actors.
func (d Delta) Inverse() Delta {
	back := WithRoom(len(d.Events))
	for i, e := range slices.Backward(d.Events) {
		back.Add(ecs.Event{Entity: e.Entity, Component: e.Component, Data: d.Before[i]}, e.Data)
	}
	return back
}

// Changes returns the net effect of the events, ordered like [ecs.Diff].
func (d Delta) Changes() []ecs.Change {
	changes := slices.Grow([]ecs.Change(nil), len(d.Events))
	for i, e := range d.Events {
		changes = append(changes, ecs.Change{Entity: e.Entity, Component: e.Component, Before: d.Before[i], After: e.Data})
	}
	slices.SortStableFunc(changes, func(a, b ecs.Change) int {
		return Key{a.Entity, a.Component}.Compare(Key{b.Entity, b.Component})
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

// Key names one value of a world.
type Key struct{ Entity, Component string }

// KeyOf returns the key that an event sets.
func KeyOf(e ecs.Event) Key { return Key{e.Entity, e.Component} }

// Compare orders keys like [ecs.Diff].
func (k Key) Compare(other Key) int {
	if k.Entity != other.Entity {
		return ecs.CompareIDs(k.Entity, other.Entity)
	}
	return cmp.Compare(k.Component, other.Component)
}

// EventOverhead is about what an event costs in memory besides its text.
const EventOverhead = 96

// Size estimates the memory that a commit holds, in bytes. Component names are
// not counted, since events share them.
func Size(c *ecs.Commit) int {
	const commitOverhead = 256
	size := commitOverhead + len(c.Inputs) + len(c.Meta)
	for i := range c.Events {
		e := &c.Events[i]
		size += EventOverhead + len(e.Entity) + len(e.Data) + len(e.Actor)
	}
	return size
}
