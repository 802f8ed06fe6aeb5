package projection_test

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/upcast"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// gameSchema renames in version 2, and splits Body in version 3.
var gameSchema = must(upcast.Parse("schema.yaml", []byte(`
versions:
  - version: 2
    steps:
      - rename_component: {from: Pos, to: Position}
      - rename_field: {component: Health, from: hp, to: current}
  - version: 3
    steps:
      - entity_jq: {with: [Body], program: '.Mass = .Body.mass | .Size = .Body.size | del(.Body)'}
refs:
  Bag: ['.items[]']
`)))

func newStore(t *testing.T) *eventstore.Store {
	t.Helper()
	store := must(eventstore.Open(t.Context(), pgtest.New(t)))
	t.Cleanup(store.Close)
	return store
}

// events reads "entity.component=value" as a set and "entity.component" as a removal.
func events(specs ...string) (list []ecs.Event) {
	for _, spec := range specs {
		name, value, _ := strings.Cut(spec, "=")
		entity, component, _ := strings.Cut(name, ".")
		list = append(list, ecs.Event{Entity: entity, Component: component, Data: ecs.Value(value)})
	}
	return list
}

// spell is the reverse of events, for a whole state.
func spell(state *ecs.State) string {
	return spellEvents(eventsOf(ecs.Diff(&ecs.State{}, state)))
}

func spellEvents(list []ecs.Event) string {
	specs := make([]string, len(list))
	for i, e := range list {
		specs[i] = strings.TrimSuffix(fmt.Sprintf("%s.%s=%s", e.Entity, e.Component, e.Data), "=")
	}
	return strings.Join(specs, " ")
}

func eventsOf(changes []ecs.Change) (list []ecs.Event) {
	for _, c := range changes {
		list = append(list, ecs.Event{Entity: c.Entity, Component: c.Component, Data: c.After})
	}
	return list
}

// story writes a world, and keeps every state of it in memory to compare with.
type story struct {
	t       *testing.T
	store   *eventstore.Store
	name    string
	schema  *upcast.Schema
	states  []*ecs.State // as written, one for each commit
	pending []eventstore.Entry
}

func newStory(t *testing.T, store *eventstore.Store, name string) *story {
	return &story{t: t, store: store, name: name, schema: gameSchema}
}

func (s *story) head() *ecs.State {
	if len(s.states) == 0 {
		return &ecs.State{Tick: -1, Version: 1}
	}
	return s.states[len(s.states)-1]
}

// add queues a commit. If it raises the version, the upgrade's events go first.
func (s *story) add(tick ecs.Tick, version int, list []ecs.Event) *story {
	state := s.head().Clone()
	upgrade := eventsOf(ecs.Diff(state, must(s.schema.State(s.t.Context(), state, version))))
	c := ecs.Commit{
		Tick: tick, Version: version, Kind: ecs.KindTick, Events: append(upgrade, list...),
		Time: time.Unix(1_700_000_000+int64(len(s.states)), 0), Inputs: ecs.Value(fmt.Sprint(len(s.states))),
	}
	state.Apply(c)
	s.states, s.pending = append(s.states, state), append(s.pending, eventstore.Entry{Commit: c})
	return s
}

// write stores the queued commits.
func (s *story) write() *story {
	s.t.Helper()
	ctx := s.t.Context()
	w := must(s.store.OpenWriter(ctx, s.name, eventstore.WriterConfig{Create: true}))
	s.pending[0].Schema = s.schema.Document()
	if err := w.Append(ctx, s.pending); err != nil {
		s.t.Fatal(err)
	}
	if err := w.Close(ctx); err != nil {
		s.t.Fatal(err)
	}
	s.pending = nil
	return s
}

func (s *story) log() *eventstore.Log { return must(s.store.Log(s.t.Context(), s.name)) }

// snapshot stores the queued commits and takes a snapshot after them.
func (s *story) snapshot() *story {
	s.t.Helper()
	if _, _, err := s.write().log().Snapshot(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	return s
}

func (s *story) load(pos ecs.Position, options projection.Options) *ecs.State {
	s.t.Helper()
	state, err := projection.Load(s.t.Context(), s.store, s.name, pos, options)
	if err != nil {
		s.t.Fatal(err)
	}
	return state
}

// improvise writes random commits through all three versions, with uneven gaps
// between ticks, empty commits, despawns, and a snapshot now and then.
func (s *story) improvise(seed uint64, commits, entities int) *story {
	rng := rand.New(rand.NewPCG(seed, 0))
	formats := [...][]string{
		1: {`Pos={"x":%d}`, `Health={"hp":%d}`, `Body={"mass":%d,"size":1}`},
		2: {`Position={"x":%d}`, `Health={"current":%d}`, `Body={"mass":%d,"size":1}`},
		3: {`Position={"x":%d}`, `Health={"current":%d}`, `Mass=%d`, `Size=%d`},
	}
	for i := range commits {
		version, specs := 1+3*i/commits, []string{}
		for range rng.IntN(entities) {
			choices := append(slices.Clip(formats[version]), `ChildOf="%d"`, `Bag={"items":["%d"]}`)
			spec := fmt.Sprintf("%d."+choices[rng.IntN(len(choices))], rng.IntN(entities), rng.IntN(entities))
			if rng.IntN(3) == 0 {
				spec, _, _ = strings.Cut(spec, "=")
			}
			specs = append(specs, spec)
		}
		if rng.IntN(4) == 0 {
			specs = append(specs, fmt.Sprint(".Weather=", i))
		}
		gap := []ecs.Tick{1, 1, 1, 1, 1, 2, 50, 1 << 40}[rng.IntN(8)]
		if s.add(s.head().Tick+gap, version, events(specs...)); i%(commits/4) == commits/8 {
			s.snapshot()
		}
	}
	return s.write()
}

func sameState(t *testing.T, got, want *ecs.State) {
	t.Helper()
	if diff := ecs.Diff(want, got); len(diff) > 0 || got.Tick != want.Tick || got.Version != want.Version {
		t.Fatalf("got tick %d in version %d, want tick %d in version %d; off by %v", got.Tick, got.Version, want.Tick, want.Version, diff)
	}
}

func collect[T any](t *testing.T, seq iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range seq {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, item)
	}
	return all
}

// meteredStore opens a store that counts the bytes that the database sends it.
func meteredStore(t *testing.T) (*eventstore.Store, *atomic.Int64) {
	t.Helper()
	received := new(atomic.Int64)
	config := must(pgxpool.ParseConfig(pgtest.New(t)))
	dial := config.ConnConfig.DialFunc
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return meteredConn{conn, received}, err
	}
	pool := must(pgxpool.NewWithConfig(t.Context(), config))
	t.Cleanup(pool.Close)
	store := must(eventstore.New(t.Context(), pool, eventstore.Config{}))
	t.Cleanup(store.Close)
	return store, received
}

type meteredConn struct {
	net.Conn
	received *atomic.Int64
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}
