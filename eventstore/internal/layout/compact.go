package layout

import (
	"context"
	"math"
	"slices"

	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
)

// A sealed segment ends at a snapshot, SegmentStates states' worth of events after
// the one before it, or at a bound on the work of one step.
const (
	SegmentStates  = 4
	segmentSize    = 16 << 20
	segmentCommits = 16384
	// leastColumnsSize is about 65,000 small events. A small world's segments of format 2 wait
	// for that many, since each pays for a snapshot, and for the first value of every run.
	leastColumnsSize = 4 << 20
)

// LeastStateSize keeps a tiny world from being snapshotted every few ticks.
// It is about 4,000 small values, which load in a few milliseconds.
const LeastStateSize = 256 << 10

// Compact prepares one segment out of the first rows, unsealed segments and segments
// of an older format in a span. The replacement ends where the next should start looking. history is the
// spans of the world, whose snapshots decide where segments end.
func (t Tables) Compact(ctx context.Context, s Span, history func(from, to int64) []Span) (r Replacement, err error) {
	r.Span = s
	format, err := t.format(ctx)
	if err != nil {
		return r, err
	}
	loose, err := t.q.FirstLooseTick(ctx, format > 1, t.family, s.Source, s.From, s.To)
	if err != nil || loose < 0 || loose > s.To {
		return r, err
	}
	r.From = max(s.From, loose)
	sizes, _, err := t.listSizes(ctx, r.Span, segmentCommits)
	switch {
	case err != nil || len(sizes) == 0 && loose < s.From: // a segment that began earlier is passing over a gap in the ticks
		return r, err
	case len(sizes) == 0:
		return r, Damagef(r.From, "there are events but no commit")
	case sizes[0].Size > maxPackedSize:
		r.To = sizes[0].Tick
		return r, nil
	}
	previous, _, err := t.LastSnapshot(ctx, history(0, r.From-1))
	if err != nil {
		return r, err
	}
	plan, err := t.planSegment(ctx, format, r.Span, sizes, previous)
	if err != nil {
		return r, err
	}
	// A large world's next snapshot shares pages with its newest, and loads of a few entities start there.
	if newest, _, err := t.LastSnapshot(ctx, history(0, math.MaxInt64)); err != nil {
		return r, err
	} else if format > 1 && newest.Size > leastColumnsSize {
		plan.surplus = slices.DeleteFunc(plan.surplus, func(tick int64) bool { return tick == newest.Tick })
	}
	if plan.kept != nil {
		if r.packed, err = t.packSharedPages(ctx, *plan.kept); err != nil {
			return r, err
		}
	}
	r.Batch, r.Snapshots = plan.Batch, plan.surplus
	if r.Headers, err = t.Headers(ctx, r.Span, math.MaxInt32); err != nil {
		return r, err
	}
	if _, packed := r.allPacked(); packed && len(r.segments) == 1 && !canShrink(r.segments[0], format) && (!plan.sealed || r.segments[0].ToTick <= r.To) {
		r.seal = plan.sealed
		return r, nil
	}
	commits, err := t.Read(ctx, r.Batch)
	if err == nil {
		r.Commits, r.Events = int64(len(commits)), int64(pages.CountEvents(commits))
		r.encoded, err = t.encodeInPlace(ctx, r.Batch, commits, plan.sealed)
	}
	return r, err
}

// canShrink reports whether a segment would be smaller for being packed again in a format.
func canShrink(g segment, format int) bool { return g.Quick || g.Pages == 0 && format > 1 }

// segmentPlan says where the next segment ends.
type segmentPlan struct {
	Batch
	sealed  bool
	surplus []int64   // the snapshots in it that are too close together
	kept    *Snapshot // the one at which it ends, if any
}

// planSegment is given the sizes of the span's first commits, and the last snapshot before them.
func (t Tables) planSegment(ctx context.Context, format int, s Span, sizes []Header, previous Snapshot) (plan segmentPlan, err error) {
	plan.Span, plan.sealed = Span{s.Source, s.From, sizes[len(sizes)-1].Tick}, len(sizes) == segmentCommits
	segments, err := t.listSegments(ctx, plan.Span, math.MaxInt32)
	if err != nil {
		return plan, err
	}
	sealed := slices.IndexFunc(segments, func(g segment) bool { return g.Sealed && !canShrink(g, format) })
	var size int64
	for i, c := range sizes {
		if i > 0 && (size >= segmentSize || c.Size > maxPackedSize || c.Version != sizes[0].Version || sealed >= 0 && c.Tick >= segments[sealed].FromTick) {
			plan.To, plan.sealed = sizes[i-1].Tick, true
			break
		}
		size += c.Size
	}

	leastSize := int64(SegmentStates * LeastStateSize)
	if format > 1 {
		leastSize = leastColumnsSize
	}
	snapshots, err := t.Snapshots(ctx, plan.Span)
	for _, snapshot := range snapshots {
		cost, growth := snapshot.Size, snapshot.TotalSize-previous.TotalSize
		if format > 1 && growth >= leastSize && growth < SegmentStates*cost {
			shared, err := t.q.SizeOfCommonPages(ctx, t.family, snapshot.Source, snapshot.Tick, previous.Source, previous.Tick)
			if err != nil {
				return plan, err
			}
			cost += pageCost*int64(snapshot.header.Pages) - shared
		}
		// The first is kept as well: it spares loads the commit that filled the world.
		if previous.TotalSize == 0 && snapshot.Size >= LeastStateSize || growth >= max(SegmentStates*cost, leastSize) {
			plan.To, plan.sealed, plan.kept = snapshot.Tick, true, &snapshot
			break
		}
		plan.surplus = append(plan.surplus, snapshot.Tick)
	}
	if !plan.sealed && len(plan.surplus) > 0 {
		plan.surplus = plan.surplus[:len(plan.surplus)-1] // the ticks after the span load from it
	}
	plan.segments = slices.DeleteFunc(segments, func(g segment) bool { return g.FromTick > plan.To })
	return plan, err
}
