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
		r := p.start(ctx, decode(input), baseLimits(ctx).resolve(len(input)))
		defer r.meter.stop()
		for {
			result, ok, err := r.next()
			if !ok && err == nil {
				return
			}
			var value ecs.Value
			if err == nil {
				value, err = r.encoder.encode(result)
			}
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}

func (r *run) one() (ecs.Value, error) {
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
	return r.encoder.encode(result)
}

func (r *run) match() (ecs.Value, error) {
	for {
		result, ok, err := r.next()
		if !ok {
			return "", err
		}
		if result != nil && result != false {
			return "true", nil
		}
	}
}

// run is one execution of a program on one input.
type run struct {
	meter   *meter
	results gojq.Iter
	encoder encoder
}

func (p *Program) start(ctx context.Context, source *source, limits Limits, variables ...any) *run {
	r := &run{meter: newMeter(ctx, limits)}
	r.encoder = encoder{source: source, literals: p.literals, maxBytes: limits.Memory / 2}
	r.results = p.code.RunWithContext(r.meter, source.root, variables...)
	r.meter.machine = r.results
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
