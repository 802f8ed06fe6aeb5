package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/glob"
)

func (a *app) retainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retain [PATTERN] [flags]",
		Short: "List or store the policies for how much history to keep",
		Long: `List the policies, or store one for the worlds that fit a name or a glob. An exact
name wins, then the longest pattern. "maintain" and "serve" apply them.

A tier is a step, or "all", and the age that it lasts until, or "forever". Past the
last, only tagged states and the head stay.`,
		Example: `worldctl retain 'shard-*' --tiers all:1d,1m:30d,1h:forever --keep-component Gold
worldctl retain 'shard-*' --delete`,
	}
	tiers := cmd.Flags().String("tiers", "", "keep these `TIERS`, as in all:1d,1m:30d,1h:forever")
	compactAfter := cmd.Flags().String("compact-after", "10m", "pack history at this `AGE`")
	keep := keepFlag(cmd)
	remove := cmd.Flags().Bool("delete", false, "delete the policy")
	for _, other := range []string{"tiers", "compact-after", "keep-component"} {
		exclusive(cmd, "delete", other)
	}
	beforeRun(cmd, func(args []string) error {
		stores := *tiers != "" || len(*keep) > 0 || cmd.Flags().Changed("compact-after")
		if len(args) == 0 && (stores || *remove) {
			return usagef("retain needs a PATTERN: a world's name, or a glob such as '*'")
		} else if len(args) > 0 && *tiers == "" && !*remove {
			return usagef("retain PATTERN needs --tiers TIERS or --delete")
		} else if _, err := eventstore.ParseTiers(*tiers); stores && err != nil {
			return usagef("--tiers: %w", err)
		}
		return nil
	})
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		if len(args) == 0 {
			return a.listPolicies(ctx)
		}
		if *remove {
			err := a.store.DeletePolicy(ctx, args[0])
			return a.conclude(err, report.DeletedPolicy{Pattern: args[0], Deleted: true}, "Deleted the policy for %s.", args[0])
		}
		p, err := a.ops.Retain(ctx, args[0], *tiers, *compactAfter, *keep)
		return a.conclude(err, p, "%s keeps %s, once maintain or serve applies it.", p.Pattern, p.Tiers)
	})
	return cmd
}

func (a *app) listPolicies(ctx context.Context) error {
	return printRows(a, report.Each(a.store.Policies(ctx)), report.NewPolicy, "No policies, so nothing is ever discarded.", func(policy eventstore.Policy) []string {
		p := report.NewPolicy(policy)
		return []string{p.Pattern, p.Tiers, p.CompactAfter, strings.Join(p.Keep, " ")}
	}, left("PATTERN"), left("TIERS"), left("COMPACT AFTER"), left("KEEPS"))
}

func (a *app) maintainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "maintain [PATTERN] [flags]",
		Short: "Compact, thin and prune as the policies say",
		Long: `Apply the policies of "retain" to every world, or to those that fit a pattern. It is
safe beside a live writer, and can be killed at any moment. Any number may follow at
once, and they share the worlds.`,
		Example: `worldctl maintain --dry-run
worldctl maintain --follow`,
	}
	var options eventstore.MaintainOptions
	cmd.Flags().BoolVar(&options.Follow, "follow", false, "go on until stopped")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "only say what would go, and estimate the steady size")
	exclusive(cmd, "follow", "dry-run")
	reasonFlag(cmd)
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		if len(args) > 0 {
			pattern, err := a.ops.Pattern(ctx, args[0])
			if err != nil {
				return err
			}
			options.Only = func(world string) bool { return glob.Match(pattern, world) }
		}
		worlds, failed := 0, 0
		for r, err := range a.store.Maintain(ctx, options) {
			if err != nil && options.Follow {
				return untilStopped(ctx, err)
			} else if err != nil {
				return err
			}
			if worlds++; r.Err != nil && !options.Follow { // a follower's are logged
				failed++
				a.complain(fmt.Errorf("%s: %w", r.World, r.Err))
			} else if !options.Follow || r.Commits+r.Events+r.Packed > 0 {
				a.printMaintained(report.NewMaintain(r, options.DryRun))
			}
		}
		if worlds == 0 && len(args) > 0 {
			a.notice("No world that fits %q has a policy, so there is nothing to do. List the policies with: %s", args[0], a.suggest("retain"))
		} else if worlds == 0 {
			a.notice("No world has a policy, so there is nothing to do. See: %s", a.suggest("help", "retain"))
		} else if failed > 0 {
			return fmt.Errorf("maintain failed on %d of %s", failed, display.Count(worlds, "world"))
		}
		return nil
	})
	return cmd
}

// printMaintained leaves a failure to print for the end, since the work matters more than its report.
func (a *app) printMaintained(r report.Maintain) {
	text := discarded(r.Thin)
	if r.Packed > 0 {
		text += "; packed " + display.Count(r.Packed, "event")
	}
	if text += "." + heldBack(r.Thin); r.SteadyBytes != nil {
		if text += " At its recent pace it settles at about " + display.Bytes(*r.SteadyBytes); *r.BytesPerDay > 0 {
			text += ", plus " + display.Bytes(*r.BytesPerDay) + " a day"
		}
		text += "."
	}
	_ = a.result(r, "%s: %s", r.World, text)
	_ = a.out.Flush()
}
