package projection

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// Load returns the state of a world at a position, upcast and then selected as
// the options say. The state belongs to the caller. Its Tick is that of the
// commit at or before the position.
//
// The cost is that of the state, however long the history is. Named entities
// and components are filtered in the database, so a few of them do not load the
// world; only a Where with nothing else to narrow it must look at everything.
//
// A position outside the history is an error that matches
// [eventstore.ErrOutOfRange]. Load is safe beside a live writer.
func Load(ctx context.Context, store *eventstore.Store, world string, pos ecs.Position, options Options) (*ecs.State, error) {
	return consistently(func() (*ecs.State, error) {
		r, err := newReader(ctx, store, world, options)
		if err != nil {
			return nil, err
		}
		return r.load(ctx, pos)
	})
}

func (r *reader) load(ctx context.Context, pos ecs.Position) (*ecs.State, error) {
	fetch := r.fetchInSteps
	if r.needed() == nil && !r.sel.Widens() && len(r.options.Selection.With) == 0 {
		fetch = r.fetchAtOnce
	}
	state, err := fetch(ctx, pos)
	if err != nil {
		return nil, err
	}
	return r.sel.Select(ctx, state)
}

// fetchAtOnce serves a selection whose filter does not depend on the commit.
func (r *reader) fetchAtOnce(ctx context.Context, pos ecs.Position) (*ecs.State, error) {
	state, err := r.log.State(ctx, pos, r.streamFilter())
	if err != nil {
		return nil, err
	}
	if err := r.checkFound(state.Tick, state.Version); err != nil {
		return nil, err
	}
	return r.upcast(ctx, state)
}

func (r *reader) fetchInSteps(ctx context.Context, pos ecs.Position) (*ecs.State, error) {
	at, err := r.resolve(ctx, pos)
	if err != nil {
		return nil, err
	}
	entities, err := r.candidates(ctx, at)
	if err != nil {
		return nil, err
	}
	return r.fetch(ctx, at, entities, r.needed())
}
