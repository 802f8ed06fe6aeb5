package erase

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/delta"
)

// Editor applies a plan to ticks that some worlds share. It is not safe for concurrent use.
type Editor struct {
	plan      Plan
	texts     texts
	stretches map[string][]*Stretch   // by entity
	edges     map[ecs.Tick][]*Stretch // by the tick of a commit that gains or loses events for their sake

	// Names, if set, is shown every id and component, and refuses to let two become one.
	Names *Names
	// Err is the first reason why an edit must not be stored.
	Err error
}

// Editor returns the editor for the ticks that some worlds share.
func (p Plan) Editor(worlds ...string) *Editor {
	e := &Editor{plan: p, texts: newTexts(p.Texts), stretches: map[string][]*Stretch{}, edges: map[ecs.Tick][]*Stretch{}}
	for _, world := range worlds {
		for i := range p.Stretches[world] {
			s := &p.Stretches[world][i]
			if e.stretches[s.Entity] = append(e.stretches[s.Entity], s); len(s.Before) > 0 {
				e.edges[s.From] = append(e.edges[s.From], s)
			}
			if s.Ends {
				e.edges[s.To+1] = append(e.edges[s.To+1], s)
			}
		}
	}
	return e
}

// Entities returns the only entities whose values can change, or nil if those of any can.
func (e *Editor) Entities() []string {
	if len(e.plan.Texts) > 0 {
		return nil
	}
	return slices.AppendSeq([]string{}, maps.Keys(e.stretches))
}

// OnlyRemoves reports whether the events of the ticks before [Editor.NextEdge] either go or stay as they are.
func (e *Editor) OnlyRemoves() bool { return len(e.plan.Texts)+len(e.plan.Actors) == 0 }

// NextEdge returns the first tick, from one on, whose commit may gain events.
func (e *Editor) NextEdge(from ecs.Tick) (next ecs.Tick, found bool) {
	for tick := range e.edges {
		if tick >= from && (!found || tick < next) {
			next, found = tick, true
		}
	}
	return next, found
}

// Removes reports whether an entity is to lack a component at a tick.
func (e *Editor) Removes(tick ecs.Tick, entity, component string) bool {
	return slices.ContainsFunc(e.stretches[entity], func(s *Stretch) bool { return s.From <= tick && tick <= s.To && s.Covers(component) })
}

// Survives reports whether an entity has values just before or after one of its stretches.
func (e *Editor) Survives(entity string) bool {
	return slices.ContainsFunc(e.stretches[entity], func(s *Stretch) bool { return len(s.Before)+len(s.After) > 0 })
}

// Event returns an event without the plan's texts and actors.
func (e *Editor) Event(event ecs.Event) ecs.Event {
	if name, ok := e.plan.Actors[event.Actor]; ok {
		event.Actor = name
	}
	if len(e.plan.Texts) == 0 {
		return event
	}
	return ecs.Event{
		Entity: e.name("entity", event.Entity), Component: e.name("component", event.Component),
		Data: e.Value(event.Data), Actor: e.name("actor", event.Actor),
	}
}

// Header returns a commit with its inputs and meta edited.
func (e *Editor) Header(c ecs.Commit) ecs.Commit {
	if c.Kind == ecs.KindRestore || c.Kind == ecs.KindMerge { // whose meta is the operator's request
		c.Meta = e.mentions(c.Meta)
	}
	c.Inputs, c.Meta = e.Value(c.Inputs), e.Value(c.Meta)
	return c
}

// Commit returns a commit as it is to be, and the count of what that changes. The given one stays as it is.
func (e *Editor) Commit(c ecs.Commit) (ecs.Commit, Count) {
	edited := e.Header(c)
	edited.Events = make([]ecs.Event, 0, len(c.Events))
	changed := 0
	for _, event := range c.Events {
		if e.pointless(c.Tick, event, edited.Events) || e.Removes(c.Tick, event.Entity, event.Component) {
			changed++
			continue
		}
		now := e.Event(event)
		if edited.Events = append(edited.Events, now); now != event {
			changed++
		}
	}
	kept := len(edited.Events)
	edited.Events = e.withEdges(c.Tick, edited.Events)
	if changed == 0 && kept == len(edited.Events) && edited.Inputs == c.Inputs && edited.Meta == c.Meta {
		return c, Count{}
	}
	return edited, Count{1, int64(changed), c.Tick, c.Tick}
}

// pointless reports whether an event, in the commit after a stretch, is about a value that
// does not outlast that commit, or removes one that none of its earlier events has set.
func (e *Editor) pointless(tick ecs.Tick, event ecs.Event, earlier []ecs.Event) bool {
	return slices.ContainsFunc(e.edges[tick], func(s *Stretch) bool {
		if s.To >= tick || s.Entity != event.Entity || !s.Covers(event.Component) {
			return false
		}
		if !slices.ContainsFunc(s.After, func(kept ecs.Component) bool { return kept.Name == event.Component }) {
			return true
		}
		key := delta.KeyOf(e.Event(event))
		return event.Data == "" && !slices.ContainsFunc(earlier, func(other ecs.Event) bool { return delta.KeyOf(other) == key })
	})
}

// withEdges adds the events by which an entity leaves the history at the start of a stretch, and returns after it.
func (e *Editor) withEdges(tick ecs.Tick, events []ecs.Event) []ecs.Event {
	if len(e.edges[tick]) == 0 {
		return events
	}
	set := map[delta.Key]bool{}
	for _, event := range events {
		set[delta.KeyOf(event)] = true
	}
	add := func(event ecs.Event) {
		if event = e.Event(event); !set[delta.KeyOf(event)] {
			events, set[delta.KeyOf(event)] = append(events, event), true
		}
	}
	for _, s := range e.edges[tick] {
		if s.From == tick {
			for _, name := range s.Before {
				if !e.Removes(tick-1, s.Entity, name) {
					add(ecs.Event{Entity: s.Entity, Component: name})
				}
			}
			continue
		}
		for _, c := range s.After {
			if !e.Removes(tick, s.Entity, c.Name) {
				add(ecs.Event{Entity: s.Entity, Component: c.Name, Data: c.Value})
			}
		}
	}
	return events
}

// State edits the state at a tick in place, and reports whether that changed it.
func (e *Editor) State(tick ecs.Tick, state *ecs.State) (changed bool) {
	events := e.Events(tick, state)
	for _, event := range events {
		state.Set(event.Entity, event.Component, event.Data)
	}
	return len(events) > 0
}

// Torn reports whether a state that was read from a half-erased history may be wrong in a way that [Editor.State] cannot
// mend: by lacking what a later commit is to give back, by a descendant that has outlived the plan, or by a name in both forms.
func (e *Editor) Torn(state *ecs.State) bool {
	for _, stretches := range e.stretches {
		if slices.ContainsFunc(stretches, func(s *Stretch) bool { return len(s.After) > 0 || !s.Ends && s.To < state.Tick }) {
			return true
		}
	}
	if len(e.plan.Texts) == 0 {
		return false
	}
	renamed := func(name string) bool { return e.texts.in(name) || strings.Contains(name, Mark) }
	for id, components := range state.All() {
		if renamed(id) || slices.ContainsFunc(components, func(c ecs.Component) bool { return renamed(c.Name) }) {
			return true
		}
	}
	return false
}

// Events returns those that edit the state at a tick. The removals come first, since a value may take the place of one that goes.
func (e *Editor) Events(tick ecs.Tick, state *ecs.State) []ecs.Event {
	var gone, come []ecs.Event
	look := func(id string, components []ecs.Component) {
		for _, c := range components {
			was := ecs.Event{Entity: id, Component: c.Name, Data: c.Value}
			if e.Removes(tick, id, c.Name) {
				gone = append(gone, ecs.Event{Entity: id, Component: c.Name})
			} else if now := e.Event(was); now != was {
				gone, come = append(gone, ecs.Event{Entity: id, Component: c.Name}), append(come, now)
			}
		}
	}
	if ids := e.Entities(); ids != nil {
		for _, id := range ids {
			look(id, state.Components(id))
		}
	} else {
		for id, components := range state.All() {
			look(id, components)
		}
	}
	return append(gone, come...)
}

func (e *Editor) fail(err error) { e.Err = cmp.Or(e.Err, err) }

// EditLoose edits entities that are in no world, and reports whether that changed them. ownIDs says that their ids are the family's.
func (p Plan) EditLoose(state *ecs.State, ownIDs bool) (changed bool, err error) {
	var named []string // with the ids that upgrades have given them
	for _, stretches := range p.Stretches {
		for _, s := range stretches {
			if s.Named {
				named = append(named, s.Entity)
			}
		}
	}
	var loose []Stretch
	for i := 0; i < len(p.Chosen) && ownIDs; i++ {
		chosen := p.Chosen[i]
		for _, id := range state.IDs() {
			for at, steps := id, 0; at != "" && steps <= state.Len(); steps++ { // parents may form a ring
				if slices.Contains(chosen.Entities, at) || slices.Contains(named, at) {
					loose = append(loose, Stretch{Entity: id, Only: chosen.Only})
					break
				}
				if at = string(state.Value(at, "ChildOf")); !chosen.Descendants {
					break
				} else if strings.HasPrefix(at, `"`) {
					at = jsontext.Unquote(at)
				}
			}
		}
	}
	p.Stretches = map[string][]Stretch{"": loose}
	e := p.Editor("")
	e.Names = NewNames(Plan{})
	return e.State(0, state), e.Err
}
