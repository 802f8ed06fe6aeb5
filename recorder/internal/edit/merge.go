package edit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/upcast"
)

// mergeRequest is the meta of a merge.
type mergeRequest struct {
	Tick      ecs.Tick `json:"tick"`
	Version   int      `json:"version"`
	NewIDs    bool     `json:"new-ids,omitempty"`
	Resources []string `json:"resource,omitempty"`
}

// MergeOptions is recorder.MergeOptions, which explains it.
type MergeOptions struct {
	NewIDs    bool
	Resources []string
	Whole     bool
}

// Merge plans to put the entities of a save, and the named resources, into the world.
func (h Head) Merge(ctx context.Context, save *ecs.State, opts MergeOptions) (plan Plan, err error) {
	newIDs, resources := opts.NewIDs, opts.Resources
	incoming, err := h.incoming(ctx, save, opts)
	if err != nil {
		return plan, err
	}
	schema := h.Schema.Until(h.State.Version)
	outside := map[string]bool{}
	for id, components := range incoming.All() {
		for _, c := range components {
			for _, target := range schema.Refs(c.Name, c.Value) {
				if len(incoming.Components(target)) == 0 {
					outside[target] = true
					plan.Warnings = append(plan.Warnings, Warning{Kind: Outside, Entity: id, Component: c.Name, Target: target})
				}
			}
		}
	}
	plan.IDs = map[string]string{}
	if newIDs {
		if plan.IDs, err = h.freshIDs(incoming.IDs(), outside); err != nil {
			return plan, err
		}
	} else if err := h.hold(ctx, ecs.Selection{Entities: incoming.IDs()}); err != nil {
		return plan, err
	}
	rename := func(id string) string { return cmp.Or(plan.IDs[id], id) }
	for i, w := range plan.Warnings {
		plan.Warnings[i].Entity = rename(w.Entity)
	}
	plan.Warnings = sortByReference(plan.Warnings)

	before, after := ecs.NewState(incoming.Len()), ecs.NewState(incoming.Len())
	for old, components := range incoming.All() {
		id := rename(old)
		for _, c := range components {
			after.Set(id, c.Name, schema.RewriteRefs(c.Name, c.Value, rename))
		}
		if id != "" {
			before.SetComponents(id, slices.Clone(h.State.Components(id)))
		}
	}
	for _, name := range resources {
		before.Set("", name, h.State.Value("", name))
	}
	plan.Changes = ecs.Diff(before, after)
	plan.Request = mergeRequest{save.Tick, cmp.Or(save.Version, 1), newIDs, resources}
	return plan, nil
}

// incoming returns the part of a save that is to be merged, in the world's version.
func (h Head) incoming(ctx context.Context, save *ecs.State, opts MergeOptions) (*ecs.State, error) {
	version := h.State.Version
	switch {
	case save.Version == 0 && version > 1:
		return nil, invalid("the save does not state its version, and the world is in version %d; "+
			`give the save a "version", or say which it is in (--data-version)`, version)
	case save.Version > version:
		return nil, invalid("the save is in version %d, newer than the world's version %d; upgrade the world first", save.Version, version)
	}
	incoming, err := h.Schema.Part(ctx, save, version, false)
	if errors.Is(err, upcast.ErrPartial) {
		if !opts.Whole && !h.hadOnly(ctx, save) {
			return nil, fmt.Errorf("%w; add what is lacking to the save, or say that it is all of a world (--whole)", err)
		}
		incoming, err = h.Schema.State(ctx, save, version)
	}
	if err != nil {
		return nil, err
	}
	if incoming == save {
		incoming = save.Clone()
	}
	var taken []ecs.Component
	for _, name := range opts.Resources {
		value := incoming.Value("", name)
		if value == "" {
			return nil, invalid("the save has no resource %q in version %d", name, version)
		}
		taken = append(taken, ecs.Component{Name: name, Value: value})
	}
	incoming.SetComponents("", taken)
	return incoming, nil
}

// hadOnly reports whether a save is known to be whole, because at its tick the world had just those values.
func (h Head) hadOnly(ctx context.Context, save *ecs.State) bool {
	then, err := h.Log.State(ctx, ecs.AtTick(save.Tick), eventstore.Filter{})
	return err == nil && then.Version == cmp.Or(save.Version, 1) &&
		!slices.ContainsFunc(ecs.Diff(then, save), func(c ecs.Change) bool { return c.Before == "" || c.After == "" })
}

// maxNumberedID is the largest id that the store keeps count of.
const maxNumberedID = 1e15 - 1

// freshIDs numbers ids from the world's high-water mark on. It passes over those
// to avoid, so that a link out of the save never lands on one of its own entities.
func (h Head) freshIDs(ids []string, avoid map[string]bool) (map[string]string, error) {
	fresh := make(map[string]string, len(ids))
	last := h.LastID
	for _, id := range ids {
		for fresh[id] == "" || avoid[fresh[id]] {
			last++
			fresh[id] = h.IDPrefix + strconv.FormatInt(last, 10)
		}
	}
	if last > maxNumberedID {
		return nil, invalid("the world has used ids up to %d, and new ones have at most 15 digits", h.LastID)
	}
	return fresh, nil
}
