//go:build unix

package faults

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

// A fork is upgraded by steps across entities, once, however often that is cut short. Its
// old ticks are then read through those steps, and so are its parent's.
var _ = register(operation{name: "upgrade", step: func(ctx context.Context, w *worker) error {
	upgrade := func(_ *eventstore.Log, fork eventstore.World) error { return upgradeAndRead(ctx, w, fork) }
	left := worker{store: w.store, world: w.world + "-upgraded"}
	err := left.look(ctx)
	if err == nil {
		err = upgrade(left.log, left.extent)
	}
	if err = ignore(err, eventstore.ErrNotFound); err == nil {
		err = w.onFork(ctx, "upgraded", upgrade)
	}
	return ignore(err, eventstore.ErrFenced) // a killed process's takeover may land late
}})

// modelledStep has a schema step, and says plainly what that makes of one value of a state.
type modelledStep struct {
	step  upcast.Step
	model func(from, to *ecs.State, id string, c ecs.Component)
}

var stepsAcrossEntities = []modelledStep{
	{
		upcast.SpawnJQ(`{($id): del(.Position), "\($id)/body": {Position, ChildOf: $id}}`, "Position"),
		func(_, to *ecs.State, id string, c ecs.Component) {
			if c.Name == "Position" {
				to.Set(id+"/body", "ChildOf", ecs.Value(`"`+id+`"`))
				id += "/body"
			}
			to.Set(id, c.Name, c.Value)
		},
	},
	{
		upcast.RenameIDs(`"p" + .`),
		func(_, to *ecs.State, id string, c ecs.Component) {
			if c.Name == "ChildOf" {
				c.Value = `"p` + c.Value[1:]
			}
			if id != "" {
				id = "p" + id
			}
			to.Set(id, c.Name, c.Value)
		},
	},
	{
		upcast.WorldJQ(`.resources.Count = (.entities | length)`),
		func(from, to *ecs.State, id string, c ecs.Component) {
			to.Set("", "Count", ecs.Value(fmt.Sprint(from.Len())))
			to.Set(id, c.Name, c.Value)
		},
	},
}

// patchAt draws some of the steps, in some order, from the seed and a fork's tick.
// It returns them as a schema, and the game's state at any tick once it has been through them.
func patchAt(fork ecs.Tick) (*upcast.Schema, func(ecs.Tick) *ecs.State, error) {
	random := rand.New(rand.NewPCG(*seed, uint64(fork)))
	order := random.Perm(len(stepsAcrossEntities))[random.IntN(len(stepsAcrossEntities)):]
	var definition upcast.Definition
	for i, n := range order {
		definition.Versions = append(definition.Versions, upcast.Version{Number: 2 + i, Steps: []upcast.Step{stepsAcrossEntities[n].step}})
	}
	schema, err := upcast.New(definition)
	return schema, func(tick ecs.Tick) *ecs.State {
		state := stateAt(tick)
		for _, n := range order {
			next := new(ecs.State)
			for id, components := range state.All() {
				for _, c := range components {
					stepsAcrossEntities[n].model(state, next, id, c)
				}
			}
			state = next
		}
		return state
	}, err
}

func upgradeAndRead(ctx context.Context, w *worker, fork eventstore.World) error {
	schema, patched, err := patchAt(fork.ForkTick)
	if err != nil {
		return err
	}
	rec, err := recorder.Open(ctx, w.store, fork.Name, recorder.Config{MustExist: true, Takeover: true, Lease: lease, Packed: w.world == "packed", Schema: schema})
	if err != nil {
		return err
	}
	_, err = rec.Upgrade(ctx)
	if err := cmp.Or(err, rec.Close(ctx)); err != nil {
		return err
	}

	state := new(ecs.State)
	for line, err := range projection.Play(ctx, w.store, fork.Name, projection.PlayOptions{From: ecs.AtTick(max(fork.First, fork.ForkTick-3))}) {
		if err != nil {
			return err
		}
		state = cmp.Or(line.Frame, state)
		state.Apply(line.Commit)
		if wrong := ecs.Diff(patched(min(line.Tick, fork.ForkTick)), state); len(wrong) > 0 {
			return fmt.Errorf("under %s, tick %d has wrong values, such as %+v", schema.Document(), line.Tick, wrong[0])
		}
	}
	if state.Tick != fork.ForkTick+1 || state.Version != schema.Version() {
		return fmt.Errorf("the upgrade after tick %d leads to tick %d, in version %d", fork.ForkTick, state.Tick, state.Version)
	}

	tick := w.anyTick()
	want := patched(tick)
	id := want.IDs()[int(tick)%want.Len()]
	state, err = projection.Load(ctx, w.store, w.world, ecs.AtTick(tick), projection.Options{Schema: schema, Selection: ecs.Selection{Entities: []string{id}}})
	if err == nil && fmt.Sprint(state.Components(id)) != fmt.Sprint(want.Components(id)) {
		return fmt.Errorf("under %s, entity %s is %v at tick %d", schema.Document(), id, state.Components(id), tick)
	}
	return ignore(err, eventstore.ErrPruned)
}
