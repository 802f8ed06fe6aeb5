package jq

import (
	"fmt"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/worldstore/worldstore/ecs"
)

// The meter looks only between instructions, and a game cannot start child processes. So where a
// program shares its host's memory, the built-ins that can fill it in one call check their input first.
const maxCallBytes = 256 << 20

var errTooLarge = fmt.Errorf("%w: it builds a value that is too large or too deep", ErrLimit)

// guardDefinitions shadow those built-ins. The ones that expand a whole value weigh it,
// since sharing makes a value of 2^100 parts cheap to build and impossible to print.
var guardDefinitions = func() string {
	var text strings.Builder
	text.WriteString(`
		def _times(l; r): r as $r | l as $l | _check_repeat($l; $r) | $l * $r;
		def _update_times(l; r): r as $r | l |= (_check_repeat(.; $r) | . * $r);
		def _divide(l; r): r as $r | l as $l | _check_split($l; $r) | $l / $r;
		def _update_divide(l; r): r as $r | l |= (_check_split(.; $r) | . / $r);
		def _unchecked_split(s): split(s); def split($s): _check_split(.; $s) | _unchecked_split($s);
		def _unchecked_explode: explode; def explode: _check_split(.; "") | _unchecked_explode;
		def _places(l): path(l) as $p | _check_indexes($p) | getpath($p);
		def _unchecked_pick(l): pick(l); def pick(l): _unchecked_pick(_places(l));
		def _unchecked_setpath(p; v): setpath(p; v);
		def setpath($p; v): _check_indexes($p) | _unchecked_setpath($p; v);`)
	for call := range strings.FieldsSeq(`tojson tostring add flatten flatten(f) join(f) format(f) sort unique
		_tohtml _touri _tocsv _totsv _tosh _tobase64`) {
		fmt.Fprintf(&text, "def _unchecked_%[1]s: %[1]s; def %[1]s: _check_size | _unchecked_%[1]s;", call)
	}
	return text.String()
}()

// guardedOperators may repeat or split a string.
var guardedOperators = map[gojq.Operator]string{
	gojq.OpMul: "_times", gojq.OpUpdateMul: "_update_times", gojq.OpDiv: "_divide", gojq.OpUpdateDiv: "_update_divide",
}

// guard has the operators in query call the guardDefinitions, and returns the functions that those need.
func guard(query *gojq.Query) []gojq.CompilerOption {
	call := func(name string, args ...*gojq.Query) *gojq.Term {
		return &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: name, Args: args}}
	}
	visit(query, func(q *gojq.Query) {
		if assigns(q.Op) && mayIndex(q.Left) {
			q.Left = &gojq.Query{Term: call("_places", q.Left)}
		}
		if name := guardedOperators[q.Op]; name != "" {
			*q = gojq.Query{FuncDefs: q.FuncDefs, Term: call(name, q.Left, q.Right)}
		}
	})
	return []gojq.CompilerOption{
		gojq.WithFunction("_check_size", 0, 0, checkSize),
		gojq.WithFunction("_check_repeat", 2, 2, checkRepeat),
		gojq.WithFunction("_check_split", 2, 2, checkSplit),
		gojq.WithFunction("_check_indexes", 1, 1, checkIndexes),
	}
}

// mayIndex reports whether a path has more to it than fields and [].
func mayIndex(path *gojq.Query) (may bool) {
	visit(path, func(*gojq.Func) { may = true })
	visit(path, func(index *gojq.Index) { may = may || index.Start != nil })
	return may
}

func checkSize(v any, _ []any) any {
	if spend(v, maxCallBytes, 0) < 0 {
		return errTooLarge
	}
	return v
}

// spend subtracts the rough size of v from budget, and gives up once it is negative.
func spend(v any, budget, depth int) int {
	if depth > 4*ecs.MaxDepth {
		return -1
	}
	budget -= 8
	switch v := v.(type) {
	case string:
		budget -= len(v)
	case []any:
		for i := 0; i < len(v) && budget >= 0; i++ {
			budget = spend(v[i], budget, depth+1)
		}
	case map[string]any:
		for key, member := range v {
			if budget = spend(member, budget-len(key), depth+1); budget < 0 {
				break
			}
		}
	}
	return budget
}

func checkRepeat(v any, operands []any) any {
	for i, operand := range operands {
		if text, ok := operand.(string); ok {
			if times, _ := gojq.ToFloat64(operands[1-i]); times*float64(len(text)) > maxCallBytes {
				return errTooLarge
			}
		}
	}
	return v
}

// checkSplit refuses a split into very many pieces, each of which costs far more than its text.
func checkSplit(v any, operands []any) any {
	const pieceBytes = 48
	text, _ := operands[0].(string)
	if separator, ok := operands[1].(string); ok && strings.Count(text, separator) > maxCallBytes/pieceBytes {
		return errTooLarge
	}
	return v
}

// checkIndexes refuses indexes so large that padding arrays up to them fills the memory.
func checkIndexes(v any, args []any) any {
	path, _ := args[0].([]any)
	room := maxCallBytes / 16
	for _, key := range path {
		index, _ := gojq.ToInt(key)
		if room -= max(index, 0); room < 0 {
			return errTooLarge
		}
	}
	return v
}
