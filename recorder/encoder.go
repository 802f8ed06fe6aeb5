package recorder

import (
	"sync"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/delta"
)

// job is work for the encoder. Each part is optional.
type job struct {
	draft    *draft
	tick     *eventstore.Entry // the draft's header; without one its changes stay uncommitted
	confirm  ecs.Tick          // or noTick
	reserved int               // bytes set aside in the outbox
}

// encoder turns drafts into ticks on a goroutine of its own, which runs only
// while there is work.
type encoder struct {
	timeline *timeline
	out      *outbox
	spare    chan *draft

	mu       sync.Mutex
	progress sync.Cond
	jobs     []job // the first is being done
	done     int
}

const spareDrafts = 8

func newEncoder(t *timeline, out *outbox) *encoder {
	e := &encoder{timeline: t, out: out, spare: make(chan *draft, spareDrafts)}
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
	if cap(d.calls) > 4*len(d.calls)+1<<14 {
		return
	}
	clear(d.texts)
	d.calls, d.texts, d.size = d.calls[:0], d.texts[:0], 0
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
		if err := panics.Catch(func() error { return e.do(j) }); err != nil {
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

	t := e.timeline
	t.mu.Lock()
	defer t.mu.Unlock()
	changes := delta.WithRoom(len(events))
	for _, event := range events {
		changes.Apply(t.state, event)
	}
	if j.tick != nil {
		t.push(*j.tick, changes, false)
	} else {
		t.uncommitted.Append(changes)
	}
	e.out.put(t.confirm(j.confirm), j.reserved)
	return nil
}
