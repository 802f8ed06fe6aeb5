package cli

import (
	"context"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/savefile"
)

func (a *app) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import WORLD FILE|-",
		Short: "Append a recording to a world, creating it if need be",
		Long: `Append a recording to a world, creating it if need be. The file may be JSON Lines,
JSON, CSV or TSV, plain or compressed with gzip or zstd; - is standard input.

If the import stops, the whole ticks before that point stay. Run it again and it
resumes: a line that is stored already is skipped.`,
		Example: `worldctl import arena match.jsonl.zst
./game | worldctl import arena - --schema schema.yaml
worldctl import halite replay.json --jq-file frames.jq
worldctl import crowd walkers.csv --component Position=x,y`,
	}
	how := ops.Opening{Create: true}
	schemaFlag(cmd, &how.Schema, "store the schema in this `FILE` with the world")
	correctionFlag(cmd, &how.Correction)
	cmd.Flags().BoolVar(&how.Packed, "packed", false, "write pages instead of a row for each event: faster and smaller")
	forceFlag(cmd, &how.Force)
	in := a.inputFlags(cmd)
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		var ticks atomic.Int64
		done := a.err.Progress(func() display.Status { return in.status(ticks.Load()) })
		r, err := savefile.Import(ctx, a.store, args[0], in, savefile.ImportOptions{
			ReadOptions: in.options,
			Recorder:    how.Config(a.recorderLogger()),
			Progress:    func(savefile.ImportResult) { ticks.Add(1) },
		})
		done()
		if err != nil {
			return err
		}
		return a.printImport(r)
	})
	return cmd
}

// status is the progress of an import that has read so many ticks.
func (in *input) status(ticks int64) display.Status {
	s := display.Status{Done: in.read.Load(), Total: in.size}
	if ticks > 0 {
		s.Text = "Importing " + display.Count(ticks, "tick")
	} else if s.Done > 0 { // a table, or the input of jq, is read whole before its first tick
		s.Text = "Reading " + display.Bytes(s.Done)
	}
	return s
}

func (a *app) printImport(r savefile.ImportResult) error {
	switch {
	case a.json:
		return a.emit(report.NewImport(r))
	case r.Empty:
		a.out.Linef("Nothing to import: the file holds no ticks.")
		return nil
	case r.Skipped > 0:
		a.out.Linef("Skipped %s already stored.", display.Count(r.Skipped, "tick"))
	}
	a.out.Linef("Imported %s and %s into %s. The head is tick %d.",
		display.Count(r.Ticks, "tick"), display.Count(r.Events, "event"), r.World, r.Head)
	return nil
}
