package recorder

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
)

// The write path
//
// A change passes five stages on its way from the game to PostgreSQL.
//
//	stage       file              goroutine    the change becomes
//	1 compare   table.go          the game's   a call in the draft, with a copy of the Go value
//	2 encode    encoder.go        encoder      an event, applied to the timeline
//	3 confirm   timeline.go       encoder      part of an entry, unless sampling holds it back
//	4 batch     outbox.go         sender       part of a batch
//	5 store     eventstore.Writer sender       a row or part of a page, and later of a snapshot
//
// Write and the edits (restore, merge, upgrade) already have JSON, and must fail
// the call, not the recorder, on a bad value. So they wait for the encoder to be
// idle and do stages 2 and 3 on the game's goroutine; see record. Send and Receive
// do only stage 2 there, and CommitTx does stage 5 too, once the outbox is empty. A value
// is checked once, on its way into the timeline, and the store's writer is told to rely on that.
//
// In a partial recorder, stage 2 first reads the entities that it lacks; see partial.go.
//
// The encoder runs only while it has work, and the sender from Open to Close. The
// store's writer adds goroutines for its lease, snapshots, COPY and NOTIFY. A panic
// on the encoder or the sender becomes the recorder's error.
//
// Three queues lie between the stages: calls of Set before stage 1 (at most 64;
// see queue.go), drafts before stage 2, and entries before stage 4. The last two
// share Config.BufferBytes, and waiting for room in it is the only way in which
// the database holds Commit up.
//
// The world is held in three forms, each so that its owner need not wait for another.
//   - The tables have the tracked components as Go values. They are the game's
//     goroutine's, which compares with them and takes no lock.
//   - The timeline has every component as JSON, tracked or not, for despawns,
//     rollback, clips and edits. It is the encoder's, and the game's goroutine's
//     from drain to its next commit. Both change it under its lock, because Clip
//     reads it from any goroutine.
//   - The store's writer has the values that have changed since its last snapshot.
//
// Invariants:
//   - durable <= confirmed <= head. Ticks are stored whole and in order, and a
//     confirmed tick is never taken back.
//   - After drain, the tables and the timeline agree. Whatever changes the timeline
//     but did not come through a table calls refresh.
//   - The timeline's state is the log's, plus the outbox, the pending upgrade, the
//     held samples, the unconfirmed ticks and the uncommitted changes.
//   - The first failure is final. Nothing is stored after it, and every commit returns it.

// samplesMeta marks the tick in which Close stores held-back samples. The game did not step for it.
const samplesMeta ecs.Value = `{"worldstore":"samples"}`

// SetInputs gives the next commit its inputs, which [Replay] feeds back to the
// game. They are encoded at once, by [ecs.Encode]; nil means none.
func (r *Recorder) SetInputs(inputs any) error { return encodeInto(&r.inputs, "inputs", inputs) }

// SetMeta gives the next commit its meta, as [Recorder.SetInputs] does its inputs.
func (r *Recorder) SetMeta(meta any) error { return encodeInto(&r.meta, "meta", meta) }

func encodeInto(field *ecs.Value, what string, x any) error {
	v, err := ecs.Encode(x)
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	*field = v
	return nil
}

// Commit ends a tick, which must be at least [Recorder.NextTick]. Everything
// handed over since the last commit is encoded and stored in the background,
// whole or not at all.
//
// Commit waits only when the buffer is full: until there is room or ctx ends, or
// not at all if [Config.FailWhenFull] is set. A tick that fails so is not
// committed, but its changes are kept and go with the next commit that succeeds.
// A failure in the background, such as being fenced, is returned by the next call.
func (r *Recorder) Commit(ctx context.Context, tick ecs.Tick) (err error) {
	defer r.wrapCommit(&err, tick)
	if err := r.checkNext(ctx, tick); err != nil {
		return err
	}
	if err := r.admit(ctx); err != nil {
		// Summed up, the changes of any number of failed ticks are no larger than the world.
		r.submitDraft()
		return err
	}
	header := r.header(tick)
	r.inputs, r.meta = "", ""
	j := job{draft: r.takeDraft(), tick: &header, exact: len(r.sql) > 0}
	j.reserved = j.draft.size + delta.Size(&header.Commit)
	j.confirm = r.advance(tick, j.reserved)
	r.encoder.submit(j)
	return nil
}

func (r *Recorder) wrapCommit(err *error, tick ecs.Tick) {
	if *err != nil { // the arguments would cost every tick an allocation
		wrap(err, "commit tick %d of world %q", tick, r.name)
	}
}

// checkNext checks that the game may commit tick.
func (r *Recorder) checkNext(ctx context.Context, tick ecs.Tick) error {
	r.runQueuedSets()
	switch err := r.Err(); {
	case err != nil:
		r.draft, r.sql, r.crossings = &draft{}, nil, crossings{} // a game that plays on regardless must not pile its changes up
		return err
	case tick < 0:
		return invalid("a tick cannot be negative")
	case tick <= r.head.tick:
		return fmt.Errorf("%w: the head is %d, and ticks must increase; resume from NextTick", eventstore.ErrConflict, r.head.tick)
	case r.head.version != r.schema.Version():
		return r.upgradeHead(ctx)
	}
	return r.checkHandles(tick)
}

func (r *Recorder) header(tick ecs.Tick) eventstore.Entry {
	header := eventstore.Entry{
		Commit: ecs.Commit{Tick: tick, Time: time.Now(), Version: r.head.version, Kind: ecs.KindTick, Inputs: r.inputs, Meta: r.meta},
		LastID: r.head.lastID,
	}
	r.takeCrossings(&header)
	return header
}

// admit returns once another tick can be taken.
func (r *Recorder) admit(ctx context.Context) error {
	if n := len(r.unconfirmed); n > 0 && n >= r.cfg.MaxUnconfirmed {
		return cmp.Or(r.Err(), fmt.Errorf("%w: the %d from tick %d on, which is Config.MaxUnconfirmed", ErrUnconfirmed, n, r.unconfirmed[0].tick))
	}
	return r.out.admit(ctx)
}

// advance makes tick the head, and returns the tick to confirm with it, if any.
func (r *Recorder) advance(tick ecs.Tick, reserved int) (confirm ecs.Tick) {
	pending := pendingTick{tick: tick, sql: r.sql}
	if r.head.tick, r.sql = tick, nil; r.cfg.MaxUnconfirmed > 0 {
		r.unconfirmed = append(r.unconfirmed, pending)
		r.out.announce(tick, reserved)
		return noTick
	}
	r.confirmed = tick
	r.out.announce(tick, reserved, pending)
	return tick
}

func (r *Recorder) takeDraft() *draft {
	d := r.draft
	r.draft = r.encoder.newDraft()
	return d
}

// submitDraft sends what has been handed over to the timeline without making it a tick.
func (r *Recorder) submitDraft() {
	if r.runQueuedSets(); len(r.draft.calls) > 0 {
		j := job{draft: r.takeDraft(), confirm: noTick}
		j.reserved = j.draft.size
		r.out.announce(r.head.tick, j.reserved)
		r.encoder.submit(j)
	}
}

// drain brings the timeline up to date, and leaves it to the game's goroutine
// until its next commit. It waits for the database only in a partial recorder,
// after a write to an entity that is not resident.
func (r *Recorder) drain(ctx context.Context) error {
	r.submitDraft()
	return cmp.Or(r.encoder.drain(ctx), r.Err())
}

// idle is drain that gives up, instead of waiting for the database.
func (r *Recorder) idle() (idle bool) {
	r.submitDraft()
	r.encoder.paused(func(waiting []job) { idle = len(waiting) == 0 })
	return idle
}

// flushAll drains and flushes, so that the log holds every tick.
func (r *Recorder) flushAll(ctx context.Context) error {
	if r.writer == nil {
		return invalid("a replay that stores nothing has no history to work on")
	}
	if err := cmp.Or(r.drain(ctx), r.allConfirmed()); err != nil {
		return err
	}
	return r.out.flush(ctx)
}

func (r *Recorder) allConfirmed() error {
	if len(r.unconfirmed) > 0 {
		return fmt.Errorf("%w: confirm or roll back those after tick %d first", ErrUnconfirmed, r.confirmed)
	}
	return nil
}

// commitPending commits and confirms, at the next tick, just what a drained recorder has not stored.
func (r *Recorder) commitPending(header eventstore.Entry) {
	header.Tick = r.NextTick()
	_, _ = r.record(header, nil) // it can only fail on an event
	r.confirm(r.head.tick)
}

// CommitSync is [Recorder.Commit] that also confirms the tick and waits until
// it is durable. Earlier ticks must have been confirmed. If only the wait
// fails, the tick stays committed, as [Recorder.NextTick] shows.
func (r *Recorder) CommitSync(ctx context.Context, tick ecs.Tick) error {
	if err := r.allConfirmed(); err != nil {
		r.wrapCommit(&err, tick)
		return err
	}
	if err := r.Commit(ctx, tick); err != nil {
		return err
	}
	r.confirm(tick)
	return r.Wait(ctx, tick)
}
