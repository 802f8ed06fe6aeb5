package recorder

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder/internal/edit"
)

// MergeOptions adjust [Recorder.Merge].
type MergeOptions struct {
	// NewIDs gives each entity of the save an id that the world has never used, and
	// rewrites the references among them, as the schema's refs find them.
	NewIDs bool
	// Resources names the save's resources to take. The rest stay as they are.
	Resources []string
	// Whole says that an older save is all of a world. Otherwise it is refused, with
	// [upcast.ErrPartial], by a step that reads the whole world or a resource that it lacks.
	Whole bool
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
	return merge(ctx, r.edit, save, opts)
}

// Merge is [Recorder.Merge] without the writing. It reserves no ids.
func (d *DryRun) Merge(ctx context.Context, save *ecs.State, opts MergeOptions) (MergeResult, error) {
	return merge(ctx, d.edit, save, opts)
}

func merge(ctx context.Context, run editFunc, save *ecs.State, opts MergeOptions) (MergeResult, error) {
	plan, outcome, err := run(ctx, ecs.KindMerge, func(h edit.Head) (edit.Plan, error) {
		if save == nil {
			return edit.Plan{}, invalid("there is no save")
		}
		checked, err := checkFrame(save, h.State)
		if err != nil {
			return edit.Plan{}, err
		}
		return h.Merge(ctx, checked, edit.MergeOptions(opts))
	})
	return MergeResult{outcome, plan.IDs, warningsOf(plan)}, err
}
