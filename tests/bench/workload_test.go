package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

// The standard world: 10,000 entities of three components, 1,000 changes a tick.
const (
	standardEntities = 10_000
	standardChanges  = 1_000
)

var standardComponents = [3]string{"Position", "Velocity", "Target"}

// workload makes the commits of a world. The first fills it; each later one
// gives distinct, randomly chosen components a random value of about 23 bytes,
// such as {"x":123.45,"y":678.9}. The same arguments give the same commits.
type workload struct {
	random  *rand.Rand
	ids     []string
	slots   []int32 // every (entity, component), shuffled as they are drawn
	changes int
	tick    ecs.Tick
}

func newWorkload(entities, changes int) *workload {
	w := &workload{random: rand.New(rand.NewPCG(1, 2)), changes: changes, ids: make([]string, entities), slots: make([]int32, 3*entities)}
	for i := range w.ids {
		w.ids[i] = strconv.Itoa(i + 1)
	}
	for i := range w.slots {
		w.slots[i] = int32(i)
	}
	return w
}

func (w *workload) next() ecs.Commit {
	n := len(w.slots)
	if w.tick > 0 {
		n = w.changes
		for i := range n {
			j := i + w.random.IntN(len(w.slots)-i)
			w.slots[i], w.slots[j] = w.slots[j], w.slots[i]
		}
	}
	commit := ecs.Commit{Tick: w.tick, Events: make([]ecs.Event, n)}
	for i, slot := range w.slots[:n] {
		value := strconv.AppendFloat(append(make([]byte, 0, 24), `{"x":`...), float64(w.random.IntN(100_000))/100, 'f', -1, 64)
		value = strconv.AppendFloat(append(value, `,"y":`...), float64(w.random.IntN(100_000))/100, 'f', -1, 64)
		commit.Events[i] = ecs.Event{Entity: w.ids[slot/3], Component: standardComponents[slot%3], Data: ecs.Value(append(value, '}'))}
	}
	w.tick++
	return commit
}

// entries returns the next commits, ready to append.
func (w *workload) entries(ticks int) []eventstore.Entry {
	entries := make([]eventstore.Entry, ticks)
	for i := range entries {
		entries[i].Commit = w.next()
	}
	return entries
}

// fill records that many ticks of a workload, and lets PostgreSQL tidy up as it would in time.
func fill(ctx context.Context, store *eventstore.Store, name string, config eventstore.WriterConfig, load *workload, ticks int) *eventstore.Log {
	config.Create = true
	w := must(store.OpenWriter(ctx, name, config))
	for left := ticks; left > 0; left -= 200 {
		check(w.Append(ctx, load.entries(min(left, 200))))
	}
	check(w.Close(ctx))
	must(store.Pool().Exec(ctx, "VACUUM ANALYZE"))
	return w.Log()
}

// longTicks of the standard world make 10 million events.
func longTicks() int { return scaled(10_000, 300) }

// longWorld returns a store in which the world "long" is longTicks of the
// standard world, as rows. It is made once and shared, so change only forks of it.
func longWorld(b *testing.B) *eventstore.Store {
	b.Helper()
	return sharedLongWorld()
}

var sharedLongWorld = sync.OnceValue(func() *eventstore.Store {
	ctx := context.Background()
	url, drop := pgtest.Example()
	store := must(eventstore.Open(ctx, url))
	atExit = append(atExit, drop, store.Close)
	fill(ctx, store, "long", eventstore.WriterConfig{}, newWorkload(standardEntities, standardChanges), longTicks())
	return store
})

// diskBytes returns the size of some of the store's tables, with their indexes and TOAST.
func diskBytes(ctx context.Context, store *eventstore.Store, tables ...string) (total float64) {
	for _, name := range tables {
		var bytes int64
		check(store.Pool().QueryRow(ctx, fmt.Sprintf("SELECT pg_total_relation_size('worldstore.%s')", name)).Scan(&bytes))
		total += float64(bytes)
	}
	return total
}
