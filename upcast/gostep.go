package upcast

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/base/panics"
)

// Func converts each value of a component with a Go function. Old must have a
// field for everything stored, since the rest would be lost; a result that encodes
// to null, such as a nil pointer, removes the component.
//
// Only the name is stored with a world, so keep it unique and never reuse it.
// The function must depend on its argument alone, and is called concurrently.
func Func[Old, New any](name, component string, convert func(Old) (New, error)) Step {
	step := Step{kind: componentGo, name: name, component: component}
	if convert == nil {
		return step
	}
	step.convert = func(value ecs.Value) (ecs.Value, error) {
		old, err := ecs.Decode[Old](value)
		if err != nil {
			return "", err
		}
		converted, err := convert(old)
		if err != nil {
			return "", err
		}
		encoded, err := encode(converted)
		return ecs.Value(keepDigits(string(value), string(encoded))), err
	}
	return step
}

// EntityFunc runs a Go function on each entity that has all the components in
// with. It may set and remove components, or despawn the entity. Resources are
// left alone. The rules for the name and the function are those of [Func].
func EntityFunc(name string, edit func(*Entity) error, with ...string) Step {
	return Step{kind: entityGo, name: name, edit: edit, with: slices.Clone(with)}
}

// keepDigits respells the fractions in after that a trip through float64 has only
// reformatted, such as 1.1 for 1.10, as they stood in the same place in before.
// Whole numbers stay as they are, since the new type may be an integer.
func keepDigits(before, after string) string {
	if before == after || !strings.Contains(after, ".") {
		return after
	}
	if before[0] != after[0] && strings.ContainsAny(before[:1]+after[:1], `{["`) || after[0] == '"' {
		return after
	}
	var parts []string
	switch after[0] {
	case '{':
		old := maps.Collect(jsontext.Members(before))
		for _, f := range splitFields(nil, after) {
			if was, ok := old[f.key]; ok {
				f.value = keepDigits(was, f.value)
			}
			parts = append(parts, f.quotedKey+":"+f.value)
		}
	case '[':
		old := slices.Collect(jsontext.Elements(before))
		parts = slices.Collect(jsontext.Elements(after))
		for i := range min(len(old), len(parts)) {
			parts[i] = keepDigits(old[i], parts[i])
		}
	default:
		if ecs.Value(before).Equal(ecs.Value(after)) {
			return before
		}
		return after
	}
	return after[:1] + strings.Join(parts, ",") + after[len(after)-1:]
}

// registry holds the Go steps of this program by name.
var registry sync.Map

// Register makes Go steps available, by name, to the schemas that can only name
// them: those read from a file or stored with a world. A game calls it at start-up,
// and so does its own build of worldctl. A later step replaces an earlier one of
// the same name. Steps that hold no Go function are ignored.
func Register(steps ...Step) {
	for _, step := range steps {
		if step.hasFunc() {
			registry.Store(step.name, &step)
		}
	}
}

// GoSteps returns the steps that hold a Go function, for [Register].
func (s *Schema) GoSteps() []Step {
	return slices.DeleteFunc(slices.Clone(s.between(1, s.Version())), func(step Step) bool { return !step.hasFunc() })
}

func (s *Step) hasFunc() bool {
	return s.convert != nil || s.edit != nil || s.rename != nil || s.editWorld != nil
}

// implementation returns the step that holds the function for s.
func (s *Step) implementation() (*Step, error) {
	if s.hasFunc() {
		return s, nil
	}
	entry, _ := registry.Load(s.name)
	found, ok := entry.(*Step)
	if !ok {
		return nil, fmt.Errorf("%w %q, of which a schema holds only the name; use the game's own build of worldctl, "+
			"whose main passes the step to upcast.Register (see examples/gamectl), or read the values as written (--as-written)",
			ErrMissingStep, s.name)
	}
	if found.kind != s.kind || found.component != s.component {
		return nil, fmt.Errorf("%w %q: the step registered under that name is %q", ErrMissingStep, s.name, found)
	}
	return found, nil
}

// runGo runs a Go step on the entity, or on one component. A panic becomes an error,
// because it happens on a goroutine where the game could not recover it.
func (e *Entity) runGo(step *Step) (err error) {
	e.step = step
	if step, err = step.implementation(); err != nil {
		return err
	}
	return panics.Catch(func() error {
		if step.edit != nil {
			return step.edit(e)
		}
		value, err := step.convert(e.Value(step.component))
		if err == nil {
			e.put(step.component, value)
		}
		return err
	})
}

// ID returns the entity's id.
func (e *Entity) ID() string { return e.id }

// Value returns a component's value, which is empty if the entity lacks it.
func (e *Entity) Value(component string) ecs.Value {
	if i := e.find(component); i >= 0 {
		return e.text(i)
	}
	return ""
}

// Get decodes a component with [ecs.Decode], and reports whether the entity has it.
func Get[T any](e *Entity, component string) (value T, ok bool, err error) {
	return decode[T]("component", component, e.Value(component))
}

func decode[T any](what, name string, text ecs.Value) (value T, ok bool, err error) {
	if text == "" {
		return value, false, nil
	}
	if value, err = ecs.Decode[T](text); err != nil {
		return value, true, fmt.Errorf("%s %q: %w", what, name, err)
	}
	return value, true, nil
}

// Set gives a component a value: an [ecs.Value], or anything that [ecs.Encode]
// takes. A value that encodes to null is an error; use [Entity.Remove].
func (e *Entity) Set(component string, value any) error {
	text, err := encode(value)
	if err == nil && text == "" {
		err = invalidf(0, "the value encodes to null; Remove takes a component away")
	}
	if err == nil {
		err = ecs.CheckName(component)
	}
	if err != nil {
		return fmt.Errorf("set component %q: %w", component, err)
	}
	if old := e.Value(component); old != "" {
		text = ecs.Value(keepDigits(string(old), string(text)))
	}
	e.put(component, text)
	return nil
}

// Remove takes a component away, if the entity has it.
func (e *Entity) Remove(component string) { e.put(component, "") }

// Despawn removes every component.
func (e *Entity) Despawn() { e.cells = e.cells[:0] }
