package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/eventstore"
)

func (a *app) dropCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "drop WORLD --yes [flags]",
		Short:   "Delete a world for good",
		Long:    "Delete a world for good, and free its name. Its forks keep what they inherit.",
		Example: `worldctl drop what-if --yes`,
	}
	yes := cmd.Flags().Bool("yes", false, "confirm that the world is to go")
	var options eventstore.DropOptions
	forceFlag(cmd, &options.Takeover)
	reasonFlag(cmd)
	beforeRun(cmd, func(args []string) error {
		if !*yes {
			return usagef("drop deletes %s and its history for good; add --yes to confirm", args[0])
		}
		return nil
	})
	cmd.RunE = a.withLog(func(ctx context.Context, log *eventstore.Log, args []string) error {
		done := a.err.Busy("Dropping")
		shape, err := a.ops.Drop(ctx, log, options)
		done()
		return a.conclude(err, shape, "Dropped %s.", args[0])
	})
	return cmd
}
