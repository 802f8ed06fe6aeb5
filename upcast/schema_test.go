package upcast_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

func TestVersionsOutOfReach(t *testing.T) {
	t.Parallel()
	schema, newer := schemaOf(t), &ecs.State{Version: 3}
	_, err := schema.State(t.Context(), newer, 2)
	if wantInvalid(t, err, "version 3", "version 2"); !errors.Is(err, upcast.ErrTooOld) {
		t.Errorf("a save newer than the schema: %v", err)
	}
	_, err = schema.State(t.Context(), &ecs.State{Version: 2}, 1)
	wantInvalid(t, err, "cannot go back")
	var none *upcast.Schema
	if got, err := none.State(t.Context(), newer, 3); got != newer || err != nil {
		t.Errorf("staying in one version needs no schema, yet: %v", err)
	}
	if err := none.Check(schema, 2); !errors.Is(err, upcast.ErrTooOld) {
		t.Errorf("an older build on a newer world: %v", err)
	}
}

func TestNewRefusesStepsThatCannotRun(t *testing.T) {
	t.Parallel()
	for want, steps := range map[string][]upcast.Step{
		"zero Step":    {{}},
		"value:":       {upcast.DefaultField("A", "f", make(chan int))},
		"invalid JSON": {upcast.AddComponent("A", ecs.Value("{"))},
		"two Go steps": {upcast.EntityFunc("x", bury), upcast.Func("x", "S", convertStats)},
		`"name" is`:    {upcast.EntityFunc("", bury)},
		"with:":        {upcast.EntityJQ(".", "")},
	} {
		_, err := upcast.New(upcast.Definition{Versions: []upcast.Version{{Number: 2, Steps: steps}}})
		wantInvalid(t, err, "version 2, step", want)
	}
}

func TestCheckAgainstTheStoredSchema(t *testing.T) {
	t.Parallel()
	stored := parse(t, gameSchema)
	for _, c := range []struct {
		old, replacement string
		head             int
		rewritten        bool
	}{
		{"value: 100", "value: 200", 2, true},
		{"value: 100", "value: 200", 1, false},
		{"value: 100", "value: 100.0", 3, false},
		{".x * 100", ".x * 10", 3, true},
		{".x * 100", ".x * 10", 2, false},
		{"(.x * 100)", "( .x*100 )", 3, false},
		{"      - drop_component: {component: Legacy}\n", "", 3, true},
		{"refs:", "      - drop_component: {component: More}\nrefs:", 3, true},
		{"refs:", "  - version: 4\nrefs:", 3, false},
		{"[.entity]", "[.who]", 3, false},
	} {
		err := parse(t, strings.Replace(gameSchema, c.old, c.replacement, 1)).Check(stored, c.head)
		if errors.Is(err, upcast.ErrRewritten) != c.rewritten || err != nil && !c.rewritten {
			t.Errorf("%q for %q at version %d: %v", c.replacement, c.old, c.head, err)
		}
	}
	if err := stored.Until(2).Check(stored, 2); err != nil {
		t.Errorf("a build that lacks only a version not yet applied: %v", err)
	}
}

func TestRefs(t *testing.T) {
	t.Parallel()
	schema := parse(t, `
refs:
  Owner: .
  Bag: ['.items[]', .items, '.slots[].item', '."odd key"']
  Effects: ['.[] | select(.kind == "link") | .to', '.[0].first']
`)
	for _, c := range []struct {
		component   string
		value, want ecs.Value
		ids         []string
	}{
		{"ChildOf", `"a"`, `"a0"`, []string{"a"}},
		{"Owner", `18446744073709551615`, `184467440737095516150`, []string{"18446744073709551615"}},
		{"Owner", `""`, `""`, nil},
		{"ChildOf", `7.0`, `70`, []string{"7"}},
		{"Owner", `1.5`, `1.5`, nil},
		{"Other", `"a"`, `"a"`, nil},
		{"Bag", `{"w":1.10,"items":["a",7,null,"a"],"odd key":"\u0062"}`, `{"w":1.10,"items":["a0",70,null,"a0"],"odd key":"b0"}`, []string{"a", "7", "a", "b"}},
		{"Bag", `{"slots":{"l":{"item":"a","n":2},"r":{}},"items":null}`, `{"slots":{"l":{"item":"a0","n":2},"r":{}},"items":null}`, []string{"a"}},
		{"Bag", `"a"`, `"a"`, nil},
		{"Effects", `[{"first":"c","to":"x"},{"to":"a","kind":"link"}]`, `[{"first":"c0","to":"x"},{"to":"a0","kind":"link"}]`, []string{"c", "a"}},
		{"Effects", `3`, `3`, nil},
	} {
		if ids := schema.Refs(c.component, c.value); !slices.Equal(ids, c.ids) {
			t.Errorf("%s %s refers to %q, want %q", c.component, c.value, ids, c.ids)
		}
		if got := schema.RewriteRefs(c.component, c.value, func(id string) string { return id + "0" }); got != c.want {
			t.Errorf("%s %s became %s, want %s", c.component, c.value, got, c.want)
		}
	}
	var none *upcast.Schema
	if got := none.RewriteRefs("ChildOf", "7", func(string) string { return "u_1" }); got != `"u_1"` {
		t.Errorf("without a schema, ChildOf became %s", got)
	}
}

func TestUntilTracesRefsBackThroughRenames(t *testing.T) {
	t.Parallel()
	schema := parse(t, `
versions:
  - version: 2
    steps:
      - rename_field: {component: Inv, from: things, to: items}
      - rename_component: {from: Inv, to: Inventory}
      - rename_component: {from: Parent, to: ChildOf}
refs: {Inventory: ['.items[].id']}
`)
	first := schema.Until(1)
	if got := first.RefComponents(); !slices.Equal(got, []string{"ChildOf", "Inv", "Parent"}) {
		t.Errorf("components with references: %q", got)
	}
	if got := first.Refs("Inv", `{"things":[{"id":"a"}],"items":[{"id":"b"}]}`); !slices.Equal(got, []string{"a"}) {
		t.Errorf("references: %q", got)
	}
	if got := schema.Refs("Inventory", `{"items":[{"id":"b"}]}`); !slices.Equal(got, []string{"b"}) {
		t.Errorf("the newest version's references became %q", got)
	}
	if got := schema.FormerNames([]string{"Inventory", "Health"}, 1, 2); !slices.Equal(got, []string{"Inv"}) {
		t.Errorf("the former names are %q", got)
	}
}

func TestAKeyWithAControlCharacterIsTracedBack(t *testing.T) {
	t.Parallel()
	schema := parse(t, `
versions: [{version: 2, steps: [rename_field: {component: C, from: old, to: "a\t\"b\\"}]}]
refs: {C: ".\"a\t\\\"b\\\\\""}
`)
	if got := schema.Refs("C", `{"a\t\"b\\":"ann"}`); !slices.Equal(got, []string{"ann"}) {
		t.Errorf("version 2 finds %q", got)
	}
	if got := schema.Until(1).Refs("C", `{"old":"ann"}`); !slices.Equal(got, []string{"ann"}) {
		t.Errorf("version 1 finds %q", got)
	}
}
