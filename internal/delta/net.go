package delta

import (
	"maps"
	"slices"

	"github.com/worldstore/worldstore/ecs"
)

// Net keeps only the net change of each value, with its last actor. So unlike a
// [Delta] it never outgrows the world, however many events are added.
type Net map[Key]netChange

type netChange struct {
	before, after ecs.Value
	actor         string
}

// Add folds in an event that came after those added so far.
func (n Net) Add(e ecs.Event, before ecs.Value) {
	key := KeyOf(e)
	if earlier, ok := n[key]; ok {
		before = earlier.before
	}
	if before.Equal(e.Data) {
		delete(n, key)
	} else {
		n[key] = netChange{before, e.Data, e.Actor}
	}
}

// Append adds each event of a delta.
func (n Net) Append(later Delta) {
	for i, e := range later.Events {
		n.Add(e, later.Before[i])
	}
}

// Delta returns one event for each value that has changed, ordered like [ecs.Diff].
func (n Net) Delta() (d Delta) {
	for _, key := range slices.SortedFunc(maps.Keys(n), Key.Compare) {
		c := n[key]
		d.Add(ecs.Event{Entity: key.Entity, Component: key.Component, Data: c.after, Actor: c.actor}, c.before)
	}
	return d
}
