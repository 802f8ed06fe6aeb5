package bench

import (
	"runtime"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

// BenchmarkFind scans to the end for what never happens. Decoding a frame for each tick would cost many times a play.
func BenchmarkFind(b *testing.B) {
	ctx, store := b.Context(), connect(b, database(b))
	fill(ctx, store, "w", eventstore.WriterConfig{}, newWorkload(scaled(20_000, 5_000), standardChanges), scaled(1000, 100))
	scan := func(chosen ecs.Selection) func() {
		return func() {
			_, found, err := projection.Find(ctx, store, "w", projection.FindOptions{When: ".entities.nobody", Options: projection.Options{Selection: chosen}})
			if check(err); found {
				b.Fatal("it found nobody")
			}
		}
	}
	play := func() {
		for _, err := range projection.Play(ctx, store, "w", projection.PlayOptions{}) {
			check(err)
		}
	}
	times := medians(3, scan(ecs.Selection{}), runtime.GC, play, runtime.GC, scan(ecs.Selection{Entities: []string{"1"}}))
	atMost("find over a whole world ÷ playing it", ratio(times[0], times[2]), 10, "%s, %s", ms(times[0]), ms(times[2]))
	atLeast("find over a whole world ÷ over one entity", ratio(times[0], times[4]), 5, "%s, %s", ms(times[0]), ms(times[4]))
}
