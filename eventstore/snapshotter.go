package eventstore

import (
	"context"
	"sync"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

const (
	// snapshotBacklog bounds the size of the durable commits that wait to be folded.
	snapshotBacklog = 32 << 20
	snapshotTimeout = 10 * time.Minute
)

// snapshotter takes a writer's snapshots, beside it, from its durable commits.
// One is due when the log has grown by a share of the last one's size. So a
// load costs in proportion to the state however long the history is, and
// snapshots take a fixed share of the space however quiet the world is.
type snapshotter struct {
	log   *Log
	share float64

	// Only the goroutine uses these.
	current   *layout.SnapshotBuilder // the state so far, or nil if it must be loaded
	totalSize int64                   // of the log, at the last snapshot
	stateSize int64                   // of the last snapshot

	mu      sync.Mutex
	queue   []staged
	backlog int64
	wake    chan struct{} // there is work
	room    chan struct{} // the backlog shrank
	cancel  context.CancelFunc
	done    chan struct{}
}

func startSnapshotter(ctx context.Context, log *Log, share float64, last layout.Snapshot, empty bool) *snapshotter {
	s := &snapshotter{
		log: log, share: share, totalSize: last.TotalSize, stateSize: last.Size,
		wake: make(chan struct{}, 1), room: make(chan struct{}, 1), done: make(chan struct{}),
	}
	if empty {
		s.current = new(layout.SnapshotBuilder)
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
	s.queue = append(s.queue, commits...)
	for i := range commits {
		s.backlog += commits[i].row.Size
	}
	signal(s.wake)
}

// waitForRoom holds the writer back while the backlog is full. Skipping
// snapshots instead would make loads slowest where the world was busiest.
func (s *snapshotter) waitForRoom(ctx context.Context) error {
	for {
		s.mu.Lock()
		full := s.backlog > snapshotBacklog
		s.mu.Unlock()
		if !full {
			return nil
		}
		select {
		case <-s.room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// stop takes the snapshots that are due, for as long as ctx allows.
func (s *snapshotter) stop(ctx context.Context) {
	close(s.wake)
	select {
	case <-s.done:
	case <-ctx.Done():
	}
	s.cancel()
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
			s.fold(ctx, &queue[i])
			s.mu.Lock()
			s.backlog -= queue[i].row.Size
			s.mu.Unlock()
			queue[i] = staged{}
			signal(s.room)
		}
	}
}

func (s *snapshotter) fold(ctx context.Context, c *staged) {
	if s.current != nil {
		for i := range c.commit.Events {
			e := &c.commit.Events[i]
			s.current.Set(e.Entity, e.Component, e.Data)
		}
	}
	if float64(c.row.TotalSize-s.totalSize) < s.share*float64(max(s.stateSize, layout.LeastStateSize)) {
		return
	}
	s.totalSize = c.row.TotalSize
	// A snapshot is only a cache: without this one, loads are slower until the next.
	if err := s.take(ctx, c.row); err != nil && ctx.Err() == nil {
		s.log.store.logger.WarnContext(ctx, "a snapshot failed", "world", s.log.name, "tick", c.row.Tick, "cause", err)
	}
}

func (s *snapshotter) take(ctx context.Context, at layout.Header) error {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	if s.current == nil {
		state, err := s.log.State(ctx, ecs.AtTick(ecs.Tick(at.Tick)), Filter{})
		if err != nil {
			return err
		}
		s.current = layout.SnapshotBuilderOf(state)
	}
	s.stateSize = s.current.Merge()
	_, err := s.log.publish(ctx, at, s.current)
	return err
}
