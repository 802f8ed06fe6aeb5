package recorder_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
)

// partialModel is [model] for a game that holds only some of its entities.
type partialModel struct {
	model
	loaded map[int]bool
}

const partialEntities = 12

func (m *partialModel) track() {
	m.model.track()
	m.handles["ChildOf"] = must(recorder.Track[int, int](m.rec, "ChildOf"))
	m.loaded = map[int]bool{}
}

// of returns the values of one entity.
func (w naive) of(id int) naive {
	values := maps.Clone(w)
	maps.DeleteFunc(values, func(place string, _ int) bool { return !strings.HasPrefix(place, fmt.Sprint(id, ".")) })
	return values
}

func (m *partialModel) set(id int, name string, v int) {
	m.loaded[id] = m.loaded[id] || len(m.world.of(id)) == 0
	m.world[fmt.Sprint(id, ".", name)] = v
}

// arrived checks that changes are the values of those of ids that were not loaded.
func (m *partialModel) arrived(changes []ecs.Change, ids ...int) {
	got, want := naive{}, naive{}
	for _, c := range changes {
		got[c.Entity+"."+c.Component] = must(strconv.Atoi(string(c.After)))
	}
	for _, id := range ids {
		if !m.loaded[id] {
			maps.Copy(want, m.world.of(id))
		}
		m.loaded[id] = true
	}
	if !maps.Equal(got, want) {
		m.t.Fatalf("loading %v gave %v, want %v", ids, got, want)
	}
}

func (m *partialModel) loadFamily(root int) {
	family, selection := []int{root}, ecs.Selection{Entities: []string{fmt.Sprint(root)}, Descendants: true}
	if m.rng.IntN(4) == 0 {
		selection.Prefixes = []string{"1"}
		family = append(family, 1, 10, 11)
	}
	for i := 0; i < len(family); i++ {
		for child, parent := range m.world.component("ChildOf") {
			if parent == family[i] && !slices.Contains(family, child) {
				family = append(family, child)
			}
		}
	}
	if m.rng.IntN(3) == 0 {
		selection.With = []string{"A"}
	}
	family = slices.DeleteFunc(family, func(id int) bool {
		_, hasA := m.world.component("A")[id]
		return len(m.world.of(id)) == 0 || selection.With != nil && !hasA
	})
	m.arrived(must(m.rec.Load(m.t.Context(), selection)), family...)
}

func (m *partialModel) act() {
	ctx, next, open := m.t.Context(), ecs.Tick(len(m.ticks)), len(m.ticks)-m.confirmed
	id, name, v := m.rng.IntN(partialEntities), []string{"A", "B", "ChildOf"}[m.rng.IntN(3)], m.rng.IntN(partialEntities)
	entity, place, h := fmt.Sprint(id), fmt.Sprint(id, ".", name), m.handles[name]
	switch op, room := m.rng.IntN(50), open == 0 || open < m.cfg.MaxUnconfirmed; {
	case op < 12:
		m.set(id, name, v)
		check(m.t, h.Set(id, v))
	case op < 14:
		delete(m.world, place)
		check(m.t, h.Remove(id))
	case op < 15:
		for place := range m.world.of(id) {
			delete(m.world, place)
		}
		check(m.t, recorder.Despawn(m.rec, id))
	case op < 18:
		if m.loaded[id] {
			delete(m.world, place)
		}
		values := m.world.component(name)
		maps.DeleteFunc(values, func(id, _ int) bool { return !m.loaded[id] })
		check(m.t, h.Sync(maps.All(values)))
	case op < 26:
		delete(m.loaded, id)
		check(m.t, m.rec.Unload(entity))
	case op < 28:
		m.loadFamily(id)
	case op < 29:
		m.arrived(must(m.rec.Load(ctx, ecs.Selection{Entities: []string{entity}})), id)
	case op < 31:
		check(m.t, m.rec.StartLoad(ecs.Selection{Entities: []string{entity}}))
	case op < 33:
		for _, result := range m.rec.FinishedLoads() {
			check(m.t, result.Err)
			m.arrived(result.Changes, must(strconv.Atoi(result.Selection.Entities[0])))
		}
	case op < 39 && room:
		check(m.t, m.rec.Commit(ctx, next))
		m.committed(m.cfg.MaxUnconfirmed == 0)
	case op < 40 && room:
		m.set(id, "Mod", v)
		write(m.t, m.rec, delta(next, fmt.Sprint(id, ".Mod=", v)))
		m.committed(m.cfg.MaxUnconfirmed == 0)
	case op < 43:
		m.confirmed += m.rng.IntN(open + 1)
		check(m.t, m.rec.Confirm(ecs.Tick(m.confirmed-1)), m.rec.Flush(ctx))
	case op < 44:
		n := m.confirmed + m.rng.IntN(open+1)
		must(m.rec.Rollback(ecs.Tick(n - 1)))
		m.backTo(n, nil)
	case op < 45 && open == 0 && next > 0:
		m.restore(m.rng.IntN(len(m.ticks)), id)
	case op < 49:
		m.rec.Evict()
	case m.rng.IntN(4) == 0:
		m.rec = restart(m.t, m.store, m.rec, m.cfg)
		m.backTo(m.confirmed, nil)
		m.track()
	}
}

// restore takes one entity back to a tick, or now and then all of them.
func (m *partialModel) restore(tick, only int) {
	opts, ids := backTo(ecs.Tick(tick)), m.rng.Perm(partialEntities)
	if m.rng.IntN(3) > 0 {
		opts.Selection.Entities, ids = []string{fmt.Sprint(only)}, []int{only}
	}
	for _, id := range ids {
		now, then := m.world.of(id), m.ticks[tick].of(id)
		m.loaded[id] = m.loaded[id] && (len(now) > 0 || len(then) == 0)
		maps.DeleteFunc(m.world, func(place string, _ int) bool { _, ok := now[place]; return ok })
		maps.Copy(m.world, then)
	}
	result := must(m.rec.Restore(m.t.Context(), opts))
	if result.Written {
		m.committed(true)
	}
	for _, c := range result.Changes {
		if !m.loaded[must(strconv.Atoi(c.Entity))] {
			m.t.Fatalf("the restore reports %v, which is not loaded", c)
		}
	}
}

func TestAPartialRecorderAgreesWithANaiveModel(t *testing.T) {
	t.Parallel()
	for seed := range 3 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &partialModel{model: model{t: t, rng: rand.New(rand.NewPCG(uint64(seed), 1)), store: newStore(t), world: naive{}}}
			m.cfg = recorder.Config{Partial: true, MaxUnconfirmed: seed / 2 * 3, Window: seed % 2, Packed: seed == 1, FlushInterval: time.Hour}
			m.rec = open(t, m.store, m.cfg)
			m.track()
			for n := range 1200 {
				m.act()
				for name, h := range m.handles {
					got, want := maps.Collect(h.All()), m.world.component(name)
					// A handle may also hold what the game has given to an entity that is not loaded.
					maps.DeleteFunc(want, func(id, _ int) bool { _, given := got[id]; return !m.loaded[id] && !given })
					if !maps.Equal(got, want) {
						t.Fatalf("after %d operations %s holds %v, want %v", n+1, name, got, want)
					}
				}
			}
			check(t, m.rec.Close(t.Context()))
			m.checkStored()
		})
	}
}
