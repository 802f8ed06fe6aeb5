package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func (a *app) tagCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tag WORLD [TAG]",
		Short: "Name a tick, or list the names",
		Long:  "Name a tick, or list the names. A tag is a position, and prune keeps its tick.",
		Example: `worldctl tag arena before-patch
worldctl tag arena slot-1 --at "10m ago" --force
worldctl tag arena slot-1 --delete
worldctl tag arena`,
	}
	at := ecs.Head()
	positionFlag(cmd, &at, "at", "the moment to name")
	force := cmd.Flags().Bool("force", false, "move the tag if it exists")
	remove := cmd.Flags().Bool("delete", false, "delete the tag")
	exclusive(cmd, "delete", "at")
	refuse(cmd, "tag needs the name of a TAG", func(args []string) bool { return len(args) == 1 && (*force || *remove || cmd.Flags().Changed("at")) })
	cmd.RunE = a.withLog(func(ctx context.Context, log *eventstore.Log, args []string) error {
		switch {
		case len(args) == 1:
			return printRows(a, report.Each(log.Tags(ctx)), report.NewTag, "No tags.", func(tag eventstore.Tag) []string {
				return []string{tag.Name, fmt.Sprint(tag.Tick)}
			}, left("TAG"), right("TICK"))
		case *remove:
			err := log.DeleteTag(ctx, args[1])
			return a.conclude(err, report.Untag{Name: args[1], Deleted: true}, "Deleted the tag %s of %s.", args[1], args[0])
		}
		tag, err := log.Tag(ctx, args[1], at, eventstore.TagOptions{Move: *force})
		return a.conclude(err, report.NewTag(tag), "Tagged tick %d of %s as %s.", tag.Tick, args[0], tag.Name)
	})
	return cmd
}
