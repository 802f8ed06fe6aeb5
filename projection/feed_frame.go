package projection

import (
	"context"
	"sync"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// frameCache is a world's newest state, as written, which late joiners copy instead of loading
// their own. It is kept by a follower of its own, so that a long copy never holds up the feed.
type frameCache struct {
	mu    sync.RWMutex
	state *ecs.State // nil while loading
	at    ecs.Commit // without its events
	err   error
	moved chan struct{} // closed and replaced when any of the above changes
}

// newest returns a copy of the state at head or a later commit, and that commit without its events.
func (f *feed) newest(ctx context.Context, head eventstore.Header) (*ecs.State, ecs.Commit, error) {
	cache := f.cache(head)
	for {
		cache.mu.RLock()
		var state *ecs.State
		at, err, moved := cache.at, cache.err, cache.moved
		if err == nil && cache.state != nil && at.Tick >= head.Tick {
			state = cache.state.Clone()
		}
		cache.mu.RUnlock()
		if state != nil || err != nil {
			return state, at, err
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return nil, ecs.Commit{}, ctx.Err()
		}
	}
}

// cache returns the feed's frame cache, starting one at head if there is none.
func (f *feed) cache(head eventstore.Header) *frameCache {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.frame == nil {
		cache := &frameCache{moved: make(chan struct{})}
		f.frame = cache
		f.tasks.Go(func() {
			err := f.keep(cache, head)
			f.mu.Lock()
			f.frame = nil
			f.mu.Unlock()
			cache.update(func() { cache.state, cache.err = nil, err })
		})
	}
	return f.frame
}

// keep loads the cache and then moves it on with every commit, until an error.
func (f *feed) keep(cache *frameCache, head eventstore.Header) error {
	state, err := f.log.State(f.ctx, ecs.AtTick(head.Tick), eventstore.Filter{})
	if err != nil {
		return err
	}
	cache.update(func() { cache.state, cache.at = state, commitOf(head) })
	var batch []ecs.Commit
	for batch, err = range f.after(f.ctx, head.Tick, f.whole) {
		cache.update(func() {
			for _, c := range batch {
				for _, e := range c.Events {
					e = detach(e)
					state.Set(e.Entity, e.Component, e.Data)
				}
				c.Events = nil
				state.Tick, state.Version, cache.at = c.Tick, c.Version, c
			}
		})
	}
	return err
}

func (c *frameCache) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	close(c.moved)
	c.moved = make(chan struct{})
}
