package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/savefile"
)

func (a *app) mergeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "merge WORLD FILE",
		Short: "Put a save's entities into a world",
		Long: `Put the entities of a save, which is one frame of any older version, into a world
as one new tick. Each replaces whole any entity of the same id, unless --new-ids
is given. A FILE of - is standard input.`,
		Example: `worldctl state demo --entity ann --descendants --json > ann.json
worldctl merge arena ann.json --new-ids --dry-run`,
	}
	var options recorder.MergeOptions
	cmd.Flags().BoolVar(&options.NewIDs, "new-ids", false, "give ids never used in the world, and rewrite the save's references")
	cmd.Flags().StringArrayVar(&options.Resources, "resource", nil, "also take the resource of this `NAME` (repeatable)")
	cmd.Flags().BoolVar(&options.Whole, "whole", false, "the save is all of a world, for the steps that read more than one entity")
	edit := editFlags(cmd)
	in := a.inputFlags(cmd)
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		world := args[0]
		save, _, err := savefile.ReadSave(ctx, in, in.options)
		if err != nil {
			return err
		}
		done := a.err.Busy("Merging")
		r, err := a.ops.Merge(ctx, world, *edit, save, options)
		done()
		if err != nil {
			return err
		}
		defer warnOf(a, r.Warnings, recorder.Warning.String)
		if a.json {
			return a.emit(report.NewMerge(world, r, edit.DryRun))
		}
		a.printIDs(r.IDs, "IN THE SAVE", "IN THE WORLD")
		a.printOutcome(r.Outcome, edit.DryRun, "Merged "+in.options.Name+" into "+world)
		return nil
	})
	return cmd
}
