//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

// An erase sends a frame to every follower of its family, so it has a family of its own. In each
// round a visitor with a pet comes and goes, and is erased beside the writer or by it.
var _ = register(operation{name: "erase", step: func(ctx context.Context, w *worker) error {
	rec, err := recorder.Open(ctx, w.store, w.world+"-private", recorder.Config{Takeover: true, Lease: lease, Packed: w.world == "packed", SnapshotShare: 0.001})
	if err != nil {
		return err
	}
	err = visitAndErase(ctx, w, rec)
	if err = errors.Join(err, rec.Close(ctx)); err == nil {
		w.report(rec.NextTick())
	}
	return ignore(err, eventstore.ErrFenced) // a killed process's takeover may land late
}})

func visitAndErase(ctx context.Context, w *worker, rec *recorder.Recorder) (err error) {
	leaves := rec.NextTick()%2 == 0
	for i := range 3 {
		frame := stateAt(rec.NextTick())
		if i < 2 || !leaves {
			frame.Set("visitor", "Mail", ecs.Value(fmt.Sprintf(`"secret %d"`, i)))
			frame.Set("pet", "ChildOf", `"visitor"`)
		}
		if _, err := rec.Write(ctx, ecs.Line{Commit: ecs.Commit{Tick: rec.NextTick(), Inputs: `"a secret"`}, Frame: frame}); err != nil {
			return err
		}
	}
	if err := rec.Flush(ctx); err != nil {
		return err
	}
	options := recorder.EraseOptions{Entities: []string{"visitor"}, Descendants: true}
	if leaves {
		_, err = recorder.Erase(ctx, w.store, rec.Log().Name(), options)
	} else {
		options.Texts = []string{"secret"}
		_, _, err = rec.Erase(ctx, options)
	}
	if err != nil {
		return err
	}
	head := rec.NextTick() - 1
	for commit, err := range rec.Log().Commits(ctx, 0, head) {
		if err == nil && !leaves && strings.Contains(string(commit.Inputs), "secret") {
			err = fmt.Errorf("tick %d keeps its inputs", commit.Tick)
		}
		if err != nil {
			return err
		}
	}
	// The states are the game's alone, whatever earlier rounds were killed.
	if err := checkTicks(ctx, rec.Log(), 0, head); err != nil {
		return err
	}
	report, err := rec.Log().Verify(ctx, eventstore.VerifyOptions{})
	if err == nil && len(report.Problems)+len(report.Warnings) > 0 {
		return fmt.Errorf("after an erase, verify says %+v", report)
	} else if err == nil {
		_, err = rec.Log().Compact(ctx, ecs.Head())
	}
	return err
}
