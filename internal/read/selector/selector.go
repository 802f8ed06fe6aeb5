// Package selector evaluates an [ecs.Selection]: once on a state, with a
// [Selector], or continuously on a stream of commits, with a [View], which
// also upcasts. It never touches the database.
package selector

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/jq"
	"github.com/worldstore/worldstore/upcast"
)

// ChildOf is the component whose value is the id of an entity's parent.
const ChildOf = "ChildOf"

// Set is a set of entity ids, or every entity. The zero value is empty.
// Resources are never members: [Selector.Keeps] decides on them.
type Set struct {
	all      bool
	ids      map[string]struct{}
	prefixes []string // every id that starts with one is a member too
}

// SetOf returns the set of the given ids.
func SetOf(ids ...string) Set {
	s := Set{ids: make(map[string]struct{}, len(ids))}
	for _, id := range ids {
		s.ids[id] = struct{}{}
	}
	return s
}

// WithPrefixes returns the set with these as its [Set.Prefixes].
func (s Set) WithPrefixes(prefixes []string) Set {
	s.prefixes = prefixes
	return s
}

// Every returns the set of every entity.
func Every() Set { return Set{all: true} }

// Prefixes returns the starts of the ids that are members without being listed.
func (s Set) Prefixes() []string { return s.prefixes }

// Len counts [Set.IDs].
func (s Set) Len() int { return len(s.ids) }

// All reports whether the set is every entity.
func (s Set) All() bool { return s.all }

// Has reports whether the entity is in the set.
func (s Set) Has(id string) bool {
	_, ok := s.ids[id]
	return ok || s.all || s.hasPrefixOf(id)
}

func (s Set) hasPrefixOf(id string) bool {
	return slices.ContainsFunc(s.prefixes, func(prefix string) bool { return strings.HasPrefix(id, prefix) })
}

// IDs lists the members in no particular order, but for those of [Set.Prefixes] and [Set.All].
func (s Set) IDs() []string { return slices.Collect(maps.Keys(s.ids)) }

// Union returns a new set of the entities that are in either.
func (s Set) Union(other Set) Set {
	if s.all || other.all {
		return Set{all: true}
	}
	union := Set{ids: make(map[string]struct{}, max(len(s.ids), len(other.ids)))}
	union.prefixes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.prefixes, other.prefixes))))
	maps.Copy(union.ids, s.ids)
	maps.Copy(union.ids, other.ids)
	return union
}

// Selector is a checked and compiled selection. It is immutable and safe for
// concurrent use.
type Selector struct {
	sel    ecs.Selection
	schema *upcast.Schema
	where  *jq.Program

	named        Set // all, unless the selection names entities
	allResources bool
}

// New compiles a selection. The schema, which may be nil, says where values
// hold references, and is what a [View] upcasts with. A bad name or jq program
// is an error that matches [ecs.ErrInvalid].
func New(sel ecs.Selection, schema *upcast.Schema) (*Selector, error) {
	for _, list := range []struct {
		what  string
		names *[]string
	}{
		{"entity", &sel.Entities},
		{"prefix", &sel.Prefixes},
		{"component", &sel.With},
		{"component", &sel.Only},
		{"component", &sel.Without},
		{"resource", &sel.Resources},
	} {
		for _, name := range *list.names {
			if err := ecs.CheckName(name); err != nil {
				return nil, fmt.Errorf("selected %s: %w", list.what, err)
			}
		}
		*list.names = slices.Clone(*list.names)
	}
	s := &Selector{sel: sel, schema: schema, named: Set{all: true}}
	if sel.Where != "" {
		var err error
		if s.where, err = jq.Compile(sel.Where); err != nil {
			return nil, fmt.Errorf("where: %w", err)
		}
	}
	switch {
	case len(sel.Entities)+len(sel.Prefixes) > 0:
		s.named = SetOf(sel.Entities...).WithPrefixes(sel.Prefixes)
	case len(sel.Resources) > 0 && !s.narrows() && !s.choosesComponents():
		// Whoever names a resource and nothing else does not mean the whole
		// world besides, least of all in a restore.
		s.named = Set{}
	}
	s.allResources = s.named.all && !s.narrows() && len(sel.Resources) == 0
	return s, nil
}

// Fixed returns a selector of exactly the given entities, with the same choice
// of components and resources.
func (s *Selector) Fixed(entities Set) *Selector {
	return &Selector{
		sel:          ecs.Selection{Only: s.sel.Only, Without: s.sel.Without, Resources: s.sel.Resources},
		schema:       s.schema,
		named:        entities,
		allResources: s.allResources,
	}
}

// Named returns the entities that the selection starts from, before any
// widening or narrowing.
func (s *Selector) Named() Set { return s.named }

// Dynamic reports whether the entities that match depend on the state.
func (s *Selector) Dynamic() bool { return s.Widens() || s.narrows() }

// Widens reports whether entities that were not named can match.
func (s *Selector) Widens() bool {
	return len(s.named.ids)+len(s.named.prefixes) > 0 && (s.sel.Descendants || s.sel.WithRefs)
}

// Everything reports whether the selection leaves nothing out.
func (s *Selector) Everything() bool {
	return s.named.all && s.allResources && !s.choosesComponents()
}

// HasResources reports whether the selection can keep any resource.
func (s *Selector) HasResources() bool { return s.allResources || len(s.sel.Resources) > 0 }

func (s *Selector) narrows() bool { return len(s.sel.With) > 0 || s.sel.Where != "" }

func (s *Selector) choosesComponents() bool { return len(s.sel.Only) > 0 || len(s.sel.Without) > 0 }

// Deciding lists the components that decide which entities match in a version,
// or with 0 in any. It returns all as true if any component might.
func (s *Selector) Deciding(version int) (components []string, all bool) {
	refs := s.Widens() && s.sel.WithRefs
	if s.where != nil || refs && version == 0 {
		return nil, true
	}
	components = slices.Clone(s.sel.With)
	if s.Widens() {
		components = append(components, ChildOf)
	}
	if refs {
		components = append(components, s.schema.Until(version).RefComponents()...)
	}
	return components, false
}

// Keeps reports whether the selection keeps this component of an entity that
// matches or, if entity is empty, this resource.
func (s *Selector) Keeps(entity, component string) bool {
	if entity == "" && !s.allResources {
		return slices.Contains(s.sel.Resources, component)
	}
	if len(s.sel.Only) > 0 && !slices.Contains(s.sel.Only, component) {
		return false
	}
	return !slices.Contains(s.sel.Without, component)
}

// KeepsNamed is [Selector.Keeps] for any entity, if the selection is not [Selector.Dynamic].
func (s *Selector) KeepsNamed(entity, component string) bool {
	return (entity == "" || s.named.Has(entity)) && s.Keeps(entity, component)
}

// Match returns the entities of the state that the selection chooses. Named
// and referenced entities are members even if they do not exist, unless the
// selection narrows them.
func (s *Selector) Match(ctx context.Context, state *ecs.State) (Set, error) {
	return s.narrow(ctx, state, s.Reach(state))
}

// Reach returns the named entities and those that widening adds to them.
func (s *Selector) Reach(state *ecs.State) Set { return newLinks(s, state).reached }

func (s *Selector) narrow(ctx context.Context, state *ecs.State, reached Set) (Set, error) {
	if !s.narrows() {
		return reached, nil
	}
	matched := SetOf()
	var ids []string
	var objects []ecs.Value
	askWhere := func() error {
		defer func() { ids, objects = ids[:0], objects[:0] }()
		return s.where.MatchEach(ctx, objects, func(i int, matches bool, err error) error {
			if err != nil {
				return fmt.Errorf("where, on entity %q: %w", ids[i], err)
			}
			if matches {
				matched.ids[ids[i]] = struct{}{}
			}
			return nil
		})
	}
	for id, components := range members(state, reached) {
		switch {
		case slices.ContainsFunc(s.sel.With, func(name string) bool { return valueOf(components, name) == "" }):
		case s.where == nil:
			matched.ids[id] = struct{}{}
		default:
			ids, objects = append(ids, id), append(objects, jq.Object(components))
		}
		if len(ids) == whereBatch {
			if err := askWhere(); err != nil {
				return Set{}, err
			}
		}
	}
	if len(ids) == 0 {
		return matched, nil
	}
	return matched, askWhere()
}

// whereBatch is how many entities go to a Where program at once, as it may run in another process.
const whereBatch = 1024

// Select returns the selected part of the state. That is the state itself, not
// a copy, if the selection leaves nothing out.
func (s *Selector) Select(ctx context.Context, state *ecs.State) (*ecs.State, error) {
	matched, err := s.Match(ctx, state)
	if err != nil {
		return nil, err
	}
	return s.Cut(state, matched), nil
}

// Cut is [Selector.Select] for entities that are already matched.
func (s *Selector) Cut(state *ecs.State, entities Set) *ecs.State {
	if entities.all && s.Everything() {
		return state
	}
	size := len(entities.ids)
	if entities.all {
		size = state.Len()
	}
	part := ecs.NewState(size)
	part.Tick, part.Version = state.Tick, state.Version
	part.SetComponents("", s.kept("", state.Components("")))
	for id, components := range members(state, entities) {
		part.SetComponents(id, s.kept(id, components))
	}
	return part
}

// kept returns a new slice of the components that the selection keeps.
func (s *Selector) kept(id string, components []ecs.Component) []ecs.Component {
	return slices.DeleteFunc(slices.Clone(components), func(c ecs.Component) bool { return !s.Keeps(id, c.Name) })
}

// Diff returns the selected changes between two states of one version. An
// entity counts if it matches in either.
func (s *Selector) Diff(ctx context.Context, from, to *ecs.State) ([]ecs.Change, error) {
	before, err := s.Match(ctx, from)
	if err != nil {
		return nil, err
	}
	after, err := s.Match(ctx, to)
	if err != nil {
		return nil, err
	}
	either := before.Union(after)
	return ecs.Diff(s.Cut(from, either), s.Cut(to, either)), nil
}
