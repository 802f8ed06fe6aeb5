package recorder

import (
	"cmp"
	"iter"
)

// pass is the progress of one hand-over of a whole component. It lives in the
// table because the variables of a loop over a function would be allocated.
type pass[K Key, T any] struct {
	visit    func(K, T) bool // the table's method, bound once
	actor    func(K) string
	round    uint32 // counts hand-overs
	previous int32  // the slot visited last
	seen     int    // distinct slots visited
	err      error  // the first
}

// sync records how values differ from the table. It goes on past a bad value, and returns the first error.
func (t *table[K, T]) sync(values iter.Seq2[K, T], actor func(K) string) error {
	if t.ignored() {
		return nil
	}
	p := &t.pass
	*p = pass[K, T]{visit: p.visit, actor: actor, round: p.round + 1}
	values(p.visit)
	for i := 1; i < len(t.slots) && len(t.index) > p.seen; i++ {
		if s := &t.slots[i]; s.state != vacant && s.round != p.round {
			p.err = cmp.Or(p.err, t.removeSlot(int32(i), actor))
		}
	}
	return p.err
}

func (t *table[K, T]) visit(key K, value T) bool {
	p := &t.pass
	// Engines mostly repeat their order, which saves looking each key up.
	i := t.slots[p.previous].next
	s := &t.slots[i]
	if s.key != key || s.state == vacant {
		i = t.index[key]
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
