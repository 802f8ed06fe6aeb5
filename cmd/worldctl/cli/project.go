package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/glob"
	"github.com/worldstore/worldstore/projection"
)

func (a *app) projectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "project [WORLD] --into SQL_SCHEMA [flags]",
		Short: "Keep typed SQL tables of a world",
		Long: `Bring typed SQL tables up to the head, all in the head's version. Each component
gets a table of the present, with a column for each field, and one of its history,
with from_tick and to_tick. With --match instead of WORLD, many worlds share the
tables, which then have a world column.`,
		Example: `worldctl project demo --into game
worldctl sql 'select * from game."Health"'
worldctl project arena --into live --follow
worldctl project --match 'match-*' --into season`,
	}
	var options projection.ProjectOptions
	cmd.Flags().StringVar(&options.Into, "into", "", "the `SQL_SCHEMA` that holds the tables")
	require(cmd, "into")
	match := cmd.Flags().String("match", "", "project every world whose name fits this `PATTERN`, such as 'match-*'")
	exclusive(cmd, "forget", "follow")
	exclusive(cmd, "forget", "rebuild")
	schemaFlag(cmd, &options.Schema, "upcast to the newest version in this `FILE`")
	cmd.Flags().BoolVar(&options.Follow, "follow", false, "keep the tables up to date until interrupted")
	cmd.Flags().BoolVar(&options.Rebuild, "rebuild", false, "build the tables afresh, and swap them in")
	forget := cmd.Flags().Bool("forget", false, "delete the checkpoint, which holds prune back; the tables stay")
	refuse(cmd, "project needs WORLD or --match, and not both", func(args []string) bool { return (len(args) == 0) == (*match == "") })
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		switch {
		case *match != "" && *forget:
			return a.forgetMatching(ctx, *match, options.Into)
		case *match != "":
			return a.projectMatching(ctx, *match, options)
		case *forget:
			return a.forgetProject(ctx, args[0], options.Into)
		}
		world := args[0]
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
		r, err := projection.Project(ctx, a.store, world, options)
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
		a.printTables(r.Tables)
		a.out.Linef("The tables in %s hold %s up to tick %d, in version %d.", options.Into, world, r.Tick, r.Version)
		return nil
	})
	return cmd
}

func (a *app) printTables(tables []projection.Table) {
	table := a.out.Table(left("COMPONENT"), left("PRESENT"), left("HISTORY"))
	for _, t := range tables {
		table.Add(t.Component, t.Present, t.History)
	}
	table.Flush()
}

func (a *app) projectMatching(ctx context.Context, pattern string, options projection.ProjectOptions) error {
	if options.Follow {
		a.notice("Following the worlds that match %s; Ctrl-C stops.", pattern)
		_, err := projection.ProjectMatching(ctx, a.store, pattern, options)
		return untilStopped(ctx, err)
	}
	done := a.err.Busy("Projecting")
	results, err := projection.ProjectMatching(ctx, a.store, pattern, options)
	done()
	if err != nil {
		return err
	}
	var tables []projection.Table // the last world's list has them all
	for _, world := range slices.Sorted(maps.Keys(results)) {
		if tables = results[world].Tables; a.json {
			err = errors.Join(err, a.emit(report.NewProject(world, options.Into, results[world])))
		}
	}
	if !a.json {
		a.printTables(tables)
		a.out.Linef("The tables in %s hold %s.", options.Into, display.Count(int64(len(results)), "world"))
	}
	return err
}

func (a *app) forgetProject(ctx context.Context, world, into string) error {
	err := projection.Forget(ctx, a.store, world, "project:"+into)
	return a.conclude(err, report.Forget{World: world, Into: into, Forgotten: true}, "Forgot the checkpoint of %s in %s.", world, into)
}

func (a *app) forgetMatching(ctx context.Context, pattern, into string) error {
	worlds, err := a.store.Worlds(ctx)
	if err != nil {
		return err
	}
	outcome := fmt.Errorf("no world that matches %q has a checkpoint in %s", pattern, into)
	for _, w := range worlds {
		if !glob.Match(pattern, w.Name) {
			continue
		}
		if err := a.forgetProject(ctx, w.Name, into); err == nil {
			outcome = nil
		} else if !errors.Is(err, eventstore.ErrNotFound) {
			return err
		}
	}
	return outcome
}
