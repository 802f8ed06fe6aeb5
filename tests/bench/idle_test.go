package bench

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// BenchmarkEmptyTicks is an idle world at 60 ticks a second, whose clock is read up to 4 ms late.
func BenchmarkEmptyTicks(b *testing.B) {
	ctx, random := b.Context(), rand.New(rand.NewPCG(1, 2))
	entries := make([]eventstore.Entry, scaled(200_000, 50_000))
	for tick := range entries {
		entries[tick].Tick, entries[tick].Time = ecs.Tick(tick), time.Unix(1e9, int64(tick)*1e9/60+random.Int64N(4e6))
	}
	entries[0].Events = []ecs.Event{{Entity: "1", Component: "Gold", Data: "1"}}
	atMost("bytes of an empty tick, compacted", compactedBytes(b, entries, 1)/float64(len(entries)), 16, "with indexes and TOAST")

	var loads []func()
	for _, store := range bothFormats(b) {
		appendAll(ctx, store, "w", eventstore.WriterConfig{}, entries, 2000)
		log := must(store.Log(ctx, "w"))
		must(log.Compact(ctx, ecs.Head()))
		loads = append(loads, func() {
			for tick := len(entries) / 2; tick < len(entries); tick += len(entries) / 40 {
				must(log.State(ctx, ecs.AtTime(entries[tick].Time), eventstore.Filter{}))
			}
		})
	}
	took := medians(5, loads...)
	atMost("20 loads by time among them ÷ format 1", ratio(took[1], took[0]), 1, "%s and %s", ms(took[1]), ms(took[0]))

	for tick := range entries {
		entries[tick].Digest = random.Uint64()
	}
	atMost("bytes of an imported one, with its digest", compactedBytes(b, entries, 1)/float64(len(entries)), 16, "likewise")
}
