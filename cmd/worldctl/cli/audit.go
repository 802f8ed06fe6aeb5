package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
)

// reasonFlag adds --reason to a command whose action is audited. applyReason hands it on.
func reasonFlag(cmd *cobra.Command) {
	cmd.Flags().String("reason", "", "keep this `TEXT` in the audit, with your user name")
}

func applyReason(cmd *cobra.Command) error {
	reason := cmd.Flags().Lookup("reason")
	if reason == nil {
		return nil
	}
	ctx, err := eventstore.WithReason(cmd.Context(), "", reason.Value.String())
	cmd.SetContext(ctx)
	return err
}

func (a *app) auditCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "audit [WORLD]",
		Short: "List who restored, pruned or dropped what, and why",
		Long: `List the operators' actions on a world or on all, oldest first, each with the
--reason that it was given. A dropped world's stay listed under its name.`,
		Example: `worldctl audit
worldctl audit arena --json`,
		RunE: a.withStore(func(ctx context.Context, store *eventstore.Store, args []string) error {
			world, listed := append(args, "")[0], false
			table := a.out.Table(left("TIME"), left("WORLD"), left("ACTION"), left("WHO"), left("REASON"))
			defer table.Flush()
			for e, err := range a.session(store).Audit(ctx, world) {
				if err == nil && a.json {
					err = a.emit(report.NewAuditEntry(e))
				} else if err == nil {
					err = table.Row(display.Time(e.Time), e.World, e.Name, e.Who, e.Reason)
				}
				if listed = true; err != nil {
					return err
				}
			}
			if !listed && !a.json {
				a.notice("No actions.")
			}
			return nil
		}),
	}
}
