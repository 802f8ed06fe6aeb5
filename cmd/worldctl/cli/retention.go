package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func (a *app) compactCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compact [WORLD] --before POS [flags]",
		Short: "Pack old history into less space, losing nothing",
		Long: `Pack the history before a position into compressed pages. Every command and view
gives the same answers afterwards. It is safe beside a live writer, and can be
interrupted and run again.`,
		Example: `worldctl compact arena --before head-10000
worldctl compact --all --before "1d ago"`,
	}
	var before ecs.Position
	requiredPositionFlag(cmd, &before, "before", "pack what is older than this")
	onWorlds(a, cmd, "Compacting", func(ctx context.Context, log *eventstore.Log) (eventstore.CompactReport, error) {
		return a.ops.Compact(ctx, log, before)
	}, func(ctx context.Context) iter.Seq2[eventstore.Outcome[eventstore.CompactReport], error] {
		return a.store.CompactAll(ctx, before)
	}, func(w eventstore.World, r eventstore.CompactReport) error {
		shape := report.Compact{World: w.Name, Commits: r.Commits, Events: r.Events}
		if r.Commits == 0 {
			return a.result(shape, "%s: nothing to pack.", w.Name)
		}
		return a.result(shape, "%s: packed %s and %s before tick %d.", w.Name, display.Count(r.Commits, "commit"), display.Count(r.Events, "event"), r.Before)
	})
	return cmd
}

func (a *app) pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune [WORLD] --before POS [flags]",
		Short: "Discard old history for good",
		Long: `Discard the history before a position, keeping the state at it. It stops at the
oldest tag or read model, and forks keep what they inherit. Without --yes it only
says what would go.`,
		Example: `worldctl prune arena --before "30d ago"
worldctl prune --all --before "30d ago" --yes`,
	}
	var before ecs.Position
	requiredPositionFlag(cmd, &before, "before", "the oldest moment to keep")
	yes := cmd.Flags().Bool("yes", false, "really discard it")
	reasonFlag(cmd)
	onWorlds(a, cmd, "Going through old history", func(ctx context.Context, log *eventstore.Log) (eventstore.PruneReport, error) {
		return a.ops.Prune(ctx, log, before, eventstore.PruneOptions{DryRun: !*yes})
	}, func(ctx context.Context) iter.Seq2[eventstore.Outcome[eventstore.PruneReport], error] {
		return a.store.PruneAll(ctx, before, eventstore.PruneOptions{DryRun: !*yes})
	}, func(w eventstore.World, r eventstore.PruneReport) error {
		amount := fmt.Sprintf("%s and %s before tick %d", display.Count(r.Commits, "commit"), display.Count(r.Events, "event"), r.First)
		message := "discarded " + amount + "."
		if r.Commits == 0 {
			message = "nothing to discard."
		} else if !*yes {
			message = "would discard " + amount + ". Add --yes to do it."
		}
		if r.HeldBy != "" {
			message += fmt.Sprintf(" The %s keeps tick %d and what follows.", r.HeldBy, r.First)
		}
		return a.result(report.NewPrune(w, r, !*yes), "%s: %s", w.Name, message)
	})
	return cmd
}

// onWorlds makes cmd run one on the world that it names or, with --all, each. Every report goes to show.
func onWorlds[R any](a *app, cmd *cobra.Command, busy string, one func(context.Context, *eventstore.Log) (R, error),
	each func(context.Context) iter.Seq2[eventstore.Outcome[R], error], show func(eventstore.World, R) error,
) {
	all := allFlag(cmd)
	named := a.withLog(func(ctx context.Context, log *eventstore.Log, _ []string) error {
		w, err := log.World(ctx)
		if err != nil {
			return err
		}
		done := a.err.Busy(busy)
		r, err := one(ctx, log)
		if done(); err != nil {
			return err
		}
		return show(w, r)
	})
	every := a.withStore(func(ctx context.Context, _ []string) error {
		worlds, failed := 0, 0
		done := a.err.Busy(busy)
		defer func() { done() }()
		for o, err := range each(ctx) {
			if err != nil {
				return err
			}
			if done(); o.Err == nil {
				o.Err = show(o.World, o.Report)
			}
			if worlds++; o.Err != nil && !errors.Is(o.Err, a.out.Err()) { // the work matters more than its report
				failed++
				a.complain(fmt.Errorf("%s: %w", o.World.Name, o.Err))
			}
			done = a.err.Busy(busy)
		}
		if failed > 0 {
			return fmt.Errorf("%s failed on %d of %s", cmd.Name(), failed, display.Count(worlds, "world"))
		}
		return nil
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *all {
			return every(cmd, args)
		}
		return named(cmd, args)
	}
}
