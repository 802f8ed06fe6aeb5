package ops

import (
	"cmp"
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

// Edit is what the operations share that write one tick of their own.
type Edit struct{ DryRun, Force bool }

// editor is a recorder, or its dry run.
type editor interface {
	Restore(context.Context, recorder.RestoreOptions) (recorder.RestoreResult, error)
	Merge(context.Context, *ecs.State, recorder.MergeOptions) (recorder.MergeResult, error)
	Upgrade(context.Context) (recorder.UpgradeResult, error)
}

func edit[Result any](ctx context.Context, s *Session, world string, e Edit, how Opening, change func(editor) (Result, error)) (result Result, err error) {
	if how.Force = e.Force; e.DryRun {
		dry, err := recorder.OpenDryRun(ctx, s.Store, world, how.Config(nil))
		if err != nil {
			return result, err
		}
		return change(dry)
	}
	err = s.Writers.Use(ctx, world, how, func(rec *recorder.Recorder) (err error) {
		result, err = change(rec)
		return err
	})
	return result, err
}

// Restore appends the way back to an earlier state.
func (s *Session) Restore(ctx context.Context, world string, e Edit, options recorder.RestoreOptions) (recorder.RestoreResult, error) {
	return edit(ctx, s, world, e, Opening{}, func(w editor) (recorder.RestoreResult, error) { return w.Restore(ctx, options) })
}

// Merge puts a save's entities into the head.
func (s *Session) Merge(ctx context.Context, world string, e Edit, save *ecs.State, options recorder.MergeOptions) (recorder.MergeResult, error) {
	return edit(ctx, s, world, e, Opening{}, func(w editor) (recorder.MergeResult, error) { return w.Merge(ctx, save, options) })
}

// Upgrade moves the head to the newest version of schema, else of the session's, else of the stored one.
func (s *Session) Upgrade(ctx context.Context, world string, e Edit, schema *upcast.Schema, correction bool) (recorder.UpgradeResult, error) {
	how := Opening{Schema: cmp.Or(schema, s.Schema), Correction: correction}
	return edit(ctx, s, world, e, how, func(w editor) (recorder.UpgradeResult, error) { return w.Upgrade(ctx) })
}
