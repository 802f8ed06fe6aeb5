package upcast

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/jq"
)

// batchSize is how many entities a worker takes at a time.
const batchSize = 256

// The results of jq steps may outgrow their inputs by this factor, and by this
// many bytes more over a whole state. A program's own limits see one value only.
const (
	maxGrowthFactor = 64
	maxGrowthBytes  = 256 << 20
)

// batch takes entities through the steps together, one step at a time, so that a
// jq program in a child process is reached once for them all.
type batch struct {
	entities []Entity
	growth   *atomic.Int64 // beyond maxGrowthFactor, shared by the batches of a state

	// Scratch space for a jq step.
	chosen []*Entity
	ids    []string
	inputs []ecs.Value
}

func newBatch() *batch { return &batch{growth: new(atomic.Int64)} }

// inBatches calls work for each batchSize of the entities, with its number, on that many goroutines.
func inBatches(ctx context.Context, workers int, entities []listedEntity, work func(context.Context, *batch, int, []listedEntity) error) error {
	var taken, growth atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	worker := func() error {
		for b := (&batch{growth: &growth}); ctx.Err() == nil; {
			n := int(taken.Add(1)) - 1
			if n*batchSize >= len(entities) {
				return nil
			}
			if err := work(ctx, b, n, entities[n*batchSize:min((n+1)*batchSize, len(entities))]); err != nil {
				return err
			}
		}
		return ctx.Err()
	}
	for range min(workers, len(entities)/batchSize+1) {
		group.Go(func() error { return panics.Catch(worker) })
	}
	return group.Wait()
}

func (b *batch) load(entities []listedEntity) {
	b.entities = slices.Grow(b.entities[:0], len(entities))[:len(entities)]
	for i, entity := range entities {
		b.entities[i].reset(entity.id, entity.components)
	}
}

// leftOver is what comes of a batch besides its entities' new ids and components.
type leftOver struct {
	spawned  []listedEntity
	failures []*StepError // of entities that are left with no components
}

// upcast takes the entities through steps of which only the last may change ids.
func (b *batch) upcast(ctx context.Context, steps []Step, entities []listedEntity) (leftOver, error) {
	b.load(entities)
	for n := range steps {
		if err := b.run(ctx, &steps[n]); err != nil {
			return leftOver{}, err
		}
	}
	return b.store(entities), nil
}

func (b *batch) store(entities []listedEntity) (left leftOver) {
	for i := range b.entities {
		e, listed := &b.entities[i], &entities[i]
		if listed.was = listed.id; e.failure != nil {
			listed.components, left.failures = nil, append(left.failures, e.failure)
			continue
		}
		listed.id, listed.components = e.id, e.Components()
		for _, child := range e.spawned {
			left.spawned = append(left.spawned, listedEntity{child.id, e.id, listed.origin, child.Components()})
		}
	}
	return left
}

// settle notes on an entity that a step failed on it, if it did. It returns only an error that would
// meet every value: the context's, a missing Go step, or a jq program that had to be stopped.
func (e *Entity) settle(ctx context.Context, step *Step, input ecs.Value, cause error) error {
	if cause == nil {
		return nil
	}
	if ctx.Err() != nil && errors.Is(cause, ctx.Err()) {
		return ctx.Err()
	}
	if e.failure = step.failure(e.id, input, cause); errors.Is(cause, jq.ErrLimit) || errors.Is(cause, ErrMissingStep) {
		return e.failure
	}
	return nil
}

func (s *Step) failure(entity string, input ecs.Value, cause error) *StepError {
	return &StepError{Version: s.version, Index: s.index, Step: s.String(), Entity: entity, Component: s.subject, Value: input, Err: cause}
}

// run applies a step to each entity that has not failed. Its errors are those of [Entity.settle].
func (b *batch) run(ctx context.Context, step *Step) error {
	if step.renames() {
		return b.rename(ctx, step)
	}
	b.chosen, b.ids, b.inputs = b.chosen[:0], b.ids[:0], b.inputs[:0]
	for i := range b.entities {
		e := &b.entities[i]
		if !e.takes(step) {
			continue
		}
		if field := step.soughtField(); step.matched != nil && !step.matched.Load() && (field == "" || jsontext.Member(string(e.input(step)), field) != "") {
			step.matched.Store(true)
		}
		if step.compiled != nil && step.err == nil {
			b.chosen, b.ids, b.inputs = append(b.chosen, e), append(b.ids, e.id), append(b.inputs, e.input(step))
		} else if input, cause := e.run(step); cause != nil {
			if err := e.settle(ctx, step, input, cause); err != nil {
				return err
			}
		}
	}
	if len(b.inputs) == 0 {
		return nil
	}
	variables := jq.Variables{Resources: jq.Object(step.resources.Components("")), IDs: b.ids}
	return step.compiled.OneOfEach(ctx, b.inputs, variables, func(i int, result ecs.Value, err error) error {
		if excess := len(result) - maxGrowthFactor*len(b.inputs[i]); excess > 0 && b.growth.Add(int64(excess)) > maxGrowthBytes {
			err = fmt.Errorf("%w: its results are %d times the size of its inputs, and %d MiB more", jq.ErrLimit, maxGrowthFactor, maxGrowthBytes>>20)
		}
		if err == nil {
			err = b.chosen[i].takeResult(step, result)
		} else if missing := step.missingResource(); missing != "" {
			err = fmt.Errorf("%w (there is no resource %q)", err, missing)
		}
		return b.chosen[i].settle(ctx, step, b.inputs[i], err)
	})
}
