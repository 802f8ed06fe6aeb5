package eventstore_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

// harm is SQL that damages a world, with MINE for the condition that chooses the
// world's rows, and the first problem that verify should then report.
type harm struct {
	sql     string
	tick    ecs.Tick
	message string
}

func (h harm) do(t *testing.T, store *eventstore.Store, world string) {
	t.Helper()
	alter(t, store, strings.ReplaceAll(h.sql, "MINE", "family = (SELECT family FROM worldstore.directory WHERE name = '"+world+"')"))
}

func (h harm) isReported(t *testing.T, problems []eventstore.Problem) {
	t.Helper()
	if len(problems) == 0 || problems[0].Tick != h.tick || !strings.Contains(problems[0].Message, h.message) {
		t.Fatalf("after %s\ngot %+v; want %q at tick %d", h.sql, problems, h.message, h.tick)
	}
}

// copyOf is SQL that adds an edited copy of some rows.
func copyOf(table, where, set string) string {
	return fmt.Sprintf("CREATE TEMPORARY TABLE twin ON COMMIT DROP AS SELECT * FROM worldstore.%[1]s WHERE MINE AND %s; "+
		"UPDATE twin SET %s; INSERT INTO worldstore.%[1]s SELECT * FROM twin", table, where, set)
}

func transfers(ticks ...ecs.Tick) (history []ecs.Commit) {
	for _, tick := range ticks {
		history = append(history, transfer(tick))
	}
	return history
}

func TestVerifyNamesTheTickAndALoadFailsOnADamagedLog(t *testing.T) {
	commits := []harm{
		{"DELETE FROM worldstore.commit WHERE MINE AND tick = 10", 10, "commit is missing"},
		{"DELETE FROM worldstore.commit WHERE MINE AND tick = 30", 30, "commit is missing"},
		{"DELETE FROM worldstore.commit WHERE MINE AND tick = 60", 60, "commit is missing"},
		{"UPDATE worldstore.commit SET events = 2000000000 WHERE MINE AND tick = 30", 30, "altered"},
		{copyOf("commit", "tick = 30", "tick = 35, previous = 30"), 35, "not part of the chain"},
	}
	layouts := map[bool][]harm{
		false: {
			{"DELETE FROM worldstore.event WHERE MINE AND tick = 30 AND seq = 1", 30, "event 1 is missing"},
			{"DELETE FROM worldstore.event WHERE MINE AND tick = 30; DELETE FROM worldstore.commit WHERE MINE AND tick = 30", 30, "commit is missing"},
			{"UPDATE worldstore.event SET data = '7' WHERE MINE AND tick = 30 AND seq = 1", 30, "altered"},
			{"UPDATE worldstore.event SET actor = 'ann' WHERE MINE AND tick = 30", 30, "altered"},
			{"UPDATE worldstore.event SET seq = 1 - seq WHERE MINE AND tick = 30", 30, "altered"},
			{"UPDATE worldstore.event SET version = 2 WHERE MINE AND tick = 30", 30, "version 2"},
			{copyOf("event", "tick = 30 AND seq = 1", "seq = 1"), 30, "extra event"},
			{copyOf("event", "tick = 30 AND seq = 1", "seq = 2"), 30, "extra event"},
			{copyOf("event", "tick = 30", "tick = 35"), 35, "no commit"},
		},
		true: {
			{"DELETE FROM worldstore.column_page WHERE MINE AND to_tick = 40", 30, "page is missing"},
			{"DELETE FROM worldstore.segment WHERE MINE AND to_tick = 40", 40, "no segment"},
			{"DELETE FROM worldstore.segment WHERE MINE AND to_tick = 60", 50, "missing"},
			{"UPDATE worldstore.column_page SET components = 'Mold' WHERE MINE AND to_tick = 40", 30, "checksum"},
			{"UPDATE worldstore.column_page SET first_entity = 'z' WHERE MINE AND to_tick = 40", 30, "checksum"},
			{"UPDATE worldstore.column_page SET last_entity = '' WHERE MINE AND to_tick = 40", 30, "checksum"},
			{"UPDATE worldstore.column_page SET actors = 'eve' WHERE MINE AND to_tick = 40", 30, "checksum"},
			{"UPDATE worldstore.column_page SET from_tick = 35 WHERE MINE AND to_tick = 40", 30, "checksum"},
			{"UPDATE worldstore.column_page SET bits = ~bits WHERE MINE AND to_tick = 40", 30, "checksum"},
			{"UPDATE worldstore.column_page SET version = 2 WHERE MINE AND to_tick = 40", 30, "version 2"},
			{"UPDATE worldstore.segment SET version = 2 WHERE MINE AND to_tick = 40", 30, "version 2"},
			{"UPDATE worldstore.segment SET from_tick = 29 WHERE MINE AND to_tick = 40", 29, "checksum"},
			{copyOf("column_page", "to_tick = 40", "page = 1"), 30, "checksum"},
		},
	}
	// Go does not read these, so a load is right in spite of them.
	harmless := map[bool][]harm{
		false: {
			{copyOf("event", "tick = 30", "tick = 5"), 5, "outside"},
			{copyOf("event", "tick = 30", "tick = 70"), 70, "outside"},
			{copyOf("commit", "tick = 60", "tick = 70, previous = 60"), 70, "outside"},
			{"UPDATE worldstore.event SET data_sql = '7' WHERE MINE AND tick = 30", 30, "SQL reads"},
			{"UPDATE worldstore.commit SET meta_sql = '7' WHERE MINE AND tick = 30", 30, "SQL reads"},
			{"UPDATE worldstore.commit SET max_time = now() WHERE MINE AND tick = 30", 30, "running totals"},
		},
		true: {
			{"UPDATE worldstore.column_page SET shapes_sql = '' WHERE MINE AND to_tick = 40", 30, "SQL reads"},
			{copyOf("column_page", "to_tick = 60", "to_tick = 80") + "; DROP TABLE twin; " + copyOf("segment", "to_tick = 60", "from_tick = 70, to_tick = 80"), 70, "outside"},
			{"INSERT INTO worldstore.event (family, world, tick, seq, version, component) SELECT family, world, 30, 2, 1, 'Gold' FROM worldstore.world WHERE MINE", 30, "extra event"},
		},
	}
	history := transfers(10, 20, 30, 40, 50, 60)
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store := t.Context(), newStore(t)
		fatal := slices.Concat(commits, layouts[config.Packed])
		for i, h := range slices.Concat(fatal, harmless[config.Packed]) {
			w := openWriter(t, store, fmt.Sprint(i), config)
			for pair := range slices.Chunk(history, 2) {
				check(w.Append(ctx, entriesOf(pair...)))
			}
			check(w.Close(ctx))
			log := w.Log()
			h.do(t, store, log.Name())
			h.isReported(t, must(log.Verify(ctx, eventstore.VerifyOptions{Repair: true})).Problems)
			if i < len(fatal) {
				fails(t, failure(log.State(ctx, ecs.Head(), eventstore.Filter{})), eventstore.ErrCorrupt, "at tick")
				fails(t, failure(collect(log.Commits(ctx, 0, 99))), eventstore.ErrCorrupt)
				// Nothing may make the damage permanent, or hide it.
				fails(t, failure(log.Prune(ctx, ecs.Head(), eventstore.PruneOptions{})), eventstore.ErrCorrupt)
				_, _ = log.Compact(ctx, ecs.Head())
				fails(t, failure(log.State(ctx, ecs.Head(), eventstore.Filter{})), eventstore.ErrCorrupt)
			} else {
				same(t, "the state", valuesOf(must(log.State(ctx, ecs.Head(), eventstore.Filter{}))), replay(history))
			}
			check(log.Drop(ctx, eventstore.DropOptions{}))
			for _, table := range []string{"commit", "event", "segment", "column_page"} {
				same(t, "rows of a dropped world in "+table, count(t, store, "worldstore."+table), 0)
			}
		}
	})
}

func TestAnAlteredCommitIsFoundAndNeverBecomesABase(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store := t.Context(), newStore(t)
		for i, set := range []string{"time = (time AT TIME ZONE 'UTC' + '1 microsecond') AT TIME ZONE 'UTC'", "inputs = '1'", "meta = '1'", "kind = 'merge'"} {
			log := recordWithSnapshots(t, store, fmt.Sprint(i), config, transfers(10, 20))
			h := harm{"UPDATE worldstore.commit SET " + set + " WHERE MINE AND tick = 20", 20, "altered"}
			h.do(t, store, log.Name())
			fails(t, failure(collect(log.Commits(ctx, 0, 99))), eventstore.ErrCorrupt, "tick 20")
			fails(t, failure(log.Prune(ctx, ecs.Head(), eventstore.PruneOptions{})), eventstore.ErrCorrupt, "tick 20")
			h.isReported(t, must(log.Verify(ctx, eventstore.VerifyOptions{})).Problems)
		}
	})
}

func TestAForkThatHasLostItsAncestryFailsToLoad(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	must(record(t, store, "parent", eventstore.WriterConfig{}, transfers(1, 2)).Fork(ctx, "fork", ecs.Head()))
	fork := record(t, store, "fork", eventstore.WriterConfig{}, goldAt(3))
	alter(t, store, "DELETE FROM worldstore.span WHERE to_tick = 2")
	fails(t, failure(fork.State(ctx, ecs.Head(), eventstore.Filter{})), eventstore.ErrCorrupt, "tick 1")
	fails(t, failure(collect(fork.Commits(ctx, 1, 2))), eventstore.ErrCorrupt)
	harm{tick: 1, message: "missing"}.isReported(t, must(fork.Verify(ctx, eventstore.VerifyOptions{})).Problems)
	check(fork.Drop(ctx, eventstore.DropOptions{}))
}

func TestADamagedSnapshotIsPassedOverAndRepaired(t *testing.T) {
	history := transfers(10, 20, 30, 40, 50)
	history[2].Events[0].Component = "Health"
	seen := []harm{
		{"DELETE FROM worldstore.snapshot_page WHERE MINE AND tick = 40 AND part = 2", 40, "page is missing"},
		{"UPDATE worldstore.snapshot_page SET data = '7' WHERE MINE AND tick = 40 AND part = 2", 40, "checksum"},
		{"UPDATE worldstore.snapshot SET components = 'Gold' WHERE MINE AND tick = 40", 40, "checksum"},
		{copyOf("snapshot_page", "tick = 40 AND part = 2", "from_entity = '5'"), 40, "checksum"},
		{copyOf("snapshot", "tick = 20", "tick = 45"), 45, "no commit"},
	}
	unseen := []harm{
		{"UPDATE worldstore.snapshot_page SET data_sql = '7' WHERE MINE AND tick = 40 AND part = 2", 40, "SQL reads"},
		{copyOf("snapshot_page", "tick = 40 AND part = 2", "part = 3"), 40, "extra page"},
	}
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx := t.Context()
		var warnings bytes.Buffer
		store := connectWith(t, pgtest.New(t), eventstore.Config{Logger: slog.New(slog.NewTextHandler(&warnings, nil))}, func(*pgxpool.Config) {})
		recordWithSnapshots(t, store, "w", config, history[:2], history[2:4])
		log := record(t, store, "w", config, history[4:])
		for i, h := range slices.Concat(seen, unseen) {
			h.do(t, store, "w")
			for _, filter := range []eventstore.Filter{{}, {Entities: []string{"1", "2", "6"}}} {
				warnings.Reset()
				same(t, "the state", valuesOf(must(log.State(ctx, ecs.Head(), filter))), replay(history))
				same(t, "warned after "+h.sql, strings.Contains(warnings.String(), fmt.Sprint("world=w tick=", h.tick)), i < len(seen))
			}
			if i == 0 {
				same(t, "state_at without a page", stateBySQL(t, store, "w", 50), replay(history))
			}
			for _, repair := range []bool{false, true} {
				problems := must(log.Verify(ctx, eventstore.VerifyOptions{Repair: repair})).Problems
				h.isReported(t, problems)
				same(t, "repaired after "+h.sql, []any{len(problems), problems[0].Repaired}, []any{1, repair})
			}
			same(t, "after the repair", must(log.Verify(ctx, eventstore.VerifyOptions{})), eventstore.VerifyReport{Commits: 5, Events: 10, Snapshots: 2})
		}
		warnings.Reset()
		checkWorld(t, store, "w", history)
		same(t, "warnings", warnings.String(), "")
	})
}

func TestASoundSnapshotOfAnotherStateIsFound(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), connect(t, pgtest.Format1(t))
	log := recordWithSnapshots(t, store, "w", eventstore.WriterConfig{}, []ecs.Commit{gold(0, 1)})
	recordWithSnapshots(t, store, "other", eventstore.WriterConfig{}, []ecs.Commit{gold(0, 2)})
	h := harm{
		"WITH other AS MATERIALIZED (SELECT data, checksum FROM worldstore.snapshot_page WHERE data = '2') " +
			"UPDATE worldstore.snapshot_page SET data = other.data, checksum = other.checksum FROM other WHERE MINE", 0, `"Gold" of entity "1"`,
	}
	h.do(t, store, "w")
	h.isReported(t, must(log.Verify(ctx, eventstore.VerifyOptions{Repair: true})).Problems)
	checkWorld(t, store, "w", []ecs.Commit{gold(0, 1)})
}

func TestASnapshotIsNotRebuiltFromADamagedLog(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	log := recordWithSnapshots(t, store, "w", eventstore.WriterConfig{}, transfers(1, 2))
	alter(t, store, "DELETE FROM worldstore.event WHERE tick = 2; DELETE FROM worldstore.snapshot_page")
	problems := must(log.Verify(t.Context(), eventstore.VerifyOptions{Repair: true})).Problems
	same(t, "problems", problems, []eventstore.Problem{
		{Tick: 2, Message: "event 0 is missing"}, {Tick: 2, Message: "the snapshot is damaged: a page is missing"},
	})
}
