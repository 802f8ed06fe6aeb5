package recorder_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

func ExampleRecorder_Restore() {
	ctx := context.Background()
	url, cleanup := pgtest.Example()
	defer cleanup()
	store, err := eventstore.Open(ctx, url)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	rec, err := recorder.Open(ctx, store, "town", recorder.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rec.Close(ctx)
	blocks, err := recorder.Track[string, string](rec, "Block")
	if err != nil {
		log.Fatal(err)
	}

	world := map[string]string{"wall": "lava", "moat": "lava"}
	err = errors.Join(
		blocks.Set("wall", "stone"), rec.Commit(ctx, 0),
		blocks.SetBy("wall", "lava", "mal"), blocks.SetBy("moat", "lava", "mal"), rec.Commit(ctx, 1))
	if err != nil {
		log.Fatal(err)
	}

	result, err := rec.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTick(0), By: "mal"})
	if err != nil {
		log.Fatal(err)
	}
	for id := range blocks.Changed(result.Changes) {
		if block, ok := blocks.Get(id); ok {
			world[id] = block
		} else {
			delete(world, id)
		}
	}
	fmt.Println(world, "and the next tick is", rec.NextTick())
	// Output: map[wall:stone] and the next tick is 3
}
