// Package parquetfile exports a world's events as Parquet. It is not part of
// savefile, so that games do not link a Parquet library.
package parquetfile

import (
	"context"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/atomicfile"
	"github.com/worldstore/worldstore/internal/read"
	"github.com/worldstore/worldstore/savefile"
)

// MediaType is Parquet's type in HTTP.
const MediaType = "application/vnd.apache.parquet"

const (
	// groupBytes bounds a row group, which is in memory until it is whole.
	groupBytes = 16 << 20
	// numberBytes is what a row takes beside its text.
	numberBytes = 24
)

// row is one event. An optional column holds NULL for the empty string.
type row struct {
	Tick      int64  `parquet:"tick,delta"`
	Time      int64  `parquet:"time,timestamp(microsecond)"`
	Seq       int32  `parquet:"seq,delta"`
	Entity    string `parquet:"entity,optional,dict"`
	Component string `parquet:"component,dict"`
	Data      string `parquet:"data,optional,plain"`
	Actor     string `parquet:"actor,optional,dict"`
	Version   int32  `parquet:"version,dict"`
}

// Export writes a row for each selected event from one position to another, in order and as
// written. Unlike a recording, it does not start with the state. It ignores options.Compression.
func Export(ctx context.Context, store *eventstore.Store, world string, w io.Writer, options savefile.ExportOptions) (savefile.ExportResult, error) {
	result := savefile.ExportResult{World: world}
	clip, err := read.Consistently(func() (*read.Reader, error) { return open(ctx, store, world, options, &result) })
	if err != nil {
		return result, err
	}
	// Bounds on data would put whole values in the footer, which stays in memory to the end.
	out := parquet.NewGenericWriter[row](w, parquet.Compression(&parquet.Zstd), parquet.SkipPageBounds("data"), parquet.SkipPageStatistics("data"))
	var rows []row
	held := 0
	// Whole commits are read, since seq is an event's place among all of its tick's.
	for commit, err := range clip.Log.Commits(ctx, result.First, result.Last) {
		if err != nil {
			return result, err
		}
		rows = rows[:0]
		for seq, e := range commit.Events {
			if clip.Selector.KeepsNamed(e.Entity, e.Component) {
				rows = append(rows, row{int64(commit.Tick), commit.Time.UnixMicro(), int32(seq), e.Entity, e.Component, string(e.Data), e.Actor, int32(commit.Version)})
				held += numberBytes + len(e.Entity) + len(e.Component) + len(e.Data) + len(e.Actor)
			}
		}
		if _, err = out.Write(rows); err == nil && held >= groupBytes {
			held, err = 0, out.Flush()
		}
		if err != nil {
			return result, err
		}
		if result.Ticks++; options.Progress != nil {
			options.Progress(result)
		}
	}
	return result, out.Close()
}

// open settles the range, in result, and returns a reader of the entities that match at any tick of it.
func open(ctx context.Context, store *eventstore.Store, world string, options savefile.ExportOptions, result *savefile.ExportResult) (*read.Reader, error) {
	r, from, to, err := read.OpenRange(ctx, store, world, options.From, options.To, read.Options{Selection: options.Selection, AsWritten: true})
	if err != nil {
		return nil, err
	}
	if to.Tick < from.Tick {
		return nil, fmt.Errorf("%w: an export runs forward, but tick %d is before tick %d", ecs.ErrInvalid, to.Tick, from.Tick)
	}
	result.First, result.Last = from.Tick, to.Tick
	return r.ForClip(ctx, from, to)
}

// ExportFile is [Export] to a file, which keeps what it had until the export is whole.
func ExportFile(ctx context.Context, store *eventstore.Store, world, path string, options savefile.ExportOptions) (result savefile.ExportResult, err error) {
	err = atomicfile.Replace(path, func(w io.Writer) (err error) {
		result, err = Export(ctx, store, world, w, options)
		return err
	})
	return result, err
}
