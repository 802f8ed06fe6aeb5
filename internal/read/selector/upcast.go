package selector

import (
	"context"
	"maps"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/jq"
	"github.com/worldstore/worldstore/internal/private"
)

// changeVersion updates the upcast state after a commit that changed the as-written version.
//
// An entity that only went through that version's steps upcasts to what it did before, so only the
// others are taken through the remaining versions. That keeps a history of many versions linear.
// The others are found by running the steps, not from the commit's events: a step may have been
// corrected since the upgrade ran.
func (v *View) changeVersion(ctx context.Context, before *ecs.State) (d delta.Delta, err error) {
	now, version := v.written, max(before.Version, v.written.Version)
	if before, err = v.sel.schema.State(ctx, before, version); err != nil {
		return d, err
	}
	if now, err = v.sel.schema.State(ctx, now, version); err != nil {
		return d, err
	}
	ids := differing(before, now)
	if d, err = v.upcastChanged(ctx, ids, now, func() *ecs.State { return part(before, ids) }); v.written.Version == v.version {
		v.written = v.upcast
	}
	return d, err
}

// upcastChanged brings the upcast state up to date with now, in which some entities have changed,
// and returns the difference. If it must, it asks was for a [part] with their former values.
func (v *View) upcastChanged(ctx context.Context, ids []string, now *ecs.State, was func() *ecs.State) (d delta.Delta, err error) {
	v.upcast.Tick = now.Tick
	reach := v.steps.Reach(now.Version, v.version)
	if len(ids) == 0 {
		return d, nil
	} else if reach.OneEntity() {
		return v.upcastEach(ctx, ids, now)
	}
	old := was()
	if reach.World || slices.ContainsFunc(reach.Resources, func(name string) bool { return old.Value("", name) != now.Value("", name) }) {
		return v.upcastAll(ctx, now)
	}
	// What the entities became before says which of the upcast ones are theirs to replace.
	made, err := v.steps.Trace(ctx, old, v.version)
	if err != nil {
		return d, err
	}
	makes, err := v.steps.Trace(ctx, part(now, ids), v.version)
	if err != nil {
		return d, err
	}
	changed := differing(made.State, makes.State)
	for _, id := range changed {
		if id != "" && made.State.Components(id) == nil && v.upcast.Components(id) != nil {
			return v.upcastAll(ctx, now) // which fails, and names both who want the id
		}
	}
	maps.Copy(made.Origins, makes.Origins)
	return v.take(private.Trace{State: makes.State, Origins: made.Origins}, changed), nil
}

func (v *View) upcastEach(ctx context.Context, ids []string, now *ecs.State) (d delta.Delta, err error) {
	if jq.Isolated() { // together, they share the trips to another process
		made, err := v.steps.Trace(ctx, part(now, ids), v.version)
		if err != nil {
			return d, err
		}
		return v.take(made, ids), nil
	}
	d = delta.WithRoom(len(ids))
	for _, id := range ids {
		components := slices.Clone(now.Components(id))
		if len(components) > 0 {
			if components, err = v.sel.schema.Entity(ctx, id, components, now.Version, v.version); err != nil {
				return d, err
			}
		}
		replace(&d, v.upcast, id, components)
	}
	return d, nil
}

func (v *View) upcastAll(ctx context.Context, now *ecs.State) (delta.Delta, error) {
	whole, err := v.steps.Trace(ctx, now, v.version)
	if err != nil {
		return delta.Delta{}, err
	}
	return v.take(whole, differing(v.upcast, whole.State)), nil
}

// take moves some entities of a trace into the upcast state.
func (v *View) take(from private.Trace, ids []string) delta.Delta {
	d := delta.WithRoom(len(ids))
	for _, id := range ids {
		replace(&d, v.upcast, id, from.State.Components(id))
	}
	v.origins = from.Origins
	return d
}

// part returns a copy of some entities and the resources.
func part(state *ecs.State, ids []string) *ecs.State {
	some := ecs.NewState(len(ids) + 1)
	some.Version = state.Version
	some.SetComponents("", slices.Clone(state.Components("")))
	for _, id := range ids {
		some.SetComponents(id, slices.Clone(state.Components(id)))
	}
	return some
}

// differing lists the entities whose bytes differ, in order, so that the same data always gives the same error.
func differing(a, b *ecs.State) (ids []string) {
	for id, components := range a.All() {
		if !slices.Equal(components, b.Components(id)) {
			ids = append(ids, id)
		}
	}
	for id := range b.All() {
		if a.Components(id) == nil {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, ecs.CompareIDs)
	return ids
}
