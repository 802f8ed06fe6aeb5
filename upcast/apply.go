package upcast

import (
	"context"
	"errors"
	"slices"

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
	entities := []listedEntity{{id, components}}
	if err := newBatch().upcast(ctx, steps, entities); err != nil {
		return nil, err
	}
	return entities[0].components, nil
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
	err = inBatches(ctx, entities, func(ctx context.Context, b *batch, _ int, part []listedEntity) error {
		return b.upcast(ctx, steps, part)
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
	b := newBatch()
	for part := range slices.Chunk(sortedEntities(state), batchSize) {
		if err := b.upcast(ctx, steps, part); err != nil {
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
