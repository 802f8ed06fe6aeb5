package bench

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

// BenchmarkErase takes one entity after another out of a compacted world.
func BenchmarkErase(b *testing.B) {
	ctx, store := b.Context(), connect(b, database(b))
	log := fill(ctx, store, "w", eventstore.WriterConfig{Packed: true}, newWorkload(standardEntities, standardChanges), scaled(10_000, 1500))
	must(log.Compact(ctx, ecs.Head()))
	id := 100
	erase := func() {
		id++
		if results := must(recorder.Erase(ctx, store, "w", recorder.EraseOptions{Entities: []string{strconv.Itoa(id)}})); results[0].Events == 0 {
			b.Fatal("it erased nothing")
		}
	}
	verify := func() {
		if report := must(log.Verify(ctx, eventstore.VerifyOptions{})); len(report.Problems) > 0 {
			b.Fatal(report.Problems)
		}
	}
	times := medians(3, erase, runtime.GC, verify, runtime.GC)
	atMost("erasing one entity from compacted events ÷ verify", ratio(times[0], times[2]), 0.2, "%s, %s", ms(times[0]), ms(times[2]))
}
