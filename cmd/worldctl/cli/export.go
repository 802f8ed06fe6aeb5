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
	var options savefile.ExportOptions
	rangeFlags(cmd, &options.From, &options.To)
	selectionFlags(cmd, &options.Selection)
	output := cmd.Flags().StringP("output", "o", "-", "write this `FILE` atomically; .gz and .zst are compressed")
	exportFile := savefile.ExportFile
	beforeRun(cmd, func([]string) error {
		switch strings.ToLower(filepath.Ext(*output)) {
		case ".csv", ".tsv":
			return usagef("export writes JSON Lines or Parquet, so name the file .jsonl or .parquet; for CSV, use %s", a.suggest("sql", "--csv"))
		case ".parquet":
			exportFile = parquetfile.ExportFile
		}
		return nil
	})
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		span := ops.Range{World: args[0], From: options.From, To: options.To}
		a.ops.CheckSelection(ctx, projection.Options{Selection: options.Selection}, span)
		a.ops.NoteThinnedWithin(ctx, span)
		if *output == "-" {
			var w io.Writer = a.out // byte for byte, unless a terminal is to read it
			if a.out.Terminal() {
				w = display.JSONWriter(w)
			}
			_, err := savefile.Export(ctx, a.store, args[0], w, options)
			return err
		}
		var ticks atomic.Int64
		options.Progress = func(r savefile.ExportResult) { ticks.Store(r.Ticks) }
		done := a.err.Progress(func() display.Status {
			return display.Status{Text: "Exporting " + display.Count(ticks.Load(), "tick")}
		})
		r, err := exportFile(ctx, a.store, args[0], *output, options)
		done()
		return a.conclude(err, report.NewExport(r, *output), "Wrote ticks %d to %d of %s to %s.", r.First, r.Last, r.World, *output)
	})
	return cmd
}
