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
	from, to := rangeFlags(cmd)
	cmd.RunE = a.withStore(func(ctx context.Context, store *eventstore.Store, args []string) error {
		query.Entities = append(query.Entities, args[1:]...)

		table := a.out.Table(right("TICK"), display.Column{Title: "TIME", Style: display.Faint}, left("ACTOR"),
			left("ENTITY"), display.Column{Title: "COMPONENT", Style: display.Cyan}, left("VALUE"))
		defer table.Flush()
		for r, err := range a.session(store).History(ctx, ops.Range{World: args[0], From: from.Position, To: to.Position}, query, *asWritten) {
			switch {
			case err != nil:
			case a.json:
				err = a.emit(report.NewEvent(r))
			default:
				err = table.Row(fmt.Sprint(r.Tick), display.Time(r.Time), r.Actor, display.Entity(r.Entity), r.Component, shown(r.Data))
			}
			if err != nil {
				return err
			}
		}
		if !a.json && table.Len() == 0 {
			a.notice("No events.")
		}
		return nil
	})
	return cmd
}
