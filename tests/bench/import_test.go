package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/savefile"
)

func BenchmarkImport(b *testing.B) {
	ctx, store := b.Context(), connect(b, database(b))
	entries := newWorkload(standardEntities, standardChanges).entries(scaled(1000, 60))
	var file []byte
	for _, entry := range entries {
		file = append(savefile.AppendLine(file, ecs.Line{Commit: entry.Commit}), '\n')
	}
	round := 0
	name := func() string { round++; return fmt.Sprint("w", round) }
	times := medians(scaled(3, 1),
		func() { appendAll(ctx, store, name(), eventstore.WriterConfig{}, entries, 200) },
		func() { must(savefile.Import(ctx, store, name(), bytes.NewReader(file), savefile.ImportOptions{})) },
	)
	events := countEvents(entries)
	atLeast("import of deltas ÷ append as rows", ratio(times[0], times[1]), 0.7, "%s, %s", rate(events, times[1]), rate(events, times[0]))
}

// writeDeltas writes that many ticks of the standard world as JSON Lines.
func writeDeltas(w io.Writer, ticks int) error {
	out, load := savefile.NewWriter(w, savefile.Plain), newWorkload(standardEntities, standardChanges)
	for range ticks {
		if err := out.Write(ecs.Line{Commit: load.next()}); err != nil {
			return err
		}
	}
	return out.Close()
}

// writeTable writes as many changes as CSV, sorted by entity, which is the worst order.
func writeTable(w io.Writer, ticks int) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, "id,tick,Position.x,Position.y")
	for id := range standardChanges {
		for tick := range ticks {
			fmt.Fprintf(out, "%d,%d,%d.5,%d\n", id, tick, tick, id)
		}
	}
	return out.Flush()
}

// heapWatcher samples the heap that the last collection found live, at each read.
type heapWatcher struct {
	io.Reader
	peak uint64
}

func (h *heapWatcher) Read(p []byte) (int, error) {
	h.sample()
	return h.Reader.Read(p)
}

func (h *heapWatcher) sample() { h.peak = max(h.peak, liveHeap()) }

func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func BenchmarkImportMemory(b *testing.B) {
	ctx, store := b.Context(), connect(b, database(b))
	// The shorter history is enough to fill every buffer.
	ticks := scaled(600, 30)
	for _, format := range []struct {
		name  string
		write func(io.Writer, int) error
	}{{"deltas", writeDeltas}, {"CSV", writeTable}} {
		peakMiB := func(ticks int) float64 {
			in, out := io.Pipe()
			go func() { out.CloseWithError(format.write(out, ticks)) }()
			runtime.GC()
			before := liveHeap()
			watcher := &heapWatcher{Reader: in, peak: before}
			must(savefile.Import(ctx, store, fmt.Sprint(format.name, ticks), watcher, savefile.ImportOptions{
				Progress: func(savefile.ImportResult) { watcher.sample() },
			}))
			return float64(watcher.peak-before) / (1 << 20)
		}
		short, long := peakMiB(ticks), peakMiB(10*ticks)
		atMost("memory to import "+format.name+", 10 times the history ÷ once", long/short, 1.3, "%.0f MiB, %.0f MiB of live heap", long, short)
	}
}
