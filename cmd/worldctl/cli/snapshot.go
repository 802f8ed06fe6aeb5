package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
)

func (a *app) snapshotCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "snapshot WORLD",
		Short: "Take a snapshot of the head",
		Long: `Take a snapshot of the head, unless it has one. A snapshot only makes loading
faster, and writers take them as they are due. To mark a moment, use tag.`,
		Example: `worldctl snapshot arena`,
		RunE: a.withLog(func(ctx context.Context, log *eventstore.Log, args []string) error {
			done := a.err.Busy("Taking a snapshot")
			tick, taken, err := log.Snapshot(ctx)
			done()
			if err != nil {
				return err
			}
			shape := report.Snapshot{World: args[0], Tick: tick, Taken: taken}
			if !taken {
				return a.result(shape, "%s has a snapshot at tick %d already.", args[0], tick)
			}
			return a.result(shape, "Took a snapshot of %s at tick %d.", args[0], tick)
		}),
	}
}
