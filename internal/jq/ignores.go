package jq

import (
	"slices"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"
)

// Ignores reports whether the program's results evidently do not depend on one
// member of the object that it is given. Where that is not plain, it says false.
func (p *Program) Ignores(member string) bool {
	query, err := gojq.Parse(p.text)
	return err == nil && ignored(member).byQuery(query)
}

// ignored is a member's name. Its methods report whether a part of a program that is given
// the whole object neither reads that member nor passes the object on.
type ignored string

// generatorFunctions give their own input only to so many leading arguments.
var generatorFunctions = map[string]int{"any/2": 1, "all/2": 1, "add/1": 1, "first/1": 1, "last/1": 1, "isempty/1": 1, "limit/2": 2}

func (member ignored) byQuery(queries ...*gojq.Query) bool {
	return !slices.ContainsFunc(queries, func(q *gojq.Query) bool {
		switch {
		case q == nil:
			return false
		case len(q.FuncDefs) > 0:
			return true
		case q.Term != nil:
			return !member.byTerm(q.Term)
		case q.Op == gojq.OpPipe && len(q.Patterns) == 0:
			return !member.byQuery(q.Left)
		}
		return assigns(q.Op) || !member.byQuery(q.Left, q.Right) // an assignment gives its whole input
	})
}

func (member ignored) byTerm(term *gojq.Term) bool {
	for _, suffix := range term.SuffixList {
		if index := suffix.Index; index != nil && (!member.byQuery(index.Start, index.End) || !member.byString(index.Str)) {
			return false
		}
	}
	switch term.Type {
	case gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
		return true
	case gojq.TermTypeIndex:
		return term.Index.Name != "" && term.Index.Name != string(member)
	case gojq.TermTypeString:
		return member.byString(term.Str)
	case gojq.TermTypeQuery:
		return member.byQuery(term.Query)
	case gojq.TermTypeArray:
		return member.byQuery(term.Array.Query)
	case gojq.TermTypeObject:
		return len(term.Object.KeyVals) == 0
	case gojq.TermTypeUnary:
		return member.byTerm(term.Unary.Term)
	case gojq.TermTypeReduce:
		return member.byQuery(term.Reduce.Query, term.Reduce.Start)
	case gojq.TermTypeIf:
		return term.If.Else != nil && len(term.If.Elif) == 0 && member.byQuery(term.If.Cond, term.If.Then, term.If.Else)
	case gojq.TermTypeFunc:
		leading, known := generatorFunctions[term.Func.Name+"/"+strconv.Itoa(len(term.Func.Args))]
		return strings.HasPrefix(term.Func.Name, "$") || known && member.byQuery(term.Func.Args[:leading]...)
	}
	return false
}

func (member ignored) byString(s *gojq.String) bool { return s == nil || member.byQuery(s.Queries...) }
