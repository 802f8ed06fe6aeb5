// Package private holds what the public packages offer to the rest of this module only.
// Exported there, it could never change again.
package private

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/erase"
)

// Package eventstore sets these. Its types cannot be named here, below it.
var (
	// LogOf takes an *eventstore.Log.
	LogOf func(log any) Log
	// EraseDropped takes an *eventstore.Store, and erases from the families that have no world left.
	EraseDropped func(ctx context.Context, store any, job erase.Job) ([]erase.Found, error)
)

// Log is the private half of an eventstore.Log.
type Log interface {
	// AsErased takes over a state, or a part of one, that was read while an erase was unfinished, and returns it
	// as that erase will leave it. The result may be the whole state. The log must be pinned to that read's generation.
	AsErased(ctx context.Context, state *ecs.State) (*ecs.State, error)
	// CheckUnthinned fails with ErrThinned if thinning has taken any event after one tick, up to another.
	CheckUnthinned(ctx context.Context, after, to ecs.Tick) error
	// Crossings returns those after a tick, oldest first, with the ones that a fork inherits.
	Crossings(ctx context.Context, after ecs.Tick) ([]Crossing, error)
	// Descendants returns a state of the component ChildOf alone, as written. It has at least
	// the entities that descend from the given ones, or from any whose id starts with a prefix.
	// In a large world of format 2 it reads few others.
	Descendants(ctx context.Context, position ecs.Position, entities, prefixes []string) (*ecs.State, error)
	// Erase rewrites the stored history of the family.
	Erase(ctx context.Context, job erase.Job) ([]erase.Found, error)
	// SetShapes stores the recorder's description of a game's types in one version.
	// A fork inherits those up to its own version.
	SetShapes(ctx context.Context, version int, shapes ecs.Value) error
	// Shapes returns what SetShapes has stored, by version.
	Shapes(ctx context.Context) (map[int]ecs.Value, error)
	// StateSize says, at little cost, about how many bytes the whole state takes once loaded: as
	// of the last snapshot or, if there is none, of the first commit. It is 0 for an empty world.
	StateSize(ctx context.Context) (int64, error)
}

// Crossing names the entities that transfers took out of a world, and brought into it, in one tick.
type Crossing struct {
	Tick              ecs.Tick
	Version           int // whose ids these are
	Departed, Arrived []string
}
