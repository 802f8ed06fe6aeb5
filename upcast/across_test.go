package upcast_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/upcast"
)

const acrossYAML = `
versions:
  - version: 2
    steps:
      - jq: {component: Rate, program: '. + 1'}
      - entity_jq: {with: [Gold], reads: [Rate], program: '.Gold *= $resources.Rate'}
      - spawn_jq:
          with: [Bag]
          program: '{($id): del(.Bag)} + (.Bag | to_entries | map({key: "\($id)/\(.key)", value: {Item: .value, ChildOf: $id}}) | from_entries)'
  - version: 3
    steps:
      - rename_ids: {program: 'sub("^p"; "player:")'}
      - rename_component: {from: Hate, to: Threat}
  - version: 4
    steps:
      - world_jq: {program: '.resources.Players = ([.entities[] | select(.Gold)] | length)'}
refs: {Threat: 'keys[]', Leader: .}
`

func acrossInGo(t *testing.T) *upcast.Schema {
	convert := upcast.EntityFunc("convert", func(e *upcast.Entity) error {
		gold, _, goldErr := upcast.Get[int](e, "Gold")
		rate, _, err := upcast.GetResource[int](e, "Rate")
		return errors.Join(goldErr, err, e.Set("Gold", gold*rate))
	}, "Gold").Reading("Rate")
	unpack := upcast.SpawnFunc("unpack", func(e *upcast.Entity) error {
		bag, _, err := upcast.Get[[]string](e, "Bag")
		for i, name := range bag {
			item := e.Spawn(fmt.Sprint("/", i))
			err = errors.Join(err, item.Set("Item", name), item.Set("ChildOf", e.ID()))
		}
		e.Remove("Bag")
		return err
	}, "Bag")
	rename := upcast.RenameIDsFunc("prefix", func(id string) (string, error) {
		if rest, ok := strings.CutPrefix(id, "p"); ok {
			id = "player:" + rest
		}
		return id, nil
	})
	count := upcast.WorldFunc("count", func(world *ecs.State) error {
		players := slices.DeleteFunc(world.IDs(), func(id string) bool { return world.Value(id, "Gold") == "" })
		world.Set("", "Players", ecs.Value(fmt.Sprint(" ", len(players))))
		return nil
	})
	schema, err := upcast.New(upcast.Definition{Versions: []upcast.Version{
		{Number: 2, Steps: []upcast.Step{upcast.JQ("Rate", ". + 1"), convert, unpack}},
		{Number: 3, Steps: []upcast.Step{rename, upcast.RenameComponent("Hate", "Threat")}},
		{Number: 4, Steps: []upcast.Step{count}},
	}, Refs: map[string][]string{"Threat": {"keys[]"}, "Leader": {"."}}})
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

const town = `{"":{"Leader":"p1","Rate":2},"p1":{"Bag":["axe","pie"],"Gold":5},"p2":{"Bag":[]},"rat":{"Hate":{"p1":1.10,"p9":2}}}`

func TestStepsAcrossEntities(t *testing.T) {
	t.Parallel()
	want := `{"":{"Leader":"player:1","Players":1,"Rate":3},"player:1":{"Gold":15},"player:1/0":{"ChildOf":"player:1","Item":"axe"},` +
		`"player:1/1":{"ChildOf":"player:1","Item":"pie"},"rat":{"Threat":{"player:1":1.10,"player:9":2}}}`
	for _, schema := range []*upcast.Schema{parse(t, acrossYAML), acrossInGo(t)} {
		start := stateOf(town)
		trace, err := private.StepsOf(schema).Trace(t.Context(), start, 4)
		if err != nil || textOf(trace.State) != want || textOf(start) != town || trace.Unmatched || private.StepsOf(schema).Format() != 2 {
			t.Fatalf("got %+v, %v", trace, err)
		}
		if origins := map[string]string{"player:1": "p1", "player:1/0": "p1", "player:1/1": "p1"}; !maps.Equal(trace.Origins, origins) {
			t.Errorf("the origins are %v", trace.Origins)
		}
		checkRoutes(t, 0, schema, start, trace.State)

		report, err := schema.DryRun(t.Context(), start, 4)
		var counts [][4]int
		for _, step := range report.Steps {
			counts = append(counts, [4]int{step.Changed, step.Spawned, step.Renamed, step.Despawned})
		}
		if want := [][4]int{{1}, {1}, {6, 2, 0, 1}, {4, 0, 3}, {1}, {1}}; err != nil || !slices.Equal(counts, want) || len(report.Steps[2].Example) != 5 {
			t.Errorf("the dry run counts %v, %v; want %v", counts, err, want)
		}

		_, err = schema.Part(t.Context(), stateOf(`{"p1":{"Gold":5}}`), 3, false)
		wantInvalid(t, err, `entity "p1"`, `lacks the resource "Rate"`)
		if _, err := schema.Part(t.Context(), stateOf(`{"p1":{"Bag":["axe"]}}`), 3, false); err != nil {
			t.Errorf("a part that needs no rate: %v", err)
		}
		_, partErr := schema.Part(t.Context(), start, 4, true)
		_, entityErr := schema.Entity(t.Context(), "p1", start.Components("p1"), 1, 2)
		if !errors.Is(partErr, upcast.ErrPartial) || !errors.Is(entityErr, upcast.ErrPartial) {
			t.Errorf("got %v and %v, want ErrPartial", partErr, entityErr)
		}
	}
}

func TestStepsAcrossEntitiesNeverGuess(t *testing.T) {
	t.Parallel()
	state := stateOf(`{"a":{"N":1,"T":{"x":1,"y":2}},"ab":{"M":2},"abc":{"N":3}}`)
	spawn := func(e *upcast.Entity) error { return e.Spawn("x").Set("N", 1) }
	for want, step := range map[string]upcast.Step{
		`the id "a" would go to entity "a" as well`:  upcast.RenameIDs(`if . == "ab" then "a" end`),
		`repeated key "z"`:                           upcast.RenameIDs(`if . >= "x" then "z" end`),
		`must be a string, not null`:                 upcast.RenameIDs(`null`),
		`renaming "a"`:                               upcast.RenameIDsFunc("empty", func(string) (string, error) { return "", nil }),
		`spawns "ab", which exists already`:          upcast.SpawnJQ(`{($id + "b"): .}`, "T"),
		`spawns "abcd", and so does entity "a"`:      upcast.SpawnJQ(`{abcd: .}`, "N"),
		`"item" does not start with $id`:             upcast.SpawnJQ(`{item: .}`),
		`object of entities by id`:                   upcast.SpawnJQ(`[.]`),
		`object of components`:                       upcast.SpawnJQ(`{($id): 1}`),
		`must be given to SpawnFunc`:                 upcast.EntityFunc("spawn", spawn),
		`there is no resource "Rate"`:                upcast.JQ("N", `. * $resources.Rate`).Reading("Rate"),
		`"entities" and "resources" and nothing`:     upcast.WorldJQ(`{entities}`),
		`step 1 (world_go cut) failed: component "N`: upcast.WorldFunc("cut", func(s *ecs.State) error { s.Set("a", "N", "{"); return nil }),
		`add .Reading("Rate")`: upcast.EntityFunc("peek", func(e *upcast.Entity) error {
			_, _, err := upcast.GetResource[int](e, "Rate")
			return err
		}),
	} {
		schema, err := upcast.New(upcast.Definition{Versions: []upcast.Version{{Number: 2, Steps: []upcast.Step{step}}}, Refs: map[string][]string{"T": {"keys[]"}}})
		if err != nil {
			t.Fatal(err)
		}
		_, err = schema.State(t.Context(), state, 2)
		wantInvalid(t, err, want)
		report, err := schema.DryRun(t.Context(), state, 2)
		wantInvalid(t, errors.Join(err, report.Err()), want)
	}
	for want, step := range map[string]upcast.Step{
		"needs reads: [Rate]": upcast.EntityJQ(`.N = $resources.Rate`).Reading("rate"),
		"lists nothing":       upcast.EntityJQ(`.N = $resources`),
		"can read resources":  upcast.DropComponent("N").Reading("Rate"),
	} {
		_, err := upcast.New(upcast.Definition{Versions: []upcast.Version{{Number: 2, Steps: []upcast.Step{step}}}})
		wantInvalid(t, err, want)
	}
}

func TestARenameKeepsTheRefsThatItFollowed(t *testing.T) {
	t.Parallel()
	const renames = `versions: [{version: 2, steps: [rename_ids: {program: '"n" + .'}]`
	const reshapes = `}, {version: 3, steps: [jq: {component: Target, program: '{id: .}'}]}]` + "\nrefs: {Target: .id}"
	stored := parse(t, string(parse(t, renames+"}]\nrefs: {Target: .}").Document()))
	if err := parse(t, renames+reshapes).Check(stored, 2); !errors.Is(err, upcast.ErrRewritten) || !strings.Contains(err.Error(), `refs: {"Target":["."]}`) {
		t.Errorf("with other refs: %v", err)
	}
	pinned := parse(t, renames+`, refs: {"Target":["."]}`+reshapes)
	got, err := pinned.State(t.Context(), stateOf(`{"1":{"Target":"1"}}`), 3)
	if err = errors.Join(err, pinned.Check(stored, 2)); err != nil || textOf(got) != `{"n1":{"Target":{"id":"n1"}}}` {
		t.Fatalf("got %v, %v", got, err)
	}
	if refs := pinned.Until(2).Refs("Target", `"n1"`); !slices.Equal(refs, []string{"n1"}) || private.StepsOf(pinned.Until(1)).Format() != 1 {
		t.Errorf("version 2 finds %q", refs)
	}
}
