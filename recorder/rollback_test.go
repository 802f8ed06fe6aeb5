package recorder_test

import (
	"slices"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
)

func TestOnlyConfirmedTicksAreStored(t *testing.T) {
	store := newStore(t)
	ctx := t.Context()
	rec := open(t, store, recorder.Config{MaxUnconfirmed: 3})
	gold := must(recorder.Track[recorder.Ref, int](rec, "Gold"))
	for tick := range 3 {
		check(t, gold.Set("a", tick), gold.Set(rec.NewID(), 0))
		commit(t, rec)
	}
	check(t, gold.Remove("1"))
	wantError(t, rec.Commit(ctx, 3), recorder.ErrUnconfirmed, "MaxUnconfirmed")
	wantError(t, rec.CommitSync(ctx, 3), recorder.ErrUnconfirmed)
	wantError(t, rec.Confirm(3), ecs.ErrInvalid, "the head is 2")
	check(t, rec.Flush(ctx))
	wantHistory(t, store)

	check(t, rec.Confirm(0), gold.Set("b", 1))
	wantError(t, second(rec.Rollback(-1)), ecs.ErrInvalid, "0 to 2")
	changes := must(rec.Rollback(1))
	if got := formatChanges(changes); got != "1.Gold:->0 3.Gold:0>- a.Gold:2>1 b.Gold:1>-" {
		t.Errorf("the changes are %s", got)
	}
	if got := slices.Collect(gold.Changed(changes)); !slices.Equal(got, []recorder.Ref{"1", "3", "a", "b"}) {
		t.Errorf("the entities are %v", got)
	}

	check(t, gold.Set("a", 2), gold.Set(rec.NewID(), 7))
	commit(t, rec)
	check(t, gold.Set("a", 3))
	commit(t, rec)
	check(t, rec.Confirm(2), rec.Confirm(1), rec.Close(ctx))
	wantHistory(t, store, `0: a.Gold=0 1.Gold=0`, `1: a.Gold=1 2.Gold=0`, `2: a.Gold=2 3.Gold=7`)
}

func TestRollbackIsExactForSampledValues(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{MaxUnconfirmed: 8})
	x := must(recorder.TrackWith[int, int](rec, "X", recorder.Every(100)))
	for tick := range 5 {
		check(t, x.Set(1, tick))
		commit(t, rec)
	}
	if got := formatChanges(must(rec.Rollback(3))); got != "1.X:4>3" {
		t.Errorf("the changes are %s", got)
	}
	check(t, rec.Confirm(2), rec.Close(t.Context()))
	wantHistory(t, store, `0: 1.X=0`, `1:`, `2:`, `3: 1.X=2`)
}

func TestAClipHoldsTicksThatAreNotDurable(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	wantError(t, second(rec.Clip(0)), ecs.ErrInvalid, "Config.Window")
	rec = restart(t, store, rec, recorder.Config{Window: 3, FlushInterval: time.Hour})
	wantError(t, second(rec.Clip(0)), ecs.ErrInvalid, "not been committed")

	x := must(recorder.Track[int, int](rec, "X"))
	for tick := range 5 {
		check(t, x.SyncBy(sorted(map[int]int{0: tick, tick + 1: 0}), func(int) string { return "ann" }), rec.SetInputs(tick))
		check(t, rec.Commit(t.Context(), ecs.Tick(2*tick)))
	}
	check(t, x.Set(0, 99))
	must(rec.State()) // which takes in the change that is not committed

	for from, want := range map[ecs.Tick][]string{
		0: {`4: 0.X=2 3.X=0`, `6: 0.X=3@ann 4.X=0@ann 3.X=@ann`, `8: 0.X=4@ann 5.X=0@ann 4.X=@ann`},
		7: {`6: 0.X=3 4.X=0`, `8: 0.X=4@ann 5.X=0@ann 4.X=@ann`},
		8: {`8: 0.X=4 5.X=0`},
	} {
		lines := must(rec.Clip(from))
		for _, c := range ecs.Diff(&ecs.State{}, lines[0].Frame) {
			lines[0].Events = append(lines[0].Events, ecs.Event{Entity: c.Entity, Component: c.Component, Data: c.After})
		}
		var got []string
		for _, line := range lines {
			got = append(got, formatCommit(line.Commit))
			if must(ecs.Decode[ecs.Tick](line.Inputs)) != line.Tick/2 {
				t.Errorf("tick %d has the inputs %s", line.Tick, line.Inputs)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("the clip from %d is %q, want %q", from, got, want)
		}
	}
	wantHistory(t, store)
}
