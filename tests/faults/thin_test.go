//go:build unix

package faults

import (
	"cmp"
	"context"
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

// A fork that a killed process left half thinned is finished and checked before the next is made.
var _ = register(operation{name: "thin", step: func(ctx context.Context, w *worker) error {
	thin := func(log *eventstore.Log, _ eventstore.World) error {
		for _, step := range []ecs.Tick{4, 12} {
			if _, err := log.Thin(ctx, ecs.Head(), eventstore.ThinOptions{Every: eventstore.Step{Ticks: step}, KeepComponents: []string{"Chat"}}); err != nil {
				return err
			}
		}
		return checkThinned(ctx, log)
	}
	left, err := w.store.Log(ctx, w.world+"-thinned")
	if err == nil {
		err = thin(left, eventstore.World{})
	}
	if ignore(err, eventstore.ErrNotFound) != nil {
		return err
	}
	return w.onFork(ctx, "thinned", thin)
}})

// Two maintainers keep a world to a policy of a few seconds, while a game of its own records it.
var _ = register(operation{name: "maintain", worlds: []string{"rows"}, step: func(ctx context.Context, w *worker) error {
	const name = "kept"
	tiers, err := eventstore.ParseTiers("all:500ms,100ms:2s,20:4s")
	if err == nil {
		_, err = w.store.SetPolicy(ctx, eventstore.Policy{Pattern: name, Tiers: tiers, CompactAfter: 4 * tickLength, KeepComponents: []string{"Chat"}})
	}
	if err != nil {
		return err
	}
	defer w.store.StartMaintainer(ctx)()
	rec, err := recorder.Open(ctx, w.store, name, recorder.Config{Lease: lease, Takeover: true})
	if err != nil {
		return err
	}
	for i := 0; i < 10 && err == nil; i++ {
		_, err = rec.Write(ctx, ecs.Line{Commit: ecs.Commit{Tick: rec.NextTick()}, Frame: stateAt(rec.NextTick())})
	}
	for report, failure := range w.store.Maintain(ctx, eventstore.MaintainOptions{}) {
		err = cmp.Or(err, failure, report.Err)
	}
	// The claim of a process that was killed may land late.
	if err = cmp.Or(err, rec.Close(ctx)); err != nil {
		return ignore(err, eventstore.ErrFenced)
	}
	if err := checkThinned(ctx, rec.Log()); err != nil {
		return ignore(err, eventstore.ErrPruned)
	}
	w.report(w.extent.Head)
	return nil
}})

// checkThinned replays a world. Each commit must have the game's state, or if it is inexact the game's chat.
func checkThinned(ctx context.Context, log *eventstore.Log) error {
	log, world, err := log.Pin(ctx)
	if err != nil {
		return err
	}
	state := new(ecs.State)
	for commit, err := range log.Commits(ctx, world.First, world.Head) {
		if err != nil {
			return err
		}
		if state.Apply(commit); commit.Kind != ecs.KindInexact {
			err = checkState(state, commit.Tick)
		} else if state.Value("1", "Chat") != stateAt(commit.Tick).Value("1", "Chat") {
			err = fmt.Errorf("the inexact tick %d has the wrong chat", commit.Tick)
		}
		if err != nil {
			return err
		}
	}
	report, err := log.Verify(ctx, eventstore.VerifyOptions{})
	if err == nil && len(report.Problems) > 0 {
		return fmt.Errorf("verify found %v", report.Problems)
	}
	return err
}
