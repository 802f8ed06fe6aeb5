package jq_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/jq"
)

// doubled is a value of 2^60 parts, which costs nothing to build as they are shared.
const doubled = `reduce range(60) as $i ([1]; [.,.])`

func TestAChildIsStoppedInsideABuiltIn(t *testing.T) {
	jq.IsolateFor(t)
	memory, brief := jq.Limits{Memory: 32 << 20}, jq.Limits{Time: 50 * time.Millisecond}
	for _, c := range []struct {
		program string
		limits  jq.Limits
		want    string
	}{
		{`.a[500000000]=1`, memory, "memory"},
		{`("x"*1e8)|split("")`, memory, "32 MiB"},
		{`"x" * 2e9`, memory, "32 MiB"},
		{doubled + ` | tojson`, memory, "32 MiB"},
		{doubled + ` | flatten`, memory, "32 MiB"},
		{doubled + ` | . == .`, brief, "50ms"},
		{doubled + ` | contains(.)`, brief, "50ms"},
		{`def f: f; f`, jq.Limits{Steps: 1000}, "3000 steps"},
	} {
		_, err := one(t.Context(), c.program, "{}", c.limits)
		wantStopped(t, c.program, err, c.want)
	}
	garbage := `reduce range(200) as $i (0; . + ("x" * 500000 | utf8bytelength))`
	if got, err := one(t.Context(), garbage, "", memory); err != nil || got != "100000000" {
		t.Errorf("a program that only makes garbage gave %s, %v", got, err)
	}
}

func TestAChildAnswersAsThisProcessDoes(t *testing.T) {
	var inputs []ecs.Value
	for i := range 3000 {
		inputs = append(inputs, ecs.Value(fmt.Sprintf(`{"z":1.10,"n":%d}`, i)), `"text"`, "")
	}
	p, err := jq.Compile(`.n += 1 # ` + strings.Repeat("long ", 8000))
	if err != nil {
		t.Fatal(err)
	}
	transcript := func() string {
		var lines strings.Builder
		if err := p.OneOfEach(t.Context(), inputs, jq.Variables{}, func(i int, result ecs.Value, err error) error {
			fmt.Fprintln(&lines, i, result, err, errors.Is(err, ecs.ErrInvalid))
			return nil
		}); err != nil {
			t.Fatal(err)
		}
		return lines.String()
	}
	want := transcript()
	jq.IsolateFor(t)
	if transcript() != want || !strings.Contains(want, `8997 {"z":1.10,"n":3000} <nil>`) {
		t.Error("the results differ")
	}
	if jq.KillIdleChildren() == 0 || transcript() != want {
		t.Error("a child that was killed while idle is not replaced")
	}
	if _, err := jq.Compile(strings.Repeat(" ", 40000) + `.a | | .b`); err == nil || !strings.Contains(err.Error(), "column 40006") {
		t.Errorf("a long program with a mistake: %v", err)
	}
}

func TestALimitNamesItsInput(t *testing.T) {
	jq.IsolateFor(t)
	p, err := jq.Compile(`"x" * . | length`)
	if err != nil {
		t.Fatal(err)
	}
	last := -1
	ctx := jq.WithLimits(t.Context(), jq.Limits{Memory: 32 << 20})
	err = p.OneOfEach(ctx, []ecs.Value{"1", "2", "2e9", "3"}, jq.Variables{}, func(i int, _ ecs.Value, _ error) error {
		last = i
		return nil
	})
	if wantStopped(t, "the third input", err, "32 MiB"); last != 2 {
		t.Errorf("input %d was blamed", last)
	}
}

func TestAChildEndsWithItsContextOrAShutdown(t *testing.T) {
	jq.IsolateFor(t)
	timed, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	for ctx, want := range map[context.Context]error{timed: context.DeadlineExceeded, jq.WithShutdown(t.Context(), timed): context.Canceled} {
		if _, err := one(ctx, doubled+` | . == .`, "", jq.Limits{Time: time.Hour}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

// The system closes the pipe however the parent ends.
func TestABusyChildEndsWhenItsInputCloses(t *testing.T) {
	cmd, input, err := jq.StartBusyChild(doubled + ` | . == .`)
	if err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	if err := errors.Join(input.Close(), cmd.Wait()); err != nil {
		t.Error(err)
	}
}

func BenchmarkMatchEach(b *testing.B) {
	inputs := make([]ecs.Value, 1024)
	for i := range inputs {
		inputs[i] = ecs.Value(fmt.Sprintf(`{"Health":{"hp":%d,"max":100},"Position":{"x":1.5,"y":2.5},"Team":"red"}`, i))
	}
	p, err := jq.Compile(`.Health.hp < 50`)
	if err != nil {
		b.Fatal(err)
	}
	for _, where := range []string{"here", "child"} {
		b.Run(where, func(b *testing.B) {
			if where == "child" {
				jq.IsolateFor(b)
			}
			for b.Loop() {
				if err := p.MatchEach(b.Context(), inputs, func(_ int, _ bool, err error) error { return err }); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
