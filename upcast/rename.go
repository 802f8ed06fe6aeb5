package upcast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/jq"
)

// RenameIDs gives each entity the id that a jq program makes of its present one, and
// rewrites every reference that the version's refs find, dangling or not. Two
// entities with one new id are an error.
func RenameIDs(program string) Step { return Step{kind: renameIDs, program: program} }

// RenameIDsFunc is [RenameIDs] with a Go function, under the rules of [Func].
func RenameIDsFunc(name string, rename func(id string) (string, error)) Step {
	return Step{kind: renameIDsGo, name: name, rename: rename}
}

func (s privateSteps) Renamed(ctx context.Context, ids []string, from, to int) ([]string, error) {
	steps, err := s.plan(from, to)
	ids = slices.Clone(ids)
	for n := 0; n < len(steps) && err == nil; n++ {
		if step := &steps[n]; step.renames() {
			err = step.renameEach(ctx, ids, func(i int, renamed string, _ error) {
				if ids[i] != "" {
					ids[i] = renamed
				}
			})
			if err != nil && ctx.Err() == nil {
				err = step.failure("", "", err)
			}
		}
	}
	return ids, err
}

// renameEach gives take each id's new one, or "" and why it has none. It returns only an error that would meet every id.
func (s *Step) renameEach(ctx context.Context, ids []string, take func(i int, renamed string, err error)) error {
	checked := func(i int, renamed string, err error) {
		if err == nil {
			err = ecs.CheckName(renamed)
		}
		if err != nil {
			renamed, err = "", fmt.Errorf("renaming %q: %w", ids[i], err)
		}
		take(i, renamed, err)
	}
	if s.err != nil {
		return s.err
	}
	if s.kind == renameIDsGo {
		step, err := s.implementation()
		for i := 0; i < len(ids) && err == nil; i++ {
			var renamed string
			failed := panics.Catch(func() (err error) {
				renamed, err = step.rename(ids[i])
				return err
			})
			checked(i, renamed, failed)
		}
		return err
	}
	inputs := make([]ecs.Value, len(ids))
	for i, id := range ids {
		inputs[i] = ecs.Value(quote(id))
	}
	return s.compiled.OneOfEach(ctx, inputs, jq.Variables{}, func(i int, result ecs.Value, err error) error {
		renamed := string(result)
		if renamed != "" && renamed[0] == '"' {
			renamed = jsontext.Unquote(renamed)
		} else if err == nil && !wholeNumber.MatchString(renamed) {
			err = fmt.Errorf("the new id must be a string, not %s", abridge(cmp.Or(renamed, "null"), 60))
		}
		checked(i, renamed, err)
		return nil
	})
}

// rename asks once for each id that the entities have or refer to, and then rewrites them.
func (b *batch) rename(ctx context.Context, step *Step) error {
	type answer struct {
		id  string
		err error
	}
	answers := make(map[string]answer, len(b.entities))
	b.chosen, b.ids = b.chosen[:0], b.ids[:0]
	ask := func(id string) string {
		if _, asked := answers[id]; !asked && id != "" {
			answers[id], b.ids = answer{}, append(b.ids, id)
		}
		return id
	}
	for i := range b.entities {
		if e := &b.entities[i]; e.takes(step) {
			b.chosen = append(b.chosen, e)
			ask(e.id)
			for c := range e.cells {
				step.refs.rewrite(e.cells[c].name, e.text(c), ask)
			}
		}
	}
	if len(b.ids) == 0 && !step.refs.stopped() {
		return nil
	}
	stop := step.renameEach(ctx, b.ids, func(i int, id string, err error) { answers[b.ids[i]] = answer{id, err} })
	for _, e := range b.chosen {
		failed, before := stop, e.Components()
		rename := func(id string) string {
			failed = cmp.Or(failed, answers[id].err)
			return cmp.Or(answers[id].id, id)
		}
		id := rename(e.id)
		for _, c := range before {
			if value := step.refs.rewrite(c.Name, c.Value, rename); value != c.Value {
				if _, err := ecs.ParseValue([]byte(value)); err != nil { // as when two keys become one
					failed = cmp.Or(failed, fmt.Errorf("component %q: %w", c.Name, err))
				}
				e.put(c.Name, value)
			}
		}
		if id != e.id && !step.matched.Load() {
			step.matched.Store(true)
		}
		if failed == nil {
			e.id = id
		} else if err := e.settle(ctx, step, jq.Object(before), failed); err != nil {
			return err
		}
	}
	if step.refs.stopped() {
		return step.failure("", "", errors.Join(jq.ErrLimit, errors.New("a path in refs ran past its limits, so references would be missed")))
	}
	return nil
}

// stopped reports whether any of the paths has had to be stopped.
func (refs refPaths) stopped() bool {
	for _, paths := range refs {
		if slices.ContainsFunc(paths, refPath.stopped) {
			return true
		}
	}
	return false
}
