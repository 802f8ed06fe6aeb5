package recorder

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/erase"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/internal/read"
)

// Erase is the package's [Erase] by the world's own writer, between two ticks, so it may change the
// head. It also clears the buffer, the window, held-back samples and uncommitted changes. It waits
// until it is done. Every tick must be confirmed, every load collected, and every transfer committed.
//
// It returns what the game has to change, as [Outcome.Changes] does; values that the game
// hands over again are recorded again. Those changes hold even beside an error.
func (r *Recorder) Erase(ctx context.Context, options EraseOptions) (results []EraseResult, changes []ecs.Change, err error) {
	plan, err := options.plan()
	if err != nil {
		return nil, nil, err
	}
	if err := r.readyToErase(ctx, options.DryRun); err != nil {
		return nil, nil, fmt.Errorf("erase from world %q: %w", r.name, err)
	}
	job := erase.Job{Plan: plan, Own: r.name, Begun: func(whole erase.Plan) { plan = whole }}
	results, err = eraseFamily(ctx, r.store, r.Log(), options, job)
	if options.DryRun || err != nil && plan.Stretches == nil {
		return results, nil, err
	}
	// From the head on, the named entities are gone even if the log never had them.
	world := r.writer.World().ID.String()
	stretches := plan.Stretches[world]
	for i, s := range stretches {
		if s.To == r.head.tick && !s.Ends {
			stretches[i].To = math.MaxInt64
		}
	}
	if plan.Stretches == nil {
		for _, id := range options.Entities {
			stretches = append(stretches, erase.Stretch{Entity: id, Only: options.Only, To: math.MaxInt64})
		}
	}
	plan.Stretches = map[string][]erase.Stretch{world: stretches}
	editor := plan.Editor(world)
	changes = r.timeline.erase(editor)
	for _, c := range changes {
		r.refresh(c.Entity, c.Component, c.After)
	}
	r.inputs, r.meta, r.headers = editor.Value(r.inputs), editor.Value(r.meta), nil
	clear(r.names)
	if editor.Err != nil { // in what was never stored, and now must not be
		r.out.fail(editor.Err)
		return results, nil, fmt.Errorf("erase from world %q: %w", r.name, editor.Err)
	}
	return results, r.timeline.loadedChanges(changes), err
}

// readyToErase leaves nothing on its way between the log and the timeline, which then have the same version.
func (r *Recorder) readyToErase(ctx context.Context, dryRun bool) error {
	if err := r.flushAll(ctx); err != nil || dryRun {
		return err
	}
	t := r.timeline
	if t.residents != nil && len(t.residents.loads) > 0 {
		return invalid("%d loads are under way; collect them with FinishedLoads first", len(t.residents.loads))
	}
	if len(r.crossings.sent)+len(r.crossings.arrived) > 0 {
		return invalid("entities have been sent or received since the last commit; commit first")
	}
	if len(t.upgrade) > 0 {
		_, err := r.Upgrade(ctx)
		return err
	}
	return nil
}

// erase goes back to the start of the window, edits the state there, and plays the edited ticks. It returns how the head changed.
func (t *timeline) erase(editor *erase.Editor) []ecs.Change {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, uncommitted, start := t.state.Clone(), t.uncommitted.Delta(), t.state.Tick
	uncommitted.Undo(t.state)
	for _, tick := range slices.Backward(t.recent) {
		tick.Undo(t.state)
		start = tick.header.Tick - 1
	}
	editor.State(max(start, 0), t.state)
	// A partial recorder holds an entity whole or not at all, and can read one that has a new id.
	absent := func(id string) bool { return t.residents != nil && id != "" && t.residents.entities[id] == nil }
	play := func(c ecs.Commit) (edited ecs.Commit, d delta.Delta) {
		edited, _ = editor.Commit(c)
		for _, e := range edited.Events {
			if !absent(e.Entity) {
				d.Set(t.state, e)
			} else {
				t.state.Set(e.Entity, e.Component, e.Data) // until its parent has been told, below
			}
		}
		edited.Events = nil
		return edited, d
	}
	for i := range t.recent {
		tick := &t.recent[i]
		c := tick.header.Commit
		c.Events = tick.Events
		tick.header.Commit, tick.Delta = play(c)
		tick.header.Sent, tick.header.Arrived = nil, nil // they are stored
	}
	_, uncommitted = play(ecs.Commit{Tick: math.MaxInt64, Events: uncommitted.Events})
	t.uncommitted = delta.Net{}
	t.uncommitted.Append(uncommitted)
	for _, id := range t.state.IDs() {
		if absent(id) {
			t.loseChild(id)
			t.state.SetComponents(id, nil)
		}
	}
	for _, sample := range t.sampler {
		held := sample.held.Delta()
		clear(sample.held)
		for i, e := range held.Events {
			if !editor.Removes(math.MaxInt64, e.Entity, e.Component) {
				sample.held.Add(editor.Event(e), editor.Value(held.Before[i]))
			}
		}
	}
	return ecs.Diff(before, t.state)
}

// asErased runs a load of the head. While an erase is unfinished, the log has a head that the world never had,
// so the result is the head as the erase will leave it. It may then have more entities than were asked for.
func (r *Recorder) asErased(ctx context.Context, load func() (*ecs.State, error)) (*ecs.State, error) {
	return read.Consistently(func() (*ecs.State, error) {
		before := r.generation.Load()
		state, err := load()
		if err != nil {
			return nil, err
		}
		log, world, err := r.Log().Pin(ctx)
		switch {
		case err != nil:
			return nil, err
		case world.Generation != before:
			r.generation.Store(world.Generation)
			return nil, read.ErrRestart
		case world.Erasing:
			return private.LogOf(log).AsErased(ctx, state)
		}
		return state, nil
	})
}
