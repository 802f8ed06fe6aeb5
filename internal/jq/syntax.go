package jq

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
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

// prelude shadows the built-ins that read the machine, in case a program slips
// past checkPure by defining the same name in another scope.
const prelude = `
	def now: error("now is not available");
	def localtime: error("localtime is not available");
	def strflocaltime(f): error("strflocaltime is not available"); .`

// Programs are compiled in this process, by a compiler that recurses, so their
// size is what keeps it from overflowing the stack.
const (
	maxProgramBytes = 4 << 20
	maxProgramDepth = 20_000 // a pipeline or a list is as deep as it is long
)

func parse(text string) (*gojq.Query, error) {
	if len(text) > maxProgramBytes {
		return nil, failf("%w: it has %d bytes, over the limit of %d MiB", ErrLimit, len(text), maxProgramBytes>>20)
	}
	query, err := gojq.Parse(text)
	switch {
	case err != nil:
		return nil, syntaxError(text, err)
	case query.Term == nil && query.Left == nil:
		return nil, failf(`the jq program is empty; "." is the one that changes nothing`)
	case !visit(query, func(*gojq.Query) {}):
		return nil, failf("%w: it is too deep, with more than %d levels of brackets, pipes and commas", ErrLimit, maxProgramDepth)
	}
	return query, nil
}

func syntaxError(text string, err error) error {
	parse, ok := errors.AsType[*gojq.ParseError](err)
	if !ok {
		return failf("jq: %w", err)
	}
	before := text[:max(0, min(parse.Offset-len(parse.Token), len(text)))]
	column := len([]rune(before[strings.LastIndexByte(before, '\n')+1:])) + 1
	if !strings.Contains(strings.TrimSpace(text), "\n") {
		return failf("jq: %w at column %d of the program", err, column)
	}
	return failf("jq: %w at line %d, column %d of the program", err, strings.Count(before, "\n")+1, column)
}

// compilePure compiles query, which it modifies, unless it reads more than its input.
func compilePure(query *gojq.Query, variables []string) (*gojq.Code, error) {
	if err := checkPure(query); err != nil {
		return nil, err
	}
	definitions, options := prelude, []gojq.CompilerOption{gojq.WithVariables(variables)}
	if !inChild {
		definitions, options = guardDefinitions+prelude, append(options, guard(query)...)
	}
	shadows, err := gojq.Parse(definitions)
	if err != nil {
		return nil, err
	}
	query.FuncDefs = slices.Concat(shadows.FuncDefs, query.FuncDefs)
	return gojq.Compile(query, options...)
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

// checkReads refuses a program that evidently uses a resource which its step does not read.
func checkReads(text string, reads []string) error {
	query, err := parse(text)
	visit(query, func(term *gojq.Term) {
		if term.Func == nil || term.Func.Name != "$resources" {
			return
		}
		if len(term.SuffixList) > 0 && term.SuffixList[0].Index != nil {
			if name := term.SuffixList[0].Index.Name; name != "" && !slices.Contains(reads, name) {
				err = failf("the program uses $resources.%s, so the step needs reads: [%[1]s]", name)
			}
		}
		if len(reads) == 0 && err == nil {
			err = failf("$resources holds only what the step lists under reads, and it lists nothing")
		}
	})
	return err
}

func assigns(op gojq.Operator) bool {
	return slices.Contains([]gojq.Operator{
		gojq.OpAssign, gojq.OpModify, gojq.OpUpdateAdd, gojq.OpUpdateSub, gojq.OpUpdateMul, gojq.OpUpdateDiv, gojq.OpUpdateMod, gojq.OpUpdateAlt,
	}, op)
}

// visit calls f on every node of type T in the syntax tree, children first. It
// gives up, and reports false, where the tree is deeper than maxProgramDepth.
func visit[T any](query *gojq.Query, f func(*T)) bool {
	var walk func(v reflect.Value, depth int) bool
	walk = func(v reflect.Value, depth int) bool {
		ok := depth <= maxProgramDepth
		switch v.Kind() {
		case reflect.Pointer:
			ok = ok && (v.IsNil() || walk(v.Elem(), depth+1))
			if node, _ := reflect.TypeAssert[*T](v); ok && node != nil {
				f(node)
			}
		case reflect.Struct:
			for i := 0; ok && i < v.NumField(); i++ {
				ok = walk(v.Field(i), depth)
			}
		case reflect.Slice:
			for i := 0; ok && i < v.Len(); i++ {
				ok = walk(v.Index(i), depth)
			}
		}
		return ok
	}
	return walk(reflect.ValueOf(query), 0)
}

// Canonical returns a program without its comments and layout, so that two
// spellings of one program compare equal. It returns other text as it is.
func Canonical(text string) string {
	query, err := parse(text)
	if err != nil {
		return text
	}
	return query.String()
}
