package operations

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
)

func TestReadsOnAStandby(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	primary := pgtest.NewServer(t, pgtest.ServerConfig{})
	standby := primary.Standby()
	store, replica := connect(t, primary.URL()), connect(t, standby.URL())

	fill(t, store)
	standby.CatchUp()
	checkFilled(t, replica)

	viewer := follow(t, replica, "arena")
	carryOn(t, store)
	viewer.reach(t, 1, 50)
	must(must(store.Log(ctx, "arena")).Compact(ctx, ecs.Head()))
	game(1).record(t, store, "arena", recorder.Config{Packed: true}, 51, 60)
	viewer.reach(t, 1, 60)
	equal(t, "frames", viewer.frames, 1)
	game(1).check(t, replica, "arena", 10, 60)

	arena := must(replica.Log(ctx, "arena"))
	for name, write := range map[string]func() error{
		"record":  func() error { _, err := recorder.Open(ctx, replica, "arena", recorder.Config{}); return err },
		"fork":    func() error { _, err := arena.Fork(ctx, "other", ecs.Head()); return err },
		"compact": func() error { _, err := arena.Compact(ctx, ecs.Head()); return err },
		"drop":    func() error { return arena.Drop(ctx, eventstore.DropOptions{Takeover: true}) },
		"project": func() error {
			_, err := projection.Project(ctx, replica, "arena", projection.ProjectOptions{Into: "tables"})
			return err
		},
	} {
		if err := write(); err == nil || !strings.Contains(err.Error(), "read-only") {
			t.Errorf("%s on a standby: got %v, want it to say read-only", name, err)
		}
	}
}

// cluster is a primary and its standby behind one address.
type cluster struct {
	primary *pgtest.Server
	standby *pgtest.Standby
	address *pgtest.Proxy
}

func newCluster(t *testing.T) cluster {
	primary := pgtest.NewServer(t, pgtest.ServerConfig{})
	return cluster{primary, primary.Standby(), pgtest.NewProxy(t, primary.URL())}
}

func (c cluster) redirect() { c.address.Redirect(c.standby.URL()) }

func TestFailoverThatLosesNothing(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	c := newCluster(t)
	store := connect(t, c.address.URL())
	rec := openRecorder(t, store, "arena", recorder.Config{})
	check(game(1).write(ctx, rec, 0, 20))
	viewer := follow(t, store, "arena")
	c.standby.CatchUp()

	// The address reaches the standby before it is promoted, while the game goes on.
	c.primary.Kill()
	c.redirect()
	written := make(chan error, 1)
	go func() { written <- game(1).write(ctx, rec, 21, 40) }()
	game(1).check(t, connect(t, c.address.URL()), "arena", 0, 20)
	c.standby.Promote()
	check(<-written)

	viewer.reach(t, 1, 40)
	equal(t, "frames", viewer.frames, 1)
	game(1).check(t, connect(t, c.address.URL()), "arena", 0, 40)
}

func TestFailoverThatLosesDurableTicks(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	c := newCluster(t)
	store := connect(t, c.address.URL())
	recorders := map[string]*recorder.Recorder{}
	for _, world := range []string{"behind", "overtaken"} {
		recorders[world] = openRecorder(t, store, world, recorder.Config{})
		check(game(1).write(ctx, recorders[world], 0, 20))
	}
	game(1).project(t, store, "overtaken", 20)
	c.standby.CatchUp()
	c.standby.Detach()

	recorders["unborn"] = openRecorder(t, store, "unborn", recorder.Config{})
	viewers := map[string]*follower{}
	for world, rec := range recorders {
		check(game(1).write(ctx, rec, rec.NextTick(), 30))
		if world != "unborn" {
			viewers[world] = follow(t, store, world)
		}
	}
	game(1).project(t, store, "overtaken", 30)
	onStandby := follow(t, connect(t, c.standby.URL()), "overtaken")

	// One world passes its old head, with other ticks, before its old clients reconnect.
	c.primary.Kill()
	c.standby.Promote()
	promoted := connect(t, c.standby.URL())
	game(2).record(t, promoted, "overtaken", recorder.Config{Takeover: true}, 21, 35)
	c.redirect()

	for world, want := range map[string]error{"behind": eventstore.ErrLostTicks, "unborn": eventstore.ErrFenced, "overtaken": eventstore.ErrFenced} {
		for range 2 {
			if err := game(1).write(ctx, recorders[world], 36, 36); !errors.Is(err, want) {
				t.Errorf("the old writer of %s: got %v, want %v", world, err, want)
			}
		}
	}
	game(1).check(t, promoted, "behind", 0, 20)
	game(2).check(t, promoted, "overtaken", 21, 35)

	// Followers that saw the lost ticks start again from a frame. One that did not goes straight on.
	for _, viewer := range viewers {
		viewer.step(t)
		equal(t, "frames", viewer.frames, 2)
	}
	viewers["overtaken"].reach(t, 2, 35)
	onStandby.reach(t, 2, 35)
	equal(t, "frames on the standby", onStandby.frames, 1)

	// The game resumes from what is left, and a read model's checkpoint went back with its tables.
	resumed := openRecorder(t, promoted, "behind", recorder.Config{Takeover: true})
	equal(t, "the tick to resume from", resumed.NextTick(), 21)
	check(game(2).write(ctx, resumed, 21, 35))
	viewers["behind"].reach(t, 2, 35)
	equal(t, "the read model was rebuilt", game(2).project(t, promoted, "overtaken", 35).Rebuilt, false)
}
