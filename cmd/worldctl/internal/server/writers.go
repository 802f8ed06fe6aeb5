package server

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/recorder"
)

// forgetAfter is how long a world that nobody writes stays in memory.
const forgetAfter = 15 * time.Minute

// writers keeps a recorder for each world that is being written, so that a request
// pays for its own ticks and not for loading the world.
//
// A world passes through three states. It is held, with the writer's lease, until
// Config.Hold after its last write. It then rests: the lease is given back, so that
// worldctl or another server can write, but the state stays in memory for as long as
// the head does not move. At last it is forgotten, by age or to make room.
//
// None of this shows in an answer: each is what a freshly opened recorder would give.
type writers struct {
	store   *eventstore.Store
	config  Config
	metrics *metrics

	mu     sync.Mutex
	worlds map[string]*writer
	closed bool
	busy   sync.WaitGroup // counts the users of every writer
}

// writer is one world's place among the writers.
type writer struct {
	name      string
	requested atomic.Bool // a request has had the turn since the world was last offered transfers

	// Guarded by writers.mu.
	users    int // requests and timers that have the turn or wait for it
	lastUsed time.Time
	timer    *time.Timer

	// turn is a lock that can be waited for under a context. It guards the rest.
	turn    chan struct{}
	rec     *recorder.Recorder // nil until opened
	held    bool               // rec is open, not resting
	packed  bool
	partial bool
	schema  ecs.Value // the stored schema that rec knows
}

// inTurn runs work on a world's writer, after any requests already waiting for it.
func (ws *writers) inTurn(ctx context.Context, name string, work func(*writer) error) error {
	w := ws.enter(name)
	if w == nil {
		return refuse(http.StatusServiceUnavailable, "unavailable", "the server is shutting down")
	}
	defer ws.leave(w)
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err := panics.Catch(func() error { return work(w) })
	if _, panicked := errors.AsType[*panics.Error](err); panicked {
		ws.forget(w) // its recorder may have been left halfway through a tick
	}
	return err
}

// Without implements [ops.Writers].
func (ws *writers) Without(ctx context.Context, name string, work func() error) error {
	return ws.inTurn(ctx, name, func(w *writer) error {
		ws.forget(w)
		return work()
	})
}

// Use implements [ops.Writers].
func (ws *writers) Use(ctx context.Context, name string, how ops.Opening, write func(*recorder.Recorder) error) error {
	return ws.inTurn(ctx, name, func(w *writer) error {
		w.requested.Store(true)
		return ws.write(ctx, w, how, write)
	})
}

func (ws *writers) write(ctx context.Context, w *writer, how ops.Opening, write func(*recorder.Recorder) error) error {
	for again := w.held; ; again = false {
		if err := ws.hold(ctx, w, how); err != nil {
			return err
		}
		before := w.rec.Stats()
		err := write(w.rec)
		if w.partial {
			_ = w.rec.Unload(w.rec.Loaded()...) // what the request spawned; only a broken recorder refuses
		}
		after, broken := w.rec.Stats(), w.rec.Err()
		ws.metrics.ticks.Add(float64(after.Ticks - before.Ticks))
		ws.metrics.events.Add(float64(after.Events - before.Events))
		// Closing also removes a world that this request created and left empty.
		if broken != nil || after.Durable != after.Head || after.Head < 0 {
			ws.forget(w)
		} else if how.Schema != nil {
			ws.rest(w)
		}
		// Fenced since the last request: whether that writer is still there is for a new recorder to find out.
		if !again || !errors.Is(broken, eventstore.ErrFenced) || after.Ticks > before.Ticks {
			return err
		}
	}
}

// hold leaves w with an open recorder that is at the world's head.
func (ws *writers) hold(ctx context.Context, w *writer, how ops.Opening) error {
	how.Partial = how.Partial || w.partial && !how.Frames
	if how.Schema != nil || how.Packed != w.packed || how.Partial != w.partial {
		ws.rest(w)
	}
	if w.held {
		// worldctl --force may have been here. Appending would find that out, but a
		// request that is refused, or that changes nothing, never appends.
		world, err := w.rec.Log().World(ctx)
		if err != nil && !errors.Is(err, eventstore.ErrRewound) && !errors.Is(err, eventstore.ErrNotFound) {
			return err
		}
		if err == nil && w.rec.Err() == nil && world.Head == w.rec.Stats().Head && world.Schema == w.schema {
			return nil
		}
		ws.rest(w)
	}

	config := how.Config(nil)
	config.Patience = min(ops.Patience, ws.config.Timeout/2)
	var rec *recorder.Recorder
	var err error
	if w.rec == nil {
		rec, err = recorder.Open(ctx, ws.store, w.name, config)
	} else {
		rec, err = w.rec.Reopen(ctx, config)
	}
	if err != nil {
		return err
	}
	if head := rec.Stats().Head; head >= 0 && !how.Partial && (w.rec == nil || w.partial || w.rec.Stats().Head != head) {
		ws.metrics.loads.Inc()
	}
	w.rec, w.held, w.packed, w.partial = rec, true, how.Packed, how.Partial
	world, err := rec.Log().World(ctx)
	w.schema = world.Schema
	return err
}

// rest gives the lease back. The caller has the turn.
func (ws *writers) rest(w *writer) {
	if !w.held {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), ws.config.Timeout)
	defer cancel()
	// Whatever was answered with 200 is durable already, so a failure here loses nothing that was promised.
	if err := panics.Log(ws.config.Logger, panics.Catch(func() error { return w.rec.Close(ctx) })); err != nil {
		ws.config.Logger.Debug("closing a recorder failed", "world", w.name, "error", err)
	}
	w.held = false
}

func (ws *writers) forget(w *writer) {
	ws.rest(w)
	w.rec = nil
}

// enter returns a world's writer, which the caller must leave, or nil after close.
func (ws *writers) enter(name string) *writer {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.closed {
		return nil
	}
	w := ws.worlds[name]
	if w == nil {
		w = &writer{name: name, turn: make(chan struct{}, 1)}
		ws.worlds[name] = w
		ws.metrics.worlds.Inc()
	}
	w.lastUsed = time.Now()
	ws.join(w)
	return w
}

// join counts a user in. The caller holds mu.
func (ws *writers) join(w *writer) {
	w.users++
	ws.busy.Add(1)
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

// leave counts a user out. The last one sets the timer for the writer's next state.
func (ws *writers) leave(w *writer) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	defer ws.busy.Done()
	if w.users--; w.users > 0 {
		return
	}
	switch { // with no users, nobody has the turn
	case w.rec == nil:
		delete(ws.worlds, w.name)
		ws.metrics.worlds.Dec()
	case ws.closed:
		ws.retire(w, ws.forget)
	case w.held:
		ws.later(w, ws.config.Hold, ws.rest)
	default:
		ws.later(w, forgetAfter, ws.forget)
	}
	ws.makeRoom()
}

// later retires an idle writer after a delay, unless it is used first. The caller holds mu.
func (ws *writers) later(w *writer, delay time.Duration, step func(*writer)) {
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		if w.timer == timer {
			ws.retire(w, step)
		}
	})
	w.timer = timer
}

// retire takes an idle writer's turn and runs step in the background. The caller holds mu.
func (ws *writers) retire(w *writer, step func(*writer)) {
	ws.join(w)
	w.turn <- struct{}{}
	go func() {
		defer ws.leave(w)
		step(w)
		<-w.turn
	}()
}

// makeRoom forgets the idle world that was used longest ago, if too many are idle. The caller holds mu.
func (ws *writers) makeRoom() {
	if len(ws.worlds) <= ws.config.MaxWorlds {
		return
	}
	var oldest *writer
	idle := 0
	for _, w := range ws.worlds {
		if w.users > 0 {
			continue
		}
		if idle++; oldest == nil || w.lastUsed.Before(oldest.lastUsed) {
			oldest = w
		}
	}
	if idle > ws.config.MaxWorlds {
		ws.retire(oldest, ws.forget)
	}
}

// close gives every world back, waiting for the writes in progress.
func (ws *writers) close() {
	ws.mu.Lock()
	ws.closed = true
	for _, w := range ws.worlds {
		if w.users == 0 {
			ws.retire(w, ws.forget)
		}
	}
	ws.mu.Unlock()
	ws.busy.Wait()
}
