package eventstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/dbsqlc"
	"github.com/worldstore/worldstore/internal/postgres/sqlstate"
)

// Append stores entries in order and returns when they are durable. Each is
// stored whole or not at all, and many share a transaction, so larger calls are
// faster. If it fails, a prefix may have been stored, as [Writer.World] shows.
//
// When a connection is lost, Append finds out what landed and carries on, until
// ctx ends or [WriterConfig.Patience] runs out. An entry at or before the head
// is skipped if it is what was stored, and is [ErrConflict] otherwise, so a
// failed call can be repeated. [ErrFenced] and [ErrLostTicks] are permanent.
//
// The writer goes on reading the entries' Events; do not change them afterwards.
func (w *Writer) Append(ctx context.Context, entries []Entry) error {
	return w.append(ctx, entries, nil)
}

// AppendTx is [Writer.Append] in a single transaction together with the
// caller's own SQL, which work runs first. If work fails, nothing is stored and
// its error is returned. Work must not end the transaction, or keep it. It runs
// again if the connection is lost before the commit lands, and not at all if the
// entries are stored already.
func (w *Writer) AppendTx(ctx context.Context, entries []Entry, work func(context.Context, pgx.Tx) error) error {
	if len(entries) == 0 || work == nil {
		return errorf(ecs.ErrInvalid, "AppendTx needs at least one entry, and a function")
	}
	return w.append(ctx, entries, work)
}

// workError is an error of the caller's own, which is never ours to retry.
type workError struct{ error }

func (w *Writer) append(ctx context.Context, entries []Entry, work func(context.Context, pgx.Tx) error) error {
	if err := w.takeTurn(ctx); err != nil {
		return err
	}
	defer func() { <-w.turn }()

	call := appendCall{w: w, entries: entries, work: work, now: time.Now()}
	var outage time.Time
	for pauses := retry.Backoff(700 * time.Millisecond); ; {
		before := w.durable.Tick
		err := call.try(ctx)
		if own, ok := errors.AsType[workError](err); ok {
			return own.error
		}
		if sqlstate.Of(err) == readOnlyTransaction {
			// The primary has become a standby. New connections may find its successor.
			w.log.store.pool.Reset()
			err = fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		if err = classify(ctx, err); !errors.Is(err, ErrUnavailable) {
			return err
		}
		if outage.IsZero() || w.durable.Tick > before {
			outage = time.Now()
		}
		if w.config.Patience > 0 && time.Since(outage) >= w.config.Patience {
			return fmt.Errorf("append to world %q: %w", w.log.name, err)
		}
		if w.config.OnRetry != nil {
			w.config.OnRetry(err)
		}
		if ended := retry.Sleep(ctx, pauses.NextBackOff()); ended != nil {
			return fmt.Errorf("append to world %q: %w; %w", w.log.name, ended, err)
		}
	}
}

// appendCall is the progress of one append across its tries.
type appendCall struct {
	w       *Writer
	entries []Entry
	work    func(context.Context, pgx.Tx) error
	now     time.Time
	checked bool // entries that were stored before this call have been compared and dropped
}

func (c *appendCall) try(ctx context.Context) error {
	w := c.w
	if w.failed == nil && len(w.pending) > 0 {
		if err := w.settle(ctx); err != nil && w.failed == nil {
			return err
		}
	}
	stored := countThrough(c.entries, ecs.Tick(w.durable.Tick))
	if c.checked && stored == len(c.entries) {
		return nil // they landed, even if the writer has been fenced since
	}
	if w.failed != nil {
		return w.failed
	}
	if !c.checked && stored > 0 {
		if err := w.checkResent(ctx, c.entries[:stored]); errors.Is(err, ErrUnavailable) {
			return err
		} else if err != nil {
			// If the world has moved on, or back, that is the thing to know.
			return cmp.Or(w.settle(ctx), err)
		}
	}
	if c.entries, c.checked = c.entries[stored:], true; len(c.entries) == 0 {
		return nil
	}

	err := c.send(ctx)
	if err == nil || len(w.pending) == 0 || ctx.Err() != nil || transient(err) {
		return err
	}
	if _, own := errors.AsType[workError](err); own {
		w.pending = nil
		return err
	}
	// The server refused. If that is because the world has moved on, say so.
	if cause := w.settle(ctx); cause != nil {
		return cause
	}
	return fmt.Errorf("append to world %q: %w", w.log.name, err)
}

// countThrough counts the leading entries up to a tick. It stops at one that is
// out of order, which was never sent and must not pass for one that landed.
func countThrough(entries []Entry, last ecs.Tick) int {
	previous := ecs.Tick(-1)
	for i := range entries {
		tick := entries[i].Tick
		if tick <= previous || tick > last {
			return i
		}
		previous = tick
	}
	return len(entries)
}

// settle finds out which of the pending commits landed. It locks the world's
// row, because a plain read can say "not landed" while the old transaction is
// still committing. That transaction held the row before its COMMIT was sent.
// The lock is also a write, so a synchronous standby that confirms it has those commits too.
func (w *Writer) settle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout(0)+idleLimit(w.config.Lease))
	defer cancel()
	defer w.log.store.watchDatabase(ctx, w.config.Logger, w.reportStall)()
	id, landed := w.log.id, 0
	var failed error
	err := w.log.store.transactReplicated(ctx, beginWrite(idleLimit(w.config.Lease)), func(t transaction) error {
		row, err := t.q.LockWorld(ctx, id.family, id.world)
		if err != nil && !isNoRows(err) {
			return err
		}
		if failed = w.diagnose(row); errors.Is(failed, ErrLostTicks) {
			return nil
		}
		// While the epoch is ours, only our commits can have moved the head.
		for landed < len(w.pending) && w.pending[landed].row.Tick <= headOf(row) {
			if want := w.pending[landed].row; failed != nil {
				got, found, err := t.tablesOf(id.family).LastHeader(ctx, layout.Span{Source: id.world, From: want.Tick, To: want.Tick})
				if err == nil && (!found || got.Epoch != w.epoch || got.Checksum != want.Checksum) {
					break
				} else if err != nil {
					return err
				}
			}
			landed++
		}
		return nil
	})
	if err != nil {
		return err
	}
	w.advance(w.pending[:landed])
	w.pending, w.failed = nil, failed
	return failed
}

// diagnose says why this writer can no longer write a world in that condition, if it cannot.
func (w *Writer) diagnose(row dbsqlc.WorldstoreWorld) error {
	switch name, head := row.Name, headOf(row); {
	case name == nil:
		return errorf(ErrFenced, "%v: world %q was dropped", ErrFenced, w.log.name)
	case head < w.durable.Tick:
		return errorf(ErrLostTicks, "%v: world %q had reached tick %d, and the database now ends at %d", ErrLostTicks, w.log.name, w.durable.Tick, head)
	case *name != w.log.name:
		return errorf(ErrFenced, "%v: world %q was rewound", ErrFenced, w.log.name)
	case row.Epoch != w.epoch:
		return errorf(ErrFenced, "%v: another writer took over world %q", ErrFenced, w.log.name)
	}
	return nil
}

// headOf returns a world's newest tick, or -1.
func headOf(row dbsqlc.WorldstoreWorld) int64 { return *cmp.Or(row.Head, new(int64(-1))) }

// reportStall logs the first reason that is found for a stall.
func (w *Writer) reportStall(reason string) {
	if w.stalled.Swap(true) {
		return
	}
	w.config.Logger.Warn("writing is stalled", "reason", reason)
	if w.config.OnStall != nil {
		w.config.OnStall(reason)
	}
}

// advance notes that commits are durable.
func (w *Writer) advance(commits []staged) {
	if len(commits) == 0 {
		return
	}
	w.durable = commits[len(commits)-1].row
	w.stalled.Store(false)
	w.mu.Lock()
	w.head = w.log.commitID(w.durable, w.world.Generation)
	if w.world.Empty {
		w.world.Empty, w.world.First = false, commits[0].Tick
	}
	w.world.Head, w.world.Version, w.world.LastID = ecs.Tick(w.durable.Tick), int(w.durable.Version), w.durable.LastID
	for i := range commits {
		if commits[i].Schema != "" {
			w.world.Schema = commits[i].Schema
		}
	}
	w.mu.Unlock()
	w.log.announce()
	if w.snapshots != nil {
		w.snapshots.add(commits)
	}
}
