package selector

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/private"
)

// View turns as-written commits into upcast, selected deltas. After each one
// its state is what upcasting and selecting from scratch would give, so
// entities enter and leave it as they start and cease to match.
//
// Events are never upcast one by one, which would revive old values when a
// component is split or merged. The view upcasts each entity that a commit
// touched and reports the difference. A commit therefore costs about its own
// events. One that changes the version also costs that version's steps on the state. One that
// changes a resource which a step reads, or any before a step on the whole world, costs all the steps on it.
//
// A View is not safe for concurrent use. After an error from [View.Apply] its
// state is undefined, and it must be discarded.
type View struct {
	sel     *Selector
	steps   private.Steps // of the selector's schema
	version int

	// Each of these is the same pointer as the one before it when its stage
	// has nothing to do.
	written, upcast, shown *ecs.State

	origins map[string]string // the as-written ids of the entities that the last change spawned or renamed

	links   *links
	matched Set
	crossed Set // entered or left matched with the last change; all of it after a fresh start
}

// NewView starts a view at an as-written state, which it takes over. It shows
// the given version, or with 0 each commit's own.
func NewView(ctx context.Context, written *ecs.State, sel *Selector, version int) (*View, error) {
	v := &View{sel: sel, steps: private.StepsOf(sel.schema), version: version, written: written}
	var err error
	if v.upcast, err = sel.schema.State(ctx, written, cmp.Or(version, written.Version)); err != nil {
		return nil, err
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

// Output is what one commit did to a [View].
type Output struct {
	// Line has the version that the view shows, and the events of Shown. They
	// may share memory with the commit that was applied.
	ecs.Line
	// Shown leads from the view's previous state to its present one, and Written from the previous as-written state.
	Shown, Written delta.Delta
}

// Apply folds an as-written commit into the view. Ticks and versions may fall
// as well as rise, which is how a commit is undone.
func (v *View) Apply(ctx context.Context, c ecs.Commit) (out Output, err error) {
	was, before := v.shown.Version, v.written
	newVersion := v.version != 0 && c.Version != before.Version
	if newVersion {
		v.written = before.Clone()
	}
	out.Written = fold(v.written, c)
	out.Shown = out.Written
	if v.origins = nil; newVersion {
		out.Shown, err = v.changeVersion(ctx, before)
	} else if v.upcast != v.written {
		ids := touched(c.Events)
		out.Shown, err = v.upcastChanged(ctx, ids, v.written, func() *ecs.State {
			was := part(v.written, ids)
			out.Written.Undo(was)
			return was
		})
		credit(out.Shown.Events, c.Events, v.origins)
	}
	if err == nil && v.shown != v.upcast {
		out.Shown, err = v.selectChanged(ctx, out.Shown.Events)
	}
	if newVersion {
		out.Shown = delta.Of(out.Shown.Changes(), "")
		credit(out.Shown.Events, c.Events, v.origins)
	}
	c.Version, c.Events = v.shown.Version, out.Shown.Events
	out.Line = ecs.Line{Commit: c, Upgraded: c.Version > was}
	return out, err
}

// fold applies a commit. It copies what it keeps: a commit's strings are cut
// from one buffer, which a single lasting value would otherwise hold in memory.
func fold(state *ecs.State, c ecs.Commit) delta.Delta {
	d := delta.Delta{Events: c.Events, Before: make([]ecs.Value, len(c.Events))}
	for i, e := range c.Events {
		d.Before[i] = keep(state, e)
	}
	state.Tick, state.Version = c.Tick, c.Version
	return d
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

// selectChanged returns those changes to the upcast state that the selection
// shows, and the whole of each entity that enters or leaves it.
func (v *View) selectChanged(ctx context.Context, causes []ecs.Event) (d delta.Delta, err error) {
	if v.crossed, err = v.rematch(ctx, causes); err != nil {
		return d, err
	}
	for _, e := range causes {
		if (e.Entity == "" || v.matched.Has(e.Entity) && !v.crossed.Has(e.Entity)) && v.sel.Keeps(e.Entity, e.Component) {
			d.Add(e, keep(v.shown, e))
		}
	}
	passed := len(d.Events)
	for _, id := range slices.SortedFunc(slices.Values(v.crossed.IDs()), ecs.CompareIDs) {
		var components []ecs.Component
		if v.matched.Has(id) {
			components = v.sel.kept(id, v.upcast.Components(id))
		}
		replace(&d, v.shown, id, components)
	}
	credit(d.Events[passed:], causes, nil)
	v.shown.Tick, v.shown.Version = v.upcast.Tick, v.upcast.Version
	return d, nil
}

// replace gives an entity of the state new components, and adds the difference to d.
func replace(d *delta.Delta, state *ecs.State, id string, components []ecs.Component) {
	old := state.Components(id)
	for _, c := range old {
		if valueOf(components, c.Name) == "" {
			d.Add(ecs.Event{Entity: id, Component: c.Name}, c.Value)
		}
	}
	for _, c := range components {
		if before := valueOf(old, c.Name); !before.Equal(c.Value) {
			d.Add(ecs.Event{Entity: id, Component: c.Name, Data: c.Value}, before)
		}
	}
	state.SetComponents(strings.Clone(id), components)
}

// credit gives each derived event the actor of the last cause on the same
// component or, since upcasting renames and splits, on the entity that it comes from.
func credit(derived, causes []ecs.Event, origins map[string]string) {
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
		source := cmp.Or(origins[e.Entity], e.Entity)
		actor, ok := actors[key{source, e.Component}]
		if !ok {
			actor = actors[key{entity: source}]
		}
		derived[i].Actor = actor
	}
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
	ids := append(touched(events), moved...)
	matches, err := v.sel.narrow(ctx, v.upcast, SetOf(slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		return id == "" || !v.links.reached.Has(id)
	})...))
	if err != nil {
		return Set{}, err
	}
	for _, id := range ids {
		match := matches.Has(id)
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

// AddEntered adds to a set the entities that entered the selection with the last change, or at the
// start all that match. It adds those that left too, which a set kept from the start has already.
func (v *View) AddEntered(set Set) Set {
	set.prefixes = append(set.prefixes, v.crossed.prefixes...)
	for id := range v.crossed.ids {
		set.ids[strings.Clone(id)] = struct{}{}
	}
	return set
}
