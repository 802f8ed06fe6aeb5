package recorder

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/recorder/internal/edit"
)

// maxNames bounds the table of names that are shared between events.
const maxNames = 4096

// Written says what [Recorder.Write] made of a line.
type Written struct {
	// Skipped is set if the line had been stored already.
	Skipped bool
	// Unchecked is set too if the line could not be compared, because its tick has been thinned, or is in an erased range.
	Unchecked bool
	// Events is the number of real changes in the new tick.
	Events int
}

// Write commits one line of a recording, keeping only what it really changes. It
// returns before the tick is durable, and keeps none of the line's memory.
//
// A line at or before the head is skipped if it is the line that was stored, and
// is otherwise an error matching [eventstore.ErrConflict].
//
// A line is stored in its own version, whatever the schema's newest. One that
// states none is of version 1, and is refused once the world is past that. A frame
// older than the head is upcast, and such a delta is refused. A delta that raises
// the version is preceded by the upgrade's events, unless it is marked Upgraded.
//
// A recorder that is [Config.Partial] waits to read any entity that a delta names
// and that it lacks. It takes a frame only as the first line of a world.
//
// After an error, nothing of the line has been applied and the recorder can go
// on, unless [Recorder.Err] says otherwise.
func (r *Recorder) Write(ctx context.Context, line ecs.Line) (_ Written, err error) {
	defer wrap(&err, "tick %d", line.Tick)
	defer r.stopOnPanic(&err)
	if line.Version == 0 && line.Frame != nil && line.Frame.Version > 1 {
		line.Version = line.Frame.Version // a loaded state must not pass for version 1
	}
	if err := cmp.Or(r.Err(), checkLine(&line)); err != nil {
		return Written{}, err
	}
	if line.Tick <= r.head.tick {
		unchecked, err := r.checkResend(ctx, &line)
		return Written{Skipped: err == nil, Unchecked: unchecked}, err
	}
	if err := r.admit(ctx); err != nil {
		return Written{}, err
	}
	if err := r.drain(ctx); err != nil {
		return Written{}, err
	}
	events, version, err := r.eventsOf(ctx, &line)
	if err == nil {
		err = r.timeline.hold(ctx, entitiesOf(events))
	}
	if err != nil {
		return Written{}, err
	}
	header := eventstore.Entry{Commit: line.Commit, Digest: digest(contentHash(&line), line.Version)}
	header.Version = version
	if header.Kind == ecs.KindBase && r.head.tick != noTick {
		header.Kind = ecs.KindTick // only a first commit holds every live value
	}
	n, err := r.record(header, events)
	r.timeline.mu.Lock()
	defer r.timeline.mu.Unlock()
	r.timeline.evict()
	return Written{Events: n}, err
}

// checkLine checks all of a line but its events.
func checkLine(line *ecs.Line) error {
	if line.Kind != "" && !slices.Contains(ecs.Kinds(), line.Kind) {
		return invalid("the kind %q is none of %v", line.Kind, ecs.Kinds())
	}
	switch year := line.Time.UTC().Year(); {
	case line.Tick < 0:
		return invalid("a tick cannot be negative")
	case line.Version < 0 || line.Version > math.MaxInt32:
		return invalid("the version %d is out of range", line.Version)
	case year < 1 || year > 9999:
		return invalid("the time %v is outside the years 1 to 9999", line.Time)
	case line.Frame != nil && len(line.Events) > 0:
		return invalid("a line is a frame or a delta, but this one has both entities and events")
	}
	var err error
	if line.Inputs, err = ownValue(line.Inputs); err != nil {
		return fmt.Errorf("inputs: %w", err)
	}
	if line.Meta, err = ownValue(line.Meta); err != nil {
		return fmt.Errorf("meta: %w", err)
	}
	return nil
}

// apply makes changes that come from outside the typed handles, on the game's goroutine, which has
// drained the recorder and locked the timeline. After an error it has made none.
func (r *Recorder) apply(kind ecs.Kind, events []ecs.Event) (changes delta.Delta, err error) {
	t := r.timeline
	own, upgrader := make([]ecs.Event, len(events)), edit.Actor(ecs.KindUpgrade)
	for i, e := range events {
		if own[i], err = r.ownEvent(e); err != nil {
			return changes, err
		}
		if kind != ecs.KindRestore && e.Actor != upgrader {
			t.noteSpawn(e)
		}
	}
	changes = delta.WithRoom(len(events))
	for _, e := range own {
		changes.Apply(t.state, e)
	}
	if len(changes.Events) < len(events)/2 {
		changes.Events = slices.Clone(changes.Events) // the buffer counts events, not room for them
	}
	for i, e := range changes.Events {
		if changes.Before[i] == "" {
			r.noteID(e.Entity)
		}
		r.refresh(e.Entity, e.Component, e.Data)
	}
	return changes, nil
}

// record applies events and commits them, once the recorder has been drained. It returns how many it keeps.
func (r *Recorder) record(header eventstore.Entry, events []ecs.Event) (int, error) {
	t := r.timeline
	t.mu.Lock()
	defer t.mu.Unlock()
	changes, err := r.apply(header.Kind, events)
	if err != nil {
		return 0, err
	}
	header.Kind, header.LastID = cmp.Or(header.Kind, ecs.KindTick), r.head.lastID
	if header.Time.IsZero() {
		header.Time = time.Now()
	}
	r.takeCrossings(&header)
	t.push(header, changes, true)
	r.head.version = t.state.Version
	entries := t.confirm(r.advance(header.Tick, 0))
	r.out.put(entries, 0)
	if len(entries) > 0 {
		return len(entries[0].Events), nil
	}
	return len(changes.Events), nil
}

// checkFrame returns a frame whose values are safe to compare and upcast. Those that known has need no check.
func checkFrame(frame, known *ecs.State) (*ecs.State, error) {
	checked := frame
	for id, components := range frame.All() {
		old := known.Components(id)
		for i, c := range components {
			if i < len(old) && old[i].Value == c.Value {
				continue
			}
			value, err := checkValue(c.Value)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", edit.Describe(id, c.Name), err)
			}
			if value != c.Value {
				if checked == frame {
					checked = frame.Clone()
				}
				checked.Set(id, c.Name, value)
			}
		}
	}
	return checked, nil
}

// ownEvent checks an event and returns it in memory of its own. The caller's
// strings may be slices of something large, which the state would keep alive.
func (r *Recorder) ownEvent(e ecs.Event) (own ecs.Event, err error) {
	if e.Entity != "" {
		if err := ecs.CheckName(e.Entity); err != nil {
			return own, fmt.Errorf("entity id: %w", err)
		}
		own.Entity = strings.Clone(e.Entity)
	}
	if own.Actor, err = r.ownName(e.Actor); err != nil {
		return own, fmt.Errorf("actor: %w", err)
	}
	if e.Component == "" && (e.Entity == "" || e.Data != "") {
		return own, invalid("an event names no component")
	}
	if own.Component, err = r.ownName(e.Component); err != nil {
		return own, fmt.Errorf("component: %w", err)
	}
	if own.Data, err = ownValue(e.Data); err != nil {
		return own, fmt.Errorf("%s: %w", edit.Describe(e.Entity, e.Component), err)
	}
	if h := r.tableOf(e.Entity, e.Component); h != nil && own.Data != "" {
		err = h.accepts(own.Entity, own.Data)
	}
	return own, err
}

// ownName checks a name, which may be empty, and returns a copy that is shared with other events.
func (r *Recorder) ownName(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	if own, ok := r.names[name]; ok {
		return own, nil
	}
	if err := ecs.CheckName(name); err != nil {
		return "", err
	}
	if len(r.names) >= maxNames {
		clear(r.names)
	}
	own := strings.Clone(name)
	r.names[own] = own
	return own, nil
}

// ownValue checks a value and returns a copy.
func ownValue(v ecs.Value) (ecs.Value, error) {
	v, err := checkValue(v)
	return ecs.Value(strings.Clone(string(v))), err
}

// checkValue returns v as [ecs.ParseValue] would. Any string converts to a Value,
// and one that the database refused would stop the recorder long after the call.
func checkValue(v ecs.Value) (ecs.Value, error) {
	if v == "" {
		return "", nil
	}
	compact, _, err := jsontext.Compact(string(v), jsontext.Options{})
	if err == nil && len(compact) == len(v) && len(v) <= ecs.MaxValueBytes && v != "null" {
		return ecs.Value(compact), nil
	}
	return ecs.ParseValue([]byte(v))
}
