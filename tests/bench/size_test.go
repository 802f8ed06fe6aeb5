package bench

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/savefile"
)

// allBytes returns the size of all the store's tables, with their indexes and TOAST.
func allBytes(ctx context.Context, store *eventstore.Store) (bytes float64) {
	must(store.Pool().Exec(ctx, "VACUUM (FULL, ANALYZE)")) // plain VACUUM keeps the freed space for later rows
	check(store.Pool().QueryRow(ctx, `SELECT sum(pg_total_relation_size(oid)) FROM pg_class
		WHERE relnamespace = 'worldstore'::regnamespace AND relkind = 'r'`).Scan(&bytes))
	return bytes
}

// compactedBytes returns what one more copy of a history, compacted, adds to a
// database. The first copy is left out, as it pays for the first block of each table.
func compactedBytes(b *testing.B, entries []eventstore.Entry, copies int) float64 {
	ctx, store := b.Context(), connect(b, database(b))
	var first float64
	for i := range 1 + copies {
		appendAll(ctx, store, fmt.Sprint(i), eventstore.WriterConfig{Packed: true}, entries, 200)
		must(must(store.Log(ctx, fmt.Sprint(i))).Compact(ctx, ecs.Head()))
		if i == 0 {
			first = allBytes(ctx, store)
		}
	}
	return (allBytes(ctx, store) - first) / float64(copies)
}

// parquetBytes returns the size of DuckDB's Parquet file of the events, sorted and with zstd.
func parquetBytes(b *testing.B, entries []eventstore.Entry) float64 {
	var table bytes.Buffer
	rows := csv.NewWriter(&table)
	for _, entry := range entries {
		for seq, e := range entry.Events {
			check(rows.Write([]string{fmt.Sprint(entry.Tick), fmt.Sprint(seq), e.Entity, e.Component, string(e.Data), e.Actor}))
		}
	}
	rows.Flush()
	duckdb := exec.CommandContext(b.Context(), "duckdb", "-c", `COPY (
		FROM read_csv('events.csv', header = false, columns = {tick: 'bigint', seq: 'integer', entity: 'text', component: 'text', data: 'text', actor: 'text'})
		ORDER BY component, entity, tick) TO 'events.parquet' (COMPRESSION zstd)`)
	duckdb.Dir = b.TempDir()
	check(os.WriteFile(filepath.Join(duckdb.Dir, "events.csv"), table.Bytes(), 0o600))
	must(duckdb.Output())
	return float64(must(os.Stat(filepath.Join(duckdb.Dir, "events.parquet"))).Size())
}

func BenchmarkRecordings(b *testing.B) {
	if _, err := exec.LookPath("duckdb"); err != nil {
		b.Skip("needs duckdb on the PATH")
	}
	ctx, url := b.Context(), database(b)
	store := connect(b, url)
	read := func(name string) []byte { return must(os.ReadFile(pgtest.Data(b, name))) }
	for world, from := range map[string]struct {
		file    string
		options savefile.ReadOptions
	}{
		"Halite":     {"halite/replay.json", savefile.ReadOptions{JQ: string(read("halite/frames.jq"))}},
		"Lux":        {"lux/replay.json", savefile.ReadOptions{JQ: string(read("lux/frames.jq"))}},
		"pathfinder": {"pedestrians/pathfinder.csv", savefile.ReadOptions{Name: "pathfinder.csv", CSV: savefile.CSVOptions{TickColumn: "t", TickRate: 40}}},
	} {
		must(savefile.Import(ctx, store, world, bytes.NewReader(read(from.file)), savefile.ImportOptions{ReadOptions: from.options}))
	}
	must(exec.CommandContext(ctx, "go", "run", "../../examples/sandbox", "-db", url, "-world", "sandbox",
		"-ticks", fmt.Sprint(scaled(1200, 120)), "-killcam", filepath.Join(b.TempDir(), "killcam.jsonl")).Output())

	for _, world := range []string{"Halite", "Lux", "pathfinder", "sandbox"} {
		log := must(store.Log(ctx, world))
		var entries []eventstore.Entry
		for commit, err := range log.Commits(ctx, 0, must(log.World(ctx)).Head) {
			entries = append(entries, eventstore.Entry{Commit: must(commit, err)})
		}
		events := countEvents(entries)
		ours, theirs := compactedBytes(b, entries, 1+200_000/events), parquetBytes(b, entries)
		atMost("compacted "+world+" ÷ sorted Parquet with zstd", ours/theirs, 1, "%.1f and %.1f bytes an event", ours/float64(events), theirs/float64(events))
	}
}

func BenchmarkLargeValue(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	type item struct {
		ID    int    `json:"id"`
		Name  string `json:"name"`
		Count int    `json:"count"`
	}
	bag, entries := make([]item, 440), make([]eventstore.Entry, scaled(2000, 400))
	var value []byte
	for tick := range entries {
		for i, changed := 0, random.IntN(len(bag)); i < len(bag); i++ {
			if tick == 0 || i == changed {
				bag[i] = item{random.IntN(1e6), fmt.Sprintf("item_%x", random.Uint32()>>8), random.IntN(100)}
			}
		}
		value = must(json.Marshal(bag))
		entries[tick].Commit = ecs.Commit{Tick: ecs.Tick(tick), Events: []ecs.Event{{Entity: "1", Component: "Bag", Data: ecs.Value(value)}}}
	}
	each := compactedBytes(b, entries, 1) / float64(len(entries))
	atMost("one item changed in a 20 KB value, compacted ÷ the value", each/float64(len(value)), 0.05, "%.0f and %d bytes", each, len(value))
}

// BenchmarkSmallPages is a world of 300 components that change rarely, flushed ten times a second.
func BenchmarkSmallPages(b *testing.B) {
	ctx, random := b.Context(), rand.New(rand.NewPCG(1, 2))
	entries := make([]eventstore.Entry, scaled(6000, 1800))
	for tick := range entries {
		entries[tick].Tick, entries[tick].Time = ecs.Tick(tick), time.Unix(1e9, int64(tick)*1e9/60)
		for range 10 {
			entries[tick].Events = append(entries[tick].Events, ecs.Event{
				Entity: fmt.Sprint(random.IntN(100)), Component: fmt.Sprint("Quest", random.IntN(300)), Data: ecs.Value(fmt.Sprintf(`{"stage":%d}`, random.IntN(100))),
			})
		}
	}
	var recorded, compacted [2]float64
	for i, store := range bothFormats(b) {
		empty, events := allBytes(ctx, store), float64(countEvents(entries))
		appendAll(ctx, store, "w", eventstore.WriterConfig{Packed: true}, entries, 6)
		recorded[i] = (allBytes(ctx, store) - empty) / events
		must(must(store.Log(ctx, "w")).Compact(ctx, ecs.Head()))
		compacted[i] = (allBytes(ctx, store) - empty) / events
	}
	atMost("300 rare components, packed 60 events at a time ÷ format 1", recorded[1]/recorded[0], 1, "%.1f and %.1f bytes an event", recorded[1], recorded[0])
	atMost("those, compacted ÷ format 1", compacted[1]/compacted[0], 1, "%.1f and %.1f bytes an event", compacted[1], compacted[0])
}
