package eventstore

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// ownCopy is the commits that take the place of a range of a world's ticks, under a new source. Its forks keep the old ones.
type ownCopy struct {
	from    int64         // the range's first tick
	last    layout.Header // its last commit, as it was read
	headers []layout.Header
	commits []ecs.Commit
	thinned *thinnedCopy // set if thinning made them
	action  string       // if set, is audited with this step
}

// rewrite takes one bounded step of changing stored history, unless plan returns nil. The step is worked
// out on a consistent view with no lock, which is the slow part, and then published in one short
// transaction. If the history has changed in between, it is worked out again. So a process that is
// paused or killed holds nobody up for long, and leaves either all of a step or none of it.
func rewrite[Change any](ctx context.Context, l *Log, plan func(*view) (*Change, error), publish func(context.Context, *view, Change) error) error {
	for {
		var planned *view
		step, err := fetch(ctx, l, func(v *view) (*Change, error) {
			if err := v.checkNotErasing(); err != nil {
				return nil, err
			}
			planned = v
			return plan(v)
		})
		if step != nil {
			err = publish(ctx, planned, *step)
		}
		if !errors.Is(err, layout.ErrStale) {
			return err
		}
	}
}

// checkUnchanged fails with [layout.ErrStale] unless the world still has the spans and the generation of an earlier view, and the commit last.
func (v *view) checkUnchanged(ctx context.Context, planned *view, last layout.Header) error {
	has, err := v.stillHas(ctx, last)
	if err == nil && (!has || !slices.Equal(v.spans, planned.spans) || v.world.Generation != planned.world.Generation) {
		return layout.ErrStale
	}
	return err
}

// publishInPlace stores the same ticks anew, for every world of the family that reads them.
func (l *Log) publishInPlace(ctx context.Context, planned *view, r layout.Replacement) error {
	return l.within(ctx, beginChange, lockStorage, func(v *view) error {
		if err := v.checkUnchanged(ctx, planned, r.Headers[len(r.Headers)-1]); err != nil {
			return err
		}
		return v.tables.Apply(ctx, r)
	})
}

func (l *Log) publishOwnCopy(ctx context.Context, planned *view, c ownCopy) error {
	if err := planned.checkEraseFinished("thinned or pruned"); err != nil {
		return err
	}
	return l.store.transact(ctx, beginChange, func(t transaction) error {
		// No span covers the copy yet, so it is stored before the lock is taken.
		source, err := t.storeCopy(ctx, l.id.family, c)
		if err != nil {
			return err
		}
		if err := lockFamily(t.q, ctx, l.id.family); err != nil {
			return err
		}
		v, err := l.view(ctx, t)
		if err != nil {
			return err
		}
		if err := v.checkUnchanged(ctx, planned, c.last); err != nil {
			return err
		}
		if err := v.audit(ctx, c.action); err != nil {
			return err
		}
		if err := v.checkThinnable(ctx, c); err != nil {
			return err
		}
		return v.switchSource(ctx, source, c)
	})
}

// storeCopy stores a copy's commits under a number that belongs to no world: a new one, unless they extend a thinned source.
func (t transaction) storeCopy(ctx context.Context, family int32, c ownCopy) (source int32, err error) {
	if c.thinned != nil && c.thinned.extends != 0 {
		source = c.thinned.extends
	} else if source, err = t.q.NewWorldID(ctx); err != nil {
		return 0, err
	} else if err := t.q.AddWorld(ctx, dbsqlc.AddWorldParams{Family: family, World: source, Version: c.headers[0].Version}); err != nil {
		return 0, err
	}
	var size int64
	for i := range c.headers {
		c.headers[i].Source, size = source, size+c.headers[i].Size
	}
	packing := layout.Sealed
	if c.thinned != nil {
		if err := t.noteThinning(ctx, family, source, c); err != nil {
			return 0, err
		}
		if size < thinOutputSize/8 { // compaction joins it to the next
			packing = layout.Unsealed
		}
	}
	format, err := t.store.formatIn(ctx, t.q)
	if err != nil {
		return 0, err
	}
	encoded := append(layout.EncodeHeaders(family, c.headers), layout.EncodeEvents(format, family, source, c.commits, size, packing)...)
	return source, t.tablesOf(family).Write(ctx, encoded)
}

// switchSource points the copy's range at its source. If the copy starts later than the range does, so does the world.
func (v *view) switchSource(ctx context.Context, source int32, c ownCopy) error {
	start := c.headers[0].Tick
	spans := []layout.Span{{Source: source, From: start, To: c.last.Tick}}
	if c.from > int64(v.world.First) {
		spans[0].From = c.from
		for _, s := range v.spansOf(0, c.from-1) {
			if s.Source == source && s.To == c.from-1 {
				spans[0].From = s.From
			} else {
				spans = append(spans, s)
			}
		}
		start = int64(v.world.First)
	}
	if c.last.Tick < math.MaxInt64 {
		spans = append(spans, v.spansOf(c.last.Tick+1, math.MaxInt64)...)
	}
	if holds, err := v.q.OldestHold(ctx, v.family, v.row.World); err != nil {
		return err
	} else if len(holds) > 0 && holds[0].Tick < start {
		return layout.ErrStale // a tag or a checkpoint has come since the plan
	}
	if err := v.q.DeleteSpans(ctx, v.family, v.row.World); err != nil {
		return err
	}
	if err := v.addSpans(ctx, v.log.id, spans); err != nil || start == int64(v.world.First) {
		return err
	}
	// Last, because the writer waits for this row.
	return v.q.SetFirst(ctx, start, v.family, v.row.World)
}
