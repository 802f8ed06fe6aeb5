package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
)

func (a *app) worldsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "worlds",
		Short: "List the worlds",
		Example: `worldctl worlds
worldctl worlds --json`,
		RunE: a.withStore(func(ctx context.Context, _ []string) error {
			return printRows(a, report.Each(a.store.Worlds(ctx)), report.NewWorld, "No worlds yet. Try: "+a.suggest("demo"), func(w eventstore.World) []string {
				first, head := fmt.Sprint(w.First), fmt.Sprint(w.Head)
				if w.Empty {
					first, head = "-", "-"
				}
				return []string{w.Name, first, head, fmt.Sprint(w.Version), origin(w)}
			}, left("NAME"), right("FIRST"), right("HEAD"), right("VERSION"), left("FORKED FROM"))
		}),
	}
}

// origin says where a fork came from, and is empty for any other world.
func origin(w eventstore.World) string {
	switch {
	case !w.Forked:
		return ""
	case w.Parent == "":
		return fmt.Sprintf("a dropped world at tick %d", w.ForkTick)
	}
	return fmt.Sprintf("%s at tick %d", w.Parent, w.ForkTick)
}
