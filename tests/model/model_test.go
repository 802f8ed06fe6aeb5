package model

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/worldstore/worldstore/ecs"
)

// The model keeps a whole state for every commit, and copies a whole history to
// fork it. Nothing in it is changed in place, so a shallow copy is a snapshot.

type key struct{ entity, component string }

// values is a state. Each value has one spelling, so equal means identical.
type values map[key]ecs.Value

type commit struct {
	ecs.Commit
	state values
	clock time.Time // the latest time so far, pruned commits included
}

type world struct {
	commits  []commit
	tags     map[string]ecs.Tick
	used     map[string]bool // every entity id that its history has held
	forkTick *ecs.Tick
	erased   bool
}

type model map[string]world

// refusal is the class of an expected error; see classify.
type refusal string

const (
	accepted   refusal = ""
	notFound   refusal = "not found"
	exists     refusal = "exists"
	outOfRange refusal = "out of range"
	conflict   refusal = "conflict"
	invalid    refusal = "invalid"
	replaced   refusal = "replaced"
)

func (w world) first() commit { return w.commits[0] }

func (w world) head() commit {
	if len(w.commits) == 0 {
		return commit{Commit: ecs.Commit{Tick: -1, Version: 1, Time: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)}, state: values{}}
	}
	return w.commits[len(w.commits)-1]
}

// find returns the index of the commit that a position means.
func (w world) find(pos ecs.Position) (int, refusal) {
	if len(w.commits) == 0 {
		return 0, notFound
	}
	tick := w.first().Tick
	if n, ok := pos.Tick(); ok {
		tick = n
	} else if n, ok := pos.BeforeHead(); ok {
		tick = w.head().Tick - n
	} else if name, ok := pos.Tag(); ok {
		if tick, ok = w.tags[name]; !ok {
			return 0, notFound
		}
	} else if at, ok := pos.Time(); ok {
		tick = -1
		for _, c := range w.commits {
			if c.clock.After(at) {
				break
			}
			tick = c.Tick
		}
	}
	if tick < w.first().Tick || tick > w.head().Tick {
		return 0, outOfRange
	}
	i := len(w.commits) - 1
	for w.commits[i].Tick > tick {
		i--
	}
	return i, accepted
}

// between returns the commits from one tick to another.
func (w world) between(from, to ecs.Tick) []commit {
	return slices.DeleteFunc(slices.Clone(w.commits), func(c commit) bool { return c.Tick < from || c.Tick > to })
}

// with returns the world after one more commit, less the events that change nothing.
func (w world) with(c ecs.Commit) world {
	state, events := maps.Clone(w.head().state), c.Events
	c.Events, w.used = nil, cloneMap(w.used)
	for _, e := range events {
		for _, e := range expand(state, e) {
			k := key{e.Entity, e.Component}
			if state[k] == e.Data {
				continue
			}
			c.Events, w.used[e.Entity] = append(c.Events, e), true
			state.set(k, e.Data)
		}
	}
	w.commits = append(slices.Clone(w.commits), commit{Commit: c, state: state})
	w.windClocks(len(w.commits) - 1)
	return w
}

// windClocks works out the clocks from an index on, in commits that the caller has just copied.
func (w world) windClocks(from int) {
	for i := from; i < len(w.commits); i++ {
		if w.commits[i].clock = w.commits[i].Time; i > 0 && w.commits[i-1].clock.After(w.commits[i].Time) {
			w.commits[i].clock = w.commits[i-1].clock
		}
	}
}

// expand turns a despawn into removals.
func expand(state values, e ecs.Event) (events []ecs.Event) {
	if e.Component != "" {
		return []ecs.Event{e}
	}
	for _, k := range state.keys() {
		if k.entity == e.Entity {
			events = append(events, ecs.Event{Entity: k.entity, Component: k.component, Actor: e.Actor})
		}
	}
	return events
}

// fork returns a world with the history up to an index, and no tags.
func (w world) fork(i int) world {
	fork := world{commits: slices.Clone(w.commits[:i+1]), used: map[string]bool{}, forkTick: &w.commits[i].Tick, erased: w.erased}
	for _, c := range fork.commits {
		for _, e := range c.Events {
			fork.used[e.Entity] = true
		}
	}
	return fork
}

// from returns the world without the history before an index. The first commit
// left holds every live value.
func (w world) from(i int) world {
	w.commits = slices.Clone(w.commits[i:])
	if i > 0 {
		w.commits[0].Events = eventsBetween(nil, w.first().state, "")
	}
	return w
}

// clip returns the world that importing the history from an index on makes. If
// that very tick names an actor, its own events come first.
func (w world) clip(i int) world {
	clip := w.from(i)
	clip.forkTick, clip.tags = nil, cloneMap(w.tags)
	maps.DeleteFunc(clip.tags, func(_ string, tick ecs.Tick) bool { return tick < clip.first().Tick })
	clip.windClocks(0)
	if i == 0 || !slices.ContainsFunc(w.commits[i].Events, func(e ecs.Event) bool { return e.Actor != "" }) {
		return clip
	}
	var own []ecs.Event
	state := values{}
	for _, e := range w.commits[i].Events {
		if k := (key{e.Entity, e.Component}); state[k] != e.Data {
			state.set(k, e.Data)
			own = append(own, e)
		}
	}
	clip.commits[0].Events = append(own, eventsBetween(state, clip.first().state, "")...)
	return clip
}

func cloneMap[K comparable, V any](m map[K]V) map[K]V {
	clone := map[K]V{}
	maps.Copy(clone, m)
	return clone
}

func (v values) set(k key, value ecs.Value) {
	if v[k] = value; value == "" {
		delete(v, k)
	}
}

func compareKeys(a, b key) int {
	return cmp.Or(cmp.Compare(a.entity, b.entity), cmp.Compare(a.component, b.component))
}

func (v values) keys() []key { return slices.SortedFunc(maps.Keys(v), compareKeys) }

func (v values) where(keep func(key) bool) values {
	kept := cloneMap(v)
	maps.DeleteFunc(kept, func(k key, _ ecs.Value) bool { return !keep(k) })
	return kept
}

// eventsBetween returns the events that turn one state into another.
func eventsBetween(from, to values, actor string) (events []ecs.Event) {
	either := values(cloneMap(from))
	maps.Copy(either, to)
	for _, k := range either.keys() {
		if from[k] != to[k] {
			events = append(events, ecs.Event{Entity: k.entity, Component: k.component, Data: to[k], Actor: actor})
		}
	}
	return events
}

// undoing returns the head without what some actors did after one commit and up to a tick, and the values that have to stay.
func (w world) undoing(actors []string, after int, until ecs.Tick) (state values, skipped []key) {
	type edit struct {
		tick  ecs.Tick
		actor string
		after ecs.Value
	}
	without := func(list []edit, undone func(edit) bool) []edit {
		for len(list) > 0 && undone(list[len(list)-1]) {
			list = list[:len(list)-1]
		}
		return list
	}
	start := w.commits[after]
	value := func(k key, list []edit) ecs.Value {
		if len(list) == 0 {
			return start.state[k]
		}
		return list[len(list)-1].after
	}
	edits, editsAt := map[key][]edit{}, map[ecs.Tick]map[key][]edit{}
	for _, c := range w.commits[after+1:] {
		var meta struct {
			Restore struct {
				Tick ecs.Tick
				By   json.RawMessage
			}
		}
		_ = json.Unmarshal([]byte(c.Meta), &meta) // only a restore's matters
		for _, e := range c.Events {
			k := key{e.Entity, e.Component}
			back := editsAt[meta.Restore.Tick][k]
			if by := string(meta.Restore.By); by != "" {
				back = without(edits[k], func(e edit) bool { return e.tick > meta.Restore.Tick && strings.Contains(by, `"`+e.actor+`"`) })
			}
			if e.Actor == "worldstore:restore" && value(k, back) == e.Data {
				edits[k] = back
			} else {
				edits[k] = append(slices.Clone(edits[k]), edit{c.Tick, e.Actor, e.Data})
			}
		}
		editsAt[c.Tick] = maps.Clone(edits)
	}
	state = maps.Clone(w.head().state)
	chosen := func(e edit) bool { return e.tick <= until && slices.Contains(actors, e.actor) }
	for k, list := range edits {
		if rest := without(list, chosen); len(rest) < len(list) {
			state.set(k, value(k, rest))
		} else if slices.ContainsFunc(list, chosen) {
			skipped = append(skipped, k)
		}
	}
	slices.SortFunc(skipped, compareKeys)
	return state, skipped
}

// matching returns the entities that a selection chooses in a state.
func matching(state values, sel ecs.Selection) map[string]bool {
	ids := map[string]bool{}
	for _, id := range sel.Entities {
		ids[id] = true
	}
	for k, value := range state {
		ids[k.entity] = ids[k.entity] || len(sel.Entities)+len(sel.Prefixes) == 0
		for _, id := range append(refsIn(k.component, value), k.entity) {
			ids[id] = ids[id] || slices.ContainsFunc(sel.Prefixes, func(prefix string) bool { return strings.HasPrefix(id, prefix) })
		}
	}
	maps.DeleteFunc(ids, func(_ string, chosen bool) bool { return !chosen })
	grow := func(add func(k key, targets []string)) {
		for size := -1; size != len(ids); {
			size = len(ids)
			for k, value := range state {
				add(k, refsIn(k.component, value))
			}
		}
	}
	if sel.Descendants {
		grow(func(k key, targets []string) {
			if k.component == "ChildOf" && ids[targets[0]] {
				ids[k.entity] = true
			}
		})
	}
	if sel.WithRefs {
		grow(func(k key, targets []string) {
			for _, target := range targets {
				if ids[k.entity] {
					ids[target] = true
				}
			}
		})
	}
	maps.DeleteFunc(ids, func(id string, _ bool) bool {
		lacks := func(component string) bool { return state[key{id, component}] == "" }
		return slices.ContainsFunc(sel.With, lacks) || sel.Where == whereNamed && state[key{id, "Name"}] != `"ann"`
	})
	return ids
}

// selects reports whether a selection keeps a value, given the matching entities.
func selects(sel ecs.Selection, ids map[string]bool) func(key) bool {
	chooses := len(sel.Entities)+len(sel.Prefixes) > 0 || len(sel.With) > 0 || sel.Where != ""
	return func(k key) bool {
		if k.entity == "" && chooses {
			return slices.Contains(sel.Resources, k.component)
		}
		return (!chooses || ids[k.entity]) &&
			(len(sel.Only) == 0 || slices.Contains(sel.Only, k.component)) && !slices.Contains(sel.Without, k.component)
	}
}

// selectsInAny is selects for the entities that match in any of the states.
func selectsInAny(sel ecs.Selection, states ...values) func(key) bool {
	ids := map[string]bool{}
	for _, state := range states {
		maps.Copy(ids, matching(state, sel))
	}
	return selects(sel, ids)
}
