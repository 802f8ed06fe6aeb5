package upcast

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jq"
	"github.com/worldstore/worldstore/internal/base/panics"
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
	inputs []ecs.Value
}

func newBatch() *batch { return &batch{growth: new(atomic.Int64)} }

// inBatches calls work for each batchSize of the entities, with its number, on all cores.
func inBatches(ctx context.Context, entities []listedEntity, work func(context.Context, *batch, int, []listedEntity) error) error {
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
	for range min(runtime.GOMAXPROCS(0), len(entities)/batchSize+1) {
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

// upcast replaces the components of the entities, or fails as the first of them does.
func (b *batch) upcast(ctx context.Context, steps []Step, entities []listedEntity) error {
	b.load(entities)
	for n := range steps {
		if err := b.run(ctx, &steps[n]); err != nil {
			return err
		}
	}
	for i := range b.entities {
		if failure := b.entities[i].failure; failure != nil {
			return failure
		}
		entities[i].components = b.entities[i].Components()
	}
	return nil
}

// run applies a step to each entity that has not failed, and notes on it if it
// does. It returns only an error that would meet every value: the context's, a
// missing Go step, or a jq program that had to be stopped.
func (b *batch) run(ctx context.Context, step *Step) error {
	settle := func(e *Entity, input ecs.Value, cause error) error {
		if cause == nil {
			return nil
		}
		if ctx.Err() != nil && errors.Is(cause, ctx.Err()) {
			return ctx.Err()
		}
		e.failure = &StepError{
			Version: step.version, Index: step.index, Step: step.String(),
			Entity: e.id, Component: step.subject, Value: input, Err: cause,
		}
		if errors.Is(cause, jq.ErrLimit) || errors.Is(cause, ErrMissingStep) {
			return e.failure
		}
		return nil
	}
	b.chosen, b.inputs = b.chosen[:0], b.inputs[:0]
	for i := range b.entities {
		switch e := &b.entities[i]; {
		case !e.takes(step):
		case step.compiled != nil:
			b.chosen, b.inputs = append(b.chosen, e), append(b.inputs, e.input(step))
		default:
			input, cause := e.run(step)
			if err := settle(e, input, cause); err != nil {
				return err
			}
		}
	}
	if len(b.inputs) == 0 {
		return nil
	}
	return step.compiled.OneOfEach(ctx, b.inputs, func(i int, result ecs.Value, err error) error {
		if excess := len(result) - maxGrowthFactor*len(b.inputs[i]); excess > 0 && b.growth.Add(int64(excess)) > maxGrowthBytes {
			err = fmt.Errorf("%w: its results are %d times the size of its inputs, and %d MiB more", jq.ErrLimit, maxGrowthFactor, maxGrowthBytes>>20)
		}
		if err == nil {
			err = b.chosen[i].takeResult(step, result)
		}
		return settle(b.chosen[i], b.inputs[i], err)
	})
}
