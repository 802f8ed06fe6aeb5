package eventstore_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

const villagers = 6000

func villager(n int) string { return fmt.Sprintf("v%04d", n) }

// village is a first commit that fills many pages. Each villager is a child of the one with a tenth of its number.
func village() ecs.Commit {
	c := commitWith(0)
	for n := 1; n < villagers; n++ {
		c.Events = append(c.Events,
			ecs.Event{Entity: villager(n), Component: "ChildOf", Data: ecs.Value(`"` + villager(n/10) + `"`)},
			ecs.Event{Entity: villager(n), Component: "Home", Data: home(n)})
	}
	return c
}

func home(n int) ecs.Value {
	return ecs.Value(fmt.Sprintf(`{"x":%d.5,"street":"%s"}`, n, strings.Repeat("a", 60)))
}

func moveHome(tick ecs.Tick, n int) ecs.Commit {
	return commitWith(tick, ecs.Event{Entity: villager(n), Component: "Home", Data: home(int(tick))})
}

func checkNoLostPages(t *testing.T, store *eventstore.Store) {
	t.Helper()
	same(t, "shared pages", count(t, store, "worldstore.shared_page"), count(t, store, "(SELECT DISTINCT shared FROM worldstore.snapshot_page WHERE shared <> 0) named"))
}

func checkSound(t *testing.T, log *eventstore.Log, history []ecs.Commit) {
	t.Helper()
	same(t, "problems", must(log.Verify(t.Context(), eventstore.VerifyOptions{})).Problems, nil)
	same(t, "the state", valuesOf(must(log.State(t.Context(), ecs.Head(), eventstore.Filter{}))), replay(history))
}

func TestSnapshotsShareThePagesThatDidNotChange(t *testing.T) {
	t.Parallel()
	ctx, store, config := t.Context(), newStore(t), eventstore.WriterConfig{Packed: true}
	history := []ecs.Commit{village(), moveHome(1, 3000), moveHome(2, 10)}
	parent := recordWithSnapshots(t, store, "parent", config, history[:1])
	whole := count(t, store, "worldstore.shared_page")
	recordWithSnapshots(t, store, "parent", config, history[1:2])
	must(parent.Fork(ctx, "fork", ecs.Head()))
	fork := recordWithSnapshots(t, store, "fork", config, history[2:])
	same(t, "pages after two changes", []any{whole > 15, count(t, store, "worldstore.shared_page")}, []any{true, whole + 2})

	// Repairing the parent repairs the fork, whose own snapshot it never reads.
	const sharedByAll = " WHERE page IN (SELECT shared FROM worldstore.snapshot_page GROUP BY 1 HAVING count(*) = 3)"
	for _, harm := range []string{"UPDATE worldstore.shared_page SET data = data || '0'", "UPDATE worldstore.shared_page SET data_sql = '7'", "DELETE FROM worldstore.shared_page"} {
		alter(t, store, harm+sharedByAll)
		problems := must(parent.Verify(ctx, eventstore.VerifyOptions{Repair: true})).Problems
		same(t, "repaired after "+harm, len(problems) > 0 && problems[0].Repaired, true)
		checkSound(t, fork, history)
		same(t, "pages", count(t, store, "worldstore.shared_page"), whole+2)
	}

	must(parent.Compact(ctx, ecs.Head()))
	same(t, "packed pages", count(t, store, "worldstore.shared_page WHERE bits <> ''"), whole)
	same(t, "state_at", stateBySQL(t, store, "fork", 2), replay(history))
	check(parent.Drop(ctx, eventstore.DropOptions{}))
	checkSound(t, fork, history)
	must(fork.Prune(ctx, ecs.AtTick(1), eventstore.PruneOptions{}))
	checkSound(t, fork, history)
	same(t, "pages after the prune", count(t, store, "worldstore.shared_page"), whole)
	check(fork.Drop(ctx, eventstore.DropOptions{}))
	same(t, "pages after the drop", count(t, store, "worldstore.shared_page"), 0)
}

func TestAWriterThatChangesLittleSnapshotsOften(t *testing.T) {
	t.Parallel()
	store, history := newStore(t), []ecs.Commit{village()}
	recordWithSnapshots(t, store, "w", eventstore.WriterConfig{Packed: true}, history)
	whole := count(t, store, "worldstore.shared_page")
	for tick := ecs.Tick(1); tick < 1100; tick++ { // a quarter of the state's size, where half would be needed
		history = append(history, moveHome(tick, 3000))
	}
	record(t, store, "w", eventstore.WriterConfig{SnapshotShare: -1}, history[1:100]) // left for the next writer to read
	log := record(t, store, "w", eventstore.WriterConfig{}, history[100:])
	later := count(t, store, "worldstore.snapshot WHERE tick > 0")
	same(t, "snapshots and pages", []any{later > 0, count(t, store, "worldstore.shared_page")}, []any{true, whole + later})
	checkSound(t, log, history)
}

func TestASnapshotChecksItsBaseAgain(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.New(t)
	store := connect(t, url)
	wired, wire := connectTripwire(t, url)
	history := []ecs.Commit{commitWith(0, ecs.Event{Entity: "1", Component: "Name", Data: `"ann"`}), gold(1, 1), gold(2, 2)}
	for n, tripped := 1, true; tripped; n++ {
		direct := recordWithSnapshots(t, store, "w", eventstore.WriterConfig{}, history[:1])
		record(t, store, "w", eventstore.WriterConfig{}, history[1:])
		log, pruned := must(wired.Log(ctx, "w")), func() error { return nil }
		wire.arm(n, func() {
			pruned = inBackground(func() error { return failure(direct.Prune(ctx, ecs.AtTick(1), eventstore.PruneOptions{})) })
			waitUntil(t, "the base is gone, or the prune waits", func() bool {
				return count(t, store, "worldstore.snapshot WHERE tick = 0") == 0 || count(t, store, lockWaiters(t)) > 0
			})
		})
		_, taken, err := log.Snapshot(ctx)
		tripped = wire.disarm()
		same(t, fmt.Sprint("with a prune before statement ", n), []any{taken, err, pruned()}, []any{true, nil, nil})
		checkSound(t, direct, history)
		checkNoLostPages(t, store)
		check(direct.Drop(ctx, eventstore.DropOptions{}))
	}
}

func TestRangesAndTreesOfALargeWorld(t *testing.T) {
	for format, database := range map[int]func(testing.TB) string{1: pgtest.Format1, 2: pgtest.New} {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			t.Parallel()
			ctx, store, dice := t.Context(), connect(t, database(t)), rand.New(rand.NewPCG(1, 2))
			history := []ecs.Commit{village()}
			log := recordWithSnapshots(t, store, "w", eventstore.WriterConfig{Packed: true}, history)
			for tick := ecs.Tick(1); tick <= 5; tick++ {
				c, start := commitWith(tick), dice.IntN(villagers)
				for n := start; n < start+1500; n++ { // whole pages come and go
					c.Events = append(c.Events, ecs.Event{Entity: villager(n), Component: "Home", Data: []ecs.Value{"", home(-n)}[tick%2]})
				}
				for i, parent := range []ecs.Value{"", `"v0051"`, `"v\u0030512"`, `{"id":"v0005"}`, "7.0", `"v0510"`} {
					c.Events = append(c.Events, ecs.Event{Entity: villager(510 + 6*dice.IntN(3) + i), Component: "ChildOf", Data: parent})
				}
				history = append(history, c)
				if record(t, store, "w", eventstore.WriterConfig{Packed: tick%4 < 2, SnapshotShare: -1}, history[tick:]); tick%3 != 0 {
					_, _, err := log.Snapshot(ctx)
					check(err)
				}

				whole, prefix := must(log.State(ctx, ecs.Head(), eventstore.Filter{})), villager(start)[:1+tick%4]
				want := new(ecs.State)
				for id, components := range whole.All() {
					if strings.HasPrefix(id, prefix) || id == "v0007" {
						want.SetComponents(id, components)
					}
				}
				got := must(log.State(ctx, ecs.Head(), eventstore.Filter{Entities: []string{"v0007"}, Prefixes: []string{prefix, prefix + "1"}}))
				same(t, "the prefix "+prefix, valuesOf(got), valuesOf(want))

				links := must(private.LogOf(log).Descendants(ctx, ecs.Head(), []string{"v0051"}, []string{"v007"}))
				same(t, "the tree", descendantsIn(links), descendantsIn(whole))
				same(t, "only a part was read", links.Len() < villagers/3, format == 2)
			}
			checkSound(t, log, history)
			same(t, "rows of state_at", count(t, store, "worldstore.state_at('w', 5)"), len(replay(history)))
			same(t, "pages are shared", count(t, store, "worldstore.shared_page") > 0, format == 2)
		})
	}
}

// descendantsIn returns the ChildOf of all below v0051 and v007x, and of any whose parent only a schema could tell.
func descendantsIn(state *ecs.State) map[string]ecs.Value {
	for found := map[string]ecs.Value{}; ; {
		before := maps.Clone(found)
		for id := range state.All() {
			value := state.Value(id, "ChildOf")
			parent := strings.ReplaceAll(strings.Trim(string(value), `"`), `\u0030`, "0")
			if parent == "v0051" || strings.HasPrefix(parent, "v007") || strings.HasPrefix(parent, "{") || before[parent] != "" {
				found[id] = value
			}
		}
		if len(found) == len(before) {
			return found
		}
	}
}
