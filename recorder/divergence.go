package recorder

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/recorder/internal/edit"
)

// Divergence is the first place where a replay differs from the record: in the
// earliest tick, the first entity by [ecs.CompareIDs], then the first component by name.
type Divergence struct {
	Tick      ecs.Tick
	Entity    string // "" for a resource
	Component string
	// Field is the path inside the value, such as "items[2].count". It is "" when
	// the value differs as a whole.
	Field string
	// Recorded and Replayed are what that field holds on each side, or "" for nothing.
	Recorded, Replayed ecs.Value
}

// String describes the divergence in one line.
func (d Divergence) String() string {
	place := edit.Describe(d.Entity, d.Component)
	if d.Field != "" {
		place += ", field " + d.Field
	}
	return fmt.Sprintf("tick %d: %s: recorded %s, replayed %s", d.Tick, place, cmp.Or(d.Recorded, "nothing"), cmp.Or(d.Replayed, "nothing"))
}

// firstDifference descends into two unequal values for as long as they have the same shape.
func firstDifference(path string, a, b ecs.Value) (string, ecs.Value, ecs.Value) {
	if a == "" || b == "" || a[0] != b[0] {
		return path, a, b
	}
	switch a[0] {
	case '{':
		left, right := maps.Collect(jsontext.Members(string(a))), maps.Collect(jsontext.Members(string(b)))
		for _, side := range []ecs.Value{a, b} {
			for key := range jsontext.Members(string(side)) {
				if x, y := ecs.Value(left[key]), ecs.Value(right[key]); !x.Equal(y) {
					if path != "" {
						key = path + "." + key
					}
					return firstDifference(key, x, y)
				}
			}
		}
	case '[':
		left, right := slices.Collect(jsontext.Elements(string(a))), slices.Collect(jsontext.Elements(string(b)))
		// The shorter one ends in an absent element, which differs from any other.
		left, right = append(left, ""), append(right, "")
		for i := range min(len(left), len(right)) {
			if x, y := ecs.Value(left[i]), ecs.Value(right[i]); !x.Equal(y) {
				return firstDifference(fmt.Sprintf("%s[%d]", path, i), x, y)
			}
		}
	}
	return path, a, b
}
