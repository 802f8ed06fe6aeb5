package projection_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

var (
	intoGame    = projection.ProjectOptions{Into: "game"}
	rebuildGame = projection.ProjectOptions{Into: "game", RunOptions: projection.RunOptions{Rebuild: true}}
)

func project(t *testing.T, store *eventstore.Store, options projection.ProjectOptions) projection.ProjectResult {
	t.Helper()
	result, err := projection.Project(t.Context(), store, "w", options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func keepProjecting(t *testing.T, store *eventstore.Store) {
	keepRunning(t, func(ctx context.Context) error {
		_, err := projection.Project(ctx, store, "w", projection.ProjectOptions{Into: "game", RunOptions: projection.RunOptions{Follow: true}})
		return err
	})
}

func columnsOf(table string) string {
	return `SELECT attname || ' ' || atttypid::regtype FROM pg_attribute
		WHERE attrelid = 'game."` + table + `"'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`
}

func TestProjectTypesColumnsAndKeepsHistory(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	startGame(t, store, "w").
		commit(0, `a.Unit={"x":1.10,"name":"Ann","alive":true,"bag":[1],"odd":1}`, `a.Gold=18446744073709551615`, `a.Burning={}`, `.Weather="sun"`).
		commit(3, `b.Unit={"x":"NaN","odd":"one","name":null}`, `a.Burning`, `.Weather="rain"`, `a.Path=[1,2]`).
		commit(7, `a.Gold=5`, `a.Gold=6`, `a.Burning={}`)
	if got := project(t, store, intoGame); got.Tick != 7 || len(got.Tables) != 5 || got.Tables[1] != (projection.Table{Component: "Gold", Present: "Gold", History: "Gold_history"}) {
		t.Errorf("got %+v", got)
	}
	for query, want := range map[string]string{
		columnsOf("Unit"):         "entity text; x numeric; name text; alive boolean; bag jsonb; odd jsonb",
		columnsOf("Gold_history"): "entity text; value numeric; from_tick bigint; to_tick bigint",
		columnsOf("Path"):         "entity text; value jsonb",
		columnsOf("Burning"):      "entity text",

		`TABLE game."Unit" ORDER BY 1`:            `a,1.10,Ann,t,[1],1; b,NaN,NULL,NULL,NULL,"one"`,
		`TABLE game."Gold_history" ORDER BY 3`:    "a,18446744073709551615,0,7; a,6,7,NULL",
		`TABLE game."Burning_history" ORDER BY 2`: "a,0,3; a,7,NULL",
		`TABLE game."Weather"`:                    "NULL,rain",
	} {
		expectSQL(t, store, query, want)
	}
}

// contents spells every table of a result, whatever the order of rows and columns.
func contents(t *testing.T, store *eventstore.Store, schema string, result projection.ProjectResult) (all []string) {
	t.Helper()
	for _, table := range result.Tables {
		for _, name := range []string{table.Present, table.History} {
			all = append(all, name+": "+sqlText(t, store, "SELECT to_jsonb(t.*)::text FROM "+pgx.Identifier{schema, name}.Sanitize()+" t ORDER BY 1"))
		}
	}
	return all
}

func TestProjectStepByStepEqualsARebuild(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	g := startGame(t, store, "w")
	for tick, step := range []struct {
		specs   []string
		rebuilt bool
	}{
		{[]string{`a.P={"x":1,"later":null}`, `a.S="Infinity"`, `.R=1`, `a.M={}`}, true},
		{[]string{`b.P={"y":true,"x":2,"later":3}`, `b.S=2`, `.R=2`, `a.New=1`}, false},
		{[]string{`a.P={"x":"far"}`, `a.S=true`, `.R`, `b.M={"n":1}`}, false},
		{[]string{`b.P`, `.R={"now":"nested"}`, `a.New`}, false},
		{[]string{`c.P=7`}, true}, // no longer a record
		{[]string{`c.P={"x":1}`, `a.New=2`}, false},
	} {
		g.commit(ecs.Tick(tick), step.specs...)
		stepped := project(t, store, intoGame)
		fresh := project(t, store, projection.ProjectOptions{Into: "fresh", RunOptions: rebuildGame.RunOptions})
		if got, want := contents(t, store, "game", stepped), contents(t, store, "fresh", fresh); !slices.Equal(got, want) || stepped.Rebuilt != step.rebuilt {
			t.Fatalf("at tick %d, rebuilt %v:\n got %q\nwant %q", tick, stepped.Rebuilt, got, want)
		}
	}
}

func TestProjectHistoryEqualsLoad(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").improvise(3, 40, 8)
	project(t, s.store, intoGame)
	for _, written := range s.states {
		var want []string
		state := s.load(ecs.AtTick(written.Tick), projection.Options{Selection: ecs.Selection{With: []string{"Mass"}}})
		for _, id := range state.IDs() {
			want = append(want, id+","+string(state.Value(id, "Mass")))
		}
		expectSQL(t, s.store, fmt.Sprintf(`SELECT entity, value FROM game."Mass_history"
			WHERE from_tick <= %d AND (to_tick IS NULL OR to_tick > %[1]d) ORDER BY 1`, written.Tick), strings.Join(want, "; "))
	}
}

func TestProjectKeepsNamesAsNames(t *testing.T) {
	t.Parallel()
	const schema, world = `"; drop table x; --`, `'; drop table x; --\`
	long := strings.Repeat("語", 30)
	names := []string{world, schema, `a/b`, `"`, `%s $1 */`, `<b>`, "nul\x00", "nul\ufffd", "unit\x1f", long + "1", long + "2", "P", "p", "P_history", "P_entity_idx", "_P"}
	store := newStore(t)
	sqlText(t, store, "CREATE TABLE x ()")
	g := startGame(t, store, world)
	for tick := range ecs.Tick(2) { // built, then extended
		var list []ecs.Event
		for _, name := range names {
			record := must(ecs.Encode(map[string]ecs.Tick{name: tick, "": 1, "entity": 1, "to_tick": 1, "ctid": 1, fmt.Sprint(world, tick): 1}))
			list = append(list, ecs.Event{Entity: name, Component: name, Data: record}, ecs.Event{Entity: name, Component: "Ids", Data: ecs.Value(fmt.Sprint(tick))})
		}
		list = append(list, events(`a.Wild={"text":"a\u0000b","huge":1e200000}`)...)
		if err := g.try(tick, list); err != nil {
			t.Fatal(err)
		}
		result := must(projection.Project(t.Context(), store, world, projection.ProjectOptions{Into: schema}))
		if len(result.Tables) != len(names)+2 || result.Rebuilt != (tick == 0) {
			t.Fatalf("got %+v", result)
		}
		for _, table := range result.Tables {
			if slices.Contains(names, table.Component) {
				expectSQL(t, store, "SELECT count(*) FROM "+pgx.Identifier{schema, table.History}.Sanitize(), fmt.Sprint(tick+1))
			}
			if want := strings.Repeat("語", 18) + "_"; strings.HasPrefix(table.Component, long) && (!strings.HasPrefix(table.Present, want) || len(table.Present) != 63) {
				t.Errorf("a long name became %q", table.Present)
			}
		}
	}
	in := pgx.Identifier{schema}.Sanitize() + "."
	expectSQL(t, store, `SELECT entity, "<b>", entity_bca3685f FROM `+in+`"<b>"`, "<b>,1,1")
	expectSQL(t, store, `SELECT count(*) FROM `+in+`"Ids" JOIN worldstore.events USING (entity) WHERE component = 'Ids' AND tick = value`, fmt.Sprint(len(names)))
	expectSQL(t, store, `TABLE `+in+`"Wild"`, "a,a\ufffdb,1e200000")
	expectSQL(t, store, "TABLE x", "")
}

func TestProjectKeepsAMapInOneColumn(t *testing.T) {
	t.Parallel()
	store, scores := newStore(t), map[int]int{}
	for player := range 2000 {
		scores[player] = player
	}
	startGame(t, store, "w").commit(0, ".Scores="+string(must(ecs.Encode(scores))))
	project(t, store, intoGame)
	expectSQL(t, store, `SELECT value -> '1999' FROM game."Scores"`, "1999")
}

func TestProjectLeavesOtherTablesAlone(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").add(0, 1, events(`a.Pos=1`, `a.Gold=1`, `a.Health={"hp":1}`)).write()
	sqlText(t, s.store, `CREATE SCHEMA game CREATE TABLE "Gold" (mine text DEFAULT 'kept')`)
	sqlText(t, s.store, `INSERT INTO game."Gold" DEFAULT VALUES`)
	gold := project(t, s.store, intoGame).Tables[0].Present
	sqlText(t, s.store, `ALTER TABLE game."Pos_history" RENAME TO saved`)
	sqlText(t, s.store, `CREATE VIEW rich AS TABLE game."`+gold+`"`)
	sqlText(t, s.store, `CREATE VIEW hurt AS SELECT hp FROM game."Health"`)

	s.add(1, 2, events(`a.Gold=2`)).write()
	if _, err := projection.Project(t.Context(), s.store, "w", intoGame); err == nil || !strings.Contains(err.Error(), "view hurt") {
		t.Fatalf("a view on a column that goes: %v", err)
	}
	expectSQL(t, s.store, "TABLE hurt", "1")
	sqlText(t, s.store, "DROP VIEW hurt")
	project(t, s.store, intoGame)
	expectSQL(t, s.store, `SELECT * FROM game."Gold", rich, game.saved`, "kept,a,2,a,1,0,NULL")
	expectSQL(t, s.store, `SELECT to_regclass('game."Pos"'), value, current FROM game."Position", game."Health"`, "NULL,1,1")

	startGame(t, s.store, "other").count(0, 0)
	for _, into := range []string{"game", "", "worldstore", "pg_catalog", "a\x00", strings.Repeat("x", 64)} {
		if _, err := projection.Project(t.Context(), s.store, "other", projection.ProjectOptions{Into: into}); !errors.Is(err, ecs.ErrInvalid) {
			t.Errorf("into %q: %v", into, err)
		}
	}
}

func TestProjectFollowsThroughDropsUpgradesAndRewinds(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").add(0, 1, events(`a.Pos=0`, `a.Gold=0`)).write()
	keepProjecting(t, s.store)
	waitForCheckpoint(t, s.store, "w", 0)
	sqlText(t, s.store, `DROP TABLE game."Pos", game."Pos_history"`)
	s.add(1, 1, events(`b.Pos=1`)).write()
	waitForCheckpoint(t, s.store, "w", 1)
	expectSQL(t, s.store, `TABLE game."Pos" ORDER BY 1`, "a,0; b,1")

	s.add(2, 2, events(`b.Position=2`)).write()
	waitForCheckpoint(t, s.store, "w", 2)
	expectSQL(t, s.store, `TABLE game."Position_history" ORDER BY 3`, "a,0,0,NULL; b,1,1,2; b,2,2,NULL")

	startGame(t, s.store, "w").rewind(0)
	waitForCheckpoint(t, s.store, "w", 0)
	expectSQL(t, s.store, `SELECT *, to_regclass('game."Position"') FROM game."Pos"`, "a,0,NULL")
}

func TestAnInterruptedRebuildShowsOldTablesOrNew(t *testing.T) {
	t.Parallel()
	const both = `SELECT a.value, z.value, (SELECT count(*) FROM game."A_history") FROM game."A" a, game."Z" z`
	store := newStore(t)
	g := startGame(t, store, "w").commit(0, "e.A=0", "e.Z=0")
	project(t, store, intoGame)
	g.commit(1, "e.A=1", "e.Z=1")

	// A lock stops the rebuild after it has refilled A, and before Z.
	obstacle := must(store.Pool().Begin(t.Context()))
	defer obstacle.Rollback(context.Background())
	must(obstacle.Exec(t.Context(), `LOCK game."Z" IN SHARE MODE`))
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := make(chan error, 1)
	go func() {
		_, err := projection.Project(ctx, store, "w", rebuildGame)
		ended <- err
	}()
	waitUntil(t, "the rebuild is half done", func() bool {
		return sqlText(t, store, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'`) == "1"
	})
	g.commit(2, "e.A=2", "e.Z=2")
	expectSQL(t, store, both, "0,0,1")
	interrupt()
	if err := errors.Join(<-ended, obstacle.Rollback(t.Context())); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	expectSQL(t, store, both, "0,0,1")

	report := must(store.Pool().BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead}))
	defer report.Rollback(context.Background())
	must(report.Exec(t.Context(), `TABLE game."A"`))
	project(t, store, rebuildGame)
	expectSQL(t, store, both, "2,2,3")
	var a, z, rows int
	if err := report.QueryRow(t.Context(), both).Scan(&a, &z, &rows); err != nil || a != 0 || z != 0 || rows != 1 {
		t.Errorf("a report that began before the rebuild sees %d, %d, %d, %v", a, z, rows, err)
	}
}
