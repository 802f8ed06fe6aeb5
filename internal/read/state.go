package read

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// Load returns the state of a world at a position, upcast and selected.
func Load(ctx context.Context, store *eventstore.Store, world string, pos ecs.Position, options Options) (*ecs.State, error) {
	load := loadNamed
	if chosen := options.Selection; foundByComponent(chosen) || namesEntities(chosen) && (chosen.Descendants || chosen.WithRefs) {
		load = loadFound
	}
	return Consistently(func() (*ecs.State, error) { return load(ctx, store, world, pos, options) })
}

// loadNamed takes one transaction, since the selection itself says which entities to read.
func loadNamed(ctx context.Context, store *eventstore.Store, world string, pos ecs.Position, options Options) (*ecs.State, error) {
	log, err := store.Log(ctx, world)
	if err != nil {
		return nil, err
	}
	var r *Reader
	state, err := log.StateFor(ctx, pos, func(w eventstore.World, h eventstore.Header) (_ eventstore.Filter, err error) {
		if r, err = (Reader{store: store, Log: log, World: w}).With(options); err != nil {
			return eventstore.Filter{}, err
		}
		return r.filter(r.Selector.Named(), r.needed(), h.Version, h.Version), r.CheckVersion(h.Tick, h.Version)
	})
	if err == nil {
		state, err = r.upcast(ctx, state, r.Selector.Named())
	}
	if err != nil {
		return nil, err
	}
	return r.Selector.Select(ctx, state)
}

// loadFound first reads the values that decide which entities to read. Its log is pinned, so all reads see one state.
func loadFound(ctx context.Context, store *eventstore.Store, world string, pos ecs.Position, options Options) (*ecs.State, error) {
	r, err := OpenAt(ctx, store, world, pos, options)
	if err != nil {
		return nil, err
	}
	entities, err := r.candidates(ctx, r.At)
	if err != nil {
		return nil, err
	}
	state, err := r.fetch(ctx, r.At, entities, r.needed())
	if err != nil {
		return nil, err
	}
	return r.Selector.Select(ctx, state)
}

// Whole returns all of the state at a commit, upcast but not selected.
func (r *Reader) Whole(ctx context.Context, at eventstore.Header) (*ecs.State, error) {
	return r.fetch(ctx, at, selector.Every(), nil)
}

// fetch returns, upcast, at least the given components of the given entities.
func (r *Reader) fetch(ctx context.Context, at eventstore.Header, entities selector.Set, components []string) (*ecs.State, error) {
	state, err := r.Log.State(ctx, ecs.AtTick(at.Tick), r.filter(entities, components, at.Version, at.Version))
	if err != nil {
		return nil, err
	}
	return r.upcast(ctx, state, entities)
}

// upcast returns at least the wanted entities. It takes the state over.
func (r *Reader) upcast(ctx context.Context, written *ecs.State, wanted selector.Set) (*ecs.State, error) {
	if !r.upcasts(written.Version) {
		return written, nil
	}
	// Ids alone say who is renamed to what, so the values of the others need not go through the steps.
	if reach := r.steps.Reach(written.Version, r.Version); reach.Renames && !reach.Spawns && !reach.World && !wanted.All() {
		ids := written.IDs()
		renamed, err := r.steps.Renamed(ctx, ids, written.Version, r.Version)
		for i := 0; i < len(ids) && err == nil; i++ { // an error comes up again below
			if !wanted.Has(renamed[i]) {
				written.SetComponents(ids[i], nil)
			}
		}
	}
	state, err := r.Schema.State(ctx, written, r.Version)
	if err != nil {
		return nil, fmt.Errorf("upcast tick %d of world %q: %w", written.Tick, r.World.Name, err)
	}
	return state, nil
}

func namesEntities(chosen ecs.Selection) bool { return len(chosen.Entities)+len(chosen.Prefixes) > 0 }

// foundByComponent reports whether reading the components of With is the way to narrow the entities down.
func foundByComponent(chosen ecs.Selection) bool {
	return !namesEntities(chosen) && len(chosen.With) > 0
}

// candidates returns a superset of the entities that match at a commit, having
// read as little as it can. Selecting among them equals selecting in the world.
func (r *Reader) candidates(ctx context.Context, at eventstore.Header) (selector.Set, error) {
	chosen, found := r.Options.Selection, r.Selector.Named()
	if foundByComponent(chosen) {
		having, err := selector.New(ecs.Selection{With: chosen.With}, r.Schema)
		if err != nil {
			return found, err
		}
		state, err := r.fetch(ctx, at, selector.Every(), chosen.With)
		if err != nil {
			return found, err
		}
		return having.Match(ctx, state)
	}
	if !r.Selector.Widens() {
		return found, nil
	}
	if chosen.Descendants {
		links, err := r.childLinks(ctx, at)
		if err != nil {
			return found, err
		}
		found = r.Selector.Reach(links)
	}
	if !chosen.WithRefs {
		return found, nil
	}
	// Each round follows one more link. A long chain is cheaper read whole.
	for range 8 {
		state, err := r.fetch(ctx, at, found, nil)
		if err != nil {
			return found, err
		}
		known := found.Len()
		if found = found.Union(r.Selector.Reach(state)); found.Len() == known {
			return found, nil
		}
	}
	return selector.Every(), nil
}

// childLinks returns a state that has ChildOf for at least the descendants of the named entities.
func (r *Reader) childLinks(ctx context.Context, at eventstore.Header) (*ecs.State, error) {
	if r.upcasts(at.Version) { // a step may change who is whose child
		return r.fetch(ctx, at, selector.Every(), []string{selector.ChildOf})
	}
	return private.LogOf(r.Log).Descendants(ctx, ecs.AtTick(at.Tick), r.Options.Selection.Entities, r.Options.Selection.Prefixes)
}

// Diff returns the selected changes between two commits, whose readers must want the same version.
func Diff(ctx context.Context, from, to Point) ([]ecs.Change, error) {
	entities, err := diffCandidates(ctx, from, to)
	if err != nil {
		return nil, err
	}
	var states [2]*ecs.State
	group, loading := errgroup.WithContext(ctx)
	for i, end := range []Point{from, to} {
		group.Go(func() error {
			return panics.Catch(func() (err error) {
				states[i], err = end.fetch(loading, end.At, entities, end.needed())
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, panics.Log(to.store.Logger(), err)
	}
	return to.Selector.Diff(ctx, states[0], states[1])
}

// diffCandidates returns a superset of the selected entities that differ.
func diffCandidates(ctx context.Context, from, to Point) (selector.Set, error) {
	if from.Reader == to.Reader && from.At.Version == to.At.Version && from.Selector.Named().All() &&
		from.steps.Reach(from.At.Version, from.Version).OneEntity() {
		if near, err := from.near(ctx, from.At.Tick, to.At.Tick, maxFilterEntities); err != nil {
			return selector.Set{}, err
		} else if near {
			return from.touched(ctx, min(from.At.Tick, to.At.Tick), max(from.At.Tick, to.At.Tick))
		}
	}
	before, err := from.candidates(ctx, from.At)
	if err != nil {
		return selector.Set{}, err
	}
	after, err := to.candidates(ctx, to.At)
	return before.Union(after), err
}

// touched returns the entities with an event after one tick, up to another.
func (r *Reader) touched(ctx context.Context, after, to ecs.Tick) (selector.Set, error) {
	var ids []string
	for c, err := range r.commits(ctx, after, to, eventstore.Filter{}, false) {
		if err != nil {
			return selector.Set{}, err
		}
		for _, e := range c.Events {
			if e.Entity != "" {
				ids = append(ids, e.Entity)
			}
		}
	}
	return selector.SetOf(ids...), nil
}
