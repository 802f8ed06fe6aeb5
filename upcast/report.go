package upcast

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jq"
)

// Report says what upcasting a state would do.
type Report struct {
	From, To int
	Steps    []StepReport // in the order in which they run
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
	batches := make([][]StepReport, len(entities)/batchSize+1)
	for i := range batches {
		batches[i] = make([]StepReport, len(steps))
	}
	err = inParallel(ctx, len(entities), func(ctx context.Context, e *Entity, i int) error {
		return e.trace(ctx, steps, entities[i], batches[i/batchSize])
	})
	if err != nil {
		return Report{}, err
	}
	report := Report{From: max(state.Version, 1), To: to}
	for n, step := range steps {
		total := StepReport{Version: step.version, Index: step.index, Step: step.String()}
		for _, batch := range batches {
			total.Changed += batch[n].Changed
			total.Failures = append(total.Failures, batch[n].Failures...)
			if total.Example == nil {
				total.Example = batch[n].Example
			}
		}
		report.Steps = append(report.Steps, total)
	}
	return report, nil
}

// trace runs the steps on one entity and adds what each does to its report.
func (e *Entity) trace(ctx context.Context, steps []Step, entity listedEntity, reports []StepReport) error {
	before := entity.components
	e.reset(entity.id, before)
	for n := range steps {
		if err := e.run(ctx, steps[n:n+1]); err != nil {
			failure, ok := errors.AsType[*StepError](err)
			if !ok || errors.Is(err, jq.ErrLimit) || errors.Is(err, ErrMissingStep) {
				return err
			}
			reports[n].Failures = append(reports[n].Failures, failure)
			return nil
		}
		after := e.Components()
		changes := changesBetween(entity.id, before, after)
		if reports[n].Example == nil {
			reports[n].Example = changes
		}
		if steps[n].kind == renameComponent {
			changes = changes[:len(changes)/2] // the removal and the addition are one value
		}
		reports[n].Changed += len(changes)
		before = after
	}
	return nil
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
