package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

// bothFormats returns an empty store of format 1, and one of format 2 on the same server.
func bothFormats(b *testing.B) [2]*eventstore.Store {
	return [2]*eventstore.Store{connect(b, pgtest.Format1(b)), connect(b, pgtest.New(b))}
}

// BenchmarkSQL reads a million compacted events: the standard world, with a
// score that changes every tick, and 32 events each of a rare component and a rare actor.
func BenchmarkSQL(b *testing.B) {
	ctx, ticks := b.Context(), scaled(1000, 320)
	entries := newWorkload(standardEntities, standardChanges).entries(ticks)
	for tick := range entries {
		e := &entries[tick]
		e.Time = time.Unix(1e9, int64(tick)*1e9/60)
		e.Events = append(e.Events, ecs.Event{Entity: fmt.Sprint("team", tick%4), Component: "Score", Data: ecs.Value(fmt.Sprint(tick))})
		if tick%(ticks/32) == 1 {
			e.Events[0].Actor = "mallory"
			e.Events = append(e.Events, ecs.Event{Entity: e.Events[1].Entity, Component: "Crown", Data: "{}"})
		}
	}
	stores := bothFormats(b)
	var loads, scans, histories []func()
	for _, store := range stores {
		appendAll(ctx, store, "w", eventstore.WriterConfig{Packed: true}, entries, 200)
		log := must(store.Log(ctx, "w"))
		must(log.Compact(ctx, ecs.Head()))
		must(store.Pool().Exec(ctx, "VACUUM ANALYZE"))
		loads = append(loads, loader(ctx, log, lastSnapshot(ctx, store, "w", ticks-2)-1))
		scans = append(scans, querier(ctx, store, "SELECT * FROM worldstore.events WHERE world = 'w'"))
		entity := 0
		histories = append(histories, func() {
			entity += 37
			querier(ctx, store, "SELECT * FROM worldstore.history('w', $1)", fmt.Sprint(entity))()
		})
	}
	compare := func(work string, target float64, times []time.Duration) {
		atMost(work+" ÷ format 1", ratio(times[1], times[0]), target, "%s, %s", ms(times[1]), ms(times[0]))
	}
	scan := medians(3, scans...)
	compare("a full scan in SQL", 1.7, scan)
	compare("the worst load", 1, medians(21, loads...))
	compare("`history()`", 2, medians(101, histories...))

	store, middle := stores[1], entries[ticks/2].Time
	for _, part := range []struct {
		work, from string
		args       []any
	}{
		{"a rare component in `events`", "events WHERE world = 'w' AND component = 'Crown'", nil},
		{"a rare component by `changes`", "changes('w', 'Crown')", nil},
		{"a rare actor by `changes`", "changes('w', actor => 'mallory')", nil},
		{"five ticks' time by `changes`", "changes('w', since => $1, until => $2)", []any{middle, middle.Add(70 * time.Millisecond)}},
		{"`changes` with `LIMIT 10`", "changes('w') LIMIT 10", nil},
		{"`events_between` with `LIMIT 10`", "events_between('w', NULL, NULL) LIMIT 10", nil},
	} {
		took := medians(7, querier(ctx, store, "SELECT * FROM worldstore."+part.from, part.args...))[0]
		atMost(part.work+" ÷ a full scan", ratio(took, scan[1]), 0.05, "%s, %s", ms(took), ms(scan[1]))
	}

	step := ticks / 100
	series := medians(7, querier(ctx, store, "SELECT * FROM worldstore.series('w', 'Score', $1, 0, $2)", step, 99*step))[0]
	states := timed(func() {
		for i := range 100 {
			querier(ctx, store, "SELECT * FROM worldstore.state_at('w', $1) WHERE component = 'Score'", i*step)()
		}
	})
	atMost("100 samples of a small component by `series` ÷ by `state_at`", ratio(series, states), 0.05, "%s, %s", ms(series), ms(states))
}
