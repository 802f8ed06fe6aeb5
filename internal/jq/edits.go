package jq

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/errkind"
	"github.com/worldstore/worldstore/internal/base/panics"
)

// Edit sets a member of an object, making the objects on its path. The empty value deletes it.
type Edit struct {
	Path  []string
	Value ecs.Value
}

// MatchEdited changes an object by one step of edits after another, and tells take after each
// whether the program matches it. It ends after the first match or error. The object is decoded
// once for many steps, so a step costs its edits and the program's own work.
func (p *Program) MatchEdited(ctx context.Context, object ecs.Value, steps [][]Edit, take func(step int, matches bool)) error {
	question := request{Program: p.text, Limits: p.limits, Base: baseLimits(ctx), Inputs: []ecs.Value{object}, Steps: steps}
	if !isolated.Load() {
		return p.matchEdited(ctx, question, func(int, Limits) bool { return true }, take)
	}
	for question.Skip < len(steps) {
		answer, err := ask(ctx, question, question.editedSize())
		if err != nil {
			return err
		}
		for _, result := range answer.Results {
			if result.Error != "" {
				return failf("%s", result.Error)
			}
			if take(question.Skip, result.Value != ""); result.Value != "" {
				return nil
			}
			question.Skip++
		}
		if answer.Stopped != "" {
			for ; question.Skip < answer.StoppedAt; question.Skip++ {
				take(question.Skip, false)
			}
			return programError{errkind.Errorf(ErrLimit, "%s", answer.Stopped)}
		}
	}
	return nil
}

// editedSize is the most that a request's object can grow to.
func (question request) editedSize() int {
	size := len(question.Inputs[0])
	for _, edits := range question.Steps {
		for _, edit := range edits {
			size += len(edit.Value) + len(edit.Path[len(edit.Path)-1])
		}
	}
	return size
}

// matchEdited runs in this process, for as long as proceed allows.
func (p *Program) matchEdited(ctx context.Context, question request, proceed func(step int, limits Limits) bool, take func(step int, matches bool)) error {
	limits := question.Limits.resolve(question.Base, question.editedSize())
	object := decode(string(question.Inputs[0])).root
	for i, edits := range question.Steps {
		var result ecs.Value
		if i >= question.Skip && !proceed(i, limits) {
			return nil
		}
		err := panics.Catch(func() (err error) {
			for _, edit := range edits {
				edit.apply(object)
			}
			if i >= question.Skip {
				r := p.startOn(ctx, &source{root: object}, limits)
				defer r.meter.stop()
				result, err = r.match()
			}
			return err
		})
		if err != nil {
			return err
		}
		if i >= question.Skip {
			if take(i, result != ""); result != "" {
				break
			}
		}
	}
	return nil
}

func (edit Edit) apply(root any) {
	object, last := root.(map[string]any), len(edit.Path)-1
	for _, key := range edit.Path[:last] {
		inner, ok := object[key].(map[string]any)
		if !ok && edit.Value == "" {
			return
		} else if !ok {
			inner = map[string]any{}
			object[key] = inner
		}
		object = inner
	}
	if edit.Value == "" {
		delete(object, edit.Path[last])
	} else {
		object[edit.Path[last]] = decode(string(edit.Value)).root
	}
}

// workEdited is a child's side of [Program.MatchEdited]. The next turn has to decode
// the object again, so a turn lasts several times as long as that took.
func (w *worker) workEdited(program *Program, question request, answer *response) error {
	start := time.Now()
	var turn time.Duration
	err := program.matchEdited(context.Background(), question, func(step int, limits Limits) bool {
		if step == question.Skip {
			debug.SetMemoryLimit(limits.Memory * 3 / 4)
			turn = turnLength + 10*time.Since(start)
		}
		w.running.Store(&progress{input: step, started: time.Now(), limits: limits})
		return time.Since(start) < turn
	}, func(_ int, matches bool) {
		var next result
		if matches {
			next.Value = "true"
		}
		answer.Results = append(answer.Results, next)
	})
	if err == nil || errors.Is(err, ErrLimit) {
		return err
	}
	answer.Results = append(answer.Results, result{Error: fmt.Sprintf("%.2000s", err.Error())})
	return nil
}
