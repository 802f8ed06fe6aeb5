package recorder

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
)

// BenchmarkSetQueue plays at 60 Hz, and alternates between ticks whose calls of
// Set are queued and ticks whose calls are made at once.
func BenchmarkSetQueue(b *testing.B) {
	const entities, changes = 10_000, 1_000
	cfg, _ := Config{}.withDefaults(slog.Default())
	r := newRecorder(nil, "bench", cfg)
	r.startAt(&ecs.State{Tick: noTick, Version: 1}, 0)
	r.startSending(discard)
	defer r.Close(b.Context())
	var tables [3]*table[int, [2]float64]
	for i, name := range []string{"A", "B", "C"} {
		c, err := Track[int, [2]float64](r, name)
		if err == nil {
			tables[i], err = c.table, c.Sync(slices.All(make([][2]float64, entities)))
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	var costs [2][]time.Duration
	for tick := 0; b.Loop(); tick++ {
		time.Sleep(time.Second / 60)
		start := time.Now()
		for i := range changes {
			slot := (i*len(tables)*entities)/changes + rand.IntN(len(tables)*entities/changes)
			if t, value := tables[slot%3], [2]float64{float64(tick)}; tick%2 == 0 {
				_ = t.set(slot/3, value, "")
			} else {
				_ = t.setNow(slot/3, value, "")
			}
		}
		r.runQueuedSets()
		costs[tick%2] = append(costs[tick%2], time.Since(start))
		if err := r.Commit(b.Context(), r.NextTick()); err != nil {
			b.Fatal(err)
		}
	}
	median := func(costs []time.Duration) float64 { return float64(slices.Sorted(slices.Values(costs))[len(costs)/2]) }
	b.ReportMetric(median(costs[0]), "queued-ns/tick")
	b.ReportMetric(median(costs[1]), "plain-ns/tick")
	b.ReportMetric(median(costs[1])/median(costs[0]), "plain/queued")
}
