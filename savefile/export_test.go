package savefile_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/savefile"
	"github.com/worldstore/worldstore/upcast"
)

// saga has a first commit with actors, a gap, an empty commit, every kind and three versions.
const saga = `{"format":"worldstore/1","tags":{"start":3,"patched":20},"last_id":500,"schema":{"versions":[
	{"version":2,"steps":[{"rename_component":{"from":"N","to":"Count"}}]},
	{"version":3,"steps":[{"go":{"name":"not-in-this-program","component":"Count"}}]}],"refs":{"Target":["."]}}}
{"tick":3,"time":"2026-01-05T10:00:00.000001Z","inputs":{"seed":1},"events":[{"entity":"9","component":"N","data":0,"actor":"bob"},{"entity":"9","component":"N","data":1.10,"actor":"ann"},{"entity":"2","component":"Tree","data":{}},{"component":"Weather","data":"sun"}]}
{"tick":4,"time":"2026-01-05T09:00:00Z","meta":{"note":"\u0000"}}
{"tick":10,"kind":"merge","events":[{"entity":"7","component":"Target","data":"9","actor":"worldstore:merge"}]}
{"tick":20,"version":2,"events":[{"entity":"2","despawn":true,"actor":"ann"}]}
{"tick":21,"kind":"restore","events":[{"entity":"2","component":"Tree","data":{},"actor":"worldstore:restore"}]}
{"tick":22,"version":3,"kind":"upgrade","upgraded":true,"events":[{"entity":"9","component":"Count","data":{"n":1},"actor":"worldstore:upgrade"}]}
`

func commitsOf(t *testing.T, store *eventstore.Store, world string) (commits []ecs.Commit) {
	t.Helper()
	for commit, err := range logOf(t, store, world).Commits(t.Context(), 0, 1000) {
		commits = append(commits, must(commit, err)(t))
	}
	return commits
}

func TestExportThenImportKeepsEverything(t *testing.T) {
	t.Parallel()
	source, target := newStore(t), newStore(t)
	wantResult(t, mustImport(t, source, "w", saga), 22, 6, 0)
	everything := savefile.ExportOptions{}
	text := exportText(t, source, "w", everything)

	for _, name := range []string{"w.jsonl", "w.jsonl.gz", "w.jsonl.zst"} {
		path := filepath.Join(t.TempDir(), name)
		if got := must(savefile.ExportFile(t.Context(), source, "w", path, everything))(t); got.First != 3 || got.Last != 22 || got.Ticks != 6 {
			t.Errorf("exported %+v", got)
		}
		file := string(must(os.ReadFile(path))(t))
		if (file == text) != (name == "w.jsonl") {
			t.Errorf("%s is not compressed as its name says", name)
		}
		wantResult(t, mustImport(t, target, name, file), 22, 6, 0)
		wantResult(t, mustImport(t, target, name, file), 22, 0, 6)
		if diff := cmp.Diff(commitsOf(t, source, "w"), commitsOf(t, target, name)); diff != "" {
			t.Errorf("%s: the commits differ:\n%s", name, diff)
		}
		wantText(t, exportText(t, target, name, everything), text)
	}
	wantWords(t, text, `"tags":{"patched":20,"start":3}`, `"last_id":500`, "not-in-this-program", `"refs"`)
	wantResult(t, mustImport(t, source, "w", text), 22, 0, 6)

	rec := must(recorder.Open(t.Context(), target, "w.jsonl", recorder.Config{UseStoredSchema: true}))(t)
	defer rec.Close(t.Context())
	if id := rec.NewID(); id != "501" {
		t.Errorf("the first new id after the import is %s", id)
	}
}

func TestClip(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	mustImport(t, store, "w", saga)
	clip := exportText(t, store, "w", savefile.ExportOptions{From: ecs.AtTick(15), To: ecs.AtTick(21)})
	wantWords(t, clip, `"tags":{"patched":20}`)
	wantResult(t, mustImport(t, store, "clip", clip), 21, 3, 0)
	for _, tick := range []ecs.Tick{10, 20, 21} {
		got, want := load(t, store, "clip", ecs.AtTick(tick)), load(t, store, "w", ecs.AtTick(tick))
		if got.Hash() != want.Hash() || got.Version != want.Version {
			t.Errorf("tick %d differs: %v", tick, ecs.Diff(want, got))
		}
	}
	if first := commitsOf(t, store, "clip")[0]; first.Kind != ecs.KindMerge || first.Events[0].Actor != "worldstore:merge" {
		t.Errorf("the clip begins with %+v", first)
	}

	save, _, err := savefile.ReadSave(t.Context(), strings.NewReader(exportText(t, store, "w", savefile.ExportOptions{From: ecs.Head()})), savefile.ReadOptions{})
	if err != nil || save.Version != 3 || save.Hash() != load(t, store, "w", ecs.Head()).Hash() {
		t.Errorf("the default export is not a save of the head: %v", err)
	}
	_, err = savefile.Export(t.Context(), store, "w", nil, savefile.ExportOptions{From: ecs.AtTick(21), To: ecs.AtTick(4)})
	if !errors.Is(err, ecs.ErrInvalid) {
		t.Errorf("a backward export gave %v", err)
	}
}

func TestPartialFileOnlyCreatesAWorld(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	mustImport(t, store, "w", saga)
	partial := exportText(t, store, "w", savefile.ExportOptions{From: ecs.First(), Selection: ecs.Selection{Entities: []string{"2"}}})
	if strings.Contains(partial, `"9"`) {
		t.Errorf("the selection leaks another entity: %s", partial)
	}
	mustImport(t, store, "older", counting(1))
	for _, world := range []string{"w", "older"} {
		got, err := importText(t, store, world, partial, savefile.ImportOptions{})
		wantFault(t, err, 2, "partial", "merge it")
		if got.Ticks != 0 {
			t.Errorf("wrote %d ticks to %s", got.Ticks, world)
		}
	}
	if schema := must(logOf(t, store, "older").World(t.Context()))(t).Schema; schema != "" {
		t.Errorf("the refused file left its schema: %s", schema)
	}

	lines := strings.SplitAfter(partial, "\n")
	wantResult(t, mustImport(t, store, "new", strings.Join(lines[:3], "")), 4, 2, 0)
	wantResult(t, mustImport(t, store, "new", partial), 22, 4, 2)
}

func TestOldSaveKeepsTheWorldsNewerSchema(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	schema := must(upcast.Parse("schema.yaml", []byte(renaming)))(t)
	must(importText(t, store, "w", `{"tick":0,"version":2}`, savefile.ImportOptions{Recorder: recorder.Config{Schema: schema}}))(t)
	mustImport(t, store, "w", `{"format":"worldstore/1","schema":{"versions":[]}} {"tick":1,"version":1,"entities":{"1":{"N":1}}}`)
	if got := load(t, store, "w", ecs.Head()).Value("1", "Count"); got != "1" {
		t.Errorf("Count is %q", got)
	}
	if got := must(logOf(t, store, "w").World(t.Context()))(t).Schema; got != schema.Document() {
		t.Errorf("the schema became %s", got)
	}
}

func TestExportEndsWhereItBeganWhileRecordingGoesOn(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	mustImport(t, store, "w", counting(1, 2, 3))
	next := 4
	text := exportText(t, store, "w", savefile.ExportOptions{From: ecs.First(), Progress: func(savefile.ExportResult) {
		mustImport(t, store, "w", counting(next))
		next++
	}})
	wantResult(t, mustImport(t, store, "copy", text), 3, 3, 0)
}

func TestFailedExportLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	mustImport(t, store, "w", counting(1, 2, 3))
	folder := t.TempDir()
	path := filepath.Join(folder, "backup.jsonl")
	if err := os.WriteFile(path, []byte("precious"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := savefile.ExportFile(ctx, store, "w", path, savefile.ExportOptions{From: ecs.First(), Progress: func(savefile.ExportResult) { cancel() }})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if files := must(os.ReadDir(folder))(t); len(files) != 1 || string(must(os.ReadFile(path))(t)) != "precious" {
		t.Errorf("the folder holds %v", files)
	}

	before := must(os.Stat(path))(t).Mode()
	must(savefile.ExportFile(t.Context(), store, "w", path, savefile.ExportOptions{From: ecs.Head()}))(t)
	if after := must(os.Stat(path))(t).Mode(); after != before {
		t.Errorf("the mode went from %v to %v", before, after)
	}
}

func TestPiecesOfAnExportKeepTheirActors(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	mustImport(t, store, "w", saga)
	whole := commitsOf(t, store, "w")
	for i, cut := range whole[1:] {
		joined := fmt.Sprint("cut at ", cut.Tick)
		rest := exportText(t, store, "w", savefile.ExportOptions{From: ecs.AtTick(cut.Tick)})
		mustImport(t, store, joined, exportText(t, store, "w", savefile.ExportOptions{To: ecs.AtTick(whole[i].Tick)}))
		mustImport(t, store, joined, rest)
		if diff := cmp.Diff(whole, commitsOf(t, store, joined)); diff != "" {
			t.Errorf("%s:\n%s", joined, diff)
		}
		if again := mustImport(t, store, joined, rest); again.Ticks != 0 {
			t.Errorf("%s: a resend wrote %d ticks", joined, again.Ticks)
		}
	}
}

func TestAPartialClipCreditsWhoeverWroteItsFirstValuesLast(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	mustImport(t, store, "w", `{"tick":0}
{"tick":1,"events":[
	{"component":"A","data":1,"actor":"bob"},{"component":"A","data":2},{"component":"A","data":1,"actor":"ann"},
	{"component":"B","data":1,"actor":"bob"},{"component":"B","data":2},{"component":"B","data":1}]}`)
	mustImport(t, store, "clip", exportText(t, store, "w", savefile.ExportOptions{From: ecs.Head(), Selection: ecs.Selection{Without: []string{"C"}}}))
	want := []ecs.Event{{Component: "A", Data: "1", Actor: "ann"}, {Component: "B", Data: "1"}}
	if diff := cmp.Diff(want, commitsOf(t, store, "clip")[0].Events); diff != "" {
		t.Error(diff)
	}
}

func TestExportOfForkedCompactedAndPrunedHistory(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	mustImport(t, store, "w", strings.Replace(saga, `"start":3,`, "", 1)) // The tag would hold the prune back.
	log := logOf(t, store, "w")
	must(log.Fork(t.Context(), "fork", ecs.AtTick(10)))(t)
	mustImport(t, store, "fork", counting(11, 30))
	must(log.Compact(t.Context(), ecs.AtTick(21)))(t)
	must(log.Prune(t.Context(), ecs.AtTick(20), eventstore.PruneOptions{}))(t)

	for world, ticks := range map[string]int64{"fork": 5, "w": 3} {
		everything := savefile.ExportOptions{From: ecs.First()}
		text, copied := exportText(t, store, world, everything), world+" copy"
		if got := mustImport(t, store, copied, text); got.Ticks != ticks {
			t.Errorf("%s has %d ticks, want %d", copied, got.Ticks, ticks)
		}
		wantText(t, exportText(t, store, copied, everything), text)
		if got := mustImport(t, store, world, text); got.Skipped != ticks {
			t.Errorf("%s took its own export as %+v", world, got)
		}
	}
	if first := commitsOf(t, store, "w copy")[0]; first.Kind != ecs.KindBase || first.Version != 2 {
		t.Errorf("the copy of the pruned world begins with %+v", first)
	}
}

func TestExportRefusesANameThatBeliesIt(t *testing.T) {
	t.Parallel()
	store, folder := newStore(t), t.TempDir()
	mustImport(t, store, "w", counting(1))
	for name, compression := range map[string]savefile.Compression{
		"w.parquet": savefile.Plain, "w.CSV": savefile.Plain, "w.csv.gz": savefile.Plain, "w.jsonl.xz": savefile.Plain, "w.jsonl.gz": savefile.Zstd,
	} {
		_, err := savefile.ExportFile(t.Context(), store, "w", filepath.Join(folder, name), savefile.ExportOptions{Compression: compression})
		if files := must(os.ReadDir(folder))(t); !errors.Is(err, ecs.ErrInvalid) || len(files) > 0 {
			t.Errorf("%s: got %v, and the files %v", name, err, files)
		}
	}
	must(savefile.ExportFile(t.Context(), store, "w", filepath.Join(folder, "w.save.gz"), savefile.ExportOptions{}))(t)
}
