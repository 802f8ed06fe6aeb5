package cli

import (
	"context"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/projection"
)

func (a *app) findCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "find WORLD --when JQ [flags]",
		Short: "Find the first tick at which a condition holds",
		Long: `Find the first tick at which a jq program is true of the selected state,
{"tick","entities","resources"}, in the head's version. List that tick's
selected events with their actors. A narrow selection makes it faster.`,
		Example: `worldctl find demo --entity ann --when '.entities.ann.Gold > 100'
worldctl find demo --with Chest --when '.entities.vault.Gold < 10' --bisect`,
	}
	var options projection.FindOptions
	cmd.Flags().StringVar(&options.When, "when", "", "the condition, a `JQ` program")
	cmd.Flags().BoolVar(&options.Bisect, "bisect", false, "assume that it stays true, and load only a few ticks")
	rangeFlags(cmd, &options.From, &options.To)
	selectionFlags(cmd, &options.Selection)
	require(cmd, "when")
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		var ruledOut, ticks atomic.Int64
		options.Progress = func(done, total ecs.Tick) {
			ruledOut.Store(int64(done))
			ticks.Store(int64(total))
		}
		done := a.err.Progress(func() display.Status {
			return display.Status{Text: "Searching", Done: ruledOut.Load(), Total: ticks.Load()}
		})
		commit, found, err := a.ops.Find(ctx, args[0], options)
		done()
		switch {
		case err != nil:
			return err
		case !found && options.Bisect:
			a.notice("No match: the condition is false at the end of the range, so --bisect looked no further.")
		case !found:
			a.notice("No match.")
		case a.json:
			return a.emit(report.NewFound(commit))
		default:
			a.out.Linef("Tick %d, at %s.", commit.Tick, display.Time(commit.Time))
			table := a.out.Table(eventColumns...)
			for _, e := range commit.Events {
				table.Add(eventRow(e)...)
			}
			table.Flush()
		}
		return nil
	})
	return cmd
}
