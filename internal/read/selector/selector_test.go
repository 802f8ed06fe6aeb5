package selector_test

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/upcast"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// stateOf builds a state from "entity.component" keys.
func stateOf(values map[string]ecs.Value) *ecs.State {
	state := &ecs.State{Version: 1}
	for key, value := range values {
		entity, component, _ := strings.Cut(key, ".")
		state.Set(entity, component, value)
	}
	return state
}

func keysOf(state *ecs.State) string {
	var keys []string
	for _, c := range ecs.Diff(&ecs.State{}, state) {
		keys = append(keys, c.Entity+"."+c.Component)
	}
	return strings.Join(keys, " ")
}

func TestSelect(t *testing.T) {
	t.Parallel()
	schema := must(upcast.Parse("schema.yaml", []byte(`{versions: [], refs: {Bag: [".items[]"]}}`)))
	values := map[string]ecs.Value{
		".Weather": `"sun"`, ".Hp": `1`,
		"1.Hp": `10`, "1.Bag": `{"items":["4"]}`,
		"2.ChildOf": `"1"`, "2.Hp": `3`,
		"3.ChildOf": `2`,
		"4.Bag":     `{"items":["5","1","gone"]}`,
		"5.Hp":      `7`,
		"6.ChildOf": `"4"`,
	}
	type names = []string
	for name, test := range map[string]struct {
		sel  ecs.Selection
		want string
	}{
		"entity":                    {ecs.Selection{Entities: names{"2", "nobody"}}, "2.ChildOf 2.Hp"},
		"entity and resource":       {ecs.Selection{Entities: names{"5"}, Resources: names{"Weather"}}, ".Weather 5.Hp"},
		"resource alone":            {ecs.Selection{Resources: names{"Weather"}}, ".Weather"},
		"only, resources included":  {ecs.Selection{Only: names{"Hp"}}, ".Hp 1.Hp 2.Hp 5.Hp"},
		"named resource beats only": {ecs.Selection{Only: names{"Bag"}, Resources: names{"Weather"}}, ".Weather 1.Bag 4.Bag"},
		"without":                   {ecs.Selection{Without: names{"Hp", "ChildOf"}}, ".Weather 1.Bag 4.Bag"},
		"with all of":               {ecs.Selection{With: names{"Hp", "Bag"}}, "1.Bag 1.Hp"},
		"where":                     {ecs.Selection{Where: ".Hp > 5"}, "1.Bag 1.Hp 5.Hp"},
		"where sees what is hidden": {ecs.Selection{Where: ".Hp > 5", Only: names{"Bag"}}, "1.Bag"},
		"descendants":               {ecs.Selection{Entities: names{"1"}, Descendants: true}, "1.Bag 1.Hp 2.ChildOf 2.Hp 3.ChildOf"},
		"widened, then narrowed":    {ecs.Selection{Entities: names{"1"}, Descendants: true, Where: ".Hp == null"}, "3.ChildOf"},
		"refs, through a cycle":     {ecs.Selection{Entities: names{"1"}, WithRefs: true}, "1.Bag 1.Hp 4.Bag 5.Hp"},
		"no descent from a ref":     {ecs.Selection{Entities: names{"2"}, Descendants: true, WithRefs: true, Only: names{"ChildOf"}}, "2.ChildOf 3.ChildOf"},
	} {
		t.Run(name, func(t *testing.T) {
			state := stateOf(values)
			got := must(must(selector.New(test.sel, schema)).Select(t.Context(), state))
			if keysOf(got) != test.want {
				t.Errorf("selected %s, want %s", keysOf(got), test.want)
			}
			if state.Hash() != stateOf(values).Hash() {
				t.Error("selecting changed the state")
			}
		})
	}
}

func TestDeepCycleOfChildren(t *testing.T) {
	t.Parallel()
	const depth = 100_000
	state := &ecs.State{Version: 1}
	for i := range depth {
		state.Set(strconv.Itoa((i+1)%depth), "ChildOf", ecs.Value(strconv.Quote(strconv.Itoa(i))))
	}
	state.Set("stranger", "Hp", "1")
	for _, sel := range []ecs.Selection{{Entities: []string{"7"}, Descendants: true}, {Entities: []string{"7"}, WithRefs: true}} {
		if got := must(must(selector.New(sel, nil)).Match(t.Context(), state)); got.Len() != depth {
			t.Errorf("%+v matched %d entities, want %d", sel, got.Len(), depth)
		}
	}
}

func TestDiffMatchesAtEitherEnd(t *testing.T) {
	t.Parallel()
	values := map[string]ecs.Value{"1.Fire": `{}`, "1.Hp": `9`, "2.Hp": `5`, "3.Hp": `1`}
	from := stateOf(values)
	maps.Copy(values, map[string]ecs.Value{"1.Fire": "", "2.Fire": `{}`, "2.Hp": `4`, "3.Hp": `2`})
	got := must(must(selector.New(ecs.Selection{With: []string{"Fire"}}, nil)).Diff(t.Context(), from, stateOf(values)))
	want := []ecs.Change{
		{Entity: "1", Component: "Fire", Before: `{}`},
		{Entity: "2", Component: "Fire", After: `{}`},
		{Entity: "2", Component: "Hp", Before: `5`, After: `4`},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBadSelections(t *testing.T) {
	t.Parallel()
	for _, sel := range []ecs.Selection{{Entities: []string{""}}, {Only: []string{"a\xff"}}, {Where: ".a ==="}} {
		if _, err := selector.New(sel, nil); !errors.Is(err, ecs.ErrInvalid) {
			t.Errorf("%+v: got %v, want ErrInvalid", sel, err)
		}
	}
	sel := must(selector.New(ecs.Selection{Where: ".Hp.now > 1"}, nil))
	_, err := sel.Select(t.Context(), stateOf(map[string]ecs.Value{"orc.Hp": `3`}))
	if !errors.Is(err, ecs.ErrInvalid) || !strings.Contains(err.Error(), `"orc"`) {
		t.Errorf("got %v, want ErrInvalid naming the entity", err)
	}
}
