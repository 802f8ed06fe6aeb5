package upcast_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

type (
	oldStats struct {
		HP    int       `json:"hp"`
		Speed []float64 `json:"speed"`
		Owner uint64    `json:"owner"`
	}
	newStats struct {
		Life  int       `json:"life"`
		Speed []float64 `json:"speed"`
		Owner uint64    `json:"owner"`
	}
)

func convertStats(old oldStats) (*newStats, error) {
	switch {
	case old.HP < 0:
		return nil, errors.New("negative hp")
	case old.HP == 0:
		return nil, nil
	}
	return &newStats{old.HP * 10, old.Speed, old.Owner}, nil
}

func bury(e *upcast.Entity) error {
	hp, _, err := upcast.Get[int](e, "HP")
	if err != nil {
		return err
	}
	if hp == 0 {
		e.Despawn()
		return nil
	}
	e.Remove("HP")
	return e.Set("Life", map[string]any{"of": e.ID(), "left": hp})
}

func TestSteps(t *testing.T) {
	t.Parallel()
	type steps = []upcast.Step
	for name, c := range map[string]struct {
		steps       steps
		state, want string
	}{
		"rename_field keeps the place, the digits and the spelling": {
			steps{upcast.RenameField("H", "hp", `a"b`)},
			`{"":{"H":{"hp":1}},"1":{"H":{"\u0069d":18446744073709551615,"h\u0070":1.10,"z":-0}},"2":{"H":{"a\"b":1}},"3":{"H":7}}`,
			`{"":{"H":{"a\"b":1}},"1":{"H":{"\u0069d":18446744073709551615,"a\"b":1.10,"z":-0}},"2":{"H":{"a\"b":1}},"3":{"H":7}}`,
		},
		"default_field never overwrites": {
			steps{upcast.DefaultField("H", "max", ecs.Value("1.50")), upcast.DefaultField("H", "n", nil)},
			`{"1":{"H":{}},"2":{"H":{"max":null,"n":0}}}`,
			`{"1":{"H":{"max":1.50,"n":null}},"2":{"H":{"max":null,"n":0}}}`,
		},
		"many defaults do not spill into the next component": {
			steps{
				upcast.DropField("A", "x"), upcast.DropField("B", "x"), upcast.DefaultField("A", "a", 1), upcast.DefaultField("A", "b", 1),
				upcast.DefaultField("A", "c", 1), upcast.DefaultField("A", "d", 1), upcast.DefaultField("A", "e", 1),
			},
			`{"1":{"A":{"k":0},"B":{"x":1,"y":2}}}`,
			`{"1":{"A":{"k":0,"a":1,"b":1,"c":1,"d":1,"e":1},"B":{"y":2}}}`,
		},
		"drop_field is for the top level": {
			steps{upcast.DropField("H", "r")},
			`{"1":{"H":{"r":1}},"2":{"H":{"o":{"r":1},"r":[]}},"3":{"H":["r"]}}`,
			`{"1":{"H":{}},"2":{"H":{"o":{"r":1}}},"3":{"H":["r"]}}`,
		},
		"a renamed component keeps its edits": {
			steps{upcast.RenameField("Z", "a", "b"), upcast.RenameComponent("Z", "A"), upcast.RenameField("A", "b", "c")},
			`{"":{"Z":1},"1":{"Mod":"\u00e9","Z":{"a":1}}}`,
			`{"":{"A":1},"1":{"A":{"c":1},"Mod":"\u00e9"}}`,
		},
		"add_component adds no resource and never overwrites": {
			steps{upcast.AddComponent("M", 0, "P", "Q"), upcast.AddComponent("All", struct{}{})},
			`{"":{"P":1,"Q":1},"1":{"P":1,"Q":1},"2":{"P":1},"3":{"M":5,"P":1,"Q":1}}`,
			`{"":{"P":1,"Q":1},"1":{"All":{},"M":0,"P":1,"Q":1},"2":{"All":{},"P":1},"3":{"All":{},"M":5,"P":1,"Q":1}}`,
		},
		"an entity that lost its last component stays gone": {
			steps{upcast.DropComponent("L"), upcast.AddComponent("M", 1), upcast.EntityJQ(`.N = 1`)},
			`{"":{"L":1},"1":{"L":1},"2":{"K":1,"L":1}}`,
			`{"2":{"K":1,"M":1,"N":1}}`,
		},
		"jq sees earlier edits, and null removes": {
			steps{upcast.RenameField("P", "a", "x"), upcast.JQ("P", `if .x > 0 then .x *= 100 else null end`), upcast.DropField("P", "d")},
			`{"1":{"P":{"id":18446744073709551615,"a":2,"f":1.10,"d":0}},"2":{"P":{"a":0}}}`,
			`{"1":{"P":{"id":18446744073709551615,"x":200,"f":1.10}}}`,
		},
		"entity_jq splits, despawns and leaves the rest": {
			steps{upcast.EntityJQ(`if .T.dead then null else .P = .T.pos | .R = .T.rot | del(.T) end`, "T")},
			`{"":{"T":1},"1":{"Mod":["\u00e9"],"T":{"pos":{"y":1.0,"x":2}}},"2":{"T":{"dead":true}},"3":{"U":1}}`,
			`{"":{"T":1},"1":{"Mod":["\u00e9"],"P":{"y":1.0,"x":2}},"3":{"U":1}}`,
		},
		"a typed Go step": {
			steps{upcast.Func("stats", "S", convertStats)},
			`{"1":{"S":{"hp":2,"speed":[1.10,2.5],"owner":18446744073709551615}},"2":{"S":{"hp":0}}}`,
			`{"1":{"S":{"life":20,"speed":[1.10,2.5],"owner":18446744073709551615}}}`,
		},
		"a Go step on the entity": {
			steps{upcast.EntityFunc("bury", bury, "HP")},
			`{"":{"HP":0},"1":{"HP":0,"X":1},"2":{"HP":3,"X":1.0},"3":{"X":1}}`,
			`{"":{"HP":0},"2":{"Life":{"left":3,"of":"2"},"X":1.0},"3":{"X":1}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			state := stateOf(c.state)
			state.Tick = 9
			got, err := schemaOf(t, c.steps...).State(t.Context(), state, 2)
			if err != nil {
				t.Fatal(err)
			}
			if textOf(got) != c.want || got.Tick != 9 || got.Version != 2 {
				t.Errorf("got tick %d, version %d:\n%s\nwant\n%s", got.Tick, got.Version, textOf(got), c.want)
			}
			if textOf(state) != c.state {
				t.Errorf("the given state became %s", textOf(state))
			}
		})
	}
}

func TestAFailingStepNamesEverything(t *testing.T) {
	t.Parallel()
	const state = `{"7":{"A":{"hp":-1},"B":{"hp":1,"mana":2},"C":5}}`
	const whole = `entity "7", value {"A":{"hp":-1},"B"`
	for _, c := range []struct {
		step upcast.Step
		want []string
	}{
		{upcast.RenameField("B", "hp", "mana"), []string{"rename_field B.hp to mana", `entity "7", component "B", value {"hp":1,"mana":2}`, "exists already"}},
		{upcast.RenameComponent("C", "A"), []string{`component "C", value 5`, `"A" exists already`}},
		{upcast.DefaultField("C", "x", 1), []string{"not an object"}},
		{upcast.JQ("C", ".x"), []string{"value 5", "expected an object"}},
		{upcast.JQ("C", "empty"), []string{"no result"}},
		{upcast.JQ("C", "1, 2"), []string{"more than one"}},
		{upcast.JQ("C", "def f: f; f"), []string{"does it ever end"}},
		{upcast.JQ("C", "reduce range(600) as $i (0; [.])"), []string{"512"}},
		{upcast.EntityJQ(".C"), []string{whole, "must be an object"}},
		{upcast.EntityJQ(`.[""] = 1`), []string{whole, "empty"}},
		{upcast.Func("stats", "A", convertStats), []string{"go stats on A", "negative hp"}},
		{upcast.Func("stats", "B", convertStats), []string{"mana", "step"}},
		{upcast.EntityFunc("nil", func(e *upcast.Entity) error { return e.Set("C", nil) }), []string{whole, "null"}},
		{upcast.EntityFunc("boom", func(e *upcast.Entity) error { e.Despawn(); panic("boom") }), []string{whole, "panic: boom"}},
	} {
		_, err := schemaOf(t, upcast.DropComponent("Z"), c.step).State(t.Context(), stateOf(state), 2)
		wantInvalid(t, err, append(c.want, "version 2, step 2")...)
		if failure, ok := errors.AsType[*upcast.StepError](err); !ok || failure.Entity != "7" {
			t.Errorf("%v: %v is not a StepError for entity 7", c.step, err)
		}
	}
}

func crowd(n int) *ecs.State {
	state := &ecs.State{Version: 1}
	for i := range n {
		state.Set(fmt.Sprint(i), "H", ecs.Value(fmt.Sprintf(`{"hp":%d}`, i)))
	}
	return state
}

func TestTheFirstFailureByIDIsReported(t *testing.T) {
	t.Parallel()
	_, err := schemaOf(t, upcast.JQ("H", `if .hp >= 90 then error("big") end`)).State(t.Context(), crowd(2000), 2)
	wantInvalid(t, err, `entity "90"`)
}

func TestCancellingIsNotBadInput(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	stop := upcast.EntityFunc("cancel", func(*upcast.Entity) error { cancel(); return nil })
	_, err := schemaOf(t, stop, upcast.JQ("H", ".")).State(ctx, crowd(10), 2)
	if !errors.Is(err, context.Canceled) || errors.Is(err, ecs.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestAStoredGoStepNeedsRegistering(t *testing.T) {
	t.Parallel()
	name := fmt.Sprintf("stats-%p", t) // the registry outlives a repeated test
	original := schemaOf(t, upcast.Func(name, "S", convertStats))
	stored, err := upcast.FromDocument(original.Document())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := stored.State(t.Context(), stateOf(`{"1":{"Other":1}}`), 2); err != nil {
		t.Errorf("no value needs the step, yet: %v", err)
	}
	state := stateOf(`{"1":{"S":{"hp":1}}}`)
	for _, wrong := range []upcast.Step{{}, upcast.Func(name, "T", convertStats)} {
		upcast.Register(wrong)
		_, err = stored.State(t.Context(), state, 2)
		if wantInvalid(t, err, name); !errors.Is(err, upcast.ErrMissingStep) {
			t.Errorf("got %v, want ErrMissingStep", err)
		}
	}
	upcast.Register(original.GoSteps()...)
	got, err := stored.State(t.Context(), state, 2)
	if err != nil || got.Value("1", "S") != `{"life":10,"speed":[],"owner":0}` {
		t.Errorf("after Register: %v, %v", got, err)
	}
}

func TestDryRunCountsAndListsEveryFailure(t *testing.T) {
	t.Parallel()
	schema := schemaOf(t,
		upcast.JQ("H", `if .hp % 300 == 7 then error("bad") elif .hp >= 400 then .hp += 1 end`),
		upcast.RenameComponent("H", "Health"),
		upcast.DropField("Health", "none"))
	report, err := schema.DryRun(t.Context(), crowd(1000), 2)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, step := range report.Steps {
		var failed []string
		for _, failure := range step.Failures {
			failed = append(failed, failure.Entity)
		}
		got = append(got, fmt.Sprint(step.Version, step.Index, " ", step.Step, " ", step.Changed, step.Example, failed))
	}
	want := []string{
		`2 1 jq H 598 [{400 H {"hp":400} {"hp":401}}] [7 307 607 907]`,
		`2 2 rename_component H to Health 996 [{0 H {"hp":0} } {0 Health  {"hp":0}}] []`,
		`2 3 drop_field Health.none 0 [] []`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	wantInvalid(t, report.Err(), "4 values fail", `entity "7"`)
}
