package eventstore_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
)

// thinned is what thinning by ticks should leave of a history, worked out from whole states.
func thinned(history []ecs.Commit, before, step ecs.Tick, keep string, tagged ecs.Tick) (left []ecs.Commit) {
	exact, now, actors, lost := values{}, values{}, values{}, false
	for i, c := range history {
		var events []ecs.Event
		for _, e := range c.Events {
			key := [2]string{e.Entity, e.Component}
			if now[key], actors[key] = string(e.Data), e.Actor; e.Component == keep {
				events = append(events, e)
			}
		}
		stays := i == 0 || i == len(history)-1 || c.Tick/step >= before/step || c.Tick == tagged || c.Tick/step != history[i+1].Tick/step ||
			c.Version != history[i-1].Version || c.Version != history[i+1].Version
		switch {
		case !stays:
			c.Kind, c.Events = ecs.KindInexact, events
		case lost:
			for _, key := range slices.SortedFunc(maps.Keys(now), func(a, b [2]string) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) }) {
				if now[key] != exact[key] && key[1] != keep {
					events = append(events, ecs.Event{Entity: key[0], Component: key[1], Data: ecs.Value(now[key]), Actor: actors[key]})
				}
			}
			c.Kind, c.Events = ecs.KindThinned, events
		}
		if lost = !stays; stays {
			exact = maps.Clone(now)
		}
		if stays || len(events) > 0 {
			left = append(left, c)
		}
	}
	return left
}

func denseHistory(seed uint64, commits int) []ecs.Commit {
	history := randomHistory(seed, 0, commits, 6, 2)
	for i := range history {
		history[i].Tick = ecs.Tick(i + i/50*23)
	}
	return history
}

func every(ticks ecs.Tick, keep ...string) eventstore.ThinOptions {
	return eventstore.ThinOptions{Every: eventstore.Step{Ticks: ticks}, KeepComponents: keep}
}

func TestThinKeepsOneStateForEachInterval(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store, history := t.Context(), newStore(t), denseHistory(1, 200)
		log := record(t, store, "w", config, history)
		must(log.Fork(ctx, "fork", ecs.AtTick(40)))
		must(log.Tag(ctx, "save", ecs.AtTick(33), eventstore.TagOptions{}))
		fails(t, failure(log.Thin(ctx, ecs.Position{}, every(10))), ecs.ErrInvalid)
		fails(t, failure(log.Thin(ctx, ecs.Head(), every(0))), ecs.ErrInvalid)

		dry := every(10, "Name")
		dry.DryRun = true
		foretold, events, want := must(log.Thin(ctx, ecs.AtTick(235), dry)), must(log.Info(ctx)).Events, thinned(history, 235, 10, "Name", 33)
		var removed eventstore.ThinReport
		for _, before := range []ecs.Tick{15, 60, 61, 147, 235, 235} {
			r := must(log.Thin(ctx, ecs.AtTick(before), every(10, "Name")))
			removed.Commits, removed.Events = removed.Commits+r.Commits, removed.Events+r.Events
		}
		checkWorld(t, store, "w", want)
		same(t, "the dry run", foretold, removed)
		same(t, "removed", removed, eventstore.ThinReport{Commits: int64(len(history) - len(want)), Events: events - must(log.Info(ctx)).Events})
		same(t, "sources", count(t, store, "worldstore.thinned"), 1)
		var counted int64
		for _, b := range must(log.Activity(ctx, eventstore.ActivityQuery{Buckets: 7})).Buckets {
			counted += b.Events
		}
		same(t, "activity", counted, events-removed.Events)

		// A coarser step builds on a finer one, and a finer one then finds nothing.
		must(log.Thin(ctx, ecs.AtTick(235), every(30, "Name")))
		same(t, "finer", must(log.Thin(ctx, ecs.AtTick(210), every(10, "Name"))), eventstore.ThinReport{})
		must(log.Compact(ctx, ecs.Head()))
		got := must(collect(log.Headers(ctx, 0, 209)))
		for i, c := range slices.DeleteFunc(thinned(history, 235, 30, "Name", 33), func(c ecs.Commit) bool { return c.Tick > 209 }) {
			same(t, "coarser", fmt.Sprint(got[i].Tick, got[i].Kind, got[i].NumEvents), fmt.Sprint(c.Tick, c.Kind, len(c.Events)))
		}
		same(t, "problems", must(log.Verify(ctx, eventstore.VerifyOptions{})).Problems, nil)
		checkWorld(t, store, "fork", history[:41])
	})
}

func TestThinOvertakesAPinnedReader(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	log := record(t, store, "w", eventstore.WriterConfig{}, denseHistory(2, 45))
	early, _, err := log.Pin(ctx)
	check(err)
	must(log.Thin(ctx, ecs.Head(), every(10, "Name")))
	late, _, err := log.Pin(ctx)
	check(err)
	for at := ecs.Tick(10); at < 19; at++ {
		fails(t, failure(collect(early.Commits(ctx, at+1, 44))), eventstore.ErrPruned, "9 and 19")
		fails(t, failure(collect(early.Commits(ctx, 10, at))), eventstore.ErrPruned)
		fails(t, failure(early.State(ctx, ecs.AtTick(at), eventstore.Filter{})), eventstore.ErrPruned)
		must(collect(late.Commits(ctx, at+1, 44)))
	}
	must(collect(early.Commits(ctx, 20, 44)))
}

func TestThinOvertakesAFollower(t *testing.T) {
	t.Parallel()
	ctx, store, history := t.Context(), newStore(t), denseHistory(2, 45)[:30] // of one version
	// follow starts inside an interval, which is thinned away once the first frame has come.
	follow := func(catchup projection.Catchup) (ecs.Line, error) {
		log := record(t, store, catchup.String(), eventstore.WriterConfig{}, history)
		for line, err := range projection.Follow(ctx, store, log.Name(), projection.FollowOptions{From: ecs.AtTick(12), Catchup: catchup}) {
			if err != nil || line.Tick != 12 {
				return line, err
			}
			must(log.Thin(ctx, ecs.Head(), every(10)))
		}
		panic("the follower ended with no error")
	}
	fails(t, failure(follow(projection.CatchupTicks)), eventstore.ErrPruned, "9 and 19")
	if line := must(follow(projection.CatchupDelta)); line.Frame != nil {
		same(t, "the frame", valuesOf(line.Frame), replay(history))
	} else { // it had read tick 12 in time
		same(t, "tick 12 and the delta", replay(append(history[:13:13], line.Commit)), replay(history))
	}

	// One that comes back afterwards holds a state that the log no longer has.
	options := projection.FollowOptions{Resume: &projection.Resume{Tick: 12, Time: history[12].Time}, Catchup: projection.CatchupDelta}
	for line, err := range projection.Follow(ctx, store, "delta", options) {
		if check(err); line.Frame == nil {
			t.Fatalf("got a delta at tick %d; want a frame", line.Tick)
		}
		same(t, "the frame", valuesOf(line.Frame), replay(history))
		break
	}
}

// A time means the exact tick before it, which may also be before a transfer.
func TestARewindByTimeIntoThinnedHistoryStopsAtATransfer(t *testing.T) {
	t.Parallel()
	ctx, entries := t.Context(), entriesOf(goldAt(0, 1, 2, 3, 4)...)
	w, gone := openWriter(t, newStore(t), "w", eventstore.WriterConfig{}), new(ecs.State)
	gone.Set("2", "Gold", "1")
	entries[1].Sent = []eventstore.Transfer{must(w.NewTransfer(ctx, "elsewhere", gone))}
	check(w.Append(ctx, entries))
	check(w.Close(ctx))
	must(w.Log().Thin(ctx, ecs.Head(), every(4, "Gold")))
	fails(t, failure(w.Log().Rewind(ctx, ecs.AtTime(entries[2].Time), eventstore.RewindOptions{KeepAs: "old"})), eventstore.ErrConflict, "transfer at tick 1")
}

// Whatever comes before any one statement of a thinning, no kept state is lost and a second run agrees.
func TestThinBesideOtherChanges(t *testing.T) {
	t.Parallel()
	ctx, url, history := t.Context(), pgtest.New(t), denseHistory(3, 25)
	store := connect(t, url)
	racing, wire := connectTripwire(t, url)
	origin := record(t, store, "origin", eventstore.WriterConfig{}, history)
	for n, more := 1, true; more; n += 2 {
		name := fmt.Sprint("w", n)
		must(origin.Fork(ctx, name, ecs.Head()))
		log, raced := must(store.Log(ctx, name)), must(racing.Log(ctx, name))
		must(log.Thin(ctx, ecs.AtTick(5), every(5)))
		running, kill := context.WithCancel(ctx)
		tagged := ecs.Tick(-1)
		wire.arm(n, func() {
			quick, cancel := context.WithTimeout(ctx, 300*time.Millisecond) // the thinning may hold the lock
			defer cancel()
			switch n / 2 % 3 {
			case 0:
				kill()
			case 1:
				_, _ = log.Tag(quick, "save", ecs.AtTick(11), eventstore.TagOptions{})
			case 2:
				_, _ = log.Thin(quick, ecs.AtTick(15), every(5))
			}
		})
		if _, err := raced.Thin(running, ecs.Head(), every(5)); running.Err() == nil {
			check(err)
		}
		kill()
		more = wire.disarm()
		must(log.Thin(ctx, ecs.Head(), every(5)))
		for _, tag := range must(log.Tags(ctx)) {
			tagged = tag.Tick
		}
		same(t, name, must(collect(log.Commits(ctx, 0, 24))), thinned(history, 24, 5, "", tagged))
	}
}
