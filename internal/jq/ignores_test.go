package jq_test

import (
	"testing"

	"github.com/worldstore/worldstore/internal/jq"
)

func TestIgnoresOnlyWhatCannotMatter(t *testing.T) {
	for want, programs := range map[bool][]string{
		true: {
			`[.entities[].Gold] | add != 100`, `.entities.ann.tick > 1 and .resources.Day <= -2`, `.entities | .tick`,
			`any(.entities[]; .Health < 0)`, `.entities as $e | $e.ann == {}`, `reduce .entities[] as $e (0; . + $e.Gold) > 1`,
			`if .a then .b else null end`, `.entities["a\(.b)"] // false`,
		},
		false: {
			`.tick > 1`, `."tick"`, `.["tick"]`, `.["ti" + "ck"]`, `.[]`, `..`, `. | .tick`, `{tick}`, `tojson`, `@text`, `"\(.tick)"`,
			`.entities[.tick | tostring]`, `.entities."\(.tick)"`, `.a[:.tick]`, `.a as $a | .tick`, `. as {tick: $t} | $t`, `(.a, .) | .tick`,
			`.a = 1 | .tick`, `.a //= 1 | .tick`, `if .a then .b end | .tick`, `any(.[]; . == 3)`, `limit(.tick; .a)`, `-.tick`,
			`reduce .a as $a (.; .tick)`, `def first(f): .tick; first(.a)`, `.a // .tick`, `[.tick]`,
		},
	} {
		for _, text := range programs {
			program, err := jq.Compile(text)
			if err != nil || program.Ignores("tick") != want {
				t.Errorf("%s: want %v (error: %v)", text, want, err)
			}
		}
	}
}
