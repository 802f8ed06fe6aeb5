package recorder

import (
	"cmp"
	"slices"
	"sync"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
)

// timeline is the world as the game last showed it, with the recent ticks that
// led there. Its values are exact: sampling applies only to what it hands on
// for storing. The overview in commit.go says who may touch it when.
type timeline struct {
	mu          sync.Mutex
	state       *ecs.State
	uncommitted delta.Net    // changes in state that belong to no tick yet
	recent      []recentTick // oldest first: the window, then the unconfirmed ticks
	unconfirmed int          // how many of recent
	window      int
	residents   *residents // nil unless the recorder is partial

	stored  savepoint   // the newest confirmed tick
	upgrade []ecs.Event // from the stored version to state's; they open the next stored tick
	schema  ecs.Value   // to be stored with them
	sampler sampler
}

// savepoint is what has to be put back, besides values, to return to a tick.
type savepoint struct {
	tick    ecs.Tick
	version int
	lastID  int64
}

// recentTick is a tick that is still in memory.
type recentTick struct {
	header eventstore.Entry // without events
	delta.Delta
	fromVersion int
	exact       bool // store every sampled value that is still held back
}

func (t *recentTick) savepoint() savepoint {
	return savepoint{t.header.Tick, t.header.Version, t.header.LastID}
}

// addUncommitted keeps changes that have been applied for the next tick.
func (t *timeline) addUncommitted(changes delta.Delta) {
	t.uncommitted.Append(changes)
	t.noteChanged(changes.Events, t.state.Tick+1)
}

// push makes changes that have been applied the head, unconfirmed, with the uncommitted ones in front.
func (t *timeline) push(header eventstore.Entry, changes delta.Delta, exact bool) {
	if len(t.uncommitted) > 0 {
		all := t.uncommitted.Delta()
		all.Append(changes)
		changes, t.uncommitted = all, delta.Net{}
	}
	header.Events, header.Version = nil, cmp.Or(header.Version, t.state.Version)
	t.recent = append(t.recent, recentTick{header, changes, t.state.Version, exact})
	t.state.Tick, t.state.Version = header.Tick, header.Version
	t.unconfirmed++
	t.noteChanged(changes.Events, header.Tick)
}

// confirm returns what to store for the unconfirmed ticks up to tick.
func (t *timeline) confirm(tick ecs.Tick) (entries []eventstore.Entry) {
	for ; t.unconfirmed > 0; t.unconfirmed-- {
		next := &t.recent[len(t.recent)-t.unconfirmed]
		if next.header.Tick > tick {
			break
		}
		events := t.withUnloadedSamples(t.sampler.filter(next, t.stored.tick), next.header.Tick)
		entries = append(entries, t.entry(next.header, events))
		t.stored, t.upgrade, t.schema = next.savepoint(), nil, ""
	}
	if old := len(t.recent) - t.unconfirmed - t.window; old > 0 {
		clear(t.recent[:old])
		t.recent = t.recent[old:]
	}
	return entries
}

// entry completes a header as the next thing to store.
func (t *timeline) entry(header eventstore.Entry, events []ecs.Event) eventstore.Entry {
	if header.Events, header.Schema = events, t.schema; len(t.upgrade) > 0 {
		header.Events = slices.Concat(t.upgrade, events)
	}
	return header
}

// rewind takes back the uncommitted changes and the unconfirmed ticks after tick.
// It returns the net change, and where the head is now.
func (t *timeline) rewind(tick ecs.Tick) ([]ecs.Change, savepoint) {
	back, head := t.uncommitted.Delta().Inverse(), t.stored
	t.uncommitted = delta.Net{}
	for ; t.unconfirmed > 0; t.unconfirmed-- {
		last := len(t.recent) - 1
		if t.recent[last].header.Tick <= tick {
			head = t.recent[last].savepoint()
			break
		}
		back.Append(t.recent[last].Inverse())
		t.state.Version = t.recent[last].fromVersion
		t.recent = slices.Delete(t.recent, last, last+1)
	}
	t.state.Apply(ecs.Commit{Tick: head.tick, Events: back.Events})
	return back.Changes(), head
}
