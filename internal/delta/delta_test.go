package delta_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/delta"
)

func TestADeltaAgreesWithTheStatesAtItsEnds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	state := &ecs.State{}
	for range 300 {
		start := state.Clone()
		var d delta.Delta
		for i := range random.IntN(12) {
			d.Apply(state, ecs.Event{Entity: pick("9", "10", "a"), Component: pick("A", "A", "B", "B", ""), Data: ecs.Value(pick("", "1", "2")), Actor: strconv.Itoa(i)})
		}
		for i, e := range d.Events {
			if e.Component == "" || e.Data == d.Before[i] {
				t.Fatalf("kept %v, which replaced %q", e, d.Before[i])
			}
		}
		net := delta.Net{}
		net.Append(d)
		forward := ecs.Diff(start, state)
		for name, got := range map[string][]ecs.Change{"Delta": d.Changes(), "Net": net.Delta().Changes(), "Of": delta.Of(forward, "").Changes()} {
			if !slices.Equal(got, forward) {
				t.Fatalf("%s of %v gives %v, want %v", name, d, got, forward)
			}
		}
		if got, want := d.Inverse().Changes(), ecs.Diff(state, start); !slices.Equal(got, want) {
			t.Fatalf("the inverse of %v gives %v, want %v", d, got, want)
		}
		undone := state.Clone()
		if d.Undo(undone); undone.Hash() != start.Hash() {
			t.Fatalf("undoing %v leaves %v", d, ecs.Diff(start, undone))
		}
	}
}
