package upcast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/jq"
	"github.com/worldstore/worldstore/internal/private"
)

// Entity upcasts one entity's components, or the resources if id is empty. The
// result is sorted by name, and empty if a step despawned the entity. It may be
// the given slice, which is never modified. Steps that reach beyond the entity
// fail with [ErrPartial]; see [Schema.Part].
func (s *Schema) Entity(ctx context.Context, id string, components []ecs.Component, from, to int) ([]ecs.Component, error) {
	steps, err := s.plan(from, to)
	if err != nil {
		return nil, err
	}
	if len(steps) == 0 {
		return components, nil
	}
	for i := range steps {
		if step := &steps[i]; step.endsPhase() || len(step.reads) > 0 {
			return nil, step.failure("", "", fmt.Errorf("%w: the step reaches beyond one entity; upcast a state", ErrPartial))
		}
	}
	entities := []listedEntity{{id: id, components: components}}
	left, err := newBatch().upcast(ctx, steps, entities)
	if err == nil && len(left.failures) > 0 {
		err = left.failures[0]
	}
	if err != nil {
		return nil, err
	}
	return entities[0].components, nil
}

// State returns the state of a whole world in version to, working on all cores. It never
// modifies the given state, and returns that very one if it is in version to already. If
// steps fail, the error is the [*StepError] of the first such entity by id.
func (s *Schema) State(ctx context.Context, state *ecs.State, to int) (*ecs.State, error) {
	return s.upcast(ctx, state, to, extent{})
}

// Part is [Schema.State] for some of a world's entities, such as one player's save. It fails
// with [ErrPartial] at a step on the whole world. So it does if an entity meets a step that reads a
// resource which the part lacks, unless allResources says that the world lacks it too.
func (s *Schema) Part(ctx context.Context, part *ecs.State, to int, allResources bool) (*ecs.State, error) {
	return s.upcast(ctx, part, to, extent{someEntities: true, someResources: !allResources})
}

func (s *Schema) upcast(ctx context.Context, state *ecs.State, to int, holds extent) (*ecs.State, error) {
	if state.Version == to {
		return state, nil
	}
	m, err := s.migrate(ctx, state, to, holds)
	if err != nil {
		return nil, err
	}
	return m.state(state.Tick, to), nil
}

func (s privateSteps) Trace(ctx context.Context, state *ecs.State, to int) (private.Trace, error) {
	m, err := s.migrate(ctx, state, to, extent{})
	if err != nil {
		return private.Trace{}, err
	}
	t := private.Trace{State: m.state(state.Tick, to), Origins: map[string]string{}, Unmatched: m.unmatched}
	for _, e := range m.entities {
		if e.id != e.origin && e.origin != "" && len(e.components) > 0 {
			t.Origins[e.id] = e.origin
		}
	}
	return t, nil
}

func (s *Schema) migrate(ctx context.Context, state *ecs.State, to int, holds extent) (*migration, error) {
	steps, err := s.plan(state.Version, to)
	if err != nil {
		return nil, err
	}
	m := newMigration(state)
	m.extent = holds
	err = m.run(ctx, steps)
	if _, failed := errors.AsType[*StepError](err); failed && !errors.Is(err, jq.ErrLimit) {
		// Again in order, so that the same data always gives the same error, whichever one the race found.
		m = newMigration(state)
		m.extent, m.workers = holds, 1
		m.sort()
		err = cmp.Or(m.run(ctx, steps), err)
	}
	return m, err
}

// migration takes a state through steps, in phases. Within a phase each entity goes its
// own way. A phase ends with a step that changes ids, after which they must be distinct.
type migration struct {
	extent
	entities  []listedEntity // the first is the resources; those with no components are gone
	workers   int
	unmatched bool

	tolerant bool // an entity that fails is set aside, and the rest go on
	failures []*StepError
}

// extent says what a state may lack.
type extent struct{ someEntities, someResources bool }

type listedEntity struct {
	id         string
	was        string // its own id or its source's, before the last step
	origin     string // likewise before the first
	components []ecs.Component
}

func newMigration(state *ecs.State) *migration {
	m := &migration{entities: make([]listedEntity, 1, state.Len()+1), workers: runtime.GOMAXPROCS(0)}
	for id, components := range state.All() {
		if id == "" {
			m.entities[0].components = components
		} else {
			m.entities = append(m.entities, listedEntity{id, id, id, components})
		}
	}
	return m
}

func (m *migration) sort() {
	slices.SortFunc(m.entities, func(a, b listedEntity) int { return ecs.CompareIDs(a.id, b.id) })
}

// state hands the entities' components over to a state.
func (m *migration) state(tick ecs.Tick, version int) *ecs.State {
	state := ecs.NewState(len(m.entities))
	state.Tick, state.Version = tick, version
	for _, e := range m.entities {
		if len(e.components) > 0 {
			state.SetComponents(e.id, e.components)
		}
	}
	return state
}

func (s *Step) endsPhase() bool { return s.spawns() || s.renames() || s.onWorld() }

// run leaves every entity with a slice of its own, even if there are no steps.
func (m *migration) run(ctx context.Context, steps []Step) error {
	for {
		end := 1 + slices.IndexFunc(steps, func(step Step) bool { return step.endsPhase() })
		if end == 0 {
			end = len(steps)
		}
		var err error
		if end > 0 && steps[end-1].onWorld() {
			if err = m.runPhase(ctx, steps[:end-1]); err == nil {
				err = m.runOnWorld(ctx, &steps[end-1])
			}
		} else {
			err = m.runPhase(ctx, steps[:end])
		}
		if steps = steps[end:]; err != nil || len(steps) == 0 {
			return err
		}
	}
}

func (m *migration) runPhase(ctx context.Context, steps []Step) error {
	// The resources go first, so that each step can be given them as they are at that point.
	steps = slices.Clone(steps)
	b := newBatch()
	b.load(m.entities[:1])
	for n := range steps {
		m.bind(&steps[n], &b.entities[0])
		if err := b.run(ctx, &steps[n]); err != nil {
			return err
		}
	}
	if err := m.fail(b.store(m.entities[:1]).failures...); err != nil {
		return err
	}
	left := make([]leftOver, len(m.entities)/batchSize+1)
	err := inBatches(ctx, m.workers, m.entities[1:], func(ctx context.Context, b *batch, n int, part []listedEntity) (err error) {
		if left[n], err = b.upcast(ctx, steps, part); err == nil && !m.tolerant {
			err = m.fail(left[n].failures...)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, l := range left {
		m.entities, m.failures = append(m.entities, l.spawned...), append(m.failures, l.failures...)
	}
	for n := range steps {
		step := &steps[n]
		m.unmatched = m.unmatched || !step.matched.Load() || step.missingResource() != "" || m.lacksAny(step.refs)
		if step.endsPhase() {
			return m.checkDistinct(step)
		}
	}
	return nil
}

// lacksAny reports whether refs name a component that nothing has.
func (m *migration) lacksAny(refs refPaths) bool {
	for name := range refs {
		if !slices.ContainsFunc(m.entities, func(e listedEntity) bool {
			return slices.ContainsFunc(e.components, func(c ecs.Component) bool { return c.Name == name })
		}) {
			return true
		}
	}
	return false
}

// bind gives the migration's copy of a step the resources that it reads.
func (m *migration) bind(step *Step, resources *Entity) {
	step.matched = new(atomic.Bool)
	for _, name := range step.reads {
		if value := resources.Value(name); value != "" {
			step.resources.Set("", name, value)
		} else if m.someResources {
			step.err = fmt.Errorf("%w, and lacks the resource %q, which the step reads", ErrPartial, name)
		}
	}
}

// fail returns the first of the failures, unless the migration is to go on.
func (m *migration) fail(failures ...*StepError) error {
	if m.tolerant {
		m.failures = append(m.failures, failures...)
	} else if len(failures) > 0 {
		return failures[0]
	}
	return nil
}

// checkDistinct fails each entity to which a step has given an id that another has.
func (m *migration) checkDistinct(step *Step) error {
	holders := make(map[string]*listedEntity, len(m.entities))
	for i := range m.entities {
		e := &m.entities[i]
		if len(e.components) == 0 {
			continue
		}
		other := holders[e.id]
		if holders[e.id] = e; other == nil {
			continue
		}
		if e.was == e.id {
			e, other = other, e // blame the one that moved
		}
		cause := fmt.Errorf("the id %q would go to entity %q as well", e.id, other.was)
		if step.spawns() && other.was == other.id {
			cause = fmt.Errorf("it spawns %q, which exists already", e.id)
		} else if step.spawns() {
			cause = fmt.Errorf("it spawns %q, and so does entity %q", e.id, other.was)
		}
		if err := m.fail(step.failure(e.was, jq.Object(e.components), cause)); err != nil {
			return err
		}
		holders[e.id], e.components = other, nil
	}
	return nil
}
