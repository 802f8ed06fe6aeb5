package recorder

import (
	"context"
	"iter"
	"slices"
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
	exact    bool              // the tick stores every sample that is held back
	reserved int               // bytes set aside in the outbox
}

// encoder turns drafts into ticks on a goroutine of its own, which runs only
// while there is work.
type encoder struct {
	ctx      context.Context // of its reads
	timeline *timeline
	out      *outbox
	spare    chan *draft

	mu       sync.Mutex
	progress sync.Cond
	jobs     []job // the first is being done
	done     int
	reading  bool // the first job waits for the database, which only a partial recorder's can
}

const spareDrafts = 8

func newEncoder(ctx context.Context, t *timeline, out *outbox) *encoder {
	e := &encoder{ctx: ctx, timeline: t, out: out, spare: make(chan *draft, spareDrafts)}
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

// drain returns once the jobs submitted so far are done. It fails only if ctx ends while one of them waits for the database.
func (e *encoder) drain(ctx context.Context) error { return e.drainTo(ctx, e.submitted()) }

// submitted counts the jobs so far.
func (e *encoder) submitted() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.done + len(e.jobs)
}

// drainTo is drain for the first so many jobs.
func (e *encoder) drainTo(ctx context.Context, target int) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.done < target {
		defer context.AfterFunc(ctx, func() { e.update(func() {}) })()
	}
	for ; e.done < target; e.progress.Wait() {
		if e.reading && ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// wait is drain for a caller that has no context.
func (e *encoder) wait() { _ = e.drain(context.Background()) }

// paused calls work once the encoder is idle or waits for the database, and keeps it so. Work is given the jobs that wait.
func (e *encoder) paused(work func(waiting []job)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for len(e.jobs) > 0 && !e.reading {
		e.progress.Wait()
	}
	work(e.jobs)
}

// update runs change under the lock and lets every waiter look again.
func (e *encoder) update(change func()) {
	defer e.progress.Broadcast()
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
}

// callsOf yields each call of some jobs, with its entity.
func callsOf(jobs []job) iter.Seq2[call, string] {
	return func(yield func(call, string) bool) {
		for _, j := range jobs {
			for i := 0; j.draft != nil && i < len(j.draft.calls); i++ {
				if id, _ := j.draft.key(j.draft.calls[i]); !yield(j.draft.calls[i], id) {
					return
				}
			}
		}
	}
}

// holdEntities makes resident the entities that a draft's events need. If that takes a read,
// it covers the later jobs too, so that the encoder catches up however slow the database is.
func (e *encoder) holdEntities(d *draft, events []ecs.Event) error {
	t, fresh := e.timeline, map[string]bool{}
	needsLog := func(c call, id string) bool {
		if c.column == newID {
			fresh[id] = true
		}
		return t.residents.entities[id] == nil && id != "" && c.column != unloaded && c.data != missing && !fresh[id]
	}
	t.mu.Lock()
	first := 0
	for first < len(events) && !needsLog(d.calls[first], events[first].Entity) {
		first++
	}
	t.mu.Unlock()
	if first == len(events) {
		return nil
	}
	var jobs []job
	e.update(func() { e.reading, jobs = true, slices.Clone(e.jobs) })
	defer e.update(func() { e.reading = false })
	return t.hold(e.ctx, func(yield func(string) bool) {
		for c, id := range callsOf(jobs) {
			if needsLog(c, id) && !yield(id) {
				return
			}
		}
	})
}

func (e *encoder) run() {
	for more := true; more; {
		e.mu.Lock()
		j := e.jobs[0]
		e.mu.Unlock()
		if err := panics.Catch(func() error { return e.do(j) }); err != nil {
			e.out.fail(err)
		}
		e.update(func() {
			e.jobs[0] = job{}
			e.jobs = e.jobs[1:]
			e.done++
			more = len(e.jobs) > 0
		})
	}
}

func (e *encoder) do(j job) error {
	if e.out.failure() != nil {
		return nil // nothing more will be stored
	}
	t := e.timeline
	var events []ecs.Event
	if j.draft != nil {
		defer e.recycle(j.draft)
		var err error
		if events, err = j.draft.events(); err == nil && t.residents != nil {
			err = e.holdEntities(j.draft, events)
		}
		if err != nil {
			return err
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	changes := delta.WithRoom(len(events))
	for i, event := range events {
		if t.screen(j.draft.calls[i], event) {
			changes.Apply(t.state, event)
		}
	}
	if j.tick != nil {
		t.push(*j.tick, changes, j.exact)
	} else {
		t.addUncommitted(changes)
	}
	e.out.put(t.confirm(j.confirm), j.reserved)
	t.evict()
	return nil
}
