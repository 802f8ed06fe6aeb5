package projection_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/projection"
)

func TestDiffEqualsComparingWholeStates(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").improvise(2, 40, 12)
	rng := rand.New(rand.NewPCG(2, 0))
	for i := range 120 {
		from, to, sel := s.states[rng.IntN(40)], s.states[rng.IntN(40)], selections[i%len(selections)]
		options := projection.DiffOptions{From: ecs.AtTick(from.Tick), To: ecs.AtTick(to.Tick), Options: projection.Options{Selection: sel}}
		got := must(projection.Diff(t.Context(), s.store, "w", options))
		want := must(must(selector.New(sel, gameSchema)).Diff(t.Context(), expected(t, from, projection.Options{}), expected(t, to, projection.Options{})))
		if !slices.Equal(got, want) {
			t.Fatalf("%+v: got %v, want %v", options, got, want)
		}
	}
}

func TestAnUpgradeIsNoDifference(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").
		add(0, 1, events(`1.Health={"hp":5}`, `1.Pos=1`, `2.Health={"hp":5}`, `2.Body={"mass":1,"size":2}`)).
		add(1, 3, events(`2.Health={"current":4}`)).write()
	must(s.log().Fork(t.Context(), "old", ecs.First()))
	hurt := ecs.Change{Entity: "2", Component: "Health", Before: `{"current":5}`, After: `{"current":4}`}
	healed := ecs.Change{Entity: "2", Component: "Health", Before: hurt.After, After: hurt.Before}
	for _, test := range []struct {
		world   string
		options projection.DiffOptions
		want    ecs.Change
	}{
		{"w", projection.DiffOptions{}, hurt},
		{"w", projection.DiffOptions{From: ecs.Head(), To: ecs.First()}, healed},
		{"w", projection.DiffOptions{From: ecs.Head(), Other: "old"}, healed},
		{"old", projection.DiffOptions{From: ecs.Head(), Other: "w"}, hurt},
	} {
		if got := must(projection.Diff(t.Context(), s.store, test.world, test.options)); !slices.Equal(got, []ecs.Change{test.want}) {
			t.Errorf("%s, %+v: got %v, want %v", test.world, test.options, got, test.want)
		}
	}
}
