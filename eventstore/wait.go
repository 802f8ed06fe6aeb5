package eventstore

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/worldstore/worldstore/ecs"
)

const defaultPoll = 250 * time.Millisecond

// Wait blocks until the world has a commit after seen, and returns the head.
// Seen is a tick that the caller has read, or -1 to wait for the first. If the
// head is before it, Wait fails with [ErrLostTicks].
//
// It holds none of the pool's connections meanwhile. A notification usually
// wakes it at once, and without one it looks again every [Config.Poll]. To be
// given the commits, with a selection and across outages, use projection.Follow.
func (l *Log) Wait(ctx context.Context, seen ecs.Tick) (head ecs.Tick, err error) {
	for {
		// Subscribing first leaves no moment at which a commit could go unnoticed.
		changed, release := l.store.listener.subscribe(l.id.topic())
		if head, err = l.head(ctx); err == nil && head == seen {
			select {
			case <-changed:
			case <-time.After(l.store.poll):
			case <-ctx.Done():
			}
			err = ctx.Err()
		}
		release()
		switch {
		case err != nil:
			return 0, err
		case head < seen:
			return 0, errorf(ErrLostTicks, "%v: world %q had reached tick %d, and the database now ends at %d", ErrLostTicks, l.name, seen, head)
		case head > seen:
			return head, nil
		}
	}
}

// head returns the newest tick, or -1, by the cheapest query that can.
func (l *Log) head(ctx context.Context) (ecs.Tick, error) {
	row, err := l.store.queries.GetHead(ctx, l.id.family, l.id.world)
	if err != nil && !isNoRows(err) {
		return 0, classify(ctx, err)
	}
	return ecs.Tick(row.Head), cmp.Or(l.checkName(row.Name), l.checkGeneration(row.Generation))
}

// topic names a world in notifications.
func (id WorldID) topic() string { return strconv.Itoa(int(id.world)) }

// announce wakes those who wait on the world, here and in other processes. It does not block.
func (l *Log) announce() {
	l.store.listener.wake(l.id.topic())
	l.store.notifier.post(l.id.topic())
}
