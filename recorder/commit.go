package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/postgres/sqlstate"
)

// samplesMeta marks the tick in which Close stores held-back samples. The game did not step for it.
const samplesMeta ecs.Value = `{"worldstore":"samples"}`

var errPanicked = errors.New("the function given to CommitTx did not return")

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
func (r *Recorder) Commit(ctx context.Context, tick ecs.Tick) error {
	return r.commitError(tick, r.commit(ctx, tick))
}

func (r *Recorder) commitError(tick ecs.Tick, err error) error {
	if err != nil {
		return fmt.Errorf("commit tick %d of world %q: %w", tick, r.name, err)
	}
	return nil
}

func (r *Recorder) commit(ctx context.Context, tick ecs.Tick) error {
	if err := r.checkNext(ctx, tick); err != nil {
		return err
	}
	if err := r.admit(ctx); err != nil {
		// Summed up, the changes of any number of failed ticks are no larger than the world.
		r.loosen()
		return err
	}
	header := r.header(tick)
	r.inputs, r.meta = "", ""
	j := job{draft: r.takeDraft(), tick: &header}
	j.reserved = j.draft.size + entrySize(&header)
	j.confirm = r.advance(tick, j.reserved)
	r.encoder.submit(j)
	return nil
}

// checkNext checks that the game may commit tick.
func (r *Recorder) checkNext(ctx context.Context, tick ecs.Tick) error {
	r.catchUp()
	switch err := r.Err(); {
	case err != nil:
		r.draft = &draft{} // a game that plays on regardless must not pile its changes up
		return err
	case tick < 0:
		return invalid("a tick cannot be negative")
	case tick <= r.head.tick:
		return fmt.Errorf("%w: the head is %d, and ticks must increase; resume from NextTick", eventstore.ErrConflict, r.head.tick)
	case r.head.version != r.schema.Version():
		return r.upgradeHead(ctx)
	}
	return nil
}

func (r *Recorder) header(tick ecs.Tick) eventstore.Entry {
	return eventstore.Entry{
		Commit: ecs.Commit{Tick: tick, Time: time.Now(), Version: r.head.version, Kind: ecs.KindTick, Inputs: r.inputs, Meta: r.meta},
		LastID: r.head.lastID,
	}
}

// admit returns once another tick can be taken.
func (r *Recorder) admit(ctx context.Context) error {
	if n := len(r.unconfirmed); n > 0 && n >= r.cfg.MaxUnconfirmed {
		return cmp.Or(r.Err(), fmt.Errorf("%w: the %d from tick %d on, which is Config.MaxUnconfirmed", ErrUnconfirmed, n, r.unconfirmed[0]))
	}
	return r.out.admit(ctx)
}

// advance makes tick the head, and returns the tick to confirm with it, if any.
func (r *Recorder) advance(tick ecs.Tick, reserved int) (confirm ecs.Tick) {
	r.head.tick = tick
	if r.cfg.MaxUnconfirmed > 0 {
		r.unconfirmed = append(r.unconfirmed, tick)
		r.out.announce(tick, reserved)
		return noTick
	}
	r.confirmed = tick
	r.out.announce(tick, reserved, tick)
	return tick
}

func (r *Recorder) takeDraft() *draft {
	d := r.draft
	r.draft = r.encoder.newDraft()
	return d
}

// loosen sends what has been handed over to the timeline without making it a tick.
func (r *Recorder) loosen() {
	if r.catchUp(); len(r.draft.edits) > 0 {
		j := job{draft: r.takeDraft(), confirm: noTick}
		j.reserved = j.draft.size
		r.out.announce(r.head.tick, j.reserved)
		r.encoder.submit(j)
	}
}

// settle brings the timeline up to date, and leaves it to the game's goroutine
// until its next commit. It does not wait for the database.
func (r *Recorder) settle() error {
	r.loosen()
	r.encoder.drain()
	return r.Err()
}

// quiesce settles and flushes, so that the log holds every tick.
func (r *Recorder) quiesce(ctx context.Context) error {
	if r.writer == nil {
		return invalid("a replay that stores nothing has no history to work on")
	}
	if err := cmp.Or(r.settle(), r.allConfirmed()); err != nil {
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

// commitNow commits events at the next tick and confirms it. The recorder must have
// settled, with nothing unconfirmed. Typed handles see the new values. It returns how
// many events will be stored, those of a pending upgrade included.
func (r *Recorder) commitNow(ctx context.Context, kind ecs.Kind, meta ecs.Value, events []ecs.Event) (int, error) {
	if r.head.tick == math.MaxInt64 {
		return 0, invalid("world %q has no tick left after %d", r.name, r.head.tick)
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	ahead := len(r.line.upgrade) + len(r.line.sampler.exact(&step{}))
	n, err := r.record(eventstore.Entry{Commit: ecs.Commit{Tick: r.NextTick(), Kind: kind, Meta: meta}}, events)
	if err != nil {
		return 0, err
	}
	if len(r.unconfirmed) > 0 { // then record has counted only the tick's own events
		n += ahead
		r.confirm(r.head.tick)
	}
	return n, nil
}

// commitSamples stores the sampled values that are held back, in a tick of their own.
func (r *Recorder) commitSamples() {
	if r.head.tick == math.MaxInt64 {
		return
	}
	header := eventstore.Entry{Commit: ecs.Commit{Tick: r.NextTick(), Meta: samplesMeta}}
	_, _ = r.record(header, nil) // it can only fail on an event
	r.confirm(r.head.tick)
	r.encoder.drain()
}

// CommitSync is [Recorder.Commit] that also confirms the tick and waits until
// it is durable. Earlier ticks must have been confirmed. If only the wait
// fails, the tick stays committed, as [Recorder.NextTick] shows.
func (r *Recorder) CommitSync(ctx context.Context, tick ecs.Tick) error {
	if err := r.allConfirmed(); err != nil {
		return r.commitError(tick, err)
	}
	if err := r.Commit(ctx, tick); err != nil {
		return err
	}
	r.confirm(tick)
	return r.Wait(ctx, tick)
}

// AbortError reports that [Recorder.CommitTx] wrote nothing, and that the
// recorder is back at its last commit and can go on.
type AbortError struct {
	// Undo is what the game has to change to be back there too. The handles
	// already hold these values; see [Component.Changed].
	Undo []ecs.Change
	// Err is the cause.
	Err error
}

// Error returns the cause's message.
func (e *AbortError) Error() string { return "aborted: " + e.Err.Error() }

// Unwrap returns the cause.
func (e *AbortError) Unwrap() error { return e.Err }

// CommitTx commits a tick in one transaction with the game's own SQL, and
// returns once both are durable. Earlier ticks must have been confirmed, and
// are flushed first. The function must neither end the transaction nor use the
// recorder. It runs again if a lost connection rolled its work back, so it
// should have no effect outside tx.
//
// If the function fails, or ctx ends before the transaction can have committed,
// the changes since the last commit are taken back, so that they cannot land
// later without their SQL, and the error is an [*AbortError]. If ctx ends while
// the outcome is unknown, the recorder stops: both landed or neither did, and
// opening the world again shows which. A call that is refused outright, for a bad
// tick or with [ErrUnconfirmed], keeps the changes: repeat it, or else take them
// back with [Recorder.Rollback] before the next commit.
func (r *Recorder) CommitTx(ctx context.Context, tick ecs.Tick, sql func(context.Context, pgx.Tx) error) error {
	if r.replaying {
		return r.Commit(ctx, tick) // a replay repeats the game, not its purchases
	}
	if err := cmp.Or(r.Err(), r.allConfirmed()); err != nil {
		return r.commitError(tick, err)
	}
	if err := r.checkNext(ctx, tick); err != nil {
		return r.commitError(tick, err)
	}
	return r.commitError(tick, r.commitTx(ctx, tick, sql))
}

func (r *Recorder) commitTx(ctx context.Context, tick ecs.Tick, sql func(context.Context, pgx.Tx) error) error {
	// The tick goes on the timeline unconfirmed, where it can still be rolled back.
	header := r.header(tick)
	r.inputs, r.meta = "", ""
	r.encoder.submit(job{draft: r.takeDraft(), tick: &header, confirm: noTick})
	r.encoder.drain()
	if err := r.Err(); err != nil {
		return err
	}
	t := r.line
	s := &t.recent[len(t.recent)-1]
	batch := []eventstore.Entry{t.entry(s, t.sampler.exact(s))}

	err := r.out.flush(ctx)
	mayHaveLanded := false
	if err == nil {
		err = r.writer.AppendTx(ctx, batch, func(ctx context.Context, tx pgx.Tx) error {
			err := errPanicked
			defer func() {
				if errors.Is(err, errPanicked) {
					r.out.fail(err) // a game that recovers must not store the tick without its SQL
				}
			}()
			err = sql(ctx, tx)
			mayHaveLanded = err == nil
			return err
		})
	}
	switch {
	case err == nil:
		t.mu.Lock()
		s.exact = true
		t.confirm(tick)
		t.mu.Unlock()
		r.head.tick, r.confirmed = tick, tick
		r.out.announce(tick, entrySize(&batch[0]), tick)
		r.out.landed(batch, tick)
		return nil
	case r.Err() != nil || stopsWriter(err) || mayHaveLanded && !refusedByServer(err):
		r.out.fail(err)
		return err
	default:
		// The ids stay used: the game may well keep what it spawned, and commit it later.
		lastID := r.head.lastID
		undo := r.rewind(r.confirmed)
		r.head.lastID = lastID
		return &AbortError{Undo: undo, Err: err}
	}
}

func stopsWriter(err error) bool {
	return errors.Is(err, eventstore.ErrFenced) || errors.Is(err, eventstore.ErrLostTicks) || errors.Is(err, eventstore.ErrRewound)
}

// refusedByServer reports whether the game's own SQL doomed the transaction
// after the function returned: by a deferred constraint or trigger, or by an
// error that the function kept to itself.
func refusedByServer(err error) bool {
	state := sqlstate.Of(err)
	return strings.HasPrefix(state, "23") || strings.HasPrefix(state, "P0") || state == "25P02"
}
