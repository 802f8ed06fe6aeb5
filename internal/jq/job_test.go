package jq_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/jq"
)

func TestMatchEditedHereAndInAChild(t *testing.T) {
	var steps [][]jq.Edit
	for i := range 40 {
		steps = append(steps, []jq.Edit{
			{Path: []string{"n"}, Value: ecs.Value(fmt.Sprint(i))},
			{Path: []string{"seen", fmt.Sprint(i)}, Value: "{}"},
			{Path: []string{"seen", fmt.Sprint(i - 30)}},
			{Path: []string{"absent", "x"}},
		})
	}
	check := func() {
		// The range takes a child several turns.
		for text, want := range map[string]string{
			`last(range(5e4)) and .seen["0"] == null and .kept and (has("absent") | not)`: "30 misses, true",
			`.n == 7 and error("no")`:     "7 misses, false, jq: error: no",
			`.n == 9 and last(repeat(1))`: "9 misses, false, the jq program was stopped",
			`(.seen | length) > 30`:       "40 misses, false",
		} {
			program, err := jq.Compile(text)
			if err != nil {
				t.Fatal(err)
			}
			misses, matched := 0, false
			ctx := jq.WithLimits(t.Context(), jq.Limits{Steps: 1e6})
			err = program.MatchEdited(ctx, `{"kept":1}`, steps, func(step int, matches bool, err error) error {
				if step != misses && !errors.Is(err, jq.ErrLimit) || matched {
					t.Errorf("%s: step %d came after %d misses", text, step, misses)
				}
				if misses, matched = step, matches; !matches && err == nil {
					misses++
				}
				return err
			})
			got := fmt.Sprintf("%d misses, %v, %v", misses, matched, err)
			if !strings.HasPrefix(got, want) || errors.Is(err, ecs.ErrInvalid) != strings.Contains(want, "jq") {
				t.Errorf("%s: got %s, want %s", text, got, want)
			}
		}
	}
	check()
	jq.IsolateFor(t)
	check()
}
