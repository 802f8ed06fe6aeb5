package eventstore

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/pages"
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
func (l *Log) StateFor(ctx context.Context, position ecs.Position, choose func(World, Header) (Filter, error)) (state *ecs.State, err error) {
	err = l.read(ctx, func(v *view) error {
		target, err := v.resolve(ctx, position)
		if err != nil {
			return err
		}
		filter, err := choose(v.world, headerOf(target))
		if err == nil {
			state, err = v.load(ctx, target, newSieve(filter, ""))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return state, nil
}

func (v *view) load(ctx context.Context, target commitRow, f sieve) (*ecs.State, error) {
	state := new(ecs.State)
	if !f.none() {
		var reached int64
		var err error
		if state, reached, err = v.nearestSnapshot(ctx, target.Tick, f); err != nil {
			return nil, err
		}
		for err == nil && reached < target.Tick {
			if f.entities.all() && f.components.all() {
				reached, err = v.foldBatch(ctx, state, reached+1, target.Tick)
			} else {
				reached, err = v.foldSifted(ctx, state, reached+1, target.Tick, f)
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
func (v *view) nearestSnapshot(ctx context.Context, tick int64, f sieve) (*ecs.State, int64, error) {
	for {
		row, found, err := v.lastSnapshot(ctx, tick)
		if err != nil || !found {
			return new(ecs.State), int64(v.world.First) - 1, err
		}
		state, err := v.readSnapshot(ctx, row, f)
		if !errors.Is(err, pages.ErrAltered) && !errors.Is(err, pages.ErrMissing) {
			return state, row.Tick, err
		}
		v.log.store.logger.WarnContext(ctx, "passing over a damaged snapshot; `worldctl verify --repair` rebuilds it",
			"world", v.world.Name, "tick", row.Tick, "cause", err)
		tick = row.Tick - 1
	}
}

// foldBatch applies the first batch of a range, and says how far that went.
func (v *view) foldBatch(ctx context.Context, state *ecs.State, from, to int64) (int64, error) {
	b, err := v.nextBatch(ctx, from, to)
	if err != nil {
		return 0, err
	}
	if events, ok := b.allPacked(); ok {
		return b.to, v.foldSegments(ctx, state, b, events)
	}
	commits, err := v.readBatch(ctx, b)
	for _, commit := range commits {
		state.Apply(commit)
	}
	return b.to, err
}

// allPacked reports whether the batch has events, how many, and all of them in segments.
func (b batch) allPacked() (events int, ok bool) {
	segments := b.segments
	for _, row := range b.rows {
		for len(segments) > 0 && segments[0].ToTick < row.Tick {
			segments = segments[1:]
		}
		if row.Events != 0 && (len(segments) == 0 || row.Tick < segments[0].FromTick) {
			return 0, false
		}
		events += int(row.Events)
	}
	return events, events > 0
}

// foldSegments applies pages as they lie, entity by entity, setting each value
// once. Their own checksums stand in for those of the commits.
func (v *view) foldSegments(ctx context.Context, state *ecs.State, b batch, events int) error {
	var latest []ecs.Component
	err := v.scanSegments(ctx, b.source, b.segments, nil, func(segment segmentRow, block pages.Block) {
		flush := func() {
			for _, c := range latest {
				state.Set(block.Entity, c.Name, c.Value)
			}
			latest = latest[:0]
		}
		for e := range block.Events(rangeOf(segment)) {
			if e.Tick > b.to {
				break
			}
			if e.Tick < b.from {
				continue
			}
			events--
			if i := slices.IndexFunc(latest, func(c ecs.Component) bool { return c.Name == e.Component }); i >= 0 {
				latest[i].Value = e.Data
			} else if latest = append(latest, ecs.Component{Name: e.Component, Value: e.Data}); len(latest) > 16 {
				flush() // keeps the search short
			}
		}
		flush()
	})
	if err == nil && events != 0 {
		return damagef(b.from, "the packed ticks up to %d do not have the events that their commits count", b.to)
	}
	return err
}

// foldSifted applies the events of the first span of a range that pass a sieve.
func (v *view) foldSifted(ctx context.Context, state *ecs.State, from, to int64, f sieve) (int64, error) {
	s := v.spansOf(from, to)[0]
	var segments []segmentRow
	var err error
	if f.byEntity() {
		segments, err = v.listSegments(ctx, s, math.MaxInt32)
	} else {
		s, segments, err = v.nextSpan(ctx, from, to)
	}
	if err != nil {
		return 0, err
	}
	found, _, err := v.sift(ctx, s, segments, f, math.MaxInt32)
	for _, m := range found {
		state.Set(m.Entity, m.Component, m.Data)
	}
	return s.to, err
}
