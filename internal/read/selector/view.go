package selector

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
)

// View turns as-written commits into upcast, selected deltas. After each one
// its state is what upcasting and selecting from scratch would give, so
// entities enter and leave it as they start and cease to match.
//
// Events are never upcast one by one, which would revive old values when a
// component is split or merged. The view upcasts each entity that a commit
// touched and reports the difference. A commit therefore costs about its own
// events, unless it changes the version of a view that upcasts.
//
// A View is not safe for concurrent use. After an error from [View.Apply] its
// state is undefined, and it must be discarded.
type View struct {
	sel     *Selector
	version int

	// Each of these is the same pointer as the one before it when its stage
	// has nothing to do.
	written, upcast, shown *ecs.State

	links   *links
	matched Set
	crossed Set // entered or left matched with the last change; all of it after a fresh start
}

// NewView starts a view at an as-written state, which it takes over. It shows
// the given version, or with 0 each commit's own.
func NewView(ctx context.Context, written *ecs.State, sel *Selector, version int) (*View, error) {
	v := &View{sel: sel, version: version, written: written, upcast: written}
	var err error
	if version != 0 && version != written.Version {
		if v.upcast, err = sel.schema.State(ctx, written, version); err != nil {
			return nil, err
		}
		v.upcast = v.upcast.Clone() // the view changes both, so they must share nothing
	}
	v.links = newLinks(sel, v.upcast)
	if v.matched, err = sel.narrow(ctx, v.upcast, v.links.reached); err != nil {
		return nil, err
	}
	v.shown, v.crossed = sel.Cut(v.upcast, v.matched), v.matched
	return v, nil
}

// State returns what the view shows. It belongs to the view, and is valid
// until the view next changes.
func (v *View) State() *ecs.State { return v.shown }

// Written returns the as-written state, on the same terms as [View.State].
func (v *View) Written() *ecs.State { return v.written }

// Reset moves the view to another as-written state, which it takes over, and
// returns the net difference. After an error the view is unchanged.
func (v *View) Reset(ctx context.Context, written *ecs.State) (Delta, error) {
	next, err := NewView(ctx, written, v.sel, v.version)
	if err != nil {
		return Delta{}, err
	}
	d := Delta{
		Commit:   ecs.Commit{Tick: written.Tick, Version: next.shown.Version},
		Upgraded: next.shown.Version > v.shown.Version,
	}
	for _, c := range ecs.Diff(v.shown, next.shown) {
		d.add(ecs.Event{Entity: c.Entity, Component: c.Component, Data: c.After}, c.Before)
	}
	*v = *next
	return d, nil
}

// Apply folds an as-written commit into the view. Ticks and versions may fall
// as well as rise, which is how a commit is undone.
func (v *View) Apply(ctx context.Context, c ecs.Commit) (Delta, error) {
	if v.version != 0 && c.Version != v.written.Version {
		return v.changeVersion(ctx, c)
	}
	was := v.shown.Version
	replaced := fold(v.written, c)
	d := Delta{Commit: c, Before: replaced, Replaced: replaced}
	if v.upcast != v.written {
		if err := v.upcastTouched(ctx, &d); err != nil {
			return Delta{}, err
		}
	}
	if v.shown != v.upcast {
		if err := v.selectTouched(ctx, &d); err != nil {
			return Delta{}, err
		}
	}
	d.Upgraded = d.Version > was
	return d, nil
}

// changeVersion upcasts everything afresh. Entities that the upgrade left alone
// can differ too, if a step has been corrected since it ran.
func (v *View) changeVersion(ctx context.Context, c ecs.Commit) (Delta, error) {
	written := v.written.Clone()
	replaced := fold(written, c)
	d, err := v.Reset(ctx, written)
	if err != nil {
		return Delta{}, err
	}
	credit(d.Events, c.Events)
	c.Version, c.Events = d.Version, d.Events
	d.Commit, d.Replaced = c, replaced
	return d, nil
}

// fold applies a commit and returns the value that each event replaced. It
// copies what it keeps: a commit's strings are cut from one buffer, which a
// single lasting value would otherwise hold in memory.
func fold(state *ecs.State, c ecs.Commit) []ecs.Value {
	replaced := make([]ecs.Value, len(c.Events))
	for i, e := range c.Events {
		replaced[i] = keep(state, e)
	}
	state.Tick, state.Version = c.Tick, c.Version
	return replaced
}

func keep(state *ecs.State, e ecs.Event) (before ecs.Value) {
	if e.Data == "" {
		return state.Set(strings.Clone(e.Entity), e.Component, "")
	}
	value := ecs.Value(strings.Clone(string(e.Data)))
	if before = state.Set(e.Entity, e.Component, value); before == "" {
		// Only a new component keeps its names, and that is the rare case.
		state.Set(e.Entity, e.Component, "")
		state.Set(strings.Clone(e.Entity), strings.Clone(e.Component), value)
	}
	return before
}

// upcastTouched replaces the delta's as-written events with upcast ones.
func (v *View) upcastTouched(ctx context.Context, d *Delta) error {
	causes := d.Events
	d.Events, d.Before, d.Version = make([]ecs.Event, 0, len(causes)), make([]ecs.Value, 0, len(causes)), v.version
	for _, id := range touched(causes) {
		components := slices.Clone(v.written.Components(id))
		if len(components) > 0 {
			var err error
			if components, err = v.sel.schema.Entity(ctx, id, components, v.written.Version, v.version); err != nil {
				return err
			}
		}
		d.replace(v.upcast, id, components)
	}
	credit(d.Events, causes)
	v.upcast.Tick = d.Tick
	return nil
}

// selectTouched replaces the delta's events with those that the selection
// shows, and adds the whole of each entity that enters or leaves it.
func (v *View) selectTouched(ctx context.Context, d *Delta) error {
	causes := d.Events
	crossed, err := v.rematch(ctx, causes)
	if err != nil {
		return err
	}
	d.Events, d.Before, v.crossed = nil, nil, crossed
	for _, e := range causes {
		if (e.Entity == "" || v.matched.Has(e.Entity) && !crossed.Has(e.Entity)) && v.sel.Keeps(e.Entity, e.Component) {
			d.add(e, keep(v.shown, e))
		}
	}
	passed := len(d.Events)
	for _, id := range slices.SortedFunc(slices.Values(crossed.IDs()), ecs.CompareIDs) {
		var components []ecs.Component
		if v.matched.Has(id) {
			components = v.sel.kept(id, v.upcast.Components(id))
		}
		d.replace(v.shown, id, components)
	}
	credit(d.Events[passed:], causes)
	v.shown.Tick, v.shown.Version = d.Tick, d.Version
	return nil
}

// rematch brings the matched set up to date with events, and returns the
// entities that entered or left it.
func (v *View) rematch(ctx context.Context, events []ecs.Event) (crossed Set, err error) {
	moved := v.links.update(events, v.upcast.Version != v.shown.Version)
	if !v.sel.narrows() {
		v.matched = v.links.reached
		return SetOf(moved...), nil
	}
	crossed = SetOf()
	for _, id := range append(touched(events), moved...) {
		match := id != "" && v.links.reached.Has(id)
		if match {
			if match, err = v.sel.passes(ctx, id, v.upcast.Components(id)); err != nil {
				return Set{}, err
			}
		}
		if match == v.matched.Has(id) {
			continue
		}
		crossed.ids[id] = struct{}{}
		if match {
			v.matched.ids[strings.Clone(id)] = struct{}{}
		} else {
			delete(v.matched.ids, id)
		}
	}
	return crossed, nil
}

// touched lists the entities that events name, each once, in order.
func touched(events []ecs.Event) []string {
	ids := make([]string, 0, len(events))
	seen := make(map[string]struct{}, len(events))
	for _, e := range events {
		if _, ok := seen[e.Entity]; !ok {
			seen[e.Entity] = struct{}{}
			ids = append(ids, e.Entity)
		}
	}
	return ids
}

// Ever returns the entities that match, in the given version, at an as-written
// state or after any of the commits that follow it. It takes over the state.
func (s *Selector) Ever(ctx context.Context, written *ecs.State, version int, commits iter.Seq2[ecs.Commit, error]) (Set, error) {
	v, err := NewView(ctx, written, s, version)
	if err != nil || v.matched.all {
		return Set{all: true}, err
	}
	ever := v.matched.Union(Set{})
	for c, err := range commits {
		if err != nil {
			return Set{}, err
		}
		if _, err := v.Apply(ctx, c); err != nil {
			return Set{}, err
		}
		// An entity that left was in the set already.
		for id := range v.crossed.ids {
			ever.ids[strings.Clone(id)] = struct{}{}
		}
	}
	return ever, nil
}
