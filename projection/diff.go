package projection

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// DiffOptions are the two ends of a [Diff].
type DiffOptions struct {
	// From and To may be in either order. They default to the whole history.
	From, To ecs.Position

	// Other names the world in which To is read. The default is the same world.
	Other string

	Options
}

// Diff returns the net change from one position to another, ordered like
// [ecs.Diff]. Both ends are upcast to one version first, so an upgrade between
// them is not itself a change. With two worlds, that is by default the version
// of the newer head. An entity is selected if it matches at either end.
//
// Two ticks with few events between them are compared without loading the world.
func Diff(ctx context.Context, store *eventstore.Store, world string, options DiffOptions) ([]ecs.Change, error) {
	return consistently(func() ([]ecs.Change, error) {
		from, to, err := diffReaders(ctx, store, world, options)
		if err != nil {
			return nil, err
		}
		ends := [2]diffEnd{{reader: from}, {reader: to}}
		for i, pos := range []ecs.Position{cmp.Or(options.From, ecs.First()), options.To} {
			if ends[i].at, err = ends[i].resolve(ctx, pos); err != nil {
				return nil, err
			}
		}
		entities, err := diffCandidates(ctx, ends[0], ends[1])
		if err != nil {
			return nil, err
		}
		var states [2]*ecs.State
		group, loading := errgroup.WithContext(ctx)
		for i, end := range ends {
			group.Go(func() (err error) {
				states[i], err = end.fetch(loading, end.at, entities, end.needed())
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		return to.sel.Diff(ctx, states[0], states[1])
	})
}

type diffEnd struct {
	*reader
	at eventstore.Header
}

// diffReaders returns a reader for each end, both wanting the same version.
func diffReaders(ctx context.Context, store *eventstore.Store, world string, options DiffOptions) (from, to *reader, err error) {
	if from, err = newReader(ctx, store, world, options.Options); err != nil {
		return nil, nil, err
	}
	if options.Other == "" || options.Other == world {
		return from, from, nil
	}
	if to, err = newReader(ctx, store, options.Other, options.Options); err != nil {
		return nil, nil, err
	}
	// Only the newer world's schema is sure to know the way to its version.
	switch shared := options.Options; {
	case from.version < to.version:
		shared.Schema, shared.Version = to.schema, to.version
		from, err = from.with(shared)
	case from.version > to.version:
		shared.Schema, shared.Version = from.schema, from.version
		to, err = to.with(shared)
	}
	return from, to, err
}

// diffCandidates returns a superset of the selected entities that differ.
func diffCandidates(ctx context.Context, from, to diffEnd) (selector.Set, error) {
	if from.reader == to.reader && from.at.Version == to.at.Version && from.sel.Named().All() {
		near, err := from.near(ctx, from.at.Tick, to.at.Tick, maxFilterEntities)
		if err != nil {
			return selector.Set{}, err
		}
		if near {
			return from.touched(ctx, min(from.at.Tick, to.at.Tick), max(from.at.Tick, to.at.Tick))
		}
	}
	before, err := from.candidates(ctx, from.at)
	if err != nil {
		return selector.Set{}, err
	}
	after, err := to.candidates(ctx, to.at)
	return before.Union(after), err
}

// touched returns the entities with an event after one tick, up to another.
func (r *reader) touched(ctx context.Context, after, to ecs.Tick) (selector.Set, error) {
	var ids []string
	if after < to {
		for c, err := range r.scanned(ctx, after+1, to, eventstore.Filter{}) {
			if err != nil {
				return selector.Set{}, err
			}
			for _, e := range c.Events {
				if e.Entity != "" {
					ids = append(ids, e.Entity)
				}
			}
		}
	}
	return selector.SetOf(ids...), nil
}
