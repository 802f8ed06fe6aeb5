package eventstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// Checkpoint is how far a read model has got. [Log.Prune] never passes one, and
// a rewind or a drop deletes them all. Most programs leave checkpoints to
// projection.ReadModel.
type Checkpoint struct {
	Name    string
	Tick    ecs.Tick // the last commit applied
	Version int      // in which the model reads; 0 for as written
}

// Checkpoints lists the world's checkpoints, in order of name.
func (l *Log) Checkpoints(ctx context.Context) ([]Checkpoint, error) {
	return fetch(ctx, l, func(v *view) (checkpoints []Checkpoint, err error) {
		rows, err := v.q.ListCheckpoints(ctx, v.family, v.row.World)
		for _, row := range rows {
			checkpoints = append(checkpoints, Checkpoint{row.Name, ecs.Tick(row.Tick), int(row.Version)})
		}
		return checkpoints, err
	})
}

// DeleteCheckpoint deletes a checkpoint, or fails with [ErrNotFound].
func (l *Log) DeleteCheckpoint(ctx context.Context, name string) error {
	missing := errorf(ErrNotFound, "world %q has no read model %q", l.name, name)
	if checkLabel("read model", name) != nil {
		return missing
	}
	return l.change(ctx, func(v *view) error {
		deleted, err := v.q.DeleteCheckpoint(ctx, v.family, v.row.World, name)
		return needRow(deleted, err, missing)
	})
}

// CheckpointMove is one step of a read model.
type CheckpointMove struct {
	// From is the checkpoint as the caller found it, or nil if there was none.
	From *Checkpoint
	To   Checkpoint
	// Checksum, unless zero, is that of the commit at To as the caller read it. If
	// a failover has put another commit there, the move fails with [ErrLostTicks].
	Checksum uint64
	// Time, unless zero, is checked likewise. It cannot tell two commits apart in
	// a game that works its times out from its ticks, so prefer Checksum.
	Time time.Time
	// Rebuild marks work that starts from nothing. Its transaction may take any
	// time, on a connection beyond the pool's, so the work can read the store.
	Rebuild bool
	// Force moves the checkpoint wherever it is, ignoring From. It needs Rebuild.
	Force bool
}

// stepIdleLimit ends the step of a process that has stalled, so that another can run the model.
const stepIdleLimit = 2 * time.Minute

var errModelBusy = errors.New("another transaction is moving the checkpoint")

// MoveCheckpoint runs work and moves a checkpoint in one transaction, to which the
// server's statement, lock and transaction timeouts do not apply. Moves of
// one name take turns, and one that does not find the checkpoint at From fails
// with [ErrConflict] before work runs. An error from work is returned as it is,
// unless the connection was lost, which is [ErrUnavailable]. After that error
// only [Log.Checkpoints] can tell whether the move was made.
func (l *Log) MoveCheckpoint(ctx context.Context, move CheckpointMove, work func(context.Context, pgx.Tx) error) error {
	if err := checkLabel("read model", move.To.Name); err != nil {
		return err
	}
	if work == nil || move.Force && !move.Rebuild {
		return errorf(ecs.ErrInvalid, "MoveCheckpoint needs a function, and Force needs Rebuild")
	}
	for {
		err := l.tryMove(ctx, move, work)
		if own, ok := errors.AsType[workError](err); ok {
			return own.error
		}
		if !errors.Is(err, errModelBusy) {
			return classify(ctx, err)
		}
		// Waiting in the database would keep a connection that a rebuild may need in order to finish.
		if err := retry.Sleep(ctx, 25*time.Millisecond); err != nil {
			return err
		}
	}
}

func (l *Log) tryMove(ctx context.Context, move CheckpointMove, work func(context.Context, pgx.Tx) error) error {
	pooled, err := l.store.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn, begin := pooled.Conn(), beginWrite(stepIdleLimit)
	if move.Rebuild {
		conn, begin = pooled.Hijack(), beginWrite(0)
		defer hangUp(conn.PgConn())
	} else {
		defer pooled.Release()
	}
	// A lock on the model's tables, as for an index being built, is worth waiting for: an error in work is final.
	return l.store.runTransaction(ctx, conn, begin+"; SET LOCAL lock_timeout = 0", pgx.Tx.Commit, func(t transaction) error {
		if err := l.startMove(ctx, t, move); err != nil {
			return err
		}
		if err := work(ctx, borrowedTx{t.tx}); err != nil && conn.IsClosed() && ctx.Err() == nil {
			return fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
		} else if err != nil {
			return workError{err}
		}
		return l.endMove(ctx, t, move)
	})
}

// startMove takes the model's turn and checks the move. The lock is on the two
// names and not on a row, because a model's tables outlive a rewind: a last step
// in the old history must end before the rebuild in the new one starts.
func (l *Log) startMove(ctx context.Context, t transaction, move CheckpointMove) error {
	key := int64(xxh3.HashString("worldstore read model\x00" + l.name + "\x00" + move.To.Name))
	if move.Rebuild {
		if err := t.q.LockKey(ctx, key); err != nil {
			return err
		}
	} else if locked, err := t.q.TryLockKey(ctx, key); err != nil {
		return err
	} else if !locked {
		return errModelBusy
	}
	v, err := l.view(ctx, t)
	if err != nil {
		return err
	}
	if !move.Force {
		row, err := t.q.GetCheckpoint(ctx, v.family, v.row.World, move.To.Name)
		if err != nil && !isNoRows(err) {
			return err
		}
		found := Checkpoint{move.To.Name, ecs.Tick(row.Tick), int(row.Version)}
		if isNoRows(err) != (move.From == nil) || move.From != nil && *move.From != found {
			return l.movedMeanwhile(move)
		}
	}
	at, err := v.resolve(ctx, ecs.AtTick(move.To.Tick))
	replaced := err == nil && (!move.Time.IsZero() && !at.Time.Equal(move.Time) || !v.holds(at, CommitID{World: l.id, Tick: move.To.Tick, Checksum: move.Checksum}))
	if replaced || move.To.Tick > v.world.Head && (move.Checksum != 0 || !move.Time.IsZero()) {
		return errorf(ErrLostTicks, "%v: tick %d of world %q is not the one that was read", ErrLostTicks, move.To.Tick, l.name)
	}
	return err
}

// endMove writes the checkpoint. That comes last, so that a rewind or a drop never waits for the work.
func (l *Log) endMove(ctx context.Context, t transaction, move CheckpointMove) error {
	to := dbsqlc.PutCheckpointParams{Family: l.id.family, World: l.id.world, Name: move.To.Name, Tick: int64(move.To.Tick), Version: int32(move.To.Version)}
	if !move.Force && move.From != nil && move.From.Tick <= move.To.Tick {
		// A step forward needs no lock on the family. Prune cannot have passed the
		// old checkpoint, and a rewind or a drop deletes it, so that the update finds no row.
		updated, err := t.q.UpdateCheckpoint(ctx, dbsqlc.UpdateCheckpointParams{Family: to.Family, World: to.World, Name: to.Name, Tick: to.Tick, Version: to.Version})
		return needRow(updated, err, l.movedMeanwhile(move))
	}
	if err := t.q.LockFamily(ctx, l.id.family); err != nil {
		return err
	}
	v, err := l.view(ctx, t)
	if err != nil {
		return err
	}
	if move.To.Tick < v.world.First {
		return v.outOfRange(ecs.AtTick(move.To.Tick), true)
	}
	if err := v.checkOvertaken(ctx, l.seen, to.Tick); err != nil {
		return err
	}
	return t.q.PutCheckpoint(ctx, to)
}

func (l *Log) movedMeanwhile(move CheckpointMove) error {
	return errorf(ErrConflict, "the checkpoint of read model %q of world %q has been moved or deleted", move.To.Name, l.name)
}

// borrowedTx is a transaction that its user cannot end, which would part the work from its checkpoint.
type borrowedTx struct{ pgx.Tx }

var errBorrowedTx = errorf(ecs.ErrInvalid, "this transaction ends with its checkpoint; return from the function instead")

func (borrowedTx) Commit(context.Context) error   { return errBorrowedTx }
func (borrowedTx) Rollback(context.Context) error { return errBorrowedTx }
