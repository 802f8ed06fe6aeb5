package operations

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// patience bounds a wait that only a fault makes long.
const patience = 2 * time.Minute

// must unwraps a result whose failure would make the rest of a test meaningless.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// newPool has pgx's defaults, named statements included, as an application's own pool does.
func newPool(t *testing.T, url string) *pgxpool.Pool {
	pool := must(pgxpool.New(t.Context(), url))
	t.Cleanup(pool.Close)
	return pool
}

func connect(t *testing.T, url string) *eventstore.Store {
	store := must(eventstore.Open(t.Context(), url))
	t.Cleanup(store.Close)
	return store
}

func ask[T any](t *testing.T, pool *pgxpool.Pool, sql string, args ...any) (answer T) {
	t.Helper()
	if err := pool.QueryRow(t.Context(), sql, append([]any{pgx.QueryExecModeExec}, args...)...).Scan(&answer); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return answer
}

// game is a history that can be worked out for any tick. Different games differ at every tick.
type game int

const entities = 120

func timeOf(tick ecs.Tick) time.Time { return time.Date(2026, 1, 5, 10, 0, int(tick), 0, time.UTC) }

// at has entities that move, come and go, scenery that never changes, and a resource.
func (g game) at(tick ecs.Tick) *ecs.State {
	state := ecs.NewState(entities)
	state.Set("", "Clock", ecs.Value(fmt.Sprint(tick)))
	for n := 1; n <= entities; n++ {
		switch id := strconv.Itoa(n); {
		case n%4 == 0:
			state.Set(id, "Wall", "{}")
		case n == 1 || (n+int(tick))%9 != 0:
			state.Set(id, "Position", ecs.Value(fmt.Sprintf(`{"x":%d,"y":%d}`, n*int(tick), g)))
		}
	}
	return state
}

func (g game) write(ctx context.Context, rec *recorder.Recorder, from, to ecs.Tick) error {
	for tick := from; tick <= to; tick++ {
		if _, err := rec.Write(ctx, ecs.Line{Commit: ecs.Commit{Tick: tick, Time: timeOf(tick)}, Frame: g.at(tick)}); err != nil {
			return err
		}
	}
	return rec.Flush(ctx)
}

func openRecorder(t *testing.T, store *eventstore.Store, world string, config recorder.Config) *recorder.Recorder {
	rec := must(recorder.Open(t.Context(), store, world, config))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		_ = rec.Close(ctx) // some tests end with a recorder that has failed
	})
	return rec
}

func (g game) record(t *testing.T, store *eventstore.Store, world string, config recorder.Config, from, to ecs.Tick) *eventstore.Log {
	rec := openRecorder(t, store, world, config)
	check(g.write(t.Context(), rec, from, to))
	check(rec.Close(t.Context()))
	return rec.Log()
}

// keepRecording writes a new world until stop, which adds one more tick and returns it.
func (g game) keepRecording(t *testing.T, store *eventstore.Store, world string) (stop func() ecs.Tick) {
	rec := openRecorder(t, store, world, recorder.Config{})
	check(g.write(t.Context(), rec, 0, 0))
	var stopping atomic.Bool
	var head ecs.Tick
	var writer errgroup.Group
	writer.Go(func() (err error) {
		for last := false; !last && err == nil; time.Sleep(10 * time.Millisecond) {
			last, head = stopping.Load(), head+1
			err = g.write(t.Context(), rec, head, head)
		}
		return err
	})
	return func() ecs.Tick {
		stopping.Store(true)
		check(writer.Wait())
		check(rec.Close(t.Context()))
		return head
	}
}

// check holds a range of a world to the game, in Go and in each public view and function.
func (g game) check(t *testing.T, store *eventstore.Store, world string, from, to ecs.Tick) {
	t.Helper()
	ctx, pool := t.Context(), store.Pool()
	for _, tick := range []ecs.Tick{from, (from + to) / 2, to} {
		where, want := fmt.Sprintf("%s at %d", world, tick), g.at(tick).Hash()
		equal(t, "load of "+where, must(projection.Load(ctx, store, world, ecs.AtTick(tick), projection.Options{})).Hash(), want)
		equal(t, "state_at of "+where, stateBySQL(t, pool, "worldstore.state_at($1, $2)", world, tick).Hash(), want)
		equal(t, "events of "+where, stateBySQL(t, pool, "worldstore.events WHERE world = $1 AND tick <= $2 ORDER BY tick, seq", world, tick).Hash(), want)
		equal(t, "tick_at of "+where, ask[ecs.Tick](t, pool, "SELECT worldstore.tick_at($1, $2)", world, timeOf(tick)), tick)
	}
	for _, rows := range []string{
		"worldstore.commits WHERE world = $1 AND tick BETWEEN $2 AND $3",
		"worldstore.history($1, '1') WHERE tick BETWEEN $2 AND $3",
		"worldstore.events_between($1, $2, $3) WHERE entity = '1'",
	} {
		equal(t, rows, ask[ecs.Tick](t, pool, "SELECT count(*) FROM "+rows, world, from, to), to-from+1)
	}
	equal(t, "head of "+world, ask[ecs.Tick](t, pool, "SELECT head FROM worldstore.worlds WHERE name = $1", world), to)
	if report := must(must(store.Log(ctx, world)).Verify(ctx, eventstore.VerifyOptions{})); len(report.Problems) > 0 {
		t.Fatalf("verify %s: %v", world, report.Problems)
	}
}

func stateBySQL(t *testing.T, pool *pgxpool.Pool, from string, args ...any) *ecs.State {
	t.Helper()
	state := ecs.NewState(entities)
	var entity, component, data string
	rows, _ := pool.Query(t.Context(), "SELECT coalesce(entity, ''), component, coalesce(replace(data::text, ' ', ''), '') FROM "+from,
		append([]any{pgx.QueryExecModeExec}, args...)...)
	_, err := pgx.ForEachRow(rows, []any{&entity, &component, &data}, func() error {
		state.Set(entity, component, ecs.Value(data))
		return nil
	})
	if err != nil {
		t.Fatalf("%s: %v", from, err)
	}
	return state
}

// project brings the typed tables up to the head, and checks them against the game.
func (g game) project(t *testing.T, store *eventstore.Store, world string, head ecs.Tick) projection.Status {
	t.Helper()
	result := must(projection.Project(t.Context(), store, world, projection.ProjectOptions{Into: "tables"}))
	equal(t, "the tables' tick", result.Tick, head)
	equal(t, "the tables' position", ask[ecs.Value](t, store.Pool(), `SELECT format('{"x":%s,"y":%s}', x, y) FROM tables."Position" WHERE entity = '1'`),
		g.at(head).Value("1", "Position"))
	return result.Status
}

// follower applies what [projection.Follow] yields, as far as the test asks.
type follower struct {
	next   func() (ecs.Line, error, bool)
	state  *ecs.State
	frames int
}

// follow returns once the follower holds its first frame.
func follow(t *testing.T, store *eventstore.Store, world string) *follower {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	next, stop := iter.Pull2(projection.Follow(ctx, store, world, projection.FollowOptions{}))
	t.Cleanup(func() {
		cancel()
		stop()
	})
	f := &follower{next: next}
	f.step(t)
	return f
}

func (f *follower) step(t *testing.T) {
	t.Helper()
	switch line, err, ok := f.next(); {
	case err != nil || !ok:
		t.Fatalf("the follower ended: %v", err)
	case line.Frame != nil:
		f.state, f.frames = line.Frame, f.frames+1
		f.state.Tick = line.Tick
	default:
		equal(t, "the follower's next tick", line.Tick, f.state.Tick+1)
		f.state.Apply(line.Commit)
	}
}

func (f *follower) reach(t *testing.T, g game, tick ecs.Tick) {
	t.Helper()
	for f.state.Tick < tick {
		f.step(t)
	}
	equal(t, fmt.Sprintf("the follower's state at %d", tick), f.state.Hash(), g.at(tick).Hash())
}

// fill leaves every kind of stored thing: rows, pages, snapshots, a base commit, a fork, a tag and a checkpoint.
func fill(t *testing.T, store *eventstore.Store) {
	t.Helper()
	ctx := t.Context()
	arena := game(1).record(t, store, "arena", recorder.Config{}, 0, 40)
	must(arena.Fork(ctx, "fork", ecs.AtTick(20)))
	must(arena.Tag(ctx, "boss", ecs.AtTick(25), eventstore.TagOptions{}))
	must(arena.Compact(ctx, ecs.AtTick(30)))
	must(arena.Prune(ctx, ecs.AtTick(10), eventstore.PruneOptions{}))
	if _, _, err := arena.Snapshot(ctx); err != nil {
		t.Fatal(err)
	}
	game(1).project(t, store, "arena", 40)
	game(2).record(t, store, "fork", recorder.Config{}, 21, 30)
	game(3).record(t, store, "packed", recorder.Config{Packed: true}, 0, 40)
}

func checkFilled(t *testing.T, store *eventstore.Store) {
	t.Helper()
	game(1).check(t, store, "arena", 10, 40)
	game(2).check(t, store, "fork", 21, 30)
	game(3).check(t, store, "packed", 0, 40)
	for world, at := range map[string]ecs.Position{"arena": ecs.AtTag("boss"), "fork": ecs.First()} {
		state := must(projection.Load(t.Context(), store, world, at, projection.Options{}))
		equal(t, fmt.Sprintf("%s at %v", world, at), state.Hash(), game(1).at(state.Tick).Hash())
	}
}

// carryOn checks that a filled store takes new ticks and new worlds, and that its read model resumes.
func carryOn(t *testing.T, store *eventstore.Store) {
	t.Helper()
	game(1).record(t, store, "arena", recorder.Config{}, 41, 50)
	game(4).record(t, store, "later", recorder.Config{}, 0, 5)
	game(1).check(t, store, "arena", 10, 50)
	game(4).check(t, store, "later", 0, 5)
	equal(t, "the read model was rebuilt", game(1).project(t, store, "arena", 50).Rebuilt, false)
}
