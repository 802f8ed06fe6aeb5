package ecs

import "time"

// Tick numbers a step of the game. Ticks are 0 or more and strictly increase; gaps are fine.
type Tick int64

// Event says that a component now has a value, or was removed.
type Event struct {
	Entity    string // "" for a resource
	Component string
	Data      Value  // "" for a removal
	Actor     string // who caused it, or ""
}

// Despawn returns the shorthand for removing every component of an entity: an
// event with no component. The recorder stores it as one removal each.
func Despawn(entity string) Event { return Event{Entity: entity} }

// Kind says what made a commit.
type Kind string

// The kinds of commit.
const (
	KindTick    Kind = "tick"    // a step of the game
	KindRestore Kind = "restore" // the way back to an earlier state
	KindMerge   Kind = "merge"   // a save put into the world
	KindUpgrade Kind = "upgrade" // a move to a newer version, on its own
	KindBase    Kind = "base"    // the first commit after pruning, holding every live value

	// KindThinned holds the net change of a thinned interval. Its state is exact.
	KindThinned Kind = "thinned"
	// KindInexact is left in a thinned interval only for the components that keep every
	// event. Its state has their values, and the others as they were at the last exact commit.
	KindInexact Kind = "inexact"
)

// Kinds lists every kind.
func Kinds() []Kind {
	return []Kind{KindTick, KindRestore, KindMerge, KindUpgrade, KindBase, KindThinned, KindInexact}
}

// Thinned reports whether thinning made the commit, and so discarded any ticks between it and the one before.
func (k Kind) Thinned() bool { return k == KindThinned || k == KindInexact }

// Commit is one tick of history. It is stored whole or not at all.
type Commit struct {
	Tick    Tick
	Time    time.Time // kept to the microsecond; may run backwards
	Version int       // of the saved data's shape, from 1
	Kind    Kind
	Inputs  Value // what the players did, for replays
	Meta    Value // anything else that the game wants to keep
	Events  []Event
}

// Line is one line of a recording: a frame, which gives the whole state at its
// tick, or a delta, which gives the events that lead there. A zero Time,
// Version or Kind is one that the line does not state.
type Line struct {
	Commit

	// Frame is the whole state, or nil for a delta.
	Frame *State
	// Actors names, by entity, who caused a frame's changes to it. The id ""
	// stands for the resources. A delta's events name their own actors.
	Actors map[string]string
	// Upgraded marks a delta that raises the version and already holds the upgrade's own events.
	Upgraded bool
}
