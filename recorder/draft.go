package recorder

import (
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/recorder/internal/edit"
	"github.com/worldstore/worldstore/recorder/internal/shadow"
)

// draft collects what the game hands over during one tick, as copies of its own
// values. Drafts are reused, so that a steady game allocates nothing for them.
// They are kept small, since the game's goroutine finds them cold at every tick.
type draft struct {
	calls   []call
	columns []column // by the handle's number
	texts   []string // what calls refer to
	size    int      // an estimate of the memory held
}

// call is one call of Set, Remove, Despawn or the like.
type call struct {
	column int32 // negative for a call about a whole entity
	row    int32 // in the column; for a whole entity, its id as a text
	actor  text
	data   text // or deferred, or missing; none for a removal
}

// text is a place in a draft's texts, counted from 1. Zero stands for "".
type text int32

const (
	despawned = -1
	unloaded  = -2
	newID     = -3 // in a partial recorder: the log is known not to have the entity

	deferred text = -1 // the row's value is still to be encoded
	missing  text = -2 // a removal because Sync was not given the entity
)

// column holds one component's rows for a draft.
type column interface {
	key(row int32) (entity, component string)
	encode(row int32) (ecs.Value, error)
	reset()
}

type cells[K Key, T any] struct {
	name string
	plan *shadow.Plan[T]
	rows []cell[K, T]
}

type cell[K Key, T any] struct {
	value T
	key   K
}

func (c *cells[K, T]) key(row int32) (string, string) { return formatKey(c.rows[row].key), c.name }

func (c *cells[K, T]) encode(row int32) (ecs.Value, error) {
	if text := c.plan.Encode(&c.rows[row].value); text != "" {
		return ecs.Value(text), nil
	}
	return ecs.Encode(c.rows[row].value)
}

func (c *cells[K, T]) reset() {
	clear(c.rows)
	c.rows = c.rows[:0]
}

func (d *draft) add(e call, size int) {
	d.calls = append(d.calls, e)
	d.size += delta.EventOverhead + size
}

func (d *draft) keep(s string) text {
	if s == "" {
		return 0
	}
	d.texts = append(d.texts, s)
	return text(len(d.texts))
}

func (d *draft) text(t text) string {
	if t <= 0 {
		return ""
	}
	return d.texts[t-1]
}

// key returns what a call is about. The component is "" for a whole entity.
func (d *draft) key(c call) (entity, component string) {
	if c.column < 0 {
		return d.text(text(c.row)), ""
	}
	return d.columns[c.column].key(c.row)
}

// events encodes the draft, as one event for each call.
func (d *draft) events() ([]ecs.Event, error) {
	events := make([]ecs.Event, len(d.calls))
	for i, e := range d.calls {
		entity, component := d.key(e)
		data := ecs.Value(d.text(e.data))
		if e.data == deferred {
			var err error
			if data, err = d.columns[e.column].encode(e.row); err != nil {
				return nil, fmt.Errorf("encode %s: %w", edit.Describe(entity, component), err)
			}
		}
		events[i] = ecs.Event{Entity: entity, Component: component, Data: data, Actor: d.text(e.actor)}
	}
	return events, nil
}
