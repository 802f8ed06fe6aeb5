package upcast

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jq"
)

// Entity upcasts one entity's components, or the resources if id is empty. The
// result is sorted by name, and empty if a step despawned the entity. It may be
// the given slice, which is never modified.
func (s *Schema) Entity(ctx context.Context, id string, components []ecs.Component, from, to int) ([]ecs.Component, error) {
	steps, err := s.plan(from, to)
	if err != nil {
		return nil, err
	}
	if len(steps) == 0 {
		return components, nil
	}
	return new(Entity).upcast(ctx, steps, id, components)
}

func (e *Entity) upcast(ctx context.Context, steps []Step, id string, components []ecs.Component) ([]ecs.Component, error) {
	e.reset(id, components)
	if err := e.run(ctx, steps); err != nil {
		return nil, err
	}
	return e.Components(), nil
}

// State returns the state in version to, working on all cores. It never modifies
// the given state, and returns that very one if it is in version to already. If
// steps fail, the error is the [*StepError] of the first such entity by id.
func (s *Schema) State(ctx context.Context, state *ecs.State, to int) (*ecs.State, error) {
	if state.Version == to {
		return state, nil
	}
	steps, err := s.plan(state.Version, to)
	if err != nil {
		return nil, err
	}
	entities := listEntities(state)
	err = inParallel(ctx, len(entities), func(ctx context.Context, e *Entity, i int) (err error) {
		entities[i].components, err = e.upcast(ctx, steps, entities[i].id, entities[i].components)
		return err
	})
	if _, failed := errors.AsType[*StepError](err); failed && !errors.Is(err, jq.ErrLimit) {
		return nil, firstFailure(ctx, steps, state, err)
	} else if err != nil {
		return nil, err
	}
	result := ecs.NewState(len(entities))
	result.Tick, result.Version = state.Tick, to
	for _, entity := range entities {
		result.SetComponents(entity.id, entity.components)
	}
	return result, nil
}

// firstFailure goes through the entities again in order, so that the same data
// always gives the same error, whichever one the race happened to find.
func firstFailure(ctx context.Context, steps []Step, state *ecs.State, found error) error {
	var e Entity
	for _, entity := range sortedEntities(state) {
		if _, err := e.upcast(ctx, steps, entity.id, entity.components); err != nil {
			return err
		}
	}
	return found
}

type listedEntity struct {
	id         string
	components []ecs.Component
}

func listEntities(state *ecs.State) []listedEntity {
	entities := make([]listedEntity, 0, state.Len()+1)
	for id, components := range state.All() {
		entities = append(entities, listedEntity{id, components})
	}
	return entities
}

func sortedEntities(state *ecs.State) []listedEntity {
	entities := listEntities(state)
	slices.SortFunc(entities, func(a, b listedEntity) int { return ecs.CompareIDs(a.id, b.id) })
	return entities
}

// batchSize is how many entities a worker takes at a time.
const batchSize = 256

// inParallel calls work for each index below n, with scratch space of the calling
// goroutine's own. One batch of indexes is always handled in order by one goroutine.
func inParallel(ctx context.Context, n int, work func(ctx context.Context, scratch *Entity, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range min(runtime.GOMAXPROCS(0), n/batchSize+1) {
		group.Go(func() error {
			var scratch Entity
			for ctx.Err() == nil {
				start := int(taken.Add(batchSize)) - batchSize
				if start >= n {
					return nil
				}
				for i := start; i < min(start+batchSize, n); i++ {
					if err := work(ctx, &scratch, i); err != nil {
						return err
					}
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}
