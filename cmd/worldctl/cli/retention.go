package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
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
	before := requiredPositionFlag(cmd, "before", "pack what is older than this")
	a.onWorlds(cmd, func(ctx context.Context, log *eventstore.Log, w eventstore.World, all bool) error {
		done := a.err.Busy("Compacting")
		r, err := log.Compact(ctx, before.Position)
		done()
		if err != nil && !nothingThatOld(err, all) {
			return err
		}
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
	before := requiredPositionFlag(cmd, "before", "the oldest moment to keep")
	yes := cmd.Flags().Bool("yes", false, "really discard it")
	a.onWorlds(cmd, func(ctx context.Context, log *eventstore.Log, w eventstore.World, all bool) error {
		done := a.err.Busy("Going through old history")
		r, err := log.Prune(ctx, before.Position, eventstore.PruneOptions{DryRun: !*yes})
		done()
		if nothingThatOld(err, all) {
			r = eventstore.PruneReport{First: w.First}
		} else if err != nil {
			return err
		}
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

// nothingThatOld reports whether err only says that a world starts after the
// position, where that is no fault: it is one of many, or was pruned before.
func nothingThatOld(err error, all bool) bool {
	outside, ok := errors.AsType[*eventstore.RangeError](err)
	if !ok {
		return false
	}
	tick, isTick := outside.Position.Tick()
	return outside.Pruned || all && (outside.Empty || !isTick || tick < outside.First)
}

// onWorlds makes cmd run on the world that it names or, with --all, on each.
// One world's failure does not keep the others from their turn.
func (a *app) onWorlds(cmd *cobra.Command, run func(ctx context.Context, log *eventstore.Log, w eventstore.World, all bool) error) {
	all := cmd.Flags().Bool("all", false, "do it for every world")
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		if *all == (len(args) > 0) {
			return usagef("%s needs either a WORLD or --all", cmd.Name())
		}
		return nil
	}
	one := func(ctx context.Context, name string) error {
		log, err := a.opened.Log(ctx, name)
		if err != nil {
			return err
		}
		w, err := log.World(ctx)
		if err != nil {
			return err
		}
		return run(ctx, log, w, *all)
	}
	cmd.RunE = a.withStore(func(ctx context.Context, store *eventstore.Store, args []string) error {
		if !*all {
			return one(ctx, args[0])
		}
		worlds, err := store.Worlds(ctx)
		if err != nil {
			return err
		}
		failed := 0
		for _, w := range worlds {
			err := one(ctx, w.Name)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err != nil && !errors.Is(err, a.out.Err()) { // the work matters more than its report
				failed++
				a.complain(fmt.Errorf("%s: %w", w.Name, err))
			}
		}
		if failed > 0 {
			return fmt.Errorf("%s failed on %d of %s", cmd.Name(), failed, display.Count(len(worlds), "world"))
		}
		return nil
	})
}
