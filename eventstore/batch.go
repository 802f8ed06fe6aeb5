package eventstore

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/pages"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// What one step of a long read takes on. It may run over by one commit, or to the end of a segment.
const (
	batchCommits = 2048
	batchSize    = 4 << 20
)

// batch is a run of commits of one source, before their events are read.
type batch struct {
	span
	rows     []commitRow
	segments []segmentRow // those that overlap it
}

// nextSpan returns as much of the start of a range as one step should read, and the segments in it.
func (v *view) nextSpan(ctx context.Context, from, to int64) (span, []segmentRow, error) {
	whole := v.spansOf(from, to)[0]
	s := whole
	if s.from < s.to {
		sizes, err := v.listSizes(ctx, s, batchCommits)
		if err != nil {
			return s, nil, err
		}
		var size int64
		for i, commit := range sizes {
			if size += commit.Size; size >= batchSize || i == batchCommits-1 {
				s.to = commit.Tick
				break
			}
		}
	}
	segments, err := v.listSegments(ctx, s, math.MaxInt32)
	if len(segments) > 0 {
		// A segment can only be read whole, so stopping inside one would mean reading it twice.
		s.to = min(max(s.to, segments[len(segments)-1].ToTick), whole.to)
	}
	return s, segments, err
}

type commitSize = dbsqlc.ListCommitSizesRow

func (v *view) listSizes(ctx context.Context, s span, most int32) ([]commitSize, error) {
	return v.q.ListCommitSizes(ctx, dbsqlc.ListCommitSizesParams{Family: v.family, World: s.source, FromTick: s.from, ToTick: s.to, Most: most})
}

// nextBatch returns the first batch of a range, with its chain checked. If the
// chain is broken, the batch is returned along with the damage.
func (v *view) nextBatch(ctx context.Context, from, to int64) (b batch, err error) {
	if b.span, b.segments, err = v.nextSpan(ctx, from, to); err != nil {
		return b, err
	}
	if b.rows, err = v.listCommits(ctx, b.span, math.MaxInt32); err != nil {
		return b, err
	}
	return b, v.checkChain(ctx, b.span, b.rows)
}

// checkChain checks that rows are all the commits of a span.
func (v *view) checkChain(ctx context.Context, s span, rows []commitRow) error {
	for i, row := range rows {
		switch {
		case row.Previous >= s.from && (i == 0 || row.Previous > rows[i-1].Tick):
			return damagef(row.Previous, "the commit is missing")
		case i > 0 && row.Previous < rows[i-1].Tick:
			return damagef(rows[i-1].Tick, "the commit is not part of the chain")
		}
	}
	if len(rows) > 0 && rows[len(rows)-1].Tick == s.to {
		return nil
	}
	_, err := v.commitAt(ctx, s.to)
	return err
}

// readBatch returns the commits of a batch with their events, or the first damage in them.
func (v *view) readBatch(ctx context.Context, b batch) ([]ecs.Commit, error) {
	commits, damages, err := v.inspectBatch(ctx, b)
	if err == nil && len(damages) > 0 {
		return nil, damages[0]
	}
	return commits, err
}

// inspectBatch reads a batch as well as it can, and lists the damage by tick.
func (v *view) inspectBatch(ctx context.Context, b batch) ([]ecs.Commit, []*damage, error) {
	a := newAssembly(b.rows)
	if err := v.scanRows(ctx, b.span, a.place); err != nil {
		return nil, nil, err
	}
	err := v.scanSegments(ctx, b.source, b.segments, nil, func(segment segmentRow, block pages.Block) {
		for e := range block.Events(rangeOf(segment)) {
			if b.from <= e.Tick && e.Tick <= b.to {
				a.place(e, segment.Version)
			}
		}
	})
	if damaged, ok := err.(*damage); ok { //nolint:errorlint // scanSegments returns it bare
		return a.commits, []*damage{damaged}, nil
	} else if err != nil {
		return nil, nil, err
	}
	a.check()
	slices.SortStableFunc(a.damages, func(x, y *damage) int { return cmp.Compare(x.tick, y.tick) })
	return a.commits, slices.CompactFunc(a.damages, func(x, y *damage) bool { return x.tick == y.tick }), nil
}

// assembly puts events, which arrive in any order, into their commits. That
// costs less than having the server sort them.
type assembly struct {
	rows    []commitRow
	commits []ecs.Commit
	last    int // the commit that the previous event went to
	damages []*damage
}

func newAssembly(rows []commitRow) *assembly {
	a := &assembly{rows: rows, commits: make([]ecs.Commit, len(rows))}
	for i, row := range rows {
		a.commits[i] = commitOf(row)
		if row.Events < 0 || int64(row.Events) > row.Size/pages.Overhead {
			a.fault(row.Tick, "its count of events was altered")
		} else if row.Events > 0 {
			a.commits[i].Events = make([]ecs.Event, row.Events)
		}
	}
	return a
}

func (a *assembly) fault(tick int64, format string, args ...any) {
	if n := len(a.damages); n == 0 || a.damages[n-1].tick != tick {
		a.damages = append(a.damages, damagef(tick, format, args...))
	}
}

func (a *assembly) find(tick int64) bool {
	if len(a.rows) == 0 {
		return false
	}
	if a.rows[a.last].Tick == tick {
		return true
	}
	i := tick - a.rows[0].Tick // right if there are no gaps
	if i < 0 || i >= int64(len(a.rows)) || a.rows[i].Tick != tick {
		found, ok := slices.BinarySearchFunc(a.commits, ecs.Tick(tick), func(c ecs.Commit, t ecs.Tick) int { return cmp.Compare(c.Tick, t) })
		if !ok {
			return false
		}
		i = int64(found)
	}
	a.last = int(i)
	return true
}

func (a *assembly) place(e *pages.Placed, version int32) {
	if !a.find(e.Tick) {
		a.fault(e.Tick, "there are events but no commit")
		return
	}
	switch commit := &a.commits[a.last]; {
	case e.Seq >= len(commit.Events) || commit.Events[e.Seq].Component != "":
		a.fault(e.Tick, "there is an extra event, numbered %d", e.Seq)
	case int(version) != commit.Version:
		a.fault(e.Tick, "event %d has version %d, and the commit %d", e.Seq, version, commit.Version)
	default:
		commit.Events[e.Seq] = e.Event
	}
}

func (a *assembly) check() {
	for i := range a.commits {
		commit := &a.commits[i]
		if checksum, _ := measure(commit); checksum == a.rows[i].Checksum {
			continue
		}
		if seq := slices.IndexFunc(commit.Events, func(e ecs.Event) bool { return e.Component == "" }); seq >= 0 {
			a.fault(a.rows[i].Tick, "event %d is missing", seq)
		} else {
			a.fault(a.rows[i].Tick, "the commit or one of its events was altered, and fails its checksum")
		}
	}
}
