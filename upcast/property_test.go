package upcast_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

// modelEntity is an entity as plain maps: component, then field, then JSON text.
type modelEntity map[string]map[string]json.RawMessage

// modelStep is what a step means, written without the package. It reports success.
type modelStep func(resource bool, e modelEntity) bool

var (
	componentNames = []string{"A", "B", "C", "D", "E", "é/\""}
	fieldNames     = []string{"a", "b", "c", "d", "e", "f", "", "ü\n"}
	fieldValues    = []string{`1.10`, `-0`, `18446744073709551615`, `"},{\""`, `null`, `[{"a":5e-324}]`, `{}`}
)

func pick(r *rand.Rand, from []string) string { return from[r.IntN(len(from))] }

func pickTwo(r *rand.Rand, from []string) (string, string) {
	from = slices.DeleteFunc(slices.Clone(from), func(name string) bool { return name == "" })
	order := r.Perm(len(from))
	return from[order[0]], from[order[1]]
}

func move[V any](m map[string]V, from, to string) bool {
	value, found := m[from]
	if _, taken := m[to]; !found || taken {
		return !found
	}
	delete(m, from)
	m[to] = value
	return true
}

func randomStep(r *rand.Rand) (upcast.Step, modelStep) {
	c, other := pickTwo(r, componentNames)
	f, g := pickTwo(r, fieldNames)
	value := pick(r, fieldValues)
	always := func(edit func(e modelEntity)) modelStep {
		return func(_ bool, e modelEntity) bool { edit(e); return true }
	}
	onEntityWith := func(edit func(e modelEntity)) modelStep {
		return func(resource bool, e modelEntity) bool {
			if !resource && e[c] != nil {
				edit(e)
			}
			return true
		}
	}
	switch r.IntN(9) {
	case 0:
		return upcast.RenameField(c, f, g), func(_ bool, e modelEntity) bool { return move(e[c], f, g) }
	case 1:
		return upcast.DefaultField(c, f, ecs.Value(value)), always(func(e modelEntity) {
			if e[c] != nil && e[c][f] == nil {
				e[c][f] = []byte(value)
			}
		})
	case 2:
		return upcast.DropField(c, f), always(func(e modelEntity) { delete(e[c], f) })
	case 3:
		return upcast.RenameComponent(c, other), func(_ bool, e modelEntity) bool { return move(e, c, other) }
	case 4:
		return upcast.AddComponent(other, struct{}{}, c), onEntityWith(func(e modelEntity) {
			if e[other] == nil {
				e[other] = map[string]json.RawMessage{}
			}
		})
	case 5:
		return upcast.DropComponent(c), always(func(e modelEntity) { delete(e, c) })
	case 6:
		return upcast.JQ(c, fmt.Sprintf(".[%q] = length", f)), always(func(e modelEntity) {
			if e[c] != nil {
				e[c][f] = fmt.Append(nil, len(e[c]))
			}
		})
	case 7:
		program := fmt.Sprintf(".[%[1]q] = .[%[2]q] | del(.[%[2]q])", other, c)
		return upcast.EntityJQ(program, c), onEntityWith(func(e modelEntity) { e[other] = e[c]; delete(e, c) })
	}
	despawn := func(e *upcast.Entity) error {
		if e.Value(other) != "" {
			e.Despawn()
		}
		return nil
	}
	return upcast.EntityFunc(fmt.Sprint("despawn-", r.Uint64()), despawn, c), onEntityWith(func(e modelEntity) {
		if e[other] != nil {
			clear(e)
		}
	})
}

func randomEntity(r *rand.Rand) modelEntity {
	e := modelEntity{}
	for range 1 + r.IntN(3) {
		fields := map[string]json.RawMessage{}
		for range r.IntN(4) {
			fields[pick(r, fieldNames)] = []byte(pick(r, fieldValues))
		}
		e[pick(r, componentNames)] = fields
	}
	return e
}

func (e modelEntity) addTo(t *testing.T, state *ecs.State, id string) {
	for name, fields := range e {
		text, err := json.Marshal(fields)
		if err != nil {
			t.Fatal(err)
		}
		state.Set(id, name, ecs.Value(text))
	}
}

func TestEveryRouteToAVersionAgreesWithTheModel(t *testing.T) {
	t.Parallel()
	const newest = 5
	failures := 0
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 1))
		var definition upcast.Definition
		var model []modelStep
		for number := 2; number <= newest; number++ {
			version := upcast.Version{Number: number}
			for range r.IntN(4) {
				step, meaning := randomStep(r)
				version.Steps, model = append(version.Steps, step), append(model, meaning)
			}
			definition.Versions = append(definition.Versions, version)
		}
		schema, err := upcast.New(definition)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}

		start, want := &ecs.State{Version: 1}, &ecs.State{}
		for _, id := range []string{"", "1", "2", "3", "4", "5", "6", "7", "u_1", "u_2"} {
			e, single := randomEntity(r), &ecs.State{}
			e.addTo(t, single, id)
			ok := !slices.ContainsFunc(model, func(step modelStep) bool { return !step(id == "", e) })
			if _, err := schema.Entity(t.Context(), id, single.Components(id), 1, newest); (err == nil) != ok {
				t.Fatalf("seed %d, %s under %s: the model says ok=%v, the schema %v", seed, textOf(single), schema.Document(), ok, err)
			}
			if !ok {
				failures++
				continue
			}
			start.SetComponents(id, single.Components(id))
			e.addTo(t, want, id)
		}
		checkRoutes(t, seed, schema, start, want)
	}
	if failures == 0 {
		t.Error("no random rename hit an existing name")
	}
}

func checkRoutes(t *testing.T, seed uint64, schema *upcast.Schema, start, want *ecs.State) {
	upcastTo := func(schema *upcast.Schema, state *ecs.State, to int) *ecs.State {
		result, err := schema.State(t.Context(), state, to)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		return result
	}
	newest, stepwise := schema.Version(), start
	for version := 2; version <= newest; version++ {
		stepwise = upcastTo(schema.Until(version), stepwise, version)
	}
	upcast.Register(schema.GoSteps()...)
	for route, got := range map[string]*ecs.State{
		"in one jump":           upcastTo(schema, start, newest),
		"one version at a time": stepwise,
		"by the stored schema":  upcastTo(parse(t, string(schema.Document())), start, newest),
	} {
		if diff := ecs.Diff(want, got); len(diff) > 0 {
			t.Fatalf("seed %d, %s: %s under %s differs from the model: %v", seed, route, textOf(start), schema.Document(), diff)
		}
	}
	for _, name := range componentNames {
		sources, partial := schema.Sources([]string{name}, 1, newest), start.Clone()
		for _, other := range componentNames {
			if sources != nil && !slices.Contains(sources, other) {
				for id := range start.All() {
					partial.Set(id, other, "")
				}
			}
		}
		for _, change := range ecs.Diff(want, upcastTo(schema, partial, newest)) {
			if change.Component == name {
				t.Fatalf("seed %d: reading only %q under %s gives %v", seed, sources, schema.Document(), change)
			}
		}
	}
}
