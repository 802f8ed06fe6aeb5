package eventstore

import (
	"context"
	"time"
)

const defaultLease = 5 * time.Second

// claim raises the world's epoch, which fences any earlier writer, and takes
// its lease. If the lease is held it watches: one that runs out belonged to a
// writer that crashed, and one that is renewed to a writer that lives.
func (l *Log) claim(ctx context.Context, lease time.Duration, takeover bool) (*view, error) {
	var held *time.Time
	for {
		var claimed *view
		err := l.store.transact(ctx, beginWrite(idleLimit(lease)), func(t transaction) error {
			_, err := t.q.TakeLease(ctx, lease.Microseconds(), l.id.family, l.id.world, takeover)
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
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// idleLimit is how long a stalled writer's transaction may keep the world's row from its successor.
func idleLimit(lease time.Duration) time.Duration { return max(2*lease, 3*time.Second) }

// keepLease renews the lease until ctx ends or the writer is fenced. Failures
// do no harm: safety rests on the epoch and the head, never on the lease.
func (w *Writer) keepLease(ctx context.Context) {
	id, lease := w.log.id, w.config.Lease
	for sleep(ctx, lease/5) == nil {
		// Cancelling a query would cost the pool a connection, so a renewal runs to its own deadline.
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), lease)
		stop := context.AfterFunc(w.abandoned, cancel)
		renewed, err := w.log.store.queries.RenewLease(attempt, lease.Microseconds(), id.family, id.world, w.epoch)
		stop()
		cancel()
		if err == nil && renewed == 0 {
			return
		}
	}
}
