package ecs

// Selection chooses a part of a world. The zero Selection chooses all of it.
//
// Entities and Prefixes are widened by Descendants and WithRefs, then narrowed by With and
// Where. Choosing entities in any of these ways leaves the resources out,
// except those named in Resources. Only and Without then choose components.
// A selection applies after upcasting, so it uses the names of the version read.
type Selection struct {
	Entities    []string // ids; with none, and no Prefixes, every entity
	Descendants bool     // add their descendants, through the component ChildOf
	WithRefs    bool     // add what they refer to, by the schema's refs
	With        []string // keep entities that have all of these components
	Where       string   // keep entities for whose components this jq program is true
	Only        []string // keep only these components
	Without     []string // leave these components out
	Resources   []string // resources to keep beside the chosen entities
	Prefixes    []string // add to Entities those whose ids start with one of these
}

// IsZero reports whether the selection chooses the whole world.
func (s Selection) IsZero() bool {
	return len(s.Entities)+len(s.Prefixes)+len(s.With)+len(s.Where)+len(s.Only)+len(s.Without)+len(s.Resources) == 0
}
