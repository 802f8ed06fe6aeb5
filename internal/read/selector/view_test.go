package selector_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/upcast"
)

const splitSchema = `
versions:
  - version: 2
    steps:
      - entity_jq: {with: [Body], program: '.Hp = .Body.hp | .Mass = .Body.mass | del(.Body)'}
      - rename_component: {from: Aim, to: Target}
  - version: 3
    steps:
      - add_component: {component: Mana, value: 0, with: [Hp]}
refs:
  Target: [.entity]
`

// randomCommit changes a few values of the state, in its version.
func randomCommit(rng *rand.Rand, state *ecs.State) ecs.Commit {
	c := ecs.Commit{Tick: state.Tick + 1, Version: state.Version}
	names := []string{"Body", "Aim", "ChildOf"}
	if state.Version > 1 {
		names = []string{"Hp", "Target", "ChildOf"}
	}
	for range rng.IntN(5) {
		e := ecs.Event{Entity: fmt.Sprint(rng.IntN(7)), Component: names[rng.IntN(len(names))], Actor: "ann"}
		if rng.IntN(4) > 0 {
			format := map[string]string{"Body": `{"hp":%d,"mass":1}`, "Hp": `%d`, "ChildOf": `"%d"`, "Aim": `{"entity":"%d"}`, "Target": `{"entity":"%d"}`}
			e.Data = ecs.Value(fmt.Sprintf(format[e.Component], rng.IntN(7)))
		}
		if rng.IntN(10) == 0 {
			e.Entity, e.Component = "", "Weather"
		}
		c.Events = append(c.Events, e)
	}
	return c
}

func TestViewEqualsSelectingFromScratch(t *testing.T) {
	t.Parallel()
	schema := must(upcast.Parse("schema.yaml", []byte(splitSchema)))
	type names = []string
	for i, chosen := range []ecs.Selection{
		{},
		{Entities: names{"1", "2"}, Resources: names{"Weather"}},
		{Without: names{"Mass"}},
		{With: names{"Hp"}, Only: names{"ChildOf"}},
		{Where: ".Hp > 3"},
		{Entities: names{"1"}, Descendants: true},
		{Entities: names{"1"}, WithRefs: true},
		{Entities: names{"1"}, Descendants: true, WithRefs: true, With: names{"Target"}},
	} {
		for _, version := range []int{0, 3} {
			t.Run(fmt.Sprintf("selection %d in version %d", i, version), func(t *testing.T) {
				t.Parallel()
				checkView(t, rand.New(rand.NewPCG(uint64(i), 1)), schema, must(selector.New(chosen, schema)), version)
			})
		}
	}
}

func checkView(t *testing.T, rng *rand.Rand, schema *upcast.Schema, sel *selector.Selector, version int) {
	ctx := t.Context()
	written, mirror := &ecs.State{Version: 1}, &ecs.State{}
	view := must(selector.NewView(ctx, written.Clone(), sel, version))
	apply := func(c ecs.Commit) selector.Output {
		written.Apply(c)
		want := written
		if version != 0 {
			want = must(schema.State(ctx, written, version))
		}
		want = must(sel.Select(ctx, want))
		d := must(view.Apply(ctx, c))
		if got, want := d.Shown.Changes(), ecs.Diff(mirror, want); !slices.Equal(got, want) {
			t.Fatalf("tick %d: changes are %v, want %v", c.Tick, got, want)
		}
		mirror.Apply(d.Commit)
		for _, got := range []*ecs.State{mirror, view.State()} {
			if diff := ecs.Diff(want, got); len(diff) > 0 || got.Tick != c.Tick || got.Version != want.Version {
				t.Fatalf("tick %d: at tick %d in version %d, off by %v", c.Tick, got.Tick, got.Version, diff)
			}
		}
		return d
	}
	var undo []ecs.Commit
	for tick := range 300 {
		c := randomCommit(rng, written)
		if tick == 100 || tick == 200 {
			c.Version, c.Events = written.Version+1, nil
			for _, change := range ecs.Diff(written, must(schema.State(ctx, written, c.Version))) {
				c.Events = append(c.Events, ecs.Event{Entity: change.Entity, Component: change.Component, Data: change.After})
			}
		}
		back := ecs.Commit{Tick: written.Tick, Version: written.Version}
		d := apply(c)
		if want := version == 0 && c.Version > back.Version; d.Upgraded != want {
			t.Fatalf("tick %d: Upgraded is %v", c.Tick, d.Upgraded)
		}
		back.Events = d.Written.Inverse().Events
		undo = append(undo, back)
	}
	for _, c := range slices.Backward(undo) {
		apply(c)
	}
	if written.NumValues() != 0 {
		t.Errorf("undoing everything left %s", keysOf(written))
	}
}

func TestUpcastEventsKeepTheirActor(t *testing.T) {
	t.Parallel()
	sel := must(selector.New(ecs.Selection{}, must(upcast.Parse("schema.yaml", []byte(splitSchema)))))
	view := must(selector.NewView(t.Context(), stateOf(map[string]ecs.Value{"1.Body": `{"hp":5,"mass":1}`}), sel, 3))
	d := must(view.Apply(t.Context(), ecs.Commit{Tick: 1, Version: 1, Events: []ecs.Event{
		{Entity: "1", Component: "Body", Data: `{"hp":4,"mass":1}`, Actor: "ann"},
	}}))
	if want := []ecs.Event{{Entity: "1", Component: "Hp", Data: `4`, Actor: "ann"}}; !slices.Equal(d.Events, want) {
		t.Errorf("got %v, want %v", d.Events, want)
	}
}
