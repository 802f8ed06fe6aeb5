package eventstore

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/base/panics"
)

const (
	// snapshotBacklog bounds the size of the durable commits that wait to be folded.
	snapshotBacklog = 32 << 20
	snapshotTimeout = 10 * time.Minute
	// snapshotPause follows a snapshot that met a lock or an outage, so that most of the time goes to folding.
	snapshotPause = 5 * time.Second
)

// snapshotter takes a writer's snapshots, beside it, from its durable commits.
// One is due when the log has grown by a share of what it would cost: the size of the pages
// that the changes fall in. So a load costs in proportion to the state however long the history is,
// and snapshots take a fixed share of the space however quiet or large the world is.
type snapshotter struct {
	log    *Log
	share  float64
	logger *slog.Logger

	// Only the goroutine uses these.
	changes   *recentChanges // since the last snapshot or later; the log has whatever they lack
	totalSize int64          // of the log, at the last snapshot
	cost      int64          // of the next, at least
	retryAt   time.Time      // set while a snapshot is put off

	mu      sync.Mutex
	queue   []staged
	backlog int64
	skip    bool          // the backlog is given up, and so is what comes until the goroutine has seen this
	wake    chan struct{} // there is work
	room    chan struct{} // the backlog shrank
	cancel  context.CancelFunc
	done    chan struct{}
}

func startSnapshotter(ctx context.Context, log *Log, config WriterConfig, last layout.Snapshot) *snapshotter {
	s := &snapshotter{
		log: log, share: config.SnapshotShare, logger: config.Logger, totalSize: last.TotalSize,
		wake: make(chan struct{}, 1), room: make(chan struct{}, 1), done: make(chan struct{}),
	}
	ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go s.run(ctx)
	return s
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// add hands over commits that have become durable.
func (s *snapshotter) add(commits []staged) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.skip {
		return
	}
	s.queue = append(s.queue, commits...)
	for i := range commits {
		s.backlog += commits[i].row.Size
	}
	signal(s.wake)
}

// waitForRoom holds the writer back while the backlog is full, since skipping
// snapshots makes loads slowest where the world was busiest. But the game matters
// more: after [stallAfter] it gives the backlog up, and reports that.
func (s *snapshotter) waitForRoom(ctx context.Context) (gaveUp bool, err error) {
	for deadline := time.Now().Add(stallAfter); ; {
		s.mu.Lock()
		full := s.backlog > snapshotBacklog && !s.skip
		if gaveUp = full && !time.Now().Before(deadline); gaveUp {
			s.skip = true
		}
		s.mu.Unlock()
		if !full || gaveUp {
			return gaveUp, nil
		}
		select {
		case <-s.room:
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// stop takes the snapshots that are due, for as long as ctx allows.
func (s *snapshotter) stop(ctx context.Context) {
	defer s.cancel()
	defer context.AfterFunc(ctx, s.cancel)()
	close(s.wake)
	<-s.done
}

func (s *snapshotter) run(ctx context.Context) {
	defer close(s.done)
	for range s.wake {
		s.mu.Lock()
		queue := s.queue
		s.queue = nil
		s.mu.Unlock()
		for i := 0; i < len(queue) && ctx.Err() == nil; i++ {
			if err := panics.Catch(func() error { s.fold(ctx, &queue[i]); return nil }); err != nil {
				// The changes may be half noted. The next snapshot that is due reads them from the log.
				s.changes, s.totalSize = nil, queue[i].row.TotalSize
				_ = panics.Log(s.logger, err)
			}
			s.mu.Lock()
			s.backlog -= queue[i].row.Size
			if queue[i] = (staged{}); s.skip {
				queue, s.queue, s.backlog, s.changes, s.skip = nil, nil, 0, nil, false
			}
			s.mu.Unlock()
			signal(s.room)
		}
	}
}

func (s *snapshotter) fold(ctx context.Context, c *staged) {
	if s.changes == nil {
		s.changes = &recentChanges{after: c.row.Previous}
	}
	s.changes.Add(c.Events)
	budget := int64(min(float64(c.row.TotalSize-s.totalSize)/s.share, math.MaxInt64/2))
	if budget < max(s.cost, layout.LeastStateSize) || time.Now().Before(s.retryAt) {
		return
	}
	// A snapshot is only a cache: without this one, loads are slower until the next.
	limited, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	_, cost, err := s.log.takeSnapshot(limited, beginSnapshot, c.row, s.changes, budget)
	switch {
	case errors.Is(err, ErrUnavailable):
		if s.retryAt.IsZero() {
			s.logger.WarnContext(ctx, "snapshots are put off, by a lock or an outage; recording goes on", "tick", c.row.Tick, "cause", err)
		}
		s.retryAt = time.Now().Add(snapshotPause)
		return
	case err == nil && cost > budget:
		s.cost = cost
		return
	case err != nil && ctx.Err() == nil:
		s.logger.WarnContext(ctx, "a snapshot failed", "tick", c.row.Tick, "cause", err)
	}
	s.changes, s.totalSize, s.cost, s.retryAt = nil, c.row.TotalSize, 0, time.Time{}
}
