package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/recorder"
)

func (a *app) eraseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase [WORLD] [flags]",
		Short: "Remove an entity, an actor's name or a text from all history",
		Long: `Rewrite the history of a world, its forks and its ancestors as if some data had
never been there. Without --yes it only says where the data is. Beside a live writer
it changes only the past. If it is interrupted, run it again.

It cannot reach the WAL, dead rows until a vacuum, backups or exports.`,
		Example: `worldctl erase realm --entity ann --descendants
worldctl erase --all --actor ann --text ann@example.com --yes`,
	}
	var options recorder.EraseAllOptions
	flags := cmd.Flags()
	flags.StringArrayVar(&options.Entities, "entity", nil, "remove the values of the entity `ID`; repeatable")
	flags.BoolVar(&options.Descendants, "descendants", false, "also of its descendants, for the ticks in which they were")
	flags.StringArrayVar(&options.Only, "only", nil, "only of the component `C`; repeatable")
	flags.StringArrayVar(&options.Actors, "actor", nil, "replace an actor's `NAME` by a random one; repeatable")
	flags.StringArrayVar(&options.Texts, "text", nil, "replace a `STRING` by [erased]; repeatable")
	all, yes := allFlag(cmd), flags.Bool("yes", false, "really erase it")
	forceFlag(cmd, &options.Takeover)
	reasonFlag(cmd)
	refuse(cmd, "erase needs --entity, --actor or --text", func([]string) bool { return len(options.Entities)+len(options.Actors)+len(options.Texts) == 0 })
	refuse(cmd, "--descendants and --only need --entity", func([]string) bool {
		return len(options.Entities) == 0 && (options.Descendants || len(options.Only) > 0)
	})
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		options.DryRun = !*yes
		failed, done := 0, a.err.Busy("Going through the history")
		defer func() { done() }()
		for r, err := range a.ops.Erase(ctx, optional(args), options, func([]string) error { return nil }) {
			switch done(); {
			case err == nil:
				a.showErased(r, options.DryRun)
			case !*all || r.World == "":
				return err
			default:
				failed++
				a.complain(err)
			}
			done = a.err.Busy("Going through the history")
		}
		if failed > 0 {
			return fmt.Errorf("erase failed on %s; run it again", display.Count(failed, "world"))
		}
		return a.out.Err()
	})
	return cmd
}

func (a *app) showErased(r recorder.EraseResult, dryRun bool) {
	var places []string
	if r.Commits > 0 {
		places = append(places, fmt.Sprintf("%s in %s, ticks %d to %d", display.Count(r.Events, "event"), display.Count(r.Commits, "commit"), r.First, r.Last))
	}
	if r.InHead {
		places = append(places, "the head")
	}
	if r.Transfers > 0 {
		places = append(places, display.Count(r.Transfers, "transfer"))
	}
	if r.Audit > 0 {
		places = append(places, display.Count(r.Audit, "audit row"))
	}
	if r.Resumed {
		places = append(places, "what an unfinished erase left")
	}
	if len(places) > 0 && len(r.Projected) > 0 {
		places = append(places, "the tables in "+strings.Join(r.Projected, ", "))
	}
	message := "erased from " + strings.Join(places, "; ") + "."
	if len(places) == 0 {
		message = "nothing to erase."
	} else if dryRun {
		message = "would erase from " + strings.Join(places, "; ") + ". Add --yes to do it."
	}
	_ = a.result(report.NewErase(r, dryRun), "%s: %s", r.World, message) // the work matters more than its report, and a.out keeps the error
	if len(r.ReadModels) > 0 {
		a.warn(fmt.Sprintf("%s: your own read models keep what they have until you rebuild them: %s", r.World, strings.Join(r.ReadModels, ", ")))
	}
	for _, warning := range r.Warnings {
		a.warn(r.World + ": " + warning)
	}
}
