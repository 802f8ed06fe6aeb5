package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

// familySize is a player and the items that are its children.
const familySize = 10

func collectedHeap() float64 {
	runtime.GC()
	runtime.GC() // the first leaves what pools held
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// storePlayers adds players with their items to a world, with ids from first on, and takes a snapshot.
func storePlayers(ctx context.Context, store *eventstore.Store, name string, first, entities int) {
	w := must(store.OpenWriter(ctx, name, eventstore.WriterConfig{Create: true, Packed: true, SnapshotShare: -1}))
	for done := 0; done < entities; {
		commit := ecs.Commit{Tick: w.Head().Tick + 1}
		for end := min(done+50_000, entities); done < end; done++ {
			id := strconv.Itoa(first + done)
			commit.Events = append(commit.Events, ecs.Event{Entity: id, Component: standardComponents[0], Data: ecs.Value(fmt.Sprintf(`{"x":%d,"y":0.5}`, done))})
			if done%familySize != 0 {
				commit.Events = append(commit.Events, ecs.Event{Entity: id, Component: "ChildOf", Data: ecs.Value(fmt.Sprintf(`"%d"`, first+done-done%familySize))})
			}
		}
		check(w.Append(ctx, []eventstore.Entry{{Commit: commit}}))
	}
	_, _, err := w.Log().Snapshot(ctx)
	check(err)
	check(w.Close(ctx))
}

// players selects some consecutive players, with their items.
func players(first, count int) ecs.Selection {
	selection := ecs.Selection{Descendants: true}
	for i := range count {
		selection.Entities = append(selection.Entities, strconv.Itoa(first+i*familySize))
	}
	return selection
}

func BenchmarkPartialWorld(b *testing.B) {
	const loaded = 1000
	ctx, store := b.Context(), connect(b, database(b))
	logIn := func(name string, count int) (*recorder.Recorder, *recorder.Component[int, vector]) {
		rec := must(recorder.Open(ctx, store, name, recorder.Config{Partial: true}))
		positions := must(recorder.Track[int, vector](rec, standardComponents[0]))
		if must(rec.Load(ctx, players(5000, count))); positions.Len() != count*familySize {
			b.Fatalf("%d entities were loaded", positions.Len())
		}
		return rec, positions
	}
	var heaps []float64
	var logins []func()
	for _, entities := range []int{scaled(1_000_000, 100_000), 20_000} {
		name := strconv.Itoa(entities)
		storePlayers(ctx, store, name, 0, entities)
		logins = append(logins, func() {
			rec, _ := logIn(name, 1)
			check(rec.Close(ctx))
		})
	}
	times := medians(scaled(21, 3), logins...)
	for _, name := range []string{strconv.Itoa(scaled(1_000_000, 100_000)), "20000"} {
		before := collectedHeap()
		rec, positions := logIn(name, loaded/familySize)
		for tick := range 120 {
			for id := range loaded {
				check(positions.Set(5000+id, vector{float64(tick), 1}))
			}
			check(rec.Commit(ctx, rec.NextTick()))
		}
		check(rec.Flush(ctx))
		time.Sleep(time.Second) // for a snapshot that may be due
		heaps = append(heaps, (collectedHeap()-before)/1e6)
		check(rec.Close(ctx))
	}
	atMost("heap with 1,000 loaded, of a million stored ÷ of 20,000", heaps[0]/heaps[1], 1.5, "%.3g MB, %.3g MB", heaps[0], heaps[1])
	atMost("opening and logging a player in, of a million stored ÷ of 20,000", ratio(times[0], times[1]), 3, "%s, %s", ms(times[0]), ms(times[1]))
}

// BenchmarkRecorderHeap weighs a recorder against a game that keeps a map for each component.
func BenchmarkRecorderHeap(b *testing.B) {
	type item struct {
		Kind  string `json:"kind"`
		Count int    `json:"count"`
	}
	type health struct {
		Now int `json:"now"`
		Max int `json:"max"`
	}
	ctx, store, entities := b.Context(), connect(b, database(b)), scaled(200_000, 50_000)
	empty := collectedHeap()
	positions, healths, bags := map[int]vector{}, map[int]health{}, map[int][]item{}
	for id := range entities {
		positions[id], healths[id] = vector{float64(id%1000) / 4, float64(id/1000) / 4}, health{id % 100, 100}
		bags[id] = []item{{"sword", 1}, {"arrow", id % 50}, {"potion", 3}}
	}
	game := collectedHeap() - empty
	weigh := func(what string) {
		rec := must(recorder.Open(ctx, store, "heap", recorder.Config{Packed: true}))
		check(must(recorder.Track[int, vector](rec, "Position")).Sync(maps.All(positions)))
		check(must(recorder.Track[int, health](rec, "Health")).Sync(maps.All(healths)))
		check(must(recorder.Track[int, []item](rec, "Bag")).Sync(maps.All(bags)))
		for range 3 {
			check(rec.CommitSync(ctx, rec.NextTick()))
		}
		time.Sleep(2 * time.Second) // for the first snapshot
		held := collectedHeap() - empty - game
		atMost("a full recorder's heap ÷ the game's own structs, "+what, held/game, 2.5, "%.3g MB, %.3g MB", held/1e6, game/1e6)
		check(rec.Close(ctx))
	}
	weigh("new")
	weigh("resumed")
	runtime.KeepAlive([]any{positions, healths, bags})
}

// BenchmarkGameThreadDuringLoads logs a player in and another out at every fourth tick, while
// snapshots are taken. Marshalling is timed in the same loop, so that it too finds the cache cold.
func BenchmarkGameThreadDuringLoads(b *testing.B) {
	const offline, first = 20_000, 1_000_000
	ctx, store := b.Context(), connect(b, database(b))
	storePlayers(ctx, store, "realm", first, offline)
	g := newLiveGame(b, store, "realm", standardEntities, recorder.Config{Partial: true, Packed: true, SnapshotShare: 1})
	defer g.close()
	must(g.rec.Load(ctx, ecs.Selection{With: []string{standardComponents[1]}}))

	var costs, marshals []time.Duration
	var online []string
	arrivals := 0
	g.play(func() {
		costs = append(costs, timed(func() {
			for _, result := range g.rec.FinishedLoads() {
				check(result.Err)
				check(g.rec.Unload(online...))
				online, arrivals = online[:0], arrivals+1
				for _, c := range result.Changes {
					online = append(online, c.Entity)
				}
			}
			if tick := len(costs); tick%4 == 0 {
				check(g.rec.StartLoad(players(first+tick*familySize%offline, 1)))
			}
			g.setChanged()
		}))
		if len(costs)%2 == 0 {
			marshals = append(marshals, timed(func() { must(json.Marshal(&g.columns)) }))
		}
	}, forTicks(scaled(30*tickRate, 2*tickRate)))
	marshal, worst := percentile(marshals, 50), percentile(costs, 99)
	atLeast("json.Marshal of the world ÷ game thread's p99 with Set, during loads and snapshots", ratio(marshal, worst), 15,
		"%s, %s (median %s); %d logins", ms(marshal), ms(worst), ms(percentile(costs, 50)), arrivals)
}

// BenchmarkDurableSets plays as fast as the recorder lets it, until everything is durable.
func BenchmarkDurableSets(b *testing.B) {
	ctx, url := b.Context(), database(b)
	plain := must(pgxpool.New(ctx, url))
	defer plain.Close()
	must(plain.Exec(ctx, createStreamTable))
	g := newLiveGame(b, connect(b, url), "fast", standardEntities, recorder.Config{Packed: true})
	defer g.close()

	ticks, round := scaled(3000, 300), 0
	few := newWorkload(standardEntities, standardChanges).entries(ticks / 15)
	times := medians(scaled(3, 1), func() {
		for range ticks {
			g.step()
			g.setChanged()
		}
		check(g.rec.Flush(ctx))
	}, func() {
		round++
		pipeline(ctx, plain, insertStreamEvent, strconv.Itoa(round), few)
	})
	all, some := int(g.rec.Stats().Events)/round, countEvents(few)
	atLeast("durable changes from Set, packed ÷ pipelined stream table", float64(all)/float64(some)*ratio(times[1], times[0]), 15,
		"%s, %s", rate(all, times[0]), rate(some, times[1]))
}
