// Package jq runs jq programs on JSON values, for schema steps, selections and
// imports.
//
// A program sees its input and nothing else: no clock, time zone, environment,
// files or further inputs. It is stopped when it exceeds its [Limits]. Numbers
// that it only moves keep their digits, and objects that it only moves keep
// their bytes. NaN and the infinities come out as the strings "NaN", "Infinity"
// and "-Infinity".
//
// The limits catch mistakes and careless queries. They are checked between jq's
// instructions, so one built-in call, such as a comparison of two huge values,
// always runs to its end.
package jq

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/worldstore/worldstore/ecs"
)

// ErrLimit matches the error of a program that was stopped for exceeding its
// [Limits].
var ErrLimit = errors.New("the jq program was stopped")

// programError is a fault of the program or of its input.
type programError struct{ cause error }

func (e programError) Error() string   { return e.cause.Error() }
func (e programError) Unwrap() []error { return []error{e.cause, ecs.ErrInvalid} }

func failf(format string, args ...any) error {
	return programError{fmt.Errorf(format, args...)}
}

// Program is a compiled jq program. It is safe for concurrent use.
type Program struct {
	code     *gojq.Code
	limits   Limits
	literals literals
}

// Compile checks and compiles a program. The limits apply to each run.
func Compile(text string, limits Limits) (*Program, error) {
	query, err := gojq.Parse(text)
	if err != nil {
		return nil, syntaxError(text, err)
	}
	if query.Term == nil && query.Left == nil {
		return nil, failf(`the jq program is empty; "." is the one that changes nothing`)
	}
	literals := findLiterals(query)
	code, err := compileSandboxed(query)
	if err != nil {
		return nil, failf("jq: %w", err)
	}
	return &Program{code: code, limits: limits, literals: literals}, nil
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

// All yields each result of the program. The input is valid compact JSON of any
// size. In the input and the results alike, the empty value stands for null.
// Time spent in the loop's body does not count against the limits.
func (p *Program) All(ctx context.Context, input ecs.Value) iter.Seq2[ecs.Value, error] {
	return func(yield func(ecs.Value, error) bool) {
		r := p.start(ctx, input)
		defer r.meter.stop()
		for {
			result, ok, err := r.next()
			if !ok && err == nil {
				return
			}
			var value ecs.Value
			if err == nil {
				value, err = r.encode(result)
			}
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}

// One returns the program's result, and fails unless there is exactly one.
func (p *Program) One(ctx context.Context, input ecs.Value) (ecs.Value, error) {
	r := p.start(ctx, input)
	defer r.meter.stop()
	result, ok, err := r.next()
	if err != nil {
		return "", err
	}
	if !ok {
		return "", failf("the jq program gave no result; it must give exactly one (null removes the value)")
	}
	if _, more, err := r.next(); err != nil {
		return "", err
	} else if more {
		return "", failf("the jq program gave more than one result; it must give exactly one")
	}
	return r.encode(result)
}

// Match reports whether any result of the program is neither false nor null.
func (p *Program) Match(ctx context.Context, input ecs.Value) (bool, error) {
	r := p.start(ctx, input)
	defer r.meter.stop()
	for {
		result, ok, err := r.next()
		if !ok {
			return false, err
		}
		if result != nil && result != false {
			return true, nil
		}
	}
}

// run is one execution of a program on one input.
type run struct {
	meter   *meter
	results gojq.Iter
	encoder encoder
}

func (p *Program) start(ctx context.Context, input ecs.Value) *run {
	r := &run{meter: newMeter(ctx, p.limits, len(input))}
	source := decode(string(input))
	r.encoder = encoder{source: source, literals: p.literals, maxBytes: r.meter.limits.Memory / 2}
	r.results = p.code.RunWithContext(r.meter, source.root)
	return r
}

func (r *run) next() (result any, ok bool, err error) {
	if err := r.meter.resume(); err != nil {
		return nil, false, err
	}
	result, ok = r.results.Next()
	r.meter.pause()
	err, failed := result.(error)
	if !failed {
		return result, ok, nil
	}
	if stopped := r.meter.Err(); stopped != nil {
		return nil, false, stopped
	}
	if halt, ok := errors.AsType[*gojq.HaltError](err); ok && halt.Value() == nil && halt.ExitCode() == 0 {
		return nil, false, nil
	}
	return nil, false, failf("jq: %w", err)
}

func (r *run) encode(result any) (ecs.Value, error) {
	if result == nil {
		return "", nil
	}
	return r.encoder.encode(result)
}

// Canonical returns a program without its comments and layout, so that two
// spellings of one program compare equal. It returns other text as it is.
func Canonical(text string) string {
	query, err := gojq.Parse(text)
	if err != nil {
		return text
	}
	return query.String()
}
