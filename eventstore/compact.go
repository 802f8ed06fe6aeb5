package eventstore

import (
	"context"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
)

// A sealed segment ends at a snapshot, some states' worth of events after the
// one before it, or at a bound on the work of one step.
const (
	segmentStates  = 4
	segmentSize    = 16 << 20
	segmentCommits = 16384
)

// CompactReport says what [Log.Compact] did.
type CompactReport struct {
	Before    ecs.Tick // the commit that the position meant
	Commits   int64    // packed, or merged into larger pages, by this call
	Events    int64    // in those commits
	Snapshots int64    // discarded
}

// Compact packs the events before a position into compressed pages, merges
// small pages, and thins out the snapshots among them. Nothing is lost, and
// every read gives the same answer afterwards. It works in bounded steps beside
// a writer and readers, and can be interrupted and run again. History that the
// world shares with its forks or its parent is packed for them too.
func (l *Log) Compact(ctx context.Context, before ecs.Position) (report CompactReport, err error) {
	limit, err := l.Resolve(ctx, before)
	if err != nil {
		return report, err
	}
	report.Before = limit.Tick
	for from := int64(0); from < int64(limit.Tick); {
		next := report
		err := l.change(ctx, func(v *view) (err error) {
			spans := v.spansOf(from, int64(limit.Tick)-1)
			if from = int64(limit.Tick); len(spans) > 0 {
				from, err = v.compactStep(ctx, spans[0], &next)
			}
			return err
		})
		if err != nil {
			return report, err
		}
		report = next
	}
	return report, nil
}

// compactStep makes one segment out of the start of what is loose in a span, and returns the tick to go on from.
func (v *view) compactStep(ctx context.Context, whole span, report *CompactReport) (next int64, err error) {
	loose, err := v.q.FirstLooseTick(ctx, v.family, whole.source, whole.from, whole.to)
	if err != nil || loose < 0 || loose > whole.to {
		return whole.to + 1, err
	}
	s := span{whole.source, max(whole.from, loose), whole.to}
	if loose < whole.from {
		// A segment that began earlier may only be passing over a gap in the ticks.
		if sizes, err := v.listSizes(ctx, s, 1); err != nil || len(sizes) == 0 {
			return whole.to + 1, err
		}
	}
	plan, err := v.planSegment(ctx, s)
	if err != nil {
		return 0, err
	}
	if s.to = plan.to; plan.oversized {
		return s.to + 1, nil
	}
	segments, err := v.listSegments(ctx, s, math.MaxInt32)
	if err != nil {
		return 0, err
	}
	for _, tick := range plan.surplus {
		if err := v.deleteSnapshots(ctx, span{s.source, tick, tick}); err != nil {
			return 0, err
		}
		report.Snapshots++
	}
	b := batch{span: s, segments: segments}
	if b.rows, err = v.listCommits(ctx, s, math.MaxInt32); err != nil {
		return 0, err
	}
	_, packed := b.allPacked()
	if packed && len(segments) == 1 && (!plan.sealed || segments[0].ToTick <= s.to) {
		if plan.sealed {
			err = v.q.SealSegment(ctx, v.family, s.source, segments[0].ToTick)
		}
		return s.to + 1, err
	}
	commits, err := v.readBatch(ctx, b)
	if err != nil {
		return 0, err
	}
	events := 0
	for _, commit := range commits {
		events += len(commit.Events)
	}
	report.Commits += int64(len(commits))
	report.Events += int64(events)
	return s.to + 1, v.repack(ctx, s, segments, func() error {
		return v.copyAll(ctx, encodeSegment(v.family, s.source, commits, plan.sealed))
	})
}

// segmentPlan says where the next segment ends.
type segmentPlan struct {
	to        int64
	sealed    bool
	oversized bool    // it would be one commit too large for pages
	surplus   []int64 // the snapshots in it that are too close together
}

func (v *view) planSegment(ctx context.Context, s span) (plan segmentPlan, err error) {
	sizes, err := v.listSizes(ctx, s, segmentCommits)
	if err != nil {
		return plan, err
	}
	if len(sizes) == 0 {
		return plan, damagef(s.from, "there are events but no commit")
	}
	if sizes[0].Size > maxPackedSize {
		return segmentPlan{to: sizes[0].Tick, oversized: true}, nil
	}
	s.to = sizes[len(sizes)-1].Tick
	plan.to, plan.sealed = s.to, len(sizes) == segmentCommits
	segments, err := v.listSegments(ctx, s, math.MaxInt32)
	if err != nil {
		return plan, err
	}
	sealed := slices.IndexFunc(segments, func(g segmentRow) bool { return g.Sealed })
	var size int64
	for i, c := range sizes {
		if i > 0 && (size >= segmentSize || c.Size > maxPackedSize || c.Version != sizes[0].Version || sealed >= 0 && c.Tick >= segments[sealed].FromTick) {
			plan.to, plan.sealed = sizes[i-1].Tick, true
			break
		}
		size += c.Size
	}

	last, _, err := v.lastSnapshot(ctx, s.from-1)
	if err != nil {
		return plan, err
	}
	snapshots, err := v.q.ListSnapshots(ctx, v.family, s.source, s.from, plan.to)
	for _, snapshot := range snapshots {
		// The first is kept as well: it spares loads the commit that filled the world.
		if last.TotalSize == 0 && snapshot.TotalSize >= leastStateSize ||
			snapshot.TotalSize-last.TotalSize >= segmentStates*max(snapshot.Size, leastStateSize) {
			plan.to, plan.sealed = snapshot.Tick, true
			return plan, err
		}
		plan.surplus = append(plan.surplus, snapshot.Tick)
	}
	if !plan.sealed && len(plan.surplus) > 0 {
		plan.surplus = plan.surplus[:len(plan.surplus)-1] // the ticks after the limit load from it
	}
	return plan, err
}
