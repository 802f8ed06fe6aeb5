// Sandbox is a game on the box2d physics engine, persisted by worldstore. Two
// fleets fight in a field of rocks, at 60 ticks a second:
//
//	go run ./examples/sandbox -world arena -ticks 600
//
// Stop it in any way, kill -9 included, and the next run plays on from the last
// durable tick. The state that it resumes from is exact. What happens next is
// not what would have happened, because box2d keeps solver state of its own.
//
// The game (game.go) knows nothing of worldstore. All that ties the two
// together is in save.go, and killcam.go cuts clips beside the running game.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/localdb"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

var (
	database    = flag.String("db", "", "PostgreSQL `URL` (default: WORLDSTORE_URL, else worldctl's local database)")
	world       = flag.String("world", "sandbox", "`name` of the world to start or resume")
	ticks       = flag.Uint("ticks", 10*tickRate, "play until the head has moved by `N`")
	killcamFile = flag.String("killcam", "killcam.jsonl", "`file` that holds the latest killcam")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 {
		log.Printf("unexpected argument %q", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	if err := run(); err != nil {
		log.Fatal("sandbox: ", err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	url, err := localdb.Resolve(ctx, *database, localdb.Config{Notify: func(message string) { log.Print(message) }})
	if err != nil {
		return err
	}
	store, err := eventstore.Open(ctx, url)
	if err != nil {
		return err
	}
	defer store.Close()
	schema, err := upcast.Parse("schema.yaml", []byte(schemaFile))
	if err != nil {
		return err
	}
	// After a crash, this waits a few seconds for the dead writer's lease to run out.
	rec, err := recorder.Open(ctx, store, *world, recorder.Config{Schema: schema, Window: killcamTicks, Logger: slog.Default()})
	if err != nil {
		return err
	}
	err = play(ctx, rec)

	// Ctrl-C ends ctx, and the last ticks still have to be written.
	closing, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	stop() // a second Ctrl-C gives up on them
	if err := errors.Join(err, rec.Close(closing)); err != nil {
		return err
	}
	fmt.Printf("world %q is saved at tick %d\n", *world, rec.Stats().Durable)
	return nil
}

// play is the game loop. It returns early, with no error, when ctx ends.
func play(ctx context.Context, rec *recorder.Recorder) error {
	s, err := track(rec)
	if err != nil {
		return err
	}
	var g *game
	if rec.NextTick() == 0 {
		g = newGame()
		g.replenish(rockCount, fleetSize)
		err = s.commit(ctx, g)
	} else {
		g, err = s.load()
	}
	if err != nil {
		return err
	}
	fmt.Printf("playing world %q on from tick %d\n", *world, g.tick)

	camera := killcam{rec: rec, file: *killcamFile}
	defer camera.wait()
	clock := time.NewTicker(time.Second / tickRate)
	defer clock.Stop()
	for range *ticks {
		<-clock.C
		g.step()
		if err := s.commit(ctx, g); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		camera.watch(g)
		if g.tick%tickRate == 0 {
			fmt.Printf("tick %d: %d bodies, red %d blue %d, durable up to %d\n",
				g.tick, g.physics.GetBodyCount(), g.score[red], g.score[blue], rec.Stats().Durable)
		}
	}
	return nil
}
