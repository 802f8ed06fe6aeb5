package bench

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// BenchmarkSharedSnapshot changes every value of a hundredth of the entities, in five ranges of ids.
func BenchmarkSharedSnapshot(b *testing.B) {
	ctx, store, entities := b.Context(), connect(b, database(b)), scaled(1_000_000, 200_000)
	w := must(store.OpenWriter(ctx, "w", eventstore.WriterConfig{Create: true, Packed: true, SnapshotShare: -1}))
	snapshot := func(tick ecs.Tick, changes func(id int) bool) (bytes float64) {
		commit := ecs.Commit{Tick: tick}
		for id := range entities {
			for i := 0; i < 2 && changes(id); i++ {
				value := fmt.Sprintf(`{"x":%d.25,"y":%d.5}`, (id*7919+int(tick))%1000, (id*104729+i)%997)
				commit.Events = append(commit.Events, ecs.Event{Entity: strconv.Itoa(id), Component: standardComponents[i], Data: ecs.Value(value)})
			}
		}
		check(w.Append(ctx, []eventstore.Entry{{Commit: commit}}))
		before := diskBytes(ctx, store, "snapshot", "snapshot_page", "shared_page")
		_, _, err := w.Log().Snapshot(ctx)
		check(err)
		return diskBytes(ctx, store, "snapshot", "snapshot_page", "shared_page") - before
	}
	whole := snapshot(0, func(int) bool { return true })
	part := snapshot(1, func(id int) bool { return (id+entities/10)%(entities/5) < entities/500 })
	check(w.Close(ctx))
	atMost("bytes written by a snapshot when 1% of a million entities has changed ÷ a whole snapshot", part/whole, 0.1, "%.3g MB, %.3g MB", part/1e6, whole/1e6)
}
