package eventstore

import (
	"context"
	"fmt"
	"time"

	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

const defaultLease = 5 * time.Second

// claim raises the world's epoch, which fences any earlier writer, and takes
// its lease. If the lease is held it watches: one that runs out belonged to a
// writer that crashed, and one that is renewed to a writer that lives.
func (l *Log) claim(ctx context.Context, lease time.Duration, takeover bool) (*view, error) {
	defer l.store.watchDatabase(ctx, l.store.logger, func(string) {})()
	var held *time.Time
	for {
		var claimed *view
		err := l.store.transactReplicated(ctx, beginWrite(idleLimit(lease)), func(t transaction) error {
			_, err := t.q.TakeLease(ctx, dbsqlc.TakeLeaseParams{
				Family: l.id.family, World: l.id.world, LeaseMicros: lease.Microseconds(), Takeover: takeover, Seen: held,
			})
			taken := err == nil
			if !taken && !isNoRows(err) {
				return err
			}
			v, err := l.view(ctx, t)
			switch {
			case err != nil:
				return err
			case taken:
				claimed = v
			case held != nil && v.row.LeaseUntil != nil && !held.Equal(*v.row.LeaseUntil):
				return errorf(ErrBusy, "world %q has a live writer", l.name)
			default:
				held = v.row.LeaseUntil
			}
			return nil
		})
		if err != nil || claimed != nil {
			return claimed, err
		}
		if err := retry.Sleep(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// idleLimit is how long a stalled writer's transaction may keep the world's row from its successor.
func idleLimit(lease time.Duration) time.Duration { return max(2*lease, 3*time.Second) }

// keepLease renews the lease until ctx ends or the writer is fenced. Failures
// do no harm: safety rests on the epoch and the head, never on the lease.
func (w *Writer) keepLease(ctx context.Context) {
	defer w.log.store.spare.hold()()
	for fenced := false; !fenced && retry.Sleep(ctx, w.config.Lease/5) == nil; {
		logPanic(w.config.Logger, func() { fenced = w.renewLease() })
	}
}

func (w *Writer) renewLease() (fenced bool) {
	id, lease := w.log.id, w.config.Lease
	// Cancelling a query would cost the pool a connection, so Close lets a renewal finish.
	ctx, cancel := context.WithTimeout(w.abandoned, lease)
	defer cancel()
	_ = w.log.store.urgently(ctx, lease/5, func(q *dbsqlc.Queries) error { // the next renewal may work
		renewed, err := q.RenewLease(ctx, lease.Microseconds(), id.family, id.world, w.epoch)
		fenced = err == nil && renewed == 0
		return err
	})
	return fenced
}

func (l *Log) release(ctx context.Context, epoch int64) error {
	if err := l.store.queries.ReleaseLease(ctx, l.id.family, l.id.world, epoch); err != nil {
		return fmt.Errorf("release world %q: %w", l.name, classify(ctx, err))
	}
	return nil
}
