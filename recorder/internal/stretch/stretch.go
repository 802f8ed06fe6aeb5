// Package stretch finds the ticks in which some entities, under any of their ids, and their descendants are to be erased.
package stretch

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/erase"
	"github.com/worldstore/worldstore/internal/read"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// finder goes through a world's ticks, and keeps the set of entities that are being erased.
type finder struct {
	*read.Reader
	chosen ecs.Selection

	roots    []string
	parents  map[string]string
	children map[string]map[string]bool
	open     map[string]*erase.Stretch
	stale    bool // open may not be the roots and their descendants
	found    []*erase.Stretch
}

// Find returns the stretches of a selection's Entities, Descendants and Only in a world that is
// not empty, and the entities that upgrades split them from. The links of an unfinished erase's
// descendants may be gone already, so those are followed on from where its plan ended.
func Find(ctx context.Context, r *read.Reader, chosen ecs.Selection, unfinished []erase.Stretch) (stretches []erase.Stretch, sources []string, err error) {
	eras, err := r.Lineage(ctx, chosen.Entities, true)
	if err != nil {
		return nil, nil, err
	}
	f := finder{Reader: r, chosen: chosen, parents: map[string]string{}, children: map[string]map[string]bool{}, open: map[string]*erase.Stretch{}}
	// What happens at each tick before its own events.
	planned := map[ecs.Tick][]func(){}
	for _, era := range eras {
		sources = append(sources, era.Sources...)
		planned[era.From] = append(planned[era.From], func() { f.roots, f.stale = era.Entities, true })
	}
	for _, s := range unfinished {
		if s.Parent != "" && s.To < r.World.Head {
			next, err := f.tickAfter(ctx, s.To)
			if err != nil {
				return nil, nil, err
			}
			planned[next] = append(planned[next], func() { f.link(s.Entity, s.Parent); f.start(s.Entity, next) })
		}
	}
	if err := f.walk(ctx, planned); err != nil {
		return nil, nil, err
	}
	for id, s := range f.open {
		if !slices.Contains(f.roots, id) {
			s.To, s.Parent = r.World.Head, f.parents[id]
		}
	}
	for _, s := range f.found {
		stretches = append(stretches, *s)
	}
	return stretches, slices.Compact(slices.Sorted(slices.Values(sources))), nil
}

func (f *finder) tickAfter(ctx context.Context, tick ecs.Tick) (ecs.Tick, error) {
	for h, err := range f.Log.Headers(ctx, max(tick+1, f.World.First), f.World.Head) {
		return h.Tick, err
	}
	return f.World.Head, nil
}

func (f *finder) walk(ctx context.Context, planned map[ecs.Tick][]func()) error {
	ticks, now := slices.Sorted(maps.Keys(planned)), f.World.First
	// reach settles the ticks before one, and does what is planned up to it.
	reach := func(tick ecs.Tick) error {
		for {
			for ; len(ticks) > 0 && ticks[0] <= now; ticks = ticks[1:] {
				for _, do := range planned[ticks[0]] {
					do()
				}
			}
			if now == tick {
				return nil
			} else if err := f.settle(ctx, now); err != nil {
				return err
			}
			if now = tick; len(ticks) > 0 {
				now = min(tick, ticks[0])
			}
		}
	}
	if f.chosen.Descendants {
		query := eventstore.HistoryQuery{Filter: eventstore.Filter{Components: []string{selector.ChildOf}}}
		for e, err := range f.Log.History(ctx, f.World.First, f.World.Head, query) {
			if err == nil {
				err = reach(e.Tick)
			}
			if err != nil {
				return err
			}
			parent := ""
			if named := f.Schema.Refs(selector.ChildOf, e.Data); len(named) > 0 {
				parent = strings.Clone(named[0])
			}
			if e.Entity != "" {
				f.link(strings.Clone(e.Entity), parent)
			}
		}
	}
	if err := reach(f.World.Head); err != nil {
		return err
	}
	return f.settle(ctx, now)
}

func (f *finder) link(id, parent string) {
	f.stale = f.stale || f.open[id] != nil || f.open[parent] != nil
	if old, ok := f.parents[id]; ok {
		delete(f.parents, id)
		if delete(f.children[old], id); len(f.children[old]) == 0 {
			delete(f.children, old)
		}
	}
	if parent == "" {
		return
	}
	if f.parents[id] = parent; f.children[parent] == nil {
		f.children[parent] = map[string]bool{}
	}
	f.children[parent][id] = true
}

func (f *finder) start(id string, tick ecs.Tick) *erase.Stretch {
	if f.open[id] == nil {
		f.open[id] = &erase.Stretch{Entity: id, Only: f.chosen.Only, From: tick, To: math.MaxInt64}
		f.found, f.stale = append(f.found, f.open[id]), true
	}
	return f.open[id]
}

// settle starts and ends stretches at a commit whose links have all been made.
func (f *finder) settle(ctx context.Context, tick ecs.Tick) error {
	if !f.stale {
		return nil
	}
	members := map[string]bool{}
	var come, gone []string
	for queue := slices.Clone(f.roots); len(queue) > 0; queue = queue[1:] {
		if id := queue[0]; !members[id] {
			if members[id], queue = true, slices.AppendSeq(queue, maps.Keys(f.children[id])); f.open[id] == nil {
				come = append(come, id)
			}
		}
	}
	for id := range f.open {
		if !members[id] {
			gone = append(gone, id)
		}
	}
	slices.Sort(come)
	before, err := f.values(ctx, tick-1, come)
	if err != nil {
		return err
	}
	after, err := f.values(ctx, tick, gone)
	for _, id := range come {
		s := f.start(id, tick)
		s.Named = slices.Contains(f.roots, id)
		for _, c := range before.Components(id) {
			s.Before = append(s.Before, strings.Clone(c.Name))
		}
	}
	for _, id := range gone {
		s := f.open[id]
		s.To, s.Ends = tick-1, true
		for _, c := range after.Components(id) {
			s.After = append(s.After, ecs.Component{Name: strings.Clone(c.Name), Value: ecs.Value(strings.Clone(string(c.Value)))})
		}
		delete(f.open, id)
	}
	f.stale = false
	return err
}

// values returns the chosen components of some entities, and is never nil.
func (f *finder) values(ctx context.Context, tick ecs.Tick, ids []string) (*ecs.State, error) {
	if len(ids) == 0 || tick < f.World.First {
		return new(ecs.State), nil
	}
	state, err := f.Log.State(ctx, ecs.AtTick(tick), eventstore.Filter{Entities: ids, Components: append([]string(nil), f.chosen.Only...)})
	if err != nil {
		return new(ecs.State), err
	}
	return state, nil
}
