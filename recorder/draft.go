package recorder

import (
	"fmt"
	"sync"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// draft collects what the game hands over during one tick, as copies of its own
// values. Drafts are reused, so that a steady game allocates nothing for them.
// They are kept small, since the game's goroutine finds them cold at every tick.
type draft struct {
	edits   []edit
	columns []column // by the handle's number
	texts   []string // what edits refer to
	size    int      // an estimate of the memory held
}

// edit is one call of Set, Remove or Despawn.
type edit struct {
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
	address(row int32) address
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

func (c *cells[K, T]) address(row int32) address {
	return address{formatKey(c.rows[row].key), c.name}
}

func (c *cells[K, T]) encode(row int32) (ecs.Value, error) { return ecs.Encode(c.rows[row].value) }

func (c *cells[K, T]) reset() {
	clear(c.rows)
	c.rows = c.rows[:0]
}

func (d *draft) add(e edit, size int) {
	d.edits = append(d.edits, e)
	d.size += eventOverhead + size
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
	events := make([]ecs.Event, len(d.edits))
	for i, e := range d.edits {
		if e.column == despawned {
			events[i] = ecs.Event{Entity: d.text(text(e.row)), Actor: d.text(e.actor)}
			continue
		}
		at, data := d.columns[e.column].address(e.row), ecs.Value(d.text(e.data))
		if e.data == deferred {
			var err error
			if data, err = d.columns[e.column].encode(e.row); err != nil {
				return nil, fmt.Errorf("encode %s: %w", describe(at.entity, at.component), err)
			}
		}
		events[i] = ecs.Event{Entity: at.entity, Component: at.component, Data: data, Actor: d.text(e.actor)}
	}
	return events, nil
}

// job is work for the encoder. Each part is optional.
type job struct {
	draft    *draft
	tick     *eventstore.Entry // the draft's header; without one its changes stay loose
	confirm  ecs.Tick          // or noTick
	reserved int               // bytes set aside in the outbox
}

// encoder turns drafts into ticks on a goroutine of its own, which runs only
// while there is work.
type encoder struct {
	line  *timeline
	out   *outbox
	spare chan *draft

	mu       sync.Mutex
	progress sync.Cond
	jobs     []job // the first is being done
	done     int
}

const spareDrafts = 8

func newEncoder(line *timeline, out *outbox) *encoder {
	e := &encoder{line: line, out: out, spare: make(chan *draft, spareDrafts)}
	e.progress.L = &e.mu
	return e
}

func (e *encoder) newDraft() *draft {
	select {
	case d := <-e.spare:
		return d
	default:
		return &draft{}
	}
}

func (e *encoder) recycle(d *draft) {
	// A draft that grew for a burst, such as the first tick, would keep that memory for ever.
	if cap(d.edits) > 4*len(d.edits)+1<<14 {
		return
	}
	clear(d.texts)
	d.edits, d.texts, d.size = d.edits[:0], d.texts[:0], 0
	for _, c := range d.columns {
		if c != nil {
			c.reset()
		}
	}
	select {
	case e.spare <- d:
	default:
	}
}

func (e *encoder) submit(j job) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.jobs = append(e.jobs, j); len(e.jobs) == 1 {
		go e.run()
	}
}

// drain returns once the jobs submitted so far are done. It never waits for the database.
func (e *encoder) drain() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for target := e.done + len(e.jobs); e.done < target; {
		e.progress.Wait()
	}
}

func (e *encoder) run() {
	for more := true; more; {
		e.mu.Lock()
		j := e.jobs[0]
		e.mu.Unlock()
		if err := e.do(j); err != nil {
			e.out.fail(err)
		}
		e.mu.Lock()
		e.jobs[0] = job{}
		e.jobs = e.jobs[1:]
		e.done++
		more = len(e.jobs) > 0
		e.mu.Unlock()
		e.progress.Broadcast()
	}
}

func (e *encoder) do(j job) error {
	if e.out.failure() != nil {
		return nil // nothing more will be stored
	}
	var events []ecs.Event
	if j.draft != nil {
		var err error
		if events, err = j.draft.events(); err != nil {
			return err
		}
		e.recycle(j.draft)
	}

	t := e.line
	t.mu.Lock()
	defer t.mu.Unlock()
	var s step
	if j.tick != nil {
		s.Entry = *j.tick
	}
	s.Events, s.before = make([]ecs.Event, 0, len(events)), make([]ecs.Value, 0, len(events))
	for _, event := range events {
		s.apply(t.state, event)
	}
	if j.tick != nil {
		t.push(s)
	} else {
		t.loose.noteAll(&s)
	}
	e.out.put(t.confirm(j.confirm), j.reserved)
	return nil
}
