package upcast_test

import (
	"fmt"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

// BenchmarkState upcasts one of three components of 100,000 entities, with no database.
func BenchmarkState(b *testing.B) {
	state := &ecs.State{Version: 1}
	for i := range 100_000 {
		state.SetComponents(fmt.Sprint(i), []ecs.Component{
			{Name: "Health", Value: ecs.Value(fmt.Sprintf(`{"hp":%d,"regen":0.5}`, i))},
			{Name: "Position", Value: `{"x":1.5,"y":2.5}`},
			{Name: "Team", Value: `"red"`},
		})
	}
	for name, schema := range map[string]*upcast.Schema{
		"fields": schemaOf(b, upcast.RenameField("Health", "hp", "life"), upcast.DefaultField("Health", "max", 100),
			upcast.DropField("Health", "regen"), upcast.RenameField("Health", "life", "current"), upcast.DefaultField("Health", "armor", 0)),
		"jq": schemaOf(b, upcast.JQ("Position", `{x: (.x * 100), y: (.y * 100)}`)),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := schema.State(b.Context(), state, 2); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
