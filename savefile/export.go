package savefile

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/atomicfile"
	"github.com/worldstore/worldstore/projection"
)

// ExportOptions says what to export.
type ExportOptions struct {
	// From and To are both included, and default to the whole history. For a
	// save, set From to [ecs.Head].
	From, To ecs.Position
	// Selection, if not zero, makes the recording partial. An entity that
	// matches at any tick of the range is in all of it.
	Selection ecs.Selection
	// Compression defaults to none, or for [ExportFile] to what the name asks for.
	Compression Compression
	// Progress, if set, is called after each line.
	Progress func(ExportResult)
}

// ExportResult says what an export has written.
type ExportResult struct {
	World string
	// First and Last are the ticks of the first and last lines so far.
	First, Last ecs.Tick
	Ticks       int64
}

// Export writes a self-contained recording: a header with the schema and the
// tags in range, the frame at From, and a delta for every commit up to To, each
// as it was written. The range is settled at the start, so a game may go on recording.
func Export(ctx context.Context, store *eventstore.Store, world string, w io.Writer, opts ExportOptions) (ExportResult, error) {
	result := ExportResult{World: world}
	log, err := store.Log(ctx, world)
	if err != nil {
		return result, err
	}
	opts.From, opts.To = cmp.Or(opts.From, ecs.First()), cmp.Or(opts.To, ecs.Head())
	from, err := log.Resolve(ctx, opts.From)
	if err != nil {
		return result, err
	}
	to := from
	if opts.To != opts.From {
		if to, err = log.Resolve(ctx, opts.To); err != nil {
			return result, err
		}
	}
	if to.Tick < from.Tick {
		return result, fmt.Errorf("%w: an export runs forward, but tick %d is before tick %d", ecs.ErrInvalid, to.Tick, from.Tick)
	}

	out := NewWriter(w, opts.Compression)
	for line, err := range projection.Play(ctx, store, world, projection.PlayOptions{
		From: ecs.AtTick(from.Tick), To: ecs.AtTick(to.Tick),
		Options: projection.Options{Selection: opts.Selection, AsWritten: true},
	}) {
		if err == nil && result.Ticks == 0 {
			// This reads through log, and so fails if Play has found another world under the name.
			var header Header
			if header, err = exportHeader(ctx, log, line, to, !opts.Selection.IsZero()); err == nil {
				result.First, err = line.Tick, out.WriteHeader(header)
			}
		}
		if err == nil {
			err = out.Write(line)
		}
		if err != nil {
			return result, err
		}
		result.Last, result.Ticks = line.Tick, result.Ticks+1
		if opts.Progress != nil {
			opts.Progress(result)
		}
	}
	return result, out.Close()
}

func exportHeader(ctx context.Context, log *eventstore.Log, frame ecs.Line, to eventstore.Header, partial bool) (Header, error) {
	world, err := log.World(ctx)
	if err != nil {
		return Header{}, err
	}
	header := Header{Schema: world.Schema, Tags: map[string]ecs.Tick{}, LastID: to.LastID, Partial: partial}
	tags, err := log.Tags(ctx)
	if err != nil {
		return Header{}, err
	}
	for _, tag := range tags {
		if tag.Tick >= frame.Tick && tag.Tick <= to.Tick {
			header.Tags[tag.Name] = tag.Tick
		}
	}
	for commit, err := range log.Commits(ctx, frame.Tick, frame.Tick) {
		if err != nil {
			return Header{}, err
		}
		events := commit.Events
		if partial {
			events = creditedIn(frame.Frame, events)
		}
		if slices.ContainsFunc(events, func(e ecs.Event) bool { return e.Actor != "" }) {
			header.FirstEvents = events
		}
	}
	return header, nil
}

// creditedIn returns the events that name an actor and had the last word on a value of the frame.
func creditedIn(frame *ecs.State, events []ecs.Event) (credited []ecs.Event) {
	settled := map[[2]string]bool{}
	for _, e := range slices.Backward(events) {
		key := [2]string{e.Entity, e.Component}
		if !settled[key] && e.Actor != "" && frame.Value(e.Entity, e.Component) != "" {
			credited = append(credited, e)
		}
		settled[key] = true
	}
	slices.Reverse(credited)
	return credited
}

// ExportFile is [Export] to a file, atomically: the path keeps what it had until
// the recording is whole and on disk. A device or a pipe is simply written to.
// A name that promises another format, such as x.csv.gz, is [ecs.ErrInvalid].
func ExportFile(ctx context.Context, store *eventstore.Store, world, path string, opts ExportOptions) (result ExportResult, err error) {
	if opts.Compression == Plain {
		opts.Compression = CompressionOf(path)
	}
	if err := checkFileName(path, opts.Compression); err != nil {
		return ExportResult{World: world}, err
	}
	err = atomicfile.Replace(path, func(w io.Writer) (err error) {
		result, err = Export(ctx, store, world, w, opts)
		return err
	})
	return result, err
}

// otherFormats are the extensions that promise something other than JSON Lines.
var otherFormats = strings.Fields(`.csv .tsv .tab .parquet .pq .arrow .feather .avro .orc .xls .xlsx .ods .h5 .hdf5 .npy .npz .pkl
	.sql .db .sqlite .sqlite3 .duckdb .xml .html .yaml .yml .toml .msgpack .cbor .bson .pb .pdf .mp4 .gif .png
	.zip .tar .tgz .7z .rar .bz2 .xz .lz4 .lzma .br .sz .snappy .gz .gzip .zst .zstd`)

// checkFileName refuses a name that would belie a recording in that compression.
func checkFileName(path string, compression Compression) error {
	name := path
	if CompressionOf(name) == compression && compression != Plain {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	if extension := strings.ToLower(filepath.Ext(name)); slices.Contains(otherFormats, extension) {
		return fmt.Errorf("%w: %s would not be the %s file that its name promises; name a recording .jsonl, .jsonl.gz or .jsonl.zst",
			ecs.ErrInvalid, path, extension)
	}
	return nil
}
