package eventstore

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

const (
	// notifyChannel is the LISTEN channel. A payload is the topic of a world that changed.
	notifyChannel = "worldstore"
	// notifyGap is the least time between two NOTIFY statements of one store. Changes made
	// meanwhile share the next one.
	notifyGap = 4 * time.Millisecond
	// notifyTimeout bounds one statement, and with it how long Close can wait for the last.
	notifyTimeout = time.Second
)

// notifier tells other processes which worlds changed. It sends after the commit and from its own
// goroutine, because a transaction that notifies holds a database-wide lock until it is on disk,
// which would make the writers of all worlds take turns. A lost notification costs one poll.
type notifier struct {
	queries *dbsqlc.Queries
	log     *slog.Logger

	mu      sync.Mutex
	pending map[string]struct{}
	sending bool
	off     bool // nothing more is to be sent
	done    sync.WaitGroup
}

// post queues a notification and returns at once.
func (n *notifier) post(topic string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.off {
		return
	}
	n.pending[topic] = struct{}{}
	if !n.sending {
		n.sending = true
		n.done.Go(n.drain)
	}
}

func (n *notifier) drain() {
	for topics := n.take(); len(topics) > 0; topics = n.take() {
		ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
		if err := panics.Log(n.log, panics.Catch(func() error { return n.queries.Notify(ctx, notifyChannel, topics) })); err != nil {
			n.log.Debug("notification not sent; followers will poll", "error", err)
		}
		cancel()
		time.Sleep(notifyGap)
	}
}

// take empties the queue. Finding it empty ends the sender.
func (n *notifier) take() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	topics := slices.Collect(maps.Keys(n.pending))
	clear(n.pending)
	n.sending = len(topics) > 0
	return topics
}

// close sends what is queued, so that a process that appends and exits still wakes its followers.
func (n *notifier) close() {
	n.mu.Lock()
	n.off = true
	n.mu.Unlock()
	n.done.Wait()
}
