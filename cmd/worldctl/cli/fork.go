package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func (a *app) forkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fork WORLD NEW",
		Short: "Branch a new world off any tick",
		Long:  "Branch a new world off any tick. It shares the history so far and copies nothing.",
		Example: `worldctl fork arena staging
worldctl fork demo what-if --at before-raid`,
	}
	at := ecs.Head()
	positionFlag(cmd, &at, "at", "the last commit that the two share")
	cmd.RunE = a.withLog(func(ctx context.Context, log *eventstore.Log, args []string) error {
		fork, err := log.Fork(ctx, args[1], at)
		return a.conclude(err, report.NewWorld(fork), "Forked %s from %s at tick %d.", fork.Name, args[0], fork.ForkTick)
	})
	return cmd
}
