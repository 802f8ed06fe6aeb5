package recorder_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

// naive is a world as a plain map from "entity.Component" to a number.
type naive map[string]int

func naiveOf(state *ecs.State) naive {
	world := naive{}
	for id, components := range state.All() {
		for _, c := range components {
			world[id+"."+c.Name] = must(strconv.Atoi(string(c.Value)))
		}
	}
	return world
}

func (w naive) component(name string) map[int]int {
	values := map[int]int{}
	for place, v := range w {
		if id, ok := strings.CutSuffix(place, "."+name); ok {
			values[must(strconv.Atoi(id))] = v
		}
	}
	return values
}

// model drives a recorder and a naive copy of every tick with the same operations.
type model struct {
	t       *testing.T
	rng     *rand.Rand
	store   *eventstore.Store
	cfg     recorder.Config
	rec     *recorder.Recorder
	handles map[string]*recorder.Component[int, int]

	world     naive
	ticks     []naive // by tick
	confirmed int     // how many of ticks
}

var modelComponents = []string{"A", "B"}

func (m *model) track() {
	m.handles = map[string]*recorder.Component[int, int]{}
	for _, name := range modelComponents {
		m.handles[name] = must(recorder.Track[int, int](m.rec, name))
	}
}

func (m *model) committed(confirmed bool) {
	if m.ticks = append(m.ticks, maps.Clone(m.world)); confirmed {
		m.confirmed = len(m.ticks)
	}
}

// backTo keeps the first n ticks, and checks that changes lead there.
func (m *model) backTo(n int, changes []ecs.Change) {
	want := naive{}
	if m.ticks = m.ticks[:n]; n > 0 {
		want = maps.Clone(m.ticks[n-1])
	}
	for _, c := range changes {
		if delete(m.world, c.Entity+"."+c.Component); c.After != "" {
			m.world[c.Entity+"."+c.Component] = must(strconv.Atoi(string(c.After)))
		}
	}
	if changes != nil && !maps.Equal(m.world, want) {
		m.t.Fatalf("the changes lead to %v, want %v", m.world, want)
	}
	m.world = want
}

func (m *model) edit() {
	id, name, v := m.rng.IntN(8), modelComponents[m.rng.IntN(2)], m.rng.IntN(3)
	place, h := fmt.Sprint(id, ".", name), m.handles[name]
	switch m.rng.IntN(6) {
	case 0:
		delete(m.world, place)
		check(m.t, h.Remove(id))
	case 1:
		maps.DeleteFunc(m.world, func(p string, _ int) bool { return strings.HasPrefix(p, fmt.Sprint(id, ".")) })
		check(m.t, recorder.Despawn(m.rec, id))
	case 2:
		delete(m.world, fmt.Sprint(m.rng.IntN(8), ".", name))
		m.world[place] = v
		values := m.world.component(name)
		ids := slices.Sorted(maps.Keys(values))
		ids = append(ids[m.rng.IntN(len(ids)):], ids...) // another order, with repeats
		check(m.t, h.Sync(func(yield func(int, int) bool) {
			for _, id := range ids {
				yield(id, values[id])
			}
		}))
	default:
		m.world[place] = v
		check(m.t, h.Set(id, v))
	}
}

func (m *model) act() {
	ctx, next, open := m.t.Context(), ecs.Tick(len(m.ticks)), len(m.ticks)-m.confirmed
	full := open > 0 && open == m.cfg.MaxUnconfirmed
	switch op := m.rng.IntN(40); {
	case op < 20:
		m.edit()
	case op < 28 && full:
		wantError(m.t, m.rec.Commit(ctx, next), recorder.ErrUnconfirmed)
	case op < 28:
		check(m.t, m.rec.Commit(ctx, next))
		m.committed(m.cfg.MaxUnconfirmed == 0)
	case op < 30 && !full:
		place := fmt.Sprint(m.rng.IntN(8), ".", []string{"A", "Mod"}[m.rng.IntN(2)])
		m.world[place] = 5
		write(m.t, m.rec, delta(next, place+"=5"))
		m.committed(m.cfg.MaxUnconfirmed == 0)
	case op < 33:
		m.confirmed += m.rng.IntN(open + 1)
		check(m.t, m.rec.Confirm(ecs.Tick(m.confirmed-1)))
	case op < 35:
		n := m.confirmed + m.rng.IntN(open+1)
		m.backTo(n, must(m.rec.Rollback(ecs.Tick(n-1))))
	case op < 37 && next > 0:
		m.checkTicks("clip", must(m.rec.Clip(ecs.Tick(m.rng.IntN(len(m.ticks))))), len(m.ticks))
	case op < 39 && open == 0:
		outcome := []error{nil, errors.New("declined")}[m.rng.IntN(2)]
		err := m.rec.CommitTx(ctx, next, func(context.Context, pgx.Tx) error { return outcome })
		wantError(m.t, err, outcome)
		if abort, ok := errors.AsType[*recorder.AbortError](err); ok {
			m.backTo(len(m.ticks), abort.Undo)
		} else {
			m.committed(true)
		}
	case op == 39:
		m.rec = restart(m.t, m.store, m.rec, m.cfg)
		m.backTo(m.confirmed, nil)
		m.track()
	}
}

// checkTicks checks that lines hold every tick from their first up to end.
func (m *model) checkTicks(what string, lines []ecs.Line, end int) {
	state := &ecs.State{}
	for i, line := range lines {
		if line.Frame != nil {
			state = line.Frame
		}
		for _, e := range line.Events {
			if state.Set(e.Entity, e.Component, e.Data) == e.Data {
				m.t.Fatalf("%s: tick %d has the needless event %v", what, line.Tick, e)
			}
		}
		if want := end - len(lines) + i; int(line.Tick) != want || !maps.Equal(naiveOf(state), m.ticks[want]) {
			m.t.Fatalf("%s: tick %d is %v, want tick %d with %v", what, line.Tick, naiveOf(state), want, m.ticks[want])
		}
	}
}

func (m *model) checkStored() {
	var lines []ecs.Line
	for _, c := range commitsOf(m.t, m.store, arena) {
		lines = append(lines, ecs.Line{Commit: c})
	}
	if len(lines) != m.confirmed {
		m.t.Fatalf("%d ticks are stored, want %d", len(lines), m.confirmed)
	}
	m.checkTicks("log", lines, m.confirmed)
}

func TestRecorderAgreesWithANaiveModel(t *testing.T) {
	t.Parallel()
	for seed := range 4 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{t: t, rng: rand.New(rand.NewPCG(uint64(seed), 0)), store: newStore(t), world: naive{}}
			m.cfg = recorder.Config{MaxUnconfirmed: 2 * seed, Window: 4 - seed, BufferBytes: 2000 << seed, Packed: seed == 3}
			m.rec = open(t, m.store, m.cfg)
			m.track()
			for n := range 1500 {
				m.act()
				for name, h := range m.handles {
					if got, want := maps.Collect(h.All()), m.world.component(name); !maps.Equal(got, want) {
						t.Fatalf("after %d operations %s holds %v, want %v", n+1, name, got, want)
					}
				}
			}
			check(t, m.rec.Close(t.Context()))
			m.checkStored()
		})
	}
}

func TestEveryTickIsRightDuringALargeSnapshot(t *testing.T) {
	const scenery = 60_000
	store := newStore(t)
	ctx := t.Context()
	m := &model{t: t, rng: rand.New(rand.NewPCG(7, 7)), store: store, world: naive{}}
	m.rec = open(t, store, recorder.Config{Window: 1 << 20, FlushInterval: time.Millisecond})
	rocks := must(recorder.Track[int, int](m.rec, "Rock"))
	for id := range scenery {
		check(t, rocks.Set(100+id, id))
	}
	m.track()
	check(t, m.rec.CommitSync(ctx, 0))
	m.committed(true)

	// The game spawns, changes and despawns for as long as a snapshot is taken and a clip is cut.
	var snapshot ecs.Tick
	var clip []ecs.Line
	done := make(chan struct{})
	go func() {
		defer close(done)
		err := m.rec.Wait(ctx, 5)
		if err == nil {
			snapshot, _, err = m.rec.Log().Snapshot(ctx)
		}
		if err = errors.Join(err, m.rec.Wait(ctx, snapshot+5)); err != nil {
			t.Error(err)
		}
		clip = must(m.rec.Clip(1))
	}()
	for playing := true; playing; {
		for range 5 {
			m.edit()
		}
		commit(t, m.rec)
		m.committed(true)
		select {
		case <-done:
			playing = false
		case <-time.After(time.Millisecond):
		}
	}
	check(t, m.rec.Close(ctx))
	if snapshot < 5 {
		t.Fatalf("the snapshot is at tick %d", snapshot)
	}

	withoutRocks := func(what string, state *ecs.State) *ecs.State {
		for id := range scenery {
			if got := state.Set(strconv.Itoa(100+id), "Rock", ""); string(got) != strconv.Itoa(id) {
				t.Fatalf("%s: rock %d is %q", what, id, got)
			}
		}
		return state
	}
	withoutRocks("clip", clip[0].Frame)
	m.checkTicks("clip", clip, len(clip)+1)
	commits := commitsOf(t, store, arena)
	for _, from := range []ecs.Tick{snapshot - 1, snapshot, snapshot + 1} {
		state := must(m.rec.Log().State(ctx, ecs.AtTick(from), eventstore.Filter{}))
		lines := []ecs.Line{{Commit: ecs.Commit{Tick: from}, Frame: withoutRocks("load", state)}}
		for _, c := range commits[from+1:] {
			lines = append(lines, ecs.Line{Commit: c})
		}
		m.checkTicks("load", lines, len(m.ticks))
	}
	commits[0].Events = nil
	state := &ecs.State{}
	for _, c := range commits {
		if state.Apply(c); !maps.Equal(naiveOf(state), m.ticks[c.Tick]) {
			t.Fatalf("tick %d is %v, want %v", c.Tick, naiveOf(state), m.ticks[c.Tick])
		}
	}
}
