package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/recorder"
)

func (a *app) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore WORLD --to POS [flags]",
		Short: "Put back a world, a part of it, or what one actor changed",
		Long: `Append the way back to an earlier state, as one new tick. Nothing is erased, so
"restore --to head-1" undoes a restore.

With --by, only those actors' events after POS are undone. A value that someone
else has changed since is skipped, and reported, as is a tick that is undone only in part.`,
		Example: `worldctl restore arena --to "10m ago" --dry-run
worldctl restore arena --to before-raid --by mal
worldctl restore arena --to 1200 --entity vault --descendants`,
	}
	var options recorder.RestoreOptions
	requiredPositionFlag(cmd, &options.To, "to", "the moment to go back to")
	cmd.Flags().StringArrayVar(&options.Actors, "by", nil, "undo only the events of this `ACTOR` (repeatable)")
	positionFlag(cmd, &options.Until, "until", "with --by, undo only the events up to here")
	cmd.Flags().BoolVar(&options.WholeTicks, "whole-ticks", false, "with --by, leave alone each tick that cannot be undone whole")
	selectionFlags(cmd, &options.Selection)
	edit := editFlags(cmd)
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		world := args[0]
		stop := a.err.Busy("Restoring")
		r, err := a.ops.Restore(ctx, world, *edit, options)
		stop()
		if err != nil {
			return err
		}
		defer warnOf(a, r.Warnings, recorder.Warning.String)
		if a.json {
			return a.emit(report.NewRestore(world, r, edit.DryRun))
		}
		done := fmt.Sprintf("Restored %s to tick %d", world, r.To)
		if len(options.Actors) > 0 {
			done = fmt.Sprintf("Undid what %s did in %s after tick %d", strings.Join(options.Actors, " and "), world, r.To)
			if until := cmd.Flag("until"); until.Changed {
				done += ", up to " + until.Value.String()
			}
		} else if !options.Selection.IsZero() {
			done = fmt.Sprintf("Restored part of %s to tick %d", world, r.To)
		}
		a.printOutcome(r.Outcome, edit.DryRun, done)
		// A warning names each entity that was skipped for a transfer.
		warnOf(a, slices.DeleteFunc(r.Skipped, func(s recorder.Skip) bool { return s.Actor == recorder.TransferActor }), describeSkip)
		return nil
	})
	return cmd
}

func describeSkip(s recorder.Skip) string {
	by := ""
	if s.Actor != "" {
		by = " by " + s.Actor
	}
	return fmt.Sprintf("skipped %s of %s, which was changed%s at tick %d", s.Component, display.Entity(s.Entity), by, s.Tick)
}
