package upcast

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/base/suggest"
)

// Report says what upcasting a state would do.
type Report struct {
	From, To int
	Steps    []StepReport // in the order in which they run
	// Warnings names each component or field that a step looks for and nothing has,
	// with the nearest name that is there; and then has [Schema.Warnings].
	Warnings []string
}

// StepReport says what one step would do.
type StepReport struct {
	Version int    // the version that the step leads to
	Index   int    // the step's place in that version, from 1
	Step    string // as [Step.String] gives it
	// Changed counts the values that the step adds, alters, renames or removes.
	Changed int
	// Example is the before and after of the first entity, by id, that it changes.
	Example []ecs.Change
	// Failures lists every value on which it fails, by entity id. The later steps
	// pass over those entities.
	Failures []*StepError
}

// Err returns nil if no value fails, and otherwise the first failure and the count.
func (r Report) Err() error {
	var failures []*StepError
	for _, step := range r.Steps {
		failures = append(failures, step.Failures...)
	}
	switch len(failures) {
	case 0:
		return nil
	case 1:
		return failures[0]
	}
	return fmt.Errorf("%d values fail; the first: %w", len(failures), failures[0])
}

// DryRun upcasts a state to version to and reports on each step. Values that fail
// go in the report, not in the error. The exceptions are a missing Go step and a
// jq program that had to be stopped, which would only do the same on every value.
func (s *Schema) DryRun(ctx context.Context, state *ecs.State, to int) (Report, error) {
	steps, err := s.plan(state.Version, to)
	if err != nil {
		return Report{}, err
	}
	entities := sortedEntities(state)
	traces := make([][]trace, (len(entities)+batchSize-1)/batchSize)
	err = inBatches(ctx, entities, func(ctx context.Context, b *batch, n int, part []listedEntity) (err error) {
		traces[n], err = b.trace(ctx, steps, part)
		return err
	})
	if err != nil {
		return Report{}, err
	}
	report := Report{From: max(state.Version, 1), To: to}
	for n, step := range steps {
		total := newTrace(&step)
		for _, batch := range traces {
			total.Changed += batch[n].Changed
			total.Failures = append(total.Failures, batch[n].Failures...)
			if total.Example == nil {
				total.Example = batch[n].Example
			}
			maps.Copy(total.components, batch[n].components)
			maps.Copy(total.fields, batch[n].fields)
		}
		report.Steps = append(report.Steps, total.StepReport)
		if len(entities) > 0 {
			report.Warnings = append(report.Warnings, total.unmatched(&step)...)
		}
	}
	report.Warnings = append(report.Warnings, s.Warnings()...)
	return report, nil
}

// trace is what one step did to some entities, and the names that it found there.
type trace struct {
	StepReport
	components map[string]bool
	fields     map[string]bool // of the step's own component, if it looks for a field
}

func newTrace(step *Step) trace {
	return trace{StepReport{Version: step.version, Index: step.index, Step: step.String()}, map[string]bool{}, map[string]bool{}}
}

func (b *batch) trace(ctx context.Context, steps []Step, entities []listedEntity) ([]trace, error) {
	b.load(entities)
	traces := make([]trace, len(steps))
	for n := range steps {
		step, t := &steps[n], newTrace(&steps[n])
		if err := b.run(ctx, step); err != nil {
			return nil, err
		}
		for i := range b.entities {
			e, before := &b.entities[i], entities[i].components
			t.noteNames(step, before)
			if e.failure != nil {
				if e.failure.Version == step.version && e.failure.Index == step.index {
					t.Failures = append(t.Failures, e.failure)
				}
				continue
			}
			entities[i].components = e.Components()
			changes := changesBetween(e.id, before, entities[i].components)
			if t.Example == nil {
				t.Example = changes
			}
			if step.kind == renameComponent {
				changes = changes[:len(changes)/2] // the removal and the addition are one value
			}
			t.Changed += len(changes)
		}
		traces[n] = t
	}
	return traces, nil
}

// soughtField returns the field that a step expects to find, if any.
func (s *Step) soughtField() string {
	switch s.kind {
	case renameField:
		return s.from
	case dropField:
		return s.field
	}
	return ""
}

func (t *trace) noteNames(step *Step, components []ecs.Component) {
	for _, c := range components {
		t.components[c.Name] = true
		if field := step.soughtField(); c.Name == step.subject && field != "" && !t.fields[field] {
			for key := range jsontext.Members(string(c.Value)) {
				t.fields[key] = true
			}
		}
	}
}

func (t *trace) unmatched(step *Step) (warnings []string) {
	warn := func(what, name string, known map[string]bool) {
		if name != "" && !known[name] {
			warnings = append(warnings, fmt.Sprintf("version %d, step %d (%s) matches nothing: %s %q%s",
				t.Version, t.Index, t.Step, what, name, suggest.Hint(name, maps.Keys(known))))
		}
	}
	for _, name := range append([]string{step.subject}, step.with...) {
		warn("there is no component", name, t.components)
	}
	if warnings == nil {
		warn("no value has the field", step.soughtField(), t.fields)
	}
	return warnings
}

func changesBetween(id string, before, after []ecs.Component) []ecs.Change {
	if slices.Equal(before, after) {
		return nil
	}
	var changes []ecs.Change
	for len(before)+len(after) > 0 {
		order := len(after) - len(before)
		if len(before) > 0 && len(after) > 0 {
			order = strings.Compare(before[0].Name, after[0].Name)
		}
		change := ecs.Change{Entity: id}
		if order <= 0 {
			change.Component, change.Before, before = before[0].Name, before[0].Value, before[1:]
		}
		if order >= 0 {
			change.Component, change.After, after = after[0].Name, after[0].Value, after[1:]
		}
		if !change.Before.Equal(change.After) {
			changes = append(changes, change)
		}
	}
	return changes
}
