package eventstore_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

// recordWithSnapshots takes a snapshot after each part of a history, and no others.
func recordWithSnapshots(t *testing.T, store *eventstore.Store, name string, config eventstore.WriterConfig, parts ...[]ecs.Commit) (log *eventstore.Log) {
	t.Helper()
	config.SnapshotShare = -1
	for _, part := range parts {
		log = record(t, store, name, config, part)
		tick, taken, err := log.Snapshot(t.Context())
		same(t, "the snapshot", []any{tick, taken, err}, []any{part[len(part)-1].Tick, true, nil})
	}
	return log
}

func TestEveryTickAroundASnapshot(t *testing.T) {
	set := func(entity, component string, data ecs.Value) ecs.Event {
		return ecs.Event{Entity: entity, Component: component, Data: data}
	}
	history := []ecs.Commit{
		commitWith(0), // a snapshot of nothing
		commitWith(1, set("", "Health", "1")),
		commitWith(2, set("", "Health", "2")), // of one resource
		commitWith(3, set("", "Health", ""), set("2", "Health", "3")),
		commitWith(4, set("2", "Name", "4"), set("", "Name", "4")),
		commitWith(6, set("2", "Health", ""), set("3", "Name", "6")), // after a gap, and before one
		commitWith(9, set("2", "Health", "9"), set("2", "Name", ""), set("9", "Never", "")),
	}
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		store := newStore(t)
		log := recordWithSnapshots(t, store, "w", config, history[:1], history[1:3], history[3:6])
		_, taken, err := log.Snapshot(t.Context())
		same(t, "a second snapshot of the head", []any{taken, err}, []any{false, nil})
		record(t, store, "w", config, history[6:])
		checkWorld(t, store, "w", history)
	})
}

func TestAForkNeverUsesItsParentsLaterSnapshot(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		store, history := newStore(t), goldAt(80, 90, 100)
		history[2].Events[0].Entity = "2"
		parent := recordWithSnapshots(t, store, "parent", config, history[:1], history[1:])
		must(parent.Fork(t.Context(), "fork", ecs.AtTick(90)))
		record(t, store, "fork", config, goldAt(95, 105, 110))
		checkWorld(t, store, "fork", goldAt(80, 90, 95, 105, 110))
		checkWorld(t, store, "parent", history)
	})
}

// Ways to count what the server has read. Only the first includes index entries that lead to no row.
const (
	entriesRead = "SELECT ((SELECT sum(seq_tup_read) FROM pg_stat_user_tables) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes))::bigint"
	rowsFetched = "SELECT sum(seq_tup_read + idx_tup_fetch)::bigint FROM pg_stat_user_tables"
)

// counting returns a store of one connection, so that the server's statistics
// can be brought up to date, and a function that counts the rows that a call reads.
func counting(t *testing.T, measure string) (*eventstore.Store, func(call func()) int) {
	t.Helper()
	if pgtest.OnCitus(t) {
		t.Skip("the coordinator does not count the rows that workers read")
	}
	store := connectWith(t, pgtest.New(t), eventstore.Config{}, func(c *pgxpool.Config) { c.MaxConns = 1 })
	total := func() int {
		must(store.Pool().Exec(t.Context(), "SELECT pg_stat_force_next_flush()"))
		return column[int](t, store, measure)[0]
	}
	return store, func(call func()) int {
		before := total()
		call()
		return total() - before
	}
}

// busyTicks changes the same few entities in every tick.
func busyTicks(from, to ecs.Tick, entities int) (history []ecs.Commit) {
	for tick := from; tick < to; tick++ {
		c := commitWith(tick)
		for id := range entities {
			c.Events = append(c.Events, ecs.Event{Entity: fmt.Sprint(id), Component: "Position", Data: ecs.Value(fmt.Sprint(tick))})
		}
		history = append(history, c)
	}
	return history
}

func TestTheRowsReadForAStateStayFlatAsHistoryGrows(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx := t.Context()
		store, rowsRead := counting(t, entriesRead)
		const period = 20 // ticks, which is a little more than one snapshot's worth
		config.SnapshotShare = 0.02
		scenery := busyTicks(0, 1, 2000)
		log := record(t, store, "w", config, scenery)
		worstUpTo := func(head ecs.Tick) (worst [2]int) {
			w := openWriter(t, store, "w", config)
			for commits := range slices.Chunk(busyTicks(w.World().Head+1, head+1, 4), period/2) {
				check(w.Append(ctx, entriesOf(commits...)))
			}
			check(w.Close(ctx))
			for tick := head - period + 1; tick <= head; tick += 3 {
				worst[0] = max(worst[0], rowsRead(func() { same(t, "entities", must(log.State(ctx, ecs.AtTick(tick), eventstore.Filter{})).Len(), 2000) }))
				worst[1] = max(worst[1], rowsRead(func() { same(t, "rows", count(t, store, "worldstore.state_at('w', $1)", tick), 2000) }))
			}
			return worst
		}
		young, old := worstUpTo(period), worstUpTo(100*period)
		for i, how := range []string{"Go", "SQL"} {
			if young[i] == 0 || old[i] > 2*young[i] {
				t.Errorf("%s reads %d rows for a state, and %d when the history is 100 times longer", how, young[i], old[i])
			}
		}
	})
}

func TestCompactionDoesNotReadItsBacklogAtEachStep(t *testing.T) {
	t.Parallel()
	store, rowsRead := counting(t, entriesRead)
	const ticks, entities = 40, 200
	history := busyTicks(0, ticks, entities)
	for i := range history {
		history[i].Version = 1 + i // which ends a step
	}
	log := record(t, store, "w", eventstore.WriterConfig{SnapshotShare: -1}, history)
	if read := rowsRead(func() { must(log.Compact(t.Context(), ecs.Head())) }); read < ticks*entities || read > 5*ticks*entities {
		t.Errorf("it read %d rows to pack %d", read, ticks*entities)
	}
}

func TestTheEventsViewUsesAnIndex(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	store, rowsRead := counting(t, rowsFetched)
	config := eventstore.WriterConfig{SnapshotShare: -1}
	analyze := func() {
		must(store.Pool().Exec(ctx, "ANALYZE worldstore.directory, worldstore.span, worldstore.event, worldstore.segment, worldstore.column_page"))
	}
	record(t, store, "earlier", config, busyTicks(0, 20, 200))
	analyze()
	must(record(t, store, "parent", config, busyTicks(0, 60, 200)).Fork(ctx, "fork", ecs.AtTick(39)))
	record(t, store, "fork", config, busyTicks(40, 60, 200))

	for _, statistics := range []string{"in worlds newer than the statistics", "with fresh statistics"} {
		for filter, want := range map[string]int{
			"world = 'parent' AND entity = '7'":                     60,
			"world = 'fork' AND entity = '7'":                       60,
			"world = 'parent' AND tick = 30":                        200,
			"world = 'fork' AND tick BETWEEN 39 AND 40":             400,
			"world = 'fork' AND entity = '7' AND tick >= 55":        5,
			"world = 'fork' AND entity IS NULL":                     0,
			"world = 'fork' AND entity IN ('7', '8') AND tick < 50": 100,
		} {
			rows := rowsRead(func() { same(t, filter, count(t, store, "worldstore.events WHERE "+filter), want) })
			if rows < want || rows > 2000 {
				plan := strings.Join(column[string](t, store, "EXPLAIN SELECT count(*) FROM worldstore.events WHERE "+filter), "\n")
				t.Errorf("%s, %s reads %d rows of 20,000 to find %d:\n%s", statistics, filter, rows, want, plan)
			}
		}
		analyze()
	}
}
