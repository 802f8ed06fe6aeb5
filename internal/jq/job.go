package jq

import (
	"context"
	"errors"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/panics"
)

// job is many runs of one program. It is done in this process, or sent to a child in parts.
type job struct {
	Program string
	Limits  Limits // before they grow with an input
	Match   bool   // each result is true or the empty value
	Inputs  []ecs.Value
	Variables
	// Steps, if any, edit the one input. Each but the first Skip is followed by a run, until one matches or fails.
	Steps [][]Edit
	Skip  int
}

// Variables are those of a program from [CompileStep].
type Variables struct {
	Resources ecs.Value
	IDs       []string // $id for each input
}

// Edit sets a member of an object, making the objects on its path. The empty value deletes it.
type Edit struct {
	Path  []string
	Value ecs.Value
}

// One returns the program's result, and fails unless there is exactly one.
func (p *Program) One(ctx context.Context, input ecs.Value) (result ecs.Value, err error) {
	err = p.do(ctx, job{Inputs: []ecs.Value{input}}, func(_ int, value ecs.Value, err error) error {
		result = value
		return err
	})
	return result, err
}

// OneOfEach is [Program.One] for many inputs, which share the cost of reaching a
// child process. It passes the results to take in order, until take returns an
// error. The error of a limit or of ctx ends it in any case, and the results
// just before that one may be left out.
func (p *Program) OneOfEach(ctx context.Context, inputs []ecs.Value, variables Variables, take func(i int, result ecs.Value, err error) error) error {
	if !p.hasVariables {
		variables = Variables{}
	}
	return p.do(ctx, job{Inputs: inputs, Variables: variables}, take)
}

// MatchEach tells take, for each input, whether any result of the program is
// neither false nor null. It ends as [Program.OneOfEach] does.
func (p *Program) MatchEach(ctx context.Context, inputs []ecs.Value, take func(i int, matches bool, err error) error) error {
	return p.do(ctx, job{Match: true, Inputs: inputs}, func(i int, result ecs.Value, err error) error { return take(i, result != "", err) })
}

// MatchEdited is [Program.MatchEach] for what an object becomes by one step of edits after another, up to the first
// match or error. The object is decoded once for many steps, so a step costs its edits and the program's own work.
func (p *Program) MatchEdited(ctx context.Context, object ecs.Value, steps [][]Edit, take func(step int, matches bool, err error) error) error {
	if len(steps) == 0 {
		return nil
	}
	edited := job{Match: true, Inputs: []ecs.Value{object}, Steps: steps}
	return p.do(ctx, edited, func(i int, result ecs.Value, err error) error { return take(i, result != "", err) })
}

func (p *Program) do(ctx context.Context, j job, take func(int, ecs.Value, error) error) error {
	if j.Program, j.Limits = p.text, baseLimits(ctx); isolated.Load() {
		return j.doInChild(ctx, take)
	}
	return p.doHere(ctx, j, func(int, Limits) bool { return true }, take)
}

// doHere does a job in this process, for as long as proceed allows.
func (p *Program) doHere(ctx context.Context, j job, proceed func(run int, limits Limits) bool, take func(int, ecs.Value, error) error) error {
	run := p.one
	if j.Match {
		run = p.match
	}
	var input *source
	if j.Steps != nil {
		input = decode(j.Inputs[0])
		applyEdits(input.root, j.Steps[:j.Skip]...)
	}
	resources, limits := decode(j.Resources).root, j.Limits.resolve(j.size())
	for i := range j.runs() {
		if j.Steps == nil {
			limits = j.Limits.resolve(len(j.Inputs[i]))
		}
		if !proceed(i, limits) {
			return nil
		}
		var result ecs.Value
		err := panics.Catch(func() (err error) {
			if j.Steps != nil {
				applyEdits(input.root, j.Steps[j.Skip+i])
			} else {
				input = decode(j.Inputs[i])
			}
			var variables []any
			if p.hasVariables {
				variables = []any{j.IDs[i], resources}
			}
			result, err = run(ctx, input, limits, variables)
			return err
		})
		if taken := take(i, result, err); taken != nil {
			return taken
		} else if err != nil && (errors.Is(err, ErrLimit) || ctx.Err() != nil) {
			return err
		} else if j.endsWith(result, err) {
			break
		}
	}
	return nil
}

func (j *job) runs() int {
	if j.Steps != nil {
		return len(j.Steps) - j.Skip
	}
	return len(j.Inputs)
}

func (j *job) endsWith(result ecs.Value, err error) bool {
	return j.Steps != nil && (result != "" || err != nil)
}

// size counts the bytes of the inputs, with the most that the edits can add.
func (j *job) size() (bytes int) {
	for _, input := range j.Inputs {
		bytes += len(input)
	}
	for _, edits := range j.Steps {
		for _, edit := range edits {
			bytes += len(edit.Value) + len(edit.Path[len(edit.Path)-1])
		}
	}
	return bytes
}

func applyEdits(root any, steps ...[]Edit) {
	for _, edits := range steps {
		for _, edit := range edits {
			edit.apply(root.(map[string]any), edit.Path)
		}
	}
}

func (edit Edit) apply(object map[string]any, path []string) {
	switch key := path[0]; {
	case len(path) > 1:
		inner, ok := object[key].(map[string]any)
		if !ok && edit.Value != "" {
			inner = map[string]any{}
			object[key] = inner
		}
		edit.apply(inner, path[1:])
	case edit.Value == "":
		delete(object, key)
	default:
		object[key] = decode(edit.Value).root
	}
}
