package read

import (
	"context"
	"fmt"
	"maps"
	"time"
	"weak"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// newestState is a world's newest state, as written, which late joiners copy instead of loading
// their own. It has its own goroutine and lock, so that a long copy never holds up the feed.
type newestState struct {
	watched
	state *ecs.State // nil while loading
	at    Commit     // without its events
	err   error
}

// Newest returns a pipeline at the head or a later commit, and that commit without its events.
func (s *Subscription) Newest(ctx context.Context, r *Reader) (*Pipeline, Commit, error) {
	filter := r.streamFilter()
	if filter.Entities != nil {
		// A few named entities are cheaper to look up than the whole world is to keep.
		p, err := r.Pipeline(ctx, s.Head.Tick)
		return p, s.Head, err
	}
	var written *ecs.State
	var at Commit
	n := s.feed.newestSince(s.Head)
	err := n.await(ctx, func() (bool, error) {
		if n.state != nil && n.at.Tick >= s.Head.Tick {
			written, at = testOf(filter).state(n.state), n.at
		}
		return written != nil, n.err
	})
	if err == nil && at.Version > r.World.Version {
		err = ErrRestart
	}
	if err != nil {
		return nil, at, err
	}
	p, err := r.PipelineFrom(ctx, written)
	return p, at, err
}

// newestSince returns the feed's newest state, and starts keeping one from head if there is none.
func (f *feed) newestSince(head Commit) *newestState {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.newest == nil {
		n := &newestState{watched: newWatched()}
		f.newest = n
		f.start(func() error { return f.keepNewest(n, head) }, func(err error) {
			f.update(func() { f.newest = nil })
			n.update(func() { n.state, n.err = nil, err })
		})
	}
	return f.newest
}

// keepNewest loads the state and then moves it on with every commit, until an error.
func (f *feed) keepNewest(n *newestState, head Commit) error {
	state, err := f.reader.Log.State(f.ctx, ecs.AtTick(head.Tick), eventstore.Filter{})
	if err != nil {
		return err
	}
	n.update(func() { n.state, n.at = state, head })
	var batch []Commit
	for batch, err = range f.after(f.ctx, f.reader, head.Tick, eventstore.Filter{}) {
		n.update(func() {
			for _, c := range batch {
				for _, e := range c.Events {
					e = detach(e)
					state.Set(e.Entity, e.Component, e.Data)
				}
				c.Events = nil
				state.Tick, state.Version, n.at = c.Tick, c.Version, c
			}
		})
	}
	return err
}

// In a live world every joiner finds another head. So that a crowd still shares one frame, a frame
// of at least largeFrameValues is handed out for largeFrameAge, although newer commits exist.
const (
	largeFrameValues = 10_000
	largeFrameAge    = 5 * time.Second
)

// sharedFrame is a frame that has been handed out. It lasts only while a follower holds on to it.
type sharedFrame struct {
	state weak.Pointer[ecs.State]
	at    Commit
	made  time.Time
}

// SharedFrame returns a state at or shortly before the head, and its commit. Readers with equal options
// get the same state, so nobody may change it. The reader must be one that does not [Reader.NeedsState].
func (s *Subscription) SharedFrame(ctx context.Context, r *Reader) (*ecs.State, Commit, error) {
	f := s.feed
	if err := f.framesTurn.Acquire(ctx, 1); err != nil {
		return nil, Commit{}, err
	}
	defer f.framesTurn.Release(1)
	key := fmt.Sprintf("%#v in version %d", r.Options.Selection, s.Head.Version)
	frame := f.frames[key]
	if state := frame.state.Value(); state != nil && frame.at.Version == s.Head.Version &&
		(frame.at.Tick >= s.Head.Tick || state.NumValues() >= largeFrameValues && time.Since(frame.made) < largeFrameAge) {
		return state, frame.at, nil
	}
	p, at, err := s.Newest(ctx, r)
	if err != nil {
		return nil, at, err
	}
	state := p.TakeState()
	maps.DeleteFunc(f.frames, func(_ string, old sharedFrame) bool { return old.state.Value() == nil })
	f.frames[key] = sharedFrame{weak.Make(state), at, time.Now()}
	return state, at, nil
}
