package eventstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/internal/testing/samples"
	"github.com/worldstore/worldstore/migrations"
)

// lines returns the rows of a query as text, in the order in which they come.
func lines(t *testing.T, store *eventstore.Store, query string) []string {
	t.Helper()
	rows, _ := store.Pool().Query(t.Context(), "SELECT q::text FROM ("+query+") q")
	found, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return found
}

func dated(history []ecs.Commit) []ecs.Commit {
	for i := range history {
		history[i].Time, history[i].Version, history[i].Kind = epoch.Add(time.Duration(i)*time.Second), 1, ecs.KindTick
	}
	return history
}

// checkSQL holds each view and function, on the world "w", to plain SQL over the table plain.
func checkSQL(t *testing.T, store *eventstore.Store, history []ecs.Commit) {
	t.Helper()
	const columns, inOrder = "tick, seq, entity, component, data, actor", " ORDER BY tick, seq"
	early, late := history[len(history)/3], history[len(history)/2]
	fill := strings.NewReplacer("EARLY_TICK", fmt.Sprint(early.Tick), "LATER_TICK", fmt.Sprint(late.Tick), "STEP", fmt.Sprint((late.Tick-early.Tick)/20+1),
		"SINCE", early.Time.Format("'"+time.RFC3339+"'"), "UNTIL", late.Time.Format("'"+time.RFC3339+"'"))
	check := func(query, plain string) {
		t.Helper()
		want := lines(t, store, fill.Replace(plain))
		if same(t, query, lines(t, store, fill.Replace(query)), want); len(want) == 0 {
			t.Fatalf("%s finds nothing, and so shows nothing", query)
		}
	}
	for from, where := range map[string]string{
		"events WHERE world = 'w'" + inOrder:                         "true",
		"events WHERE world = 'w' AND component = 'Rare7'" + inOrder: "component = 'Rare7'",
		"events_between('w', NULL, NULL)":                            "true",
		"events_between('w', EARLY_TICK, LATER_TICK)":                "tick BETWEEN EARLY_TICK AND LATER_TICK",
		"history('w', NULL)":                                         "entity IS NULL",
		`history('w', E'a\x1fb')`:                                    `entity = E'a\uFDD3b'`,
	} {
		check("SELECT "+columns+" FROM worldstore."+from, "SELECT "+columns+" FROM plain WHERE "+where+inOrder)
	}
	for arguments, where := range map[string]string{
		"from_tick => -5, to_tick => 9223372036854775807": "true",
		`E'a\x1db'`: `component = E'a\uFDD1b'`,
		"entity => '0', from_tick => EARLY_TICK, to_tick => LATER_TICK": "entity = '0' AND tick BETWEEN EARLY_TICK AND LATER_TICK",
		"entity => ''":                   "entity IS NULL",
		"'Position', actor => 'bob'":     "component = 'Position' AND actor = 'bob'",
		"since => SINCE, until => UNTIL": "time BETWEEN SINCE AND UNTIL",
	} {
		check("SELECT "+columns+", time FROM worldstore.changes('w', "+arguments+")"+inOrder, "SELECT "+columns+", time FROM plain WHERE "+where+inOrder)
	}

	const byKey = ` ORDER BY entity COLLATE "C", component COLLATE "C"`
	state := func(tick, where string) string {
		return "(SELECT * FROM (SELECT DISTINCT ON (entity, component) entity, component, data FROM plain WHERE " + where + " AND tick <= " + tick +
			" ORDER BY entity, component, tick DESC, seq DESC) latest WHERE data IS NOT NULL) state"
	}
	check("SELECT entity, component, data FROM worldstore.state_at('w', LATER_TICK)"+byKey, "SELECT * FROM "+state("LATER_TICK", "true")+byKey)
	check("SELECT entity, component, data FROM worldstore.state_at('w', EARLY_TICK, 'List')"+byKey, "SELECT * FROM "+state("EARLY_TICK", "component = 'List'")+byKey)
	check("SELECT * FROM worldstore.series('w', 'Odd', STEP, EARLY_TICK, LATER_TICK)",
		"SELECT sample, (SELECT time FROM plain WHERE tick <= sample ORDER BY tick DESC LIMIT 1), entity, data "+
			"FROM generate_series(EARLY_TICK::bigint, LATER_TICK, STEP) sample, LATERAL "+state("sample", "component = 'Odd'")+" ORDER BY sample, entity")
}

// recordPlain makes the table plain out of a world of rows, which SQL need not decode.
func recordPlain(t *testing.T, store *eventstore.Store, history []ecs.Commit) {
	t.Helper()
	w := openWriter(t, store, "rows", eventstore.WriterConfig{SnapshotShare: -1})
	check(w.Append(t.Context(), entriesOf(history...)))
	must(store.Pool().Exec(t.Context(), `CREATE TABLE plain AS SELECT e.*, c.time FROM worldstore.events e
		JOIN worldstore.commits c USING (world, tick) WHERE world = 'rows'; CREATE INDEX ON plain (component); CREATE INDEX ON plain (tick)`))
}

func TestSQLAndGoAgreeOnPagesOfBothFormats(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			ctx, store, history := t.Context(), connect(t, pgtest.Format1(t)), dated(samples.Commits(seed, 4000))
			recordPlain(t, store, history)

			// One writer records before and after the format is raised. A fork then cuts a page.
			w := openWriter(t, store, "parent", eventstore.WriterConfig{Packed: true, SnapshotShare: 0.3})
			check(w.Append(ctx, entriesOf(history[:len(history)*2/5]...)))
			same(t, "pages of format 2 before finalizing", count(t, store, "worldstore.column_page"), 0)
			must(migrations.Finalize(ctx, store.Pool()))
			cut := len(history) * 9 / 20
			check(w.Append(ctx, entriesOf(append(history[len(history)*2/5:cut:cut], gold(history[cut].Tick, 1))...)))
			must(w.Log().Fork(ctx, "w", ecs.AtTick(history[cut-1].Tick)))
			log := must(store.Log(ctx, "w"))
			check(openWriter(t, store, "w", eventstore.WriterConfig{Packed: true}).Append(ctx, entriesOf(history[cut:]...)))

			for _, oldPages := range []bool{true, false} {
				same(t, "whether there are pages of format 1", count(t, store, "worldstore.event_page") > 0, oldPages)
				checkSQL(t, store, history)
				same(t, "commits", must(collect(log.Commits(ctx, 0, history[len(history)-1].Tick))), history)
				same(t, "the state", valuesOf(must(log.State(ctx, ecs.Head(), eventstore.Filter{}))), replay(history))
				same(t, "problems", must(log.Verify(ctx, eventstore.VerifyOptions{})).Problems, nil)
				same(t, "whether compaction had work", must(log.Compact(ctx, ecs.Head())).Events > 0, oldPages)
			}
		})
	}
}

// The windows of the streaming functions end inside the first tick, and inside a segment.
func TestSQLStreamsALongRangeInOrder(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		const ticks, events = 20, 2000
		ctx, store, history := t.Context(), newStore(t), make([]ecs.Commit, ticks)
		for tick := range history {
			history[tick].Tick = ecs.Tick(tick)
			for seq := range events {
				history[tick].Events = append(history[tick].Events, ecs.Event{Entity: fmt.Sprint(seq), Component: "N", Data: ecs.Value(fmt.Sprint(tick*events + seq))})
			}
		}
		check(openWriter(t, store, "w", config).Append(ctx, entriesOf(history...)))
		same(t, "events in their place", count(t, store,
			"(SELECT data, row_number() OVER () - 1 AS n FROM worldstore.events_between('w', NULL, NULL)) e WHERE data = to_jsonb(n)"), ticks*events)
		same(t, "changes", lines(t, store, "SELECT count(*), count(DISTINCT (tick, seq)) FROM worldstore.changes('w')"), []string{"(40000,40000)"})

		for _, from := range []string{"events_between('w', NULL, NULL)", "changes('w')", "series('w', 'N', 1)"} {
			var plan string
			check(store.Pool().QueryRow(ctx, "EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM worldstore."+from+" LIMIT 10").Scan(&plan))
			same(t, "how often "+from+" reads for ten rows", lines(t, store, fmt.Sprintf(
				`SELECT jsonb_path_query($plan$%s$plan$, 'strict $.** ? (@."Function Name" starts with "read_")."Actual Loops"')`, plan)), []string{"(1)"})
		}
	})
}

func TestChangesAndSeriesClampOrRefuse(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	openWriter(t, store, "empty", eventstore.WriterConfig{})
	record(t, store, "w", eventstore.WriterConfig{Packed: true}, goldAt(10, 20, 30, 1<<63-1))
	for from, want := range map[string]string{
		"changes('empty', to_tick => 5)":                                "",
		"changes('w', 'Absent')":                                        "",
		"changes('w', from_tick => 21, to_tick => 20)":                  "",
		"changes('w', from_tick => 30)":                                 "(30,30)(9223372036854775807,9223372036854775807)",
		"changes('w', since => '-infinity', to_tick => 10)":             "(10,10)",
		"changes('w', since => '2027-01-01')":                           "",
		"changes('w', until => '2020-01-01')":                           "",
		"series('empty', 'Gold', 1)":                                    "",
		"series('w', 'Gold', 1, 20, 10)":                                "",
		"series('w', 'Gold', 8, 0, 35)":                                 "(10,10)(18,10)(26,20)(34,30)",
		"series('w', 'Gold', 9223372036854775807)":                      "(10,10)",
		"series('w', 'Gold', 1, from_tick => 9223372036854775806)":      "(9223372036854775806,30)(9223372036854775807,9223372036854775807)",
		"series('w', 'Gold', 1, to_tick => 1000) WHERE tick % 333 = 19": "(19,10)(352,30)(685,30)",
	} {
		same(t, from, strings.Join(lines(t, store, "SELECT tick, data FROM worldstore."+from), ""), want)
	}
	for from, want := range map[string]string{
		"changes('absent')": "WS404", "series('absent', 'Gold', 1)": "WS404", "state_at('absent', 1, 'Gold')": "WS404",
		"state_at('w', 9, 'Gold')": "WS422", "series('w', 'Gold', 0)": "22023", "series('w', NULL, 1)": "22023",
	} {
		same(t, from, stateOf(failure(store.Pool().Exec(t.Context(), "SELECT * FROM worldstore."+from))), want)
	}
}
