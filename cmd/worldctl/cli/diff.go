package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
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
	from := positionFlag(cmd, "from", ecs.First(), "the state before")
	to := positionFlag(cmd, "to", ecs.Head(), "the state after")
	other := cmd.Flags().String("other", "", "read --to in this `WORLD`")
	selection := selectionFlags(cmd)
	cmd.RunE = a.withStore(func(ctx context.Context, store *eventstore.Store, args []string) error {
		changes, err := a.session(store).Diff(ctx, args[0], projection.DiffOptions{
			From: from.Position, To: to.Position, Other: *other, Options: projection.Options{Selection: *selection},
		})
		switch {
		case err != nil:
			return err
		case a.json:
			return emitAll(a, changes, report.NewChange)
		case len(changes) == 0:
			a.notice("No difference.")
		}
		a.out.Changes("", changes)
		return nil
	})
	return cmd
}
