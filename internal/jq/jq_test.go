package jq_test

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/jq"
)

func one(ctx context.Context, program string, input ecs.Value, limits jq.Limits) (ecs.Value, error) {
	p, err := jq.Compile(program)
	if err != nil {
		return "", err
	}
	return p.One(jq.WithLimits(ctx, limits), input)
}

func TestResultsKeepDigitsAndOrder(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		program     string
		input, want ecs.Value
	}{
		{`.hp += 1`, `{"z":1.10,"hp":1,"id":18446744073709551615,"n":-0,"t":5e-324,"e":1E400}`, `{"z":1.10,"hp":2,"id":18446744073709551615,"n":-0,"t":5e-324,"e":1E400}`},
		{`{y: .b, x: .a}`, `{"a":1.0,"b":[2.50]}`, `{"y":[2.50],"x":1.0}`},
		{`.moved = .o | del(.o)`, `{"o":{"z":"\u00e9","a":1},"k":0}`, `{"k":0,"moved":{"z":"\u00e9","a":1}}`},
		{`.l[1].a = 0`, `{"l":[{"a":1,"b":2},{"b":3,"a":4}]}`, `{"l":[{"a":1,"b":2},{"b":3,"a":0}]}`},
		{`{p: (.q | .a = 0)}`, `{"q":{"z":1,"a":2}}`, `{"p":{"z":1,"a":0}}`},
		{`.id + 1`, `{"id":18446744073709551615}`, `18446744073709551616`},
		{`"\(.id)/\(.f)"`, `{"id":18446744073709551615,"f":1.10}`, `"18446744073709551615/1.10"`},
		{`[nan, infinite, -infinite, 0.5 * 3, "ab" * 2, null, true]`, ``, `["NaN","Infinity","-Infinity",1.5,"abab",null,true]`},
		{`[(1,2) * (3,4)]`, ``, `[3,6,4,8]`},
		{`.`, `[[],{},[[]],[{}],"a\"]\\",false,null]`, `[[],{},[[]],[{}],"a\"]\\",false,null]`},
		{`.s + "\u0000"`, `{"s":"<"}`, `"<\u0000"`},
		{`"/w==" | @base64d`, ``, "\"\uFFFD\""},
		{`[[3,[1]],[2]] | flatten | sort | join("-")`, ``, `"1-2-3"`},
		{`setpath(["a",1]; 2)`, ``, `{"a":[null,2]}`},
		{`(.[] | select(. > 1)) |= empty | .[-1] /= 2 | .[1:] = [7] | .[3] //= 0`, `[1,2,3,1]`, `[1,7,null,0]`},
		{`(.[0], .[1].a?) += 1 | (.[1] | select(. == "x")) = 2 | pick(.[1])`, `[1,"x"]`, `[null,2]`},
		{`(.[0], .[0].a) = {}`, `[null]`, `[{"a":{}}]`},
		{`[(4,8) / (1,2), . / ",", split(","), split(",+"; null), explode]`, `"a,"`, `[4,8,2,4,["a",""],["a",""],["a",""],[97,44]]`},
		{`def now: 5; now`, ``, `5`},
		{`0 | todate`, ``, `"1970-01-01T00:00:00Z"`},
		{`.missing`, `{}`, ``},
	} {
		if got, err := one(t.Context(), c.program, c.input, jq.Limits{}); err != nil || got != c.want {
			t.Errorf("%s on %s = %s, %v; want %s", c.program, c.input, got, err, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	for program, want := range map[string]string{
		`now`:                      "clock",
		`if false then now end`:    "clock",
		`(def now: 1; now) + now`:  "not available",
		`0 | localtime`:            "time zone",
		`0 | strflocaltime("%Z")`:  "time zone",
		`env.HOME`:                 "environment",
		`"\($ENV.HOME)"`:           "environment",
		`[inputs]`:                 "other inputs",
		`import "a" as a; .`:       "files",
		`empty`:                    "no result",
		`halt`:                     "no result",
		`repeat(1)`:                "more than one",
		`1, error("late")`:         "late",
		`.a.b`:                     "expected an object",
		`.a | nosuch`:              "nosuch",
		`.a | | .b`:                "column 6",
		".a |\n  ]":                "line 2, column 3",
		" # nothing but a comment": "empty",
	} {
		_, err := one(t.Context(), program, `{"a":1}`, jq.Limits{})
		if !errors.Is(err, ecs.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an invalid-input error with %q", program, err, want)
		}
	}
}

func wantStopped(t *testing.T, program string, err error, want string) {
	t.Helper()
	if !errors.Is(err, jq.ErrLimit) || !errors.Is(err, ecs.ErrInvalid) || !strings.Contains(err.Error(), want) {
		t.Errorf("%.100s: got %v, want a limit error with %q", program, err, want)
	}
}

func TestRunawayProgramsAreStopped(t *testing.T) {
	const shared = `reduce range(100) as $i ("x" * 100000; [., .])`
	steps, memory := jq.Limits{Steps: 100_000}, jq.Limits{Steps: 1 << 60, Memory: 16 << 20}
	for _, c := range []struct {
		program string
		limits  jq.Limits
		want    string
	}{
		{`def f: f; f`, steps, "100000 steps"},
		{`try last(repeat(1)) catch 0`, steps, "100000 steps"},
		{`until(false; .)`, jq.Limits{Steps: 1 << 60, Time: 20 * time.Millisecond}, "20ms"},
		{`"x" | until(false; . + .)`, memory, "16 MiB"},
		{`[range(1e12)]`, memory, "16 MiB"},
		{`def f: 1 + f; f`, memory, "16 MiB"},
		{shared, memory, "too large"},
		{`"x" * 2e9`, memory, "too large"},
		{`{a: "x"} | .a *= 2e9`, memory, "too large"},
		{`setpath([500000000]; 1)`, memory, "too large"},
		{`.a[500000000] = 1`, memory, "too large"},
		{`5e8 as $i | .a[$i] += 1`, memory, "too large"},
		{`def far: .[5e8]; far |= 1`, memory, "too large"},
		{`.[1e7][1e7][1e7] = 1`, memory, "too large"},
		{`pick(.[5e8])`, memory, "too large"},
		{`"x" * 6e6 | split("") | length`, memory, "too large"},
		{`"x" * 6e6 | . / "x" | length`, memory, "too large"},
		{`"x" * 6e6 | explode | length`, memory, "too large"},
		{`"x" * 1e6 | reduce range(60) as $i (.; [., .]) | tojson`, memory, "too large"},
		{strings.Repeat("[", 3e6) + strings.Repeat("]", 3e6), memory, "4 MiB"},
		{strings.Repeat("[", 3e4) + strings.Repeat("]", 3e4), memory, "too deep"},
		{`reduce range(5000) as $i (0; [.])`, memory, "too deep"},
	} {
		_, err := one(t.Context(), c.program, "", c.limits)
		wantStopped(t, c.program, err, c.want)
	}
	garbage := `reduce range(200) as $i (0; . + ("x" * 1000000 | utf8bytelength))`
	if got, err := one(t.Context(), garbage, "", memory); err != nil || got != "200000000" {
		t.Errorf("a program that only makes garbage gave %s, %v", got, err)
	}
}

// Collections are counted for the whole process, so this test runs alone.
func TestTheHostsHeapIsNotCharged(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	p, err := jq.Compile(`range(8) | last(range(50000))`)
	if err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	var held [][]byte
	runtime.ReadMemStats(&before)
	for _, err := range p.All(jq.WithLimits(t.Context(), jq.Limits{Memory: 1 << 20}), "") {
		if err != nil {
			t.Fatal(err)
		}
		held = append(held, make([]byte, 4<<20))
	}
	if runtime.ReadMemStats(&after); after.NumForcedGC != before.NumForcedGC || len(held) != 8 {
		t.Errorf("%d collections were forced, for %d results", after.NumForcedGC-before.NumForcedGC, len(held))
	}
}

func TestContextCapsAndCancels(t *testing.T) {
	t.Parallel()
	if _, err := one(t.Context(), `[range(1000)]`, "", jq.Limits{Steps: 100}); !errors.Is(err, jq.ErrLimit) {
		t.Errorf("under a cap: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := one(ctx, `def f: f; f`, "", jq.Limits{Steps: 1 << 60})
	if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ecs.ErrInvalid) {
		t.Errorf("past the deadline: %v", err)
	}
}

func TestAllStreamsUntilAnError(t *testing.T) {
	t.Parallel()
	p, err := jq.Compile(`.[], error("end"), 9`)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for value, err := range p.All(t.Context(), `[1.0,null,{"b":1,"a":2}]`) {
		if err != nil {
			value = ecs.Value(err.Error())
		}
		got = append(got, string(value))
	}
	if want := []string{`1.0`, ``, `{"b":1,"a":2}`, `jq: error: end`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMatch(t *testing.T) {
	t.Parallel()
	for program, want := range map[string]bool{`.a[] == 2`: true, `.a[] == 3`: false, `.b`: false, `0`: true, `empty`: false} {
		p, err := jq.Compile(program)
		if err != nil {
			t.Fatal(err)
		}
		got := !want
		if err := p.MatchEach(t.Context(), []ecs.Value{`{"a":[1,2]}`}, func(_ int, matches bool, err error) error {
			got = matches
			return err
		}); err != nil || got != want {
			t.Errorf("%s = %v, %v; want %v", program, got, err, want)
		}
	}
}
