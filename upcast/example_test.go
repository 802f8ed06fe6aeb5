package upcast_test

import (
	"context"
	"fmt"
	"log"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

func Example() {
	schema, err := upcast.Parse("schema.yaml", []byte(`
versions:
  - version: 2
    steps:
      - rename_field: {component: Health, from: hp, to: current}
      - default_field: {component: Health, field: max, value: 100}
`))
	if err != nil {
		log.Fatal(err)
	}
	save := &ecs.State{Version: 1}
	save.Set("ann", "Health", `{"hp":80,"regen":0.50}`)

	state, err := schema.State(context.Background(), save, schema.Version())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(state.Version, state.Value("ann", "Health"))
	// Output: 2 {"current":80,"regen":0.50,"max":100}
}

func ExampleFunc() {
	type Purse struct {
		Gold   int `json:"gold"`
		Silver int `json:"silver"`
	}
	schema, err := upcast.New(upcast.Definition{Versions: []upcast.Version{
		{Number: 2, Steps: []upcast.Step{
			upcast.RenameComponent("Coins", "Purse"),
			upcast.Func("split-coins", "Purse", func(coins int) (Purse, error) {
				return Purse{Gold: coins / 100, Silver: coins % 100}, nil
			}),
		}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	components, err := schema.Entity(context.Background(), "ann", []ecs.Component{{Name: "Coins", Value: "250"}}, 1, 2)
	fmt.Println(components, err)
	// Output: [{Purse {"gold":2,"silver":50}}] <nil>
}
