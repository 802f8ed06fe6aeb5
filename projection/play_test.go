package projection_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

// transcript plays a clip, and spells each line as "tick/version: content".
func transcript(t *testing.T, s *story, options projection.PlayOptions) (lines []string) {
	t.Helper()
	for _, line := range collect(t, projection.Play(t.Context(), s.store, s.name, options)) {
		content := spellEvents(line.Events)
		if line.Frame != nil {
			content = "frame " + spell(line.Frame)
		}
		if line.Upgraded {
			content = "upgraded " + content
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%d/%d: %s", line.Tick, line.Version, content)))
	}
	return lines
}

func TestClipHasEveryTickInBothDirections(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").improvise(5, 200, 40)
	forward := s.states[10:190]
	backward := slices.Clone(forward)
	slices.Reverse(backward)
	for _, states := range [][]*ecs.State{forward, backward} {
		for _, options := range []projection.Options{{}, {AsWritten: true}, {Selection: selections[1]}, {Selection: selections[1], AsWritten: true}} {
			from, to := ecs.AtTick(states[0].Tick), ecs.AtTick(states[len(states)-1].Tick)
			lines := collect(t, projection.Play(t.Context(), s.store, "w", projection.PlayOptions{From: from, To: to, Options: options}))
			if len(lines) != len(states) {
				t.Fatalf("%+v: got %d lines, want %d", options, len(lines), len(states))
			}
			state := lines[0].Frame
			for i, line := range lines {
				state.Apply(line.Commit)
				sameState(t, state, expected(t, states[i], options))
				if want := fmt.Sprint(slices.Index(s.states, states[i])); string(line.Inputs) != want {
					t.Fatalf("%+v: commit %s has the inputs %s", options, want, line.Inputs)
				}
			}
		}
	}
}

func TestPlayLines(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").
		add(1, 1, events(`1.Pos=1`, `2.Pos=2`, `.Weather=0`)).
		add(2, 1, events(`2.Fire={}`, `2.Pos=3`, `2.Pos=4`)).
		add(3, 1, events(`2.Fire`, `1.Pos=5`)).
		add(7, 2, events(`2.Position=6`)).
		add(8, 2, nil).write()
	first, raw := ecs.First(), projection.Options{AsWritten: true}
	for name, test := range map[string]struct {
		options projection.PlayOptions
		want    names
	}{
		"as written": {projection.PlayOptions{From: ecs.AtTick(5), Options: raw}, names{
			`3/1: frame .Weather=0 1.Pos=5 2.Pos=4`,
			`7/2: upgraded 1.Pos 1.Position=5 2.Pos 2.Position=4 2.Position=6`,
			`8/2:`,
		}},
		"upcast": {projection.PlayOptions{From: ecs.AtTick(5), To: ecs.AtTick(7)}, names{
			`3/2: frame .Weather=0 1.Position=5 2.Position=4`,
			`7/2: 2.Position=6`,
		}},
		"backward": {projection.PlayOptions{From: ecs.AtTick(3), To: first, Options: raw}, names{
			`3/1: frame .Weather=0 1.Pos=5 2.Pos=4`,
			`2/1: 1.Pos=1 2.Fire={}`,
			`1/1: 2.Pos=3 2.Pos=2 2.Fire`,
		}},
		"matching at any tick, under any name": {projection.PlayOptions{From: first, Options: projection.Options{
			AsWritten: true, Selection: ecs.Selection{With: names{"Fire", "Position"}, Only: names{"Position"}},
		}}, names{
			`1/1: frame 2.Pos=2`,
			`2/1: 2.Pos=3 2.Pos=4`,
			`3/1:`,
			`7/2: upgraded 2.Pos 2.Position=4 2.Position=6`,
			`8/2:`,
		}},
		"matching nothing": {projection.PlayOptions{From: ecs.AtTick(7), Options: projection.Options{Selection: ecs.Selection{With: names{"Fire"}}}}, names{
			`7/2: frame`,
			`8/2:`,
		}},
		"timelapse": {projection.PlayOptions{From: first, Step: 2}, names{
			`1/2: frame .Weather=0 1.Position=1 2.Position=2`,
			`3/2: 1.Position=5 2.Position=4`,
			`7/2: 2.Position=6`,
			`8/2:`,
		}},
		"timelapse backward": {projection.PlayOptions{From: ecs.Head(), To: first, Step: 3, Options: projection.Options{Selection: ecs.Selection{Entities: names{"1"}}}}, names{
			`8/2: frame 1.Position=5`,
			`3/2:`,
			`2/2: 1.Position=1`,
			`1/2:`,
		}},
	} {
		if got := transcript(t, s, test.options); !slices.Equal(got, test.want) {
			t.Errorf("%s:\ngot  %q\nwant %q", name, got, test.want)
		}
	}
	for _, err := range projection.Play(t.Context(), s.store, "w", projection.PlayOptions{Step: -1}) {
		if !errors.Is(err, ecs.ErrInvalid) {
			t.Errorf("a negative step: got %v", err)
		}
	}
}

func TestPlayOvertakenByPruneFails(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").improvise(6, 16, 8)
	// From commit 7, the next is the new base, which must not pass for a delta.
	for _, options := range []projection.PlayOptions{{From: ecs.First()}, {From: ecs.AtTick(s.states[8].Tick - 1)}, {From: ecs.Head(), To: ecs.First()}} {
		fork := fmt.Sprint("from ", options.From)
		must(s.log().Fork(t.Context(), fork, ecs.Head()))
		var failure error
		for line, err := range projection.Play(t.Context(), s.store, fork, options) {
			if failure = err; line.Frame != nil {
				must(must(s.store.Log(t.Context(), fork)).Prune(t.Context(), ecs.AtTick(s.states[8].Tick), eventstore.PruneOptions{}))
			}
		}
		if !errors.Is(failure, eventstore.ErrPruned) {
			t.Errorf("playing %s: got %v, want ErrPruned", fork, failure)
		}
	}
}

func TestPlayingBackToAPrunedStartKeepsUnchangedValues(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").add(1, 1, events(`rock.Pos=1`)).add(2, 1, events(`ant.Pos=2`)).add(3, 1, events(`ant.Pos=3`)).write()
	must(s.log().Prune(t.Context(), ecs.AtTick(2), eventstore.PruneOptions{}))
	for _, step := range []ecs.Tick{1, 5} {
		lines := collect(t, projection.Play(t.Context(), s.store, "w", projection.PlayOptions{From: ecs.Head(), To: ecs.First(), Step: step}))
		state := lines[0].Frame
		state.Apply(lines[1].Commit)
		sameState(t, state, s.states[1])
	}
}
