package bench

import (
	"errors"
	"runtime"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/upcast"
)

func BenchmarkStepsAcrossEntities(b *testing.B) {
	ctx, store := b.Context(), connect(b, database(b))
	log := fill(ctx, store, "w", eventstore.WriterConfig{Packed: true}, newWorkload(scaled(100_000, 20_000), 0), 1)
	_, _, err := log.Snapshot(ctx)
	check(err)
	through := func(entities []string, steps ...upcast.Step) func() {
		schema := must(upcast.New(upcast.Definition{Versions: []upcast.Version{{Number: 2, Steps: steps}}}))
		options := projection.Options{Schema: schema, Selection: ecs.Selection{Entities: entities}}
		return func() {
			if must(projection.Load(ctx, store, "w", ecs.Head(), options)).Len() < max(len(entities), 1) {
				panic("an entity is missing")
			}
		}
	}
	spawn := upcast.SpawnFunc("split", func(e *upcast.Entity) error {
		target, child := e.Value("Target"), e.Spawn("/target")
		e.Remove("Target")
		return errors.Join(child.Set("Position", target), child.Set("ChildOf", e.ID()))
	})
	rename := upcast.RenameIDsFunc("prefix", func(id string) (string, error) { return "unit:" + id, nil })
	spawnJQ := upcast.SpawnJQ(`{($id): del(.Target), ($id + "/target"): {Position: .Target, ChildOf: $id}}`)

	times := medians(5, through(nil), runtime.GC, through(nil, spawn), runtime.GC, through(nil, rename), runtime.GC,
		through([]string{"7777", "7777/target"}, spawnJQ), through([]string{"unit:7777"}, rename), runtime.GC)
	plain := times[0]
	atMost("load through a Go step that splits every entity ÷ a plain load", ratio(times[2], plain), 5, "%s, %s", ms(times[2]), ms(plain))
	atMost("load through a Go step that renames every id ÷ a plain load", ratio(times[4], plain), 5, "%s, %s", ms(times[4]), ms(plain))
	atLeast("a plain load ÷ one player across a spawning step", ratio(plain, times[6]), 10, "%s, %s; across a rename, %s", ms(plain), ms(times[6]), ms(times[7]))
}
