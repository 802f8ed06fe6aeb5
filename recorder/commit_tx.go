package recorder

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/postgres/sqlstate"
)

var errPanicked = errors.New("the function given to CommitTx did not return")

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
// back with [Recorder.Rollback] before the next commit. A partial recorder also
// stops if ctx ends while it reads an entity that the tick writes to and that is not loaded.
func (r *Recorder) CommitTx(ctx context.Context, tick ecs.Tick, sql func(context.Context, pgx.Tx) error) (err error) {
	if r.replaying {
		return r.Commit(ctx, tick) // a replay repeats the game, not its purchases
	}
	defer r.wrapCommit(&err, tick)
	if err := cmp.Or(r.Err(), r.allConfirmed()); err != nil {
		return err
	}
	if err := r.checkNext(ctx, tick); err != nil {
		return err
	}
	// The tick goes on the timeline unconfirmed, where it can still be rolled back.
	header := r.header(tick)
	sql = inOrder(append(r.sql, sql))
	r.inputs, r.meta, r.sql = "", "", nil
	r.encoder.submit(job{draft: r.takeDraft(), tick: &header, confirm: noTick})
	if err := cmp.Or(r.encoder.drain(ctx), r.Err()); err != nil {
		r.out.fail(err) // the changes can be neither taken back nor stored without their SQL
		return err
	}
	t := r.timeline
	last := &t.recent[len(t.recent)-1]
	batch := []eventstore.Entry{t.entry(last.header, t.sampler.withHeld(last.Events))}

	mayHaveLanded := false
	if err = r.out.flush(ctx); err == nil {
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
		last.exact = true
		t.confirm(tick)
		t.mu.Unlock()
		r.head.tick, r.confirmed = tick, tick
		r.out.announce(tick, delta.Size(&batch[0].Commit), pendingTick{tick: tick})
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

// txFunc is SQL of the game's own.
type txFunc = func(context.Context, pgx.Tx) error

// AttachSQL is the twin of [Recorder.CommitTx] that does not hold the game up. It
// gives the next commit SQL to run in the transaction that stores it, so both land
// or neither does, and [Recorder.Wait] says when. Calls add up, and run in order.
// A rollback forgets the SQL with its tick, and a replay never runs it.
//
// The function runs on another goroutine, under the rules of CommitTx. By then the
// game has moved on, so it cannot refuse the tick: an error stops the recorder, and
// as in a crash, the ticks after [Stats.Durable] are lost. Use it for a receipt,
// and CommitTx for what may be declined.
func (r *Recorder) AttachSQL(sql func(context.Context, pgx.Tx) error) {
	if !r.replaying {
		r.sql = append(r.sql, sql)
	}
}

func inOrder(steps []txFunc) txFunc {
	return func(ctx context.Context, tx pgx.Tx) error {
		for _, step := range steps {
			if err := step(ctx, tx); err != nil {
				return err
			}
		}
		return nil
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
