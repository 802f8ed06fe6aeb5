package projection_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/upcast"
)

// acrossSteps cannot fail on what acrossStory writes, in any order, if none comes twice.
var acrossSteps = []upcast.Step{
	upcast.EntityJQ(`.Gold *= ($resources.Rate // 1)`, "Gold").Reading("Rate"),
	upcast.JQ("Rate", `. + ($resources.Cost // 0)`).Reading("Cost"),
	upcast.RenameComponent("Old", "Older"),
	upcast.SpawnJQ(`{($id): del(.Bag)} + ([range(.Bag) | {key: "\($id)/\(.)", value: {Gold: ., ChildOf: $id}}] | from_entries)`, "Bag"),
	upcast.SpawnJQ(`if .Gold > 1 then {($id + "+"): .} else {($id): .} end`, "Gold"),
	upcast.RenameIDs(`{"1": "2", "2": "1"}[.] // .`),
	upcast.RenameIDs(`sub("^3"; "p3")`),
	upcast.WorldJQ(`.resources.Count = (.entities | length) | if .entities["4"].Gold == 1 then del(.entities["1"]) end`),
}

func acrossStory(t *testing.T, store *eventstore.Store, seed uint64) *story {
	rng := rand.New(rand.NewPCG(seed, 0))
	definition, order := upcast.Definition{Refs: map[string][]string{"Pet": {"."}}}, rng.Perm(len(acrossSteps))
	for number := 2; number <= 4; number++ {
		version := upcast.Version{Number: number}
		for range 1 + rng.IntN(2) {
			version.Steps, order = append(version.Steps, acrossSteps[order[0]]), order[1:]
		}
		definition.Versions = append(definition.Versions, version)
	}
	s := newStory(t, store, fmt.Sprint("w", seed))
	s.schema = must(upcast.New(definition))
	for tick := range 12 {
		var specs []string
		for range 1 + rng.IntN(5) {
			id, n := 1+rng.IntN(4), rng.IntN(3)
			spec := []string{`%d.Gold=%d`, `%d.Gold=%d`, `%d.Bag=%d`, `%d.ChildOf="%d"`, `%d.Pet="%d"`, `.Rate=%[2]d`, `.Cost=%[2]d`}[rng.IntN(7)]
			if spec = fmt.Sprintf(spec, id, n+1); rng.IntN(5) == 0 {
				spec, _, _ = strings.Cut(spec, "=")
			}
			specs = append(specs, spec)
		}
		if s.add(ecs.Tick(tick), 1+tick/3, events(specs...)); tick == 4 {
			s.snapshot()
		}
	}
	return s.write()
}

func TestEveryReaderAgreesAcrossEntities(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	for seed := range uint64(8) {
		s := acrossStory(t, store, seed)
		var upcasts []*ecs.State
		for _, written := range s.states {
			stepwise := written
			for version := written.Version + 1; version <= 4; version++ {
				stepwise = must(s.schema.Until(version).State(ctx, stepwise, version))
			}
			upcasts = append(upcasts, stepwise)
		}
		ids := slices.Concat(upcasts[2].IDs(), upcasts[5].IDs(), names{"1"})
		for _, sel := range []ecs.Selection{
			{},
			{Entities: names{ids[len(ids)/2], ids[len(ids)/3]}, Only: names{"Gold"}},
			{Entities: names{"1", "p3"}, Descendants: seed%2 == 0, WithRefs: seed%3 == 0},
			{With: names{"Gold"}, Resources: names{"Count", "Rate"}},
		} {
			t.Logf("seed %d, %+v under %s", seed, sel, s.schema.Document())
			options, chooser := projection.Options{Selection: sel}, must(selector.New(sel, s.schema))
			want := func(tick ecs.Tick) *ecs.State { return must(chooser.Select(ctx, upcasts[tick])) }
			cursor := must(projection.NewCursor(ctx, store, s.name, ecs.Head(), options))
			for tick := ecs.Tick(10); tick >= 0; tick-- {
				before := cursor.State().Clone()
				changes, _, err := cursor.Prev(ctx)
				if sameState(t, cursor.State(), want(tick)); err != nil || len(changes) != len(ecs.Diff(before, want(tick))) {
					t.Fatalf("the step back to tick %d gave %v, %v", tick, changes, err)
				}
				if tick%3 == ecs.Tick(seed%3) {
					sameState(t, s.load(ecs.AtTick(tick), options), want(tick))
					got := must(projection.Diff(ctx, store, s.name, projection.DiffOptions{From: ecs.AtTick(tick), To: ecs.AtTick(tick + 1), Options: options}))
					if want := must(chooser.Diff(ctx, upcasts[tick], upcasts[tick+1])); !slices.Equal(got, want) {
						t.Fatalf("the diff from tick %d is %v, want %v", tick, got, want)
					}
				}
			}
			var state *ecs.State
			model := projection.ReadModel{Name: "mirror", Options: options}
			model.Reset = func(context.Context, pgx.Tx) error { state = &ecs.State{}; return nil }
			model.Apply = func(_ context.Context, _ pgx.Tx, u projection.Update) error {
				u.Events = eventsOf(u.Changes)
				state.Apply(u.Commit)
				return nil
			}
			must(model.Run(ctx, store, s.name, projection.RunOptions{Rebuild: true}))
			if diff := ecs.Diff(want(11), state); len(diff) > 0 {
				t.Fatalf("the read model is off by %v", diff)
			}
			for line, err := range projection.Follow(ctx, store, s.name, projection.FollowOptions{From: ecs.AtTick(ecs.Tick(seed % 5)), Options: options}) {
				if must(line, err).Frame != nil {
					state = line.Frame
				}
				state.Apply(line.Commit)
				if sameState(t, state, want(line.Tick)); line.Tick == 11 {
					break
				}
			}
		}
	}
}

func patchedStory(t *testing.T) *story {
	s := newStory(t, newStore(t), "w")
	s.schema = must(upcast.New(upcast.Definition{Versions: []upcast.Version{
		{Number: 2, Steps: []upcast.Step{acrossSteps[3]}},
		{Number: 3, Steps: []upcast.Step{upcast.RenameIDs(`"p" + .`)}},
	}}))
	return s.add(0, 1, events(`1.Bag=1`, `1.Gold=5`, `10.Gold=1`, `2.Gold=2`)).add(1, 1, events(`2.Gold`)).
		add(5, 2, nil).add(6, 2, events(`1/0.Gold=7`)).add(70, 3, nil).add(71, 3, events(`p1.Gold=6`, `p10.Gold=2`))
}

func TestAnIDIsFollowedAcrossASplitAndARename(t *testing.T) {
	t.Parallel()
	s := patchedStory(t).write()
	for id, want := range map[string]string{
		"1":    "[{0 4 [1] []} {5 69 [1 1/0] []} {70 71 [p1 p1/0] []}]",
		"p1":   "[{0 4 [1] []} {5 69 [1 1/0] []} {70 71 [p1 p1/0] []}]",
		"p1/0": "[{0 4 [] [1]} {5 69 [1/0] []} {70 71 [p1/0] []}]",
		"p2":   "[{0 4 [2] []} {5 69 [2] []} {70 71 [p2] []}]", // gone before either upgrade
	} {
		if got := fmt.Sprint(must(projection.Lineage(t.Context(), s.store, "w", id))); got != want {
			t.Errorf("the lineage of %s is %s, want %s", id, got, want)
		}
	}
	history := func(from ecs.Tick, id string) string {
		var list []ecs.Event
		for _, e := range collect(t, projection.History(t.Context(), s.store, "w", from, 71, eventstore.HistoryQuery{Filter: eventstore.Filter{Entities: names{id}}})) {
			list = append(list, e.Event)
		}
		return spellEvents(list)
	}
	for _, id := range []string{"10", "p10"} {
		if got := history(0, id); got != "10.Gold=1 10.Gold p10.Gold=1 p10.Gold=2" {
			t.Errorf("the history of %s is %s", id, got)
		}
	}
	clip := collect(t, projection.Play(t.Context(), s.store, "w", projection.PlayOptions{Options: projection.Options{AsWritten: true, Selection: ecs.Selection{Entities: names{"p10"}}}}))
	if got := spell(clip[0].Frame); got != "10.Gold=1" {
		t.Errorf("a clip as written starts with %s", got)
	}
	must(s.log().Prune(t.Context(), ecs.AtTick(71), eventstore.PruneOptions{}))
	if got := history(71, "10"); got != "p10.Gold=2" {
		t.Errorf("after a prune, the history of the old id is %s", got)
	}
}

func TestAHistoryThatFollowsAnIDKeepsItsPrefixes(t *testing.T) {
	t.Parallel()
	s := patchedStory(t).add(72, 3, events(`new.Gold=1`)).write()
	for id, want := range map[string]string{
		"10":  "10.Gold=1 2.Gold=2 2.Gold 10.Gold p10.Gold=1 p10.Gold=2",
		"new": "2.Gold=2 2.Gold new.Gold=1", // which no earlier era has
	} {
		var list []ecs.Event
		query := eventstore.HistoryQuery{Filter: eventstore.Filter{Entities: names{id}, Prefixes: names{"2"}}}
		for _, e := range collect(t, projection.History(t.Context(), s.store, "w", 0, 72, query)) {
			list = append(list, e.Event)
		}
		if got := spellEvents(list); got != want {
			t.Errorf("the history of %s and the prefix is %s, want %s", id, got, want)
		}
	}
}

func TestASpawnedEntityKeepsItsSourcesActor(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w")
	s.schema = patchedStory(t).schema
	s.add(0, 1, events(`1.Gold=1`)).add(1, 1, []ecs.Event{{Entity: "1", Component: "Bag", Data: "1", Actor: "ann"}}).add(2, 3, nil).write()
	lines := collect(t, projection.Play(t.Context(), s.store, "w", projection.PlayOptions{}))
	if got := lines[1].Events; spellEvents(got) != `p1/0.ChildOf="p1" p1/0.Gold=0` || got[0].Actor != "ann" || len(lines[2].Events) != 0 {
		t.Errorf("got %v, and then %v", got, lines[2].Events)
	}
}
