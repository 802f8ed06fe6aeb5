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
		RunE: a.withStore(func(ctx context.Context, args []string) error {
			return printRows(a, a.ops.Audit(ctx, optional(args)), report.NewAuditEntry, "No actions.", func(e eventstore.AuditEntry) []string {
				return []string{display.Time(e.Time), e.World, e.Name, e.Who, e.Reason}
			}, left("TIME"), left("WORLD"), left("ACTION"), left("WHO"), left("REASON"))
		}),
	}
}
