package recorder

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/worldstore/worldstore/ecs"
)

// MergeOptions adjust [Recorder.Merge].
type MergeOptions struct {
	// NewIDs gives each entity of the save an id that the world has never used, and
	// rewrites the references among them, as the schema's refs find them.
	NewIDs bool
	// Resources names the save's resources to take. The rest stay as they are.
	Resources []string
}

// MergeResult says what a merge changed.
type MergeResult struct {
	Outcome
	// IDs maps the save's ids to the new ones. It is empty without NewIDs.
	IDs map[string]string
	// Warnings lists the references that lead out of the save.
	Warnings []Warning
}

// Merge puts the entities of a save, whole or partial, into the world, as one
// commit of kind merge. Each replaces, whole, any entity of the same id. An older
// save is upcast first, and a newer one is refused; so is one of version 0, meaning
// not stated, once the world is past version 1. The save is not modified.
//
// A running game calls it as it does [Recorder.Restore].
func (r *Recorder) Merge(ctx context.Context, save *ecs.State, opts MergeOptions) (MergeResult, error) {
	site, err := r.site(ctx)
	if err != nil {
		return MergeResult{}, fmt.Errorf("merge: %w", err)
	}
	return site.merge(ctx, save, opts)
}

// Merge is [Recorder.Merge] without the writing. It reserves no ids.
func (d *DryRun) Merge(ctx context.Context, save *ecs.State, opts MergeOptions) (MergeResult, error) {
	site, err := d.site(ctx)
	if err != nil {
		return MergeResult{}, fmt.Errorf("merge: %w", err)
	}
	return site.merge(ctx, save, opts)
}

// mergeRequest is the meta of a merge.
type mergeRequest struct {
	Tick      ecs.Tick `json:"tick"`
	Version   int      `json:"version"`
	NewIDs    bool     `json:"new-ids,omitempty"`
	Resources []string `json:"resource,omitempty"`
}

func (s *site) merge(ctx context.Context, save *ecs.State, opts MergeOptions) (MergeResult, error) {
	result, err := s.planMerge(ctx, save, opts)
	if err == nil {
		request := mergeRequest{Tick: save.Tick, Version: cmp.Or(save.Version, 1), NewIDs: opts.NewIDs, Resources: opts.Resources}
		result.Outcome, err = s.finish(ctx, ecs.KindMerge, result.Changes, request)
	}
	if err == nil {
		return result, nil
	}
	if !result.Written {
		result = MergeResult{}
	}
	return result, fmt.Errorf("merge: %w", err)
}

func (s *site) planMerge(ctx context.Context, save *ecs.State, opts MergeOptions) (result MergeResult, err error) {
	incoming, err := s.admit(ctx, save, opts.Resources)
	if err != nil {
		return result, err
	}
	schema := s.schema.Until(s.state.Version)
	outside := map[string]bool{}
	for id, components := range incoming.All() {
		for _, c := range components {
			for _, target := range schema.Refs(c.Name, c.Value) {
				if len(incoming.Components(target)) == 0 {
					outside[target] = true
					result.Warnings = append(result.Warnings, Warning{Kind: Outside, Entity: id, Component: c.Name, Target: target})
				}
			}
		}
	}
	result.IDs = map[string]string{}
	if opts.NewIDs {
		if result.IDs, err = s.freshIDs(incoming.IDs(), outside); err != nil {
			return result, err
		}
	}
	rename := func(id string) string { return cmp.Or(result.IDs[id], id) }
	for i, w := range result.Warnings {
		result.Warnings[i].Entity = rename(w.Entity)
	}
	result.Warnings = sortWarnings(result.Warnings)

	before, after := ecs.NewState(incoming.Len()), ecs.NewState(incoming.Len())
	for old, components := range incoming.All() {
		id := rename(old)
		for _, c := range components {
			after.Set(id, c.Name, schema.RewriteRefs(c.Name, c.Value, rename))
		}
		if id != "" {
			before.SetComponents(id, slices.Clone(s.state.Components(id)))
		}
	}
	for _, name := range opts.Resources {
		before.Set("", name, s.state.Value("", name))
	}
	result.Changes = ecs.Diff(before, after)
	return result, nil
}

// admit returns the part of a save that is to be merged, in the world's version.
func (s *site) admit(ctx context.Context, save *ecs.State, resources []string) (*ecs.State, error) {
	version := s.state.Version
	switch {
	case save == nil:
		return nil, invalid("there is no save")
	case save.Version == 0 && version > 1:
		return nil, invalid("the save does not state its version, and the world is in version %d; "+
			`give the save a "version", or say which it is in (--data-version)`, version)
	case save.Version > version:
		return nil, invalid("the save is in version %d, newer than the world's version %d; upgrade the world first", save.Version, version)
	}
	incoming, err := s.schema.State(ctx, save, version)
	if err != nil {
		return nil, err
	}
	if incoming == save {
		incoming = save.Clone()
	}
	var taken []ecs.Component
	for _, name := range resources {
		value := incoming.Value("", name)
		if value == "" {
			return nil, invalid("the save has no resource %q in version %d", name, version)
		}
		taken = append(taken, ecs.Component{Name: name, Value: value})
	}
	incoming.SetComponents("", taken)
	return incoming, nil
}

// maxNumberedID is the largest id that the store keeps count of.
const maxNumberedID = 1e15 - 1

// freshIDs numbers ids from the world's high-water mark on. It passes over those
// to avoid, so that a link out of the save never lands on one of its own entities.
func (s *site) freshIDs(ids []string, avoid map[string]bool) (map[string]string, error) {
	fresh := make(map[string]string, len(ids))
	last := s.lastID
	for _, id := range ids {
		for fresh[id] == "" || avoid[fresh[id]] {
			last++
			fresh[id] = strconv.FormatInt(last, 10)
		}
	}
	if last > maxNumberedID {
		return nil, invalid("the world has used ids up to %d, and new ones have at most 15 digits", s.lastID)
	}
	return fresh, nil
}
