package recorder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/worldstore/worldstore/ecs"
)

// Confirm lets the ticks up to and including tick be stored. They can no longer
// be rolled back. It never waits, and ticks that are confirmed already are no
// error. It is needed only with [Config.MaxUnconfirmed].
func (r *Recorder) Confirm(tick ecs.Tick) error {
	err := r.Err()
	if err == nil && tick > r.head.tick {
		err = invalid("the head is %d", r.head.tick)
	}
	if err != nil {
		return fmt.Errorf("confirm tick %d of world %q: %w", tick, r.name, err)
	}
	r.confirm(tick)
	return nil
}

func (r *Recorder) confirm(tick ecs.Tick) {
	n := r.unconfirmedUpTo(tick)
	if n == 0 {
		return
	}
	r.confirmed = r.unconfirmed[n-1].tick
	r.out.announce(r.head.tick, 0, r.unconfirmed[:n]...)
	r.unconfirmed = slices.Delete(r.unconfirmed, 0, n)
	r.encoder.submit(job{confirm: r.confirmed})
}

func (r *Recorder) unconfirmedUpTo(tick ecs.Tick) int {
	return sort.Search(len(r.unconfirmed), func(i int) bool { return r.unconfirmed[i].tick > tick })
}

// Rollback returns to the state after tick, which is an unconfirmed tick or the
// newest confirmed one (-1 in an empty world). Later ticks, and whatever was
// handed over since the last commit, are forgotten, and the game simulates again
// from [Recorder.NextTick]. New ids are given out again in the same order.
//
// It returns what the game has to change, by entity and component. The handles
// already hold those values; see [Component.Changed]. An [IDs] is not rolled back:
// release the entities that vanish, and bind those that return. Nor are loads and
// unloads, and only loaded entities are among the changes.
func (r *Recorder) Rollback(tick ecs.Tick) ([]ecs.Change, error) {
	err := r.drain(context.Background())
	if err == nil && (tick < r.confirmed || tick > r.head.tick) {
		err = invalid("only ticks %d to %d can be returned to; use Restore for one that is confirmed", r.confirmed, r.head.tick)
	}
	if err != nil {
		return nil, fmt.Errorf("roll world %q back to tick %d: %w", r.name, tick, err)
	}
	return r.rewind(tick), nil
}

// rewind is Rollback on a recorder that has been drained.
func (r *Recorder) rewind(tick ecs.Tick) []ecs.Change {
	t := r.timeline
	t.mu.Lock()
	changes, head := t.rewind(tick)
	t.mu.Unlock()
	r.head = savepoint{head.tick, t.state.Version, max(head.lastID, r.reservedIDs)}
	r.unconfirmed = r.unconfirmed[:r.unconfirmedUpTo(tick)]
	r.inbox.rolledBack(head.tick, r.crossings.arrived)
	r.inputs, r.meta, r.sql, r.crossings = "", "", nil, crossings{}
	r.out.announce(head.tick, 0)
	for _, c := range changes {
		r.refresh(c.Entity, c.Component, c.After)
	}
	return t.loadedChanges(changes)
}

// Clip returns recent ticks from memory, whether or not they are durable or
// confirmed: a frame at from, then a delta for each later tick up to the head.
// A from older than [Config.Window] reaches starts as far back as it does.
//
// It may be called from any goroutine. It copies the whole state, which delays
// storing but not the game, so a large world should cut its clips from another one.
// A partial recorder's clip has the loaded entities, and any other that changes in it.
func (r *Recorder) Clip(from ecs.Tick) ([]ecs.Line, error) {
	if r.cfg.Window == 0 && r.cfg.MaxUnconfirmed == 0 {
		return nil, invalid("clip of world %q: no ticks are kept in memory; set Config.Window", r.name)
	}
	r.encoder.wait()
	t := r.timeline
	t.mu.Lock()
	state, uncommitted, ticks := t.view(from), t.uncommitted.Delta(), slices.Clone(t.recent)
	t.mu.Unlock()
	if errors.Is(r.Err(), ErrClosed) {
		return nil, fmt.Errorf("clip of world %q: %w", r.name, ErrClosed)
	}
	if state.Tick == noTick || from > state.Tick {
		return nil, invalid("clip of world %q: tick %d has not been committed", r.name, from)
	}

	uncommitted.Undo(state)
	first := len(ticks) - 1
	for ; first > 0 && ticks[first].header.Tick > from; first-- {
		ticks[first].Undo(state)
	}
	frame := ecs.Line{Commit: ecs.Commit{Tick: state.Tick, Version: state.Version}, Frame: state}
	if first >= 0 {
		frame.Commit = ticks[first].header.Commit
		state.Tick, state.Version = frame.Tick, frame.Version
	}
	lines := []ecs.Line{frame}
	for _, tick := range ticks[first+1:] {
		tick.header.Events = slices.Clone(tick.Events)
		lines = append(lines, ecs.Line{Commit: tick.header.Commit, Upgraded: tick.header.Version > tick.fromVersion})
	}
	return lines, nil
}
