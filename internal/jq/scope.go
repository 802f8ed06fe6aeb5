package jq

import (
	"slices"

	"github.com/itchyny/gojq"

	"github.com/worldstore/worldstore/ecs"
)

// scope holds the variables of a schema step. A nil scope has none.
type scope struct {
	Resources ecs.Value
	IDs       []string // one for each input

	decoded any
}

// CompileStep is [Compile] for a program that may use $id and, for the resources
// that it reads, $resources. Give them values by [Program.With].
func CompileStep(text string, reads []string) (*Program, error) {
	if p, err := Compile(text, Limits{}); err == nil {
		return p, nil
	}
	p, err := compile(text, Limits{}, &scope{})
	if err != nil {
		return nil, err
	}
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
	return p, err
}

// HasVariables reports whether the program uses $id or $resources.
func (p *Program) HasVariables() bool { return p.scope != nil }

// With returns the program for one call of [Program.OneOfEach], with an id for each input.
func (p *Program) With(resources ecs.Value, ids []string) *Program {
	if p.scope == nil {
		return p
	}
	bound := *p
	bound.scope = &scope{Resources: resources, IDs: ids}
	return &bound
}

func (s *scope) names() []string {
	if s == nil {
		return nil
	}
	return []string{"$id", "$resources"}
}

func (s *scope) values(input int) []any {
	if s == nil {
		return nil
	}
	if s.decoded == nil {
		s.decoded = decode(string(s.Resources)).root
	}
	return []any{s.IDs[input], s.decoded}
}

func (s *scope) slice(from, to int) *scope {
	if s == nil {
		return nil
	}
	return &scope{Resources: s.Resources, IDs: s.IDs[from:to]}
}
