//go:build unix

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// operation is something that a process does to the worlds, over and over.
type operation struct {
	name string
	// worlds each get a goroutine. The default is the games' worlds, once they have some ticks.
	worlds []string
	// game marks a writer whose reports must go on rising whenever the database is usable.
	game bool
	// follows marks a reader whose reports must reach the head in the end.
	follows bool
	// step does one round, and reports a tick if it got something done. It may be killed at
	// any point. Any error but [eventstore.ErrUnavailable] fails the test.
	step func(context.Context, *worker) error
	// check, if set, runs for each world once every process has ended.
	check func(context.Context, *worker) error
}

var operations = map[string]operation{}

func register(op operation) bool {
	if op.worlds == nil {
		op.worlds = worlds
	}
	operations[op.name] = op
	return true
}

// worker is an operation at work on one world.
type worker struct {
	store    *eventstore.Store
	world    string
	takeover bool
	// reported is the highest tick that the operation has reported, in any process, or -1.
	reported ecs.Tick
	// log and extent are the world as the round began. A game has neither.
	log    *eventstore.Log
	extent eventstore.World
}

// report tells the test how far the operation has got.
func (w *worker) report(tick ecs.Tick) {
	if tick > w.reported {
		w.reported = tick
		fmt.Println(w.world, tick)
	}
}

func (w *worker) look(ctx context.Context) (err error) {
	if w.log, err = w.store.Log(ctx, w.world); err == nil {
		w.extent, err = w.log.World(ctx)
	}
	return err
}

// anyTick is one that the world had as the round began.
func (w *worker) anyTick() ecs.Tick {
	return w.extent.First + rand.N(w.extent.Head-w.extent.First+1)
}

// ignore returns nil for an error that a neighbour may rightly cause.
func ignore(err, allowed error) error {
	if errors.Is(err, allowed) {
		return nil
	}
	return err
}

// permanent fails the test even for an outage, where a call promises to wait one out.
func permanent(err error) error {
	if errors.Is(err, eventstore.ErrUnavailable) {
		return errors.New("gave up in an outage: " + err.Error())
	}
	return err
}

// ordersEnv makes the test binary a worker process.
const ordersEnv = "WORLDSTORE_FAULTS_ORDERS"

type orders struct {
	Operation, URL string
	Takeover       bool
	Seed           uint64
	Reported       map[string]ecs.Tick
}

const (
	exitFenced = 3
	// rest is the pause between rounds.
	rest = 300 * time.Millisecond
)

// work is the main function of a worker process. It returns only a failure.
func work(text string) error {
	var given orders
	if err := json.Unmarshal([]byte(text), &given); err != nil {
		return err
	}
	op := operations[given.Operation]
	*seed = given.Seed
	failed := make(chan error)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		failed <- errors.New("the test has ended")
	}()

	ctx := context.Background()
	pool, err := pgxpool.New(ctx, given.URL)
	if err != nil {
		return err
	}
	config := eventstore.Config{Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	store, err := eventstore.New(ctx, pool, config)
	for errors.Is(err, eventstore.ErrUnavailable) {
		time.Sleep(rest)
		store, err = eventstore.New(ctx, pool, config)
	}
	if err != nil {
		return err
	}
	for _, world := range op.worlds {
		w := &worker{store: store, world: world, takeover: given.Takeover, reported: given.Reported[world]}
		go func() { failed <- fmt.Errorf("world %s: %w", world, w.repeat(ctx, op)) }()
	}
	return <-failed
}

func (w *worker) repeat(ctx context.Context, op operation) error {
	for ; ; time.Sleep(rest) {
		var err error
		if !op.game {
			err = w.look(ctx)
		}
		if err == nil {
			err = op.step(ctx, w)
		}
		if ignore(err, eventstore.ErrUnavailable) != nil {
			return err
		}
	}
}
