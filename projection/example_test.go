package projection_test

import (
	"cmp"
	"context"
	"fmt"
	"log"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
)

// duel returns a store in which an arrow flies for 20 ticks and hits an orc.
func duel(ctx context.Context) (store *eventstore.Store, cleanup func()) {
	url, drop := pgtest.Example()
	store = must(eventstore.Open(ctx, url))
	w := must(store.OpenWriter(ctx, "duel", eventstore.WriterConfig{Create: true}))
	var entries []eventstore.Entry
	for i, list := range [][]ecs.Event{
		events(`orc.Health=10`, `arrow.Position={"x":0}`),
		events(`arrow.Position={"x":50}`),
		events(`arrow.Position`, `orc.Health=3`),
	} {
		entries = append(entries, eventstore.Entry{Commit: ecs.Commit{Tick: ecs.Tick(10 * i), Version: 1, Events: list}})
	}
	if err := cmp.Or(w.Append(ctx, entries), w.Close(ctx)); err != nil {
		log.Fatal(err)
	}
	return store, func() {
		store.Close()
		drop()
	}
}

func ExampleLoad() {
	ctx := context.Background()
	store, cleanup := duel(ctx)
	defer cleanup()

	state, err := projection.Load(ctx, store, "duel", ecs.AtTick(15), projection.Options{
		Selection: ecs.Selection{With: []string{"Position"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(state.Tick, state.IDs(), state.Value("arrow", "Position"))
	// Output: 10 [arrow] {"x":50}
}

func ExampleDiff() {
	ctx := context.Background()
	store, cleanup := duel(ctx)
	defer cleanup()

	changes, err := projection.Diff(ctx, store, "duel", projection.DiffOptions{From: ecs.First(), To: ecs.Head()})
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range changes {
		fmt.Printf("%s %s: %q to %q\n", c.Entity, c.Component, c.Before, c.After)
	}
	// Output:
	// arrow Position: "{\"x\":0}" to ""
	// orc Health: "10" to "3"
}

func ExampleCursor() {
	ctx := context.Background()
	store, cleanup := duel(ctx)
	defer cleanup()

	cursor, err := projection.NewCursor(ctx, store, "duel", ecs.Head(), projection.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for {
		changes, moved, err := cursor.Prev(ctx)
		if err != nil {
			log.Fatal(err)
		}
		if !moved {
			break
		}
		for _, c := range changes {
			fmt.Println(cursor.Commit().Tick, c.Entity, c.Component, c.After)
		}
	}
	// Output:
	// 10 arrow Position {"x":50}
	// 10 orc Health 10
	// 0 arrow Position {"x":0}
}

func ExampleCursor_Around() {
	ctx := context.Background()
	store, cleanup := duel(ctx)
	defer cleanup()
	cursor := must(projection.NewCursor(ctx, store, "duel", ecs.First(), projection.Options{}))
	type Position struct {
		X float64 `json:"x"`
	}

	const now = 2.5 // the tick being drawn
	if _, err := cursor.Seek(ctx, ecs.AtTick(2)); err != nil {
		log.Fatal(err)
	}
	before, after, err := cursor.Around(ctx, "arrow", "Position")
	if err != nil {
		log.Fatal(err)
	}
	from, to := must(ecs.Decode[Position](before.Value)), must(ecs.Decode[Position](after.Value))
	share := (now - float64(before.Tick)) / float64(after.Tick-before.Tick)
	fmt.Println(from.X + share*(to.X-from.X))
	// Output: 12.5
}

func ExamplePlay() {
	ctx := context.Background()
	store, cleanup := duel(ctx)
	defer cleanup()

	var state *ecs.State
	for line, err := range projection.Play(ctx, store, "duel", projection.PlayOptions{}) {
		if err != nil {
			log.Fatal(err)
		}
		if line.Frame != nil {
			state = line.Frame
		} else {
			state.Apply(line.Commit)
		}
		fmt.Println(state.Tick, state.IDs())
	}
	// Output:
	// 0 [arrow orc]
	// 10 [arrow orc]
	// 20 [orc]
}
