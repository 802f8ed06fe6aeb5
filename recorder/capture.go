package recorder

import (
	"maps"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/delta"
)

// Capture says which changes of a component are stored. The zero value is [OnChange].
type Capture struct {
	mode  captureMode
	every ecs.Tick
}

type captureMode int

const (
	onChange captureMode = iota
	never
	once
	sampled
)

// OnChange stores every change.
func OnChange() Capture { return Capture{} }

// Never stores nothing: handing the component over has no effect. What an earlier
// build stored can still be read, and goes when its entity is despawned.
func Never() Capture { return Capture{mode: never} }

// Once stores the first value that an entity is given, and its removal.
func Once() Capture { return Capture{mode: once} }

// Every stores a changed value only at the first tick committed at or after each
// multiple of n, which must be 1 or more. A value that appears or is removed is
// stored at once. [Recorder.Close], [Recorder.CommitTx] and [Recorder.Write] store
// the latest values too. Rollback and clips still see every change.
//
// Between samples the stored value is stale, and so is the one resumed after a crash.
func Every(n int) Capture { return Capture{mode: sampled, every: ecs.Tick(n)} }

// tableName names what one handle tracks. A resource may share its name with a component.
type tableName struct {
	name     string
	resource bool
}

func tableNameOf(entity, component string) tableName { return tableName{component, entity == ""} }

// sampler holds back the changes of sampled components until they are due.
type sampler map[tableName]*sample

type sample struct {
	every ecs.Tick
	held  delta.Net
}

func (s *sample) due(previous, tick ecs.Tick) bool {
	return previous == noTick || previous/s.every != tick/s.every
}

// filter returns the events to store for a tick that follows previous.
func (m sampler) filter(t *recentTick, previous ecs.Tick) []ecs.Event {
	if len(m) == 0 {
		return t.Events
	}
	if t.exact {
		return append(m.release(func(*sample) bool { return true }), t.Events...)
	}
	var events []ecs.Event
	for i, e := range t.Events {
		sample := m[tableNameOf(e.Entity, e.Component)]
		if sample != nil && e.Data != "" && t.Before[i] != "" {
			sample.held.Add(e, t.Before[i])
			continue
		}
		if sample != nil {
			delete(sample.held, delta.KeyOf(e))
		}
		events = append(events, e)
	}
	return append(events, m.release(func(s *sample) bool { return s.due(previous, t.header.Tick) })...)
}

// release returns the changes that are due, and holds them no longer.
func (m sampler) release(due func(*sample) bool) []ecs.Event {
	all := delta.Net{}
	for _, sample := range m {
		if due(sample) {
			maps.Copy(all, sample.held)
			clear(sample.held)
		}
	}
	return all.Delta().Events
}

// withHeld returns everything that is held back, followed by events.
func (m sampler) withHeld(events []ecs.Event) []ecs.Event {
	all := delta.Net{}
	for _, sample := range m {
		maps.Copy(all, sample.held)
	}
	return append(all.Delta().Events, events...)
}

// holds reports whether any change of an entity is held back.
func (m sampler) holds(id string) bool {
	for name, sample := range m {
		if _, held := sample.held[delta.Key{Entity: id, Component: name.name}]; held {
			return true
		}
	}
	return false
}

// releaseEntities returns the changes of some entities, and holds them no longer.
func (m sampler) releaseEntities(ids []string) []ecs.Event {
	all := delta.Net{}
	for name, sample := range m {
		for _, id := range ids {
			key := delta.Key{Entity: id, Component: name.name}
			if change, held := sample.held[key]; held {
				all[key] = change
				delete(sample.held, key)
			}
		}
	}
	return all.Delta().Events
}
