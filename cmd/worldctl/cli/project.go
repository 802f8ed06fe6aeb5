package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

func (a *app) projectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "project WORLD --into SQL_SCHEMA [flags]",
		Short: "Keep typed SQL tables of a world",
		Long: `Bring typed SQL tables up to the head, all in the head's version. Each component
gets a table of the present, with a column for each field, and one of its history,
with from_tick and to_tick.`,
		Example: `worldctl project demo --into game
worldctl sql 'select * from game."Health"'
worldctl project arena --into live --follow`,
	}
	var options projection.ProjectOptions
	cmd.Flags().StringVar(&options.Into, "into", "", "the `SQL_SCHEMA` that holds the tables")
	require(cmd, "into")
	cmd.Flags().BoolVar(&options.Follow, "follow", false, "keep the tables up to date until interrupted")
	cmd.Flags().BoolVar(&options.Rebuild, "rebuild", false, "build the tables afresh, and swap them in")
	forget := cmd.Flags().Bool("forget", false, "delete the checkpoint, which holds prune back; the tables stay")
	exclusive(cmd, "forget", "follow")
	exclusive(cmd, "forget", "rebuild")
	cmd.RunE = a.withStore(func(ctx context.Context, store *eventstore.Store, args []string) error {
		world := args[0]
		if *forget {
			if err := projection.Forget(ctx, store, world, "project:"+options.Into); err != nil {
				return err
			}
			return a.result(report.Forget{World: world, Into: options.Into, Forgotten: true}, "Forgot the checkpoint of %s in %s.", world, options.Into)
		}
		done := a.err.Busy("Projecting")
		if options.Follow {
			following := false
			options.Progress = func(s projection.Status) {
				if !following && s.Tick >= s.Head {
					following = true
					done()
					a.notice("The tables in %s are up to date with %s. Following; Ctrl-C stops.", options.Into, world)
				}
			}
		}
		r, err := projection.Project(ctx, store, world, options)
		done()
		switch {
		case options.Follow:
			return untilStopped(ctx, err)
		case err != nil:
			return err
		case a.json:
			return a.emit(report.NewProject(world, options.Into, r))
		case r.Tick < 0:
			a.out.Linef("Nothing to project: %s has no ticks yet.", world)
			return nil
		}
		table := a.out.Table(left("COMPONENT"), left("PRESENT"), left("HISTORY"))
		for _, t := range r.Tables {
			table.Add(t.Component, t.Present, t.History)
		}
		table.Flush()
		a.out.Linef("The tables in %s hold %s up to tick %d, in version %d.", options.Into, world, r.Tick, r.Version)
		return nil
	})
	return cmd
}
