package cli

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/parquetfile"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/savefile"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export WORLD",
		Short: "Write a world, or a clip of it, as a recording",
		Long: `Write a recording that import takes: a header with the schema and tags, the frame
at --from, and the deltas after it. It is safe while the game goes on.

A FILE that ends in .parquet gets a row for each event of the range instead, for
tools such as DuckDB and pandas. It cannot be imported.`,
		Example: `worldctl export demo -o demo.jsonl.zst
worldctl export demo --from before-raid --to after-raid --entity mal -o clip.jsonl
worldctl export demo -o demo.parquet
worldctl export demo | worldctl import copy -`,
	}
	from, to := rangeFlags(cmd)
	selection := selectionFlags(cmd)
	output := cmd.Flags().StringP("output", "o", "-", "write this `FILE` atomically; .gz and .zst are compressed")
	exportFile := savefile.ExportFile
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch strings.ToLower(filepath.Ext(*output)) {
		case ".csv", ".tsv":
			return usagef("export writes JSON Lines or Parquet, so name the file .jsonl or .parquet; for CSV, use %s", a.suggest("sql", "--csv"))
		case ".parquet":
			exportFile = parquetfile.ExportFile
		}
		return nil
	}
	cmd.RunE = a.withStore(func(ctx context.Context, store *eventstore.Store, args []string) error {
		options := savefile.ExportOptions{From: from.Position, To: to.Position, Selection: *selection}
		session, span := a.session(store), ops.Range{World: args[0], From: from.Position, To: to.Position}
		session.CheckSelection(ctx, projection.Options{Selection: *selection}, span)
		session.NoteThinnedWithin(ctx, span)
		if *output == "-" {
			var w io.Writer = a.out // byte for byte, unless a terminal is to read it
			if a.out.Terminal() {
				w = display.JSONWriter(w)
			}
			_, err := savefile.Export(ctx, store, args[0], w, options)
			return err
		}
		var ticks atomic.Int64
		options.Progress = func(r savefile.ExportResult) { ticks.Store(r.Ticks) }
		done := a.err.Progress(func() display.Status {
			return display.Status{Text: "Exporting " + display.Count(ticks.Load(), "tick")}
		})
		r, err := exportFile(ctx, store, args[0], *output, options)
		done()
		if err != nil {
			return err
		}
		return a.result(report.NewExport(r, *output), "Wrote ticks %d to %d of %s to %s.", r.First, r.Last, r.World, *output)
	})
	return cmd
}
