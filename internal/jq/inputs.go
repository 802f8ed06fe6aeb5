package jq

import (
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// Object is an entity as a program sees it: a key for each component.
func Object(components []ecs.Component) ecs.Value {
	text := append(make([]byte, 0, 256), '{')
	for i, c := range components {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(jsontext.AppendQuote(text, c.Name), ':'), c.Value...)
	}
	return ecs.Value(append(text, '}'))
}

// World is a state as a program sees it: {"entities": {ID: OBJECT}, "resources": OBJECT}.
func World(state *ecs.State) ecs.Value {
	entities := make([]ecs.Component, 0, state.Len())
	for _, id := range state.IDs() {
		entities = append(entities, ecs.Component{Name: id, Value: Object(state.Components(id))})
	}
	return `{"entities":` + Object(entities) + `,"resources":` + Object(state.Components("")) + `}`
}
