package recorder

import (
	"maps"
	"slices"

	"github.com/worldstore/worldstore/ecs"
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

// topic names what one handle tracks. A resource may share its name with a component.
type topic struct {
	name     string
	resource bool
}

func topicOf(entity, component string) topic { return topic{component, entity == ""} }

// sampler holds back the changes of sampled components until they are due.
type sampler map[topic]*sample

type sample struct {
	every ecs.Tick
	held  ledger
}

func (s *sample) due(previous, tick ecs.Tick) bool {
	return previous == noTick || previous/s.every != tick/s.every
}

// filter returns the events to store for a step that follows the tick previous.
func (m sampler) filter(s *step, previous ecs.Tick) []ecs.Event {
	if len(m) == 0 {
		return s.Events
	}
	if s.exact {
		events := m.exact(s)
		for _, sample := range m {
			clear(sample.held)
		}
		return events
	}
	var events []ecs.Event
	for i, e := range s.Events {
		sample := m[topicOf(e.Entity, e.Component)]
		if sample != nil && e.Data != "" && s.before[i] != "" {
			sample.held.note(e, s.before[i])
			continue
		}
		if sample != nil {
			delete(sample.held, address{e.Entity, e.Component})
		}
		events = append(events, e)
	}
	due := ledger{}
	for _, sample := range m {
		if sample.due(previous, s.Tick) {
			maps.Copy(due, sample.held)
			clear(sample.held)
		}
	}
	return append(events, due.step().Events...)
}

// exact returns everything that is held back, followed by the events of s.
func (m sampler) exact(s *step) []ecs.Event {
	all := ledger{}
	for _, sample := range m {
		maps.Copy(all, sample.held)
	}
	return slices.Concat(all.step().Events, s.Events)
}

func (m sampler) holding() bool {
	for _, sample := range m {
		if len(sample.held) > 0 {
			return true
		}
	}
	return false
}
