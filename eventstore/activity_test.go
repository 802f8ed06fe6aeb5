package eventstore_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// activityCommits makes commits after one, with gaps, every kind, and rises of version.
func activityCommits(random *rand.Rand, after ecs.Commit) []ecs.Commit {
	commits := make([]ecs.Commit, 60)
	for i := range commits {
		c := ecs.Commit{Tick: after.Tick + 1, Version: after.Version, Kind: ecs.KindTick}
		switch random.IntN(12) {
		case 0:
			c.Tick += ecs.Tick(random.IntN(200))
		case 1:
			c.Version++
		case 2:
			c.Kind = []ecs.Kind{ecs.KindRestore, ecs.KindMerge}[random.IntN(2)]
		}
		for n := range random.IntN(5) {
			c.Events = append(c.Events, ecs.Event{Entity: fmt.Sprint(n), Component: "N", Data: ecs.Value(fmt.Sprint(c.Tick))})
		}
		commits[i], after = c, c
	}
	return commits
}

// compareActivity checks random summaries of a world against a reading of all its commits.
func compareActivity(t *testing.T, random *rand.Rand, log *eventstore.Log) {
	t.Helper()
	world := must(log.World(t.Context()))
	all := must(collect(log.Commits(t.Context(), world.First, world.Head)))
	for round := range 12 {
		from, to := 0, len(all)-1
		if round > 2 {
			from = random.IntN(len(all))
			to = from + random.IntN(len(all)-from)
		}
		query := eventstore.ActivityQuery{From: ecs.AtTick(all[from].Tick), To: ecs.AtTick(all[to].Tick), Buckets: []int{1, 7, 2000}[round%3]}
		got := must(log.Activity(t.Context(), query))
		next := all[from].Tick
		for _, bucket := range got.Buckets {
			want := eventstore.ActivityBucket{From: next, To: bucket.To}
			for _, c := range all {
				if c.Tick >= bucket.From && c.Tick <= bucket.To {
					want.Events += int64(len(c.Events))
				}
			}
			if next = bucket.To + 1; bucket != want {
				t.Fatalf("%s %v: got the bucket %+v, want %+v", world.Name, query, bucket, want)
			}
		}
		var marks []eventstore.ActivityMark
		for i := from; i <= to; i++ {
			if c := all[i]; c.Kind != ecs.KindTick {
				marks = append(marks, eventstore.ActivityMark{Tick: c.Tick, Kind: c.Kind, Version: c.Version})
			} else if i > 0 && c.Version > all[i-1].Version {
				marks = append(marks, eventstore.ActivityMark{Tick: c.Tick, Kind: ecs.KindUpgrade, Version: c.Version})
			}
		}
		if next != all[to].Tick+1 || len(got.Buckets) > query.Buckets || !slices.Equal(got.Marks, marks) {
			t.Fatalf("%s %v: %d buckets end before %d\n got marks %v\nwant marks %v", world.Name, query, len(got.Buckets), next, got.Marks, marks)
		}
	}
}

func TestActivity(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	write := func(name string, commits ...ecs.Commit) *eventstore.Log {
		return record(t, store, name, eventstore.WriterConfig{Create: true}, commits)
	}

	t.Run("equals a full reading, through a fork, compaction and a prune", func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		commits := activityCommits(random, ecs.Commit{Tick: 4, Version: 1})
		root := write("root", commits...)
		must(root.Fork(ctx, "fork", ecs.AtTick(commits[40].Tick)))
		fork := write("fork", activityCommits(random, commits[40])...)
		compareActivity(t, random, root)
		compareActivity(t, random, fork)

		must(root.Compact(ctx, ecs.AtTick(commits[30].Tick)))
		must(fork.Prune(ctx, ecs.AtTick(commits[20].Tick), eventstore.PruneOptions{}))
		compareActivity(t, random, fork)
	})

	t.Run("shows a steady game as steady", func(t *testing.T) {
		commits := make([]ecs.Commit, 40)
		for i := range commits {
			commits[i] = ecs.Commit{Tick: ecs.Tick(10 * i), Version: 1, Events: []ecs.Event{{Entity: "1", Component: "N", Data: "1"}}}
		}
		got := must(write("steady", commits...).Activity(ctx, eventstore.ActivityQuery{From: ecs.First(), Buckets: 24}))
		if len(got.Buckets) != 20 || slices.ContainsFunc(got.Buckets, func(b eventstore.ActivityBucket) bool { return b.Events != 2 }) {
			t.Errorf("got %+v, want 20 buckets of two commits", got.Buckets)
		}
	})

	t.Run("spans every tick there is", func(t *testing.T) {
		log := write("wide", ecs.Commit{Tick: 0, Version: 1}, ecs.Commit{Tick: 10, Version: 1},
			ecs.Commit{Tick: 20, Version: 2}, ecs.Commit{Tick: math.MaxInt64 - 1, Version: 2})
		got, err := log.Activity(ctx, eventstore.ActivityQuery{From: ecs.First()})
		want := []eventstore.ActivityMark{{Tick: 20, Kind: ecs.KindUpgrade, Version: 2}}
		if err != nil || len(got.Buckets) != 200 || got.Buckets[199].To != math.MaxInt64-1 || got.Spacing != 10 || !slices.Equal(got.Marks, want) {
			t.Errorf("got %+v, %v", got, err)
		}
		for _, query := range []eventstore.ActivityQuery{{From: ecs.Head(), To: ecs.First()}, {Buckets: -1}, {Buckets: 2001}} {
			if _, err := log.Activity(ctx, query); !errors.Is(err, ecs.ErrInvalid) {
				t.Errorf("%+v: %v", query, err)
			}
		}
	})
}
