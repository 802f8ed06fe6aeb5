package eventstore

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

// State returns the state at a position, as written: the nearest snapshot with
// the events after it folded in, all read in one transaction. A damaged
// snapshot is passed over with a warning; a damaged log fails with [ErrCorrupt].
// To read in another version, or a richer selection, use projection.Load.
func (l *Log) State(ctx context.Context, position ecs.Position, filter Filter) (*ecs.State, error) {
	return l.StateFor(ctx, position, func(World, Header) (Filter, error) { return filter, nil })
}

// StateFor is [Log.State] for a filter that depends on the world and on the commit
// found. choose runs inside the transaction, so it must be quick and not use the store.
func (l *Log) StateFor(ctx context.Context, position ecs.Position, choose func(World, Header) (Filter, error)) (*ecs.State, error) {
	return fetch(ctx, l, func(v *view) (*ecs.State, error) {
		target, err := v.resolve(ctx, position)
		if err != nil {
			return nil, err
		}
		if tick, ok := position.Tick(); ok {
			if err := v.checkOvertaken(ctx, l.seen, int64(tick)); err != nil {
				return nil, err
			}
		}
		filter, err := choose(v.world, headerOf(target))
		if err != nil {
			return nil, err
		}
		return v.load(ctx, target, layout.NewFilter(filter.Entities, filter.Components, filter.Prefixes...))
	})
}

func (v *view) load(ctx context.Context, target layout.Header, f layout.Filter) (*ecs.State, error) {
	state := new(ecs.State)
	if !f.None() {
		var reached int64
		var err error
		if state, reached, err = v.nearestSnapshot(ctx, target.Tick, f); err != nil {
			return nil, err
		}
		for err == nil && reached < target.Tick {
			if f.All() {
				reached, err = v.foldBatch(ctx, state, reached+1, target.Tick)
			} else {
				reached, err = v.tables.FoldFiltered(ctx, v.spansOf(reached+1, target.Tick)[0], f, func(entity, component string, value ecs.Value) { state.Set(entity, component, value) })
			}
		}
		if err != nil {
			return nil, err
		}
	}
	state.Tick, state.Version = ecs.Tick(target.Tick), int(target.Version)
	return state, nil
}

// nearestSnapshot returns the newest sound snapshot up to a tick, and its tick;
// failing that, an empty state and the tick before the first.
func (v *view) nearestSnapshot(ctx context.Context, tick int64, f layout.Filter) (*ecs.State, int64, error) {
	for {
		row, found, err := v.lastSnapshot(ctx, tick)
		if err != nil || !found {
			return new(ecs.State), int64(v.world.First) - 1, err
		}
		state, err := v.tables.ReadSnapshot(ctx, row, f)
		if !v.log.passOver(ctx, row, err) {
			return state, row.Tick, err
		}
		tick = row.Tick - 1
	}
}

// foldBatch applies the first batch of a range, and says how far that went.
func (v *view) foldBatch(ctx context.Context, state *ecs.State, from, to int64) (int64, error) {
	b, err := v.nextBatch(ctx, from, to)
	if err != nil {
		return 0, err
	}
	return b.To, v.tables.Fold(ctx, state, b)
}

func (l privateLog) StateSize(ctx context.Context) (int64, error) {
	return fetch(ctx, l.Log, func(v *view) (int64, error) {
		last, found, err := v.lastSnapshot(ctx, int64(v.world.Head))
		if err != nil || found || v.world.Empty {
			return last.Size, err
		}
		first, err := v.resolve(ctx, ecs.First())
		return first.Size, err
	})
}
