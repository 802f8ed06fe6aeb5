package upcast

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/jq"
)

// Entity is one entity on its way through the steps. A function given to
// [EntityFunc] or [SpawnFunc] may use it until it returns.
type Entity struct {
	id      string
	cells   []cell
	failure *StepError // the later steps pass over an entity that has failed
	step    *Step      // the Go step that has it
	spawned []*Entity

	// Scratch space, reused from one entity to the next.
	fields []field
	buf    []byte
}

// cell is one component. The first field step splits its value into fields, the
// later ones edit those, and the text is put together again only when needed.
type cell struct {
	name   string
	value  ecs.Value
	fields []field // nil until split
	edited bool    // fields is ahead of value
}

type field struct{ key, quotedKey, value string }

// roomForDefaults is the spare capacity of a cell's fields.
const roomForDefaults = 4

func quote(text string) string { return jsontext.Quote(text) }

// splitFields appends the members of a compact object, with each key as it was spelt.
func splitFields(dst []field, object string) []field {
	for at := 1; at < len(object)-1; {
		colon := jsontext.End(object, at)
		end := jsontext.End(object, colon+1)
		dst = append(dst, field{jsontext.Unquote(object[at:colon]), object[at:colon], object[colon+1 : end]})
		at = end + 1
	}
	return dst
}

func appendFields(dst []byte, fields []field) []byte {
	dst = append(dst, '{')
	for i, f := range fields {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(dst, f.quotedKey...)
		dst = append(dst, ':')
		dst = append(dst, f.value...)
	}
	return append(dst, '}')
}

func (e *Entity) reset(id string, components []ecs.Component) {
	e.id, e.cells, e.fields, e.failure, e.spawned = id, e.cells[:0], e.fields[:0], nil, e.spawned[:0]
	for _, c := range components {
		e.cells = append(e.cells, cell{name: c.Name, value: c.Value})
	}
}

// Components returns the entity's components, sorted by name.
func (e *Entity) Components() []ecs.Component {
	if len(e.cells) == 0 {
		return nil
	}
	components := make([]ecs.Component, len(e.cells))
	for i := range e.cells {
		components[i] = ecs.Component{Name: e.cells[i].name, Value: e.text(i)}
	}
	slices.SortFunc(components, func(a, b ecs.Component) int { return strings.Compare(a.Name, b.Name) })
	return components
}

func (e *Entity) find(component string) int {
	return slices.IndexFunc(e.cells, func(c cell) bool { return c.name == component })
}

func (e *Entity) text(i int) ecs.Value {
	c := &e.cells[i]
	if c.edited {
		e.buf = appendFields(e.buf[:0], c.fields)
		c.value, c.edited = ecs.Value(e.buf), false
	}
	return c.value
}

// put sets a component, or removes it if the value is absent.
func (e *Entity) put(component string, value ecs.Value) {
	i := e.find(component)
	switch absent := value == "" || value == "null"; {
	case absent && i >= 0:
		e.cells = slices.Delete(e.cells, i, i+1)
	case absent:
	case i >= 0:
		e.cells[i] = cell{name: component, value: value}
	default:
		e.cells = append(e.cells, cell{name: component, value: value})
	}
}

// takes reports whether a step applies to the entity.
func (e *Entity) takes(step *Step) bool {
	if e.failure != nil {
		return false
	}
	if step.subject != "" {
		return e.find(step.subject) >= 0
	}
	return (e.id != "" || step.renames()) && len(e.cells) > 0 && !slices.ContainsFunc(step.with, func(name string) bool { return e.find(name) < 0 })
}

// input returns what a step is given: one component, or an object of them all.
func (e *Entity) input(step *Step) ecs.Value {
	if step.subject != "" {
		return e.Value(step.subject)
	}
	return jq.Object(e.Components())
}

// run applies a step other than a jq program. If that fails, it returns the step's input too.
func (e *Entity) run(step *Step) (input ecs.Value, err error) {
	switch {
	case step.err != nil:
		err = step.err
	case step.kind == addComponent:
		if e.find(step.component) < 0 {
			e.put(step.component, step.value)
		}
	case step.kind == dropComponent:
		e.Remove(step.component)
	case step.kind == renameComponent && e.find(step.to) >= 0:
		err = fmt.Errorf("%q exists already; drop or merge it in an earlier step", step.to)
	case step.kind == renameComponent:
		e.cells[e.find(step.from)].name = step.to
	case step.kind == componentGo:
		err = e.runGo(step)
	case step.onEntity():
		before := e.Components()
		if err := cmp.Or(e.runGo(step), e.checkSpawned(step)); err != nil {
			return jq.Object(before), err
		}
	default:
		err = e.runOnFields(step, &e.cells[e.find(step.component)])
	}
	if err != nil { // a step on one component leaves it as it was
		return e.input(step), err
	}
	return "", nil
}

func (e *Entity) runOnFields(step *Step, c *cell) error {
	if c.fields == nil {
		if !strings.HasPrefix(string(c.value), "{") {
			if step.kind == defaultField {
				return errors.New("the value is not an object, so it cannot have a field; reshape it with a jq step")
			}
			return nil
		}
		start := len(e.fields)
		e.fields = splitFields(e.fields, string(c.value))
		end := len(e.fields)
		e.fields = slices.Grow(e.fields, roomForDefaults)[:end+roomForDefaults]
		c.fields = e.fields[start:end:len(e.fields)]
	}
	switch step.kind {
	case renameField:
		if at := c.index(step.from); at >= 0 {
			if c.index(step.to) >= 0 {
				return fmt.Errorf("the field %q exists already; drop or merge it in an earlier step", step.to)
			}
			c.fields[at].key, c.fields[at].quotedKey, c.edited = step.to, step.quotedKey, true
		}
	case defaultField:
		if c.index(step.field) < 0 {
			c.fields, c.edited = append(c.fields, field{step.field, step.quotedKey, string(step.value)}), true
		}
	case dropField:
		if at := c.index(step.field); at >= 0 {
			c.fields, c.edited = slices.Delete(c.fields, at, at+1), true
		}
	}
	return nil
}

func (c *cell) index(key string) int {
	return slices.IndexFunc(c.fields, func(f field) bool { return f.key == key })
}

// takeResult stores what the program of a jq step gave.
func (e *Entity) takeResult(step *Step, result ecs.Value) error {
	if step.kind == componentJQ {
		value, err := acceptResult(e.Value(step.component), result)
		if err == nil {
			e.put(step.component, value)
		}
		return err
	}
	if step.kind == spawnJQ {
		return e.takeSpawned(step, result)
	}
	return e.takeComponents(result)
}

// takeComponents replaces the components by those of an object from jq.
func (e *Entity) takeComponents(result ecs.Value) error {
	if result == "" || result == "null" {
		result = "{}"
	}
	if result[0] != '{' {
		return fmt.Errorf("the result must be an object of components, or null to despawn, not %s", abridge(string(result), 60))
	}
	fields := splitFields(nil, string(result))
	for i, f := range fields {
		value, err := acceptResult(e.Value(f.key), ecs.Value(f.value))
		if err = errors.Join(ecs.CheckName(f.key), err); err != nil {
			return fmt.Errorf("component %q of the result: %w", f.key, err)
		}
		fields[i].value = string(value)
	}
	e.Despawn()
	for _, f := range fields {
		e.put(f.key, ecs.Value(f.value))
	}
	return nil
}

// acceptResult checks that a value from jq can be stored. It prefers the old bytes
// where jq did no more than respell the escapes in a string.
func acceptResult(old, result ecs.Value) (ecs.Value, error) {
	if result == "" {
		return "", nil
	}
	if result == old || strings.Contains(string(old), `\`) && old.Equal(result) {
		return old, nil
	}
	return ecs.ParseValue([]byte(result))
}
