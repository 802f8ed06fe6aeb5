package eventstore

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/pages"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// Filter narrows a read by stored names. A nil list means all, and an empty one
// none. Filtered reads use indexes, so they check the pages that they read but
// not the checksums of whole commits.
type Filter struct {
	Entities   []string // "" stands for the resources
	Components []string
}

// HistoryQuery chooses events. The zero value chooses all.
type HistoryQuery struct {
	Filter
	Actor string // "" for anyone
}

// HistoryEvent is an event with what its commit says of it.
type HistoryEvent struct {
	Tick    ecs.Tick
	Time    time.Time
	Version int
	ecs.Event
}

// History yields the chosen events from one tick to another, both included, in
// order and as written. It reads in steps as [Log.Commits] does.
func (l *Log) History(ctx context.Context, from, to ecs.Tick, query HistoryQuery) iter.Seq2[HistoryEvent, error] {
	return func(yield func(HistoryEvent, error) bool) {
		search := historySearch{sieve: newSieve(query.Filter, query.Actor), window: 4096}
		walk(ctx, l, from, to, func(v *view, from, to int64) ([]HistoryEvent, int64, error) {
			s, found, err := search.next(ctx, v, from, to)
			if err != nil {
				return nil, 0, err
			}
			records, err := v.withTimes(ctx, s.source, found)
			return records, s.to, err
		})(yield)
	}
}

// names is one list of a [Filter]. The zero value lets everything through.
type names struct {
	set    map[string]bool
	stored []string // sorted
}

func newNames(list []string) names {
	if list == nil {
		return names{}
	}
	n := names{set: make(map[string]bool, len(list)), stored: []string{}}
	for _, name := range list {
		// A name that cannot be stored matches nothing, and the server might refuse it.
		if !n.set[name] && (name == "" || ecs.CheckName(name) == nil) {
			n.set[name] = true
			n.stored = append(n.stored, pages.Escape(name))
		}
	}
	slices.Sort(n.stored)
	return n
}

func (n names) all() bool            { return n.set == nil }
func (n names) none() bool           { return n.set != nil && len(n.set) == 0 }
func (n names) has(name string) bool { return n.set == nil || n.set[name] }

// sieve is a [Filter] made ready for use.
type sieve struct{ entities, components, actors names }

func newSieve(filter Filter, actor string) sieve {
	s := sieve{entities: newNames(filter.Entities), components: newNames(filter.Components)}
	if actor != "" {
		s.actors = newNames([]string{actor})
	}
	return s
}

func (s sieve) none() bool { return s.entities.none() || s.components.none() || s.actors.none() }

// byEntity reports whether to go by the index of entities, which for very many costs more than it saves.
func (s sieve) byEntity() bool { return !s.entities.all() && len(s.entities.stored) <= 4096 }

// match is an event that passed a sieve.
type match struct {
	pages.Placed
	version int32
}

// sift returns the events of a span that pass a sieve, in order. When it goes
// by entity it reads at most that many rows, and says whether there may be more.
func (v *view) sift(ctx context.Context, s span, segments []segmentRow, f sieve, most int32) (found []match, more bool, err error) {
	rows, err := v.siftRows(ctx, s, f, most)
	if err != nil || len(rows) >= int(most) {
		return nil, err == nil, err
	}
	for _, row := range rows {
		e := ecs.Event{
			Entity: pages.Unescape(orZero(row.Entity)), Component: pages.Unescape(row.Component),
			Data: ecs.Value(orZero(row.Data)), Actor: pages.Unescape(orZero(row.Actor)),
		}
		if f.entities.has(e.Entity) {
			found = append(found, match{pages.Placed{Event: e, Tick: row.Tick, Seq: int(row.Seq)}, row.Version})
		}
	}
	err = v.scanSegments(ctx, s.source, segments, f.entities.stored, func(segment segmentRow, block pages.Block) {
		if !f.entities.has(block.Entity) {
			return
		}
		for e := range block.Events(rangeOf(segment)) {
			if s.from <= e.Tick && e.Tick <= s.to && f.components.has(e.Component) && f.actors.has(e.Actor) {
				found = append(found, match{*e, segment.Version})
			}
		}
	})
	slices.SortFunc(found, func(a, b match) int { return cmp.Or(cmp.Compare(a.Tick, b.Tick), a.Seq-b.Seq) })
	return found, false, err
}

func (v *view) siftRows(ctx context.Context, s span, f sieve, most int32) ([]dbsqlc.FilterEventsRow, error) {
	var actor *string
	if !f.actors.all() {
		actor = &f.actors.stored[0]
	}
	if !f.byEntity() {
		return v.q.FilterEvents(ctx, dbsqlc.FilterEventsParams{
			Family: v.family, World: s.source, FromTick: s.from, ToTick: s.to, Components: f.components.stored, Actor: actor,
		})
	}
	found, err := v.q.EntityEvents(ctx, dbsqlc.EntityEventsParams{
		Family: v.family, World: s.source, FromTick: s.from, ToTick: s.to,
		Entities: f.entities.stored, Components: f.components.stored, Actor: actor, Most: most,
	})
	rows := make([]dbsqlc.FilterEventsRow, len(found))
	for i, row := range found {
		rows[i] = dbsqlc.FilterEventsRow(row)
	}
	return rows, err
}

// historySearch takes the steps of [Log.History]. Nothing tells beforehand how
// many events an entity has in a range, so it looks through a window of ticks
// that widens while little is found and narrows when there is too much.
type historySearch struct {
	sieve
	window int64
}

func (h *historySearch) next(ctx context.Context, v *view, from, to int64) (span, []match, error) {
	if h.none() {
		return span{to: to}, nil, nil
	}
	if !h.byEntity() || len(h.entities.stored) > fewEntities {
		s, segments, err := v.nextSpan(ctx, from, to)
		if err != nil {
			return s, nil, err
		}
		found, _, err := v.sift(ctx, s, segments, h.sieve, math.MaxInt32)
		return s, found, err
	}

	const mostRows = 8192
	mostSegments := int32(2 * fewEntities / len(h.entities.stored))
	for {
		s := v.spansOf(from, to)[0]
		s.to = s.from + min(s.to-s.from, h.window)
		segments, err := v.listSegments(ctx, s, mostSegments)
		if err != nil {
			return s, nil, err
		}
		if len(segments) == int(mostSegments) {
			s.to = min(s.to, segments[len(segments)-1].ToTick)
		}
		most := int32(mostRows)
		if s.from == s.to {
			most = math.MaxInt32
		}
		found, more, err := v.sift(ctx, s, segments, h.sieve, most)
		if !more {
			if len(found) < mostRows/4 && h.window < math.MaxInt64/8 {
				h.window = 4*h.window + 1
			}
			return s, found, err
		}
		h.window = (s.to - s.from) / 4
	}
}

func (v *view) withTimes(ctx context.Context, source int32, found []match) ([]HistoryEvent, error) {
	if len(found) == 0 {
		return nil, nil
	}
	ticks := make([]int64, len(found))
	for i := range found {
		ticks[i] = found[i].Tick
	}
	rows, err := v.q.CommitTimes(ctx, v.family, source, slices.Compact(ticks))
	if err != nil {
		return nil, err
	}
	times := make(map[int64]time.Time, len(rows))
	for _, row := range rows {
		times[row.Tick] = row.Time.UTC()
	}
	records := make([]HistoryEvent, len(found))
	for i, m := range found {
		at, ok := times[m.Tick]
		if !ok {
			return nil, damagef(m.Tick, "there are events but no commit")
		}
		records[i] = HistoryEvent{Tick: ecs.Tick(m.Tick), Time: at, Version: int(m.version), Event: m.Event}
	}
	return records, nil
}
