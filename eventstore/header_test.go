package eventstore_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/migrations"
)

// storedCommits counts the commits in rows and in pages, whether or not a world reads them.
func storedCommits(t *testing.T, store *eventstore.Store) int {
	t.Helper()
	return count(t, store, "worldstore.commit") + count(t, store, "worldstore.header_page, generate_series(1, commits)")
}

// variedEntries has a run of ticks with no gap and one with gaps, a clock that jumps
// both ways, two versions, marks, digests, and texts that cannot be in a page.
func variedEntries(count int) []eventstore.Entry {
	r := rand.New(rand.NewPCG(1, 2))
	entries := make([]eventstore.Entry, count)
	tick, at := ecs.Tick(5), time.Date(1969, 12, 31, 23, 59, 55, 0, time.UTC)
	for i := range entries {
		e := &entries[i]
		if tick++; i > count/2 {
			tick += ecs.Tick(r.IntN(3))
		}
		if e.Tick = tick; r.IntN(4) == 0 {
			e.Commit = gold(tick, i)
		}
		at = at.Add(time.Duration(r.IntN(40000)-5000) * time.Microsecond)
		e.Time, e.Version, e.LastID, e.Digest = at, 1+i/(count*3/4), int64(i/7), r.Uint64()*uint64(i%2)
		switch {
		case i > count/2 && i%50 == 0:
			e.Kind = ecs.KindMerge
		case i > count/2 && i%61 == 0:
			e.Meta = `"\u0000"`
		case i == 3:
			e.Inputs = ecs.Value(fmt.Sprintf(`"%03000d"`, i))
		case i%9 == 0:
			e.Inputs = ecs.Value(fmt.Sprintf(`{"é":[%d.50,"\u001f"]}`, i))
		case i%10 == 0:
			e.Meta = "false"
		}
	}
	return entries
}

// headerAnswers returns what Go and SQL say of a world's commits.
func headerAnswers(t *testing.T, store *eventstore.Store, name string) map[string]any {
	t.Helper()
	ctx := t.Context()
	log := must(store.Log(ctx, name))
	w := must(log.World(ctx))
	headers := must(collect(log.Headers(ctx, w.First, w.Head)))
	answers := map[string]any{
		"headers":  headers,
		"commits":  must(collect(log.Commits(ctx, w.First, w.Head))),
		"history":  must(collect(log.History(ctx, w.First, w.Head, eventstore.HistoryQuery{Filter: eventstore.Filter{Components: []string{"Gold"}}}))),
		"activity": must(log.Activity(ctx, eventstore.ActivityQuery{Buckets: 300})),
		"prune":    must(log.Prune(ctx, ecs.AtTick(w.Head-30), eventstore.PruneOptions{DryRun: true})),
	}
	for i := 0; i < len(headers); i += 97 {
		h := headers[i]
		answers[fmt.Sprint("before tick ", h.Tick)] = must(log.Resolve(ctx, ecs.AtTick(max(h.Tick-1, w.First))))
		answers[fmt.Sprint("the time of tick ", h.Tick)] = must(log.Resolve(ctx, ecs.AtTime(h.Time)))
	}
	for _, query := range []string{
		"SELECT * FROM worldstore.commits WHERE world = '%s' ORDER BY tick",
		"SELECT * FROM worldstore.changes('%s') ORDER BY tick, seq",
		"SELECT * FROM worldstore.series('%s', 'Gold', 3)",
		"WITH c AS MATERIALIZED (SELECT * FROM worldstore.commits WHERE world = '%s' AND tick %% 50 = 0) SELECT worldstore.tick_at(world, time) FROM c ORDER BY tick",
		"SELECT worldstore.tick_at('%s', time) FROM unnest('{1970-01-01Z,1999-01-01Z,9500-01-01Z}'::timestamptz[]) time",
		`SELECT c.tick, c.time, c.max_time, c.events, c.total_events, c.version
		 FROM worldstore.find_world('%s') w, generate_series(0, w.head, 7) n, worldstore.find_commit(w.family, w.world, n) c ORDER BY n`,
	} {
		answers[query] = lines(t, store, fmt.Sprintf(query, name))
	}
	var micros []string
	for _, h := range headers {
		micros = append(micros, fmt.Sprintf("(%d,%d,%d,%s)", h.Tick, h.Time.UnixMicro(), h.Version, h.Kind))
	}
	same(t, "commits in SQL and in Go", lines(t, store,
		"SELECT tick, (extract(epoch FROM time - '1970-01-01Z') * 1e6)::bigint, version, kind FROM worldstore.commits WHERE world = '"+name+"' ORDER BY tick"), micros)
	same(t, "problems", must(log.Verify(ctx, eventstore.VerifyOptions{})).Problems, nil)
	return answers
}

func TestPackingHeadersChangesNoAnswer(t *testing.T) {
	t.Parallel()
	ctx, store, entries := t.Context(), connect(t, pgtest.Format1(t)), variedEntries(1200)
	w := openWriter(t, store, "w", eventstore.WriterConfig{})
	check(w.Append(ctx, entries))
	check(w.Close(ctx))
	log := w.Log()
	must(log.Fork(ctx, "fork", ecs.AtTick(entries[150].Tick)))
	forked := goldAt(entries[155].Tick, entries[160].Tick, entries[200].Tick)
	forked[1].Time = time.Date(9000, 1, 1, 0, 0, 0, 1000, time.UTC)
	fork := record(t, store, "fork", eventstore.WriterConfig{}, forked)
	want, wantOfFork := headerAnswers(t, store, "w"), headerAnswers(t, store, "fork")

	must(log.Compact(ctx, ecs.AtTick(100)))
	same(t, "header pages before finalizing", count(t, store, "worldstore.header_page"), 0)
	must(migrations.Finalize(ctx, store.Pool()))
	for _, before := range []ecs.Position{ecs.AtTick(100), ecs.AtTick(200), ecs.AtTick(800), ecs.Head()} {
		must(log.Compact(ctx, before))
	}
	must(fork.Compact(ctx, ecs.Head()))
	same(t, "commits packed again", must(log.Compact(ctx, ecs.Head())).Commits, 0)
	same(t, "pages of the two worlds", count(t, store, "worldstore.header_page"), 4)
	if rows := count(t, store, "worldstore.commit"); rows > 30 {
		t.Fatalf("%d commits are still rows", rows)
	}
	same(t, "answers", headerAnswers(t, store, "w"), want)
	same(t, "the fork's answers", headerAnswers(t, store, "fork"), wantOfFork)

	// The sweep cuts a hole in a page, since the fork reads its start.
	must(log.Prune(ctx, ecs.AtTick(entries[300].Tick), eventstore.PruneOptions{}))
	same(t, "headers after a prune", must(collect(log.Headers(ctx, entries[301].Tick, 1<<60))), want["headers"].([]eventstore.Header)[301:])
	same(t, "commits stored", storedCommits(t, store), count(t, store, "worldstore.commits"))
	check(log.Drop(ctx, eventstore.DropOptions{}))
	same(t, "the fork's answers without its parent", headerAnswers(t, store, "fork"), wantOfFork)
}

func TestDamagedHeaderPagesAreFound(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	harms := []harm{{"DELETE FROM worldstore.header_page WHERE MINE", 10, "missing"}}
	for _, set := range []string{"bits = ~bits", "inputs = '1'", "meta = '1'", "version = 2", "commits = 2", "to_tick = 20", "max_time = now()"} {
		harms = append(harms, harm{"UPDATE worldstore.header_page SET " + set + " WHERE MINE", 10, "checksum"})
	}
	for i, h := range harms {
		log := record(t, store, fmt.Sprint(i), eventstore.WriterConfig{}, []ecs.Commit{{Tick: 10}, {Tick: 20}, {Tick: 30}, {Tick: 40}})
		same(t, "empty commits packed", must(log.Compact(ctx, ecs.Head())).Commits, 3)
		h.do(t, store, log.Name())
		if i == 0 {
			h.tick = 30 // the last row names only the commit before it
		}
		h.isReported(t, must(log.Verify(ctx, eventstore.VerifyOptions{})).Problems)
		fails(t, failure(log.State(ctx, ecs.Head(), eventstore.Filter{})), eventstore.ErrCorrupt)
		fails(t, failure(log.Resolve(ctx, ecs.AtTick(20))), eventstore.ErrCorrupt)
		check(log.Drop(ctx, eventstore.DropOptions{}))
		same(t, "pages of a dropped world", count(t, store, "worldstore.header_page"), 0)
	}

	// A row that was altered before it was packed fails its checksum afterwards too.
	log := record(t, store, "early", eventstore.WriterConfig{}, []ecs.Commit{{Tick: 10}, {Tick: 20}, {Tick: 30}})
	h := harm{"UPDATE worldstore.commit SET meta = '1' WHERE MINE AND tick = 20", 20, "altered"}
	h.do(t, store, log.Name())
	must(log.Compact(ctx, ecs.Head()))
	h.isReported(t, must(log.Verify(ctx, eventstore.VerifyOptions{})).Problems)
}
