package recorder

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// trail follows one value through the events after the tick to return to.
type trail struct {
	value   ecs.Value // after the events seen so far
	origin  ecs.Value // before the actor's latest run
	touched bool      // by the actor, at any point
	actor   string    // of the latest event
	tick    ecs.Tick
}

// undo works out how to take back what one actor did after the commit then.
func (s *site) undo(ctx context.Context, then eventstore.Header, actor string, sel *selector.Selector) ([]ecs.Change, []Skip, error) {
	if err := ecs.CheckName(actor); err != nil {
		return nil, nil, fmt.Errorf("actor: %w", err)
	}
	if then.Tick > s.head {
		return nil, nil, nil
	}
	if then.Version != s.state.Version {
		return nil, nil, invalid("cannot undo one actor across an upgrade: tick %d is in version %d and the world is in version %d, "+
			"and an upgrade may move, split or merge values, so nobody can tell who last changed one; "+
			"start from the upgrade's tick or a later one, or restore a selection instead",
			then.Tick, then.Version, s.state.Version)
	}
	entities, err := s.touchedBy(ctx, then.Tick, actor)
	if err != nil || len(entities) == 0 {
		return nil, nil, err
	}
	toLoad := entities
	if sel.Widens() {
		toLoad = nil
	}
	past, err := s.past(ctx, then.Tick, toLoad)
	if err != nil {
		return nil, nil, err
	}
	matchedThen, err := sel.Match(ctx, past)
	if err != nil {
		return nil, nil, err
	}
	matchedNow, err := sel.Match(ctx, s.state)
	if err != nil {
		return nil, nil, err
	}
	trails, err := s.follow(ctx, past, entities, actor)
	if err != nil {
		return nil, nil, err
	}

	var changes []ecs.Change
	var skipped []Skip
	for _, at := range slices.SortedFunc(maps.Keys(trails), address.compare) {
		t, now := trails[at], s.state.Value(at.entity, at.component)
		chosen := at.entity == "" || matchedThen.Has(at.entity) || matchedNow.Has(at.entity)
		switch {
		case !t.touched || !chosen || !sel.Keeps(at.entity, at.component):
		case t.actor != actor:
			skipped = append(skipped, Skip{Entity: at.entity, Component: at.component, Actor: t.actor, Tick: t.tick})
		case !now.Equal(t.origin):
			changes = append(changes, ecs.Change{Entity: at.entity, Component: at.component, Before: now, After: t.origin})
		}
	}
	return changes, skipped, nil
}

// touchedBy lists the entities that the actor changed after a tick, with "" for the resources.
func (s *site) touchedBy(ctx context.Context, after ecs.Tick, actor string) ([]string, error) {
	entities := map[string]bool{}
	err := s.eachEvent(ctx, after, eventstore.HistoryQuery{Actor: actor}, func(_ ecs.Tick, e ecs.Event) {
		if e.Actor == actor {
			entities[e.Entity] = true
		}
	})
	return slices.Collect(maps.Keys(entities)), err
}

// follow replays everyone's events on the entities, starting from past.
func (s *site) follow(ctx context.Context, past *ecs.State, entities []string, actor string) (map[address]*trail, error) {
	trails := map[address]*trail{}
	query := eventstore.HistoryQuery{Filter: eventstore.Filter{Entities: entities}}
	err := s.eachEvent(ctx, past.Tick, query, func(tick ecs.Tick, e ecs.Event) {
		at := address{e.Entity, e.Component}
		t := trails[at]
		if t == nil {
			t = &trail{value: past.Value(e.Entity, e.Component)}
			trails[at] = t
		}
		if e.Actor == actor && t.actor != actor {
			t.origin, t.touched = t.value, true
		}
		t.value, t.actor, t.tick = e.Data, e.Actor, tick
	})
	return trails, err
}

// eachEvent visits the stored events after a tick that the query finds, and then
// every change that is not stored yet.
func (s *site) eachEvent(ctx context.Context, after ecs.Tick, query eventstore.HistoryQuery, visit func(ecs.Tick, ecs.Event)) error {
	if after < s.head {
		// Starting a tick early makes a prune up to the next commit, which erases its actors, an error.
		for event, err := range s.log.History(ctx, after, s.head, query) {
			if err != nil {
				return err
			}
			if event.Tick > after {
				visit(event.Tick, event.Event)
			}
		}
	}
	for _, e := range s.unstored {
		visit(s.head, e)
	}
	return nil
}
