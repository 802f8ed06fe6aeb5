package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func keepFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("keep-component", nil, "keep every event of this `COMPONENT` (repeatable)")
}

func (a *app) thinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "thin WORLD --before POS --every STEP [flags]",
		Short: "Keep one state for each interval of old history",
		Long: `Replace each interval that ends before a position by its net change, for good.
Tagged ticks, restores, merges and upgrades stay exact. It stops at the oldest read
model, and forks keep what they inherit. Without --yes it only says what would go.`,
		Example: `worldctl thin arena --before "1d ago" --every 1m
worldctl thin arena --before head-10000 --every 600 --keep-component Gold --yes`,
	}
	var before ecs.Position
	requiredPositionFlag(cmd, &before, "before", "thin the intervals that end before this")
	every := cmd.Flags().String("every", "", "keep a state for each `STEP`: a number of ticks, or a duration such as 1m")
	require(cmd, "every")
	keep := keepFlag(cmd)
	yes := cmd.Flags().Bool("yes", false, "really discard it")
	reasonFlag(cmd)
	beforeRun(cmd, func([]string) error {
		if _, err := eventstore.ParseStep(*every); err != nil {
			return usagef("--every: %w", err)
		}
		return nil
	})
	cmd.RunE = a.withLog(func(ctx context.Context, log *eventstore.Log, _ []string) error {
		done := a.err.Busy("Going through old history")
		r, err := a.ops.Thin(ctx, log, before, *every, *keep, !*yes)
		if done(); err != nil {
			return err
		}
		next := ""
		if r.DryRun && r.Commits+r.Events > 0 {
			next = " Add --yes to do it."
		}
		return a.result(r, "%s: %s.%s%s", r.World, discarded(r), next, heldBack(r))
	})
	return cmd
}

func discarded(r report.Thin) string {
	amount := display.Count(r.Commits, "commit") + " and " + display.Count(r.Events, "event")
	if r.Commits+r.Events == 0 {
		return "nothing to discard"
	} else if r.DryRun {
		return "would discard " + amount
	}
	return "discarded " + amount
}

func heldBack(r report.Thin) string {
	if r.HeldBy == nil {
		return ""
	}
	return fmt.Sprintf(" The read model %q keeps what it has yet to read.", *r.HeldBy)
}

func describeStretch(s eventstore.Stretch) string {
	text := fmt.Sprintf("ticks %d to %d, ", s.From, s.To)
	if s.Every == (eventstore.Step{}) {
		return text + "to the tagged states"
	}
	if text += "every " + s.Every.String(); len(s.KeepComponents) > 0 {
		text += ", keeping " + strings.Join(s.KeepComponents, ", ")
	}
	return text
}
