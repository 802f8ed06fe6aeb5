package eventstore_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

func TestMain(m *testing.M) {
	if url := os.Getenv(traderURL); url != "" {
		trade(url)
	}
	pgtest.Main(m)
}

var epoch = time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)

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

func collect[T any](items iter.Seq2[T, error]) (all []T, err error) {
	for item, err := range items {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}

func connect(t *testing.T, url string) *eventstore.Store {
	t.Helper()
	store := must(eventstore.Open(t.Context(), url))
	t.Cleanup(store.Close)
	return store
}

func newStore(t *testing.T) *eventstore.Store {
	t.Helper()
	return connect(t, pgtest.New(t))
}

func openWriter(t *testing.T, store *eventstore.Store, name string, config eventstore.WriterConfig) *eventstore.Writer {
	t.Helper()
	config.Create = true
	w := must(store.OpenWriter(t.Context(), name, config))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		_ = w.Close(ctx) // some tests end with the database cut off
	})
	return w
}

func entriesOf(commits ...ecs.Commit) []eventstore.Entry {
	entries := make([]eventstore.Entry, len(commits))
	for i, commit := range commits {
		entries[i].Commit = commit
	}
	return entries
}

// record appends commits, a few to a call, and closes the writer.
func record(t *testing.T, store *eventstore.Store, name string, config eventstore.WriterConfig, commits []ecs.Commit) *eventstore.Log {
	t.Helper()
	w := openWriter(t, store, name, config)
	for group := range slices.Chunk(commits, 7) {
		check(w.Append(t.Context(), entriesOf(group...)))
	}
	check(w.Close(t.Context()))
	return w.Log()
}

// gold is a commit that sets one value.
func gold(tick ecs.Tick, amount int) ecs.Commit {
	return ecs.Commit{
		Tick: tick, Time: epoch.Add(time.Duration(tick%1000) * time.Second), Version: 1, Kind: ecs.KindTick,
		Events: []ecs.Event{{Entity: "1", Component: "Gold", Data: ecs.Value(strconv.Itoa(amount))}},
	}
}

// randomHistory has gaps, empty commits, removals, resources, repeated writes and a change of version.
func randomHistory(seed uint64, from ecs.Tick, commits, entities, changes int) []ecs.Commit {
	random := rand.New(rand.NewPCG(seed, 1))
	history := make([]ecs.Commit, commits)
	tick := from
	for i := range history {
		c := ecs.Commit{Tick: tick, Time: epoch.Add(time.Duration(i) * time.Second), Version: 1, Kind: ecs.KindTick}
		if from > 0 || i > 2*commits/3 {
			c.Version = 2
		}
		for range random.IntN(2*changes) * min(1, random.IntN(8)) {
			e := ecs.Event{Component: []string{"Position", "Health", "Name"}[random.IntN(3)], Actor: []string{"", "ann", "bo"}[random.IntN(3)]}
			if n := random.IntN(entities); n > 0 {
				e.Entity = strconv.Itoa(n)
			}
			if random.IntN(6) > 0 {
				e.Data = ecs.Value(fmt.Sprintf(`{"x":%d}`, random.IntN(1000)))
			}
			c.Events = append(c.Events, e)
		}
		history[i] = c
		tick += ecs.Tick(1 + random.IntN(5)/4*random.IntN(700))
	}
	return history
}

type values = map[[2]string]string

func valuesOf(state *ecs.State) values {
	flat := values{}
	for id, components := range state.All() {
		for _, c := range components {
			flat[[2]string{id, c.Name}] = string(c.Value)
		}
	}
	return flat
}

func stateBySQL(t *testing.T, store *eventstore.Store, world string, tick ecs.Tick) values {
	t.Helper()
	flat := values{}
	var entity, component, data string
	rows := must(store.Pool().Query(t.Context(),
		"SELECT coalesce(entity, ''), component, replace(data::text, ' ', '') FROM worldstore.state_at($1, $2)", world, tick))
	tag := must(pgx.ForEachRow(rows, []any{&entity, &component, &data}, func() error {
		flat[[2]string{entity, component}] = data
		return nil
	}))
	if int(tag.RowsAffected()) != len(flat) {
		t.Fatalf("state_at(%q, %d) repeats a value", world, tick)
	}
	return flat
}

func recordsBySQL(t *testing.T, store *eventstore.Store, from string, args ...any) []eventstore.HistoryEvent {
	t.Helper()
	var records []eventstore.HistoryEvent
	var r eventstore.HistoryEvent
	rows := must(store.Pool().Query(t.Context(), "SELECT tick, version, coalesce(entity, ''), component, "+
		"coalesce(replace(data::text, ' ', ''), ''), coalesce(actor, '') FROM "+from+" ORDER BY tick, seq", args...))
	must(pgx.ForEachRow(rows, []any{&r.Tick, &r.Version, &r.Entity, &r.Component, (*string)(&r.Data), &r.Actor}, func() error {
		records = append(records, r)
		return nil
	}))
	return records
}

func recordsOf(history []ecs.Commit, timed bool, keep func(eventstore.HistoryEvent) bool) (records []eventstore.HistoryEvent) {
	for _, c := range history {
		for _, e := range c.Events {
			r := eventstore.HistoryEvent{Tick: c.Tick, Version: c.Version, Event: e}
			if timed {
				r.Time = c.Time
			}
			if keep(r) {
				records = append(records, r)
			}
		}
	}
	return records
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s (-want +got):\n%.2000s", what, cmp.Diff(want, got))
	}
}

// checkWorld holds every way of reading a world to a plain replay of its history.
func checkWorld(t *testing.T, store *eventstore.Store, name string, history []ecs.Commit) {
	t.Helper()
	ctx := t.Context()
	log := must(store.Log(ctx, name))
	first, head := history[0].Tick, history[len(history)-1].Tick
	same(t, "commits", must(collect(log.Commits(ctx, first, head))), history)

	filters := []eventstore.Filter{{}, {Entities: []string{"", "2", "999", "absent"}}, {Components: []string{"Health"}}}
	passes := func(f eventstore.Filter, entity, component string) bool {
		return (f.Entities == nil || slices.Contains(f.Entities, entity)) && (f.Components == nil || slices.Contains(f.Components, component))
	}
	model, events := values{}, 0
	for i, c := range history {
		for _, e := range c.Events {
			if model[[2]string{e.Entity, e.Component}] = string(e.Data); e.Data == "" {
				delete(model, [2]string{e.Entity, e.Component})
			}
		}
		if events += len(c.Events); i%(1+len(history)/25) != 0 && c.Tick != head {
			continue
		}
		at := c.Tick
		if c.Tick != head {
			at = history[i+1].Tick - 1 // perhaps in a gap
		}
		for _, filter := range filters {
			want := maps.Clone(model)
			maps.DeleteFunc(want, func(key [2]string, _ string) bool { return !passes(filter, key[0], key[1]) })
			state := must(log.State(ctx, ecs.AtTick(at), filter))
			same(t, fmt.Sprintf("state at %d with %v", at, filter), valuesOf(state), want)
			same(t, "tick and version", [2]int{int(state.Tick), state.Version}, [2]int{int(c.Tick), c.Version})
		}
		same(t, fmt.Sprintf("state_at %d", at), stateBySQL(t, store, name, at), model)
	}

	for _, filter := range filters {
		got := must(collect(log.History(ctx, first, head, eventstore.HistoryQuery{Filter: filter, Actor: "ann"})))
		same(t, "history", got, recordsOf(history, true, func(r eventstore.HistoryEvent) bool { return r.Actor == "ann" && passes(filter, r.Entity, r.Component) }))
	}
	from, to := history[len(history)/3].Tick, history[len(history)/2].Tick
	same(t, "events", recordsBySQL(t, store, "worldstore.events WHERE world = $1", name),
		recordsOf(history, false, func(eventstore.HistoryEvent) bool { return true }))
	same(t, "events_between", recordsBySQL(t, store, "worldstore.events_between($1, $2, $3)", name, from, to),
		recordsOf(history, false, func(r eventstore.HistoryEvent) bool { return from <= r.Tick && r.Tick <= to }))
	for _, entity := range []string{"", "2"} {
		same(t, "history()", recordsBySQL(t, store, "worldstore.history($1, nullif($2, ''))", name, entity),
			recordsOf(history, false, func(r eventstore.HistoryEvent) bool { return r.Entity == entity }))
	}
	same(t, "count of events", must(log.Info(ctx)).Events, int64(events))
	same(t, "problems", must(log.Verify(ctx, eventstore.VerifyOptions{})).Problems, nil)
}

func count(t *testing.T, store *eventstore.Store, from string, args ...any) (n int) {
	t.Helper()
	check(store.Pool().QueryRow(t.Context(), "SELECT count(*) FROM "+from, args...).Scan(&n))
	return n
}

// inBothLayouts runs a test on a world of rows and on a packed one.
func inBothLayouts(t *testing.T, test func(t *testing.T, config eventstore.WriterConfig)) {
	t.Parallel()
	for name, packed := range map[string]bool{"rows": false, "packed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, eventstore.WriterConfig{Packed: packed})
		})
	}
}

// goldAt is a history in which the gold is the tick.
func goldAt(ticks ...ecs.Tick) []ecs.Commit {
	history := make([]ecs.Commit, len(ticks))
	for i, tick := range ticks {
		history[i] = gold(tick, int(tick))
	}
	return history
}

// failure drops the result of a call that should fail.
func failure[T any](_ T, err error) error { return err }

// fails checks an error's kind, and that its message has some words.
func fails(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v; want %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("the error %q does not say %q", err, word)
		}
	}
}

// alter runs SQL that must change something.
func alter(t *testing.T, store *eventstore.Store, sql string, args ...any) {
	t.Helper()
	if must(store.Pool().Exec(t.Context(), sql, args...)).RowsAffected() == 0 {
		t.Fatalf("no row was changed by %s", sql)
	}
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// inBackground starts a call, and returns a function that waits for its error.
func inBackground(call func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return func() error { return <-result }
}

// tripwire runs an action between two statements of a store, which puts a race
// or an interruption at an exact place.
type tripwire struct {
	left   atomic.Int64
	action func()
}

// arm runs action before the n-th statement from now, counting from 1.
func (w *tripwire) arm(n int, action func()) {
	w.action = action
	w.left.Store(int64(n))
}

// disarm reports whether the action ran.
func (w *tripwire) disarm() bool { return w.left.Swap(0) <= 0 }

func (w *tripwire) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	if w.left.Add(-1) == 0 {
		w.action()
	}
	return ctx
}

func (*tripwire) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

// connectWith opens a store on a pool with settings of the test's own.
func connectWith(t *testing.T, url string, config eventstore.Config, adjust func(*pgxpool.Config)) *eventstore.Store {
	t.Helper()
	settings := must(pgxpool.ParseConfig(url))
	adjust(settings)
	pool := must(pgxpool.NewWithConfig(t.Context(), settings))
	t.Cleanup(pool.Close)
	return must(eventstore.New(t.Context(), pool, config))
}

func connectTripwire(t *testing.T, url string) (*eventstore.Store, *tripwire) {
	t.Helper()
	wire := new(tripwire)
	return connectWith(t, url, eventstore.Config{}, func(c *pgxpool.Config) { c.ConnConfig.Tracer = wire }), wire
}

// stateOf returns an error's SQLSTATE.
func stateOf(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return fmt.Sprintf("no SQLSTATE in %v", err)
}
