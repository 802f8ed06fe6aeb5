package jsonline

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/savefile/internal/spelling"
)

// collection walks the object or array that is next. It reports null, and takes
// {} and [] for each other, since Lua and PHP cannot tell them apart.
func (d *Decoder) collection(opener byte, want string, item func() error) (null bool, err error) {
	c, err := d.peek()
	if err != nil {
		return false, d.unexpected(err, want)
	}
	if c == opener {
		d.pos, d.depth = d.pos+1, d.depth+1
		return false, d.sequence(opener+2, item) // Each closer is two past its opener in ASCII.
	}
	value, err := d.value()
	if err == nil && value != "null" && value != "{}" && value != "[]" {
		err = fmt.Errorf("expected %s, found %.40s", want, value)
	}
	return value == "null", err
}

// nameKey reads a key that is an id or a component's name.
func (d *Decoder) nameKey() (string, error) {
	if name, ok := d.plainText(); ok {
		if _, err := d.take(':', ':', "':'"); err != nil || name != "" {
			return name, err
		}
		return "", ecs.CheckName(name)
	}
	name, err := d.key()
	if err != nil {
		return "", err
	}
	return name, ecs.CheckName(name)
}

// data reads a component's value, which is "" for null.
func (d *Decoder) data() (ecs.Value, error) {
	value, err := d.value()
	if value == "null" {
		return "", err
	}
	return ecs.Value(value), err
}

// frame reads "entities". It returns nil for null.
func (d *Decoder) frame() (*ecs.State, error) {
	state := ecs.NewState(d.entities)
	var scratch []ecs.Component
	empty := map[string]bool{}
	null, err := d.collection('{', `"entities" to be an object of entities by id`, func() error {
		id, err := d.nameKey()
		if err != nil {
			return fmt.Errorf("entities: %w", err)
		}
		if state.Components(id) != nil || empty[id] {
			return fmt.Errorf("entities: the key %q is repeated", id)
		}
		if scratch, err = d.components(scratch[:0]); err != nil {
			return fmt.Errorf("entity %q: %w", id, err)
		}
		if len(scratch) == 0 {
			empty[id] = true
		} else {
			state.SetComponents(id, slices.Clone(scratch))
		}
		return nil
	})
	if null || err != nil {
		return nil, err
	}
	d.entities = state.Len()
	return state, nil
}

// actors reads a frame's "actors".
func (d *Decoder) actors() (map[string]string, error) {
	actors := map[string]string{}
	_, err := d.collection('{', "an object of actors by entity id", func() error {
		id, err := d.key()
		if err == nil && id != "" {
			err = ecs.CheckName(id)
		}
		if err != nil {
			return err
		}
		if _, repeated := actors[id]; repeated {
			return fmt.Errorf("the key %q is repeated", id)
		}
		actors[id], err = d.name(true, true)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("actors: %w", err)
	}
	return actors, nil
}

// maxNullNames bounds the notices about null components.
const maxNullNames = 50

// components appends the members of an object that are not null, sorted by name.
func (d *Decoder) components(dst []ecs.Component) ([]ecs.Component, error) {
	_, err := d.collection('{', "an object of components by name", func() error {
		name, err := d.nameKey()
		if err != nil {
			return err
		}
		value, err := d.data()
		if err != nil {
			return fmt.Errorf("component %q: %w", name, err)
		}
		switch {
		case value != "":
		case d.opts.NullAsMarker:
			value = "{}"
		case len(d.nullNames) < maxNullNames && !slices.Contains(d.nullNames, name):
			d.nullNames = append(d.nullNames, strings.Clone(name))
		}
		dst = append(dst, ecs.Component{Name: name, Value: value})
		// Checking at each doubling stops an endless run of one key.
		if n := len(dst); n >= 1<<10 && n&(n-1) == 0 {
			return sortComponents(dst)
		}
		return nil
	})
	if err == nil {
		err = sortComponents(dst)
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(dst, func(c ecs.Component) bool { return c.Value == "" }), nil
}

// sortComponents sorts by name, and refuses a name that occurs twice.
func sortComponents(components []ecs.Component) error {
	slices.SortFunc(components, func(a, b ecs.Component) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(components); i++ {
		if components[i].Name == components[i-1].Name {
			return fmt.Errorf("the key %q is repeated", components[i].Name)
		}
	}
	return nil
}

// eventBlock is how many events of a long delta are held together. One growing
// slice would cost several times their size in discarded copies.
const eventBlock = 1 << 16

// eventList reads an array of events. It returns nil only for null.
func (d *Decoder) eventList(sizeHint int) ([]ecs.Event, error) {
	var blocks [][]ecs.Event
	events := make([]ecs.Event, 0, min(sizeHint+sizeHint/8, eventBlock))
	null, err := d.collection('[', `"events" to be an array`, func() error {
		if len(events) == eventBlock {
			blocks, events = append(blocks, events), make([]ecs.Event, 0, eventBlock)
		}
		events = append(events, ecs.Event{})
		if err := d.event(&events[len(events)-1]); err != nil {
			return fmt.Errorf("event %d: %w", len(blocks)*eventBlock+len(events), err)
		}
		return nil
	})
	if null || err != nil {
		return nil, err
	}
	if blocks != nil {
		events = slices.Concat(append(blocks, events)...)
	}
	return events, nil
}

var eventKeys = []string{"entity", "component", "data", "actor", "despawn"}

// The bit of each of eventKeys.
const (
	hasEntity = 1 << iota
	hasComponent
	hasData
	hasActor
	hasDespawn
)

func (d *Decoder) event(e *ecs.Event) error {
	if _, err := d.take('{', '{', "an object"); err != nil {
		return err
	}
	d.depth++
	var seen int
	var despawn bool
	for {
		more, err := d.more('}', seen == 0)
		if err != nil {
			return err
		}
		if !more {
			break
		}
		key, err := d.nameKey()
		if err != nil {
			return err
		}
		var bit int
		switch key {
		case "entity":
			bit = hasEntity
			e.Entity, err = d.name(true, false)
		case "component":
			bit = hasComponent
			e.Component, err = d.name(false, false)
		case "data":
			bit = hasData
			e.Data, err = d.data()
		case "actor":
			bit = hasActor
			e.Actor, err = d.name(true, true)
		case "despawn":
			bit = hasDespawn
			var value string
			if value, err = d.value(); err == nil {
				despawn, err = boolean(value)
			}
		default:
			return unknownKey(key, eventKeys, "")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		if seen&bit != 0 {
			return fmt.Errorf("the key %q is repeated", key)
		}
		seen |= bit
	}
	switch {
	case despawn && e.Entity == "":
		return errors.New(`a despawn needs an "entity"`)
	case despawn && (e.Component != "" || e.Data != ""):
		return errors.New(`a despawn takes no "component" or "data"; to remove one component, give it "data":null`)
	case despawn:
	case e.Component == "":
		return errors.New(`the event has neither a "component" nor "despawn":true`)
	case seen&hasData == 0:
		return errors.New(`the event has no "data"; null removes the component, and {} is a marker`)
	}
	return nil
}

// name reads a string or null, and if numeric is set a whole number too.
func (d *Decoder) name(numeric, mayBeEmpty bool) (string, error) {
	name, plain := d.plainText()
	if !plain {
		value, err := d.value()
		switch {
		case err != nil || value == "null":
			return "", err
		case value[0] == '"':
			name = jsontext.Unquote(value)
		case numeric && (value[0] == '-' || value[0]-'0' <= 9):
			var whole bool
			if name, whole = spelling.Whole(value); !whole {
				return "", fmt.Errorf("%.40s is neither a string nor a whole number", value)
			}
		default:
			return "", fmt.Errorf("%.40s is not a string", value)
		}
	}
	if name == "" && mayBeEmpty || name != "" && plain {
		return name, nil
	}
	return name, ecs.CheckName(name)
}
