package upcast_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/upcast"
)

// schemaOf returns a schema whose version 2 has the steps.
func schemaOf(t testing.TB, steps ...upcast.Step) *upcast.Schema {
	t.Helper()
	schema, err := upcast.New(upcast.Definition{Versions: []upcast.Version{{Number: 2, Steps: steps}}})
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func parse(t testing.TB, text string) *upcast.Schema {
	t.Helper()
	schema, err := upcast.Parse("schema.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

// stateOf reads compact JSON keyed by entity and then component, in version 1.
func stateOf(entities string) *ecs.State {
	state := &ecs.State{Version: 1}
	for id, components := range jsontext.Members(entities) {
		for name, value := range jsontext.Members(components) {
			state.Set(id, name, ecs.Value(value))
		}
	}
	return state
}

// textOf is the reverse of stateOf.
func textOf(state *ecs.State) string {
	var entities []string
	for _, id := range append([]string{""}, state.IDs()...) {
		var components []string
		for _, c := range state.Components(id) {
			components = append(components, jsontext.Quote(c.Name)+":"+string(c.Value))
		}
		if components != nil {
			entities = append(entities, jsontext.Quote(id)+":{"+strings.Join(components, ",")+"}")
		}
	}
	return "{" + strings.Join(entities, ",") + "}"
}

func wantInvalid(t testing.TB, err error, parts ...string) {
	t.Helper()
	if !errors.Is(err, ecs.ErrInvalid) {
		t.Errorf("got %v, want an invalid-input error with %q", err, parts)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q lacks %q", err, part)
		}
	}
}
