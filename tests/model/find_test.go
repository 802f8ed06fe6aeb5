package model

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

// askFind looks for the first tick with as many selected values and entities as a given tick has, or
// with bisect for that tick itself. The answer is the tick, and what its events make of the state before.
func askFind(name string, like ecs.Tick, options projection.FindOptions, w world) question {
	census := func(state values) string {
		entities := map[string]bool{}
		for k := range state {
			entities[k.entity] = true
		}
		delete(entities, "")
		return fmt.Sprintf("[%d,%d]", len(state), len(entities))
	}
	i, _ := w.find(ecs.AtTick(like))
	sample, _ := w.show(w.commits[i], options.Options)
	options.When = "[([.entities[][], .resources[]] | length), (.entities | length)] == " + census(sample)
	if options.Bisect {
		options.When = fmt.Sprint(".tick >= ", like)
	}
	before := func(w world, tick ecs.Tick) values {
		i, _ := w.find(ecs.AtTick(tick))
		if i == 0 {
			return values{}
		}
		state, _ := w.show(w.commits[i-1], options.Options)
		return state
	}
	return question{
		text: fmt.Sprintf("Find(%q, %+v)", name, options),
		// The events found are laid over a state in the version that the world has now.
		untracedFrom: w.head().Version + 1,
		store: func(ctx context.Context, store *eventstore.Store) ([]string, error) {
			commit, found, err := projection.Find(ctx, store, name, options)
			if !found {
				return nil, err
			}
			state := maps.Clone(before(w, commit.Tick))
			if commit.Kind == ecs.KindBase { // a prune may have just made it the first, with no removals
				state = values{}
			}
			for _, e := range commit.Events {
				if state[key{e.Entity, e.Component}] = e.Data; e.Data == "" {
					delete(state, key{e.Entity, e.Component})
				}
			}
			return stateLines(commit.Tick, commit.Version, state), nil
		},
		model: func(m model) ([]string, refusal) {
			w := m[name]
			i, refusedFrom := w.find(options.From)
			j, refusedTo := w.find(options.To)
			if refused := cmp.Or(refusedFrom, refusedTo); refused != accepted {
				return nil, refused
			}
			for _, c := range w.commits[i : j+1] {
				state, version := w.show(c, options.Options)
				if options.Bisect && c.Tick >= like || !options.Bisect && census(state) == census(sample) {
					return stateLines(c.Tick, version, state), accepted
				}
			}
			return nil, accepted
		},
	}
}
