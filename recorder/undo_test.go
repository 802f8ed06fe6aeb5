package recorder_test

import (
	"fmt"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
)

func undo(to ecs.Tick, actors ...string) recorder.RestoreOptions {
	return recorder.RestoreOptions{To: ecs.AtTick(to), Actors: actors}
}

func TestSeveralActorsAreUndoneAsOne(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `1.B="stone"`, `2.B="stone"`, `3.B="stone"`)
	s.tick("mal", `1.B="air"`, `3.B="air"`)
	s.tick("eve", `2.B="air"`, `3.B="lava"`)

	opts := undo(0, "eve", "mal")
	opts.By = "mal"
	s.is(s.restore(opts).Warnings, "[]")
	s.holds(`1.B="stone"`, `2.B="stone"`, `3.B="stone"`)
	s.is(s.lastCommit().Meta, `{"restore":{"to":"0","tick":0,"by":["eve","mal"]}}`)

	s.restore(backTo(2))
	s.restore(undo(0, "eve", "eve"))
	s.is(s.lastCommit().Meta, `{"restore":{"to":"0","tick":0,"by":"eve"}}`)
	_, err := s.rec.Restore(t.Context(), undo(0, "mal", ""))
	s.refused(err, "actor")
}

func TestAnUndoIsNotSomeoneElsesChange(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `1.B="stone"`)
	s.tick("mal", `1.B="sand"`)
	s.tick("mal", `1.B="air"`)
	s.tick("eve", `1.B="lava"`, `1.B="air"`, `1.B="lava"`) // her own air is not mal's

	for _, step := range []struct {
		opts recorder.RestoreOptions
		want string
	}{
		{undo(0, "mal"), "lava"},
		{undo(0, "eve"), "air"},
		{undo(1, "mal"), "sand"},
		{undo(0, "mal"), "stone"},
		{backTo(3), "lava"}, // and it is eve's again
		{undo(0, "mal"), "lava"},
		{undo(0, "mal", "eve"), "stone"},
		{backTo(2), "air"},
		{undo(0, "mal"), "stone"},
		{undo(9, "worldstore:restore"), "air"},
	} {
		s.restore(step.opts)
		s.holds(`1.B="` + step.want + `"`)
	}
}

func TestUndoUntil(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `1.V=0`, `2.V=0`)
	s.tick("mal", `1.V=1`)
	s.tick("mal", `2.V=2`)
	s.tick("mal", `2.V=3`, `3.V=3`)

	opts := undo(0, "mal")
	opts.Until = ecs.AtTick(2)
	s.is(s.restore(opts).Skipped, "[{2 V mal 3}]")
	s.holds(`1.V=0`, `2.V=3`, `3.V=3`)
	s.is(s.lastCommit().Meta, `{"restore":{"to":"0","tick":0,"by":"mal","until":2}}`)

	opts.To = ecs.AtTick(3)
	_, err := s.rec.Restore(t.Context(), opts)
	s.refused(err, "tick 2, which is before")
	_, err = s.rec.Restore(t.Context(), recorder.RestoreOptions{To: ecs.First(), Until: ecs.AtTick(1)})
	s.refused(err, "none is named")
}

func TestATickThatCannotBeUndoneWhole(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `ann.Gold=10`, `mal.Gold=0`, `wall.HP=9`)
	s.tick("mal", `ann.Gold=9`, `mal.Ring={}`)
	s.tick("mal", `ann.Gold=2`, `mal.Gold=7`)
	s.tick("quest", `mal.Gold=8`)
	s.tick("mal", `wall.HP=0`, `ann.Gold=1`)

	plan := must(s.dryRun(recorder.Config{}).Restore(t.Context(), undo(0, "mal")))
	s.is(formatChanges(plan.Changes), "ann.Gold:1>10 mal.Ring:{}>- wall.HP:0>9")
	s.is(plan.Warnings, `[tick 2 is undone only in part: component "Gold" of entity "ann" is taken back, `+
		`but what "mal" did to component "Gold" of entity "mal" stays; --whole-ticks leaves such ticks alone]`)
	if w := plan.Warnings[0]; w.Kind != recorder.PartialTick || w.Tick != 2 || w.Actor != "mal" || w.Entity != "mal" {
		t.Errorf("the warning is %#v", w)
	}

	// Tick 2 stays, and so covers half of tick 1, which then has to stay too.
	opts := undo(0, "mal")
	opts.WholeTicks = true
	result := s.restore(opts)
	s.holds(`ann.Gold=2`, `mal.Gold=8`, `mal.Ring={}`, `wall.HP=9`)
	s.is(result.Skipped, "[{mal Gold quest 3} {mal Ring mal 1}]")
	s.is([]ecs.Tick{result.Warnings[0].Tick, result.Warnings[1].Tick}, "[2 1]")

	// A selection cuts ticks in two as well.
	opts = undo(0, "mal")
	opts.Selection.Only = []string{"Ring"}
	s.is(s.restore(opts).Warnings[0].Tick, "1")
}

func TestWarningsOfPartialTicksAreBounded(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	for i := range 26 {
		s.tick("mal", fmt.Sprint("1.A=", i), fmt.Sprint("1.B=", i))
	}
	s.tick("ann", "1.B=0")
	warnings := s.restore(undo(0, "mal")).Warnings
	s.is(warnings[20:], "[the same holds for 5 earlier ticks]")
}

func TestARestoreWarnsOfNamesThatMatchNothing(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `wall.Health=1`, `gone.Health=1`, `.Weather=1`)
	s.tick("mal", `wall.Health=2`, `gone.Health=`)

	s.is(s.restore(undo(0, "Mal", "zorro")).Warnings, `[actor "Mal" changed nothing after tick 0, up to tick 1; did you mean "mal"? `+
		`actor "zorro" changed nothing after tick 0, up to tick 1]`)
	for _, opts := range []recorder.RestoreOptions{undo(0, "mal"), backTo(0)} {
		opts.Selection = ecs.Selection{Entities: []string{"wal", "gone"}, With: []string{"health"}, Only: []string{"Health"}, Resources: []string{"Wether"}}
		s.is(s.restore(opts).Warnings, `[the entity "wal" matches nothing, then or now; did you mean "wall"? `+
			`the component "health" matches nothing, then or now; did you mean "Health"? `+
			`the resource "Wether" matches nothing, then or now; did you mean "Weather"?]`)
	}
}
