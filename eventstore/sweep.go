package eventstore

import (
	"context"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
)

// sweepSize bounds what one step of a sweep deletes.
const sweepSize = 16 << 20

// sweep deletes what no world of a family reads any more, and finishes the
// sweeps of other families that were cut short.
func (s *Store) sweep(ctx context.Context, family int32) error {
	if err := s.sweepFamily(ctx, family); err != nil {
		return err
	}
	families, err := s.queries.UnsweptFamilies(ctx)
	for i := 0; i < len(families) && err == nil; i++ {
		err = s.sweepFamily(ctx, families[i])
	}
	return classify(ctx, err)
}

// sweepFamily needs no lock to plan: forks only copy spans that exist, so a
// tick that no span covers will never be covered again.
func (s *Store) sweepFamily(ctx context.Context, family int32) error {
	sources, err := s.queries.SweepableSources(ctx, family)
	if err != nil {
		return classify(ctx, err)
	}
	for _, source := range sources {
		unread, err := s.unreadSpans(ctx, family, source)
		if err != nil {
			return err
		}
		for _, gap := range unread {
			for done := false; !done; {
				if err := s.inFamily(ctx, family, func(v *view) (err error) {
					done, err = v.sweepStep(ctx, &gap)
					return err
				}); err != nil {
					return err
				}
			}
		}
		if len(unread) == 1 && unread[0] == (span{source, 0, math.MaxInt64}) {
			if err := s.inFamily(ctx, family, func(v *view) error {
				if err := v.q.DeleteWorld(ctx, family, source); err != nil {
					return err
				}
				return v.q.DeleteEmptyFamily(ctx, family)
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

// inFamily runs work under a family's lock, on a view of no world in particular.
func (s *Store) inFamily(ctx context.Context, family int32, work func(*view) error) error {
	return s.transact(ctx, beginChange, func(t transaction) error {
		if err := t.q.LockFamily(ctx, family); err != nil {
			return err
		}
		return work(&view{transaction: t, family: family})
	})
}

// unreadSpans returns the ranges of a source that no span covers.
func (s *Store) unreadSpans(ctx context.Context, family, source int32) ([]span, error) {
	covered, err := s.queries.SpansOfSource(ctx, family, source)
	if err != nil {
		return nil, classify(ctx, err)
	}
	var unread []span
	next := int64(0)
	for _, c := range covered {
		if c.FromTick > next {
			unread = append(unread, span{source, next, c.FromTick - 1})
		}
		if c.ToTick == math.MaxInt64 {
			return unread, nil
		}
		next = max(next, c.ToTick+1)
	}
	return append(unread, span{source, next, math.MaxInt64}), nil
}

// sweepStep deletes the start of a gap, and moves the gap's start past it.
func (v *view) sweepStep(ctx context.Context, gap *span) (done bool, err error) {
	step := *gap
	sizes, err := v.listSizes(ctx, step, 8*batchCommits)
	if err != nil {
		return false, err
	}
	if len(sizes) > 0 {
		step.to = sizes[len(sizes)-1].Tick
		if i := slices.IndexFunc(sizes, func(c commitSize) bool { return c.TotalSize-sizes[0].TotalSize >= sweepSize }); i >= 0 {
			step.to = sizes[i].Tick
		}
	}
	segments, err := v.listSegments(ctx, step, math.MaxInt32)
	if err != nil {
		return false, err
	}
	if len(segments) > 0 {
		step.to = min(max(step.to, segments[len(segments)-1].ToTick), gap.to)
	}
	if err := v.repack(ctx, step, segments, nil); err != nil {
		return false, err
	}
	if err := v.deleteSnapshots(ctx, step); err != nil {
		return false, err
	}
	gap.from = step.to + 1
	return step.to == gap.to, v.q.DeleteCommits(ctx, v.family, step.source, step.from, step.to)
}

func (v *view) deleteSnapshots(ctx context.Context, s span) error {
	if _, err := v.q.DeleteSnapshots(ctx, v.family, s.source, s.from, s.to); err != nil {
		return err
	}
	return v.q.DeleteSnapshotPages(ctx, v.family, s.source, s.from, s.to)
}

// repack deletes the events of a span, given the segments that overlap it, and
// keeps what those segments hold outside it. Then put, if any, stores them anew.
func (v *view) repack(ctx context.Context, s span, segments []segmentRow, put func() error) error {
	var kept [][]ecs.Commit
	var sealed []bool
	keep := func(segment segmentRow, from, to int64) error {
		commits, err := v.readSpan(ctx, span{s.source, from, to}, []segmentRow{segment})
		kept, sealed = append(kept, commits), append(sealed, segment.Sealed)
		return err
	}
	if len(segments) > 0 {
		first, last := segments[0], segments[len(segments)-1]
		if first.FromTick < s.from {
			if err := keep(first, first.FromTick, s.from-1); err != nil {
				return err
			}
		}
		if last.ToTick > s.to {
			if err := keep(last, s.to+1, last.ToTick); err != nil {
				return err
			}
		}
		if err := v.q.DeleteSegments(ctx, v.family, s.source, first.ToTick, last.ToTick); err != nil {
			return err
		}
	}
	reach := s.to
	if len(segments) > 0 {
		reach = max(reach, segments[len(segments)-1].ToTick)
	}
	if err := v.q.DeleteEventPages(ctx, v.family, s.source, s.from, reach); err != nil {
		return err
	}
	if err := v.q.DeleteEvents(ctx, v.family, s.source, s.from, s.to); err != nil {
		return err
	}
	for i, commits := range kept {
		if err := v.copyAll(ctx, encodeSegment(v.family, s.source, commits, sealed[i])); err != nil {
			return err
		}
	}
	if put == nil {
		return nil
	}
	return put()
}

// readSpan returns the commits stored for a span, whichever worlds read them.
func (v *view) readSpan(ctx context.Context, s span, segments []segmentRow) ([]ecs.Commit, error) {
	rows, err := v.listCommits(ctx, s, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	return v.readBatch(ctx, batch{s, rows, segments})
}
