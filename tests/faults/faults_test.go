//go:build unix

package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

var (
	count = flag.Int("faults", len(kinds), "how many faults to inject")
	seed  = flag.Uint64("faults.seed", 1, "the seed that chooses the faults, their victims and the steps of upgrades")
	only  = flag.String("faults.only", "", "the operations to run beside the games, with commas between; by default all")
)

// patience bounds every wait. It tells a stall for good from a loaded machine, and measures nothing.
const patience = 90 * time.Second

func TestMain(m *testing.M) {
	if orders := os.Getenv(ordersEnv); orders != "" {
		err := work(orders)
		fmt.Fprintln(os.Stderr, err)
		if errors.Is(err, eventstore.ErrFenced) {
			os.Exit(exitFenced)
		}
		os.Exit(1)
	}
	pgtest.Main(m)
}

// run is the test's side: a server, the network to it, and a process for each operation.
type run struct {
	t         *testing.T
	random    *rand.Rand
	server    *pgtest.Server
	proxy     *pgtest.Proxy
	tables    []string
	logs      string
	processes map[string]*process
	progress  map[string]*progress
	doing     string // for a failure's message
}

func TestFaults(t *testing.T) {
	if *only != "" {
		names := strings.Split(*only, ",")
		for _, name := range names {
			if _, ok := operations[name]; !ok {
				t.Fatalf("no operation is named %q; there are %q", name, slices.Sorted(maps.Keys(operations)))
			}
		}
		maps.DeleteFunc(operations, func(name string, op operation) bool { return !op.game && !slices.Contains(names, name) })
	}
	r := newRun(t)
	type tally struct {
		count          int
		total, longest time.Duration
	}
	tallies := map[string]tally{}
	since := r.reports()
	for i, kind := range r.plan(*count) {
		r.doing = fmt.Sprintf("seed %d, fault %d, %s", *seed, i+1, kind.name)
		began := time.Now()
		kind.inject(r)
		r.awaitGames()
		took, sum := time.Since(began), tallies[kind.name]
		tallies[kind.name] = tally{sum.count + 1, sum.total + took, max(sum.longest, took)}
		// Otherwise the next kill would hide a neighbour that hangs.
		if i%8 == 7 {
			r.awaitReports(since, 1, func(operation) bool { return true })
			since = r.reports()
		}
	}
	began := time.Now()
	r.finish()
	t.Logf("catching up and checking took %.1f s", time.Since(began).Seconds())

	table := fmt.Sprintf("%d faults with seed %d, and the time from each until both games had moved on:\n", *count, *seed)
	for _, kind := range kinds {
		if sum := tallies[kind.name]; sum.count > 0 {
			table += fmt.Sprintf("%5d  %-32s mean %4.1f s, longest %4.1f s\n", sum.count, kind.name, sum.total.Seconds()/float64(sum.count), sum.longest.Seconds())
		}
	}
	t.Log(table)
}

func newRun(t *testing.T) *run {
	r := &run{
		t: t, random: rand.New(rand.NewPCG(*seed, 0)), logs: t.TempDir(), doing: "starting",
		server:    pgtest.NewServer(t, pgtest.ServerConfig{Settings: map[string]string{"max_connections": "300"}}),
		processes: map[string]*process{}, progress: map[string]*progress{},
	}
	r.proxy = pgtest.NewProxy(t, r.server.URL())
	r.connect(func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT array_agg(format('worldstore.%I', tablename) ORDER BY tablename) FROM pg_tables WHERE schemaname = 'worldstore'").Scan(&r.tables)
	})
	for _, games := range []bool{true, false} {
		for _, op := range operations {
			if op.game == games {
				r.progress[op.name] = newProgress(op)
				r.start(op, false)
			}
		}
		r.awaitGames()
	}
	return r
}

// plan begins with every kind once, and goes on by weight.
func (r *run) plan(count int) []kind {
	plan := slices.Clone(kinds)
	r.random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
	var deck []kind
	for _, each := range kinds {
		deck = append(deck, slices.Repeat([]kind{each}, each.weight)...)
	}
	for len(plan) < count {
		plan = append(plan, deck[r.random.IntN(len(deck))])
	}
	return plan[:count]
}

// victim picks a game or a neighbour.
func (r *run) victim(game bool) *process {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(operations)), func(name string) bool { return operations[name].game != game })
	name := names[r.random.IntN(len(names))]
	r.doing += " (" + name + ")"
	return r.processes[name]
}

// finish stops the games, lets the followers catch up, and checks all that is left.
func (r *run) finish() {
	r.doing = fmt.Sprintf("seed %d, after the faults", *seed)
	r.awaitReports(r.reports(), 1, func(operation) bool { return true })
	ctx := r.t.Context()
	store, err := eventstore.Open(ctx, r.server.URL())
	r.must(err)
	defer store.Close()
	look := func(op operation, world string) *worker {
		w := &worker{store: store, world: world, reported: r.progress[op.name].read()[world]}
		r.must(w.look(ctx))
		return w
	}

	for _, p := range r.processes {
		if p.op.game {
			r.kill(p)
		}
	}
	for _, op := range operations {
		for _, world := range op.worlds {
			if op.follows {
				// However far behind it is, only a stall uses up the patience.
				for w := look(op, world); w.reported != w.extent.Head; w = look(op, world) {
					r.await(op.name+" to reach the head of "+world, func() bool { return r.progress[op.name].read()[world] > w.reported })
					time.Sleep(rest)
				}
			}
		}
	}
	for _, p := range r.processes {
		r.kill(p)
	}

	for _, op := range operations {
		for _, world := range op.worlds {
			r.doing = fmt.Sprintf("seed %d, checking %s on %s", *seed, op.name, world)
			if op.check != nil {
				r.must(op.check(ctx, look(op, world)))
			}
		}
	}
	for _, world := range worlds {
		r.t.Logf("checked ticks 0 to %d of %s", look(operations["game-"+world], world).extent.Head, world)
	}
}

// reports is how far each operation has got in each world.
func (r *run) reports() map[string]map[string]ecs.Tick {
	all := map[string]map[string]ecs.Tick{}
	for name, each := range r.progress {
		all[name] = each.read()
	}
	return all
}

// inFlight is more ticks than a game can have sent and not yet reported.
const inFlight = 10

// awaitGames waits for new ticks to become durable.
func (r *run) awaitGames() {
	r.awaitReports(r.reports(), inFlight, func(op operation) bool { return op.game })
}

func (r *run) awaitReports(since map[string]map[string]ecs.Tick, ticks ecs.Tick, chosen func(operation) bool) {
	for name, before := range since {
		for world, tick := range before {
			if chosen(operations[name]) {
				r.await(fmt.Sprintf("%s to move on from tick %d of %s", name, tick, world), func() bool {
					return r.progress[name].read()[world] >= tick+ticks
				})
			}
		}
	}
}

func (r *run) awaitClosed(what string, signal <-chan struct{}) {
	r.await(what, func() bool { return isClosed(signal) })
}

// await fails the test if a process ends meanwhile.
func (r *run) await(what string, done func() bool) {
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		for _, p := range r.processes {
			if p.hasEnded() {
				r.failed(p)
			}
		}
		if done() {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("%s: waited %v for %s\n%s", r.doing, patience, what, r.describe())
		}
	}
}

// describe says what the processes logged last, and what the database's sessions are doing.
func (r *run) describe() string {
	var text strings.Builder
	for name := range r.processes {
		fmt.Fprintf(&text, "-- %s\n%s", name, r.lastWords(name, 3))
	}
	var sessions string
	conn, err := pgx.Connect(r.t.Context(), r.server.URL())
	if err == nil {
		defer conn.Close(r.t.Context())
		err = conn.QueryRow(r.t.Context(), `
			SELECT string_agg(concat_ws(' | ', pid, state, wait_event, 'blocked by ' || pg_blocking_pids(pid)::text, left(query, 120)), E'\n')
			FROM pg_stat_activity WHERE state <> 'idle'`).Scan(&sessions)
	}
	if err != nil {
		sessions = err.Error()
	}
	return text.String() + "-- sessions\n" + sessions
}

func (r *run) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%s: %v", r.doing, err)
	}
}
