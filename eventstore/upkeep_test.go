package eventstore_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

func connectHooked(t *testing.T, url string, hook pgtest.StatementHook) *eventstore.Store {
	t.Helper()
	return connectWith(t, url, eventstore.Config{}, func(c *pgxpool.Config) { c.ConnConfig.Tracer = hook })
}

func TestUpkeepUnderAPublicationOfAllTables(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	must(store.Pool().Exec(ctx, "CREATE PUBLICATION everything FOR ALL TABLES"))
	same(t, "tables with no replica identity", count(t, store, `pg_class c WHERE relnamespace = 'worldstore'::regnamespace AND relkind = 'r'
		AND relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND (indisprimary OR indisreplident))`), 0)
	log := record(t, store, "w", eventstore.WriterConfig{}, goldAt(0, 1, 2, 3, 4))
	same(t, "packed", must(log.Compact(ctx, ecs.AtTick(2))).Commits, 2)
	same(t, "pruned", must(log.Prune(ctx, ecs.AtTick(3), eventstore.PruneOptions{})).Commits, 3)
	check(log.Drop(ctx, eventstore.DropOptions{}))
	same(t, "events left", count(t, store, "worldstore.event"), 0)
}

func TestPausedUpkeepStopsNoGame(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.New(t)
	game := connect(t, url)
	w := openWriter(t, game, "w", eventstore.WriterConfig{})
	history := goldAt(0, 1, 2, 3, 4)
	check(w.Append(ctx, entriesOf(history...)))
	must(w.Log().Fork(ctx, "fork", ecs.Head()))

	// The upkeep stands still before each of its statements, until the game has stored a tick and a snapshot.
	pauses := 0
	upkeep := connectHooked(t, url, func(string) {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		history = append(history, gold(ecs.Tick(len(history)), pauses))
		check(w.Append(ctx, entriesOf(history[len(history)-1])))
		_, _, err := w.Log().Snapshot(ctx)
		check(err)
		pauses++
	})
	same(t, "packed", must(must(upkeep.Log(ctx, "w")).Compact(ctx, ecs.AtTick(4))).Commits, 4)
	// A prune needs the family's row for a moment, so it is the prune that is ended.
	fails(t, failure(must(upkeep.Log(ctx, "fork")).Prune(ctx, ecs.AtTick(2), eventstore.PruneOptions{})), eventstore.ErrUnavailable)
	same(t, "the fork's first tick", must(must(game.Log(ctx, "fork")).World(ctx)).First, 0)
	same(t, "commits", must(collect(w.Log().Commits(ctx, 0, 1<<60))), history)
}

func TestACommitDatedInTheFuture(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	var notice string
	var warnings strings.Builder
	store := connectWith(t, pgtest.New(t), eventstore.Config{Logger: slog.New(slog.NewTextHandler(&warnings, nil))}, func(c *pgxpool.Config) {
		c.ConnConfig.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { notice = n.Message }
	})
	for name, run := range map[string][2]int{"one": {1, 1}, "first": {0, 0}, "long": {20, 280}, "last": {150, 299}} {
		history := make([]ecs.Commit, 300)
		for i := range history {
			if history[i] = gold(ecs.Tick(2*i), i); run[0] <= i && i <= run[1] {
				history[i].Time = history[i].Time.AddDate(1000, 0, 0)
			}
		}
		w := openWriter(t, store, name, eventstore.WriterConfig{})
		check(w.Append(ctx, entriesOf(history...)))
		log := w.Log()
		for _, i := range []int{1, 2, 19, 20, 149, 150, 280, 281, 299} {
			want := i
			if run[0] <= i && i <= run[1] {
				want = run[0] - 1
			}
			at := ecs.AtTime(epoch.Add(time.Duration(2*i) * time.Second))
			warnings.Reset()
			same(t, fmt.Sprint(name, " at ", at), must(log.Resolve(ctx, at)).Tick, history[want].Tick)
			warning := warnings.String()
			same(t, fmt.Sprint(name, " at ", at, " warns: ", warning), strings.Contains(warning, "dated 3026"), i+1 >= run[0])
		}
		report := must(log.Verify(ctx, eventstore.VerifyOptions{}))
		if len(report.Problems) != 0 || len(report.Warnings) != 1 || report.Warnings[0].Tick != history[run[0]].Tick {
			t.Errorf("%s: verify gave %+v", name, report)
		}
	}

	same(t, "tick_at", count(t, store, "worldstore.tick_at('one', $1) t WHERE t = 10", epoch.Add(10*time.Second)), 1)
	same(t, "the warning "+notice, strings.Contains(notice, "in the future"), true)
	log := must(store.Log(ctx, "one"))
	for _, tick := range []ecs.Tick{10, 20} {
		before := ecs.AtTime(epoch.Add(time.Duration(tick) * time.Second))
		same(t, "first after pruning by age", must(log.Prune(ctx, before, eventstore.PruneOptions{})).First, tick)
	}
}

func TestTheSizeOfAQuietWorld(t *testing.T) {
	if pgtest.OnCitus(t) {
		t.Skip("the coordinator does not hold the files")
	}
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store := t.Context(), newStore(t)
		size := func() (bytes float64) {
			check(store.Pool().QueryRow(ctx, `SELECT sum(pg_total_relation_size(oid)) FROM pg_class
				WHERE relnamespace = 'worldstore'::regnamespace AND relkind = 'r'`).Scan(&bytes))
			return bytes
		}
		empty := size()
		history := make([]ecs.Commit, 15000)
		for i := range history {
			if history[i] = gold(ecs.Tick(i), i); i%20 != 0 {
				history[i].Events = nil
			}
		}
		w := openWriter(t, store, "w", config)
		check(w.Append(ctx, entriesOf(history...)))
		check(w.Close(ctx))
		ratio := float64(must(w.Log().Info(ctx)).Bytes) / (size() - empty)
		if t.Logf("info gives %.2f of the growth on disk", ratio); ratio < 0.8 || ratio > 1.2 {
			t.Fail()
		}
	})
}

func TestPruningEveryWorldDoesNotReadEveryFamilyForEach(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.New(t)
	store := connect(t, url)
	const worlds = 12
	for i := range worlds {
		record(t, store, fmt.Sprint("w", i), eventstore.WriterConfig{}, goldAt(0, 1, 2))
	}
	record(t, store, "young", eventstore.WriterConfig{}, goldAt(7, 8))
	searches, started := 0, time.Now()
	upkeep := connectHooked(t, url, func(sql string) { searches += strings.Count(sql, "UnsweptFamilies") })

	fails(t, failure(collect(upkeep.PruneAll(ctx, ecs.Position{}, eventstore.PruneOptions{}))), ecs.ErrInvalid)
	var packed, pruned int64
	for _, o := range must(collect(upkeep.CompactAll(ctx, ecs.AtTick(1)))) {
		check(o.Err)
		packed += o.Report.Commits
	}
	for _, o := range must(collect(upkeep.PruneAll(ctx, ecs.AtTick(2), eventstore.PruneOptions{}))) {
		check(o.Err)
		pruned += o.Report.Commits
	}
	same(t, "commits packed and pruned", [2]int64{packed, pruned}, [2]int64{worlds, 2 * worlds})
	if searches < 1 || searches > 2+int(time.Since(started).Minutes()) {
		t.Errorf("%d prunes searched every family %d times", worlds, searches)
	}
}

func TestARewindAndADropTakeAFixedNumberOfQueries(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.New(t)
	store := connect(t, url)
	var mu sync.Mutex
	queries := 0
	operator := connectHooked(t, url, func(sql string) {
		mu.Lock()
		defer mu.Unlock()
		if !strings.Contains(sql, "pg_notify") { // sent in the background, and coalesced
			queries++
		}
	})
	var counts []int
	for round := range ecs.Tick(10) {
		record(t, store, "w", eventstore.WriterConfig{}, goldAt(round, round+1))
		before := queries
		must(must(operator.Log(ctx, "w")).Rewind(ctx, ecs.AtTick(round), eventstore.RewindOptions{KeepAs: "old"}))
		check(must(operator.Log(ctx, "old")).Drop(ctx, eventstore.DropOptions{}))
		counts = append(counts, queries-before)
	}
	same(t, fmt.Sprint("the last of ", counts), counts[9], counts[1])
	same(t, "spans", count(t, store, "worldstore.span"), 11)

	for round := range ecs.Tick(4) { // and with every rewound world kept
		record(t, store, "w", eventstore.WriterConfig{}, goldAt(10+round, 11+round))
		before := queries
		must(must(operator.Log(ctx, "w")).Rewind(ctx, ecs.AtTick(10+round), eventstore.RewindOptions{KeepAs: fmt.Sprint("kept", round)}))
		counts = append(counts, queries-before)
	}
	same(t, fmt.Sprint("the last of ", counts), counts[13], counts[10])
}

// It measures the heap, so it does not run in parallel.
func TestTheHistoryOfALargeValueIsReadInBoundedSteps(t *testing.T) {
	ctx, store := t.Context(), newStore(t)
	const ticks, size = 500, 64 << 10
	live := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	history := make([]ecs.Commit, ticks)
	value := ecs.Value(`"` + strings.Repeat("x", size) + `"`)
	for i := range history {
		history[i] = gold(ecs.Tick(i), 0)
		history[i].Events[0].Data = value
	}
	for name, packed := range map[string]bool{"rows": false, "pages": true} {
		log := record(t, store, name, eventstore.WriterConfig{Packed: packed, SnapshotShare: -1}, history)
		before, peak, n := live(), int64(0), 0
		for _, err := range log.History(ctx, 0, ticks, eventstore.HistoryQuery{Filter: eventstore.Filter{Entities: []string{"1"}}}) {
			check(err)
			if n++; n%100 == 1 {
				peak = max(peak, live()-before)
			}
		}
		if n != ticks || peak > ticks*size/2 {
			t.Errorf("%s: %d events held %d MiB at once", name, n, peak>>20)
		}
	}
}
