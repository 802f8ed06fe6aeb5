package projection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

const (
	// feedBytes bounds the recent commits that a feed keeps for followers who are a little behind.
	feedBytes = 16 << 20
	// batchBytes bounds the commits that one follower holds, or a read model applies, at a time.
	batchBytes = 2 << 20
	// failoverSilence is less than any failover takes. After so long without a commit, a feed
	// checks that the last one it read is still there.
	failoverSilence = 250 * time.Millisecond
)

// feeds holds the running feeds of the process.
var feeds = struct {
	sync.Mutex
	running map[feedKey]*feed
}{running: map[feedKey]*feed{}}

type feedKey struct {
	store *eventstore.Store
	world eventstore.WorldID
}

// feed is the one reader of a world's new commits, shared by all its followers. It never waits for
// them: each keeps its own place, and one that drops out of the recent commits reads the log itself.
type feed struct {
	key   feedKey
	log   *eventstore.Log
	name  string
	whole commitReader // reads commits with all their events
	users int          // guarded by feeds

	ctx   context.Context // ends when the last user leaves
	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu     sync.RWMutex
	recent []ecs.Commit // every commit after floor that has been read; never changed once here
	sizes  []int        // the footprint of each
	floor  ecs.Tick
	bytes  int
	unsure bool          // a failover may have lost some of recent, so none is handed out
	err    error         // why there will be no more
	moved  chan struct{} // closed and replaced when any of the above changes
	frame  *frameCache   // nil until someone wants it
}

// joinFeed returns the feed of the reader's world, starting one at head if none runs. Call leave when done.
func joinFeed(store *eventstore.Store, r *reader, head eventstore.Header) *feed {
	key := feedKey{store, r.world.ID}
	feeds.Lock()
	defer feeds.Unlock()
	f := feeds.running[key]
	if f == nil {
		f = &feed{key: key, log: r.log, name: r.world.Name, floor: head.Tick, moved: make(chan struct{})}
		f.whole = func(ctx context.Context, from, to ecs.Tick) iter.Seq2[ecs.Commit, error] {
			return r.scanned(ctx, from, to, eventstore.Filter{})
		}
		f.ctx, f.stop = context.WithCancel(context.Background())
		feeds.running[key] = f
		f.tasks.Go(func() { f.end(f.read(head)) })
	}
	f.users++
	return f
}

func (f *feed) leave() {
	feeds.Lock()
	f.users--
	last := f.users == 0
	if last && feeds.running[f.key] == f {
		delete(feeds.running, f.key)
	}
	feeds.Unlock()
	if last {
		f.stop()
		f.tasks.Wait()
	}
}

// read publishes the commits after last until the world is gone or nobody listens.
func (f *feed) read(head eventstore.Header) error {
	last := sighting{commitOf(head), head.Checksum}
	retry := backoff{log: f.key.store.Logger(), world: f.name}
	heard, cutOff := time.Now(), false
	advance := func() error {
		if cutOff { // before waiting: the server that came back may have less than we have seen
			if err := f.confirm(last); err != nil {
				return err
			}
			f.update(func() { f.unsure = false })
		}
		head, err := f.log.Wait(f.ctx, last.Tick)
		if err == nil && time.Since(heard) > failoverSilence {
			err = f.confirm(last)
		}
		if err != nil {
			return err
		}
		for c, err := range f.whole(f.ctx, last.Tick+1, head) {
			if err != nil {
				return err
			}
			f.publish(c)
			last, heard = sighting{Commit: c}, time.Now()
		}
		return nil
	}
	for {
		err := advance()
		if cutOff = errors.Is(err, eventstore.ErrUnavailable); cutOff {
			f.update(func() { f.unsure = true })
			err = retry.pause(f.ctx, err)
		} else {
			retry.reset()
		}
		if err != nil {
			return err
		}
	}
}

// sighting is a commit as it was read: with its events, or else with its checksum.
type sighting struct {
	ecs.Commit
	checksum uint64
}

// confirm fails with [eventstore.ErrLostTicks] if a commit that was read is gone, or has become another.
// The time alone cannot tell, since a game may work it out from the tick.
func (f *feed) confirm(read sighting) error {
	now, err := f.log.Resolve(f.ctx, ecs.AtTick(read.Tick))
	switch {
	case errors.Is(err, eventstore.ErrPruned):
		return nil // reading on will say so
	case err != nil && !errors.Is(err, eventstore.ErrOutOfRange):
		return err
	case err != nil || now.Tick != read.Tick || !now.Time.Equal(read.Time):
	case now.Kind == ecs.KindBase || now.Checksum == read.checksum:
		return nil
	case read.checksum == 0:
		for c, err := range f.log.Commits(f.ctx, read.Tick, read.Tick) {
			if errors.Is(err, eventstore.ErrPruned) || err == nil && (c.Kind == ecs.KindBase || slices.Equal(c.Events, read.Events)) {
				return nil
			} else if err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("%w: tick %d of world %q is not the one that was read", eventstore.ErrLostTicks, read.Tick, f.name)
}

func (f *feed) publish(c ecs.Commit) {
	size := footprint(c)
	f.update(func() {
		f.recent, f.sizes, f.bytes = append(f.recent, c), append(f.sizes, size), f.bytes+size
		for f.bytes > feedBytes && len(f.recent) > 1 {
			f.floor, f.bytes = f.recent[0].Tick, f.bytes-f.sizes[0]
			f.recent[0] = ecs.Commit{}
			f.recent, f.sizes = f.recent[1:], f.sizes[1:]
		}
	})
}

// update runs change under the lock and lets every follower look again.
func (f *feed) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.moved)
	f.moved = make(chan struct{})
}

// end tells the followers why there is no more, and lets those who start again get a new feed.
func (f *feed) end(err error) {
	feeds.Lock()
	if feeds.running[f.key] == f {
		delete(feeds.running, f.key)
	}
	feeds.Unlock()
	f.update(func() { f.err, f.unsure = err, f.unsure || errors.Is(err, eventstore.ErrLostTicks) })
}

// await waits until there is a commit after tick. It returns a batch of them, or, if the next is
// older than any kept, none and the tick up to which the caller must read for itself.
func (f *feed) await(ctx context.Context, tick ecs.Tick) (batch []ecs.Commit, floor ecs.Tick, err error) {
	for ctx.Err() == nil {
		f.mu.RLock()
		floor, err, moved := f.floor, f.err, f.moved
		if tick >= floor && !f.unsure {
			start, _ := slices.BinarySearchFunc(f.recent, tick, func(c ecs.Commit, tick ecs.Tick) int {
				return cmp.Or(cmp.Compare(c.Tick, tick), -1)
			})
			end := start
			for bytes := 0; end < len(f.recent) && bytes < batchBytes; end++ {
				bytes += f.sizes[end]
			}
			batch = slices.Clone(f.recent[start:end])
			if errors.Is(err, eventstore.ErrPruned) && tick > f.reached() {
				err = errAgain // what overtook the feed may not have overtaken a caller that is ahead of it
			}
		}
		f.mu.RUnlock()
		if len(batch) > 0 {
			return batch, floor, nil
		}
		if err != nil || tick < floor {
			return nil, floor, err
		}
		select {
		case <-moved:
		case <-ctx.Done():
		}
	}
	return nil, 0, ctx.Err()
}

// reached returns the last tick read. The caller holds f.mu.
func (f *feed) reached() ecs.Tick {
	if len(f.recent) == 0 {
		return f.floor
	}
	return f.recent[len(f.recent)-1].Tick
}

// commitReader reads a range of commits from the log.
type commitReader func(ctx context.Context, from, to ecs.Tick) iter.Seq2[ecs.Commit, error]

// after yields every commit after tick, in batches, until an error. Those that the feed no longer
// keeps come from older. The events are shared with other followers.
func (f *feed) after(ctx context.Context, tick ecs.Tick, older commitReader) iter.Seq2[[]ecs.Commit, error] {
	return func(yield func([]ecs.Commit, error) bool) {
		for {
			batch, floor, err := f.await(ctx, tick)
			if err != nil {
				yield(nil, err)
				return
			}
			if len(batch) > 0 {
				if tick = batch[len(batch)-1].Tick; !yield(batch, nil) {
					return
				}
				continue
			}
			for batch, err := range batched(older(ctx, tick+1, floor)) {
				if !yield(batch, err) || err != nil {
					return
				}
			}
			tick = floor
		}
	}
}

// batched groups commits into batches of about batchBytes. Commits read before an error come before it.
func batched(commits iter.Seq2[ecs.Commit, error]) iter.Seq2[[]ecs.Commit, error] {
	return func(yield func([]ecs.Commit, error) bool) {
		var batch []ecs.Commit
		bytes := 0
		for c, err := range commits {
			if err != nil {
				if len(batch) == 0 || yield(batch, nil) {
					yield(nil, err)
				}
				return
			}
			batch = append(batch, c)
			if bytes += footprint(c); bytes >= batchBytes {
				if !yield(batch, nil) {
					return
				}
				batch, bytes = nil, 0
			}
		}
		if len(batch) > 0 {
			yield(batch, nil)
		}
	}
}

// footprint is roughly the memory that a commit takes. An empty one counts for more than it takes,
// which bounds the number of commits in a batch too.
func footprint(c ecs.Commit) int {
	const perCommit, perEvent = 1024, 64
	bytes := perCommit + len(c.Inputs) + len(c.Meta)
	for i := range c.Events {
		e := &c.Events[i]
		bytes += perEvent + len(e.Entity) + len(e.Component) + len(e.Data) + len(e.Actor)
	}
	return bytes
}
