package recorder

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/delta"
)

const (
	// noTick stands for the head of an empty world.
	noTick ecs.Tick = -1

	// A batch is sent early once it is large enough to keep the database busy, and
	// is capped so that a long backlog becomes durable piece by piece.
	eagerBatchBytes = 4 << 20
	maxBatchBytes   = 16 << 20

	fullLogInterval = time.Minute
)

// Stats is a reading of a recorder's counters.
type Stats struct {
	// Head is the newest tick committed, and Durable the newest that a crash
	// cannot lose. Each is -1 while there is none.
	Head, Durable ecs.Tick
	// Lag is how long the oldest confirmed tick has been waiting to become durable.
	Lag time.Duration
	// BufferedTicks and BufferedBytes measure the confirmed ticks that are not yet durable.
	BufferedTicks, BufferedBytes int
	// Ticks and Events count what this recorder has made durable.
	Ticks, Events int64
	// Retries counts attempts to write that failed and were repeated.
	Retries int64
	// Stalls counts commits that found the buffer full.
	Stalls int64
	// SlowWrites counts the times that a write was kept waiting for seconds, as by a
	// lock. StallReason says why, until a tick becomes durable again.
	SlowWrites  int64
	StallReason string
}

// outbox holds confirmed ticks until they are durable, and sends them in groups
// from a goroutine of its own. It is safe for concurrent use.
type outbox struct {
	cfg    Config
	wakeup chan struct{} // wakes the sender

	mu          sync.Mutex
	changed     sync.Cond
	confirmed   []pendingTick      // not yet durable, whether encoded yet or not
	queue       []eventstore.Entry // encoded and not yet taken by the sender
	queuedBytes int
	urgent      bool // someone is waiting for what is in the queue
	inOutage    bool // an outage has been logged and its end has not
	loggedFull  time.Time
	stats       Stats
	err         error // why nothing more will be written
}

// pendingTick is a tick that has been committed and is not durable yet.
type pendingTick struct {
	tick  ecs.Tick
	sql   []txFunc  // to run in its transaction
	since time.Time // it was confirmed
}

// storeFunc writes a batch and runs SQL with it. Part of it may be durable even if that fails.
type storeFunc func(context.Context, []eventstore.Entry, []txFunc) (durable ecs.Tick, err error)

func newOutbox(cfg Config) *outbox {
	o := &outbox{cfg: cfg, wakeup: make(chan struct{}, 1)}
	o.changed.L = &o.mu
	return o
}

// admit returns once there is room for another tick.
func (o *outbox) admit(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil || o.stats.BufferedBytes < o.cfg.BufferBytes {
		return o.err
	}
	o.stats.Stalls++
	if time.Since(o.loggedFull) > fullLogInterval {
		o.loggedFull = time.Now()
		s := o.stats
		o.mu.Unlock() // a handler may read Stats
		o.cfg.Logger.Warn("the buffer is full, and holds the game up", "reason", cmp.Or(s.StallReason, "the database is behind or unreachable"),
			"durable", s.Durable, "stalls", s.Stalls)
		o.mu.Lock()
	}
	if o.cfg.FailWhenFull {
		o.hurry()
		return fmt.Errorf("%w: %d ticks are waiting for the database", ErrBufferFull, len(o.confirmed))
	}
	return o.await(ctx, func() bool {
		o.hurry()
		return o.err == nil && o.stats.BufferedBytes < o.cfg.BufferBytes
	})
}

// wait returns once tick is durable.
func (o *outbox) wait(ctx context.Context, tick ecs.Tick) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.await(ctx, func() bool {
		if o.stats.Durable >= tick {
			return true
		}
		if n := len(o.queue); n > 0 && o.queue[n-1].Tick >= tick {
			o.hurry()
		}
		return false
	})
}

// flush returns once every tick confirmed so far is durable.
func (o *outbox) flush(ctx context.Context) error {
	o.mu.Lock()
	last := noTick
	if n := len(o.confirmed); n > 0 {
		last = o.confirmed[n-1].tick
	}
	o.mu.Unlock()
	return o.wait(ctx, last)
}

// await waits, with mu held, until done or until it never can be.
func (o *outbox) await(ctx context.Context, done func() bool) error {
	defer context.AfterFunc(ctx, func() { o.update(func() {}) })()
	for !done() {
		if o.err != nil {
			return o.err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		o.changed.Wait()
	}
	return nil
}

// update runs change under the lock and lets every waiter look again.
func (o *outbox) update(change func()) {
	defer o.changed.Broadcast()
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
}

func (o *outbox) hurry() {
	if len(o.queue) > 0 && !o.urgent {
		o.urgent = true
		o.wake()
	}
}

func (o *outbox) wake() {
	select {
	case o.wakeup <- struct{}{}:
	default:
	}
}

// announce notes, on the game's goroutine, where the head is, which ticks are on
// their way, and how much memory is set aside for what is still to be encoded.
func (o *outbox) announce(head ecs.Tick, reserved int, ticks ...pendingTick) {
	now := time.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stats.Head = head
	o.stats.BufferedBytes += reserved
	for _, tick := range ticks {
		o.confirmed = append(o.confirmed, pendingTick{tick.tick, tick.sql, now})
	}
}

// put queues announced ticks, in exchange for the memory reserved for them.
func (o *outbox) put(entries []eventstore.Entry, reserved int) {
	size := 0
	for i := range entries {
		size += delta.Size(&entries[i].Commit)
	}
	o.update(func() {
		first := len(o.queue) == 0
		o.queue = append(o.queue, entries...)
		o.queuedBytes += size
		o.stats.BufferedBytes += size - reserved
		if len(entries) > 0 && (first || o.worthSending()) {
			o.wake()
		}
	})
}

func (o *outbox) worthSending() bool {
	return o.urgent || o.queuedBytes >= min(o.cfg.BufferBytes/4, eagerBatchBytes)
}

// send passes batches to write until ctx ends or write fails.
func (o *outbox) send(ctx context.Context, write storeFunc) error {
	for {
		batch, sql, delay := o.take()
		if len(batch) > 0 {
			durable, err := write(ctx, batch, sql)
			if o.landed(batch, durable); err != nil {
				return err
			}
			continue
		}
		var due <-chan time.Time // never, while nothing is queued
		if delay > 0 {
			due = time.After(delay)
		}
		select {
		case <-o.wakeup:
		case <-due:
		case <-ctx.Done():
			return nil
		}
	}
}

// take returns the batch that is due and its SQL, or else how long until one is, if any is queued.
func (o *outbox) take() (batch []eventstore.Entry, sql []txFunc, delay time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.queue) == 0 || o.err != nil {
		return nil, nil, 0
	}
	if delay := o.cfg.FlushInterval - time.Since(o.confirmed[0].since); delay > 0 && !o.worthSending() {
		return nil, nil, delay
	}
	// Half of the buffer stays free, to be filled while this batch is written.
	n, size := 0, 0
	for n < len(o.queue) && size <= min(o.cfg.BufferBytes/2, maxBatchBytes) {
		size += delta.Size(&o.queue[n].Commit)
		sql = append(sql, o.confirmed[n].sql...) // every earlier batch has landed, so the two lists start alike
		n++
	}
	batch = slices.Clone(o.queue[:n])
	o.queue = slices.Delete(o.queue, 0, n)
	o.queuedBytes -= size
	o.urgent = o.urgent && len(o.queue) > 0
	return batch, sql, 0
}

// landed accounts for the entries of batch up to the tick durable.
func (o *outbox) landed(batch []eventstore.Entry, durable ecs.Tick) {
	var ticks, events, size int
	for ; ticks < len(batch) && batch[ticks].Tick <= durable; ticks++ {
		events += len(batch[ticks].Events)
		size += delta.Size(&batch[ticks].Commit)
	}
	recovered := false
	o.update(func() {
		o.confirmed = slices.Delete(o.confirmed, 0, ticks)
		o.stats.Durable = durable
		o.stats.Ticks += int64(ticks)
		o.stats.Events += int64(events)
		o.stats.BufferedBytes -= size
		if ticks > 0 {
			recovered = o.inOutage || o.stats.StallReason != ""
			o.inOutage, o.stats.StallReason = false, ""
		}
	})
	if recovered {
		o.cfg.Logger.Info("writing again", "durable", durable)
	}
}

// retried counts a failed attempt to write, and logs the first of each outage.
func (o *outbox) retried(cause error) {
	first := false
	o.update(func() {
		o.stats.Retries++
		first, o.inOutage = !o.inOutage, true
	})
	if first {
		s := o.read()
		o.cfg.Logger.Warn("cannot write or read; buffering and retrying", "error", cause, "durable", s.Durable, "buffered_bytes", s.BufferedBytes)
	}
}

// stalled counts a write that is kept waiting. The store's writer logs it.
func (o *outbox) stalled(reason string) {
	o.update(func() {
		o.stats.SlowWrites++
		o.stats.StallReason = reason
	})
}

// fail stops the outbox for good, unless it has stopped already.
func (o *outbox) fail(err error) {
	if o.stop(err) {
		o.cfg.Logger.Error("recording has stopped", "error", panics.Log(o.cfg.Logger, err), "durable", o.read().Durable)
	}
}

func (o *outbox) stop(reason error) (stopped bool) {
	o.update(func() {
		if stopped = o.err == nil; stopped {
			o.err, o.queue = reason, nil
		}
	})
	return stopped
}

func (o *outbox) failure() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}

func (o *outbox) read() Stats {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := o.stats
	if s.BufferedTicks = len(o.confirmed); s.BufferedTicks > 0 {
		s.Lag = time.Since(o.confirmed[0].since)
	}
	return s
}
