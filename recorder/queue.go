package recorder

// A game's goroutine finds the recorder's copies out of the cache at every tick,
// and a Set that looks at its copy at once spends most of its time waiting for
// memory. So a Set that cannot fail only joins a short queue, whose copies are
// then fetched together. Whatever else reads or changes a table, the draft or
// the mark of ids first calls [Recorder.runQueuedSets], so the queue never shows.
//
// In BenchmarkSetQueue, with 1,000 changes a tick among 30,000 values, the calls
// take 1.3 times as long without the queue: 0.25 ms a tick against 0.19 ms.

const queueLength = 64

// queuedSet is a call of Set that is still to be made.
type queuedSet[K Key, T any] struct {
	key   K
	value T
	actor string
}

// enqueue takes a Set for later, if its id is sure to be valid and its value needs no deep copy.
func (t *table[K, T]) enqueue(key K, value T, actor string) bool {
	if !t.plan.Words || t.textual || checkActor(actor) != nil {
		return false
	}
	r := t.rec
	t.queue = append(t.queue, queuedSet[K, T]{key, value, actor})
	if r.queue = append(r.queue, t); len(r.queue) == queueLength {
		r.runQueuedSets()
	}
	return true
}

// runQueuedSets makes the queued calls, in the order in which they came.
func (r *Recorder) runQueuedSets() {
	for _, h := range r.queue {
		h.dequeue()
	}
	r.queue = r.queue[:0]
}

func (t *table[K, T]) dequeue() {
	if t.dequeued == 0 {
		for i := range t.queue {
			t.fetched += t.slots[*t.home(t.queue[i].key)].state
		}
	}
	call := &t.queue[t.dequeued]
	_ = t.setNow(call.key, call.value, call.actor) // enqueue has ruled out every error
	if t.dequeued++; t.dequeued == len(t.queue) {
		t.queue, t.dequeued = t.queue[:0], 0
	}
}
