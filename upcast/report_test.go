package upcast_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/upcast"
)

func TestAStepThatMatchesNothingWarns(t *testing.T) {
	t.Parallel()
	state := crowd(600)
	state.Set("599", "Health", `{"current":1}`)
	report, err := schemaOf(t,
		upcast.RenameField("health", "current", "now"),
		upcast.DropField("Health", "curent"),
		upcast.DefaultField("Health", "current", 5), // matches, though it changes nothing
		upcast.RenameComponent("Health", "Life"),
		upcast.JQ("Life", "."),
		upcast.AddComponent("Bag", 1, "H", "Lfie"),
		upcast.DropComponent("Velocity"),
	).DryRun(t.Context(), state, 2)
	want := []string{
		`version 2, step 1 (rename_field health.current to now) matches nothing: there is no component "health"; did you mean "Health"?`,
		`version 2, step 2 (drop_field Health.curent) matches nothing: no value has the field "curent"; did you mean "current"?`,
		`version 2, step 6 (add_component Bag = 1 with H, Lfie) matches nothing: there is no component "Lfie"; did you mean "Life"?`,
		`version 2, step 7 (drop_component Velocity) matches nothing: there is no component "Velocity"`,
	}
	if err != nil || !slices.Equal(report.Warnings, want) {
		t.Errorf("got %q, %v; want %q", report.Warnings, err, want)
	}
}

func TestAGoStepRefusesToDropASlot(t *testing.T) {
	t.Parallel()
	step := upcast.Func("slots", "Bag", func(slots [2]string) ([]string, error) { return slots[:], nil })
	_, err := schemaOf(t, step).State(t.Context(), stateOf(`{"1":{"Bag":["a","b","c"]}}`), 2)
	wantInvalid(t, err, `entity "1"`, "[2]string")
}

func TestAFailedStepOnTheWorldReportsNoChange(t *testing.T) {
	t.Parallel()
	state := stateOf(`{"1":{"Gold":5}}`)
	state.Set("", "Rate", "10")
	report, err := schemaOf(t, upcast.WorldJQ(".entities")).DryRun(t.Context(), state, 2)
	if err != nil {
		t.Fatal(err)
	}
	if step := report.Steps[0]; len(step.Failures) != 1 || step.Changed != 0 || step.Example != nil {
		t.Errorf("got %+v", step)
	}
}

func TestARenameWarnsOfWhatItMisses(t *testing.T) {
	t.Parallel()
	state := stateOf(`{"p1":{"Friend":"p2"},"p2":{"Gold":1}}`)
	for _, c := range []struct{ program, refs, want string }{
		{`"x" + .`, "Friend", ""},
		{`ltrimstr("P")`, "Friend", "every entity keeps its id"},
		{`"x" + .`, "friend", `refs name the component "friend", which nothing has; did you mean "Friend"?`},
	} {
		schema := parse(t, fmt.Sprintf("{versions: [{version: 2, steps: [rename_ids: {program: '%s'}]}], refs: {%s: [.]}}", c.program, c.refs))
		report, err := schema.DryRun(t.Context(), state, 2)
		if got := strings.Join(report.Warnings, "\n"); err != nil || !strings.HasSuffix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s, refs of %s: got %q, %v; want %q", c.program, c.refs, got, err, c.want)
		}
		if trace, err := private.StepsOf(schema).Trace(t.Context(), state, 2); err != nil || trace.Unmatched != (c.want != "") {
			t.Errorf("%s, refs of %s: Unmatched is %v, %v", c.program, c.refs, trace.Unmatched, err)
		}
	}
}
