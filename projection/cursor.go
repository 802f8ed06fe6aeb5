package projection

import (
	"context"
	"errors"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// Cursor plays a world's history a commit at a time, in either direction.
// Wherever it is, its state equals a [Load] there with the same options, so
// entities enter and leave a selection as they start and cease to match.
//
// A step costs about its own changes, either way. The cursor holds the state
// and a window of nearby commits of a few times that size, however long the
// history is. It holds no connection between calls and needs no closing.
//
// A call that fails leaves the cursor at the commit where it was, and may be
// repeated; until one succeeds, [Cursor.State] is undefined. After a rewind,
// reads fail with [eventstore.ErrRewound]. A Cursor is not safe for concurrent use.
type Cursor struct {
	reader *reader
	tape   tape
	view   *selector.View
	stale  bool       // the view is not at the tape's position
	ahead  *lookahead // the next commit's changes, once Around has asked
}

type lookahead struct {
	tick   ecs.Tick
	values map[[2]string]ecs.Value
}

// Sample is the value of a component at a tick. It is empty where absent.
type Sample struct {
	Tick  ecs.Tick
	Value ecs.Value
}

// NewCursor returns a cursor at a position. The version that it shows is
// settled now: a commit of a newer version, written later, is an error to reach.
func NewCursor(ctx context.Context, store *eventstore.Store, world string, pos ecs.Position, options Options) (*Cursor, error) {
	return consistently(func() (*Cursor, error) {
		r, err := newReader(ctx, store, world, options)
		if err != nil {
			return nil, err
		}
		at, err := r.resolve(ctx, pos)
		if err != nil {
			return nil, err
		}
		return r.cursor(ctx, at)
	})
}

func (r *reader) cursor(ctx context.Context, at eventstore.Header) (*Cursor, error) {
	view, err := r.view(ctx, at.Tick)
	if err != nil {
		return nil, err
	}
	c := &Cursor{reader: r, view: view, tape: tape{reader: r, first: r.world.First, last: max(r.world.Head, at.Tick)}}
	c.tape.reset(commitOf(at))
	return c, nil
}

// State returns the state at the cursor. It belongs to the cursor: do not
// change it, and Clone it to keep it past the cursor's next call.
func (c *Cursor) State() *ecs.State { return c.view.State() }

// Commit returns the commit at the cursor as it was written, without its events.
func (c *Cursor) Commit() ecs.Commit { return c.tape.here() }

// Next moves to the next commit and returns the net changes, ordered like
// [ecs.Diff]. At the head it stays and returns false; it goes on once the
// world has grown.
func (c *Cursor) Next(ctx context.Context) (changes []ecs.Change, moved bool, err error) {
	if err := c.prepare(ctx); err != nil {
		return nil, false, err
	}
	if c.Commit().Tick >= c.tape.last {
		world, err := c.reader.log.World(ctx)
		if err != nil {
			return nil, false, err
		}
		c.tape.last = world.Head
	}
	d, moved, err := c.forward(ctx)
	return d.Changes(), moved, err
}

// Prev moves to the previous commit and returns the net changes of going there.
// At the first commit it stays and returns false.
func (c *Cursor) Prev(ctx context.Context) (changes []ecs.Change, moved bool, err error) {
	if err := c.prepare(ctx); err != nil {
		return nil, false, err
	}
	d, moved, err := c.backward(ctx)
	return d.Changes(), moved, err
}

// Seek moves to the commit at or before a position and returns the net changes.
// It steps there if that is near, and otherwise costs a load.
func (c *Cursor) Seek(ctx context.Context, pos ecs.Position) ([]ecs.Change, error) {
	if err := c.prepare(ctx); err != nil {
		return nil, err
	}
	if c.ahead != nil && c.ahead.tick == c.Commit().Tick {
		c.ahead = nil // this was the head, and may be no longer
	}
	changes, err := c.seek(ctx, pos, true)
	if errors.Is(err, ecs.ErrInvalid) && c.stale && c.prepare(ctx) == nil {
		// What could not be shown may only have been on the way.
		return c.seek(ctx, pos, false)
	}
	return changes, err
}

func (c *Cursor) seek(ctx context.Context, pos ecs.Position, mayWalk bool) ([]ecs.Change, error) {
	if tick, ok := pos.Tick(); ok && mayWalk {
		if tick, ok = c.tape.find(tick); ok {
			return c.walk(ctx, tick)
		}
	}
	to, err := c.reader.log.Resolve(ctx, pos)
	if err != nil {
		return nil, err
	}
	if err := c.reader.checkVersion(to.Tick, to.Version); err != nil {
		return nil, err
	}
	c.tape.last = max(c.tape.last, to.Tick)
	near, err := c.reader.near(ctx, c.Commit().Tick, to.Tick, 256+c.tape.entities)
	if err != nil && !errors.Is(err, eventstore.ErrPruned) {
		return nil, err
	}
	if near && mayWalk {
		return c.walk(ctx, to.Tick)
	}
	written, err := c.reader.written(ctx, to.Tick)
	if err != nil {
		return nil, err
	}
	d, err := c.view.Reset(ctx, written)
	if err != nil {
		return nil, err
	}
	c.tape.reset(commitOf(to))
	c.ahead = nil
	return d.AppendChanges(nil), nil
}

// Around returns a component's value at the cursor and at the commit after it,
// to interpolate between: seek to the whole tick being drawn, then ask for each
// entity. It does not move the cursor. At the head, both samples are the same.
// After the first call at a commit, each is a map lookup.
func (c *Cursor) Around(ctx context.Context, entity, component string) (before, after Sample, err error) {
	if c.ahead == nil {
		if err := c.lookAhead(ctx); err != nil {
			return Sample{}, Sample{}, err
		}
	}
	before = Sample{Tick: c.Commit().Tick, Value: c.State().Value(entity, component)}
	after = Sample{Tick: c.ahead.tick, Value: before.Value}
	if value, changes := c.ahead.values[[2]string{entity, component}]; changes {
		after.Value = value
	}
	return before, after, nil
}

func (c *Cursor) lookAhead(ctx context.Context) error {
	origin := c.Commit()
	changes, moved, err := c.Next(ctx)
	if err != nil {
		return err
	}
	ahead := &lookahead{tick: c.Commit().Tick, values: make(map[[2]string]ecs.Value, len(changes))}
	for _, change := range changes {
		ahead.values[[2]string{change.Entity, change.Component}] = change.After
	}
	if moved {
		if _, _, err := c.backward(ctx); err != nil {
			c.abandon(origin)
			return err
		}
	}
	c.ahead = ahead
	return nil
}

// prepare rebuilds the view if a failure left it half changed.
func (c *Cursor) prepare(ctx context.Context) error {
	if c.stale {
		view, err := c.reader.view(ctx, c.Commit().Tick)
		if err != nil {
			return err
		}
		c.view, c.stale = view, false
	}
	c.tape.entities = c.view.Written().Len()
	return nil
}

// abandon returns to where a failed call started.
func (c *Cursor) abandon(origin ecs.Commit) {
	c.tape.reset(origin)
	c.stale, c.ahead = true, nil
}

func (c *Cursor) forward(ctx context.Context) (selector.Delta, bool, error) {
	next, err := c.tape.peek(ctx)
	if next == nil {
		return selector.Delta{}, false, err
	}
	if err := c.reader.checkVersion(next.commit.Tick, next.commit.Version); err != nil {
		return selector.Delta{}, false, err
	}
	d, err := c.view.Apply(ctx, next.commit)
	if err != nil {
		c.abandon(c.Commit())
		return selector.Delta{}, false, err
	}
	next.replaced, c.ahead = d.Replaced, nil
	c.tape.at++
	return d, true, nil
}

func (c *Cursor) backward(ctx context.Context) (selector.Delta, bool, error) {
	origin := c.Commit()
	undo, moved, err := c.tape.back(ctx)
	if !moved {
		return selector.Delta{}, false, err
	}
	d, err := c.view.Apply(ctx, undo)
	if err != nil {
		c.abandon(origin)
		return selector.Delta{}, false, err
	}
	c.ahead = nil
	return d, true, nil
}

// walk steps to the commit at a tick, and returns the net changes.
func (c *Cursor) walk(ctx context.Context, to ecs.Tick) ([]ecs.Change, error) {
	origin, move := c.Commit(), c.forward
	if to < origin.Tick {
		move = c.backward
	}
	var changes []ecs.Change
	for c.Commit().Tick != to {
		d, moved, err := move(ctx)
		if err == nil && !moved {
			err = c.tape.missing(to)
		}
		if err != nil {
			c.abandon(origin)
			return nil, err
		}
		changes = d.AppendChanges(changes)
	}
	return selector.Net(changes), nil
}
