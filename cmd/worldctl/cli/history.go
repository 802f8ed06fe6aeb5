package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
)

func (a *app) historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history WORLD [ENTITY]",
		Short: "List who changed what, and when",
		Long:  "List who changed what, and when: a line for each event, oldest first, as written.",
		Example: `worldctl history demo crown
worldctl history demo ann --component Gold --from 300
worldctl history demo --by mal --component Tree`,
	}
	var query eventstore.HistoryQuery
	cmd.Flags().StringArrayVar(&query.Entities, "entity", nil, "only events of the entity with this `ID` (repeatable)")
	cmd.Flags().StringArrayVar(&query.Components, "component", nil, "only events of this `COMPONENT` or resource (repeatable)")
	cmd.Flags().StringArrayVar(&query.Actors, "by", nil, "only events of this `ACTOR` (repeatable)")
	asWritten := cmd.Flags().Bool("as-written", false, "do not follow entities across upgrades that rename or split them")
	var span ops.Range
	rangeFlags(cmd, &span.From, &span.To)
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		span.World, query.Entities = args[0], append(query.Entities, args[1:]...)
		columns := append([]display.Column{right("TICK"), {Title: "TIME", Style: display.Faint}}, eventColumns...)
		return printRows(a, a.ops.History(ctx, span, query, *asWritten), report.NewEvent, "No events.", func(e eventstore.HistoryEvent) []string {
			return append([]string{fmt.Sprint(e.Tick), display.Time(e.Time)}, eventRow(e.Event)...)
		}, columns...)
	})
	return cmd
}
