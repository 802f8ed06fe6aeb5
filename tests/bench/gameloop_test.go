package bench

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

const tickRate = 60

type vector struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

// liveGame is the standard world as a Go engine holds it, an array for each component, with its recorder.
type liveGame struct {
	ctx     context.Context
	rec     *recorder.Recorder
	random  *rand.Rand
	columns [3][]vector
	handles [3]*recorder.Component[int, vector]
	changed []int // of the latest tick, as 3*entity + component
}

// newLiveGame returns a game that has resumed a stored world of that many entities.
func newLiveGame(b *testing.B, store *eventstore.Store, name string, entities int, config recorder.Config) *liveGame {
	b.Helper()
	g := &liveGame{ctx: b.Context(), random: rand.New(rand.NewPCG(1, 2)), changed: make([]int, standardChanges)}
	for c := range g.columns {
		g.columns[c] = make([]vector, entities)
		for id := range entities {
			g.columns[c][id] = g.vector()
		}
	}
	track := func(rec *recorder.Recorder, err error) {
		g.rec = must(rec, err)
		for c, component := range standardComponents {
			g.handles[c] = must(recorder.Track[int, vector](rec, component))
		}
	}
	track(recorder.Open(g.ctx, store, name, recorder.Config{}))
	for c, handle := range g.handles { // Sync would remove what the world has already
		for id, value := range g.columns[c] {
			check(handle.Set(id, value))
		}
	}
	check(g.rec.Commit(g.ctx, g.rec.NextTick()))
	g.close() // which waits for the first snapshot
	track(g.rec.Reopen(g.ctx, config))
	runtime.GC()
	return g
}

func (g *liveGame) close() { check(g.rec.Close(g.ctx)) }

func (g *liveGame) vector() vector {
	return vector{float64(g.random.IntN(100_000)) / 100, float64(g.random.IntN(100_000)) / 100}
}

// step changes one value, at random, in each of 1,000 equal stretches of the world.
func (g *liveGame) step() {
	stretch := 3 * len(g.columns[0]) / len(g.changed)
	for i := range g.changed {
		slot := i*stretch + g.random.IntN(stretch)
		g.changed[i], g.columns[slot%3][slot/3] = slot, g.vector()
	}
}

// setChanged records a tick as an engine does that tracks its own changes.
func (g *liveGame) setChanged() {
	for _, slot := range g.changed {
		check(g.handles[slot%3].Set(slot/3, g.columns[slot%3][slot/3]))
	}
	check(g.rec.Commit(g.ctx, g.rec.NextTick()))
}

// syncAll records a tick as an engine does that cannot.
func (g *liveGame) syncAll() {
	for c, handle := range g.handles {
		check(handle.Sync(slices.All(g.columns[c])))
	}
	check(g.rec.Commit(g.ctx, g.rec.NextTick()))
}

// play runs at 60 Hz for as long as more says so, and returns what record cost at each tick.
func (g *liveGame) play(record func(), more func(played int) bool) (costs []time.Duration) {
	for start := time.Now(); more(len(costs)); {
		time.Sleep(time.Until(start.Add(time.Duration(len(costs)) * time.Second / tickRate)))
		g.step()
		costs = append(costs, timed(record))
	}
	return costs
}

func forTicks(n int) func(int) bool { return func(played int) bool { return played < n } }

func percentile[T time.Duration | uint64](samples []T, p int) T {
	return slices.Sorted(slices.Values(samples))[(len(samples)-1)*p/100]
}

func BenchmarkGameThread(b *testing.B) {
	store := connect(b, database(b))
	for _, way := range []struct {
		name   string
		record func(*liveGame)
		target float64
	}{{"Set", (*liveGame).setChanged, 15}, {"Sync", (*liveGame).syncAll, 10}} {
		g := newLiveGame(b, store, way.name, standardEntities, recorder.Config{})
		marshal := medians(51, func() { must(json.Marshal(&g.columns)) })[0]
		costs := g.play(func() { way.record(g) }, forTicks(scaled(30*tickRate, 2*tickRate)))
		g.close()
		worst := percentile(costs, 99)
		atLeast("json.Marshal of the world ÷ game thread's p99 with "+way.name, ratio(marshal, worst), way.target,
			"%s, %s (median %s)", ms(marshal), ms(worst), ms(percentile(costs, 50)))
	}
}

func BenchmarkUnchangedValues(b *testing.B) {
	g := newLiveGame(b, connect(b, database(b)), "still", standardEntities, recorder.Config{})
	defer g.close()
	handle, values := g.handles[0], slices.All(g.columns[0])
	bySet := testing.AllocsPerRun(100, func() {
		for id, value := range g.columns[0] {
			check(handle.Set(id, value))
		}
	})
	bySync := testing.AllocsPerRun(100, func() { check(handle.Sync(values)) })
	atMost("allocations for 10,000 unchanged structs", bySet+bySync, 0, "%.0f with Set, %.0f with Sync", bySet, bySync)
}

// BenchmarkTicksDuringSnapshot asks for its snapshots, so as to know when they are under way.
// That is more work than the writer's own, which need not load the state first.
func BenchmarkTicksDuringSnapshot(b *testing.B) {
	values := scaled(1_000_000, 90_000)
	g := newLiveGame(b, connect(b, database(b)), "large", (values+2)/3, recorder.Config{SnapshotShare: -1})
	defer g.close()

	var usual, during []time.Duration
	for len(during) < scaled(10*tickRate, tickRate/2) {
		usual = append(usual, g.play(g.setChanged, forTicks(scaled(3*tickRate, tickRate/2)))...)
		done := make(chan error, 1)
		go func() {
			_, _, err := g.rec.Log().Snapshot(g.ctx)
			done <- err
		}()
		during = append(during, g.play(g.setChanged, func(int) bool { return len(done) == 0 })...)
		check(<-done)
	}
	for _, p := range []struct {
		name string
		rank int
	}{{"median", 50}, {"p99", 99}} {
		busy, calm := percentile(during, p.rank), percentile(usual, p.rank)
		atMost("tick during a snapshot of a million values ÷ usual tick, "+p.name, ratio(busy, calm), 2, "%s, %s", ms(busy), ms(calm))
	}
}

// BenchmarkSustainedPlay compares the last quarter of two minutes with the first.
func BenchmarkSustainedPlay(b *testing.B) {
	g := newLiveGame(b, connect(b, database(b)), "sustained", standardEntities, recorder.Config{})
	defer g.close()

	ticks := scaled(120*tickRate, 4*tickRate)
	lags, heaps := make([]time.Duration, 0, ticks), make([]uint64, 0, ticks)
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	took := timed(func() {
		g.play(func() {
			g.syncAll()
			metrics.Read(heap)
			lags, heaps = append(lags, g.rec.Stats().Lag), append(heaps, heap[0].Value.Uint64())
		}, forTicks(ticks))
	})

	hertz, quarter := float64(ticks)/took.Seconds(), ticks/4
	atLeast("tick rate over two minutes ÷ 60 Hz", hertz/tickRate, 0.99, "%.1f Hz; %d commits found the buffer full", hertz, g.rec.Stats().Stalls)
	early, late := percentile(lags[:quarter], 50), percentile(lags[3*quarter:], 50)
	atMost("lag at the end of two minutes ÷ at the start", ratio(late, early), 1.5, "medians %s, %s; worst %s", ms(late), ms(early), ms(slices.Max(lags)))
	before, after := float64(percentile(heaps[:quarter], 50))/1e6, float64(percentile(heaps[3*quarter:], 50))/1e6
	atMost("live heap at the end of two minutes ÷ at the start", after/before, 1.25, "medians %.3g MB, %.3g MB", after, before)
}
