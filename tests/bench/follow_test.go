package bench

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

func middle(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// startFollowers returns once that many followers hold their frame. Each then reports every delta, until stop.
func startFollowers(ctx context.Context, store *eventstore.Store, world string, count int, got func(ecs.Tick)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var joined, ended sync.WaitGroup
	joined.Add(count)
	for range count {
		ended.Go(func() {
			for line, err := range projection.Follow(ctx, store, world, projection.FollowOptions{}) {
				if ctx.Err() != nil {
					return
				}
				if check(err); line.Frame != nil {
					joined.Done()
				} else {
					got(line.Tick)
				}
			}
		})
	}
	joined.Wait()
	return func() {
		cancel()
		ended.Wait()
	}
}

// The follower has a store of its own, so it hears of a tick only through the database.
func BenchmarkFollowLatency(b *testing.B) {
	const pace = time.Second / 60
	ctx, url := b.Context(), database(b)
	writing, reading := connect(b, url), connect(b, url)
	listener := must(pgx.Connect(ctx, url))
	defer listener.Close(ctx)
	must(listener.Exec(ctx, "LISTEN bare"))

	for _, changes := range []int{10, standardChanges} {
		world, load := fmt.Sprint("w", changes), newWorkload(standardEntities, changes)
		w := must(writing.OpenWriter(ctx, world, eventstore.WriterConfig{Create: true}))
		check(w.Append(ctx, load.entries(1)))
		arrived := make(chan time.Time, 1)
		stop := startFollowers(ctx, reading, world, 1, func(ecs.Tick) { arrived <- time.Now() })
		log := must(reading.Log(ctx, world))

		var delays, notifies, reads []time.Duration
		for _, entry := range load.entries(scaled(300, 40)) {
			time.Sleep(pace)
			check(w.Append(ctx, []eventstore.Entry{entry}))
			durable := time.Now()
			delays = append(delays, (<-arrived).Sub(durable))
			time.Sleep(pace)
			notifies = append(notifies, timed(func() {
				must(writing.Pool().Exec(ctx, "NOTIFY bare"))
				must(listener.WaitForNotification(ctx))
			}))
			reads = append(reads, timed(func() {
				for _, err := range log.Commits(ctx, entry.Tick, entry.Tick) {
					check(err)
				}
			}))
		}
		stop()
		check(w.Close(ctx))
		delay, notify, read := middle(delays), middle(notifies), middle(reads)
		atMost(fmt.Sprintf("durable to follower ÷ (3 NOTIFY round trips + one read), %d changes a tick", changes), ratio(delay, 3*notify+read), 1,
			"%s, 3 × %s + %s", ms(delay), ms(notify), ms(read))
	}
}

// The writer commits each tick on its own, as fast as it can, and the followers have a store of their own.
func BenchmarkWriterWithFollowers(b *testing.B) {
	const followers = 100
	ctx, url := b.Context(), database(b)
	writing, reading := connect(b, url), connect(b, url)
	entries := newWorkload(standardEntities, standardChanges).entries(scaled(600, 60))
	last := entries[len(entries)-1].Tick
	write := func(world string, followers int) time.Duration {
		w := must(writing.OpenWriter(ctx, world, eventstore.WriterConfig{Create: true}))
		check(w.Append(ctx, entries[:1]))
		var behind sync.WaitGroup
		behind.Add(followers)
		defer startFollowers(ctx, reading, world, followers, func(tick ecs.Tick) {
			if tick == last {
				behind.Done()
			}
		})()
		took := timed(func() {
			for tick := range slices.Chunk(entries[1:], 1) {
				check(w.Append(ctx, tick))
			}
		})
		behind.Wait()
		check(w.Close(ctx))
		return took
	}
	var alone, followed []time.Duration
	for round := range scaled(5, 1) {
		alone = append(alone, write(fmt.Sprint("alone", round), 0))
		followed = append(followed, write(fmt.Sprint("followed", round), followers))
	}
	events := countEvents(entries[1:])
	atMost("writing with 100 followers ÷ with none", ratio(middle(followed), middle(alone)), 1.2,
		"%s, %s", rate(events, middle(followed)), rate(events, middle(alone)))
}
