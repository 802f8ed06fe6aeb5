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
// built-ins that repeat or expand a value, which catches mistakes; but one call, such
// as a comparison of two huge values, always runs to its end. A program that runs other
// people's queries calls [Isolate], after which they run in child processes that can be killed.
package jq

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/itchyny/gojq"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/panics"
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
	text     string
	code     *gojq.Code
	limits   Limits
	literals literals
	scope    *scope // nil unless it uses the variables of a step
}

// Compile checks and compiles a program. The limits apply to each run.
func Compile(text string, limits Limits) (*Program, error) { return compile(text, limits, nil) }

func compile(text string, limits Limits, scope *scope) (*Program, error) {
	query, err := parse(text)
	if err != nil {
		return nil, err
	}
	literals := findLiterals(query)
	code, err := compilePure(query, scope.names())
	if err != nil {
		return nil, failf("jq: %w", err)
	}
	return &Program{text: text, code: code, limits: limits, literals: literals, scope: scope}, nil
}

// All yields each result of the program. The input is valid compact JSON of any
// size. In the input and the results alike, the empty value stands for null.
// Time spent in the loop's body does not count against the limits. It always runs
// in this process.
func (p *Program) All(ctx context.Context, input ecs.Value) iter.Seq2[ecs.Value, error] {
	return func(yield func(ecs.Value, error) bool) {
		r := p.start(ctx, input, p.limits.resolve(baseLimits(ctx), len(input)))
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
func (p *Program) One(ctx context.Context, input ecs.Value) (result ecs.Value, err error) {
	err = p.OneOfEach(ctx, []ecs.Value{input}, func(_ int, value ecs.Value, err error) error {
		result = value
		return err
	})
	return result, err
}

// OneOfEach is [Program.One] for many inputs, which share the cost of reaching a
// child process. It passes the results to take in order, until take returns an
// error. The error of a limit or of ctx ends it in any case, and the results
// just before that one may be left out.
func (p *Program) OneOfEach(ctx context.Context, inputs []ecs.Value, take func(i int, result ecs.Value, err error) error) error {
	return p.each(ctx, false, inputs, take)
}

// MatchEach tells take, for each input, whether any result of the program is
// neither false nor null. It ends as [Program.OneOfEach] does.
func (p *Program) MatchEach(ctx context.Context, inputs []ecs.Value, take func(i int, matches bool, err error) error) error {
	return p.each(ctx, true, inputs, func(i int, result ecs.Value, err error) error { return take(i, result != "", err) })
}

func (p *Program) each(ctx context.Context, match bool, inputs []ecs.Value, take func(int, ecs.Value, error) error) error {
	if isolated.Load() {
		return p.eachInChild(ctx, match, inputs, take)
	}
	for i, input := range inputs {
		result, err := p.evaluate(ctx, match, input, p.limits.resolve(baseLimits(ctx), len(input)), p.scope.values(i)...)
		if taken := take(i, result, err); taken != nil {
			return taken
		}
		if err != nil && (errors.Is(err, ErrLimit) || ctx.Err() != nil) {
			return err
		}
	}
	return nil
}

// evaluate runs the program in this process. A match gives true or the empty value.
func (p *Program) evaluate(ctx context.Context, match bool, input ecs.Value, limits Limits, variables ...any) (result ecs.Value, err error) {
	err = panics.Catch(func() (err error) {
		r := p.start(ctx, input, limits, variables...)
		defer r.meter.stop()
		if match {
			result, err = r.match()
		} else {
			result, err = r.one()
		}
		return err
	})
	return result, err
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
	return r.encode(result)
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

func (p *Program) start(ctx context.Context, input ecs.Value, limits Limits, variables ...any) *run {
	return p.startOn(ctx, decode(string(input)), limits, variables...)
}

func (p *Program) startOn(ctx context.Context, source *source, limits Limits, variables ...any) *run {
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

func (r *run) encode(result any) (ecs.Value, error) {
	if result == nil {
		return "", nil
	}
	return r.encoder.encode(result)
}
