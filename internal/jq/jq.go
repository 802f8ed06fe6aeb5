// Package jq runs jq programs on JSON values, for schema steps, selections and
// imports.
//
// A program sees its input and nothing else: no clock, time zone, environment,
// files or further inputs. It is stopped when it exceeds its [Limits]. Numbers
// that it only moves keep their digits, and objects that it only moves keep
// their bytes. NaN and the infinities come out as the strings "NaN", "Infinity"
// and "-Infinity".
//
// In this process the limits are checked between jq's instructions, and before the
// built-ins that repeat, split, pad or expand a value, which catches mistakes; but one call, such
// as a comparison of two huge values, always runs to its end. A program that runs other
// people's queries calls [Isolate], after which they run in child processes that can be killed.
package jq

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/itchyny/gojq"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/errkind"
)

// ErrLimit matches the error of a program that was stopped for exceeding its
// [Limits].
var ErrLimit = errors.New("the jq program was stopped")

// failf describes a fault of the program or of its input.
func failf(format string, args ...any) error { return errkind.Errorf(ecs.ErrInvalid, format, args...) }

// Program is a compiled jq program. It is safe for concurrent use.
type Program struct {
	text         string
	code         *gojq.Code
	literals     literals
	hasVariables bool
}

// Compile checks and compiles a program.
func Compile(text string) (*Program, error) { return compile(text, false) }

// CompileStep is [Compile] for a program that may use $id and, for the resources that it reads, $resources.
func CompileStep(text string, reads []string) (*Program, error) {
	if p, err := Compile(text); err == nil {
		return p, nil
	}
	p, err := compile(text, true)
	if err != nil {
		return nil, err
	}
	return p, checkReads(text, reads)
}

// HasVariables reports whether the program uses $id or $resources.
func (p *Program) HasVariables() bool { return p.hasVariables }

func compile(text string, hasVariables bool) (*Program, error) {
	query, err := parse(text)
	if err != nil {
		return nil, err
	}
	var variables []string
	if hasVariables {
		variables = []string{"$id", "$resources"}
	}
	p := &Program{text: text, literals: findLiterals(query), hasVariables: hasVariables}
	if p.code, err = compilePure(query, variables); err != nil {
		return nil, failf("jq: %w", err)
	}
	return p, nil
}

// All yields each result of the program. The input is valid compact JSON of any
// size. In the input and the results alike, the empty value stands for null.
// Time spent in the loop's body does not count against the limits. It always runs
// in this process.
func (p *Program) All(ctx context.Context, input ecs.Value) iter.Seq2[ecs.Value, error] {
	return func(yield func(ecs.Value, error) bool) {
		source, limits := decode(input), baseLimits(ctx).resolve(len(input))
		encoder := p.encoder(source, limits)
		err := p.run(ctx, source, limits, nil, func(result any) bool {
			value, err := encoder.encode(result)
			return yield(value, err) && err == nil
		})
		if err != nil {
			yield("", err)
		}
	}
}

func (p *Program) one(ctx context.Context, input *source, limits Limits, variables []any) (ecs.Value, error) {
	results := make([]any, 0, 2)
	err := p.run(ctx, input, limits, variables, func(result any) bool {
		results = append(results, result)
		return len(results) < 2
	})
	switch {
	case err != nil:
		return "", err
	case len(results) == 0:
		return "", failf("the jq program gave no result; it must give exactly one (null removes the value)")
	case len(results) > 1:
		return "", failf("the jq program gave more than one result; it must give exactly one")
	}
	return p.encoder(input, limits).encode(results[0])
}

func (p *Program) match(ctx context.Context, input *source, limits Limits, variables []any) (matched ecs.Value, err error) {
	err = p.run(ctx, input, limits, variables, func(result any) bool {
		if result != nil && result != false {
			matched = "true"
		}
		return matched == ""
	})
	return matched, err
}

// run executes the program on one input, and passes its results to take for as long as that wants more.
func (p *Program) run(ctx context.Context, input *source, limits Limits, variables []any, take func(result any) (more bool)) error {
	m := newMeter(ctx, limits)
	defer m.timer.Stop()
	m.machine = p.code.RunWithContext(m, input.root, variables...)
	for ctx.Err() == nil {
		result, ok := m.next()
		if err, failed := result.(error); failed {
			return cmp.Or(m.err, failure(err))
		}
		if !ok || !take(result) {
			return nil
		}
	}
	return ctx.Err()
}

// failure describes the error that ended a program. A plain halt is none.
func failure(err error) error {
	if halt, ok := errors.AsType[*gojq.HaltError](err); ok && halt.Value() == nil && halt.ExitCode() == 0 {
		return nil
	}
	return failf("jq: %w", err)
}
