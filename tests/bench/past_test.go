package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

func projector(ctx context.Context, store *eventstore.Store, world string, tick ecs.Tick, options projection.Options) func() {
	return func() { must(projection.Load(ctx, store, world, ecs.AtTick(tick), options)) }
}

// BenchmarkUpcast reads at a snapshot's tick, where a plain load is cheapest.
func BenchmarkUpcast(b *testing.B) {
	ctx, store := b.Context(), connect(b, database(b))
	log := fill(ctx, store, "w", eventstore.WriterConfig{Packed: true}, newWorkload(scaled(100_000, 20_000), 0), 1)
	_, _, err := log.Snapshot(ctx)
	check(err)
	schema := must(upcast.New(upcast.Definition{Versions: []upcast.Version{
		{Number: 2, Steps: []upcast.Step{upcast.RenameField("Position", "x", "east")}},
		{Number: 3, Steps: []upcast.Step{upcast.RenameField("Position", "y", "north"), upcast.DefaultField("Position", "floor", 0)}},
		{Number: 4, Steps: []upcast.Step{upcast.DefaultField("Position", "zone", "town")}},
		{Number: 5, Steps: []upcast.Step{upcast.DropField("Position", "floor"), upcast.DefaultField("Position", "up", 0)}},
		{Number: 6, Steps: []upcast.Step{upcast.RenameField("Position", "zone", "region")}},
	}}))
	times := medians(15,
		projector(ctx, store, "w", 0, projection.Options{Schema: schema}), runtime.GC,
		projector(ctx, store, "w", 0, projection.Options{}), runtime.GC)
	atMost("load 100,000 entities through five versions ÷ a plain load", ratio(times[0], times[2]), 4, "%s, %s", ms(times[0]), ms(times[2]))
}

func BenchmarkOneEntity(b *testing.B) {
	ctx, store := b.Context(), connect(b, database(b))
	entities, ticks := scaled(100_000, 20_000), scaled(10_000, 300)
	fill(ctx, store, "w", eventstore.WriterConfig{}, newWorkload(entities, standardChanges), ticks)
	random := rand.New(rand.NewPCG(1, 2))
	measure := func(where string, tick ecs.Tick) {
		one := func() {
			chosen := ecs.Selection{Entities: []string{fmt.Sprint(1 + random.IntN(entities))}}
			projector(ctx, store, "w", tick, projection.Options{Selection: chosen})()
		}
		times := medians(21, projector(ctx, store, "w", tick, projection.Options{}), runtime.GC, one)
		atLeast("load 100,000 entities ÷ one of them, at "+where, ratio(times[0], times[2]), 20, "%s, %s", ms(times[0]), ms(times[2]))
	}
	best := lastSnapshot(ctx, store, "w", ticks)
	measure("a snapshot's tick", best)
	measure("the worst-placed tick", best-1)
}

// BenchmarkRestore times what the command does: open the world, restore it to
// the middle of its history, which changes every value, and close it.
func BenchmarkRestore(b *testing.B) {
	ctx, store := b.Context(), longWorld(b)
	long := must(store.Log(ctx, "long"))
	// Both ends lie halfway between two snapshots, as the average tick does.
	halfway := func(upTo int) ecs.Tick {
		later := lastSnapshot(ctx, store, "long", upTo)
		return (later + lastSnapshot(ctx, store, "long", int(later)-1)) / 2
	}
	head, past := halfway(longTicks()), halfway(longTicks()/2)
	difference := ecs.Commit{Tick: head + 1}
	for _, c := range must(projection.Diff(ctx, store, "long", projection.DiffOptions{From: ecs.AtTick(head), To: ecs.AtTick(past)})) {
		difference.Events = append(difference.Events, ecs.Event{Entity: c.Entity, Component: c.Component, Data: c.After, Actor: "worldstore:restore"})
	}

	fork := func() { must(long.Fork(ctx, "branch", ecs.AtTick(head))) }
	drop := func() { check(must(store.Log(ctx, "branch")).Drop(ctx, eventstore.DropOptions{})) }
	restore := func() {
		rec := must(recorder.Open(ctx, store, "branch", recorder.Config{}))
		must(rec.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTick(past)}))
		check(rec.Close(ctx))
	}
	write := func() {
		w := must(store.OpenWriter(ctx, "branch", eventstore.WriterConfig{}))
		check(w.Append(ctx, []eventstore.Entry{{Commit: difference}}))
		check(w.Close(ctx))
	}
	times := medians(21, fork, restore, drop, fork, write, drop, loader(ctx, long, past))
	restoring, writing, loading := times[1], times[4], times[6]
	atMost("restore ÷ (3 loads + writing the difference)", ratio(restoring, 3*loading+writing), 1,
		"%s; a load %s, writing %d events %s", ms(restoring), ms(loading), len(difference.Events), ms(writing))
}

func BenchmarkPlayback(b *testing.B) {
	ctx, store := b.Context(), longWorld(b)
	steps := scaled(1000, 200)
	early := ecs.Tick(longTicks()-steps) / 2
	late := early + ecs.Tick(steps)
	report := func(what string, times []time.Duration) {
		events := steps * standardChanges
		atLeast(what+" backward ÷ forward, in speed", ratio(times[1], times[0]), 1.0/3, "%s, %s", rate(events, times[0]), rate(events, times[1]))
	}

	player := func(from, to ecs.Tick) func() {
		return func() {
			for line, err := range projection.Play(ctx, store, "long", projection.PlayOptions{From: ecs.AtTick(from), To: ecs.AtTick(to)}) {
				must(line, err)
			}
		}
	}
	report("`Play`", medians(5, player(late, early), player(early, late)))

	stepper := func(from ecs.Tick, step func(*projection.Cursor, context.Context) ([]ecs.Change, bool, error)) func() {
		return func() {
			cursor := must(projection.NewCursor(ctx, store, "long", ecs.AtTick(from), projection.Options{}))
			for range steps {
				_, _, err := step(cursor, ctx)
				check(err)
			}
		}
	}
	report("step a `Cursor`", medians(5, stepper(late, (*projection.Cursor).Prev), stepper(early, (*projection.Cursor).Next)))
}
