package pages

import (
	"fmt"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
)

func TestPickFindsEveryEntityOfEveryPage(t *testing.T) {
	world := new(ecs.State)
	ids := []string{"", "a\x1fb", "\x00"}
	for i := range 1500 {
		ids = append(ids, fmt.Sprint(i))
	}
	for i, id := range ids {
		world.Set(id, "Text", ecs.Value(fmt.Sprintf("%q", strings.Repeat("x", i*i%1500))))
		if i%3 == 0 {
			world.Set(id, "N\x00", ecs.Value(fmt.Sprint(i)))
		}
	}
	var changes Changes
	for id, components := range world.All() {
		for _, c := range components {
			changes.Set(id, c.Name, c.Value)
		}
	}
	parts := mergeInto(map[string][]StatePage{}, &changes)
	picked := new(ecs.State)
	for i, id := range ids {
		if Pick(picked, parts, []string{Escape(id), "absent"}); picked.Len() != i {
			t.Fatalf("after %q there are %d entities, want %d", id, picked.Len(), i)
		}
	}
	if changes := ecs.Diff(world, picked); len(changes) > 0 {
		t.Errorf("%d values differ, first %+v", len(changes), changes[0])
	}
}
