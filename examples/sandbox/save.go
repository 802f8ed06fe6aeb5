package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
)

// What is stored. A Ref takes the place of each *body, since a pointer means nothing to the next run.
type (
	xy struct {
		X float64 `json:"x"`
		Y float64 `json:"y"`
	}
	savedRock struct {
		Radius float64 `json:"radius"`
	}
	savedShip struct {
		Reloaded int64 `json:"reloaded"`
	}
	savedShot struct {
		Expires int64 `json:"expires"`
	}
)

// schemaFile tells merge, restore and verify where the references are. ChildOf always is one.
const schemaFile = `refs: {Target: ['.']}`

// save ties a game to a recorder.
type save struct {
	rec *recorder.Recorder
	ids *recorder.IDs[*body]

	positions, velocities *recorder.Component[recorder.Ref, xy]
	rocks                 *recorder.Component[recorder.Ref, savedRock]
	ships                 *recorder.Component[recorder.Ref, savedShip]
	shots                 *recorder.Component[recorder.Ref, savedShot]
	healths               *recorder.Component[recorder.Ref, int]
	teams                 *recorder.Component[recorder.Ref, string]
	targets, parents      *recorder.Component[recorder.Ref, recorder.Ref]
	score                 *recorder.Resource[map[string]int]
}

func track(rec *recorder.Recorder) (*save, error) {
	score, err := recorder.TrackResource[map[string]int](rec, "Score")
	s := &save{rec: rec, ids: recorder.NewIDs[*body](rec), score: score}
	return s, errors.Join(err,
		trackInto(&s.positions, rec, "Position"),
		trackInto(&s.velocities, rec, "Velocity"),
		trackInto(&s.rocks, rec, "Rock"),
		trackInto(&s.ships, rec, "Ship"),
		trackInto(&s.shots, rec, "Shot"),
		trackInto(&s.healths, rec, "Health"),
		trackInto(&s.teams, rec, "Team"),
		trackInto(&s.targets, rec, "Target"),
		trackInto(&s.parents, rec, "ChildOf"),
	)
}

func trackInto[T any](c **recorder.Component[recorder.Ref, T], rec *recorder.Recorder, name string) (err error) {
	*c, err = recorder.Track[recorder.Ref, T](rec, name)
	return err
}

// commit records the tick that the game has just played. box2d does not say what
// moved, so every component is handed over whole, and the recorder finds the changes.
func (s *save) commit(ctx context.Context, g *game) error {
	for _, l := range g.losses {
		if err := s.ids.DespawnBy(l.body, l.by); err != nil {
			return err
		}
	}
	err := errors.Join(
		handOver(s.positions, s.ids, g, func(b *body, _ *thing) (xy, bool) { return xy(b.GetPosition()), true }),
		handOver(s.velocities, s.ids, g, func(b *body, _ *thing) (xy, bool) { return xy(b.GetLinearVelocity()), true }),
		handOver(s.rocks, s.ids, g, func(_ *body, t *thing) (savedRock, bool) { return savedRock{t.radius}, t.kind == rock }),
		handOver(s.ships, s.ids, g, func(_ *body, t *thing) (savedShip, bool) { return savedShip{t.timer}, t.kind == ship }),
		handOver(s.shots, s.ids, g, func(_ *body, t *thing) (savedShot, bool) { return savedShot{t.timer}, t.kind == shot }),
		handOver(s.healths, s.ids, g, func(_ *body, t *thing) (int, bool) { return t.health, true }),
		handOver(s.teams, s.ids, g, func(_ *body, t *thing) (string, bool) { return t.team, t.team != "" }),
		handOver(s.targets, s.ids, g, func(_ *body, t *thing) (recorder.Ref, bool) { return s.ids.Lookup(t.target), t.target != nil }),
		handOver(s.parents, s.ids, g, func(_ *body, t *thing) (recorder.Ref, bool) { return s.ids.Lookup(t.parent), t.parent != nil }),
		s.score.Set(g.score),
	)
	if err != nil {
		return err
	}
	return s.rec.Commit(ctx, ecs.Tick(g.tick))
}

// handOver syncs one component. For each body, read gives its value and whether it has one.
func handOver[T any](c *recorder.Component[recorder.Ref, T], ids *recorder.IDs[*body], g *game, read func(*body, *thing) (T, bool)) error {
	return c.Sync(func(yield func(recorder.Ref, T) bool) {
		for b, t := range g.all() {
			if value, has := read(b, t); has && !yield(ids.Assign(b), value) {
				return
			}
		}
	})
}

// load builds the game from the head of the world.
func (s *save) load() (*game, error) {
	g := newGame()
	g.tick = int64(s.rec.NextTick() - 1)
	var found bool
	if g.score, found = s.score.Get(); !found {
		return nil, errors.New("the world belongs to another game: it has no Score")
	}
	for id, position := range s.positions.All() {
		var t thing
		if r, ok := s.rocks.Get(id); ok && r.Radius > 0 {
			t = thing{kind: rock, radius: r.Radius}
		} else if sh, ok := s.ships.Get(id); ok {
			t = thing{kind: ship, radius: shipRadius, timer: sh.Reloaded}
		} else if sh, ok := s.shots.Get(id); ok {
			t = thing{kind: shot, radius: shotRadius, timer: sh.Expires}
		} else {
			return nil, fmt.Errorf("entity %q is no rock, ship or shot", id)
		}
		t.health, _ = s.healths.Get(id)
		t.team, _ = s.teams.Get(id)
		velocity, _ := s.velocities.Get(id)
		s.ids.Bind(g.spawn(t, vec(position), vec(velocity)), id)
	}
	// Now that every body exists, references can become pointers again. One to an
	// entity that is gone, as a partial restore may leave, becomes nil.
	for b, t := range g.all() {
		target, _ := s.targets.Get(s.ids.Lookup(b))
		parent, _ := s.parents.Get(s.ids.Lookup(b))
		t.target, _ = s.ids.Handle(target)
		t.parent, _ = s.ids.Handle(parent)
	}
	return g, nil
}
