package model

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

// scratchWorld lasts for one turn, and is not in the model.
const scratchWorld = "thinned"

// thinned returns the world with one state for each interval that ends by its head, and every event of one component.
func (w world) thinned(step ecs.Tick, keep string) world {
	all := w.commits
	isMark := func(i int) bool { return all[i].Kind != ecs.KindTick || all[i].Version != all[i-1].Version }
	w.commits = []commit{all[0]}
	exact, actors, lost := all[0].state, map[key]string{}, false
	for i := 1; i < len(all); i++ {
		c := all[i]
		stays := c.Tick/step == all[len(all)-1].Tick/step || c.Tick/step != all[i+1].Tick/step || isMark(i) || isMark(i+1) ||
			slices.Contains(slices.Collect(maps.Values(w.tags)), c.Tick)
		for _, e := range c.Events {
			actors[key{e.Entity, e.Component}] = e.Actor
		}
		kept := slices.DeleteFunc(slices.Clone(c.Events), func(e ecs.Event) bool { return e.Component != keep })
		if !stays {
			c.Kind, c.Events, c.state = ecs.KindInexact, kept, maps.Clone(w.head().state)
			for _, e := range kept {
				c.state.set(key{e.Entity, e.Component}, e.Data)
			}
		} else if lost {
			c.Kind, c.Events = ecs.KindThinned, kept
			for _, e := range eventsBetween(exact, c.state, "") {
				if e.Actor = actors[key{e.Entity, e.Component}]; e.Component != keep {
					c.Events = append(c.Events, e)
				}
			}
		}
		if lost = !stays; stays {
			exact = c.state
		}
		if stays || len(kept) > 0 {
			w.commits = append(w.commits, c)
		}
	}
	return w
}

// thin thins a fork of the world, perhaps applies a policy to it too, and questions that. The world itself must not notice.
func (t *turn) thin(ctx context.Context) error {
	const name = scratchWorld
	w := t.model[t.name]
	if len(w.commits) == 0 {
		return nil
	}
	step, keep := ecs.Tick(2+t.IntN(12)), pick(t.dice, []string{"Health", "Name", "Nothing"})
	w = w.fork(len(w.commits) - 1)
	w.tags = map[string]ecs.Tick{"save": pick(t.dice, w.commits).Tick}
	t.did = fmt.Sprintf("every %d, keeping %s and tick %d", step, keep, w.tags["save"])
	if err := t.onLog(ctx, func(log *eventstore.Log) error {
		_, err := log.Fork(ctx, name, ecs.Head())
		return err
	}); err != nil {
		return err
	}
	log, err := t.store.Log(ctx, name)
	if err != nil {
		return err
	}
	if _, err := log.Tag(ctx, "save", ecs.AtTick(w.tags["save"]), eventstore.TagOptions{}); err != nil {
		return err
	}
	// Stopping on the way must make no difference.
	options := eventstore.ThinOptions{Every: eventstore.Step{Ticks: step}, KeepComponents: []string{keep}}
	var removed int64
	for _, before := range []ecs.Tick{pick(t.dice, w.commits).Tick, w.head().Tick} {
		report, err := log.Thin(ctx, ecs.AtTick(before), options)
		if removed += report.Commits; err != nil {
			return err
		}
	}
	thinned := w.thinned(step, keep)
	if want := len(w.commits) - len(thinned.commits); removed != int64(want) {
		return fmt.Errorf("%d commits were removed, but the model removes %d", removed, want)
	}
	first, head := w.first().Tick, w.head().Tick
	questions := []question{askVerify(name), askCommits(name, first, head), askSQLEvents(name, first, head)}
	for range 3 {
		a, b := pick(t.dice, w.commits).Tick, pick(t.dice, w.commits).Tick
		questions = append(questions, askSQLState(name, a), askLoad(name, ecs.AtTick(a), projection.Options{AsWritten: true}),
			askPlay(name, projection.PlayOptions{From: ecs.AtTick(a), To: ecs.AtTick(b), Options: projection.Options{AsWritten: true}}))
	}
	for _, q := range questions {
		if err := mismatch(q.text, t.model.withoutSeq(q.ask(ctx, t.store)), t.model.withoutSeq(q.expect(model{name: thinned}))); err != nil {
			return err
		}
	}

	// The model's commits are years old, so a policy leaves only the tagged state and the head. Those that the store dated are recent.
	expired := !slices.ContainsFunc(w.commits, func(c commit) bool { return c.Time.Year() > 2021 })
	if expired && t.oneIn(2) {
		if err := t.expire(ctx, name, w); err != nil {
			return err
		}
	}
	return log.Drop(ctx, eventstore.DropOptions{})
}

func (t *turn) expire(ctx context.Context, name string, w world) error {
	tiers, err := eventstore.ParseTiers("all:1h,1m:1d")
	if err == nil {
		_, err = t.store.SetPolicy(ctx, eventstore.Policy{Pattern: name, Tiers: tiers})
	}
	if err != nil {
		return err
	}
	for report, err := range t.store.Maintain(ctx, eventstore.MaintainOptions{}) {
		if err != nil {
			return err
		} else if report.Err != nil {
			return report.Err
		}
	}
	left := slices.Compact([]ecs.Tick{w.tags["save"], w.head().Tick})
	var stored []ecs.Tick
	if err := t.store.Pool().QueryRow(ctx, "SELECT array_agg(tick ORDER BY tick) FROM worldstore.commits WHERE world = $1", name).Scan(&stored); err != nil {
		return err
	} else if !slices.Equal(stored, left) {
		return fmt.Errorf("the policy left ticks %v, but the model keeps %v", stored, left)
	}
	for _, q := range []question{askVerify(name), askLoad(name, ecs.AtTag("save"), t.options(w)), askLoad(name, ecs.Head(), t.options(w))} {
		if err := mismatch(q.text, q.ask(ctx, t.store), q.expect(model{name: w})); err != nil {
			return err
		}
	}
	return nil
}
