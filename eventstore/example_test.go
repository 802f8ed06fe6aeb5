package eventstore_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

func Example() {
	url, cleanup := pgtest.Example() // your migrated database's URL
	defer cleanup()
	ctx := context.Background()
	store, err := eventstore.Open(ctx, url)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	writer, err := store.OpenWriter(ctx, "arena", eventstore.WriterConfig{Create: true})
	if err != nil {
		log.Fatal(err)
	}
	defer writer.Close(ctx)
	err = writer.Append(ctx, []eventstore.Entry{
		{Commit: ecs.Commit{Tick: 0, Events: []ecs.Event{{Entity: "ann", Component: "Gold", Data: "10"}}}},
		{Commit: ecs.Commit{Tick: 5, Events: []ecs.Event{{Entity: "ann", Component: "Gold", Data: "7", Actor: "shop"}}}},
	})
	if err != nil {
		log.Fatal(err)
	}

	// Tick 3 is in a gap, so it means the commit before it.
	state, err := writer.Log().State(ctx, ecs.AtTick(3), eventstore.Filter{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("tick", state.Tick, "gold", state.Value("ann", "Gold"))

	for record, err := range writer.Log().History(ctx, 0, 5, eventstore.HistoryQuery{Actor: "shop"}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("tick", record.Tick, "gold", record.Data, "by", record.Actor)
	}
	// Output:
	// tick 0 gold 10
	// tick 5 gold 7 by shop
}

// exampleArena returns the writer of a world in which ann's gold is 10, 20 and 30 at ticks 1, 2 and 3.
func exampleArena(ctx context.Context) (store *eventstore.Store, writer *eventstore.Writer, cleanup func()) {
	url, drop := pgtest.Example()
	store = must(eventstore.Open(ctx, url))
	writer = must(store.OpenWriter(ctx, "arena", eventstore.WriterConfig{Create: true}))
	for tick := ecs.Tick(1); tick <= 3; tick++ {
		event := ecs.Event{Entity: "ann", Component: "Gold", Data: ecs.Value(fmt.Sprint(10 * tick))}
		check(writer.Append(ctx, entriesOf(ecs.Commit{Tick: tick, Events: []ecs.Event{event}})))
	}
	return store, writer, func() {
		check(writer.Close(ctx))
		store.Close()
		drop()
	}
}

func ExampleWriter_AppendTx() {
	ctx := context.Background()
	store, writer, cleanup := exampleArena(ctx)
	defer cleanup()
	if _, err := store.Pool().Exec(ctx, "CREATE TABLE receipt (id text PRIMARY KEY)"); err != nil {
		log.Fatal(err)
	}

	// The sword is granted only if its receipt is new, and the other way round.
	for _, tick := range []ecs.Tick{4, 5} {
		grant := ecs.Commit{Tick: tick, Events: []ecs.Event{{Entity: "ann", Component: "Sword", Data: "{}"}}}
		err := writer.AppendTx(ctx, []eventstore.Entry{{Commit: grant}}, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "INSERT INTO receipt VALUES ('order-1')")
			return err
		})
		fmt.Println("granted:", err == nil, "head:", writer.World().Head)
	}
	// Output:
	// granted: true head: 4
	// granted: false head: 4
}

func ExampleLog_Fork() {
	ctx := context.Background()
	_, writer, cleanup := exampleArena(ctx)
	defer cleanup()

	fork, err := writer.Log().Fork(ctx, "what-if", ecs.BeforeHead(1))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(fork.Name, "has ticks", fork.First, "to", fork.Head, "of", fork.Parent)
	// Output: what-if has ticks 1 to 2 of arena
}

func ExampleLog_Prune() {
	ctx := context.Background()
	_, writer, cleanup := exampleArena(ctx)
	defer cleanup()
	arena := writer.Log()
	if _, err := arena.Tag(ctx, "autosave", ecs.AtTick(2), eventstore.TagOptions{}); err != nil {
		log.Fatal(err)
	}

	report, err := arena.Prune(ctx, ecs.Head(), eventstore.PruneOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("kept from tick", report.First, "for", report.HeldBy)

	if _, err := arena.State(ctx, ecs.AtTick(1), eventstore.Filter{}); errors.Is(err, eventstore.ErrPruned) {
		fmt.Println(err)
	}
	// Output:
	// kept from tick 2 for tag "autosave"
	// tick 1 was pruned: world "arena" has ticks 2 to 3
}
