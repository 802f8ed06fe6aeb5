package upcast

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/jq"
)

// WorldJQ runs a jq program, under the rules of [JQ], on the whole world. Its input and its
// result are {"entities": {ID: {COMPONENT: VALUE}}, "resources": {NAME: VALUE}}. Every
// read of an older tick loads the whole world, and playing older ticks runs it for each.
// A world with no values at all is left alone.
func WorldJQ(program string) Step { return Step{kind: worldJQ, program: program} }

// WorldFunc is [WorldJQ] with a Go function, under the rules of [Func]. It edits a copy of
// the state, whose tick is 0. It must not depend on the order of [ecs.State.All]; use [ecs.State.IDs].
func WorldFunc(name string, edit func(*ecs.State) error) Step {
	return Step{kind: worldGo, name: name, editWorld: edit}
}

func (m *migration) runOnWorld(ctx context.Context, step *Step) error {
	before := m.state(0, step.version)
	after, cause := before, step.err
	switch {
	case before.NumValues() == 0: // a read model starts from nothing, and must be told of every value
		return nil
	case m.someEntities:
		cause = fmt.Errorf("%w, or is not known to be all of one, and the step reads the whole world", ErrPartial)
	case cause != nil:
	case step.kind == worldJQ:
		after, cause = runWorldJQ(ctx, step, before)
	default:
		after, cause = runWorldGo(step, before)
	}
	if cause != nil {
		var world Entity
		return cmp.Or(world.settle(ctx, step, "", cause), m.fail(world.failure))
	}
	origins := make(map[string]string, len(m.entities))
	for _, e := range m.entities {
		if len(e.components) > 0 {
			origins[e.id] = e.origin
		}
	}
	m.entities = newMigration(after).entities
	for i, e := range m.entities {
		m.entities[i].origin = origins[e.id]
	}
	if m.workers == 1 || m.tolerant {
		m.sort()
	}
	return nil
}

func runWorldJQ(ctx context.Context, step *Step, before *ecs.State) (*ecs.State, error) {
	result, err := step.compiled.One(ctx, jq.World(before))
	if err != nil {
		return nil, err
	}
	parts := maps.Collect(jsontext.Members(string(result)))
	if len(parts) != 2 || parts["entities"] == "" || parts["entities"][0] != '{' || parts["resources"] == "" {
		return nil, fmt.Errorf(`the result must have the objects "entities" and "resources" and nothing else, not %s`, abridge(cmp.Or(string(result), "null"), 60))
	}
	after := ecs.NewState(before.Len())
	var e Entity
	take := func(id, components string) error {
		e.reset(id, before.Components(id))
		err := e.takeComponents(ecs.Value(components))
		after.SetComponents(id, e.Components())
		return err
	}
	if err := take("", parts["resources"]); err != nil {
		return nil, fmt.Errorf("resources: %w", err)
	}
	for id, components := range jsontext.Members(parts["entities"]) {
		if err := cmp.Or(ecs.CheckName(id), take(strings.Clone(id), components)); err != nil {
			return nil, fmt.Errorf("entity %q of the result: %w", id, err)
		}
	}
	return after, nil
}

func runWorldGo(step *Step, before *ecs.State) (*ecs.State, error) {
	step, err := step.implementation()
	if err != nil {
		return nil, err
	}
	after := before.Clone()
	if err := panics.Catch(func() error { return step.editWorld(after) }); err != nil {
		return nil, err
	}
	// A state takes any text, so what the function has set is checked here.
	for id, components := range after.All() {
		for _, c := range slices.Clone(components) {
			if c.Value == before.Value(id, c.Name) {
				continue
			}
			value, err := ecs.ParseValue([]byte(c.Value))
			if err = cmp.Or(err, ecs.CheckName(c.Name), ecs.CheckName(cmp.Or(id, c.Name))); err != nil {
				return nil, fmt.Errorf("component %q of entity %q: %w", c.Name, id, err)
			}
			after.Set(id, c.Name, value)
		}
	}
	return after, nil
}
