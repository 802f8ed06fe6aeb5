package ecs_test

import (
	"fmt"
	"log"

	"github.com/worldstore/worldstore/ecs"
)

func Example() {
	type Position struct{ X, Y float64 }

	var state ecs.State
	state.Apply(ecs.Commit{Tick: 0, Events: []ecs.Event{
		{Entity: "1", Component: "Position", Data: `{"X":0,"Y":0}`},
		{Entity: "1", Component: "Burning", Data: `{}`},
	}})
	before := state.Clone()
	state.Apply(ecs.Commit{Tick: 1, Events: []ecs.Event{
		{Entity: "1", Component: "Position", Data: `{"X":1,"Y":0}`},
		{Entity: "1", Component: "Burning"},
	}})

	position, _, err := ecs.Get[Position](&state, "1", "Position")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", position)
	for _, change := range ecs.Diff(before, &state) {
		fmt.Printf("%s: [%s] to [%s]\n", change.Component, change.Before, change.After)
	}
	// Output:
	// {X:1 Y:0}
	// Burning: [{}] to []
	// Position: [{"X":0,"Y":0}] to [{"X":1,"Y":0}]
}
