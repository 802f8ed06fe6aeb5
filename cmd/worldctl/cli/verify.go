package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
)

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify WORLD",
		Short: "Check a world's log, snapshots and references",
		Long: `Check every commit against its checksum and every snapshot against the log. The
exit status is 1 if a problem remains.`,
		Example: `worldctl verify demo --refs
worldctl verify arena --repair`,
	}
	repair := cmd.Flags().Bool("repair", false, "rebuild damaged snapshots")
	refs := cmd.Flags().Bool("refs", false, "also check that every reference at the head leads to an entity")
	cmd.RunE = a.withLog(func(ctx context.Context, log *eventstore.Log, args []string) error {
		done := a.err.Busy("Verifying")
		shape, err := a.ops.Verify(ctx, log, *repair, *refs)
		done()
		if err != nil {
			return err
		}
		if a.json {
			err = a.emit(shape)
		} else {
			a.printVerify(shape)
		}
		if !shape.OK {
			advice := ""
			if !*repair && len(shape.Problems) > 0 {
				advice = "; --repair rebuilds damaged snapshots, but a damaged log needs a backup"
			}
			return fmt.Errorf("%s has %s%s", args[0], display.Count(shape.Remaining(), "problem"), advice)
		}
		return err
	})
	return cmd
}

func (a *app) printVerify(v report.Verify) {
	for _, p := range v.Problems {
		if p.Repaired {
			a.out.Linef("%s %s (repaired)", display.Yellow.Of(fmt.Sprintf("tick %d:", p.Tick)), p.Message)
		} else {
			a.out.Linef("%s %s", display.Red.Of(fmt.Sprintf("tick %d:", p.Tick)), p.Message)
		}
	}
	for _, w := range v.Warnings {
		a.out.Linef("%s %s", display.Yellow.Of("warning:"), w.Message)
	}
	for _, ref := range v.Dangling {
		holder := ""
		if ref.Entity != nil {
			holder = *ref.Entity
		}
		a.out.Linef("%s %s of %s refers to %s, which does not exist", display.Red.Of("head:"), ref.Component, display.Entity(holder), ref.Target)
	}
	verdict := ""
	if v.OK && len(v.Warnings) > 0 {
		verdict = " Nothing is damaged."
	} else if v.OK {
		verdict = " All is well."
	}
	a.out.Linef("Checked %s, %s and %s of %s.%s", display.Count(v.Commits, "commit"), display.Count(v.Events, "event"),
		display.Count(v.Snapshots, "snapshot"), v.World, display.Green.Of(verdict))
}
