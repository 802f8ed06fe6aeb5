package bench

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

var soak = flag.Duration("soak", 10*time.Minute, "how long BenchmarkSoak records; the policy's ages scale with it")

func retain(ctx context.Context, store *eventstore.Store, pattern, tiers string, compactAfter time.Duration) {
	must(store.SetPolicy(ctx, eventstore.Policy{Pattern: pattern, Tiers: must(eventstore.ParseTiers(tiers)), CompactAfter: compactAfter}))
}

func maintainOnce(ctx context.Context, store *eventstore.Store) {
	for report, err := range store.Maintain(ctx, eventstore.MaintainOptions{}) {
		check(must(report, err).Err)
	}
}

// BenchmarkSoak records two worlds at once, each on a server of its own, under a policy that ends at a fifth of the run.
func BenchmarkSoak(b *testing.B) {
	length := *soak
	if testing.Short() {
		length = min(length, time.Minute)
	}
	unit := length.Milliseconds() / 600
	tiers := fmt.Sprintf("all:%dms,%dms:%dms,%dms:%dms", 20*unit, unit, 60*unit, 10*unit, 120*unit)
	var runs sync.WaitGroup
	var rows sync.Mutex
	for _, way := range []struct {
		name    string
		packed  bool
		changes int
	}{{"packed", true, standardChanges}, {"rows", false, 300}} {
		ctx := b.Context()
		store := connect(b, pgtest.NewServer(b, pgtest.ServerConfig{Fsync: true, Settings: map[string]string{"autovacuum_naptime": "1s", "max_wal_size": "2GB"}}).URL())
		g := newLiveGame(b, store, "live", standardEntities, recorder.Config{Packed: way.packed})
		g.changed = g.changed[:way.changes]
		retain(ctx, store, "live", tiers, time.Duration(5*unit)*time.Millisecond)
		runs.Go(func() {
			defer store.StartMaintainer(ctx)()
			began, sizes := time.Now(), make(chan []float64, 1)
			go func() {
				var tenths []float64
				for i := range time.Duration(10) {
					time.Sleep(time.Until(began.Add((i + 1) * length / 10)))
					var bytes float64
					check(store.Pool().QueryRow(ctx, `SELECT sum(pg_total_relation_size(oid)) FROM pg_class
						WHERE relnamespace = 'worldstore'::regnamespace AND relkind = 'r'`).Scan(&bytes))
					tenths = append(tenths, bytes/1e6)
				}
				sizes <- tenths
			}()
			var behind ecs.Tick
			played := len(g.play(g.setChanged, func(int) bool {
				stats := g.rec.Stats()
				behind = max(behind, stats.Head-stats.Durable)
				return time.Since(began) < length
			}))
			g.close()
			tenths := <-sizes
			rows.Lock()
			defer rows.Unlock()
			atMost("soak, "+way.name+": growth of the files in the second half, %", 100*(tenths[9]/tenths[4]-1), 10, "%v under %s; MB at each tenth: %.0f", length, tiers, tenths)
			atLeast("soak, "+way.name+": ticks a second", float64(played)/length.Seconds(), tickRate-0.5, "%d ticks", played)
			atMost("soak, "+way.name+": most that the durable tick was behind, s", float64(behind)/tickRate, 2, "%d ticks", behind)
		})
	}
	runs.Wait()
}

// dated gives entries the times of a game at 60 Hz that ended two hours ago.
func dated(entries []eventstore.Entry) []eventstore.Entry {
	for i := range entries {
		entries[i].Time = time.Now().Truncate(time.Hour).Add(-2*time.Hour - time.Duration(len(entries)-i)*time.Second/tickRate)
	}
	return entries
}

func BenchmarkMaintenance(b *testing.B) {
	ctx, store := b.Context(), connect(b, database(b))
	entries := dated(newWorkload(standardEntities, standardChanges).entries(scaled(2000, 300)))
	events := countEvents(entries)
	for _, way := range [][2]string{{"compacting", "all:forever"}, {"thinning", "all:1m,10s:forever"}, {"pruning", "all:1m"}} {
		appending := timed(func() { appendAll(ctx, store, way[0], eventstore.WriterConfig{}, entries, 200) })
		retain(ctx, store, way[0], way[1], 0)
		maintaining := timed(func() { maintainOnce(ctx, store) })
		atLeast("maintenance ÷ append as rows, "+way[0], ratio(appending, maintaining), 2, "%s, %s", rate(events, maintaining), rate(events, appending))
	}
}

// peakHeap returns how long work takes, and the most that it adds to the live heap.
func peakHeap(work func()) (took time.Duration, peak float64) {
	live := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before, done := live(), make(chan time.Duration)
	go func() { done <- timed(work) }()
	for {
		select {
		case took = <-done:
			return took, max(peak, 1<<20)
		case <-time.After(100 * time.Millisecond):
			peak = max(peak, live()-before)
		}
	}
}

func BenchmarkMaintenanceAtScale(b *testing.B) {
	ctx := b.Context()
	for _, grows := range []string{"history", "worlds"} {
		var busy, idle [2]time.Duration
		var heap [2]float64
		for i, times := range []int{1, 10} {
			store := connect(b, database(b))
			worlds, entities, changes, ticks := 1, standardEntities, standardChanges, times*scaled(1000, 30)
			if grows == "worlds" {
				worlds, entities, changes, ticks = times*scaled(20, 2), 100, 10, 200
			}
			for w := range worlds {
				appendAll(ctx, store, fmt.Sprint("w", w), eventstore.WriterConfig{Packed: true}, dated(newWorkload(entities, changes).entries(ticks)), 200)
			}
			retain(ctx, store, "*", "all:1m,1s:forever", 0)
			busy[i], heap[i] = peakHeap(func() { maintainOnce(ctx, store) })
			idle[i] = medians(5, func() { maintainOnce(ctx, store) })[0]
		}
		work := "maintenance with ten times the " + grows
		atMost(work+": time", ratio(busy[1], busy[0]), 12, "%s, %s", ms(busy[1]), ms(busy[0]))
		atMost(work+": live heap", heap[1]/heap[0], 2, "%.0f MB, %.0f MB", heap[1]/1e6, heap[0]/1e6)
		atMost(work+": a pass with nothing to do", ratio(idle[1], idle[0]), map[string]float64{"history": 2, "worlds": 12}[grows], "%s, %s", ms(idle[1]), ms(idle[0]))
	}
}

// BenchmarkDiskBudget gives the sizes of docs/operations.md: the standard world in full, and a state of it.
func BenchmarkDiskBudget(b *testing.B) {
	ctx, store, ticks := b.Context(), connect(b, database(b)), scaled(3000, 1500)
	log := fill(ctx, store, "w", eventstore.WriterConfig{Packed: true}, newWorkload(standardEntities, standardChanges), ticks+1)
	packed := must(log.Info(ctx)).Bytes
	must(log.Compact(ctx, ecs.Head()))
	compacted := must(log.Info(ctx)).Bytes
	// In 150 ticks nearly every value changes, as it does in a minute or an hour.
	must(log.Thin(ctx, ecs.Head(), eventstore.ThinOptions{Every: eventstore.Step{Ticks: 150}}))
	b.ReportMetric(float64(packed)/float64(ticks), "B/packed-tick")
	b.ReportMetric(float64(compacted)/float64(ticks), "B/compacted-tick")
	b.ReportMetric(float64(must(log.Info(ctx)).Bytes)/float64(ticks/150+1), "B/thinned-state")
}
