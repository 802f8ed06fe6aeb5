package bench

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/savefile"
)

func loader(ctx context.Context, log *eventstore.Log, tick ecs.Tick) func() {
	return func() { must(log.State(ctx, ecs.AtTick(tick), eventstore.Filter{})) }
}

// lastSnapshot returns the tick of a root world's last snapshot up to a tick. The tick before it is the worst placed.
func lastSnapshot(ctx context.Context, store *eventstore.Store, world string, upTo int) (tick ecs.Tick) {
	check(store.Pool().QueryRow(ctx, `SELECT max(tick) FROM worldstore.snapshot JOIN worldstore.directory USING (family, world)
		WHERE name = $1 AND tick <= $2`, world, upTo).Scan(&tick))
	return tick
}

// querier reads every row of a query to the client, undecoded.
func querier(ctx context.Context, store *eventstore.Store, sql string, args ...any) func() {
	return func() {
		rows := must(store.Pool().Query(ctx, sql, args...))
		defer rows.Close()
		n := 0
		for rows.Next() {
			n++
		}
		if check(rows.Err()); n == 0 {
			panic("no rows from " + sql)
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	ctx, store := b.Context(), longWorld(b)
	long := must(store.Log(ctx, "long"))
	logBytes, snapshotBytes := diskBytes(ctx, store, "event", "commit"), diskBytes(ctx, store, "snapshot", "snapshot_page", "shared_page")
	events := float64(must(long.Info(ctx)).Events)
	atMost("snapshots ÷ log, in bytes", snapshotBytes/logBytes, 0.3, "%.1f and %.1f bytes an event", snapshotBytes/events, logBytes/events)

	short := fill(ctx, store, "short", eventstore.WriterConfig{}, newWorkload(standardEntities, standardChanges), longTicks()/10)
	defer func() { check(short.Drop(ctx, eventstore.DropOptions{})) }()
	best, shortWorst := lastSnapshot(ctx, store, "long", longTicks()), lastSnapshot(ctx, store, "short", longTicks())-1
	times := medians(31, loader(ctx, long, best), loader(ctx, long, best-1), loader(ctx, short, shortWorst))
	atMost("load the worst-placed tick ÷ a snapshot's tick", ratio(times[1], times[0]), 4, "%s, %s", ms(times[1]), ms(times[0]))
	atMost("that load ÷ the same with a tenth of the history", ratio(times[1], times[2]), 1.3, "%s, %s", ms(times[1]), ms(times[2]))

	replay := timed(func() {
		var state ecs.State
		for commit, err := range long.Commits(ctx, 0, best-1) {
			state.Apply(must(commit, err))
		}
	})
	atLeast("replay 10 million events ÷ that load", ratio(replay, times[1]), 150, "%s, %s", ms(replay), ms(times[1]))

	must(store.Pool().Exec(ctx, fmt.Sprintf("CREATE TABLE plain_state AS SELECT * FROM worldstore.state_at('long', %d)", best-1)))
	must(store.Pool().Exec(ctx, "VACUUM ANALYZE plain_state"))
	const stateAt = "SELECT * FROM worldstore.state_at('long', $1)"
	times = medians(21, querier(ctx, store, "SELECT * FROM plain_state"), querier(ctx, store, stateAt, best), querier(ctx, store, stateAt, best-1))
	atMost("`state_at` at a snapshot's tick ÷ a plain table", ratio(times[1], times[0]), 3, "%s, %s", ms(times[1]), ms(times[0]))
	atMost("`state_at` at the worst-placed tick ÷ a plain table", ratio(times[2], times[0]), 3, "%s, %s", ms(times[2]), ms(times[0]))
	must(store.Pool().Exec(ctx, "DROP TABLE plain_state"))
}

func BenchmarkFork(b *testing.B) {
	ctx, store := b.Context(), longWorld(b)
	tiny := fill(ctx, store, "tiny", eventstore.WriterConfig{}, newWorkload(1000, 1000), 8)
	forks := 0
	forker := func(log *eventstore.Log) func() {
		return func() { forks++; must(log.Fork(ctx, fmt.Sprint("fork", forks), ecs.BeforeHead(1))) }
	}
	times := medians(51, forker(must(store.Log(ctx, "long"))), forker(tiny))
	atMost("fork 10 million events ÷ 10,000", ratio(times[0], times[1]), 1.2, "%s, %s; the target is equality, within noise", ms(times[0]), ms(times[1]))
}

func BenchmarkCompacted(b *testing.B) {
	ctx, ticks := b.Context(), scaled(2000, 300)
	var stores [2]*eventstore.Store
	var logs [2]*eventstore.Log
	for i := range stores {
		stores[i] = connect(b, database(b))
		logs[i] = fill(ctx, stores[i], "w", eventstore.WriterConfig{}, newWorkload(standardEntities, standardChanges), ticks)
	}
	rows, packed := stores[0], stores[1]
	must(logs[1].Compact(ctx, ecs.Head()))
	events, all := float64(must(logs[1].Info(ctx)).Events), allBytes(ctx, packed)
	atMost("compacted history, in bytes an event", all/events, 16, "%.1f of them snapshots", diskBytes(ctx, packed, "snapshot", "snapshot_page", "shared_page")/events)

	times := medians(21,
		loader(ctx, logs[0], lastSnapshot(ctx, rows, "w", ticks*3/4)-1), loader(ctx, logs[1], lastSnapshot(ctx, packed, "w", ticks*3/4)-1))
	atMost("load compacted ÷ rows, both worst placed", ratio(times[1], times[0]), 2, "%s, %s", ms(times[1]), ms(times[0]))

	entity := 0
	historian := func(store *eventstore.Store) func() {
		return func() {
			entity += 37
			querier(ctx, store, "SELECT * FROM worldstore.history('w', $1)", fmt.Sprint(entity))()
		}
	}
	times = medians(101, historian(rows), historian(packed))
	atMost("`history()` compacted ÷ rows", ratio(times[1], times[0]), 5, "%s, %s", ms(times[1]), ms(times[0]))
}

func BenchmarkMillionEntities(b *testing.B) {
	ctx, store := b.Context(), connect(b, database(b))
	entities := scaled(1_000_000, 50_000)
	large := fill(ctx, store, "large", eventstore.WriterConfig{Packed: true}, newWorkload(entities, 0), 1)
	small := fill(ctx, store, "small", eventstore.WriterConfig{Packed: true}, newWorkload(entities/10, 0), 1)
	for _, log := range []*eventstore.Log{large, small} {
		_, _, err := log.Snapshot(ctx)
		check(err)
	}
	times := medians(7, loader(ctx, large, 0), runtime.GC, loader(ctx, small, 0), runtime.GC)
	atMost("load a million entities ÷ 100,000", ratio(times[0], times[2]), 12, "%s, %s", ms(times[0]), ms(times[2]))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	state := must(large.State(ctx, ecs.Head(), eventstore.Filter{}))
	runtime.ReadMemStats(&after)
	allocated, text := float64(after.TotalAlloc-before.TotalAlloc), float64(len(savefile.AppendLine(nil, ecs.Line{Frame: state})))
	atMost("bytes allocated by that load ÷ the world's JSON", allocated/text, 4, "%.0f MB, %.0f MB", allocated/1e6, text/1e6)
}
