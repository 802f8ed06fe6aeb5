package layout

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
)

// What one step of a long read takes on. It may run over by one commit, or to the end of a segment.
const (
	BatchCommits = 2048
	batchSize    = 4 << 20
)

// Batch is a run of commits of one source, before their events are read.
type Batch struct {
	Span
	Headers  []Header
	segments []segment // those that overlap it
}

// firstStep returns as much of the start of a span as fits some commits and bytes. It may leave out the headers.
func (t Tables) firstStep(ctx context.Context, whole Span, commits int32, bytes int64) (b Batch, err error) {
	if b.Span = whole; b.From < b.To {
		sizes, complete, err := t.listSizes(ctx, whole, commits)
		if err != nil {
			return b, err
		} else if complete {
			b.Headers = sizes
		}
		for i, commit := range sizes {
			if bytes -= commit.Size; bytes <= 0 || i == int(commits)-1 {
				b.To = commit.Tick
				break
			}
		}
	}
	b.segments, err = t.listSegments(ctx, b.Span, math.MaxInt32)
	if n := len(b.segments); n > 0 {
		// A segment can only be read whole, so stopping inside one would mean reading it twice.
		b.To = min(max(b.To, b.segments[n-1].ToTick), whole.To)
	}
	b.Headers = slices.DeleteFunc(b.Headers, func(h Header) bool { return h.Tick > b.To })
	return b, err
}

// FirstBatch returns as much of the start of a span as one step should read.
func (t Tables) FirstBatch(ctx context.Context, s Span) (b Batch, err error) {
	if b, err = t.firstStep(ctx, s, BatchCommits, batchSize); err == nil && b.Headers == nil {
		b.Headers, err = t.Headers(ctx, b.Span, math.MaxInt32)
	}
	return b, err
}

// Read returns the commits of a batch with their events, or the first damage in them.
func (t Tables) Read(ctx context.Context, b Batch) ([]ecs.Commit, error) {
	commits, damages, err := t.Inspect(ctx, b)
	if err == nil && len(damages) > 0 {
		return nil, damages[0]
	}
	return commits, err
}

// Inspect reads a batch as well as it can, and lists the damage by tick.
func (t Tables) Inspect(ctx context.Context, b Batch) ([]ecs.Commit, []*Damage, error) {
	a := newAssembly(b.Headers)
	if err := t.scanRows(ctx, b.Span, a.place); err != nil {
		return nil, nil, err
	}
	_, err := t.scanSegments(ctx, b.segments, &scan{Span: b.Span, visit: a.place})
	if damage, ok := errors.AsType[*Damage](err); ok {
		return a.commits, []*Damage{damage}, nil
	} else if err != nil {
		return nil, nil, err
	}
	a.check()
	slices.SortStableFunc(a.damages, func(x, y *Damage) int { return cmp.Compare(x.Tick, y.Tick) })
	return a.commits, slices.CompactFunc(a.damages, func(x, y *Damage) bool { return x.Tick == y.Tick }), nil
}

// Fold applies the events of a batch to a state.
func (t Tables) Fold(ctx context.Context, state *ecs.State, b Batch) error {
	if events, ok := b.allPacked(); ok {
		return t.foldSegments(ctx, state, b, events)
	}
	commits, err := t.Read(ctx, b)
	for _, commit := range commits {
		state.Apply(commit)
	}
	return err
}

// allPacked reports whether the batch has events, how many, and all of them in segments.
func (b Batch) allPacked() (events int, ok bool) {
	segments := b.segments
	for _, row := range b.Headers {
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

// foldSegments applies pages as they lie, setting each value
// once. Their own checksums stand in for those of the commits.
func (t Tables) foldSegments(ctx context.Context, state *ecs.State, b Batch, events int) error {
	s := scan{Span: b.Span, latest: true, visit: func(e *pages.Placed, _ int32) { state.Set(e.Entity, e.Component, e.Data) }}
	_, err := t.scanSegments(ctx, b.segments, &s)
	if err == nil && s.events != events {
		return Damagef(b.From, "the packed ticks up to %d do not have the events that their commits count", b.To)
	}
	return err
}

// assembly puts events, which arrive in any order, into their commits. That
// costs less than having the server sort them.
type assembly struct {
	rows    []Header
	commits []ecs.Commit
	last    int // the commit that the previous event went to
	damages []*Damage
	holed   map[int][]pages.Placed // the events of the commits that are [Unchecked]
}

func newAssembly(rows []Header) *assembly {
	a := &assembly{rows: rows, commits: make([]ecs.Commit, len(rows)), holed: map[int][]pages.Placed{}}
	for i, row := range rows {
		a.commits[i] = row.Commit()
		if row.Events < 0 || int64(row.Events) > row.Size/pages.Overhead {
			a.fault(row.Tick, "its count of events was altered")
		} else if row.Events > 0 {
			a.commits[i].Events = make([]ecs.Event, row.Events)
		}
	}
	return a
}

func (a *assembly) fault(tick int64, format string, args ...any) {
	if n := len(a.damages); n == 0 || a.damages[n-1].Tick != tick {
		a.damages = append(a.damages, Damagef(tick, format, args...))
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
	case a.rows[a.last].Checksum == Unchecked && int(version) == commit.Version:
		a.holed[a.last] = append(a.holed[a.last], *e)
	case e.Seq >= len(commit.Events) || commit.Events[e.Seq].Component != "":
		a.fault(e.Tick, "there is an extra event, numbered %d", e.Seq)
	case int(version) != commit.Version:
		a.fault(e.Tick, "event %d has version %d, and the commit %d", e.Seq, version, commit.Version)
	default:
		commit.Events[e.Seq] = e.Event
	}
}

func (a *assembly) closeHoles(i int) {
	found := a.holed[i]
	slices.SortFunc(found, func(x, y pages.Placed) int { return x.Seq - y.Seq })
	if len(found) != len(a.commits[i].Events) {
		a.fault(a.rows[i].Tick, "there are %d events, and the commit counts %d", len(found), a.rows[i].Events)
		return
	}
	for n := range found {
		a.commits[i].Events[n] = found[n].Event
	}
}

func (a *assembly) check() {
	for i := range a.commits {
		commit := &a.commits[i]
		if a.rows[i].Checksum == Unchecked {
			a.closeHoles(i)
			continue
		}
		if checksum, _ := Measure(commit); checksum == a.rows[i].Checksum {
			continue
		}
		if seq := slices.IndexFunc(commit.Events, func(e ecs.Event) bool { return e.Component == "" }); seq >= 0 {
			a.fault(a.rows[i].Tick, "event %d is missing", seq)
		} else {
			a.fault(a.rows[i].Tick, "the commit or one of its events was altered, and fails its checksum")
		}
	}
}
