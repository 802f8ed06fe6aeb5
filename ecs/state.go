package ecs

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"iter"
	"math/bits"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// Component is a named value of one entity.
type Component struct {
	Name  string
	Value Value
}

// State is every value of a world at one tick. Resources are the components of
// the id "". The zero State is empty and ready to use. Any number of goroutines
// may read a State while none changes it.
type State struct {
	Tick    Tick
	Version int

	entities map[string][]Component // each sorted by name, and never empty
	values   int
}

// NewState returns an empty state with room for about that many entities.
func NewState(entities int) *State {
	return &State{entities: make(map[string][]Component, entities)}
}

// Len returns the number of entities.
func (s *State) Len() int {
	if _, ok := s.entities[""]; ok {
		return len(s.entities) - 1
	}
	return len(s.entities)
}

// NumValues returns the number of values, resources included.
func (s *State) NumValues() int { return s.values }

func search(components []Component, name string) (int, bool) {
	// Most entities have a handful of components, and equality is cheaper than order.
	if len(components) <= 8 {
		for i := range components {
			if components[i].Name == name {
				return i, true
			}
		}
	}
	return slices.BinarySearchFunc(components, name, func(c Component, name string) int { return strings.Compare(c.Name, name) })
}

// Value returns one component of an entity, or "" if it is absent.
func (s *State) Value(entity, component string) Value {
	components := s.entities[entity]
	if i, ok := search(components, component); ok {
		return components[i].Value
	}
	return ""
}

// Components returns an entity's components in order of name, or nil if it does
// not exist. The slice belongs to the state: do not change it, or use it after
// the entity next changes.
func (s *State) Components(entity string) []Component { return s.entities[entity] }

// Set gives a component a value, or removes it if the value is "", and returns what it was before.
func (s *State) Set(entity, component string, value Value) (before Value) {
	components := s.entities[entity]
	i, found := search(components, component)
	switch {
	case found && value != "":
		before, components[i].Value = components[i].Value, value
	case found:
		before = components[i].Value
		s.put(entity, slices.Delete(components, i, i+1))
		s.values--
	case value != "":
		if n := len(components); n == cap(components) && n < 8 { // doubling would waste a third of most entities
			components = append(make([]Component, 0, n+1), components...)
		}
		s.put(entity, slices.Insert(components, i, Component{component, value}))
		s.values++
	}
	return before
}

func (s *State) put(entity string, components []Component) {
	if len(components) == 0 {
		delete(s.entities, entity)
		return
	}
	if s.entities == nil {
		s.entities = make(map[string][]Component)
	}
	s.entities[entity] = components
}

// SetComponents replaces an entity whole; with no components, it despawns it.
// The state takes the slice over, and must be the only one to hold it. Absent
// values are dropped, and of two components with one name the later counts.
func (s *State) SetComponents(entity string, components []Component) {
	for i, c := range components {
		if c.Value == "" || i > 0 && components[i-1].Name >= c.Name {
			components = normalize(components)
			break
		}
	}
	s.values += len(components) - len(s.entities[entity])
	s.put(entity, slices.Clip(components))
}

func normalize(components []Component) []Component {
	slices.SortStableFunc(components, func(a, b Component) int { return strings.Compare(a.Name, b.Name) })
	kept := components[:0]
	for i, c := range components {
		if c.Value != "" && (i+1 == len(components) || components[i+1].Name != c.Name) {
			kept = append(kept, c)
		}
	}
	return kept
}

// All yields every entity with its [State.Components], in no particular order,
// and the resources, if there are any, under the id "".
func (s *State) All() iter.Seq2[string, []Component] {
	return func(yield func(string, []Component) bool) {
		for id, components := range s.entities {
			if !yield(id, components) {
				return
			}
		}
	}
}

// IDs returns the ids of the entities, ordered by [CompareIDs].
func (s *State) IDs() []string {
	ids := make([]string, 0, len(s.entities))
	for id := range s.entities {
		if id != "" {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, CompareIDs)
	return ids
}

// CompareIDs orders entity ids for output: the empty id, then ids that are all
// digits, shortest first so that 9 comes before 10, then the rest by their bytes.
func CompareIDs(a, b string) int {
	switch numberA, numberB := allDigits(a), allDigits(b); {
	case numberA && numberB && len(a) != len(b):
		return cmp.Compare(len(a), len(b))
	case numberA && !numberB:
		return -1
	case numberB && !numberA:
		return 1
	}
	return strings.Compare(a, b)
}

func allDigits(s string) bool {
	for i := range len(s) {
		if s[i]-'0' > 9 {
			return false
		}
	}
	return true
}

// Apply folds a commit's events into the state, in order, and moves the state
// to the commit's tick and, if it states one, its version. A base commit
// replaces the state. The commit of a frame, which has no events, leaves that
// frame as it is, whatever its kind.
func (s *State) Apply(commit Commit) {
	if commit.Kind == KindBase && (len(commit.Events) > 0 || commit.Tick != s.Tick) {
		s.entities, s.values = nil, 0
	}
	for _, e := range commit.Events {
		if e.Component == "" {
			s.SetComponents(e.Entity, nil)
		} else {
			s.Set(e.Entity, e.Component, e.Data)
		}
	}
	s.Tick = commit.Tick
	s.Version = cmp.Or(commit.Version, s.Version)
}

// Clone returns an independent copy.
func (s *State) Clone() *State {
	clone := NewState(len(s.entities))
	clone.Tick, clone.Version, clone.values = s.Tick, s.Version, s.values
	slab := make([]Component, 0, s.values)
	for id, components := range s.entities {
		start := len(slab)
		slab = append(slab, components...)
		clone.entities[id] = slices.Clip(slab[start:])
	}
	return clone
}

// Hash identifies the values of a state. It detects accidents, not attacks.
type Hash [16]byte

// String returns the hash in hexadecimal.
func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// Hash returns the same hash for states that have no [Diff], whatever their
// ticks and versions and however they were built. It is the sum of the XXH3-128
// of each value, in a canonical spelling, with its entity and component.
func (s *State) Hash() Hash {
	var hi, lo, carry uint64
	var buf []byte
	for id, components := range s.entities {
		for _, c := range components {
			buf = append(binary.AppendUvarint(buf[:0], uint64(len(id))), id...)
			buf = append(binary.AppendUvarint(buf, uint64(len(c.Name))), c.Name...)
			buf = jsontext.AppendCanonical(buf, string(c.Value))
			sum := xxh3.Hash128(buf)
			lo, carry = bits.Add64(lo, sum.Lo, 0)
			hi += sum.Hi + carry
		}
	}
	return xxh3.Uint128{Hi: hi, Lo: lo}.Bytes()
}
