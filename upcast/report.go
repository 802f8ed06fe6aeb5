package upcast

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/base/suggest"
)

// Report says what upcasting a state would do.
type Report struct {
	From, To int
	Steps    []StepReport // in the order in which they run
	// Warnings names each component, field or resource that a step looks for and nothing has,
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
	// Spawned, Renamed and Despawned count entities.
	Spawned, Renamed, Despawned int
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
	m := newMigration(state)
	m.tolerant = true
	m.sort()
	report := Report{From: max(state.Version, 1), To: to}
	for n, step := range steps {
		before := m.state(0, 0)
		if m.failures = nil; state.NumValues() > 0 {
			report.Warnings = append(report.Warnings, unmatched(&step, before)...)
		}
		if err := m.run(ctx, steps[n:n+1]); err != nil {
			return Report{}, err
		}
		done := m.report(&step, before)
		if report.Steps = append(report.Steps, done); step.renames() && state.Len() > 0 && done.Renamed+len(done.Failures) == 0 {
			report.Warnings = append(report.Warnings, step.warning("matches nothing: every entity keeps its id"))
		}
	}
	report.Warnings = append(report.Warnings, s.Warnings()...)
	return report, nil
}

// report compares the entities with what they were before a step. It uses that state up.
func (m *migration) report(step *Step, before *ecs.State) StepReport {
	r := StepReport{Version: step.version, Index: step.index, Step: step.String(), Failures: m.failures}
	slices.SortStableFunc(r.Failures, func(a, b *StepError) int { return ecs.CompareIDs(a.Entity, b.Entity) })
	if step.onWorld() && len(r.Failures) > 0 {
		return r // it has changed nothing
	}
	for _, failure := range r.Failures {
		before.SetComponents(failure.Entity, nil)
	}
	var first string
	show := func(source string, changes []ecs.Change) {
		if order := ecs.CompareIDs(source, first); len(changes) > 0 && (r.Example == nil || order < 0) {
			first, r.Example = source, changes
		} else if order == 0 {
			r.Example = append(r.Example, changes...)
		}
	}
	for _, e := range m.entities {
		old := before.Components(e.was)
		switch {
		case len(e.components) == 0 || old == nil && e.id == e.was && !step.onWorld():
			continue
		case e.id != e.was && step.renames():
			r.Renamed, r.Changed = r.Renamed+1, r.Changed+len(changesBetween(e.id, old, e.components))
			show(e.was, slices.Concat(changesBetween(e.was, old, nil), changesBetween(e.id, nil, e.components)))
			before.SetComponents(e.was, nil)
			continue
		case e.id == e.was && old != nil:
			before.SetComponents(e.was, nil)
		case e.id != "":
			r.Spawned, old = r.Spawned+1, nil
		}
		changes := changesBetween(e.id, old, e.components)
		if show(e.was, changes); step.kind == renameComponent {
			changes = changes[:len(changes)/2] // the removal and the addition are one value
		}
		r.Changed += len(changes)
	}
	for id, old := range before.All() {
		if r.Changed += len(old); id != "" {
			r.Despawned++
		}
		show(id, changesBetween(id, old, nil))
	}
	return r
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

func (s *Step) warning(format string, args ...any) string {
	return fmt.Sprintf("version %d, step %d (%s) %s", s.version, s.index, s, fmt.Sprintf(format, args...))
}

// unmatched warns of the names that a step looks for and none of the entities has.
func unmatched(step *Step, state *ecs.State) (warnings []string) {
	components, resources, fields := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for id, entity := range state.All() {
		for _, c := range entity {
			if components[c.Name] = true; id == "" {
				resources[c.Name] = true
			}
			if field := step.soughtField(); c.Name == step.subject && field != "" && !fields[field] {
				for key := range jsontext.Members(string(c.Value)) {
					fields[key] = true
				}
			}
		}
	}
	warn := func(what string, known map[string]bool, names ...string) {
		for _, name := range names {
			if name != "" && !known[name] {
				warnings = append(warnings, step.warning("matches nothing: %s %q%s", what, name, suggest.Hint(name, maps.Keys(known))))
			}
		}
	}
	if warn("there is no component", components, append([]string{step.subject}, step.with...)...); warnings == nil {
		warn("no value has the field", fields, step.soughtField())
	}
	warn("there is no resource", resources, step.reads...)
	// Refs may well name a component that nothing has at present, so only a near miss counts.
	for _, name := range slices.Sorted(maps.Keys(step.refs)) {
		if meant := suggest.Nearest(name, maps.Keys(components)); !components[name] && meant != "" && step.refs[meant] == nil {
			warnings = append(warnings, step.warning("may miss references: refs name the component %q, which nothing has; did you mean %q?", name, meant))
		}
	}
	return warnings
}

// changesBetween is [ecs.Diff] for one entity.
func changesBetween(id string, before, after []ecs.Component) []ecs.Change {
	if slices.Equal(before, after) {
		return nil
	}
	var from, to ecs.State
	from.SetComponents(id, before)
	to.SetComponents(id, after)
	return ecs.Diff(&from, &to)
}
