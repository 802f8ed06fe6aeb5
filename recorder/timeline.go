package recorder

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// timeline is the world as the game last showed it, with the recent ticks that
// led there. Its values are exact: sampling applies only to what it hands on
// for storing.
//
// The encoder changes it, or the game's goroutine once the encoder is idle.
// Either holds mu to do so, because a clip may be cut from any goroutine.
type timeline struct {
	mu     sync.Mutex
	state  *ecs.State
	loose  ledger // changes in state that belong to no tick yet
	recent []step // oldest first: the window, then the unconfirmed ticks
	open   int    // how many of recent are unconfirmed
	window int

	stored     mark        // the newest confirmed tick
	storedTime time.Time   // of that tick
	upgrade    []ecs.Event // from the stored version to state's; they open the next stored tick
	schema     ecs.Value   // to be stored with them
	sampler    sampler
}

// mark is what has to be put back to return to a tick.
type mark struct {
	tick    ecs.Tick
	version int
	lastID  int64
}

// step is one tick, with the values that its events replaced.
type step struct {
	eventstore.Entry
	before      []ecs.Value
	fromVersion int
	exact       bool // store every sampled value that is still held back
}

// apply makes the change that e asks for, and keeps e unless that is none.
func (s *step) apply(state *ecs.State, e ecs.Event) {
	if e.Component == "" {
		for _, c := range slices.Clone(state.Components(e.Entity)) {
			s.apply(state, ecs.Event{Entity: e.Entity, Component: c.Name, Actor: e.Actor})
		}
	} else if !state.Value(e.Entity, e.Component).Equal(e.Data) {
		s.set(state, e)
	}
}

func (s *step) set(state *ecs.State, e ecs.Event) {
	s.before = append(s.before, state.Set(e.Entity, e.Component, e.Data))
	s.Events = append(s.Events, e)
}

func (s *step) undo(state *ecs.State) {
	for i, e := range slices.Backward(s.Events) {
		state.Set(e.Entity, e.Component, s.before[i])
	}
}

// seal puts the loose changes at the front of a step that has been applied.
func (t *timeline) seal(s *step) {
	if len(t.loose) > 0 {
		earlier := t.loose.step()
		s.Events = append(earlier.Events, s.Events...)
		s.before = append(earlier.before, s.before...)
		t.loose = ledger{}
	}
	s.fromVersion = t.state.Version
	s.Version = cmp.Or(s.Version, t.state.Version)
}

// push makes an applied step the head, unconfirmed.
func (t *timeline) push(s step) {
	t.seal(&s)
	t.state.Tick, t.state.Version = s.Tick, s.Version
	t.recent = append(t.recent, s)
	t.open++
}

// confirm returns what to store for the unconfirmed ticks up to tick.
func (t *timeline) confirm(tick ecs.Tick) []eventstore.Entry {
	var entries []eventstore.Entry
	for ; t.open > 0 && t.recent[len(t.recent)-t.open].Tick <= tick; t.open-- {
		s := &t.recent[len(t.recent)-t.open]
		entries = append(entries, t.entry(s, t.sampler.filter(s, t.stored.tick)))
		t.stored, t.storedTime = mark{s.Tick, s.Version, s.LastID}, s.Time
		t.upgrade, t.schema = nil, ""
	}
	if old := len(t.recent) - t.open - t.window; old > 0 {
		clear(t.recent[:old])
		t.recent = t.recent[old:]
	}
	return entries
}

// entry returns s, with the given events, as the next thing to store.
func (t *timeline) entry(s *step, events []ecs.Event) eventstore.Entry {
	e := s.Entry
	e.Events, e.Schema = events, t.schema
	if len(t.upgrade) > 0 {
		e.Events = slices.Concat(t.upgrade, events)
	}
	return e
}

// rewind takes back the loose changes and the unconfirmed ticks after tick. It
// returns the net change, and where the head is now.
func (t *timeline) rewind(tick ecs.Tick) ([]ecs.Change, mark) {
	net := ledger{}
	revert := func(s step) {
		for i, e := range slices.Backward(s.Events) {
			net.note(ecs.Event{Entity: e.Entity, Component: e.Component, Data: s.before[i]}, e.Data)
		}
		s.undo(t.state)
	}
	revert(t.loose.step())
	t.loose = ledger{}
	head := t.stored
	for ; t.open > 0; t.open-- {
		last := len(t.recent) - 1
		s := t.recent[last]
		if s.Tick <= tick {
			head = mark{s.Tick, s.Version, s.LastID}
			break
		}
		revert(s)
		t.state.Version = s.fromVersion
		t.recent = slices.Delete(t.recent, last, last+1)
	}
	t.state.Tick = head.tick
	return net.changes(), head
}

// address names one value of the world.
type address struct{ entity, component string }

func (a address) compare(b address) int {
	return cmp.Or(ecs.CompareIDs(a.entity, b.entity), cmp.Compare(a.component, b.component))
}

// ledger sums events up to the net change of each value, so it never outgrows the world.
type ledger map[address]balance

type balance struct {
	before, after ecs.Value
	actor         string
}

func (l ledger) note(e ecs.Event, before ecs.Value) {
	at := address{e.Entity, e.Component}
	if earlier, ok := l[at]; ok {
		before = earlier.before
	}
	if before.Equal(e.Data) {
		delete(l, at)
	} else {
		l[at] = balance{before, e.Data, e.Actor}
	}
}

func (l ledger) noteAll(s *step) {
	for i, e := range s.Events {
		l.note(e, s.before[i])
	}
}

// step returns the ledger as events, by entity and component.
func (l ledger) step() step {
	var s step
	for _, at := range slices.SortedFunc(maps.Keys(l), address.compare) {
		b := l[at]
		s.Events = append(s.Events, ecs.Event{Entity: at.entity, Component: at.component, Data: b.after, Actor: b.actor})
		s.before = append(s.before, b.before)
	}
	return s
}

func (l ledger) changes() []ecs.Change {
	s := l.step()
	changes := make([]ecs.Change, len(s.Events))
	for i, e := range s.Events {
		changes[i] = ecs.Change{Entity: e.Entity, Component: e.Component, Before: s.before[i], After: e.Data}
	}
	return changes
}

// eventsFor returns the events that make changes.
func eventsFor(changes []ecs.Change, actor string) []ecs.Event {
	events := make([]ecs.Event, len(changes))
	for i, c := range changes {
		events[i] = ecs.Event{Entity: c.Entity, Component: c.Component, Data: c.After, Actor: actor}
	}
	return events
}
