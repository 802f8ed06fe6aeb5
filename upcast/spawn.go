package upcast

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// SpawnJQ is [EntityJQ] for a program that gives the entities which replace its input,
// as an object keyed by id. Each id starts with $id, the entity's own, so that a
// selection can find its source. An id that another entity has is an error.
func SpawnJQ(program string, with ...string) Step {
	return Step{kind: spawnJQ, program: program, with: slices.Clone(with)}
}

// SpawnFunc is [EntityFunc] for a function that may call [Entity.Spawn].
func SpawnFunc(name string, edit func(*Entity) error, with ...string) Step {
	return Step{kind: spawnGo, name: name, edit: edit, with: slices.Clone(with)}
}

// Spawn returns a new entity, whose id is this one's followed by the suffix. It
// exists if it is given a component. Only a function given to [SpawnFunc] may call it.
func (e *Entity) Spawn(suffix string) *Entity {
	child := &Entity{id: e.id + suffix, step: e.step}
	e.spawned = append(e.spawned, child)
	return child
}

// checkSpawned also takes over what the spawned entities have spawned.
func (e *Entity) checkSpawned(step *Step) error {
	for i := 0; i < len(e.spawned); i++ {
		child := e.spawned[i]
		switch err := ecs.CheckName(child.id); {
		case !step.spawns():
			return errors.New("a function that spawns entities must be given to SpawnFunc")
		case err != nil:
			return fmt.Errorf("the spawned id: %w", err)
		case !strings.HasPrefix(child.id, e.id):
			return fmt.Errorf("the spawned id %q does not start with $id, which is %q", child.id, e.id)
		case child.id == e.id:
			return errors.New("it spawns an entity with an empty suffix")
		}
		e.spawned = append(e.spawned, child.spawned...)
	}
	return nil
}

// takeSpawned replaces the entity by those of an object from jq.
func (e *Entity) takeSpawned(step *Step, result ecs.Value) error {
	if result != "" && result[0] != '{' {
		return fmt.Errorf("the result must be an object of entities by id, or null to despawn, not %s", abridge(string(result), 60))
	}
	if jsontext.Member(string(result), e.id) == "" {
		e.Despawn()
	}
	for id, components := range jsontext.Members(string(result)) {
		target := e
		if id != e.id {
			target = &Entity{id: strings.Clone(id)}
			e.spawned = append(e.spawned, target)
		}
		if err := target.takeComponents(ecs.Value(components)); err != nil {
			return fmt.Errorf("entity %q of the result: %w", id, err)
		}
	}
	return e.checkSpawned(step)
}
