package cli

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
)

// editFlags adds the flags of the commands that write one tick of their own.
func editFlags(cmd *cobra.Command) *ops.Edit {
	e := &ops.Edit{}
	cmd.Flags().BoolVar(&e.DryRun, "dry-run", false, "show what would change, and write nothing")
	forceFlag(cmd, &e.Force)
	reasonFlag(cmd)
	return e
}

// printOutcome says what an edit wrote or, with the diff, would write.
func (a *app) printOutcome(o recorder.Outcome, dryRun bool, done string) {
	switch {
	case dryRun:
		a.out.Changes("", o.Changes)
		a.out.Linef("Dry run: %s would be written.", display.Count(o.Events, "event"))
	case o.Written:
		a.out.Linef("%s: %s at tick %d.", done, display.Count(o.Events, "event"), o.Head)
	default:
		a.out.Linef("Nothing to do. The head is still tick %d.", o.Head)
	}
}

// printIDs lists the ids that were replaced by new ones.
func (a *app) printIDs(ids map[string]string, oldTitle, newTitle string) {
	table := a.out.Table(left(oldTitle), left(newTitle))
	for _, id := range slices.SortedFunc(maps.Keys(ids), ecs.CompareIDs) {
		if ids[id] != id {
			table.Add(id, ids[id])
		}
	}
	table.Flush()
}

// maxWarnings is how many of a kind are printed; --json has them all.
const maxWarnings = 20

func warnOf[T any](a *app, items []T, describe func(T) string) {
	for _, item := range items[:min(len(items), maxWarnings)] {
		a.warn(describe(item))
	}
	if more := len(items) - maxWarnings; more > 0 {
		a.warn("and " + display.Number(more) + " more like these; --json lists them all")
	}
}
