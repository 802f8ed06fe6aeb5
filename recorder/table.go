package recorder

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/recorder/internal/edit"
	"github.com/worldstore/worldstore/recorder/internal/shadow"
)

// encodeNowBytes is the size from which a value is encoded by the call that
// gives it, so that one over the limit fails that call and not the recorder.
const encodeNowBytes = ecs.MaxValueBytes / 256

// anyTable is what the recorder asks of a table of any type.
type anyTable interface {
	// accepts reports why a stored value cannot be loaded.
	accepts(entity string, value ecs.Value) error
	// load makes the table hold a value, or none, without recording anything.
	// A value that cannot be decoded is kept as it is, and reported.
	load(entity string, value ecs.Value) error
	// dequeue makes the table's oldest queued call of Set.
	dequeue()
	// ignored reports whether the table stores nothing.
	ignored() bool
}

// tableOf returns the table that tracks a value, or nil.
func (r *Recorder) tableOf(entity, component string) anyTable {
	if len(r.tracked) == 0 { // as in an import, which asks for every event
		return nil
	}
	return r.tracked[tableNameOf(entity, component)]
}

// refresh shows a change that did not come through a handle to the one that tracks it.
func (r *Recorder) refresh(entity, component string, value ecs.Value) {
	if h := r.tableOf(entity, component); h != nil {
		if !r.timeline.loaded(entity) {
			value = ""
		}
		// Only a rollback to a value of a type that cannot read itself back can fail here.
		_ = h.load(entity, value)
	}
}

// table is the game thread's copy of one component, in the game's own types.
type table[K Key, T any] struct {
	rec     *Recorder
	id      tableName
	number  int32 // of its column in a draft
	capture Capture
	plan    *shadow.Plan[T]
	textual bool // K is a string

	homes     []int32         // a key's slot, by [spread], unless another key came first; a power of two long
	displaced map[K]int32     // the slots of those other keys
	slots     []slot[K, T]    // slot 0 is never used, but leads the order
	texts     map[K]ecs.Value // of the slots that are encoded
	free      []int32
	pass      syncPass[K, T]

	queue    []queuedSet[K, T]
	dequeued int
	fetched  slotState // keeps the compiler from dropping the loads that fill the cache

	// given holds the value being looked at. A pointer to a parameter would move it to the heap.
	given T
}

type slot[K Key, T any] struct {
	value T
	key   K
	next  int32  // the slot that was handed over after this one last time
	round uint16 // in which it was last handed over
	state slotState
}

type slotState uint8

const (
	vacant  slotState = iota
	copied            // value holds a private copy
	encoded           // only the value's JSON is known
)

// newTable registers a table and fills it from the recorder's state.
func newTable[K Key, T any](r *Recorder, id tableName, capture Capture) (*table[K, T], error) {
	if err := ecs.CheckName(id.name); err != nil {
		return nil, err
	}
	if capture.mode == sampled && capture.every < 1 {
		return nil, invalid("Every needs 1 or more ticks, not %d", capture.every)
	}
	if r.tracked[id] != nil {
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
	tracked, err := r.checkShape(id, reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}

	t := &table[K, T]{
		rec: r, id: id, number: int32(len(r.tables)), capture: capture, plan: plan,
		textual:   reflect.TypeFor[K]().Kind() == reflect.String,
		displaced: map[K]int32{}, homes: make([]int32, 1), slots: make([]slot[K, T], 1), texts: map[K]ecs.Value{},
	}
	t.pass.visit = t.visitor()
	if err := t.loadAll(r.timeline); err != nil {
		return nil, err
	}
	r.timeline.mu.Lock()
	defer r.timeline.mu.Unlock()
	if capture.mode == sampled {
		r.timeline.sampler[id] = &sample{every: capture.every, held: delta.Net{}}
	} else if capture.mode == once && r.cfg.Partial && !id.resource {
		r.timeline.residents.once[id.name] = true
	}
	tracked(t.len() > 0)
	r.tables, r.tracked[id] = append(r.tables, t), t
	return t, nil
}

func (t *table[K, T]) loadAll(from *timeline) error {
	state := from.state
	if t.id.resource {
		return t.load("", state.Value("", t.id.name))
	}
	var ids []string
	for id, components := range state.All() {
		if id != "" && from.loaded(id) && slices.ContainsFunc(components, func(c ecs.Component) bool { return c.Name == t.id.name }) {
			ids = append(ids, id)
		}
	}
	// In this order the slots lie as a resumed game is likely to hand them over.
	slices.SortFunc(ids, ecs.CompareIDs)
	t.slots = slices.Grow(t.slots, len(ids))
	for _, id := range ids {
		if err := t.load(id, state.Value(id, t.id.name)); err != nil {
			return err
		}
	}
	return nil
}

func (t *table[K, T]) parse(entity string, value ecs.Value) (key K, v T, err error) {
	key, ok := parseKey[K](entity)
	if !ok {
		return key, v, invalid("entity %q has component %q, but its id is no %v", entity, t.id.name, reflect.TypeFor[K]())
	}
	if v, err = ecs.Decode[T](value); err != nil {
		err = fmt.Errorf("%s: %w", edit.Describe(entity, t.id.name), err)
	}
	return key, v, err
}

func (t *table[K, T]) accepts(entity string, value ecs.Value) error {
	_, _, err := t.parse(entity, value)
	return err
}

func (t *table[K, T]) ignored() bool { return t.capture.mode == never }

func (t *table[K, T]) load(entity string, value ecs.Value) error {
	if value == "" {
		if key, ok := parseKey[K](entity); ok && t.find(key) != 0 {
			t.vacate(t.find(key))
		}
		return nil
	}
	key, v, err := t.parse(entity, value)
	if err != nil && formatKey(key) != entity {
		return err
	}
	i := t.find(key)
	if i == 0 {
		i = t.occupy(key)
	}
	if err != nil || t.plan.Class == shadow.Opaque {
		t.slots[i].state, t.texts[key] = encoded, value
	} else {
		t.slots[i].state, t.slots[i].value = copied, v
		t.plan.Detach(&t.slots[i].value) // decoding leaves spare room in slices
	}
	return err
}

// find returns the slot of a key, or 0 if it has none. A game's ids are mostly
// dense, and then homes takes a fraction of a map's time and memory.
func (t *table[K, T]) find(key K) int32 {
	if i := *t.home(key); i != 0 && t.slots[i].key == key {
		return i
	}
	return t.displaced[key]
}

func (t *table[K, T]) home(key K) *int32 {
	return &t.homes[spread(key, t.textual)&uint(len(t.homes)-1)]
}

// index makes a slot findable.
func (t *table[K, T]) index(i int32) {
	if home := t.home(t.slots[i].key); *home == 0 {
		*home = i
	} else {
		t.displaced[t.slots[i].key] = i
	}
}

func (t *table[K, T]) len() int { return len(t.slots) - 1 - len(t.free) }

func (t *table[K, T]) occupy(key K) int32 {
	var i int32
	if n := len(t.free); n > 0 {
		i, t.free = t.free[n-1], t.free[:n-1]
	} else {
		i = int32(len(t.slots))
		t.slots = append(t.slots, slot[K, T]{})
	}
	t.slots[i] = slot[K, T]{key: key, round: t.pass.round - 1}
	if len(t.homes) < len(t.slots) { // so no slot is free
		t.homes, t.displaced = make([]int32, 2*len(t.homes)), map[K]int32{}
		for other := int32(1); other < i; other++ {
			t.index(other)
		}
	}
	t.index(i)
	return i
}

func (t *table[K, T]) vacate(i int32) {
	if t.slots[i].round == t.pass.round {
		t.pass.seen-- // a hand-over may despawn what it has just visited
	}
	if home := t.home(t.slots[i].key); *home == i {
		*home = 0
	} else {
		delete(t.displaced, t.slots[i].key)
	}
	delete(t.texts, t.slots[i].key)
	t.slots[i] = slot[K, T]{}
	t.free = append(t.free, i)
}

// put records t.given for a key whose slot is i, or 0 if it has none, and returns
// its slot. The actor is asked for only if there is a change. After an error the
// key keeps what it had.
func (t *table[K, T]) put(i int32, key K, actor func(K) string) (int32, error) {
	if i != 0 && t.capture.mode == once {
		return i, nil
	}
	var entity string
	if i == 0 && !t.id.resource {
		entity = formatKey(key)
		if err := ecs.CheckName(entity); err != nil {
			return 0, fmt.Errorf("component %q: entity id: %w", t.id.name, err)
		}
	}
	data, size, err := t.freeze()
	if err == nil && data != "" && t.slots[i].state == encoded && t.texts[key] == data {
		return i, nil
	}
	var name string
	if err == nil {
		name, err = actorOf(key, actor)
	}
	if err != nil {
		return i, fmt.Errorf("%s: %w", edit.Describe(formatKey(key), t.id.name), err)
	}

	if i == 0 {
		i = t.occupy(key)
		if t.rec.noteID(entity) {
			t.rec.noteNewID(entity)
		}
	}
	s := &t.slots[i]
	if t.plan.Class == shadow.Opaque {
		s.state, t.texts[key] = encoded, data
	} else {
		s.state, s.value = copied, t.given
	}
	if data == "" {
		t.addCall(s, name, deferred, size)
	} else {
		t.addCall(s, name, t.rec.draft.keep(string(data)), size)
	}
	return i, nil
}

// freeze makes t.given a copy that the game cannot change, which the slot and the
// draft can therefore share. It returns its size, and its JSON if that cannot wait.
func (t *table[K, T]) freeze() (data ecs.Value, size int, err error) {
	if t.plan.Class != shadow.Opaque {
		contents := t.plan.Detach(&t.given)
		if t.plan.Class == shadow.Plain && contents.Bytes < encodeNowBytes && !contents.BadKey {
			return "", contents.Bytes, nil
		}
	}
	if data, err = ecs.Encode(t.given); err == nil && data == "" {
		err = invalid("the value encodes to null, which means absent: remove the component instead")
	}
	return data, len(data), err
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

// addCall adds a change of a slot to the open draft.
func (t *table[K, T]) addCall(s *slot[K, T], actor string, data text, size int) {
	d := t.rec.draft
	if missing := int(t.number) + 1 - len(d.columns); missing > 0 {
		d.columns = append(d.columns, make([]column, missing)...)
	}
	c, ok := d.columns[t.number].(*cells[K, T])
	if !ok {
		c = &cells[K, T]{name: t.id.name, plan: t.plan}
		d.columns[t.number] = c
	}
	d.add(call{column: t.number, row: int32(len(c.rows)), actor: d.keep(actor), data: data}, size)
	c.rows = append(c.rows, cell[K, T]{s.value, s.key})
}

func (t *table[K, T]) set(key K, value T, actor string) error {
	if t.ignored() || t.enqueue(key, value, actor) {
		return nil
	}
	t.rec.runQueuedSets()
	return t.setNow(key, value, actor)
}

func (t *table[K, T]) setNow(key K, value T, actor string) error {
	t.given = value
	i := t.find(key)
	if s := &t.slots[i]; s.state == copied && t.plan.Equal(&s.value, &t.given) {
		return nil
	}
	var named func(K) string
	if actor != "" {
		named = func(K) string { return actor }
	}
	_, err := t.put(i, key, named)
	return err
}

func (t *table[K, T]) remove(key K, actor string) error {
	t.rec.runQueuedSets()
	i := t.find(key)
	switch {
	case t.ignored():
	case i != 0:
		return t.removeSlot(i, func(K) string { return actor }, 0)
	case t.rec.cfg.Partial && !t.id.resource: // the entity may be stored and not loaded
		if err := cmp.Or(ecs.CheckName(formatKey(key)), checkActor(actor)); err != nil {
			return fmt.Errorf("%s: %w", edit.Describe(formatKey(key), t.id.name), err)
		}
		t.addCall(&slot[K, T]{key: key}, actor, 0, 0)
	}
	return nil
}

func (t *table[K, T]) removeSlot(i int32, actor func(K) string, why text) error {
	name, err := actorOf(t.slots[i].key, actor)
	if err != nil {
		return fmt.Errorf("%s: %w", edit.Describe(formatKey(t.slots[i].key), t.id.name), err)
	}
	t.addCall(&t.slots[i], name, why, 0)
	t.vacate(i)
	return nil
}

// get returns a copy of a value that the caller may change.
func (t *table[K, T]) get(key K) (v T, ok bool) {
	t.rec.runQueuedSets()
	switch i := t.find(key); t.slots[i].state {
	case copied:
		t.given = t.slots[i].value
		t.plan.Detach(&t.given)
		return t.given, true
	case encoded:
		v, err := ecs.Decode[T](t.texts[key])
		return v, err == nil
	}
	return v, false
}
