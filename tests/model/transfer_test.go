package model

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

// Transfers have a model of their own, with several worlds whose ids collide.

// zone is a world as a state for each tick, with the entities that crossed in it.
type zone struct {
	states  []values
	crossed [][]string
	first   int
}

func (z *zone) head() values { return z.states[len(z.states)-1] }

func (z *zone) commit(state values, crossed []string) {
	z.states, z.crossed = append(z.states, state), append(z.crossed, crossed)
}

// parcel is a transfer under way. A zone that is dropped and made again is another zone.
type parcel struct {
	id, from string
	to       *zone
	contents values
}

func (v values) ids() (ids []string) {
	for _, k := range v.keys() {
		ids = append(ids, k.entity)
	}
	return slices.Compact(ids)
}

type realm struct {
	dice
	store   *eventstore.Store
	zones   map[string]*zone
	parcels []parcel
	serial  int
}

var zoneNames = []string{"east", "west", "north"}

func TestTransfers(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			store, err := eventstore.Open(t.Context(), pgtest.New(t))
			if err != nil {
				t.Fatal(err)
			}
			defer store.Close()
			r := &realm{dice: newDice(seed), store: store, zones: map[string]*zone{}}
			for step := range 80 {
				name := pick(r.dice, zoneNames)
				what := pick(r.dice, []string{"write", "write", "write", "move", "move", "move", "move", "receive", "receive", "receive", "return", "restore", "restore", "rewind", "prune", "drop"})
				if r.zones[name] == nil || what == "drop" && r.oneIn(2) {
					what = "write"
				}
				if err := errors.Join(r.apply(t.Context(), what, name), r.compare(t.Context())); err != nil {
					t.Fatalf("step %d, %s in %s: %v", step, what, name, err)
				}
			}
		})
	}
}

func (r *realm) apply(ctx context.Context, what, name string) error {
	if r.zones[name] == nil {
		r.zones[name] = &zone{}
	}
	z := r.zones[name]
	rec, err := recorder.Open(ctx, r.store, name, recorder.Config{Partial: r.oneIn(2)})
	if err != nil {
		return err
	}
	past := z.first + r.IntN(max(len(z.states)-z.first, 1))
	crossedSince := slices.Concat(z.crossed[min(past+1, len(z.crossed)):]...)
	switch what {
	case "write":
		err = r.write(ctx, rec, z)
	case "move":
		err = r.move(ctx, rec, name)
	case "receive":
		r.receive(z)
		_, err = rec.ReceiveNow(ctx)
	case "restore":
		state := z.states[past].where(func(k key) bool { return !slices.Contains(crossedSince, k.entity) })
		maps.Copy(state, z.head().where(func(k key) bool { return slices.Contains(crossedSince, k.entity) }))
		if !maps.Equal(state, z.head()) {
			z.commit(state, nil)
		}
		_, err = rec.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTick(ecs.Tick(past))})
	}
	if err := errors.Join(err, rec.Close(ctx)); err != nil {
		return err
	}
	switch log := rec.Log(); what {
	case "return":
		return r.sendBack(ctx)
	case "rewind":
		r.serial++
		insist, want := r.oneIn(3), accepted
		if len(crossedSince) > 0 && !insist {
			want = conflict
		} else {
			z.states, z.crossed = z.states[:past+1], z.crossed[:past+1]
		}
		_, err = log.Rewind(ctx, ecs.AtTick(ecs.Tick(past)), eventstore.RewindOptions{KeepAs: fmt.Sprint("old", r.serial), AcrossTransfers: insist})
		_, err = outcome(err, want)
	case "prune":
		z.first = past
		_, err = log.Prune(ctx, ecs.AtTick(ecs.Tick(past)), eventstore.PruneOptions{})
	case "drop":
		delete(r.zones, name)
		err = log.Drop(ctx, eventstore.DropOptions{})
	}
	return err
}

func (r *realm) entity() string { return fmt.Sprint("e", r.IntN(12)) }

func (r *realm) write(ctx context.Context, rec *recorder.Recorder, z *zone) error {
	before := values{}
	if len(z.states) > 0 {
		before = z.head()
	}
	state := values(cloneMap(before))
	state.set(key{r.entity(), "Gold"}, ecs.Value(fmt.Sprint(r.IntN(100))))
	state.set(key{r.entity(), "ChildOf"}, ecs.Value(`"`+r.entity()+`"`))
	_, err := rec.Write(ctx, ecs.Line{Commit: ecs.Commit{Tick: rec.NextTick(), Events: eventsBetween(before, state, "")}})
	z.commit(state, nil)
	return err
}

func (r *realm) move(ctx context.Context, rec *recorder.Recorder, from string) error {
	z, to := r.zones[from], pick(r.dice, zoneNames)
	if to == from || r.zones[to] == nil || len(z.head()) == 0 {
		return nil
	}
	selection := ecs.Selection{Entities: []string{pick(r.dice, z.head().ids())}, Descendants: r.oneIn(2)}
	left, err := rec.Move(ctx, to, selection, recorder.SendOptions{})
	chosen := matching(z.head(), selection)
	contents := z.head().where(func(k key) bool { return chosen[k.entity] })
	z.commit(z.head().where(func(k key) bool { return !chosen[k.entity] }), contents.ids())
	r.parcels = append(r.parcels, parcel{left.Transfer, from, r.zones[to], contents})
	return err
}

func (r *realm) receive(z *zone) {
	state, arrived := values(cloneMap(z.head())), []string(nil)
	r.parcels = slices.DeleteFunc(r.parcels, func(p parcel) bool {
		if p.to != z || slices.ContainsFunc(p.contents.ids(), func(id string) bool { return slices.Contains(state.ids(), id) }) {
			return false
		}
		maps.Copy(state, p.contents)
		arrived = append(arrived, p.contents.ids()...)
		return true
	})
	if len(arrived) > 0 {
		z.commit(state, arrived)
	}
}

func (r *realm) sendBack(ctx context.Context) error {
	if len(r.parcels) == 0 {
		return nil
	}
	p, want := &r.parcels[r.IntN(len(r.parcels))], notFound
	if home := r.zones[p.from]; home != nil {
		p.to, want = home, accepted
	}
	_, err := r.store.ReturnTransfer(ctx, p.id)
	_, err = outcome(err, want)
	return err
}

func (r *realm) compare(ctx context.Context) error {
	open, err := r.store.Transfers(ctx, "")
	if err != nil {
		return err
	}
	if !slices.EqualFunc(open, r.parcels, func(t eventstore.Transfer, p parcel) bool { return t.ID == p.id && t.Entities == len(p.contents.ids()) }) {
		return fmt.Errorf("under way are %v, but in the model %v", open, r.parcels)
	}
	for name, z := range r.zones {
		log, err := r.store.Log(ctx, name)
		if err != nil {
			return err
		}
		state, err := log.State(ctx, ecs.Head(), eventstore.Filter{})
		if err != nil {
			return err
		}
		got := values{}
		for _, c := range ecs.Diff(&ecs.State{}, state) {
			got.set(key{c.Entity, c.Component}, c.After)
		}
		if err := mismatch(name, stateLines(state.Tick, 1, got), stateLines(ecs.Tick(len(z.states)-1), 1, z.head())); err != nil {
			return err
		}
	}
	return nil
}
