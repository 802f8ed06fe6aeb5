package jq

import (
	"cmp"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// Keys ends a path that names the keys of an object. No real key is likely to
// be this, a Unicode noncharacter.
const Keys = "\ufdd0"

// pathFunctions are the built-ins that give places in their input. Each has the
// number of its arguments that come before those which must give places too.
var pathFunctions = map[string]int{
	"select": 1, "getpath": 1, "error": 1, "limit": 1, "nth": 1, "skip": 1, "first": 0, "last": 0, "recurse": 2, "empty": 0,
	"values": 0, "objects": 0, "arrays": 0, "iterables": 0, "scalars": 0, "strings": 0, "numbers": 0, "finites": 0, "normals": 0,
	"while": 1, "until": 1, "repeat": 0, "debug": 1,
}

// PathFinder returns a program that lists the paths which an expression names in
// its input. The expression may end in keys[]. If it computes values where it
// should name places, the program is returned all the same, with an error.
func PathFinder(expression string) (*Program, error) {
	query, err := parse(expression)
	if err != nil {
		return nil, err
	}
	defined := map[string]bool{}
	visit(query, func(def *gojq.FuncDef) { defined[def.Name] = true })
	notPath := checkPath(query, true, defined)
	if _, err := Compile(expression); err != nil {
		return nil, err
	}
	finder, err := Compile("[path(" + query.String() + ")?]")
	return finder, cmp.Or(err, notPath)
}

// checkPath fails if q evidently gives something other than places in its input.
// Where q is the last thing to run, it turns keys[] into a step to [Keys].
func checkPath(q *gojq.Query, last bool, defined map[string]bool) error {
	if q == nil {
		return nil
	}
	if last && slices.Contains([]string{"keys", "keys[]", "keys[]?", "keys | .[]", "to_entries[].key", "to_entries[] | .key"}, headOf(q)) {
		step, err := gojq.Parse(`(objects | .["` + Keys + `"])`)
		*q = *step
		return err
	}
	switch term := q.Term; {
	case q.Op == gojq.OpPipe && len(q.Patterns) > 0:
		return checkPath(q.Right, last, defined)
	case q.Op == gojq.OpPipe, q.Op == gojq.OpComma, q.Op == gojq.OpAlt:
		return cmp.Or(checkPath(q.Left, last && q.Op != gojq.OpPipe, defined), checkPath(q.Right, last, defined))
	case term == nil:
	case term.Index != nil && term.Index.IsSlice || slices.ContainsFunc(term.SuffixList, isSlice):
		return failf("a slice names no place; list the elements, as in .[0], .[1]")
	case term.Type == gojq.TermTypeQuery:
		return checkPath(term.Query, last && !slices.ContainsFunc(term.SuffixList, descends), defined)
	case term.If != nil:
		last = last && len(term.SuffixList) == 0
		err := cmp.Or(checkPath(term.If.Then, last, defined), checkPath(term.If.Else, last, defined))
		for _, branch := range term.If.Elif {
			err = cmp.Or(err, checkPath(branch.Then, last, defined))
		}
		return err
	case term.Try != nil:
		return checkPath(term.Try.Body, last, defined)
	case term.Func != nil:
		skipped, known := pathFunctions[term.Func.Name]
		if defined[term.Func.Name] || strings.HasPrefix(term.Func.Name, "$") {
			return nil
		} else if known {
			var err error
			for _, argument := range term.Func.Args[min(skipped, len(term.Func.Args)):] {
				err = cmp.Or(err, checkPath(argument, false, defined))
			}
			return err
		}
	case term.Index != nil, term.Type == gojq.TermTypeIdentity, term.Type == gojq.TermTypeRecurse,
		term.Reduce != nil, term.Foreach != nil, term.Label != nil, term.Break != "":
		return nil
	}
	return failf("%.60q computes a value, and so names no place where an id could be rewritten; "+
		"a path is made of fields, [], select and a final keys[]", q)
}

// headOf spells q if it begins with a call.
func headOf(q *gojq.Query) string {
	if first := cmp.Or(q.Left, q); first.Term == nil || first.Term.Func == nil || len(first.Term.Func.Args) > 0 || q.Right != nil && q.Right.Term == nil {
		return ""
	}
	return q.String()
}

func isSlice(s *gojq.Suffix) bool  { return s.Index != nil && s.Index.IsSlice }
func descends(s *gojq.Suffix) bool { return !s.Optional }
