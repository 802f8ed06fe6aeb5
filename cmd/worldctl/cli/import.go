package cli

import (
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
	readSchema := schemaFlag(cmd, "store the schema in this `FILE` with the world")
	correction := correctionFlag(cmd)
	packed := cmd.Flags().Bool("packed", false, "write pages instead of a row for each event: faster and smaller")
	force := forceFlag(cmd)
	in := inputFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		schema, err := readSchema()
		if err != nil {
			return err
		}
		if err := in.open(a, args[1]); err != nil {
			return err
		}
		defer in.close()
		store, err := a.store(cmd.Context())
		if err != nil {
			return err
		}
		var ticks atomic.Int64
		done := a.err.Progress(func() display.Status { return in.status(ticks.Load()) })
		how := ops.Opening{Create: true, Force: *force, Packed: *packed, Schema: schema, Correction: *correction}
		options := savefile.ImportOptions{
			ReadOptions: in.options,
			Recorder:    how.Config(a.recorderLogger()),
			Progress:    func(savefile.ImportResult) { ticks.Add(1) },
		}
		r, err := savefile.Import(cmd.Context(), store, args[0], in, options)
		done()
		if err != nil {
			return err
		}
		return a.printImport(r)
	}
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
