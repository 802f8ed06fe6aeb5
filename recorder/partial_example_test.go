package recorder_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

// A player is given a sword while offline, and then logs in.
func ExampleRecorder_Load() {
	withStore(func(ctx context.Context, store *eventstore.Store) (err error) {
		rec, err := recorder.Open(ctx, store, "realm", recorder.Config{Partial: true, IDPrefix: "east:"})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, rec.Close(ctx)) }()
		parents, err := recorder.Track[string, string](rec, "ChildOf")
		if err != nil {
			return err
		}
		sword := string(rec.NewID())
		if err := errors.Join(parents.Set(sword, "ann"), rec.Unload(sword), rec.Commit(ctx, rec.NextTick())); err != nil {
			return err
		}

		changes, err := rec.Load(ctx, ecs.Selection{Entities: []string{"ann"}, Descendants: true})
		for id := range parents.Changed(changes) {
			fmt.Println("spawn", id)
		}
		return err
	})
	// Output: spawn east:1
}
