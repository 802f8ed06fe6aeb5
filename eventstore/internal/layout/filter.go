package layout

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
)

// manyEntities is the most that are worth looking up in the index of entities.
const manyEntities = 4096

// names is one list of a filter. The zero value lets everything through.
type names struct {
	set      map[string]bool
	stored   []string // sorted
	prefixes []string
	// ranges are the stored names and the prefixes together.
	ranges pages.Ranges
}

func newNames(list []string, prefixes ...string) names {
	if list == nil && len(prefixes) == 0 || slices.Contains(prefixes, "") {
		return names{}
	}
	// A name that cannot be stored matches nothing, and the server might refuse it.
	unfit := func(name string) bool { return name != "" && ecs.CheckName(name) != nil }
	n := names{set: make(map[string]bool, len(list)), stored: []string{}, prefixes: slices.DeleteFunc(slices.Clone(prefixes), unfit)}
	for _, name := range list {
		if !n.has(name) && !unfit(name) {
			n.set[name] = true
			n.stored = append(n.stored, pages.Escape(name))
		}
	}
	slices.Sort(n.stored)
	n.ranges = rangesOf(n.stored, convert(n.prefixes, pages.Escape))
	return n
}

// rangesOf returns the ranges of some stored names, and of all that start with some stored prefixes.
func rangesOf(stored, prefixes []string) pages.Ranges {
	if len(prefixes) == 0 {
		return pages.Ranges{Lows: stored, Highs: stored}
	}
	highs := map[string]string{}
	for _, name := range stored {
		highs[name] = name
	}
	for _, prefix := range prefixes {
		highs[prefix] = prefix + afterEveryName
	}
	var r pages.Ranges
	for _, low := range slices.Sorted(maps.Keys(highs)) {
		if len(r.Lows) == 0 || low > r.Highs[len(r.Highs)-1] {
			r.Lows, r.Highs = append(r.Lows, low), append(r.Highs, highs[low])
		}
	}
	return r
}

var afterEveryName = strings.Repeat(string(unicode.MaxRune), ecs.MaxNameBytes/4+1)

func (n names) all() bool  { return n.set == nil }
func (n names) none() bool { return n.set != nil && len(n.set)+len(n.prefixes) == 0 }

func (n names) has(name string) bool {
	return n.set == nil || n.set[name] || slices.ContainsFunc(n.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// test is has, or nil if that is always true.
func (n names) test() func(string) bool {
	if n.all() {
		return nil
	}
	return n.has
}

// few returns the stored names if they are all that is chosen and are worth finding one by one, or else nil.
func (n names) few() []string {
	if len(n.stored) > fewEntities || len(n.prefixes) > 0 {
		return nil
	}
	return n.stored
}

// Filter chooses events and values by name. The zero value chooses all.
type Filter struct{ entities, components, actors names }

// NewFilter returns a filter. A nil list means all, and an empty one none. Prefixes add the
// entities whose ids start with one; with any, nil entities mean no others.
func NewFilter(entities, components []string, prefixes ...string) Filter {
	return Filter{entities: newNames(entities, prefixes...), components: newNames(components)}
}

// By narrows a filter to the events of some actors. Those of "" are left out, and no actor means anyone.
func (f Filter) By(actors []string) Filter {
	if actors = slices.DeleteFunc(slices.Clone(actors), func(a string) bool { return a == "" }); len(actors) > 0 {
		f.actors = newNames(actors)
	}
	return f
}

// All reports whether the filter chooses every value of a state.
func (f Filter) All() bool { return f.entities.all() && f.components.all() }

// None reports whether the filter chooses nothing.
func (f Filter) None() bool { return f.entities.none() || f.components.none() || f.actors.none() }

// byEntity reports whether to go by the index of entities, which for very many costs more than it saves.
func (f Filter) byEntity() bool { return !f.entities.all() && len(f.entities.stored) <= manyEntities }
