package eventstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// The size of one transaction of an append that needs several.
const (
	rowsSendSize   = 640 << 10
	packedSendSize = 4 << 20
	// concurrentSends transactions copy their events at once, on a connection
	// each, and then commit in order. One backend cannot keep a second core busy.
	concurrentSends = 2
)

var errHeadMoved = errors.New("the head is not where this writer left it")

// sendTimeout ends a try whose connection has silently died.
func sendTimeout(size int64) time.Duration { return time.Minute + time.Duration(size>>20)*time.Second }

// sending is one transaction under way.
type sending struct {
	commits int
	done    chan struct{}
	err     error // set before done is closed
}

// send stores the call's entries. What it leaves in w.pending may or may not have landed.
func (c *appendCall) send(ctx context.Context) (err error) {
	w := c.w
	var underWay []*sending // oldest first
	var failure error       // of the first transaction that failed
	awaitOldest := func() {
		s := underWay[0]
		underWay = underWay[1:]
		if <-s.done; failure == nil {
			if failure = s.err; failure == nil {
				w.advance(w.pending[:s.commits])
				w.pending = w.pending[s.commits:]
			}
		}
	}

	previous := w.durable
	var last *sending
	for entries := c.entries; len(entries) > 0 && err == nil; {
		var group []staged
		var size int64
		group, size, err = c.nextGroup(entries, previous)
		if len(group) == 0 || err != nil && c.work != nil {
			break
		}
		entries, previous = entries[len(group):], group[len(group)-1].row
		if len(underWay) == concurrentSends {
			if awaitOldest(); failure != nil {
				break
			}
		}
		var startErr error
		if last, startErr = c.start(ctx, group, size, last); startErr != nil {
			err = startErr
			break
		}
		underWay, w.pending = append(underWay, last), append(w.pending, group...)
	}
	for len(underWay) > 0 {
		awaitOldest()
	}
	if failure != nil {
		return failure
	}
	w.pending = nil
	return err
}

// nextGroup stages the entries of the next transaction. On meeting a bad one, it returns those before it.
func (c *appendCall) nextGroup(entries []Entry, previous layout.Header) (group []staged, size int64, err error) {
	limit := int64(rowsSendSize)
	if c.w.config.Packed {
		limit = packedSendSize
	}
	for i := 0; i < len(entries) && (size < limit || c.work != nil); i++ {
		next, err := c.w.stage(&entries[i], &previous, c.now)
		if err != nil {
			return group, size, err
		}
		group, size, previous = append(group, next), size+next.row.Size, next.row
	}
	return group, size, nil
}

// encode returns the tables that hold a group's events.
func (w *Writer) encode(ctx context.Context, conn *pgxpool.Conn, group []staged, size int64) (_ layout.Encoded, err error) {
	id := w.log.id
	commits := make([]ecs.Commit, len(group))
	for i := range group {
		commits[i] = group[i].Commit
	}
	packing, format := layout.AsRows, 1 // rows are the same in every format
	if w.config.Packed {
		packing = layout.Packed
		if format, err = w.log.store.formatIn(ctx, dbsqlc.New(unnamed{conn})); err != nil {
			return nil, err
		}
	}
	return layout.EncodeEvents(format, id.family, id.world, commits, size, packing), nil
}

// start begins the transaction of a group. It takes its connection before it
// returns, so that no transaction holds one while waiting for an earlier one
// that the pool cannot serve.
func (c *appendCall) start(ctx context.Context, group []staged, size int64, ahead *sending) (*sending, error) {
	w := c.w
	ctx, cancel := context.WithTimeout(ctx, sendTimeout(size))
	conn, err := w.acquire(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	idle := idleLimit(w.config.Lease)
	begin := beginWrite(idle)
	if c.work != nil {
		begin = beginPlain // the caller's SQL runs under the caller's settings
	}
	s := &sending{commits: len(group), done: make(chan struct{})}
	run := func() error {
		defer cancel()
		defer conn.Release()
		defer w.log.store.watchDatabase(ctx, w.config.Logger, w.reportStall)()
		tables, err := w.encode(ctx, conn, group, size) // here, while the caller checks the next group
		if err != nil {
			return err
		}
		return w.log.store.runTransaction(ctx, conn.Conn(), begin, commitReplicated, func(t transaction) error {
			if err := c.runWork(ctx, t, idle); err != nil {
				return err
			}
			if err := t.tablesOf(w.log.id.family).Write(ctx, tables); err != nil {
				return err
			}
			if ahead != nil {
				if <-ahead.done; ahead.err != nil {
					return ahead.err
				}
			}
			return w.moveHead(ctx, t, group)
		})
	}
	if c.work != nil {
		s.err = run() // the caller's function runs, and perhaps panics, on the caller's goroutine
		close(s.done)
		return s, nil
	}
	go func() {
		defer close(s.done)
		s.err = panics.Log(w.config.Logger, panics.Catch(run))
	}()
	return s, nil
}

// acquire waits until the snapshots have caught up, and then for a connection.
func (w *Writer) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	if w.snapshots != nil {
		if gaveUp, err := w.snapshots.waitForRoom(ctx); err != nil {
			return nil, err
		} else if gaveUp {
			w.reportStall("snapshots have fallen behind; some are skipped")
		}
	}
	defer ifSlow(ctx, w.config.Logger, func(context.Context) {
		stat := w.log.store.pool.Stat()
		w.reportStall(fmt.Sprintf("no connection is ready: %d of the pool's %d are in use", stat.AcquiredConns(), stat.MaxConns()))
	})()
	return w.log.store.pool.Acquire(ctx)
}

func (c *appendCall) runWork(ctx context.Context, t transaction, idle time.Duration) error {
	if c.work == nil {
		return nil
	}
	if err := c.work(ctx, t.tx); err != nil {
		if t.tx.Conn().IsClosed() && transient(err) && ctx.Err() == nil {
			return err
		}
		return workError{err}
	}
	// Outside a transaction, the events would be stored apart from their commits.
	const inTransaction = 'T'
	if t.tx.Conn().PgConn().TxStatus() != inTransaction {
		return workError{errorf(ecs.ErrInvalid, "the function given to AppendTx ended the transaction, or left it failed")}
	}
	_, err := t.tx.Exec(ctx, writeSettings(idle))
	return err
}

// moveHead makes a group's events part of the log, if the world is as this writer left it.
func (w *Writer) moveHead(ctx context.Context, t transaction, group []staged) error {
	id := w.log.id
	if err := w.holdGeneration(ctx, t, group); err != nil {
		return err
	}
	first, last := group[0].row, group[len(group)-1].row
	moved, err := t.q.MoveHead(ctx, dbsqlc.MoveHeadParams{
		Family: id.family, World: id.world, Epoch: w.epoch, ExpectedHead: first.Previous,
		FirstTick: first.Tick, Head: last.Tick, Version: last.Version, LastID: last.LastID, LeaseMicros: w.config.Lease.Microseconds(),
	})
	if err := needRow(moved, err, errHeadMoved); err != nil {
		return err
	}
	if err := w.writeTransfers(ctx, t, group); err != nil {
		return err
	}
	rows := make([]layout.Header, len(group))
	for i := range group {
		rows[i] = group[i].row
		if action := group[i].Action; action.Name != "" {
			if err := w.log.addAudit(ctx, t, action, &rows[i]); err != nil {
				return err
			}
		}
		if group[i].Schema != "" {
			if err := t.putSchema(ctx, id, group[i].Schema, w.log.checkRow); err != nil {
				return err
			}
		}
	}
	return t.tablesOf(id.family).Write(ctx, layout.EncodeHeaders(id.family, rows))
}
