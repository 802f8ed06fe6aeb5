// Package erase says what an erase does to an event, a commit, a state or a
// sentence. It knows no database. Package recorder makes the [Plan], and package
// eventstore applies it to what is stored.
//
// Every edit is idempotent, so an erase that was cut short can start again from the first tick.
package erase

import (
	"context"
	"maps"
	"slices"

	"github.com/worldstore/worldstore/ecs"
)

// Mark takes the place of an erased text.
const Mark = "[erased]"

// Plan is what to erase from a family. It is stored, as JSON, until the erase is finished.
type Plan struct {
	Texts  []string
	Actors map[string]string // the name that replaces each
	// IDs has the entities that go whole, for the places that only mention them.
	IDs []string
	// Chosen has the entities as they were asked for, and is for those under way between worlds.
	Chosen []ecs.Selection
	// Stretches has an entry for each world that was looked at, by the text of its id.
	Stretches map[string][]Stretch
}

// Stretch is a run of ticks, both ends included, in which an entity has no values, or lacks some.
type Stretch struct {
	Entity   string
	Only     []string // components; none means all
	From, To ecs.Tick

	// Before names the components that it had before From, which that commit must remove.
	Before []string
	// Ends says that the commit at To+1 ends the stretch, and must set the values After.
	Ends  bool
	After []ecs.Component
	// Named says that it was asked for itself, under this id or another.
	Named bool
	// Parent is that of a descendant which still was one at To, the head.
	Parent string
}

// Covers reports whether the stretch erases a component.
func (s *Stretch) Covers(component string) bool {
	return len(s.Only) == 0 || slices.Contains(s.Only, component)
}

// Join returns a plan that does the work of an unfinished one, and then of p.
func (p Plan) Join(unfinished Plan) Plan {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	joined := Plan{Texts: union(p.Texts, unfinished.Texts), IDs: union(p.IDs, unfinished.IDs), Actors: map[string]string{}, Stretches: map[string][]Stretch{}}
	joined.Chosen = slices.Concat(unfinished.Chosen, p.Chosen)
	maps.Copy(joined.Actors, p.Actors)
	maps.Copy(joined.Actors, unfinished.Actors)
	maps.Copy(joined.Stretches, unfinished.Stretches)
	for world, stretches := range p.Stretches {
		joined.Stretches[world] = slices.Concat(unfinished.Stretches[world], stretches)
	}
	return joined
}

// Job is one call of an erase.
type Job struct {
	Plan             Plan // without its stretches
	DryRun, Takeover bool
	// Own names the world whose writer is the caller, if any.
	Own string

	// Stretches finds those of a world, given more ids to erase there, and the stretches that an unfinished erase has for it.
	Stretches func(ctx context.Context, world string, aliases []string, unfinished []Stretch) ([]Stretch, error)
	// Begun, if set, is told the whole plan once the erase is bound to happen.
	Begun func(Plan)
	// Cleaned runs when the history is clean. If it fails, the erase stays unfinished.
	Cleaned func(ctx context.Context, plan Plan, worlds []string) error
}

// Count says where some data is, or was.
type Count struct {
	Commits, Events int64
	First, Last     ecs.Tick // of those commits, if there are any
}

// Add takes in another count.
func (c *Count) Add(more Count) {
	if more.Commits == 0 {
		return
	} else if c.Commits == 0 {
		c.First, c.Last = more.First, more.Last
	}
	*c = Count{c.Commits + more.Commits, c.Events + more.Events, min(c.First, more.First), max(c.Last, more.Last)}
}

// Found is what an erase found in one world.
type Found struct {
	World string
	Count
	InHead bool
	// Audit and Transfers count the entries and the transfers under way that hold it.
	Audit, Transfers int
	// Resumed says that an earlier erase of the family was unfinished.
	Resumed bool
	// Renamed lists the family's components whose names hold a text. Only the world that was asked has them.
	Renamed []string
}
