package projection

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/upcast"
)

// maxFilterEntities is the longest list of entities worth sending to the
// database. Past it, reading every entity is faster.
const maxFilterEntities = 4000

// errOutdated reports a commit newer than the reader's description of its world.
var errOutdated = errors.New("the world was upgraded while it was being read")

// reader reads one world with one set of options, and asks the log for no more
// than those need.
type reader struct {
	log     *eventstore.Log
	world   eventstore.World // as it was when the reader was made
	options Options
	schema  *upcast.Schema
	version int // the version wanted; 0 for as written
	sel     *selector.Selector
}

func newReader(ctx context.Context, store *eventstore.Store, world string, options Options) (*reader, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	log, err := store.Log(ctx, world)
	if err != nil {
		return nil, err
	}
	r := reader{log: log}
	if r.world, err = log.World(ctx); err != nil {
		return nil, err
	}
	return r.with(options)
}

// with returns a reader of the same world with other options.
func (r *reader) with(options Options) (*reader, error) {
	next := &reader{log: r.log, world: r.world, options: options, schema: options.Schema}
	switch {
	case options.AsWritten:
	case options.Version != 0:
		next.version = options.Version
	case options.Schema != nil:
		next.version = options.Schema.Version()
	default:
		next.version = max(r.world.Version, 1)
	}
	var err error
	if next.schema == nil {
		if next.schema, err = upcast.FromDocument(r.world.Schema); err != nil {
			return nil, fmt.Errorf("the schema stored with world %q: %w", r.world.Name, err)
		}
	}
	if next.sel, err = selector.New(options.Selection, next.schema); err != nil {
		return nil, err
	}
	return next, nil
}

// consistently runs a read of several queries, and starts it again if the world
// is rewound, upgraded or pruned between them.
func consistently[T any](read func() (T, error)) (result T, err error) {
	for range 5 {
		result, err = read()
		if !errors.Is(err, eventstore.ErrRewound) && !errors.Is(err, errOutdated) && !errors.Is(err, eventstore.ErrPruned) {
			break
		}
	}
	return result, err
}

// resolve finds the commit at a position, and refuses one too new to show.
func (r *reader) resolve(ctx context.Context, pos ecs.Position) (eventstore.Header, error) {
	h, err := r.log.Resolve(ctx, pos)
	if err != nil {
		return h, err
	}
	return h, r.checkFound(h.Tick, h.Version)
}

// checkFound is [reader.checkVersion] for a read that can still start again.
func (r *reader) checkFound(tick ecs.Tick, version int) error {
	if version > r.world.Version {
		return errOutdated
	}
	return r.checkVersion(tick, version)
}

func (r *reader) checkVersion(tick ecs.Tick, version int) error {
	if r.version == 0 || version <= r.version {
		return nil
	}
	return fmt.Errorf("tick %d of world %q: %w", tick, r.world.Name, &upcast.VersionError{Data: version, Schema: r.version})
}

// needed lists the components, in the wanted version, that the selection shows
// or is decided by. Nil means all of them.
func (r *reader) needed() []string {
	deciding, all := r.sel.Deciding(r.version)
	if chosen := r.options.Selection; !all && len(chosen.Only) > 0 {
		return slices.Concat(deciding, chosen.Only, chosen.Resources)
	}
	return nil
}

// filter asks the log for the given entities and the resources, and for what
// the given components are upcast from in versions oldest to newest.
func (r *reader) filter(entities selector.Set, components []string, oldest, newest int) eventstore.Filter {
	var f eventstore.Filter
	if ids := entities.IDs(); !entities.All() && len(ids) <= maxFilterEntities {
		f.Entities = ids
		if len(ids) == 0 || r.sel.HasResources() {
			f.Entities = append(ids, "")
		}
	}
	if components == nil || r.version == 0 {
		f.Components = components
		return f
	}
	for version := oldest; version <= newest; version++ {
		names := r.schema.Sources(components, version, r.version)
		if names == nil {
			return eventstore.Filter{Entities: f.Entities}
		}
		f.Components = append(f.Components, names...)
	}
	slices.Sort(f.Components)
	f.Components = slices.Compact(f.Components)
	return f
}

// fetch returns, upcast, at least the given components of the given entities.
func (r *reader) fetch(ctx context.Context, at eventstore.Header, entities selector.Set, components []string) (*ecs.State, error) {
	state, err := r.log.State(ctx, ecs.AtTick(at.Tick), r.filter(entities, components, at.Version, at.Version))
	if err != nil {
		return nil, err
	}
	return r.upcast(ctx, state)
}

// upcast brings an as-written state to the wanted version.
func (r *reader) upcast(ctx context.Context, written *ecs.State) (*ecs.State, error) {
	if r.version == 0 || r.version == written.Version {
		return written, nil
	}
	state, err := r.schema.State(ctx, written, r.version)
	if err != nil {
		return nil, fmt.Errorf("upcast tick %d of world %q: %w", written.Tick, r.world.Name, err)
	}
	return state, nil
}

// candidates returns a superset of the entities that match at a commit, having
// read as little as it can. Selecting among them equals selecting in the world.
func (r *reader) candidates(ctx context.Context, at eventstore.Header) (selector.Set, error) {
	chosen, found := r.options.Selection, r.sel.Named()
	if found.All() && len(chosen.With) > 0 {
		return r.matchOn(ctx, at, ecs.Selection{With: chosen.With}, chosen.With)
	}
	if !r.sel.Widens() {
		return found, nil
	}
	var err error
	if chosen.Descendants {
		tree := ecs.Selection{Entities: chosen.Entities, Descendants: true}
		if found, err = r.matchOn(ctx, at, tree, []string{selector.ChildOf}); err != nil {
			return found, err
		}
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
		reached := r.sel.Reach(state)
		if reached.Len() == found.Len() {
			return reached, nil
		}
		found = reached
	}
	return selector.Every(), nil
}

// matchOn evaluates a selection that a few components decide.
func (r *reader) matchOn(ctx context.Context, at eventstore.Header, chosen ecs.Selection, components []string) (selector.Set, error) {
	sel, err := selector.New(chosen, r.schema)
	if err != nil {
		return selector.Set{}, err
	}
	state, err := r.fetch(ctx, at, selector.Every(), components)
	if err != nil {
		return selector.Set{}, err
	}
	return sel.Match(ctx, state)
}
