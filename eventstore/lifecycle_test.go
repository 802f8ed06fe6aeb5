package eventstore_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// prunedAt returns what is left of a history after pruning before its i-th commit.
func prunedAt(history []ecs.Commit, i int) []ecs.Commit {
	var state ecs.State
	for _, c := range history[:i+1] {
		state.Apply(c)
	}
	base := history[i]
	base.Kind, base.Events = ecs.KindBase, nil
	for _, c := range ecs.Diff(new(ecs.State), &state) {
		base.Events = append(base.Events, ecs.Event{Entity: c.Entity, Component: c.Component, Data: c.After})
	}
	return append([]ecs.Commit{base}, history[i+1:]...)
}

func TestAFamilyReadsTheSameThroughForkCompactPruneAndDrop(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]eventstore.WriterConfig{
		"rows":   {SnapshotShare: 0.05},
		"packed": {Packed: true, SnapshotShare: 0.03},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, store := t.Context(), newStore(t)
			history := randomHistory(1, 0, 60, 30, 20)
			parent := record(t, store, "parent", config, history)
			record(t, store, "bystander", config, history)
			checkWorld(t, store, "parent", history)

			must(parent.Fork(ctx, "child", ecs.AtTick(history[30].Tick)))
			child := slices.Concat(history[:31], randomHistory(2, history[30].Tick+1, 20, 30, 20))
			fork := record(t, store, "child", config, child[31:])
			if report := must(parent.Compact(ctx, ecs.AtTick(history[50].Tick))); report.Events == 0 || report.Snapshots == 0 {
				t.Fatalf("compaction did too little: %+v", report)
			}
			if report := must(parent.Compact(ctx, ecs.AtTick(history[50].Tick))); report.Events != 0 {
				t.Fatalf("compacting again repeated work: %+v", report)
			}
			checkWorld(t, store, "parent", history)

			report := must(parent.Prune(ctx, ecs.AtTick(history[35].Tick), eventstore.PruneOptions{}))
			same(t, "pruned commits", report.Commits, 35)
			checkWorld(t, store, "parent", prunedAt(history, 35))
			if _, err := parent.State(ctx, ecs.AtTick(history[34].Tick), eventstore.Filter{}); !errors.Is(err, eventstore.ErrPruned) {
				t.Fatalf("loading a pruned tick: %v", err)
			}

			check(parent.Drop(ctx, eventstore.DropOptions{}))
			must(fork.Compact(ctx, ecs.Head()))
			checkWorld(t, store, "child", child)
			must(fork.Prune(ctx, ecs.AtTick(child[10].Tick), eventstore.PruneOptions{}))
			checkWorld(t, store, "child", prunedAt(child, 10))
			same(t, "commits still stored", storedCommits(t, store), len(child)-10+len(history))

			check(fork.Drop(ctx, eventstore.DropOptions{}))
			checkWorld(t, store, "bystander", history)
			check(must(store.Log(ctx, "bystander")).Drop(ctx, eventstore.DropOptions{}))
			for _, table := range []string{"directory", "family", "world", "span", "commit", "header_page", "event", "segment", "column_page", "snapshot", "snapshot_page", "shared_page"} {
				same(t, "rows left in "+table, count(t, store, "worldstore."+table), 0)
			}
		})
	}
}

func TestAWorldOfManyPages(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	history := randomHistory(3, 0, 8, 12000, 5500)
	log := record(t, store, "w", eventstore.WriterConfig{}, history)
	must(log.Compact(t.Context(), ecs.AtTick(history[6].Tick)))
	if count(t, store, "worldstore.snapshot_page WHERE from_entity <> ''") == 0 || count(t, store, "worldstore.column_page WHERE page > 0") == 0 {
		t.Fatal("the world is too small to need a second page")
	}
	checkWorld(t, store, "w", history)
}

func TestPruneStopsAtTheOldestTagAndADryRunDeletesNothing(t *testing.T) {
	inBothLayouts(t, testPruneStopsAtATag)
}

func testPruneStopsAtATag(t *testing.T, config eventstore.WriterConfig) {
	ctx, store := t.Context(), newStore(t)
	history := []ecs.Commit{gold(0, 0), gold(2, 1), gold(4, 2), gold(6, 3)}
	log := record(t, store, "w", config, history)
	must(log.Tag(ctx, "keep", ecs.AtTick(5), eventstore.TagOptions{}))

	want := eventstore.PruneReport{First: 4, Commits: 2, Events: 2, HeldBy: `tag "keep"`}
	same(t, "dry run", must(log.Prune(ctx, ecs.Head(), eventstore.PruneOptions{DryRun: true})), want)
	same(t, "a time before the first commit", must(log.Prune(ctx, ecs.AtTime(epoch.Add(-time.Hour)), eventstore.PruneOptions{})).Commits, 0)
	if _, err := log.Prune(ctx, ecs.AtTag("haed"), eventstore.PruneOptions{}); !errors.Is(err, eventstore.ErrNotFound) {
		t.Fatalf("a misspelt position: %v", err)
	}
	checkWorld(t, store, "w", history)
	same(t, "prune", must(log.Prune(ctx, ecs.Head(), eventstore.PruneOptions{})), want)
	checkWorld(t, store, "w", prunedAt(history, 2))
}

func TestCompactingUpToAGapInsideASegment(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	history := []ecs.Commit{gold(0, 0), gold(1, 1), gold(10, 2), gold(11, 3)}
	log := record(t, store, "w", eventstore.WriterConfig{}, history)
	must(log.Compact(ctx, ecs.Head()))
	must(log.Compact(ctx, ecs.AtTick(10)))
	checkWorld(t, store, "w", history)
}

func TestAReaderOvertakenByAPruneFails(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	w := openWriter(t, store, "w", eventstore.WriterConfig{})
	entries := make([]eventstore.Entry, 2100)
	for i := range entries {
		entries[i].Commit = gold(ecs.Tick(i), i)
	}
	check(w.Append(ctx, entries))
	var failure error
	for commit, err := range w.Log().Commits(ctx, 0, 3000) {
		if failure = err; err == nil && commit.Tick == 0 {
			// The very tick that the reader wants next becomes the base.
			must(w.Log().Prune(ctx, ecs.AtTick(2048), eventstore.PruneOptions{}))
		}
	}
	if !errors.Is(failure, eventstore.ErrPruned) {
		t.Fatalf("got %v; want ErrPruned", failure)
	}
	check(w.Append(ctx, entriesOf(gold(2100, 0))))
	same(t, "problems", must(w.Log().Verify(ctx, eventstore.VerifyOptions{})).Problems, nil)
}

func TestRewindKeepsTheHistoryAndCutsTheSchema(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	const first, second = `{"versions":[],"refs":{"Old":["."]}}`, `{"versions":[{"version":2,"steps":[]}],"refs":{"New":["."]}}`
	history := []ecs.Commit{gold(0, 0), gold(1, 1), gold(2, 2)}
	history[2].Version = 2
	entries := entriesOf(history...)
	entries[0].Schema, entries[2].Schema = first, second
	w := openWriter(t, store, "w", eventstore.WriterConfig{Lease: time.Second})
	check(w.Append(ctx, entries))
	old := w.Log()
	must(old.Tag(ctx, "patched", ecs.Head(), eventstore.TagOptions{}))

	if _, err := old.Rewind(ctx, ecs.AtTick(1), eventstore.RewindOptions{KeepAs: "bad"}); !errors.Is(err, eventstore.ErrBusy) {
		t.Fatalf("rewinding under a live writer: %v", err)
	}
	fork := must(old.Rewind(ctx, ecs.AtTick(1), eventstore.RewindOptions{KeepAs: "bad", Takeover: true}))
	same(t, "the fork", []any{fork.Name, fork.Parent, fork.ForkTick, fork.Version, fork.Schema}, []any{"w", "bad", ecs.Tick(1), 1, ecs.Value(first)})
	if err := w.Append(ctx, entriesOf(ecs.Commit{Tick: 3})); !errors.Is(err, eventstore.ErrFenced) {
		t.Fatalf("the old writer: %v", err)
	}
	if _, err := old.World(ctx); !errors.Is(err, eventstore.ErrRewound) {
		t.Fatalf("the old handle: %v", err)
	}
	checkWorld(t, store, "w", history[:2])
	checkWorld(t, store, "bad", history)
	same(t, "tags kept", must(must(store.Log(ctx, "bad")).Tags(ctx)), []eventstore.Tag{{Name: "patched", Tick: 2}})
}

func TestTags(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	log := record(t, newStore(t), "w", eventstore.WriterConfig{}, []ecs.Commit{gold(1, 0), gold(5, 1)})
	same(t, "a tag in a gap", must(log.Tag(ctx, "slot", ecs.AtTick(3), eventstore.TagOptions{})).Tick, 1)
	if _, err := log.Tag(ctx, "slot", ecs.Head(), eventstore.TagOptions{}); !errors.Is(err, eventstore.ErrExists) {
		t.Errorf("moving a tag without force: %v", err)
	}
	must(log.Tag(ctx, "slot", ecs.Head(), eventstore.TagOptions{Move: true}))
	same(t, "the moved tag", must(log.Resolve(ctx, ecs.AtTag("slot"))).Tick, 5)
	for _, name := range []string{"", "12", "Head", "head-1", "first", "10m ago", "2026-01-05T10:00:00Z", " x", "a\x00"} {
		if _, err := log.Tag(ctx, name, ecs.Head(), eventstore.TagOptions{}); !errors.Is(err, ecs.ErrInvalid) {
			t.Errorf("tag %q: %v; want ErrInvalid", name, err)
		}
	}
	check(log.DeleteTag(ctx, "slot"))
	if err := log.DeleteTag(ctx, "slot"); !errors.Is(err, eventstore.ErrNotFound) {
		t.Errorf("deleting a tag twice: %v", err)
	}
}
