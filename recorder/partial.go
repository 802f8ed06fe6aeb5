package recorder

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/upcast"
)

// Partial recorders
//
// The timeline of a partial recorder has the resources and some entities, each of
// them whole. These are resident. Those that the game holds are also loaded. The
// others have been unloaded, or written to without being loaded, and wait to be evicted.
//
// Invariants:
//   - An entity that is not resident is the same in the log at every tick from the
//     durable one on. So it can be read at the head, with no buffered tick to lay over it.
//   - An event is applied only to a resident entity, so despawns, rollback and the
//     dropping of unchanged values work as in a full recorder. The encoder first reads
//     any other entity that a draft names, unless its id has just been given out.
//   - An entity stays resident while a load that started before its last change is under way.
//   - While an entity has allChildren, each of its children is resident. Whatever gives it
//     a child makes that one resident, and whatever lets one go calls loseChild.

const (
	// Entities are evicted in passes, so that one which is written again and again is not read each time.
	evictInterval = time.Second
	evictBytes    = 1 << 20

	// fetchBatch is how many ids one read names.
	fetchBatch = 2000
)

// residents is what a partial recorder knows of the entities in its timeline,
// whose lock guards it. It is nil in a full recorder.
type residents struct {
	entities map[string]*resident // whether they exist or not
	once     map[string]bool      // the components that are captured [Once]
	sampled  []string             // not loaded, and may have samples that are held back
	loads    []*load              // under way, oldest first; only the game's goroutine changes the list

	nextPass  time.Time // of eviction
	forgotten ecs.Tick  // the latest change of any entity that has been evicted
	idleBytes int       // that have become resident and not loaded since the last
	keptBytes int       // that the last had to keep, since they changed after the tick passed
	passed    ecs.Tick

	// fetch reads at least a selection at the head of the log, and durable returns a tick that the log has reached.
	fetch   func(context.Context, ecs.Selection) (*ecs.State, error)
	durable func() ecs.Tick
}

type resident struct {
	loaded      bool
	allChildren bool     // it was loaded with its descendants, or is new, and no child has been let go since
	changed     ecs.Tick // the log is up to date from this tick on
}

// loaded reports whether the game holds an entity. It always holds the resources.
func (t *timeline) loaded(id string) bool {
	if t.residents == nil || id == "" {
		return true
	}
	e := t.residents.entities[id]
	return e != nil && e.loaded
}

// parentOf returns the id that an entity's ChildOf names, or "".
func (t *timeline) parentOf(id string) string {
	var plain *upcast.Schema // ChildOf is a reference in any schema
	if named := plain.Refs(selector.ChildOf, t.state.Value(id, selector.ChildOf)); len(named) > 0 {
		return named[0]
	}
	return ""
}

// loseChild notes that an entity is being unloaded or evicted.
func (t *timeline) loseChild(id string) {
	if parent := t.residents.entities[t.parentOf(id)]; parent != nil {
		parent.allChildren = false
	}
}

// loadedChanges returns the changes that concern the game.
func (t *timeline) loadedChanges(changes []ecs.Change) []ecs.Change {
	if t.residents == nil {
		return changes
	}
	return slices.DeleteFunc(slices.Clone(changes), func(c ecs.Change) bool { return !t.loaded(c.Entity) })
}

// makeResident adds an entity as the log has it, unless it is resident already.
func (t *timeline) makeResident(id string, components []ecs.Component) *resident {
	e := t.residents.entities[id]
	if e != nil {
		return e
	}
	// What was read shares its memory with whole pages.
	id, e = strings.Clone(id), &resident{changed: noTick}
	if t.residents.entities[id] = e; len(components) > 0 {
		own := make([]ecs.Component, len(components))
		for i, c := range components {
			own[i] = ecs.Component{Name: unique.Make(c.Name).Value(), Value: ecs.Value(strings.Clone(string(c.Value)))}
		}
		t.state.SetComponents(id, own)
	}
	t.residents.idleBytes += t.sizeOf(id)
	return e
}

// sizeOf estimates the memory that a resident entity takes.
func (t *timeline) sizeOf(id string) int {
	size := delta.EventOverhead
	for _, c := range t.state.Components(id) {
		size += delta.EventOverhead + len(c.Value)
	}
	return size
}

// hold makes entities resident, reading those that are not. It is for the timeline's owner, without the lock.
func (t *timeline) hold(ctx context.Context, ids iter.Seq[string]) error {
	if t.residents == nil {
		return nil
	}
	missing := map[string]bool{}
	t.mu.Lock()
	for id := range ids {
		// An id that is not valid is left for the caller's own checks.
		if t.residents.entities[id] == nil && ecs.CheckName(id) == nil {
			missing[id] = true
		}
	}
	t.mu.Unlock()
	for batch := range slices.Chunk(slices.Sorted(maps.Keys(missing)), fetchBatch) {
		stored, err := t.residents.fetch(ctx, ecs.Selection{Entities: batch})
		if err != nil {
			return err
		}
		t.mu.Lock()
		for _, id := range batch {
			t.makeResident(id, stored.Components(id))
		}
		t.mu.Unlock()
	}
	return nil
}

// holdFrom is hold for the entities that change, from a head that has them. The caller has the lock.
func (t *timeline) holdFrom(head *ecs.State, changes []ecs.Change) {
	for _, c := range changes {
		if t.residents != nil && c.Entity != "" {
			e := t.makeResident(c.Entity, head.Components(c.Entity))
			e.loaded = e.loaded && head.Components(c.Entity) != nil // as if it had been evicted
		}
	}
}

func entitiesOf(events []ecs.Event) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range events {
			if !yield(events[i].Entity) {
				return
			}
		}
	}
}

// screen does what a call means for residence, and reports whether its event is to be applied.
func (t *timeline) screen(c call, e ecs.Event) bool {
	if t.residents == nil || e.Entity == "" {
		return true
	}
	switch entity := t.residents.entities[e.Entity]; {
	case c.column == newID:
		t.makeResident(e.Entity, nil)
		return false
	case c.column == unloaded:
		if entity != nil {
			entity.loaded, entity.allChildren = false, false
			t.loseChild(e.Entity)
			t.residents.idleBytes += t.sizeOf(e.Entity)
			t.noteSampled(e.Entity)
		}
		return false
	case c.data == missing:
		return entity != nil && entity.loaded
	case entity.loaded:
		return true
	}
	t.noteSampled(e.Entity)
	t.noteSpawn(e)
	return e.Data == "" || !t.residents.once[e.Component] || t.state.Value(e.Entity, e.Component) == ""
}

// noteSpawn counts an entity as loaded if the event is about to create it.
func (t *timeline) noteSpawn(e ecs.Event) {
	if t.residents != nil && e.Entity != "" && e.Data != "" && t.state.Components(e.Entity) == nil {
		entity := t.residents.entities[e.Entity]
		entity.loaded, entity.allChildren = true, true
	}
}

func (t *timeline) noteSampled(id string) {
	if len(t.sampler) > 0 {
		t.residents.sampled = append(t.residents.sampled, id)
	}
}

// noteChanged keeps the entities of some events resident until tick is durable.
func (t *timeline) noteChanged(events []ecs.Event, tick ecs.Tick) {
	if t.residents == nil {
		return
	}
	for id := range entitiesOf(events) {
		if e := t.residents.entities[id]; e != nil { // resources have none
			e.changed = max(e.changed, tick)
		}
	}
}

// withUnloadedSamples adds to a tick's events the samples that are held back for entities that are not loaded.
func (t *timeline) withUnloadedSamples(events []ecs.Event, tick ecs.Tick) []ecs.Event {
	if t.residents == nil || len(t.sampler) == 0 {
		return events
	}
	events = slices.Concat(events, t.sampler.releaseEntities(t.residents.sampled))
	t.residents.sampled = nil
	t.noteChanged(events, tick)
	return events
}

// differsAfter reports whether the log at a tick may lack some change of an entity.
func (t *timeline) differsAfter(id string, e *resident, tick ecs.Tick) bool {
	return e.changed > tick || t.sampler.holds(id)
}

// evict forgets, now and then, the entities that nobody needs: those that are not loaded, or do not exist.
func (t *timeline) evict() {
	p := t.residents
	if p == nil {
		return
	}
	upTo, before := p.durable(), len(p.entities)
	if len(p.loads) > 0 {
		upTo = min(upTo, p.loads[0].durable)
	}
	if len(t.recent) > 0 {
		upTo = min(upTo, t.recent[0].header.Tick-1)
	}
	if p.idleBytes < evictBytes && (p.keptBytes < evictBytes || upTo <= p.passed) && time.Now().Before(p.nextPass) {
		return
	}
	p.nextPass, p.passed, p.idleBytes, p.keptBytes = time.Now().Add(evictInterval), upTo, 0, 0
	for id, e := range p.entities {
		switch {
		case e.loaded && t.state.Components(id) != nil:
		case t.differsAfter(id, e, upTo):
			p.keptBytes += t.sizeOf(id)
		default:
			p.forgotten = max(p.forgotten, e.changed)
			t.loseChild(id)
			delete(p.entities, id)
			t.state.SetComponents(id, nil)
		}
	}
	if len(p.entities) < before/2 { // a map never shrinks
		p.entities, t.state = maps.Collect(maps.All(p.entities)), t.state.Clone()
	}
}

// view returns a copy of the state without the entities that are not loaded, unless they changed after tick.
func (t *timeline) view(tick ecs.Tick) *ecs.State {
	state := t.state.Clone()
	if t.residents != nil {
		for id, e := range t.residents.entities {
			if !e.loaded && e.changed <= tick {
				state.SetComponents(id, nil)
			}
		}
	}
	return state
}

// wholeHead returns the whole world, for the timeline's owner to read. A partial recorder has to fetch it.
func (t *timeline) wholeHead(ctx context.Context) (*ecs.State, error) {
	if t.residents == nil {
		return t.state, nil
	}
	whole, err := t.residents.fetch(ctx, ecs.Selection{})
	if err != nil {
		return nil, err
	}
	whole.Tick, whole.Version = t.state.Tick, t.state.Version
	whole.SetComponents("", slices.Clone(t.state.Components("")))
	for id := range t.residents.entities {
		whole.SetComponents(id, slices.Clone(t.state.Components(id)))
	}
	return whole, nil
}
