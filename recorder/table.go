package recorder

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder/internal/shadow"
)

// encodeNowBytes is the size from which a value is encoded by the call that
// gives it, so that one over the limit fails that call and not the recorder.
const encodeNowBytes = ecs.MaxValueBytes / 256

// handle is what the recorder asks of a table of any type.
type handle interface {
	// accepts reports why a stored value cannot be loaded.
	accepts(entity string, value ecs.Value) error
	// load makes the table hold a value, or none, without recording anything.
	// A value that cannot be decoded is kept as it is, and reported.
	load(entity string, value ecs.Value) error
	// drop forgets an entity without recording anything.
	drop(entity string)
	// ignored reports whether the table stores nothing.
	ignored() bool
}

// refresh shows a change that did not come through a handle to the one that tracks it.
func (r *Recorder) refresh(entity, component string, value ecs.Value) {
	if len(r.tracked) == 0 {
		return
	}
	if h := r.tracked[topicOf(entity, component)]; h != nil {
		// Only a rollback to a value of a type that cannot read itself back can fail here.
		_ = h.load(entity, value)
	}
}

// table is the game thread's copy of one component, in the game's own types.
type table[K Key, T any] struct {
	rec     *Recorder
	topic   topic
	number  int32 // of its column in a draft
	capture Capture
	plan    *shadow.Plan[T]

	index map[K]int32
	slots []slot[K, T] // slot 0 is never used, but leads the order
	notes []slotNote   // beside slots, so that comparing touches less memory
	free  []int32
	pass  pass[K, T]

	// given holds the value being looked at. A pointer to a parameter would move it to the heap.
	given T
}

type slot[K Key, T any] struct {
	value T
	key   K
	next  int32  // the slot that was handed over after this one last time
	round uint32 // in which it was last handed over
	state slotState
}

type slotState uint8

const (
	vacant  slotState = iota
	copied            // value holds a private copy
	encoded           // only the note's value is known
)

type slotNote struct {
	entity string
	value  ecs.Value
}

// newTable registers a table and fills it from the recorder's state.
func newTable[K Key, T any](r *Recorder, topic topic, capture Capture) (*table[K, T], error) {
	if err := ecs.CheckName(topic.name); err != nil {
		return nil, err
	}
	if capture.mode == sampled && capture.every < 1 {
		return nil, invalid("Every needs 1 or more ticks, not %d", capture.every)
	}
	if r.tracked[topic] != nil {
		return nil, invalid("it is tracked already")
	}
	plan, err := shadow.For[T]()
	if err != nil {
		return nil, invalid("%w", err)
	}
	if plan.Class == shadow.Plain {
		if _, err := ecs.Encode(plan.Specimen()); err != nil {
			return nil, err
		}
	}
	if err := r.upgradeHead(context.Background()); err != nil {
		return nil, err
	}

	t := &table[K, T]{
		rec: r, topic: topic, number: int32(len(r.handles)), capture: capture, plan: plan,
		index: map[K]int32{}, slots: make([]slot[K, T], 1), notes: make([]slotNote, 1),
	}
	t.pass.visit = t.visit
	if err := t.loadAll(r.line.state); err != nil {
		return nil, err
	}
	if capture.mode == sampled {
		r.line.sampler[topic] = &sample{every: capture.every, held: ledger{}}
	}
	r.handles, r.tracked[topic] = append(r.handles, t), t
	return t, nil
}

func (t *table[K, T]) loadAll(state *ecs.State) error {
	if t.topic.resource {
		return t.load("", state.Value("", t.topic.name))
	}
	var ids []string
	for id, components := range state.All() {
		if id != "" && slices.ContainsFunc(components, func(c ecs.Component) bool { return c.Name == t.topic.name }) {
			ids = append(ids, id)
		}
	}
	// In this order the slots lie as a resumed game is likely to hand them over.
	slices.SortFunc(ids, ecs.CompareIDs)
	for _, id := range ids {
		if err := t.load(id, state.Value(id, t.topic.name)); err != nil {
			return err
		}
	}
	return nil
}

func (t *table[K, T]) parse(entity string, value ecs.Value) (key K, v T, err error) {
	key, ok := parseKey[K](entity)
	if !ok {
		return key, v, invalid("entity %q has component %q, but its id is no %v", entity, t.topic.name, reflect.TypeFor[K]())
	}
	if v, err = ecs.Decode[T](value); err != nil {
		err = fmt.Errorf("%s: %w", describe(entity, t.topic.name), err)
	}
	return key, v, err
}

func (t *table[K, T]) accepts(entity string, value ecs.Value) error {
	_, _, err := t.parse(entity, value)
	return err
}

func (t *table[K, T]) ignored() bool { return t.capture.mode == never }

func (t *table[K, T]) drop(entity string) {
	if key, ok := parseKey[K](entity); ok && t.index[key] != 0 {
		t.vacate(t.index[key])
	}
}

func (t *table[K, T]) load(entity string, value ecs.Value) error {
	if value == "" {
		t.drop(entity)
		return nil
	}
	key, v, err := t.parse(entity, value)
	if err != nil && formatKey(key) != entity {
		return err
	}
	i := t.index[key]
	if i == 0 {
		i = t.occupy(key, entity)
	}
	if err != nil || t.plan.Class == shadow.Opaque {
		t.slots[i].state, t.notes[i].value = encoded, value
	} else {
		t.slots[i].state, t.slots[i].value, t.notes[i].value = copied, v, ""
	}
	return err
}

func (t *table[K, T]) occupy(key K, entity string) int32 {
	var i int32
	if n := len(t.free); n > 0 {
		i, t.free = t.free[n-1], t.free[:n-1]
	} else {
		i = int32(len(t.slots))
		t.slots, t.notes = append(t.slots, slot[K, T]{}), append(t.notes, slotNote{})
	}
	t.slots[i] = slot[K, T]{key: key, round: t.pass.round - 1}
	t.notes[i].entity = entity
	t.index[key] = i
	return i
}

func (t *table[K, T]) vacate(i int32) {
	if t.slots[i].round == t.pass.round {
		t.pass.seen-- // a hand-over may despawn what it has just visited
	}
	delete(t.index, t.slots[i].key)
	t.slots[i], t.notes[i] = slot[K, T]{}, slotNote{}
	t.free = append(t.free, i)
}

// put records t.given for a key whose slot is i, or 0 if it has none, and returns
// its slot. The actor is asked for only if there is a change. After an error the
// key keeps what it had.
func (t *table[K, T]) put(i int32, key K, actor func(K) string) (int32, error) {
	if i != 0 && t.capture.mode == once {
		return i, nil
	}
	entity := t.notes[i].entity
	if i == 0 {
		if entity = formatKey(key); !t.topic.resource {
			if err := ecs.CheckName(entity); err != nil {
				return 0, fmt.Errorf("component %q: entity id: %w", t.topic.name, err)
			}
		}
	}
	c, size, err := t.freeze()
	if err == nil && t.slots[i].state == encoded && t.notes[i].value == c.encoded {
		return i, nil
	}
	e := edit{entity: entity, column: t.number}
	if err == nil {
		e.actor, err = actorOf(key, actor)
	}
	if err != nil {
		return i, fmt.Errorf("%s: %w", describe(entity, t.topic.name), err)
	}

	if i == 0 {
		i = t.occupy(key, entity)
		t.rec.noteID(entity)
	}
	if s := &t.slots[i]; t.plan.Class == shadow.Opaque {
		s.state, t.notes[i].value = encoded, c.encoded
	} else {
		s.state, s.value = copied, c.value
	}
	column := t.column()
	e.row = int32(len(column.rows))
	column.rows = append(column.rows, c)
	t.rec.draft.add(e, size)
	return i, nil
}

// freeze returns t.given in a form that the game cannot change, and its size.
// Nothing changes a frozen value, so the slot and the draft share it.
func (t *table[K, T]) freeze() (c cell[T], size int, err error) {
	if t.plan.Class != shadow.Opaque {
		contents := t.plan.Detach(&t.given)
		c.value, size = t.given, contents.Bytes
		if t.plan.Class == shadow.Plain && size < encodeNowBytes && !contents.BadKey {
			return c, size, nil
		}
	}
	if c.encoded, err = ecs.Encode(t.given); err == nil && c.encoded == "" {
		err = invalid("the value encodes to null, which means absent: remove the component instead")
	}
	return c, len(c.encoded), err
}

func actorOf[K Key](key K, actor func(K) string) (string, error) {
	if actor == nil {
		return "", nil
	}
	name := actor(key)
	return name, checkActor(name)
}

func checkActor(name string) error {
	if name == "" {
		return nil
	}
	if err := ecs.CheckName(name); err != nil {
		return fmt.Errorf("actor: %w", err)
	}
	return nil
}

// column returns the table's column in the open draft.
func (t *table[K, T]) column() *cells[T] {
	d := t.rec.draft
	if missing := int(t.number) + 1 - len(d.columns); missing > 0 {
		d.columns = append(d.columns, make([]column, missing)...)
	}
	c, ok := d.columns[t.number].(*cells[T])
	if !ok {
		c = &cells[T]{name: t.topic.name}
		d.columns[t.number] = c
	}
	return c
}

func (t *table[K, T]) set(key K, value T, actor string) error {
	if t.ignored() {
		return nil
	}
	t.given = value
	i := t.index[key]
	if s := &t.slots[i]; s.state == copied && t.plan.Equal(&s.value, &t.given) {
		return nil
	}
	_, err := t.put(i, key, func(K) string { return actor })
	return err
}

func (t *table[K, T]) remove(key K, actor string) error {
	i := t.index[key]
	if i == 0 || t.ignored() {
		return nil
	}
	return t.removeSlot(i, func(K) string { return actor })
}

func (t *table[K, T]) removeSlot(i int32, actor func(K) string) error {
	entity := t.notes[i].entity
	name, err := actorOf(t.slots[i].key, actor)
	if err != nil {
		return fmt.Errorf("%s: %w", describe(entity, t.topic.name), err)
	}
	t.column()
	t.rec.draft.add(edit{entity: entity, actor: name, column: t.number, row: removed}, 0)
	t.vacate(i)
	return nil
}

// get returns a copy of a value that the caller may change.
func (t *table[K, T]) get(key K) (v T, ok bool) {
	switch i := t.index[key]; t.slots[i].state {
	case copied:
		t.given = t.slots[i].value
		t.plan.Detach(&t.given)
		return t.given, true
	case encoded:
		v, err := ecs.Decode[T](t.notes[i].value)
		return v, err == nil
	}
	return v, false
}
