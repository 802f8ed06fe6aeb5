package projection

import (
	"context"
	"errors"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/read"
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
	reader   *read.Reader
	window   *read.Window
	pipeline *read.Pipeline // at the window's position, unless it is stale
	ahead    *lookahead     // the next commit's changes, once Around has asked
}

type lookahead struct {
	tick   ecs.Tick
	values map[delta.Key]ecs.Value
}

// Sample is the value of a component at a tick. It is empty where absent.
type Sample struct {
	Tick  ecs.Tick
	Value ecs.Value
}

// NewCursor returns a cursor at a position. The version that it shows is
// settled now: a commit of a newer version, written later, is an error to reach.
func NewCursor(ctx context.Context, store *eventstore.Store, world string, pos ecs.Position, options Options) (*Cursor, error) {
	return read.Consistently(func() (*Cursor, error) {
		r, err := read.OpenAt(ctx, store, world, pos, read.Options(options))
		if err != nil {
			return nil, err
		}
		return newCursor(ctx, r.Reader, read.CommitOf(r.At).Commit, r.World.First, max(r.World.Head, r.At.Tick))
	})
}

func newCursor(ctx context.Context, r *read.Reader, at ecs.Commit, first, last ecs.Tick) (*Cursor, error) {
	p, err := r.Pipeline(ctx, at.Tick)
	if err != nil {
		return nil, err
	}
	return &Cursor{reader: r, pipeline: p, window: p.Window(at, first, last)}, nil
}

// State returns the state at the cursor. It belongs to the cursor: do not
// change it, and Clone it to keep it past the cursor's next call.
func (c *Cursor) State() *ecs.State { return c.pipeline.State() }

// Commit returns the commit at the cursor as it was written, without its events.
func (c *Cursor) Commit() ecs.Commit { return c.window.Here() }

// Next moves to the next commit and returns the net changes, ordered like
// [ecs.Diff]. At the head it stays and returns false; it goes on once the
// world has grown.
func (c *Cursor) Next(ctx context.Context) (changes []ecs.Change, moved bool, err error) {
	if c.Commit().Tick >= c.window.Last {
		world, err := c.reader.Log.World(ctx)
		if err != nil {
			return nil, false, err
		}
		c.window.Last = world.Head
	}
	d, moved, err := c.step(ctx, true)
	return d.Changes(), moved, err
}

// Prev moves to the previous commit and returns the net changes of going there.
// At the first commit it stays and returns false.
func (c *Cursor) Prev(ctx context.Context) (changes []ecs.Change, moved bool, err error) {
	d, moved, err := c.step(ctx, false)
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
	if errors.Is(err, ecs.ErrInvalid) && c.pipeline.Stale && c.prepare(ctx) == nil {
		// What could not be shown may only have been on the way.
		return c.seek(ctx, pos, false)
	}
	return changes, err
}

func (c *Cursor) seek(ctx context.Context, pos ecs.Position, mayWalk bool) ([]ecs.Change, error) {
	if tick, ok := pos.Tick(); ok && mayWalk {
		if tick, ok = c.window.Find(tick); ok {
			return c.walk(ctx, tick)
		}
	}
	to, err := c.reader.Log.Resolve(ctx, pos)
	if err != nil {
		return nil, err
	}
	if err := c.reader.CheckVersion(to.Tick, to.Version); err != nil {
		return nil, err
	}
	c.window.Last = max(c.window.Last, to.Tick)
	near, err := c.window.Near(ctx, c.pipeline, to.Tick)
	if err != nil && !errors.Is(err, eventstore.ErrPruned) {
		return nil, err
	}
	if near && mayWalk {
		return c.walk(ctx, to.Tick)
	}
	p, err := c.reader.Pipeline(ctx, to.Tick)
	if err != nil {
		return nil, err
	}
	changes := ecs.Diff(c.State(), p.State())
	c.window.Reset(read.CommitOf(to).Commit)
	c.pipeline, c.ahead = p, nil
	return changes, nil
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
	if value, changes := c.ahead.values[delta.Key{Entity: entity, Component: component}]; changes {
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
	ahead := &lookahead{tick: c.Commit().Tick, values: make(map[delta.Key]ecs.Value, len(changes))}
	for _, change := range changes {
		ahead.values[delta.Key{Entity: change.Entity, Component: change.Component}] = change.After
	}
	if moved {
		if _, _, err := c.step(ctx, false); err != nil {
			c.abandon(origin)
			return err
		}
	}
	c.ahead = ahead
	return nil
}

// prepare loads the state again if a failure left it half changed.
func (c *Cursor) prepare(ctx context.Context) error {
	if !c.pipeline.Stale {
		return nil
	}
	p, err := c.reader.Pipeline(ctx, c.Commit().Tick)
	if err == nil {
		c.pipeline = p
	}
	return err
}

// abandon returns to where a failed call started.
func (c *Cursor) abandon(origin ecs.Commit) {
	c.window.Reset(origin)
	c.pipeline.Stale, c.ahead = true, nil
}

func (c *Cursor) step(ctx context.Context, forward bool) (delta.Delta, bool, error) {
	if err := c.prepare(ctx); err != nil {
		return delta.Delta{}, false, err
	}
	move := c.window.Back
	if forward {
		move = c.window.Forward
	}
	out, moved, err := move(ctx, c.pipeline)
	if moved || c.pipeline.Stale {
		c.ahead = nil
	}
	return out.Shown, moved, err
}

// walk steps to the commit at a tick, and returns the net changes.
func (c *Cursor) walk(ctx context.Context, to ecs.Tick) ([]ecs.Change, error) {
	var all delta.Delta
	for origin := c.Commit(); c.Commit().Tick != to; {
		d, moved, err := c.step(ctx, to > origin.Tick)
		if err == nil && !moved {
			err = c.window.Missing(to)
		}
		if err != nil {
			c.abandon(origin)
			return nil, err
		}
		all.Append(d)
	}
	return all.Changes(), nil
}
