package projection_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/upcast"
)

func TestRandomSeeksAndStepsEqualFreshLoads(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").improvise(3, 160, 24)
	for i, sel := range selections {
		moves := 150
		if i == 0 {
			moves = 1000
		}
		wander(t, s, rand.New(rand.NewPCG(3, uint64(i))), moves, projection.Options{Selection: sel})
		wander(t, s, rand.New(rand.NewPCG(4, uint64(i))), moves/3, projection.Options{Selection: sel, AsWritten: true})
	}
}

// wander starts at the head, and mostly keeps going the way that it was.
func wander(t *testing.T, s *story, rng *rand.Rand, moves int, options projection.Options) {
	ctx, last := t.Context(), len(s.states)-1
	cursor := must(projection.NewCursor(ctx, s.store, s.name, ecs.Head(), options))
	at, direction, before := last, -1, expected(t, s.head(), options)
	for range moves {
		var changes []ecs.Change
		var err error
		if rng.IntN(8) == 0 {
			direction = -direction
		}
		if rng.IntN(8) == 0 {
			if at = min(max(at+rng.IntN(9)-4, 0), last); rng.IntN(2) == 0 {
				at = rng.IntN(last + 1)
			}
			tick := s.states[at].Tick
			if at < last {
				tick += ecs.Tick(rng.Int64N(int64(s.states[at+1].Tick - tick)))
			}
			changes, err = cursor.Seek(ctx, ecs.AtTick(tick))
		} else {
			step, moved := cursor.Next, false
			if direction < 0 {
				step = cursor.Prev
			}
			changes, moved, err = step(ctx)
			if room := at+direction >= 0 && at+direction <= last; moved != room {
				t.Fatalf("%+v: a step of %d from commit %d: moved is %v, error %v", options, direction, at, moved, err)
			}
			at = min(max(at+direction, 0), last)
		}
		want := expected(t, s.states[at], options)
		if wantChanges := ecs.Diff(before, want); err != nil || !slices.Equal(changes, wantChanges) {
			t.Fatalf("%+v: arriving at commit %d: got %v, %v, want %v", options, at, changes, err, wantChanges)
		}
		sameState(t, cursor.State(), want)
		if got := cursor.Commit().Inputs; got != ecs.Value(fmt.Sprint(at)) {
			t.Fatalf("commit %d has the inputs of commit %s", at, got)
		}
		before = want
	}
}

func TestAroundGivesEitherSideOfATick(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := newStory(t, newStore(t), "w").
		add(0, 1, events(`1.Pos=0`, `2.Pos=7`, `3.Pos=1`)).
		add(10, 2, events(`1.Position=100`, `3.Position`)).write()
	cursor := must(projection.NewCursor(ctx, s.store, "w", ecs.AtTick(4), projection.Options{}))
	check := func(entity, want string) {
		t.Helper()
		before, after, err := cursor.Around(ctx, entity, "Position")
		if got := fmt.Sprint(before, after); err != nil || got != want {
			t.Errorf("entity %s: got %s, %v, want %s", entity, got, err, want)
		}
	}
	check("1", "{0 0} {10 100}")
	check("2", "{0 7} {10 7}")
	check("3", "{0 1} {10 }")
	must(cursor.Seek(ctx, ecs.Head()))
	check("1", "{10 100} {10 100}")
	s.add(11, 2, events(`1.Position=110`)).write()
	must(cursor.Seek(ctx, ecs.AtTick(10)))
	check("1", "{10 100} {11 110}")
}

func TestCursorAtTheEdges(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := newStory(t, newStore(t), "w").add(0, 1, events(`1.Pos=0`)).write()
	cursor := must(projection.NewCursor(ctx, s.store, "w", ecs.Head(), projection.Options{}))
	s.add(math.MaxInt64-1, 1, events(`1.Pos=1`)).add(math.MaxInt64, 2, nil).write()
	if changes, moved, err := cursor.Next(ctx); !moved || len(changes) != 1 {
		t.Fatalf("a commit written after the cursor opened: got %v, %v, %v", changes, moved, err)
	}
	if _, _, err := cursor.Next(ctx); !errors.Is(err, upcast.ErrTooOld) {
		t.Errorf("stepping into a newer version: got %v", err)
	}
	lines := collect(t, projection.Play(ctx, s.store, "w", projection.PlayOptions{From: ecs.Head(), To: ecs.First(), Step: 1 << 62}))
	lines = append(lines, collect(t, projection.Play(ctx, s.store, "w", projection.PlayOptions{From: ecs.First(), Step: 1 << 62}))...)
	if len(lines) != 4 || lines[1].Tick != 0 || lines[3].Tick != math.MaxInt64 {
		t.Errorf("timelapses over every possible tick gave %+v", lines)
	}
	must(s.log().Rewind(ctx, ecs.First(), eventstore.RewindOptions{KeepAs: "old"}))
	if _, err := cursor.Seek(ctx, ecs.Head()); !errors.Is(err, eventstore.ErrRewound) {
		t.Errorf("seeking after a rewind: got %v", err)
	}
}

func TestFailedMoveLeavesTheCursorWhereItWas(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := newStory(t, newStore(t), "w").
		add(0, 1, events(`1.Body={"mass":1,"size":1}`)).
		add(1, 1, events(`1.Pos=1`)).
		add(2, 1, events(`1.Pos=2`, `1.Body="no fields"`)).
		add(3, 1, events(`1.Body`)).write()
	options := projection.Options{Schema: gameSchema}
	cursor := must(projection.NewCursor(ctx, s.store, "w", ecs.First(), options))
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	if _, _, err := cursor.Next(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	if _, err := cursor.Seek(ctx, ecs.AtTick(2)); !errors.Is(err, ecs.ErrInvalid) || cursor.Commit().Tick != 0 {
		t.Fatalf("seeking to a value that fails its step: got %v, at tick %d", err, cursor.Commit().Tick)
	}
	// A tick that cannot be upcast must not stand in the way of those after it.
	if got := spellEvents(eventsOf(must(cursor.Seek(ctx, ecs.AtTick(3))))); got != `1.Mass 1.Position=2 1.Size` {
		t.Errorf("seeking past it changed %s", got)
	}
	sameState(t, cursor.State(), s.load(ecs.AtTick(3), options))
}

// This test is not parallel, because it measures the heap.
func TestCursorMemoryDoesNotGrowWithHistory(t *testing.T) {
	const commits, valueBytes = 500, 128 << 10
	ctx, store := t.Context(), newStore(t)
	s := newStory(t, store, "w")
	for tick := range ecs.Tick(commits) {
		s.add(tick, 1, events(fmt.Sprintf(`1.Blob="%d%s"`, tick, strings.Repeat("x", valueBytes)), fmt.Sprintf(`%d.Pos=1`, tick)))
	}
	s.write().states = nil
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	start := heap()
	cursor := must(projection.NewCursor(ctx, store, "w", ecs.First(), projection.Options{}))
	for _, step := range []func(context.Context) ([]ecs.Change, bool, error){cursor.Next, cursor.Prev} {
		for i := range commits - 1 {
			if _, moved, err := step(ctx); !moved {
				t.Fatalf("step %d: %v", i, err)
			}
		}
		if grown := heap() - start; grown > commits*valueBytes/3 {
			t.Errorf("the heap grew by %d bytes, over a history of %d", grown, commits*valueBytes)
		}
	}
	runtime.KeepAlive(cursor)
}
