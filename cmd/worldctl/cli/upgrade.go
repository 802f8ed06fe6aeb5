package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

func (a *app) upgradeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "upgrade WORLD",
		Short: "Move a world to its schema's newest version",
		Long: `Move the head to a schema's newest version, as one new tick, and store the schema.
History is not rewritten: old ticks are upcast as they are read.

Without --schema it uses the schema built into this program, if there is one, and
otherwise the one stored with the world.`,
		Example: `worldctl upgrade arena --schema schema.yaml --dry-run
worldctl upgrade arena --schema schema.yaml`,
	}
	var schema *upcast.Schema
	var correction bool
	schemaFlag(cmd, &schema, "the schema `FILE`, in YAML or JSON")
	correctionFlag(cmd, &correction)
	edit := editFlags(cmd)
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		world := args[0]
		done := a.err.Busy("Upgrading")
		r, err := a.ops.Upgrade(ctx, world, *edit, schema, correction)
		done()
		defer warnOf(a, r.Warnings, recorder.Warning.String)
		switch {
		case err != nil:
			return err
		case a.json:
			return cmp.Or(a.emit(report.NewUpgrade(world, r, edit.DryRun)), upgradeFailures(r))
		case r.From == r.Version && !edit.DryRun && correction:
			a.out.Linef("%s stays at version %d, and its earlier ticks are now read through this schema.", world, r.From)
		case r.From == r.Version && !edit.DryRun:
			a.out.Linef("%s is at version %d already.", world, r.From)
		case edit.DryRun:
			a.printUpgradePlan(world, r)
		default:
			a.printOutcome(r.Outcome, false, fmt.Sprintf("Upgraded %s from version %d to %d", world, r.From, r.Version))
		}
		return upgradeFailures(r)
	})
	return cmd
}

func (a *app) printUpgradePlan(world string, r recorder.UpgradeResult) {
	for _, step := range r.Report.Steps {
		counts := display.Count(step.Changed, "value") + " changed"
		for i, n := range []int{step.Spawned, step.Renamed, step.Despawned} {
			if n > 0 {
				counts += ", " + display.Count(n, "entity") + " " + []string{"spawned", "renamed", "despawned"}[i]
			}
		}
		a.out.Linef("%s %s: %s", display.Bold.Of(fmt.Sprintf("Version %d, step %d:", step.Version, step.Index)), step.Step, counts)
		a.out.Changes("  ", step.Example)
		for _, failure := range step.Failures {
			a.out.Linef("  %s %v", display.Red.Of("fails:"), failure)
		}
	}
	switch {
	case r.Report.Err() != nil:
	case r.Report.From == r.Report.To:
		a.out.Linef("Dry run: %s is at version %d already.", world, r.From)
	default:
		a.out.Linef("Dry run: %s would go from version %d to %d, in %s.", world, r.From, r.Report.To, display.Count(r.Events, "event"))
	}
}

func upgradeFailures(r recorder.UpgradeResult) error {
	failures := 0
	for _, step := range r.Report.Steps {
		failures += len(step.Failures)
	}
	if failures > 0 {
		return fmt.Errorf("the upgrade would fail on %s", display.Count(failures, "value"))
	}
	return nil
}
