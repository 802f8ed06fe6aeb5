package layout

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/layoutsql"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
)

// Match is an event that a filter chose, with what its commit says of it.
type Match struct {
	pages.Placed
	Version int32
	Time    time.Time
}

// limit bounds what a read by entity fetches.
type limit struct {
	rows  int32
	bytes int64
}

var (
	unlimited = limit{math.MaxInt32, math.MaxInt64}
	stepLimit = limit{8192, batchSize}

	errTooManyRows = errors.New("the rows are over the limit")
)

// find returns the events of a batch that a filter chooses, in order. It may
// shorten the batch to keep to the limit, or fail with errTooManyRows. With
// latest, it may leave out those that a later one replaces.
func (t Tables) find(ctx context.Context, b *Batch, f Filter, most limit, latest bool) (found []Match, err error) {
	rows, err := t.findRows(ctx, b.Span, f, most)
	if err != nil {
		return nil, err
	}
	read, err := t.scanSegments(ctx, b.segments, &scan{
		Span: b.Span, filter: f, latest: latest, mostBytes: most.bytes,
		visit: func(e *pages.Placed, version int32) { found = append(found, Match{Placed: *e, Version: version}) },
	})
	if read < len(b.segments) {
		b.To = b.segments[read].FromTick - 1
	}
	for _, row := range rows {
		e := ecs.Event{
			Entity: pages.Unescape(text(row.Entity)), Component: pages.Unescape(row.Component),
			Data: ecs.Value(text(row.Data)), Actor: pages.Unescape(text(row.Actor)),
		}
		if row.Tick <= b.To && f.entities.has(e.Entity) {
			found = append(found, Match{Placed: pages.Placed{Event: e, Tick: row.Tick, Seq: int(row.Seq)}, Version: row.Version})
		}
	}
	slices.SortFunc(found, func(a, b Match) int { return cmp.Or(cmp.Compare(a.Tick, b.Tick), a.Seq-b.Seq) })
	return found, err
}

func (t Tables) findRows(ctx context.Context, s Span, f Filter, most limit) ([]layoutsql.FilterEventsRow, error) {
	ids := f.entities.stored
	for i := 0; i < len(f.entities.prefixes) && len(ids) <= manyEntities; i++ {
		prefix := pages.Escape(f.entities.prefixes[i])
		found, err := t.q.EntitiesWithRows(ctx, int32(manyEntities+1-len(ids)), t.family, s.Source, prefix, prefix+afterEveryName)
		if err != nil {
			return nil, err
		}
		ids = slices.Concat(ids, found)
	}
	if r := f.entities.ranges; f.entities.all() || len(ids) > manyEntities {
		return t.q.FilterEvents(ctx, t.family, s.Source, s.From, s.To, f.components.stored, f.actors.stored, r.Lows, r.Highs)
	}
	if s.From == s.To {
		most = unlimited // a step cannot be less than a tick
	}
	found, err := t.q.EntityEvents(ctx, t.family, s.Source, ids, s.From, s.To, f.components.stored, f.actors.stored, most.rows, most.bytes)
	rows := make([]layoutsql.FilterEventsRow, len(found))
	for i, row := range found {
		rows[i], most.bytes = layoutsql.FilterEventsRow(row), most.bytes-int64(len(text(row.Data)))
	}
	if len(rows) >= int(most.rows) || most.bytes < 0 {
		return nil, errTooManyRows
	}
	return rows, err
}

// FoldFiltered gives set the events that a filter chooses, from the start of a span, and says how far
// it got. It may leave out those that a later one replaces.
func (t Tables) FoldFiltered(ctx context.Context, s Span, f Filter, set func(entity, component string, value ecs.Value)) (reached int64, err error) {
	b := Batch{Span: s}
	if f.byEntity() {
		b.segments, err = t.listSegments(ctx, s, math.MaxInt32)
	} else {
		b, err = t.firstStep(ctx, s, BatchCommits, batchSize)
	}
	if err != nil {
		return 0, err
	}
	found, err := t.find(ctx, &b, f, unlimited, true)
	for _, m := range found {
		set(m.Entity, m.Component, m.Data)
	}
	return b.To, err
}

// Search is the progress of a long read of the events that a filter chooses.
// Nothing tells beforehand how much an entity has in a range, so it looks through
// a window of ticks that widens while little is found and narrows when there is too much.
type Search struct {
	filter Filter
	window int64
}

// NewSearch starts a search.
func NewSearch(f Filter) *Search { return &Search{f, 4096} }

// Search takes a bounded step from the start of a span, and says how far it got.
func (t Tables) Search(ctx context.Context, search *Search, s Span) (found []Match, reached int64, err error) {
	var b Batch
	switch f := search.filter; {
	case f.None():
		return nil, s.To, nil
	case f.entities.few() != nil:
		for b, found, err = t.searchWindow(ctx, search, s); errors.Is(err, errTooManyRows); {
			search.window = min(search.window, b.To-b.From) / 4
			b, found, err = t.searchWindow(ctx, search, s)
		}
	default:
		if b, err = t.firstStep(ctx, s, BatchCommits, batchSize); err == nil {
			found, err = t.find(ctx, &b, f, unlimited, false)
		}
	}
	if err != nil || len(found) == 0 {
		return nil, b.To, err
	}
	return found, b.To, t.addTimes(ctx, s.Source, found)
}

func (t Tables) searchWindow(ctx context.Context, search *Search, s Span) (b Batch, found []Match, err error) {
	b.Span = Span{s.Source, s.From, s.From + min(s.To-s.From, search.window)}
	mostSegments := 2 * fewEntities / len(search.filter.entities.stored)
	if b.segments, err = t.listSegments(ctx, b.Span, int32(mostSegments)); err != nil {
		return b, nil, err
	}
	if n := len(b.segments); n == mostSegments {
		b.To = min(b.To, b.segments[n-1].ToTick)
	} else if n > 0 && search.window > 0 && b.segments[n-1].FromTick <= s.From {
		// The window is inside one segment, which can only be read whole.
		b.To = min(s.To, max(b.To, b.segments[n-1].ToTick))
	}
	found, err = t.find(ctx, &b, search.filter, stepLimit, false)
	bytes := 0
	for i := range found {
		bytes += len(found[i].Data)
	}
	if len(found) < int(stepLimit.rows/4) && bytes < batchSize/4 && search.window < math.MaxInt64/8 {
		search.window = 4*search.window + 1
	}
	return b, found, err
}

func (t Tables) addTimes(ctx context.Context, source int32, found []Match) error {
	times, err := t.times(ctx, source, slices.Compact(convert(found, func(m Match) int64 { return m.Tick })))
	if err != nil {
		return err
	}
	for i := range found {
		at, ok := times[found[i].Tick]
		if !ok {
			return Damagef(found[i].Tick, "there are events but no commit")
		}
		found[i].Time = at
	}
	return nil
}
