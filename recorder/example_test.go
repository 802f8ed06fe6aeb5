package recorder_test

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
)

type Position struct{ X, Y float64 }

// play resumes the world where it stopped, and runs it for 60 ticks.
func play(ctx context.Context, store *eventstore.Store) (err error) {
	rec, err := recorder.Open(ctx, store, "arena", recorder.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rec.Close(ctx)) }() // everything is durable
	positions, err := recorder.Track[int, Position](rec, "Position")
	if err != nil {
		return err
	}
	game := maps.Collect(positions.All()) // resume
	for range 60 {
		game[7] = Position{X: game[7].X + 0.5} // step
		if err := errors.Join(positions.Sync(maps.All(game)), rec.Commit(ctx, rec.NextTick())); err != nil {
			return err
		}
	}
	return nil
}

// withStore runs an example on a database of its own.
func withStore(example func(context.Context, *eventstore.Store) error) {
	url, cleanup := pgtest.Example()
	defer cleanup()
	ctx := context.Background()
	store, err := eventstore.Open(ctx, url)
	if err == nil {
		defer store.Close()
		err = example(ctx, store)
	}
	if err != nil {
		fmt.Println(err)
	}
}

// A game is run twice, and its past is read.
func Example() {
	withStore(func(ctx context.Context, store *eventstore.Store) error {
		if err := errors.Join(play(ctx, store), play(ctx, store)); err != nil {
			return err
		}
		for _, at := range []ecs.Position{ecs.AtTick(9), ecs.Head()} {
			state, err := projection.Load(ctx, store, "arena", at, projection.Options{})
			if err != nil {
				return err
			}
			fmt.Println(state.Tick, state.Value("7", "Position"))
		}
		return nil
	})
	// Output:
	// 9 {"X":5,"Y":0}
	// 119 {"X":60,"Y":0}
}

// withRecorder runs an example on a new world.
func withRecorder(cfg recorder.Config, example func(context.Context, *recorder.Recorder) error) {
	withStore(func(ctx context.Context, store *eventstore.Store) error {
		rec, err := recorder.Open(ctx, store, "arena", cfg)
		if err != nil {
			return err
		}
		return errors.Join(example(ctx, rec), rec.Close(ctx))
	})
}

// The engine reuses slot 1, and the hunter does not turn on the newcomer.
func ExampleIDs() {
	withRecorder(recorder.Config{}, func(ctx context.Context, rec *recorder.Recorder) error {
		type Target struct{ Entity recorder.Ref }
		targets, err := recorder.Track[recorder.Ref, Target](rec, "Target")
		if err != nil {
			return err
		}
		ids := recorder.NewIDs[int](rec) // int is the engine's handle
		hunter, prey := ids.Assign(0), ids.Assign(1)
		if err := errors.Join(targets.Set(hunter, Target{prey}), ids.Despawn(1)); err != nil {
			return err
		}
		newcomer := ids.Assign(1)

		target, _ := targets.Get(hunter)
		_, alive := ids.Handle(target.Entity)
		fmt.Println(hunter, prey, newcomer, alive)
		return rec.Commit(ctx, 0)
	})
	// Output: 1 2 3 false
}

func ExampleRecorder_CommitTx() {
	withStore(func(ctx context.Context, store *eventstore.Store) error {
		if _, err := store.Pool().Exec(ctx, "CREATE TABLE purchase (receipt text PRIMARY KEY)"); err != nil {
			return err
		}
		rec, err := recorder.Open(ctx, store, "arena", recorder.Config{})
		if err != nil {
			return err
		}
		swords, err := recorder.Track[string, int](rec, "Swords")
		if err != nil {
			return err
		}
		for range 2 { // the same receipt is presented twice
			owned, _ := swords.Get("ann")
			if err := swords.SetBy("ann", owned+1, "shop"); err != nil {
				return err
			}
			err := rec.CommitTx(ctx, rec.NextTick(), func(ctx context.Context, tx pgx.Tx) error {
				_, err := tx.Exec(ctx, "INSERT INTO purchase VALUES ($1)", "r-1001")
				return err
			})
			if abort, ok := errors.AsType[*recorder.AbortError](err); ok {
				fmt.Println("refused; undo", abort.Undo)
			} else if err != nil {
				return err
			}
		}
		fmt.Println(swords.Get("ann"))
		return rec.Close(ctx)
	})
	// Output:
	// refused; undo [{ann Swords 2 1}]
	// 1 true
}

func ExampleRecorder_Rollback() {
	withRecorder(recorder.Config{MaxUnconfirmed: 8}, func(ctx context.Context, rec *recorder.Recorder) error {
		positions, err := recorder.Track[int, Position](rec, "Position")
		if err != nil {
			return err
		}
		game := map[int]Position{}
		for tick := range 5 {
			game[tick/3] = Position{X: float64(tick)}
			if err := errors.Join(positions.Sync(maps.All(game)), rec.Commit(ctx, rec.NextTick())); err != nil {
				return err
			}
		}

		// An input for tick 2 has arrived late.
		changes, err := rec.Rollback(1)
		if err != nil {
			return err
		}
		for id := range positions.Changed(changes) {
			if p, ok := positions.Get(id); ok {
				game[id] = p
			} else {
				delete(game, id)
			}
		}
		fmt.Println(game, "next tick", rec.NextTick())
		return rec.Confirm(1)
	})
	// Output: map[0:{1 0}] next tick 2
}

func ExampleRecorder_Clip() {
	withRecorder(recorder.Config{Window: 300}, func(ctx context.Context, rec *recorder.Recorder) error {
		health, err := recorder.Track[string, int](rec, "Health")
		if err != nil {
			return err
		}
		for hp := 100; hp >= 0; hp -= 25 {
			if err := errors.Join(health.SetBy("bob", hp, "ann"), rec.Commit(ctx, rec.NextTick())); err != nil {
				return err
			}
		}
		killcam, err := rec.Clip(rec.NextTick() - 3)
		if err != nil {
			return err
		}
		fmt.Println(killcam[0].Tick, killcam[0].Frame.Value("bob", "Health"))
		for _, line := range killcam[1:] {
			fmt.Println(line.Tick, line.Events)
		}
		return nil
	})
	// Output:
	// 2 50
	// 3 [{bob Health 25 ann}]
	// 4 [{bob Health 0 ann}]
}

// loadRocket keeps its speed in a variable, which a resumed game loses.
func loadRocket(rec *recorder.Recorder) (recorder.StepFunc, error) {
	positions, err := recorder.Track[string, Position](rec, "Position")
	speed := 0.0
	return func(_ ecs.Tick, inputs ecs.Value) error {
		if inputs == `"thrust"` {
			speed++
		}
		p, _ := positions.Get("rocket")
		return positions.Set("rocket", Position{Y: p.Y + speed})
	}, err
}

func ExampleReplay() {
	withStore(func(ctx context.Context, store *eventstore.Store) error {
		rec, err := recorder.Open(ctx, store, "arena", recorder.Config{})
		if err != nil {
			return err
		}
		step, err := loadRocket(rec)
		if err != nil {
			return err
		}
		for _, inputs := range []ecs.Value{"", `"thrust"`, `"thrust"`, "", ""} {
			tick := rec.NextTick()
			err = errors.Join(err, rec.SetInputs(inputs), step(tick, inputs), rec.Commit(ctx, tick))
		}
		if err := errors.Join(err, rec.Close(ctx)); err != nil {
			return err
		}

		result, err := recorder.Replay(ctx, store, "arena", loadRocket, recorder.ReplayOptions{From: ecs.AtTick(2)})
		if err != nil {
			return err
		}
		fmt.Println(result.Divergence)
		return nil
	})
	// Output: tick 3: component "Position" of entity "rocket", field Y: recorded 5, replayed 3
}
