package eventstore_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func TestAHistoryHoldsOnlyItsOwnCommits(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	commits := []ecs.Commit{gold(0, 0), gold(1, 1), gold(2, 2)}
	log := record(t, store, "w", eventstore.WriterConfig{}, commits)
	var ids []eventstore.CommitID
	for c, err := range log.Commits(ctx, 0, 2) {
		check(err)
		id := eventstore.CommitID{World: must(log.World(ctx)).ID, Tick: c.Tick, Checksum: eventstore.Checksum(c)}
		ids = append(ids, must(eventstore.ParseCommitID(id.String())))
	}
	expect := func(when string, want ...bool) {
		t.Helper()
		var got []bool
		for _, id := range ids {
			got = append(got, must(log.Holds(ctx, id)))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: holds %v, want %v", when, got, want)
		}
	}
	expect("as written", true, true, true)
	w := must(store.OpenWriter(ctx, "w", eventstore.WriterConfig{}))
	if w.Head() != ids[2] {
		t.Errorf("the writer's head is %v, want %v", w.Head(), ids[2])
	}
	check(w.Close(ctx))
	if must(log.Holds(ctx, eventstore.CommitID{World: ids[2].World, Tick: 2, Checksum: ids[1].Checksum})) {
		t.Error("holds a commit with another checksum")
	}

	must(log.Rewind(ctx, ecs.AtTick(1), eventstore.RewindOptions{KeepAs: "old"}))
	log = record(t, store, "w", eventstore.WriterConfig{}, commits[2:])
	expect("rewound and written again", true, true, false)

	must(log.Prune(ctx, ecs.AtTick(1), eventstore.PruneOptions{}))
	if _, err := log.Holds(ctx, ids[0]); !errors.Is(err, eventstore.ErrPruned) || !must(log.Holds(ctx, ids[1])) {
		t.Errorf("after a prune: got %v for the pruned tick, or the first is not held", err)
	}

	check(log.Drop(ctx, eventstore.DropOptions{}))
	log = record(t, store, "w", eventstore.WriterConfig{}, commits)
	expect("dropped and written again", false, false, false)

	for _, text := range []string{"", "5", "5@1700000000", "-1@1.1.0", "5@1.1.f x"} {
		if _, err := eventstore.ParseCommitID(text); !errors.Is(err, ecs.ErrInvalid) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestANameRemembersItsFirstWorld(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	forget := func() { must(store.Pool().Exec(ctx, "DELETE FROM worldstore.first_of_name")) }
	// The first release notes nothing, and frees a name by deleting it from the directory.
	dropAsFirstRelease := func(log *eventstore.Log) {
		must(store.Pool().Exec(ctx, "DELETE FROM worldstore.directory WHERE name = $1", log.Name()))
	}
	for name, end := range map[string]func(*eventstore.Log){
		"dropped by the first release": dropAsFirstRelease,
		"made by the first release":    func(log *eventstore.Log) { forget(); check(log.Drop(ctx, eventstore.DropOptions{})) },
		"both, and read by this one":   func(log *eventstore.Log) { forget(); must(log.FirstOfName(ctx)); dropAsFirstRelease(log) },
	} {
		log := record(t, store, name, eventstore.WriterConfig{}, []ecs.Commit{gold(0, 0)})
		first := must(log.World(ctx)).ID
		end(log)
		log = record(t, store, name, eventstore.WriterConfig{}, []ecs.Commit{gold(0, 0)})
		if got := must(log.FirstOfName(ctx)); got != first || got == must(log.World(ctx)).ID {
			t.Errorf("%s: the first is %v, want %v", name, got, first)
		}
	}
}
