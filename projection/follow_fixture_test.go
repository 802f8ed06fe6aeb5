package projection_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

// longEnough only ends a test that would otherwise hang.
const longEnough = 3 * time.Minute

// briskly is for tests in which only polling can find a commit.
var briskly = eventstore.Config{Poll: 10 * time.Millisecond}

// process returns a store with a pool of its own, as another process would have.
func process(t *testing.T, url string, config eventstore.Config, tune ...func(*pgxpool.Config)) *eventstore.Store {
	t.Helper()
	settings := must(pgxpool.ParseConfig(url))
	for _, change := range tune {
		change(settings)
	}
	pool := must(pgxpool.NewWithConfig(context.Background(), settings))
	t.Cleanup(pool.Close)
	store := must(eventstore.New(t.Context(), pool, config))
	t.Cleanup(store.Close)
	return store
}

func oneConnection(config *pgxpool.Config) { config.MaxConns = 1 }

// liveGame is a writer that stays open.
type liveGame struct {
	t *testing.T
	*eventstore.Writer
}

func startGame(t *testing.T, store *eventstore.Store, world string) liveGame {
	t.Helper()
	w := must(store.OpenWriter(t.Context(), world, eventstore.WriterConfig{Create: true, Takeover: true}))
	t.Cleanup(func() { _ = w.Close(context.Background()) }) // it may have been fenced
	return liveGame{t, w}
}

func (g liveGame) try(tick ecs.Tick, list []ecs.Event) error {
	return g.Append(g.t.Context(), []eventstore.Entry{{Commit: ecs.Commit{Tick: tick, Version: g.World().Version, Events: list}}})
}

func (g liveGame) commit(tick ecs.Tick, specs ...string) liveGame {
	g.t.Helper()
	if err := g.try(tick, events(specs...)); err != nil {
		g.t.Fatal(err)
	}
	return g
}

// count commits each tick of a range with the tick as the value of a.N.
func (g liveGame) count(from, to ecs.Tick) liveGame {
	g.t.Helper()
	for tick := from; tick <= to; tick++ {
		g.commit(tick, fmt.Sprint("a.N=", tick))
	}
	return g
}

func (g liveGame) rewind(to ecs.Tick) {
	g.t.Helper()
	must(g.Log().Rewind(g.t.Context(), ecs.AtTick(to), eventstore.RewindOptions{KeepAs: "abandoned", Takeover: true}))
}

func (g liveGame) prune(before ecs.Tick) eventstore.PruneReport {
	return must(g.Log().Prune(g.t.Context(), ecs.AtTick(before), eventstore.PruneOptions{}))
}

// watcher takes a follower's lines one at a time, and folds them into a state.
type watcher struct {
	t     *testing.T
	pull  func() (ecs.Line, error, bool)
	state *ecs.State
}

func watch(t *testing.T, store *eventstore.Store, world string, options projection.FollowOptions) *watcher {
	ctx, cancel := context.WithTimeout(t.Context(), longEnough)
	t.Cleanup(cancel)
	pull, stop := iter.Pull2(projection.Follow(ctx, store, world, options))
	t.Cleanup(stop)
	return &watcher{t: t, pull: pull, state: new(ecs.State)}
}

func (w *watcher) next() ecs.Line {
	w.t.Helper()
	line, err, ok := w.pull()
	if err != nil || !ok {
		w.t.Fatalf("the follower ended after tick %d: %v", w.state.Tick, err)
	}
	if line.Frame != nil {
		w.state = line.Frame.Clone()
	} else {
		w.state.Apply(line.Commit)
	}
	return line
}

// expect takes lines spelt "3 frame a.N=3" or "4 a.N=4".
func (w *watcher) expect(lines ...string) (last ecs.Line) {
	w.t.Helper()
	for _, want := range lines {
		last = w.next()
		got := fmt.Sprint(last.Tick, " ", spellEvents(last.Events))
		if last.Frame != nil {
			got = fmt.Sprint(last.Tick, " frame ", spell(last.Frame))
		}
		if got = strings.TrimSpace(got); got != want {
			w.t.Fatalf("got line %q, want %q", got, want)
		}
	}
	return last
}

func (w *watcher) expectEnd(want error) {
	w.t.Helper()
	if line, err, _ := w.pull(); !errors.Is(err, want) {
		w.t.Fatalf("got tick %d and error %v, want %v", line.Tick, err, want)
	}
	if _, _, more := w.pull(); more {
		w.t.Fatal("the sequence went on after its error")
	}
}

func resumeAt(line ecs.Line) *projection.Resume {
	return &projection.Resume{Tick: line.Tick, Time: line.Time, Version: line.Version}
}

func waitUntil(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(longEnough); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

// keepRunning runs work until the test ends, and fails the test if work ends sooner.
func keepRunning(t *testing.T, work func(context.Context) error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := work(t.Context()); !errors.Is(err, context.Canceled) {
			t.Errorf("it ended by itself: %v", err)
		}
	}()
	t.Cleanup(func() { <-done })
}

// sqlText returns a query's result as "a,b; c,d".
func sqlText(t *testing.T, store *eventstore.Store, query string) string {
	t.Helper()
	rows, _ := store.Pool().Query(t.Context(), query, pgx.QueryExecModeSimpleProtocol)
	lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		var cells []string
		for _, cell := range row.RawValues() {
			if cell == nil {
				cell = []byte("NULL")
			}
			cells = append(cells, string(cell))
		}
		return strings.Join(cells, ","), nil
	})
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return strings.Join(lines, "; ")
}

func expectSQL(t *testing.T, store *eventstore.Store, query, want string) {
	t.Helper()
	if got := sqlText(t, store, query); got != want {
		t.Fatalf("%s\n got %s\nwant %s", query, got, want)
	}
}

func waitForCheckpoint(t *testing.T, store *eventstore.Store, world string, tick ecs.Tick) {
	t.Helper()
	waitUntil(t, fmt.Sprint("the checkpoint is at tick ", tick), func() bool {
		statuses := must(projection.Statuses(t.Context(), store, world))
		return t.Failed() || len(statuses) == 1 && statuses[0].Tick == tick
	})
}
