package demo_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/games/demo"
)

// match returns the recording and the state at each of its ticks.
func match(t *testing.T) ([]ecs.Line, []*ecs.State) {
	t.Helper()
	lines, err := demo.Recording(time.Unix(1e9, 0))
	if err != nil {
		t.Fatal(err)
	}
	states := []*ecs.State{lines[0].Frame}
	for _, line := range lines[1:] {
		next := states[len(states)-1].Clone()
		next.Apply(line.Commit)
		states = append(states, next)
	}
	return lines, states
}

func TestLoadingAtAnyTickReplaysTheRecord(t *testing.T) {
	t.Parallel()
	lines, states := match(t)
	for i, line := range lines[1:] {
		game, err := demo.Load(states[i])
		if err != nil {
			t.Fatal(err)
		}
		events, err := game.Step(line.Tick, line.Inputs)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(events, line.Events) {
			t.Fatalf("tick %d: replayed %v, recorded %v", line.Tick, events, line.Events)
		}
		if changes := ecs.Diff(game.State(), states[i+1]); len(changes) > 0 {
			t.Fatalf("tick %d: the game's state is not the fold of its events: %v", line.Tick, changes)
		}
	}
}

func TestTheGrieferDoesHisWorst(t *testing.T) {
	t.Parallel()
	_, states := match(t)
	for tick, want := range map[ecs.Tick]struct {
		holder ecs.Value
		apples int
	}{demo.RaidTick - 1: {`"vault"`, 12}, demo.LastTick: {`"` + demo.Griefer + `"`, 0}} {
		apples := slices.DeleteFunc(states[tick].IDs(), func(id string) bool { return !strings.HasPrefix(id, "apple-") })
		if holder := states[tick].Value("crown", "ChildOf"); holder != want.holder || len(apples) != want.apples {
			t.Errorf("tick %d: %s has the crown and %d apple trees stand, want %v", tick, holder, len(apples), want)
		}
	}
}

func TestEveryItemIsListedByItsHolder(t *testing.T) {
	t.Parallel()
	_, states := match(t)
	for _, state := range states {
		for _, id := range state.IDs() {
			holder, held, err := ecs.Get[string](state, id, "ChildOf")
			if err != nil {
				t.Fatal(err)
			}
			if held && !strings.Contains(string(state.Value(holder, "Inventory")), `"`+id+`"`) {
				t.Fatalf("tick %d: %s does not list %s", state.Tick, holder, id)
			}
		}
	}
}

func TestBadInputsAndStatesAreRefused(t *testing.T) {
	t.Parallel()
	state := ecs.NewState(0)
	game, err := demo.Load(state)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := game.Step(1, `{"ann":"dance"}`); err == nil {
		t.Error("Step took inputs that are not orders")
	}
	state.Set("ann", "Health", `{"current":1,"max":100}`)
	if _, err := demo.Load(state); err == nil {
		t.Error("Load took a state of version 2")
	}
}
