package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
)

// editor is a recorder, or its dry run.
type editor interface {
	Restore(context.Context, recorder.RestoreOptions) (recorder.RestoreResult, error)
	Merge(context.Context, *ecs.State, recorder.MergeOptions) (recorder.MergeResult, error)
	Upgrade(context.Context) (recorder.UpgradeResult, error)
}

// editFlags are shared by the commands that write one tick of their own.
type editFlags struct{ dryRun, force *bool }

func newEditFlags(cmd *cobra.Command) editFlags {
	return editFlags{cmd.Flags().Bool("dry-run", false, "show what would change, and write nothing"), forceFlag(cmd)}
}

// edit runs one change on an existing world, and releases the world.
func edit[Result any](ctx context.Context, a *app, world string, config recorder.Config, dryRun bool, change func(editor) (Result, error)) (r Result, err error) {
	store, err := a.store(ctx)
	if err != nil {
		return r, err
	}
	defer a.err.Busy("Working")()
	config.MustExist = true
	if dryRun {
		dry, err := recorder.OpenDryRun(ctx, store, world, config)
		if err != nil {
			return r, err
		}
		return change(dry)
	}
	rec, err := recorder.Open(ctx, store, world, config)
	if err != nil {
		return r, err
	}
	r, err = change(rec)
	return r, release(ctx, rec, err)
}

// release closes a recorder even after Ctrl-C, so that the next command need
// not wait out its lease. It returns err, or else the failure to close.
func release(ctx context.Context, rec *recorder.Recorder, err error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), outagePatience)
	defer cancel()
	return cmp.Or(err, rec.Close(ctx))
}

// printOutcome says what an edit wrote or, with the diff, would write.
func (a *app) printOutcome(o recorder.Outcome, dryRun bool, done string) {
	switch {
	case dryRun:
		a.out.Changes("", o.Changes)
		a.out.Linef("Dry run: %s would be written.", display.Count(o.Events, "event"))
	case o.Written:
		a.out.Linef("%s: %s at tick %d.", done, display.Count(o.Events, "event"), o.Head)
	default:
		a.out.Linef("Nothing to do. The head is still tick %d.", o.Head)
	}
}

// maxWarnings is how many of a kind are printed; --json has them all.
const maxWarnings = 20

func warnOf[T any](a *app, items []T, describe func(T) string) {
	for _, item := range items[:min(len(items), maxWarnings)] {
		a.warn(describe(item))
	}
	if more := len(items) - maxWarnings; more > 0 {
		a.warn("and " + display.Number(more) + " more like these; --json lists them all")
	}
}
