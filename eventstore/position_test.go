package eventstore_test

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// refusedBySQL checks a call's SQLSTATE, and that its message has some words.
func refusedBySQL(t *testing.T, store *eventstore.Store, call, state string, words ...string) {
	t.Helper()
	_, err := store.Pool().Exec(t.Context(), "SELECT * FROM worldstore."+call)
	same(t, call, stateOf(err), state)
	fails(t, err, err, words...)
}

func TestPositionsByTimeAgreeInGoAndSQL(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	second := func(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }
	history := goldAt(3, 4, 10, 11, 500, 1<<40, 1<<40+1)
	for i, at := range []int{0, 10, 10, 30, 20, 25, 40} { // the clock stops, and runs back
		history[i].Time = second(at)
	}
	must(record(t, store, "parent", eventstore.WriterConfig{}, history[:4]).Fork(ctx, "w", ecs.Head()))
	record(t, store, "parent", eventstore.WriterConfig{}, goldAt(12))
	log := record(t, store, "w", eventstore.WriterConfig{}, history[4:])

	resolves := func(at time.Time, want ecs.Tick) {
		t.Helper()
		same(t, fmt.Sprint("the tick at ", at), must(log.Resolve(ctx, ecs.AtTime(at))).Tick, want)
		same(t, fmt.Sprint("tick_at ", at), column[ecs.Tick](t, store, "SELECT worldstore.tick_at('w', $1)", at), []ecs.Tick{want})
	}
	resolves(second(0), 3)
	resolves(second(10).Add(-time.Microsecond), 3)
	resolves(second(10), 10)
	resolves(second(29), 10)
	resolves(second(30).In(time.FixedZone("east", 7200)), 1<<40)
	resolves(second(40), 1<<40+1)
	resolves(second(1e6), 1<<40+1)
	fails(t, failure(log.Resolve(ctx, ecs.AtTime(second(-1)))), eventstore.ErrOutOfRange, "ticks 3 to 1099511627777")
	refusedBySQL(t, store, "tick_at('w', '2026-01-05T09:59:59Z')", "WS422", "ticks 3 to 1099511627777")

	must(log.Prune(ctx, ecs.AtTick(500), eventstore.PruneOptions{}))
	resolves(second(30), 1<<40)
	fails(t, failure(log.Resolve(ctx, ecs.AtTime(second(29)))), eventstore.ErrPruned)
	refusedBySQL(t, store, "tick_at('w', '2026-01-05T10:00:29Z')", "WS422")
}

func TestTimesAreKeptToTheMicrosecond(t *testing.T) {
	t.Parallel()
	store, history := newStore(t), goldAt(0, 1, 2, 3)
	want := []time.Time{
		time.Date(1, 1, 1, 0, 0, 1, 0, time.UTC), time.Date(1969, 12, 31, 23, 59, 59, 999999000, time.UTC),
		epoch.Add(time.Microsecond), time.Date(9999, 12, 31, 23, 59, 59, 999999000, time.UTC),
	}
	for i := range history {
		history[i].Time = want[i].Add(999).In(time.FixedZone("west", -3600))
	}
	log := record(t, store, "w", eventstore.WriterConfig{}, history)
	for i, at := range want {
		header := must(log.Resolve(t.Context(), ecs.AtTime(at)))
		same(t, "tick and time", []any{header.Tick, header.Time}, []any{ecs.Tick(i), at})
		same(t, "in SQL", count(t, store, "worldstore.commits WHERE tick = $1 AND time = $2", i, at), 1)
	}
}

func TestGapsAndPositionsOutOfRange(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	w := openWriter(t, store, "w", eventstore.WriterConfig{})
	log := w.Log()
	fails(t, failure(log.State(ctx, ecs.Head(), eventstore.Filter{})), eventstore.ErrOutOfRange, "no ticks yet")
	for _, call := range []string{"state_at('w', 0)", "tick_at('w', now())", "events_between('w', NULL, NULL)"} {
		refusedBySQL(t, store, call, "WS422", "no ticks yet")
	}
	same(t, "commits of an empty world", must(collect(log.Commits(ctx, 0, 9))), nil)

	check(w.Append(ctx, entriesOf(goldAt(5, 8, 12)...)))
	for position, want := range map[ecs.Position]ecs.Tick{
		ecs.First(): 5, ecs.Head(): 12, ecs.AtTick(5): 5, ecs.AtTick(7): 5, ecs.AtTick(11): 8, ecs.BeforeHead(1): 8, ecs.BeforeHead(7): 5,
	} {
		same(t, position.String(), must(log.State(ctx, position, eventstore.Filter{})).Tick, want)
	}
	for _, position := range []ecs.Position{ecs.AtTick(4), ecs.AtTick(13), ecs.AtTick(-1), ecs.BeforeHead(8), ecs.BeforeHead(-1), ecs.BeforeHead(math.MinInt64)} {
		_, err := log.Resolve(ctx, position)
		got, _ := errors.AsType[*eventstore.RangeError](err)
		same(t, "the error", got, &eventstore.RangeError{World: "w", Position: position, First: 5, Head: 12})
		fails(t, failure(log.Fork(ctx, "fork", position)), eventstore.ErrOutOfRange, "ticks 5 to 12")
	}
	for _, call := range []string{"state_at('w', 4)", "state_at('w', 13)", "state_at('w', NULL)", "events_between('w', 4, 8)", "events_between('w', 5, 13)"} {
		refusedBySQL(t, store, call, "WS422", "ticks 5 to 12")
	}
	for _, call := range []string{"state_at('x', 5)", "tick_at('x', now())", "events_between('x', 5, 8)", "history('x', '1')"} {
		refusedBySQL(t, store, call, "WS404", "'x'")
	}
	same(t, "a range with both ends in gaps", must(collect(log.Commits(ctx, 6, 11))), goldAt(8))
	same(t, "a range inside a gap", must(collect(log.Commits(ctx, 9, 11))), nil)
	same(t, "the same in SQL", [2]int{
		count(t, store, "worldstore.events_between('w', 6, 11)"), count(t, store, "worldstore.events_between('w', 9, 11)"),
	}, [2]int{1, 0})

	must(log.Prune(ctx, ecs.AtTick(9), eventstore.PruneOptions{}))
	fails(t, failure(log.Resolve(ctx, ecs.AtTick(7))), eventstore.ErrPruned, "ticks 8 to 12")
	fails(t, failure(collect(log.Commits(ctx, 5, 12))), eventstore.ErrPruned)
	fails(t, failure(collect(log.History(ctx, 5, 12, eventstore.HistoryQuery{}))), eventstore.ErrPruned)
	refusedBySQL(t, store, "state_at('w', 7)", "WS422", "ticks 8 to 12")
}

func TestTicksAndIDsPastTheLimitsOfSmallerNumbers(t *testing.T) {
	history := goldAt(0, 1<<31-1, 1<<31, 1<<32, 1<<53-1, 1<<53, 1<<53+1, math.MaxInt64-1, math.MaxInt64)
	for i := range history {
		c := &history[i]
		c.Time = epoch.Add(time.Duration(i) * time.Second)
		c.Events = append(c.Events, ecs.Event{Entity: fmt.Sprint(c.Tick), Component: "Health", Data: "1", Actor: "ann"})
	}
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store := t.Context(), newStore(t)
		log := record(t, store, "w", config, history)
		checkWorld(t, store, "w", history)
		same(t, "the mark of ids in use", must(log.World(ctx)).LastID, 1<<32)
		for _, c := range history {
			same(t, "tick_at", column[ecs.Tick](t, store, "SELECT worldstore.tick_at('w', $1)", c.Time), []ecs.Tick{c.Tick})
		}
		must(log.Compact(ctx, ecs.Head()))
		must(log.Fork(ctx, "fork", ecs.Head()))
		must(log.Prune(ctx, ecs.Head(), eventstore.PruneOptions{}))
		checkWorld(t, store, "w", prunedAt(history, len(history)-1))
		check(log.Drop(ctx, eventstore.DropOptions{}))
		checkWorld(t, store, "fork", history)
	})
}

func TestCountsPastTheLimitsOfSmallerNumbers(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	log := record(t, store, "w", eventstore.WriterConfig{}, goldAt(0, 1))
	// As if the ticks between these two had held that many events.
	alter(t, store, "UPDATE worldstore.commit SET total_events = $1, total_size = $1 WHERE tick = 1", int64(1<<53))
	record(t, store, "w", eventstore.WriterConfig{}, goldAt(2))
	same(t, "events", must(log.Info(ctx)).Events, 1<<53+1)
}
