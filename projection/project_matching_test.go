package projection_test

import (
	"context"
	"errors"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

func TestProjectMatchingKeepsWorldsApart(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	run := func(options projection.ProjectOptions) map[string]projection.ProjectResult {
		return must(projection.ProjectMatching(t.Context(), store, "m*", options))
	}
	one := startGame(t, store, "m1").commit(0, `a.P={"x":1,"world":"hell"}`, `.R=1`, `a.Only=1`)
	two := startGame(t, store, `m'/2`).commit(0, `a.P={"x":"far","value":true}`, `.R=2`)
	startGame(t, store, "other").commit(0, `a.P={"x":9}`)
	if got := run(intoGame); len(got) != 2 {
		t.Fatalf("got %+v", got)
	}
	expectSQL(t, store, columnsOf("P"), "world text; entity text; x jsonb; value boolean; world_486ea462 text")

	one.commit(1, `a.P={"x":2}`, `.R=3`)
	if got := run(intoGame); got["m1"].Rebuilt || got[`m'/2`].Rebuilt {
		t.Errorf("got %+v", got)
	}
	const history = `SELECT world, value, from_tick, to_tick FROM game."R_history" ORDER BY value`
	expectSQL(t, store, history, "m1,1,0,1; m'/2,2,0,NULL; m1,3,1,NULL")
	expectSQL(t, store, `SELECT world, x, to_tick FROM game."P_history" ORDER BY x`, `m'/2,"far",NULL; m1,1,1; m1,2,NULL`)

	// P stops being a record in one world, which can be projected alone.
	two.commit(1, `b.P=7`)
	must(projection.Project(t.Context(), store, `m'/2`, intoGame))
	expectSQL(t, store, `SELECT world, entity, value FROM game."P" ORDER BY value`, `m'/2,b,7; m1,a,{"x": 2}; m'/2,a,{"x": "far", "value": true}`)

	sqlText(t, store, `DROP TABLE game."R", game."R_history"`)
	run(intoGame)
	expectSQL(t, store, history, "m1,1,0,1; m'/2,2,0,NULL; m1,3,1,NULL")

	if err := two.Log().Drop(t.Context(), eventstore.DropOptions{Takeover: true}); err != nil {
		t.Fatal(err)
	}
	run(intoGame)
	expectSQL(t, store, `SELECT count(*) FROM game."R"`, "2")
	run(rebuildGame)
	expectSQL(t, store, history, "m1,1,0,1; m1,3,1,NULL")

	if _, err := projection.Project(t.Context(), store, "other", intoGame); !errors.Is(err, ecs.ErrInvalid) {
		t.Errorf("a world that does not match: %v", err)
	}
	for pattern, want := range map[string]error{"*": ecs.ErrInvalid, "none-*": eventstore.ErrNotFound} {
		if _, err := projection.ProjectMatching(t.Context(), store, pattern, intoGame); !errors.Is(err, want) {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}

func TestProjectMatchingFollowsNewWorldsAndRewinds(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	one := startGame(t, store, "m1").count(0, 1)
	keepRunning(t, func(ctx context.Context) error {
		_, err := projection.ProjectMatching(ctx, store, "m*", projection.ProjectOptions{Into: "game", RunOptions: projection.RunOptions{Follow: true}})
		return err
	})
	waitForCheckpoint(t, store, "m1", 1)
	startGame(t, store, "m2").count(5, 5)
	one.rewind(0)
	waitForCheckpoint(t, store, "m1", 0)
	waitForCheckpoint(t, store, "m2", 5)
	expectSQL(t, store, `TABLE game."N_history" ORDER BY 1`, "m1,a,0,0,NULL; m2,a,5,5,NULL")
}
