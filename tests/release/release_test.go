package release

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/migrations"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/savefile"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// values are the components of each entity, and the resources under "".
type values map[string]map[string]ecs.Value

type expectedWorld struct {
	World, Parent string
	Tags          map[string]ecs.Tick
	ticks         []expectedTick
}

type expectedTick struct {
	Tick            ecs.Tick
	Time            time.Time // zero for a commit that the store made, with its own time, meta and actors
	Version         int
	Kind            ecs.Kind
	Inputs, Meta    ecs.Value
	Actors          []string
	Written, Upcast values // Upcast is nil in the head's version
}

func TestDumpOpensWhole(t *testing.T) {
	forEachFormat(t, func(t *testing.T, dir string) { testDumpOpensWhole(t, dir, false) })
	t.Run("format-1 finalized", func(t *testing.T) { testDumpOpensWhole(t, "testdata/format-1", true) })
}

func testDumpOpensWhole(t *testing.T, dir string, finalize bool) {
	t.Parallel()
	ctx, store := t.Context(), openDump(t, dir, finalize)
	worlds := readExpected(dir)
	if got := must(store.Worlds(ctx)); len(got) != len(worlds) {
		t.Errorf("there are %d worlds, want %d", len(got), len(worlds))
	}
	for _, want := range worlds {
		if len(want.ticks) == 0 {
			continue // too large to list, so a test of its own describes it
		}
		checkWorld(t, store, want)
		checkPlaysOn(t, store, want)
	}
	tables := must(projection.Project(ctx, store, "rematch", projection.ProjectOptions{Into: "rematch_tables"}))
	if tables.Rebuilt || tables.Tick != tables.Head {
		t.Errorf("the projected tables did not resume from their checkpoint: %+v", tables.Status)
	}
}

// openDump restores a folder's dump into a new database, and migrates it.
func openDump(t *testing.T, dir string, finalize bool) *eventstore.Store {
	ctx, url := t.Context(), pgtest.Empty(t)
	conn := must(pgx.Connect(ctx, url))
	dump := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(filepath.Join(dir, "database.sql.gz"))))))))
	must(conn.Exec(ctx, string(dump)))
	check(conn.Close(ctx))
	if check(migrations.Up(ctx, newPool(t, url))); finalize {
		pgtest.Finalize(t, url)
	}
	store := must(eventstore.Open(ctx, url))
	t.Cleanup(store.Close)
	return store
}

func TestExportOpensWhole(t *testing.T) {
	forEachFormat(t, func(t *testing.T, dir string) {
		store := must(eventstore.Open(t.Context(), pgtest.New(t)))
		defer store.Close()
		export := must(os.ReadFile(filepath.Join(dir, "arena.jsonl")))
		must(savefile.Import(t.Context(), store, "arena", bytes.NewReader(export), savefile.ImportOptions{}))
		checkWorld(t, store, readExpected(dir)[0])
	})
}

func forEachFormat(t *testing.T, test func(t *testing.T, dir string)) {
	t.Parallel()
	dirs := must(filepath.Glob("testdata/format-*"))
	if len(dirs) == 0 {
		t.Fatal("no formats in testdata")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) { test(t, dir) })
	}
}

func readExpected(dir string) (worlds []expectedWorld) {
	for text := range bytes.Lines(must(os.ReadFile(filepath.Join(dir, "expected.jsonl")))) {
		var line struct {
			expectedWorld
			expectedTick
		}
		if check(json.Unmarshal(text, &line)); line.World != "" {
			worlds = append(worlds, line.expectedWorld)
		} else {
			last := &worlds[len(worlds)-1]
			last.ticks = append(last.ticks, line.expectedTick)
		}
	}
	return worlds
}

func checkWorld(t *testing.T, store *eventstore.Store, want expectedWorld) {
	t.Helper()
	ctx := t.Context()
	log := must(store.Log(ctx, want.World))
	info := must(log.Info(ctx))
	tags := map[string]ecs.Tick{}
	for _, tag := range info.Tags {
		tags[tag.Name] = tag.Tick
	}
	if info.Parent != want.Parent || !maps.Equal(tags, want.Tags) {
		t.Errorf("%s has the parent %q and the tags %v, want %q and %v", want.World, info.Parent, tags, want.Parent, want.Tags)
	}
	if report := must(log.Verify(ctx, eventstore.VerifyOptions{})); len(report.Problems) > 0 {
		t.Errorf("%s: %v", want.World, report.Problems)
	}
	var commits []ecs.Commit
	for commit, err := range log.Commits(ctx, info.First, info.Head) {
		commits = append(commits, must(commit, err))
	}
	if len(commits) != len(want.ticks) {
		t.Fatalf("%s has %d commits, want %d", want.World, len(commits), len(want.ticks))
	}
	for i, tick := range want.ticks {
		if !tick.describes(commits[i]) {
			t.Errorf("%s has the commit %+v, want %+v", want.World, commits[i], tick)
		}
		checkState(t, store, want.World, tick)
	}
}

func (want expectedTick) describes(got ecs.Commit) bool {
	var actors []string
	for _, e := range got.Events {
		if e.Actor != "" && !strings.HasPrefix(e.Actor, "worldstore:") && got.Kind != ecs.KindBase {
			actors = append(actors, e.Actor)
		}
	}
	return got.Tick == want.Tick && got.Version == want.Version && got.Kind == want.Kind && got.Inputs == want.Inputs &&
		slices.Equal(actors, want.Actors) && (want.Time.IsZero() || got.Time.Equal(want.Time) && got.Meta == want.Meta)
}

// inSQL spells what PostgreSQL cannot hold as the views show it.
var inSQL = strings.NewReplacer(`odd\u0000`, `odd\ufdd0`, `\u0000`, `\ufffd`, `1e200000`, `"1e200000"`)

func checkState(t *testing.T, store *eventstore.Store, world string, want expectedTick) {
	t.Helper()
	if want.Upcast == nil {
		want.Upcast = want.Written
	}
	for asWritten, wanted := range map[bool]values{true: want.Written, false: want.Upcast} {
		got := values{}
		for id, components := range must(projection.Load(t.Context(), store, world, ecs.AtTick(want.Tick), projection.Options{AsWritten: asWritten})).All() {
			got[id] = map[string]ecs.Value{}
			for _, c := range components {
				got[id][c.Name] = c.Value
			}
		}
		if !maps.EqualFunc(got, wanted, maps.Equal) {
			t.Errorf("%s at %d, as written %t:\n got %v\nwant %v", world, want.Tick, asWritten, got, wanted)
		}
	}
	var equal bool
	check(store.Pool().QueryRow(t.Context(), `
		SELECT jsonb_object_agg(id, components) = $3::text::jsonb
		FROM (SELECT coalesce(entity, ''), jsonb_object_agg(component, data) FROM worldstore.state_at($1, $2) GROUP BY 1) e (id, components)`,
		world, want.Tick, inSQL.Replace(string(must(json.Marshal(want.Written))))).Scan(&equal))
	if !equal {
		t.Errorf("state_at(%s, %d) differs from %v", world, want.Tick, want.Written)
	}
}

// checkPlaysOn adds a tick to the world.
func checkPlaysOn(t *testing.T, store *eventstore.Store, want expectedWorld) {
	t.Helper()
	next := want.ticks[len(want.ticks)-1]
	next.Tick++
	next.Written = maps.Clone(next.Written)
	next.Written["newcomer"] = map[string]ecs.Value{"Burning": "{}"}
	rec := must(recorder.Open(t.Context(), store, want.World, recorder.Config{UseStoredSchema: true}))
	events := []ecs.Event{{Entity: "newcomer", Component: "Burning", Data: "{}"}}
	must(rec.Write(t.Context(), ecs.Line{Commit: ecs.Commit{Tick: next.Tick, Version: next.Version, Events: events}}))
	check(rec.Close(t.Context()))
	checkState(t, store, want.World, next)
}

func newPool(t *testing.T, url string) *pgxpool.Pool {
	pool := must(pgxpool.New(t.Context(), url))
	t.Cleanup(pool.Close)
	return pool
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
