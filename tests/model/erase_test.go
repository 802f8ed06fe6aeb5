package model

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
)

// firstRenamingVersion is where the model's ids stop being the same in every tick.
const firstRenamingVersion = 4

// erase takes an entity or an actor from a world's family.
func (t *turn) erase(ctx context.Context) error {
	worlds, err := t.store.Worlds(ctx)
	if err != nil {
		return err
	}
	roots := map[string]string{}
	for _, w := range worlds {
		roots[w.Name] = w.ID.Root().String()
	}
	family := slices.DeleteFunc(slices.Sorted(maps.Keys(t.model)), func(name string) bool { return roots[name] != roots[t.name] })
	options := recorder.EraseOptions{Entities: []string{pick(t.dice, entityIDs)}, Descendants: t.oneIn(2), DryRun: t.oneIn(8)}
	if t.oneIn(4) {
		options.Only = []string{"Health", "ChildOf"}
	}
	if t.oneIn(4) || slices.ContainsFunc(family, func(name string) bool { return t.model[name].head().Version >= firstRenamingVersion }) {
		options = recorder.EraseOptions{Actors: []string{"bob"}}
	}
	t.did, t.gradual = fmt.Sprintf("%+v", options), true
	_, want := t.model[t.name].find(ecs.Head())
	results, err := recorder.Erase(ctx, t.store, t.name, options)
	if done, err := outcome(err, want); !done || options.DryRun {
		return err
	}
	for _, result := range results {
		if result.Commits > 0 {
			t.audits = append(t.audits, result.World+" erase")
		}
	}
	for _, name := range family {
		if err := t.adoptErased(ctx, name, options); err != nil {
			return fmt.Errorf("world %q: %w", name, err)
		}
	}
	return nil
}

// erasedFrom reports whether a value of a state is to go.
func erasedFrom(state values, k key, options recorder.EraseOptions) bool {
	id := k.entity
	for range len(state) + 1 { // parents may form a ring
		if id == "" || slices.Contains(options.Entities, id) || !options.Descendants {
			break
		}
		id = strings.Trim(string(state[key{id, "ChildOf"}]), `"`)
	}
	return slices.Contains(options.Entities, id) && (options.Only == nil || slices.Contains(options.Only, k.component))
}

// adoptErased checks that each state has lost just what it should, and that the events of
// the other values are as they were. It takes the rest, which the store is free to choose.
func (t *turn) adoptErased(ctx context.Context, name string, options recorder.EraseOptions) error {
	log, err := t.store.Log(ctx, name)
	if err != nil {
		return err
	}
	old := t.model[name]
	w, state, before := old, values{}, values{}
	w.commits, w.erased = nil, true
	for got, err := range log.Commits(ctx, old.first().Tick, old.head().Tick) {
		if err != nil {
			return err
		}
		was := old.commits[len(w.commits)]
		others := func(c ecs.Commit) []string {
			c.Events, c.Meta = slices.DeleteFunc(slices.Clone(c.Events), func(e ecs.Event) bool {
				k := key{e.Entity, e.Component}
				return erasedFrom(before, k, options) || erasedFrom(was.state, k, options)
			}), ""
			for i, e := range c.Events {
				if options.Actors != nil && (e.Actor == "bob" || strings.HasPrefix(e.Actor, "erased-")) {
					c.Events[i].Actor = "someone"
				}
			}
			return commitLines(c)
		}
		state = maps.Clone(state)
		for _, e := range got.Events {
			k := key{e.Entity, e.Component}
			if slices.Contains(options.Actors, e.Actor) || e.Data == "" && state[k] == "" || e.Data != "" && erasedFrom(was.state, k, options) {
				return fmt.Errorf("tick %d still has %+v", got.Tick, e)
			}
			state.set(k, e.Data)
		}
		if left := was.state.where(func(k key) bool { return !erasedFrom(was.state, k, options) }); !maps.Equal(state, left) {
			return fmt.Errorf("at tick %d, the model would have to change by %v", got.Tick, eventsBetween(left, state, ""))
		}
		if err := mismatch(fmt.Sprint("commit ", got.Tick), others(got), others(was.Commit)); err != nil {
			return err
		}
		w.commits, before = append(w.commits, commit{got, state, was.clock}), was.state
	}
	if t.model[name] = w; len(w.commits) != len(old.commits) {
		return fmt.Errorf("%d of %d commits are left", len(w.commits), len(old.commits))
	}
	return nil
}

var seqCell = regexp.MustCompile(`seq#\d+`)

func (m model) anyErased() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m)), func(w world) bool { return w.erased })
}

// withoutSeq hides the numbers of events once anything has been erased, which may leave holes in them. Their order still shows.
func (m model) withoutSeq(lines []string) []string {
	if !m.anyErased() {
		return lines
	}
	hidden := slices.Clone(lines)
	for i, line := range lines {
		hidden[i] = seqCell.ReplaceAllString(line, "seq")
	}
	return hidden
}
