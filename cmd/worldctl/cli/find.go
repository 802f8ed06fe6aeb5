package cli

import (
	"context"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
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
	from, to := rangeFlags(cmd)
	selection := selectionFlags(cmd)
	require(cmd, "when")
	cmd.RunE = a.withStore(func(ctx context.Context, store *eventstore.Store, args []string) error {
		var ruledOut, ticks atomic.Int64
		options.From, options.To, options.Selection = from.Position, to.Position, *selection
		options.Progress = func(done, total ecs.Tick) {
			ruledOut.Store(int64(done))
			ticks.Store(int64(total))
		}
		done := a.err.Progress(func() display.Status {
			return display.Status{Text: "Searching", Done: ruledOut.Load(), Total: ticks.Load()}
		})
		commit, found, err := a.session(store).Find(ctx, args[0], options)
		done()
		if err != nil {
			return err
		}
		if !found && options.Bisect {
			a.notice("No match: the condition is false at the end of the range, so --bisect looked no further.")
			return nil
		} else if !found {
			a.notice("No match.")
			return nil
		}
		err = a.result(report.NewFound(commit), "Tick %d, at %s.", commit.Tick, display.Time(commit.Time))
		if err != nil || a.json {
			return err
		}
		table := a.out.Table(left("ACTOR"), left("ENTITY"), display.Column{Title: "COMPONENT", Style: display.Cyan}, left("VALUE"))
		defer table.Flush()
		for _, e := range commit.Events {
			if err := table.Row(e.Actor, display.Entity(e.Entity), e.Component, shown(e.Data)); err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}
