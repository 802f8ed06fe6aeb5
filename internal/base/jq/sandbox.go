package jq

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/itchyny/gojq"

	"github.com/worldstore/worldstore/ecs"
)

// forbidden lists the built-ins whose result would not follow from the input,
// with what each one reads.
var forbidden = map[string]string{
	"now":            "the clock",
	"localtime":      "the machine's time zone",
	"strflocaltime":  "the machine's time zone",
	"env":            "the environment",
	"$ENV":           "the environment",
	"input":          "other inputs",
	"inputs":         "other inputs",
	"input_filename": "files",
	"modulemeta":     "files",
}

// maxCallBytes bounds what one built-in call may build. The meter looks only
// between calls, and a few of them can fill the memory on their own.
const maxCallBytes = 256 << 20

// prelude shadows built-ins. Those that read the machine fail, in case a program
// slips past the check by defining the same name in another scope. Those that
// expand a whole value weigh it first: sharing makes a value of 2^100 parts cheap
// to build and impossible to print.
var prelude = sync.OnceValues(func() (*gojq.Query, error) {
	var text strings.Builder
	text.WriteString(`
		def now: error("now is not available");
		def localtime: error("localtime is not available");
		def strflocaltime(f): error("strflocaltime is not available");
		def _times(l; r): r as $r | l as $l | _check_repeat($l; $r) | $l * $r;
		def _setpath_unchecked(p; v): setpath(p; v);
		def setpath($p; v): _check_path($p) | _setpath_unchecked($p; v);`)
	for _, call := range strings.Fields(`tojson tostring add flatten flatten(f) join(f) format(f) sort unique
		_tohtml _touri _tocsv _totsv _tosh _tobase64`) {
		fmt.Fprintf(&text, "def _unweighed_%[1]s: %[1]s; def %[1]s: _weigh | _unweighed_%[1]s;", call)
	}
	return gojq.Parse(text.String() + ".")
})

// compileSandboxed compiles query, which it modifies, with the guards in place.
func compileSandboxed(query *gojq.Query) (*gojq.Code, error) {
	if err := checkPure(query); err != nil {
		return nil, err
	}
	guards, err := prelude()
	if err != nil {
		return nil, err
	}
	visit(query, func(q *gojq.Query) {
		if q.Op == gojq.OpMul { // also repeats a string
			call := &gojq.Func{Name: "_times", Args: []*gojq.Query{q.Left, q.Right}}
			*q = gojq.Query{FuncDefs: q.FuncDefs, Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: call}}
		}
	})
	query.FuncDefs = slices.Concat(guards.FuncDefs, query.FuncDefs)
	return gojq.Compile(query,
		gojq.WithFunction("_weigh", 0, 0, weigh),
		gojq.WithFunction("_check_repeat", 2, 2, checkRepeat),
		gojq.WithFunction("_check_path", 1, 1, checkPath))
}

func checkPure(query *gojq.Query) error {
	if len(query.Imports) > 0 {
		return errors.New("import and include are not available: a program cannot read files")
	}
	banned := maps.Clone(forbidden)
	visit(query, func(def *gojq.FuncDef) {
		delete(banned, def.Name)
		for _, arg := range def.Args {
			delete(banned, strings.TrimPrefix(arg, "$"))
		}
	})
	var err error
	visit(query, func(call *gojq.Func) {
		if what, ok := banned[call.Name]; ok && err == nil {
			err = fmt.Errorf("%s is not available: a program cannot read %s", call.Name, what)
		}
	})
	return err
}

// visit calls f on every node of type T in the syntax tree, children first.
func visit[T any](query *gojq.Query, f func(*T)) {
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Pointer:
			if v.IsNil() {
				return
			}
			walk(v.Elem())
			if node, ok := reflect.TypeAssert[*T](v); ok {
				f(node)
			}
		case reflect.Struct:
			for i := range v.NumField() {
				walk(v.Field(i))
			}
		case reflect.Slice:
			for i := range v.Len() {
				walk(v.Index(i))
			}
		}
	}
	walk(reflect.ValueOf(query))
}

var errTooLarge = fmt.Errorf("%w: it builds a value that is too large or too deep", ErrLimit)

func weigh(v any, _ []any) any {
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
		for _, element := range v {
			if budget = spend(element, budget, depth+1); budget < 0 {
				break
			}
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

// checkPath refuses an index so large that padding an array up to it fills the memory.
func checkPath(v any, args []any) any {
	path, _ := args[0].([]any)
	for _, key := range path {
		if index, _ := gojq.ToInt(key); index > maxCallBytes/16 {
			return errTooLarge
		}
	}
	return v
}
