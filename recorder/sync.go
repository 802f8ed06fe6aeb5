package recorder

import (
	"cmp"
	"iter"

	"github.com/worldstore/worldstore/recorder/internal/shadow"
)

// syncPass is the progress of one hand-over of a whole component. It lives in the
// table because the variables of a loop over a function would be allocated.
type syncPass[K Key, T any] struct {
	visit    func(K, T) bool // made once
	actor    func(K) string
	round    uint16 // counts hand-overs
	previous int32  // the slot visited last
	seen     int    // distinct slots visited
	err      error  // the first
}

// sync records how values differ from the table. It goes on past a bad value, and returns the first error.
func (t *table[K, T]) sync(values iter.Seq2[K, T], actor func(K) string) error {
	if t.ignored() {
		return nil
	}
	t.rec.runQueuedSets()
	p := &t.pass
	*p = syncPass[K, T]{visit: p.visit, actor: actor, round: p.round + 1}
	values(p.visit)
	for i := 1; i < len(t.slots) && t.len() > p.seen; i++ {
		if s := &t.slots[i]; s.state != vacant && s.round != p.round {
			p.err = cmp.Or(p.err, t.removeSlot(int32(i), actor, missing))
		}
	}
	return p.err
}

// visitor returns [table.visit] behind a short cut for the commonest case by far:
// a value of nothing but numbers, in the expected order, and unchanged.
func (t *table[K, T]) visitor() func(K, T) bool {
	if !t.plan.Words {
		return t.visit
	}
	p := &t.pass
	return func(key K, value T) bool {
		i := t.slots[p.previous].next
		s := &t.slots[i]
		if s.key != key || s.state != copied || s.round == p.round || !shadow.SameWords(&s.value, &value) {
			return t.visit(key, value)
		}
		s.round, p.previous = p.round, i
		p.seen++
		return true
	}
}

func (t *table[K, T]) visit(key K, value T) bool {
	p := &t.pass
	// Engines mostly repeat their order, which saves looking each key up.
	i := t.slots[p.previous].next
	s := &t.slots[i]
	if s.key != key || s.state == vacant {
		i = t.find(key)
		s = &t.slots[i]
		t.slots[p.previous].next = i
	}
	if t.given = value; s.state != copied || !t.plan.Equal(&s.value, &t.given) {
		var err error
		if i, err = t.put(i, key, p.actor); p.err == nil {
			p.err = err
		}
		if i == 0 {
			return true
		}
		s = &t.slots[i]
		t.slots[p.previous].next = i
	}
	if s.round != p.round {
		s.round = p.round
		p.seen++
	}
	p.previous = i
	return true
}
