package edit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/private"
)

// TransferActor is the actor of the events by which entities leave and arrive.
const TransferActor = "worldstore:transfer"

// Depart plans the removal of some entities, with a warning for each reference to them that stays behind.
func (h Head) Depart(ctx context.Context, leaving *ecs.State) (plan Plan, err error) {
	plan.Changes = ecs.Diff(leaving, &ecs.State{})
	plan.Warnings, err = h.checkRefs(ctx, h.Tick, plan.Changes)
	for i, w := range plan.Warnings {
		plan.Warnings[i].Message = fmt.Sprintf("%s refers to %q, which has left", Describe(w.Entity, w.Component), w.Target)
	}
	return plan, err
}

// crossed is an entity's last departure or arrival.
type crossed struct {
	tick ecs.Tick
	verb string
}

// skipTravellers takes out of a restore the entities that have left or arrived since
// its tick, and reports whether there were any. Another world has had a part in their story.
func (h Head) skipTravellers(ctx context.Context, plan *Plan) (bool, error) {
	travellers, err := h.travellers(ctx, plan.To)
	if err != nil {
		return false, err
	}
	before, warned := len(plan.Changes), ""
	plan.Changes = slices.DeleteFunc(plan.Changes, func(c ecs.Change) bool {
		last, ok := travellers[c.Entity]
		if !ok {
			return false
		}
		plan.Skipped = append(plan.Skipped, Skip{Entity: c.Entity, Component: c.Component, Actor: TransferActor, Tick: last.tick})
		if c.Entity != warned {
			message := fmt.Sprintf("skipped entity %q, which %s by a transfer at tick %d", c.Entity, last.verb, last.tick)
			warned, plan.Warnings = c.Entity, append(plan.Warnings, Warning{Kind: Transferred, Entity: c.Entity, Tick: last.tick, Message: message})
		}
		return true
	})
	slices.SortStableFunc(plan.Skipped, func(a, b Skip) int {
		return delta.Key{Entity: a.Entity, Component: a.Component}.Compare(delta.Key{Entity: b.Entity, Component: b.Component})
	})
	return len(plan.Changes) < before, nil
}

// travellers returns the entities that crossed after a tick, by their ids in the head's version.
func (h Head) travellers(ctx context.Context, after ecs.Tick) (map[string]crossed, error) {
	crossings, err := private.LogOf(h.Log).Crossings(ctx, after)
	if err != nil {
		return nil, err
	}
	found, version := map[string]crossed{}, 0
	for _, c := range append(crossings, h.Crossing, private.Crossing{Version: h.State.Version}) {
		if c.Version == 0 || c.Version > h.State.Version { // a live writer may have moved on since a dry run began
			continue
		}
		if len(found) > 0 && c.Version > version {
			if found, err = h.followIDs(ctx, found, after, version, c.Version); err != nil {
				return nil, err
			}
		}
		version = c.Version
		for _, id := range c.Departed {
			found[id] = crossed{c.Tick, "left"}
		}
		for _, id := range c.Arrived {
			found[id] = crossed{c.Tick, "arrived"}
		}
	}
	return found, nil
}

// followIDs carries travellers from one version to a later one, whose steps may rename or split them.
// Those that matter were there at the restore's tick, or at the last tick before the upgrade.
func (h Head) followIDs(ctx context.Context, travellers map[string]crossed, tick ecs.Tick, from, to int) (map[string]crossed, error) {
	if !private.StepsOf(h.Schema).Reach(from, to).ChangesIDs() {
		return travellers, nil
	}
	var failure error
	last := tick + ecs.Tick(sort.Search(int(h.Tick-tick), func(i int) bool {
		header, err := h.Log.Resolve(ctx, ecs.AtTick(tick+1+ecs.Tick(i)))
		failure = cmp.Or(failure, err)
		return header.Version > from
	}))
	followed := map[string]crossed{}
	for _, at := range []ecs.Tick{tick, last} {
		state, err := h.Log.State(ctx, ecs.AtTick(at), eventstore.Filter{})
		if err = cmp.Or(failure, err); err == nil {
			state, err = h.Schema.State(ctx, state, from)
		}
		if err != nil {
			return nil, err
		}
		trace, err := private.StepsOf(h.Schema).Trace(ctx, state, to)
		if err != nil {
			return nil, err
		}
		for id := range trace.State.All() {
			if c, ok := travellers[cmp.Or(trace.Origins[id], id)]; ok {
				followed[id] = c
			}
		}
	}
	return followed, nil
}
