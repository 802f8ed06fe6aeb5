package ops

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/suggest"
	"github.com/worldstore/worldstore/projection"
)

// The checks in this file only give advice, so a read of theirs that fails ends
// them in silence. The operation meets any fault that matters, and reports it.

const (
	// maxUnmatched is how many names of a kind are warned of one by one.
	maxUnmatched = 20
	// actorSample is how many events are searched for the actor that was meant.
	actorSample = 1_000_000
)

type nameSet map[string]bool

func setOf(lists ...[]string) nameSet {
	set := nameSet{}
	for _, name := range slices.Concat(lists...) {
		set[name] = true
	}
	delete(set, "") // in a query of history it stands for the resources
	return set
}

func (set nameSet) list() []string { return slices.Sorted(maps.Keys(set)) }

// names are the entities, components and resources that a user asked for, or that a world has.
type names struct{ entities, components, resources nameSet }

func (n names) empty() bool { return len(n.entities)+len(n.components)+len(n.resources) == 0 }

// mark sets or deletes the names of one value.
func (n names) mark(entity, component string, change func(nameSet, string)) {
	change(n.components, component)
	if entity == "" {
		change(n.resources, component)
	} else {
		change(n.entities, entity)
	}
}

func (n names) markState(state *ecs.State, change func(nameSet, string)) {
	for _, entity := range append(state.IDs(), "") {
		for _, c := range state.Components(entity) {
			n.mark(entity, c.Name, change)
		}
	}
}

func add(set nameSet, name string)    { set[name] = true }
func remove(set nameSet, name string) { delete(set, name) }

// CheckSelection warns of each name in a read's selection that occurs in none of the ranges.
func (s *Session) CheckSelection(ctx context.Context, options projection.Options, ranges ...Range) {
	if !s.CheckReads {
		return
	}
	chosen := options.Selection
	for _, prefix := range chosen.Prefixes {
		if !slices.ContainsFunc(ranges, func(r Range) bool { return s.mayHavePrefix(ctx, prefix, options, r) }) {
			s.warnf("the prefix %q matches nothing", prefix)
		}
	}
	missing := names{setOf(chosen.Entities), setOf(chosen.With, chosen.Only, chosen.Without), setOf(chosen.Resources)}
	for _, r := range ranges {
		if missing.empty() || s.removeFound(ctx, missing, options, r) != nil {
			return
		}
	}
	if missing.empty() {
		return
	}
	last := ranges[len(ranges)-1]
	if !options.AsWritten && len(missing.entities) <= maxUnmatched {
		s.removeRenamed(ctx, last.World, missing.entities)
	}
	known := names{nameSet{}, nameSet{}, nameSet{}}
	options.Selection = ecs.Selection{}
	if state, err := projection.Load(ctx, s.Store, last.World, last.To, options); err == nil {
		known.markState(state, add)
	}
	s.warnUnmatched("entity", missing.entities, known.entities)
	s.warnUnmatched("component", missing.components, known.components)
	s.warnUnmatched("resource", missing.resources, known.resources)
}

// removeRenamed strikes out the ids that an upgrade has replaced, and says by what.
func (s *Session) removeRenamed(ctx context.Context, world string, missing nameSet) {
	for _, id := range missing.list() {
		eras, err := projection.Lineage(ctx, s.Store, world, id)
		if err != nil || len(eras) < 2 {
			return
		}
		if now := eras[len(eras)-1].Entities; len(now) > 0 && !slices.Contains(now, id) {
			s.warnf("the entity %q matches nothing; an upgrade has renamed it to %q", id, slices.MinFunc(now, ecs.CompareIDs))
			delete(missing, id)
		}
	}
}

// mayHavePrefix is false if no id starts with a prefix, at either end of a range or in its events.
func (s *Session) mayHavePrefix(ctx context.Context, prefix string, options projection.Options, r Range) bool {
	log, from, to, err := s.resolve(ctx, r)
	if err != nil {
		return true
	}
	options.Selection = ecs.Selection{Prefixes: []string{prefix}}
	for _, tick := range slices.Compact([]ecs.Tick{to, from}) {
		if state, err := projection.Load(ctx, s.Store, r.World, ecs.AtTick(tick), options); err != nil || state.Len() > 0 {
			return true
		}
	}
	for range log.History(ctx, min(from, to), max(from, to), eventstore.HistoryQuery{Filter: eventstore.Filter{Prefixes: []string{prefix}}}) {
		return true
	}
	return false
}

// removeFound strikes out the names that occur at either end of a range or in its
// events. It asks only for what is still missing, and first for the entities, which
// are cheap to read and usually have the components too.
func (s *Session) removeFound(ctx context.Context, missing names, options projection.Options, r Range) error {
	log, from, to, err := s.resolve(ctx, r)
	if err != nil {
		return err
	}
	for _, tick := range slices.Compact([]ecs.Tick{to, from}) {
		for _, narrow := range []func() ecs.Selection{
			func() ecs.Selection { return ecs.Selection{Entities: missing.entities.list()} },
			func() ecs.Selection { return ecs.Selection{Resources: missing.resources.list()} },
			func() ecs.Selection { return ecs.Selection{Only: missing.components.list()} },
		} {
			if options.Selection = narrow(); options.Selection.IsZero() {
				continue
			}
			state, err := projection.Load(ctx, s.Store, r.World, ecs.AtTick(tick), options)
			if err != nil {
				return err
			}
			missing.markState(state, remove)
		}
	}
	for _, kind := range []struct {
		missing nameSet
		filter  eventstore.Filter
	}{
		{missing.entities, eventstore.Filter{Entities: missing.entities.list()}},
		{missing.resources, eventstore.Filter{Entities: []string{""}, Components: missing.resources.list()}},
		{missing.components, eventstore.Filter{Components: missing.components.list()}},
	} {
		if from == to || len(kind.missing) == 0 {
			continue
		}
		for event, err := range log.History(ctx, min(from, to), max(from, to), eventstore.HistoryQuery{Filter: kind.filter}) {
			if err != nil {
				return err
			}
			if missing.mark(event.Entity, event.Component, remove); len(kind.missing) == 0 {
				break
			}
		}
	}
	return nil
}

// checkActors warns of each actor that has no event in a range.
func (s *Session) checkActors(ctx context.Context, log *eventstore.Log, from, to ecs.Tick, missing nameSet) {
	for actor := range missing {
		for _, err := range log.History(ctx, from, to, eventstore.HistoryQuery{Actor: actor}) {
			if err != nil {
				return
			}
			delete(missing, actor)
			break
		}
	}
	if len(missing) == 0 {
		return
	}
	known, left := nameSet{}, actorSample
	for event, err := range log.History(ctx, from, to, eventstore.HistoryQuery{}) {
		if left--; err != nil || left < 0 {
			break
		}
		if !known[event.Actor] && event.Actor != "" {
			known[strings.Clone(event.Actor)] = true // it shares a page's memory
		}
	}
	s.warnUnmatched("actor", missing, known)
}

func (s *Session) warnUnmatched(kind string, missing, known nameSet) {
	for i, name := range missing.list() {
		if i == maxUnmatched {
			s.warnf("and %d more names like these", len(missing)-i)
			return
		}
		s.warnf("the %s %q matches nothing%s", kind, name, suggest.Hint(name, maps.Keys(known)))
	}
}
