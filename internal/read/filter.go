package read

import (
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// maxFilterEntities is the longest list of entities worth sending to the
// database. Past it, reading every entity is faster.
const maxFilterEntities = 4000

// needed lists the components, in the wanted version, that the selection shows
// or is decided by. Nil means all of them.
func (r *Reader) needed() []string {
	deciding, all := r.Selector.Deciding(r.Version)
	if chosen := r.Options.Selection; !all && len(chosen.Only) > 0 {
		return slices.Concat(deciding, chosen.Only, chosen.Resources)
	}
	return nil
}

// filter turns what is wanted into what is stored: it asks the log for the resources, and for
// what the given entities and components are upcast from in versions oldest to newest.
// Every read gets its filter here. It may ask for too much, since selecting comes later.
func (r *Reader) filter(entities selector.Set, components []string, oldest, newest int) eventstore.Filter {
	var f eventstore.Filter
	if ids := entities.IDs(); !entities.All() && len(ids) <= maxFilterEntities {
		if len(ids) == 0 || r.Selector.HasResources() {
			ids = append(ids, "")
		}
		// The steps from the oldest version include those from every later one. A prefix has the sources that an id would.
		if ids = r.steps.Reach(oldest, r.Version).SourceIDs(append(ids, entities.Prefixes()...)); ids != nil && len(ids) <= maxFilterEntities+1 {
			f.Entities, f.Prefixes = ids, entities.Prefixes()
		}
	}
	if components == nil || r.Version == 0 {
		f.Components = components
		return f
	}
	for version := oldest; version <= newest; version++ {
		names := r.Schema.Sources(components, version, r.Version)
		if names == nil {
			return eventstore.Filter{Entities: f.Entities, Prefixes: f.Prefixes}
		}
		f.Components = append(f.Components, names...)
	}
	slices.Sort(f.Components)
	f.Components = slices.Compact(f.Components)
	return f
}

// streamFilter is the part of the log that can affect the selection at any tick.
func (r *Reader) streamFilter() eventstore.Filter {
	entities := r.Selector.Named()
	if r.Selector.Widens() {
		entities = selector.Every()
	}
	return r.filter(entities, r.needed(), max(1, r.oldest), r.Version)
}

// Since returns a reader for streams that never go back before a version, and so need less of the log.
func (r Reader) Since(version int) *Reader {
	r.oldest = version
	return &r
}

// valueTest says whether to keep a component of an entity. A nil test keeps all.
type valueTest func(entity, component string) bool

// testOf returns the test that the database makes for a filter.
func testOf(f eventstore.Filter) valueTest {
	if f.Entities == nil && f.Components == nil {
		return nil
	}
	entities, components := selector.SetOf(f.Entities...).WithPrefixes(f.Prefixes), selector.SetOf(f.Components...)
	return func(entity, component string) bool {
		return (f.Entities == nil || entities.Has(entity)) && (f.Components == nil || components.Has(component))
	}
}

// events returns the events that pass. It leaves the slice as it is, since followers share it.
func (pass valueTest) events(events []ecs.Event) []ecs.Event {
	fails := func(e ecs.Event) bool { return !pass(e.Entity, e.Component) }
	if pass == nil || !slices.ContainsFunc(events, fails) {
		return events
	}
	var kept []ecs.Event
	for _, e := range events {
		if !fails(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

// state returns a copy of the values that pass.
func (pass valueTest) state(whole *ecs.State) *ecs.State {
	if pass == nil {
		return whole.Clone()
	}
	kept := &ecs.State{Tick: whole.Tick, Version: whole.Version}
	for id, components := range whole.All() {
		kept.SetComponents(id, slices.DeleteFunc(slices.Clone(components), func(c ecs.Component) bool { return !pass(id, c.Name) }))
	}
	return kept
}
