package edit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/suggest"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/internal/read"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// RestoreOptions is recorder.RestoreOptions, which explains it.
type RestoreOptions struct {
	To         ecs.Position
	Selection  ecs.Selection
	By         string
	Actors     []string
	Until      ecs.Position
	WholeTicks bool
}

// restoreRequest is the meta of a restore. Its keys are the names of worldctl's flags.
type restoreRequest struct {
	To          string    `json:"to"`
	Tick        ecs.Tick  `json:"tick"`
	By          actorList `json:"by,omitempty"`
	Until       *ecs.Tick `json:"until,omitempty"`
	WholeTicks  bool      `json:"whole-ticks,omitempty"`
	Entities    []string  `json:"entity,omitempty"`
	Prefixes    []string  `json:"prefix,omitempty"`
	Descendants bool      `json:"descendants,omitempty"`
	WithRefs    bool      `json:"with-refs,omitempty"`
	With        []string  `json:"with,omitempty"`
	Where       string    `json:"where,omitempty"`
	Only        []string  `json:"only,omitempty"`
	Without     []string  `json:"without,omitempty"`
	Resources   []string  `json:"resource,omitempty"`
}

// actorList is stored as a string when it has one name, and otherwise as an array.
type actorList []string

func (l actorList) MarshalJSON() ([]byte, error) {
	if len(l) == 1 {
		name, err := ecs.Encode(l[0])
		return []byte(name), err
	}
	return json.Marshal([]string(l))
}

func (l *actorList) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		text = fmt.Appendf(nil, "[%s]", text)
	}
	return json.Unmarshal(text, (*[]string)(l))
}

// Restore plans the way back to an earlier state.
func (h Head) Restore(ctx context.Context, opts RestoreOptions) (plan Plan, err error) {
	sel, err := selector.New(opts.Selection, h.Schema)
	if err != nil {
		return plan, err
	}
	request, err := h.resolve(ctx, opts)
	if err != nil {
		return plan, err
	}
	plan.To, plan.Request = request.Tick, request

	var past *ecs.State
	if len(request.By) > 0 {
		if past, err = h.undo(ctx, request, opts.Selection, sel, &plan); err == nil { // afterwards, since thinning may overtake it
			err = private.LogOf(h.Log).CheckUnthinned(ctx, plan.To, h.Tick)
		}
	} else if past, err = h.bothEnds(ctx, plan.To, opts.Selection, sel, sel.Named()); err == nil {
		plan.Changes, err = sel.Diff(ctx, h.State, past)
	}
	skipped := false
	if err == nil {
		skipped, err = h.skipTravellers(ctx, &plan)
	}
	if err != nil || len(request.By) == 0 && sel.Everything() && !skipped {
		return plan, err
	}
	refs, err := h.checkRefs(ctx, plan.To, plan.Changes)
	plan.Warnings = slices.Concat(unmatchedNames(opts.Selection, h.State, past), plan.Warnings, refs)
	return plan, err
}

// resolve checks the options, and turns their positions into ticks.
func (h Head) resolve(ctx context.Context, opts RestoreOptions) (restoreRequest, error) {
	sel := opts.Selection
	request := restoreRequest{
		To: opts.To.String(), By: slices.Clone(opts.Actors), WholeTicks: opts.WholeTicks,
		Entities: sel.Entities, Prefixes: sel.Prefixes, Descendants: sel.Descendants, WithRefs: sel.WithRefs,
		With: sel.With, Where: sel.Where, Only: sel.Only, Without: sel.Without, Resources: sel.Resources,
	}
	if opts.By != "" {
		request.By = append(request.By, opts.By)
	}
	request.By = slices.Compact(slices.Sorted(slices.Values(request.By)))
	for _, actor := range request.By {
		if err := ecs.CheckName(actor); err != nil {
			return request, fmt.Errorf("actor: %w", err)
		}
	}
	bounded := opts.Until != ecs.Position{}
	switch {
	case (sel.Descendants || sel.WithRefs) && len(sel.Entities)+len(sel.Prefixes) == 0:
		return request, invalid("--descendants and --with-refs widen the entities named with --entity, and none is named")
	case opts.To == ecs.Position{}:
		return request, invalid("RestoreOptions.To is not set; name the position to return to")
	case (bounded || opts.WholeTicks) && len(request.By) == 0:
		return request, invalid("--until and --whole-ticks limit the undoing of the actors named with --by, and none is named")
	}
	then, err := h.Log.ResolveExact(ctx, opts.To)
	if err != nil {
		return request, err
	}
	request.Tick = min(then.Tick, h.Tick) // a live writer may have moved on since a dry run began
	if len(request.By) > 0 && then.Tick <= h.Tick && then.Version != h.State.Version {
		return request, invalid("cannot undo one actor across an upgrade: tick %d is in version %d and the world is in version %d, "+
			"and an upgrade may move, split or merge values, so nobody can tell who last changed one; "+
			"start from the upgrade's tick or a later one, or restore a selection instead",
			then.Tick, then.Version, h.State.Version)
	}
	if bounded {
		until, err := h.Log.Resolve(ctx, opts.Until)
		if err != nil {
			return request, fmt.Errorf("until: %w", err)
		}
		if request.Until = &until.Tick; until.Tick < then.Tick {
			return request, invalid("--until is tick %d, which is before --to, tick %d", until.Tick, then.Tick)
		}
	}
	return request, nil
}

// bothEnds returns the past of some entities and of those that a selection widens to. A State
// that has only a part of the world is given their present, and neither end is read whole unless entities is all.
func (h Head) bothEnds(ctx context.Context, tick ecs.Tick, chosen ecs.Selection, sel *selector.Selector, entities selector.Set) (*ecs.State, error) {
	if h.Hold == nil {
		return h.past(ctx, tick, entitiesToLoad(sel, entities))
	}
	if entities.All() {
		if _, err := h.Hold(ctx, ecs.Selection{}); err != nil {
			return nil, err
		}
		return h.past(ctx, tick, nil)
	}
	ids := entities.IDs()
	if chosen.With, chosen.Where, chosen.Only, chosen.Without, chosen.Resources = nil, "", nil, nil, nil; !chosen.IsZero() {
		now, errNow := h.Hold(ctx, chosen)
		then, errThen := read.Load(ctx, h.Store, h.Log.Name(), ecs.AtTick(tick), read.Options{Selection: chosen, Schema: h.Schema, Version: h.State.Version})
		if err := cmp.Or(errNow, errThen); err != nil {
			return nil, err
		}
		// What a reference names may exist only at the other end.
		ids = validIDs(slices.Concat(ids, now, then.IDs(), sel.Reach(h.State).IDs(), sel.Reach(then).IDs()))
	}
	if err := h.hold(ctx, ecs.Selection{Entities: ids}); err != nil {
		return nil, err
	}
	return h.past(ctx, tick, append(ids, ""))
}

// entitiesToLoad lists entities and the resources, or returns nil if the selection needs the whole world.
func entitiesToLoad(sel *selector.Selector, entities selector.Set) []string {
	if entities.All() || len(entities.Prefixes()) > 0 || sel.Widens() {
		return nil
	}
	return append(entities.IDs(), "")
}

// past returns at least some entities, or with nil all, as they were at a tick, in the present version.
func (h Head) past(ctx context.Context, tick ecs.Tick, entities []string) (*ecs.State, error) {
	written, err := h.Log.StateFor(ctx, ecs.AtTick(tick), func(_ eventstore.World, then eventstore.Header) (eventstore.Filter, error) {
		return eventstore.Filter{Entities: private.StepsOf(h.Schema).Reach(then.Version, h.State.Version).SourceIDs(entities)}, nil
	})
	if err == nil { // thinning may have passed since the tick was found
		_, err = h.Log.ResolveExact(ctx, ecs.AtTick(tick))
	}
	if err != nil {
		return nil, err
	}
	return h.Schema.State(ctx, written, h.State.Version)
}

// unmatchedNames warns of each name in a selection that none of the states has.
func unmatchedNames(sel ecs.Selection, states ...*ecs.State) (warnings []Warning) {
	for _, prefix := range sel.Prefixes {
		starts := func(id string) bool { return strings.HasPrefix(id, prefix) }
		if !slices.ContainsFunc(states, func(state *ecs.State) bool { return slices.ContainsFunc(state.IDs(), starts) }) {
			warnings = append(warnings, Warning{Kind: Unmatched, Entity: prefix, Message: fmt.Sprintf("the prefix %q matches nothing, then or now", prefix)})
		}
	}
	for kind, names := range [][]string{sel.Entities, slices.Concat(sel.With, sel.Only, sel.Without), sel.Resources} {
		if len(names) == 0 {
			continue
		}
		what, known := []string{"entity", "component", "resource"}[kind], map[string]bool{}
		for _, state := range states {
			for id, components := range state.All() {
				for _, c := range components {
					if what == "entity" {
						known[id] = true
					} else if what == "component" || id == "" {
						known[c.Name] = true
					}
				}
			}
		}
		for _, name := range names {
			if !known[name] {
				w := Warning{Kind: Unmatched, Component: name}
				if what == "entity" {
					w = Warning{Kind: Unmatched, Entity: name}
				}
				w.Message = fmt.Sprintf("the %s %q matches nothing, then or now%s", what, name, suggest.Hint(name, maps.Keys(known)))
				warnings = append(warnings, w)
			}
		}
	}
	return warnings
}
