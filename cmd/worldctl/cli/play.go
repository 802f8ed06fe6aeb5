package cli

import (
	"context"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/projection"
)

func (a *app) playCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "play WORLD",
		Short: "Play history forwards or backwards, or follow it live",
		Long: `Print the state at --from and then every commit up to --to, as written, with its
inputs and meta. It plays backwards if --to is the earlier. With --json the
output is a recording.`,
		Example: `worldctl play demo --from 525 --to 535 --entity mal
worldctl play demo --from head --to first --step 100 --only Gold
worldctl play arena --follow --with Player --json`,
	}
	options := projection.PlayOptions{Options: projection.Options{AsWritten: true}}
	rangeFlags(cmd, &options.From, &options.To)
	selectionFlags(cmd, &options.Selection)
	cmd.Flags().Int64Var((*int64)(&options.Step), "step", 1, "make a timelapse: one net change every `N` ticks")
	follow := cmd.Flags().Bool("follow", false, "start at the head, or at --from, and print commits as they arrive")
	exclusive(cmd, "follow", "to")
	exclusive(cmd, "follow", "step")
	refuse(cmd, "--step must be 1 or more; to play backwards, give a --to that is before --from", func([]string) bool { return options.Step < 1 })
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		if *follow && !cmd.Flags().Changed("from") {
			options.From = ecs.Head()
		}
		a.ops.CheckSelection(ctx, projection.Options{Selection: options.Selection}, ops.Range{World: args[0], From: options.From, To: options.To})
		a.ops.NoteThinned(ctx, args[0], options.From, options.To)
		if !*follow {
			return a.printLines(projection.Play(ctx, a.store, args[0], options))
		}
		return untilStopped(ctx, a.printLines(projection.Follow(ctx, a.store, args[0], projection.FollowOptions{From: options.From, Options: options.Options})))
	})
	return cmd
}

func (a *app) printLines(lines iter.Seq2[ecs.Line, error]) error {
	version := 0
	for line, err := range lines {
		switch {
		case err != nil:
		case a.json:
			err = a.emitLine(line)
		default:
			err = a.printLine(line, line.Version != version)
		}
		if err != nil {
			return err
		}
		version = line.Version
	}
	return nil
}

func (a *app) printLine(line ecs.Line, newVersion bool) error {
	about := display.Time(line.Time)
	if newVersion {
		about += fmt.Sprintf(", version %d", line.Version)
	}
	if line.Kind != "" && line.Kind != ecs.KindTick {
		about += ", " + string(line.Kind)
	}
	if line.Frame != nil {
		about += ", whole state"
	}
	a.out.Linef("%s  %s", display.Bold.Of(fmt.Sprint("tick ", line.Tick)), display.Faint.Of(about))
	if line.Inputs != "" {
		a.out.Linef("  %s %s", display.Yellow.Of("inputs"), line.Inputs)
	}
	if line.Meta != "" {
		a.out.Linef("  %s %s", display.Yellow.Of("meta"), line.Meta)
	}
	table := a.out.Table(display.Column{}, display.Column{Style: display.Cyan}, display.Column{}, display.Column{Style: display.Faint})
	table.Indent = "  "
	if line.Frame != nil {
		return a.printValues(table, line.Frame)
	}
	for _, e := range line.Events {
		by := ""
		if e.Actor != "" {
			by = "by " + e.Actor
		}
		table.Add(display.Entity(e.Entity), e.Component, shown(e.Data), by)
	}
	table.Flush()
	return a.out.Err()
}
