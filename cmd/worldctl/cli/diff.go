package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/projection"
)

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff WORLD --from POS --to POS [flags]",
		Short: "Show the net change between two ticks or two worlds",
		Long: `Show the net change between two ticks, in either direction and in the head's
version, so that an upgrade between them is no change.`,
		Example: `worldctl diff demo --from before-raid --to after-raid --with Chest
worldctl diff demo --from head-10 --to head
worldctl diff demo --from head --to head --other demo-rematch`,
	}
	options := projection.DiffOptions{From: ecs.First(), To: ecs.Head()}
	positionFlag(cmd, &options.From, "from", "the state before")
	positionFlag(cmd, &options.To, "to", "the state after")
	cmd.Flags().StringVar(&options.Other, "other", "", "read --to in this `WORLD`")
	selectionFlags(cmd, &options.Selection)
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		changes, err := a.ops.Diff(ctx, args[0], options)
		switch {
		case err != nil:
		case a.json:
			for i := 0; i < len(changes) && err == nil; i++ {
				err = a.emit(report.NewChange(changes[i]))
			}
		case len(changes) == 0:
			a.notice("No difference.")
		default:
			a.out.Changes("", changes)
		}
		return err
	})
	return cmd
}
