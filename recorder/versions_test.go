package recorder_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

const (
	renameHP = `
versions:
  - version: 2
    steps:
      - rename_field: {component: Health, from: hp, to: now}
`
	thenMana = renameHP + `
  - version: 3
    steps:
      - add_component: {component: Mana, value: 0, with: [Health]}
`
)

type health struct {
	Now int `json:"now"`
}

func TestANewerBuildUpgradesWithItsFirstCommit(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0, `1.Health={"hp":5}`, `1.Mod={"z":1.10}`, `2.Health={"hp":6}`))
	v2 := recorder.Config{Schema: parseSchema(renameHP)}

	rec = restart(t, store, rec, v2)
	healths := must(recorder.Track[int, health](rec, "Health"))
	if got := maps.Collect(healths.All()); !maps.Equal(got, map[int]health{1: {5}, 2: {6}}) {
		t.Errorf("resumed with %v", got)
	}
	rec = restart(t, store, rec, v2)
	if world := must(rec.Log().World(t.Context())); world.Version != 1 || world.Schema != "" {
		t.Errorf("opening alone changed the world: %+v", world)
	}

	healths = must(recorder.Track[int, health](rec, "Health"))
	check(t, healths.Sync(maps.All(map[int]health{1: {5}, 2: {7}})))
	commit(t, rec)
	commit(t, rec)
	check(t, rec.Flush(t.Context()))
	wantHistory(t, store,
		`0: 1.Health={"hp":5} 1.Mod={"z":1.10} 2.Health={"hp":6}`,
		`1 v2: 1.Health={"now":5}@worldstore:upgrade 2.Health={"now":6}@worldstore:upgrade 2.Health={"now":7}`,
		`2 v2:`)
	if got := must(rec.Log().World(t.Context())).Schema; !got.Equal(v2.Schema.Document()) {
		t.Errorf("the stored schema is %s", got)
	}
}

func TestABuildWithoutAModKeepsItsComponents(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0, `1.Health={"hp":5}`, `1.Mod={"z":1.10}`, `2.Mod={}`, `.Mod=7`))
	v2 := recorder.Config{Schema: parseSchema(renameHP)}

	rec = restart(t, store, rec, v2)
	healths := must(recorder.Track[int, health](rec, "Health"))
	check(t, healths.Sync(maps.All(map[int]health{3: {9}})))
	commit(t, rec)
	check(t, rec.Flush(t.Context()))
	_, _, err := rec.Log().Snapshot(t.Context())
	check(t, err)

	want := frame(1, `1.Mod={"z":1.10}`, `2.Mod={}`, `.Mod=7`, `3.Health={"now":9}`).Frame
	if changes := ecs.Diff(want, must(restart(t, store, rec, v2).State())); len(changes) > 0 {
		t.Errorf("after the snapshot: %s", formatChanges(changes))
	}
}

func TestTheUpgradeSurvivesARollbackOfTheFirstTick(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0, `1.Health={"hp":5}`))
	rec = restart(t, store, rec, recorder.Config{Schema: parseSchema(renameHP), MaxUnconfirmed: 4})
	commit(t, rec)
	if changes := must(rec.Rollback(0)); len(changes) != 0 {
		t.Errorf("the game was told to undo %s", formatChanges(changes))
	}
	check(t, rec.CommitSync(t.Context(), 1))
	wantHistory(t, store, `0: 1.Health={"hp":5}`, `1 v2: 1.Health={"now":5}@worldstore:upgrade`)
}

func TestVersionsInLines(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{Schema: parseSchema(thenMana)})
	upgraded := versioned(3, delta(4, `1.Mana=9`))
	upgraded.Upgraded = true
	lines := []ecs.Line{
		frame(0, `1.Health={"hp":5}`),
		versioned(2, delta(1, `2.Health={"now":1}`)),
		versioned(1, frame(2, `1.Health={"hp":8}`)),
		upgraded,
	}
	write(t, rec, lines...)

	rec = restart(t, store, rec, recorder.Config{UseStoredSchema: true})
	write(t, rec, lines...)
	write(t, rec, versioned(0, lines[1]), versioned(0, lines[2]))
	for want, line := range map[string]ecs.Line{
		"states no version":                   frame(5),
		"version 2 cannot follow version 3":   versioned(2, delta(5)),
		"version 4, newer than the schema, w": versioned(4, frame(5)),
		`rename_field`:                        versioned(1, frame(5, `1.Health={"hp":1,"now":2}`)),
	} {
		_, err := rec.Write(t.Context(), line)
		wantError(t, err, ecs.ErrInvalid, want)
	}
	write(t, rec, versioned(1, frame(5, `1.Health={"hp":8}`)))
	check(t, rec.Close(t.Context()))
	wantHistory(t, store,
		`0: 1.Health={"hp":5}`,
		`1 v2: 1.Health={"now":5}@worldstore:upgrade 2.Health={"now":1}`,
		`2 v2: 1.Health={"now":8} 2.Health=`,
		`4 v3: 1.Mana=9`,
		`5 v3: 1.Mana=0`)
}

func TestAnOlderBuildIsRefusedWithoutFencingTheNewer(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{Schema: parseSchema(thenMana)})
	check(t, rec.CommitSync(t.Context(), 0))
	for version, schema := range map[string]*upcast.Schema{"1": nil, "2": parseSchema(renameHP)} {
		_, err := recorder.Open(t.Context(), store, arena, recorder.Config{Schema: schema, Takeover: true})
		wantError(t, err, upcast.ErrTooOld, "version 3", version)
	}
	check(t, rec.CommitSync(t.Context(), 1))
}

func TestARewrittenVersionNeedsACorrection(t *testing.T) {
	store := newStore(t)
	ctx := t.Context()
	rec := open(t, store, recorder.Config{Schema: parseSchema(renameHP)})
	write(t, rec, versioned(2, frame(0)))
	fixed := parseSchema(strings.Replace(renameHP, "from: hp", "from: HP", 1))
	wantError(t, rec.SetSchema(ctx, fixed, false), upcast.ErrRewritten)
	check(t, rec.Close(ctx))
	_, err := recorder.Open(ctx, store, arena, recorder.Config{Schema: fixed})
	wantError(t, err, upcast.ErrRewritten)

	commit(t, open(t, store, recorder.Config{Schema: fixed, CorrectSchema: true, FlushInterval: 1}))
	eventually(t, "the correction is stored", func() bool { return len(commitsOf(t, store, arena)) == 2 })
	open(t, store, recorder.Config{Schema: fixed, Takeover: true})
}

func TestLaterVersionsStoredAheadAreKept(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0))
	v3 := parseSchema(thenMana)
	check(t, rec.SetSchema(t.Context(), v3, false))
	rec = restart(t, store, rec, recorder.Config{Schema: parseSchema(renameHP)})
	check(t, rec.CommitSync(t.Context(), 1))
	if world := must(rec.Log().World(t.Context())); world.Version != 2 || !world.Schema.Equal(v3.Document()) {
		t.Errorf("the world is %+v", world)
	}
}

func TestAFailingStepWritesNothing(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0, `7.Health={"hp":1,"now":2}`))
	rec = restart(t, store, rec, recorder.Config{Schema: parseSchema(renameHP)})
	_, err := recorder.Track[int, health](rec, "Health")
	wantError(t, err, ecs.ErrInvalid, "version 2", "rename_field", `"7"`, `{"hp":1,"now":2}`)
	wantError(t, rec.Commit(t.Context(), 1), ecs.ErrInvalid, "rename_field")
	check(t, rec.Close(t.Context()))
	wantHistory(t, store, `0: 7.Health={"hp":1,"now":2}`)
}
