//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

// worlds are those of the games. An operation runs on each unless it names its own.
var worlds = []string{"rows", "packed"}

var (
	_ = register(operation{name: "game-rows", worlds: []string{"rows"}, game: true, step: play(recorder.Config{})})
	_ = register(operation{name: "game-packed", worlds: []string{"packed"}, game: true, step: play(recorder.Config{Packed: true})})
)

const (
	entities = 24
	// tickLength lets a read model, which makes a round trip for each tick, keep up on a loaded machine.
	tickLength = 25 * time.Millisecond
	// lease is short, since each kill of a game costs one.
	lease = 400 * time.Millisecond
)

// restoredAt returns the tick that the game goes back to at a tick, if it does.
func restoredAt(tick ecs.Tick) (to ecs.Tick, ok bool) { return tick - 7, tick%100 == 99 }

// stateAt has entities that move, come and go, scenery that never changes, a text and a resource.
func stateAt(tick ecs.Tick) *ecs.State {
	if to, ok := restoredAt(tick); ok {
		tick = to
	}
	state := ecs.NewState(entities)
	state.Set("", "Clock", ecs.Value(fmt.Sprint(tick)))
	state.Set("1", "Chat", ecs.Value(fmt.Sprintf(`["%d:30 \"gg\" [é]"]`, tick/10)))
	for n := 1; n <= entities; n++ {
		switch id := strconv.Itoa(n); {
		case n%4 == 0:
			state.Set(id, "Wall", "{}")
		case n == 1 || (n+int(tick))%9 != 0:
			state.Set(id, "Position", ecs.Value(fmt.Sprintf(`{"x":%d,"y":%d.25}`, n*int(tick), n)))
		}
	}
	return state
}

// play records the game for good, and reports each durable tick.
func play(config recorder.Config) func(context.Context, *worker) error {
	config.Lease, config.FlushInterval, config.SnapshotShare = lease, 2*tickLength, 0.1
	return func(ctx context.Context, w *worker) error {
		config.Takeover = w.takeover
		rec, err := recorder.Open(ctx, w.store, w.world, config)
		if err != nil {
			return ignore(err, eventstore.ErrBusy) // a killed game's last renewal may land late
		}
		// The game would write the same ticks again, so only here can a loss be seen.
		if rec.NextTick() <= w.reported {
			return fmt.Errorf("tick %d was durable, but the game resumes at %d", w.reported, rec.NextTick())
		}
		go func() { // also while the game waits for a restore
			for range time.Tick(tickLength) {
				w.report(rec.Stats().Durable)
			}
		}()
		for ; ; time.Sleep(tickLength) {
			tick := rec.NextTick()
			if to, ok := restoredAt(tick); ok {
				_, err = rec.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTick(to)})
				err = errors.Join(ignore(err, eventstore.ErrUnavailable), rec.Err())
			} else {
				_, err = rec.Write(ctx, ecs.Line{Commit: ecs.Commit{Tick: tick}, Frame: stateAt(tick)})
			}
			if err != nil {
				return permanent(err)
			}
		}
	}
}

// checkState compares a state with the game's at a tick.
func checkState(state *ecs.State, tick ecs.Tick) error {
	if wrong := ecs.Diff(stateAt(tick), state); len(wrong) > 0 {
		return fmt.Errorf("tick %d has %d wrong values, such as %+v", tick, len(wrong), wrong[0])
	}
	return nil
}

// checkTicks checks that each tick of a range is stored once, and holds the game's state.
func checkTicks(ctx context.Context, log *eventstore.Log, from, to ecs.Tick) error {
	state, err := log.State(ctx, ecs.AtTick(from), eventstore.Filter{})
	if err != nil {
		return err
	}
	if err := checkState(state, from); err != nil || from == to {
		return err
	}
	last := from
	for commit, err := range log.Commits(ctx, from+1, to) {
		if err != nil {
			return err
		}
		if last++; commit.Tick != last {
			return fmt.Errorf("tick %d is stored where %d should be", commit.Tick, last)
		}
		state.Apply(commit)
		if err := checkState(state, last); err != nil {
			return err
		}
	}
	if last != to {
		return fmt.Errorf("the ticks end at %d, not at %d", last, to)
	}
	return nil
}
