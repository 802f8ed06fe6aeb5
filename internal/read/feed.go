package read

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/delta"
)

const (
	// feedBytes bounds the recent commits that a feed keeps for followers who are a little behind.
	feedBytes = 16 << 20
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
	store      *eventstore.Store
	world      eventstore.WorldID
	generation int64
}

// feed is the one reader of a world's new commits, shared by all its followers. It never waits for
// them: each keeps its own place, and one that drops out of the recent commits reads the log itself.
type feed struct {
	key    feedKey
	reader *Reader // of the first follower; its options play no part
	users  int     // guarded by feeds

	ctx   context.Context // ends when the last user leaves
	stop  context.CancelFunc
	tasks sync.WaitGroup

	framesTurn *semaphore.Weighted    // guards frames, and is held while one is made
	frames     map[string]sharedFrame // by selection and version

	watched                 // guards the rest
	recent     []Commit     // every commit after floor that has been read; never changed once here
	sizes      []int        // of each, in bytes
	bytes      int          // of all
	floor, top ecs.Tick     // top is the last tick read
	unsure     bool         // a failover may have lost some of recent, so none is handed out
	err        error        // why there will be no more
	newest     *newestState // nil until someone wants it
}

// Subscription is one follower's use of its world's feed.
type Subscription struct {
	Head Commit // when it began, without events
	feed *feed
}

// Subscribe joins the feed of a world that is not empty, starting one if none runs. Call Close when done.
func (r *Reader) Subscribe(ctx context.Context) (*Subscription, error) {
	h, err := r.Log.Resolve(ctx, ecs.Head())
	if err != nil {
		return nil, err
	} else if h.Version > r.World.Version {
		return nil, ErrRestart
	}
	head, key := CommitOf(h), feedKey{r.store, r.World.ID, r.World.Generation}
	feeds.Lock()
	defer feeds.Unlock()
	f := feeds.running[key]
	if f == nil {
		f = &feed{key: key, reader: r, watched: newWatched(), floor: head.Tick, top: head.Tick}
		f.framesTurn, f.frames = semaphore.NewWeighted(1), map[string]sharedFrame{}
		f.ctx, f.stop = context.WithCancel(context.Background())
		feeds.running[key] = f
		f.start(func() error { return f.read(head) }, func(err error) {
			feeds.Lock()
			f.unlist() // first, so that followers who start again get a new feed
			feeds.Unlock()
			f.update(func() { f.err, f.unsure = err, f.unsure || errors.Is(err, eventstore.ErrLostTicks) })
		})
	}
	f.users++
	return &Subscription{head, f}, nil
}

// Close leaves the feed. The last to leave stops it.
func (s *Subscription) Close() {
	f := s.feed
	feeds.Lock()
	f.users--
	last := f.users == 0
	if last {
		f.unlist()
	}
	feeds.Unlock()
	if last {
		f.stop()
		f.tasks.Wait()
	}
}

// unlist keeps new followers from joining. The caller holds the lock of feeds.
func (f *feed) unlist() {
	if feeds.running[f.key] == f {
		delete(feeds.running, f.key)
	}
}

// start runs work on a goroutine of the feed, and gives ended its error or its panic.
func (f *feed) start(work func() error, ended func(error)) {
	f.tasks.Go(func() { ended(panics.Log(f.reader.store.Logger(), panics.Catch(work))) })
}

// read publishes the commits after last until the world is gone or nobody listens.
func (f *feed) read(last Commit) error {
	r, heard, cutOff := f.reader, time.Now(), false
	advance := func() error {
		if cutOff { // before waiting: the server that came back may have less than we have seen
			if err := f.confirm(last); err != nil {
				return err
			}
			f.update(func() { f.unsure = false })
		}
		head, err := r.Log.Wait(f.ctx, last.Tick)
		if err == nil && time.Since(heard) > failoverSilence {
			err = f.confirm(last)
		}
		if err != nil {
			return err
		}
		for c, err := range r.commits(f.ctx, last.Tick, head, eventstore.Filter{}, true) {
			if err != nil {
				return err
			}
			f.publish(c)
			last, heard = c, time.Now()
		}
		return nil
	}
	for outage := (Pauses{}); ; {
		err := advance()
		if cutOff = errors.Is(err, eventstore.ErrUnavailable); cutOff {
			f.update(func() { f.unsure = true })
			err = outage.Wait(f.ctx, r.store, err, "world", r.World.Name)
		} else {
			outage = Pauses{}
		}
		if err != nil {
			return err
		}
	}
}

// confirm fails with [eventstore.ErrLostTicks] if a commit that was read is gone, or has become another.
func (f *feed) confirm(c Commit) error {
	held, err := f.reader.Log.Holds(f.ctx, f.reader.ID(c))
	if held || errors.Is(err, eventstore.ErrPruned) { // reading on will report a prune
		return nil
	}
	return cmp.Or(err, fmt.Errorf("%w: tick %d of world %q is not the one that was read", eventstore.ErrLostTicks, c.Tick, f.reader.World.Name))
}

func (f *feed) publish(c Commit) {
	size := delta.Size(&c.Commit)
	f.update(func() {
		f.recent, f.sizes, f.bytes, f.top = append(f.recent, c), append(f.sizes, size), f.bytes+size, c.Tick
		for f.bytes > feedBytes && len(f.recent) > 1 {
			f.floor, f.bytes = f.recent[0].Tick, f.bytes-f.sizes[0]
			f.recent[0] = Commit{}
			f.recent, f.sizes = f.recent[1:], f.sizes[1:]
		}
	})
}

// next waits until there is a commit after tick. It returns a batch of them, or, if the next is
// older than any kept, none and the tick up to which the caller must read for itself.
func (f *feed) next(ctx context.Context, tick ecs.Tick) (batch []Commit, floor ecs.Tick, err error) {
	err = f.await(ctx, func() (bool, error) {
		if floor = f.floor; tick < floor || f.unsure {
			return tick < floor, f.err
		}
		start, _ := slices.BinarySearchFunc(f.recent, tick, func(c Commit, tick ecs.Tick) int { return cmp.Or(cmp.Compare(c.Tick, tick), -1) })
		end := start
		for bytes := 0; end < len(f.recent) && bytes < batchBytes; end++ {
			bytes += f.sizes[end]
		}
		if batch = slices.Clone(f.recent[start:end]); len(batch) > 0 {
			return true, nil
		}
		if errors.Is(f.err, eventstore.ErrPruned) && tick > f.top {
			return true, ErrRestart // the prune that overtook the feed may not have overtaken this caller
		}
		return false, f.err
	})
	return batch, floor, err
}

// After yields every commit after a tick, in batches, until an error. They hold at
// least the events that the reader needs, which may be shared with other followers.
func (s *Subscription) After(ctx context.Context, r *Reader, tick ecs.Tick) iter.Seq2[[]Commit, error] {
	return s.feed.after(ctx, r, tick, r.streamFilter())
}

// after uses the reader and the filter for the commits that the feed no longer keeps.
func (f *feed) after(ctx context.Context, r *Reader, tick ecs.Tick, filter eventstore.Filter) iter.Seq2[[]Commit, error] {
	return func(yield func([]Commit, error) bool) {
		for {
			batch, floor, err := f.next(ctx, tick)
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
			for batch, err := range Batched(r.commits(ctx, tick, floor, filter, true)) {
				if !yield(batch, err) || err != nil {
					return
				}
			}
			tick = floor
		}
	}
}

// watched is a lock whose readers can wait for a change. Unlike with a [sync.Cond], a context ends the wait.
type watched struct {
	mu      sync.RWMutex
	changed chan struct{} // closed and replaced by each update
}

func newWatched() watched { return watched{changed: make(chan struct{})} }

// update runs change under the lock, and has those who wait look again.
func (w *watched) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	close(w.changed)
	w.changed = make(chan struct{})
}

// await runs look under the read lock, now and after each update, until it is done or fails.
func (w *watched) await(ctx context.Context, look func() (done bool, err error)) error {
	for ctx.Err() == nil {
		w.mu.RLock()
		done, err := look()
		changed := w.changed
		w.mu.RUnlock()
		if done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
