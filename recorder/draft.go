package recorder

import (
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/recorder/internal/edit"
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

// call is one call of Set, Remove or Despawn.
type call struct {
	column int32 // or despawned
	row    int32 // in the column; for a despawn, the entity's id as a text
	actor  text
	data   text // or deferred; none for a removal
}

// text is a place in a draft's texts, counted from 1. Zero stands for "".
type text int32

const (
	despawned      = -1
	deferred  text = -1 // the row's value is still to be encoded
)

// column holds one component's rows for a draft.
type column interface {
	key(row int32) (entity, component string)
	encode(row int32) (ecs.Value, error)
	reset()
}

type cells[K Key, T any] struct {
	name string
	rows []cell[K, T]
}

type cell[K Key, T any] struct {
	value T
	key   K
}

func (c *cells[K, T]) key(row int32) (string, string) { return formatKey(c.rows[row].key), c.name }

func (c *cells[K, T]) encode(row int32) (ecs.Value, error) { return ecs.Encode(c.rows[row].value) }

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

// events encodes the draft.
func (d *draft) events() ([]ecs.Event, error) {
	events := make([]ecs.Event, len(d.calls))
	for i, e := range d.calls {
		if e.column == despawned {
			events[i] = ecs.Event{Entity: d.text(text(e.row)), Actor: d.text(e.actor)}
			continue
		}
		entity, component := d.columns[e.column].key(e.row)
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
