// Package read is the one way from the log to what a caller sees: it filters in
// the database, upcasts what is left, and then selects.
//
//   - [Reader] binds a world to a version, a schema and a selection.
//   - filter.go decides what to ask the log for, and state.go reads states.
//   - [Reader.Commits] reads commits as written, and a [Pipeline] shows them.
//   - [Reader.Lineage] follows ids across versions.
//   - A [Window] lets a pipeline step backward too.
//   - A [Subscription] shares a world's new commits, and a [Loop] starts a follower again.
//
// Package selector does the upcasting and selecting, and knows no database.
package read

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/upcast"
)

// ErrRestart means that a [Reader]'s description of its world is out of date, so that the read must start again.
var ErrRestart = errors.New("the world changed while it was being read")

// Options are those of package projection, which describes them.
type Options struct {
	Selection ecs.Selection
	Schema    *upcast.Schema
	Version   int
	AsWritten bool
}

// Reader reads one world with one set of options. It never changes once made.
type Reader struct {
	Log      *eventstore.Log
	World    eventstore.World // as it was when the reader was made
	Options  Options
	Schema   *upcast.Schema // that of the options, or else the world's
	Version  int            // the version wanted; 0 for as written
	Selector *selector.Selector

	store  *eventstore.Store
	steps  private.Steps // of Schema
	oldest int           // see Since
}

// Open finds a world and returns a reader of it.
func Open(ctx context.Context, store *eventstore.Store, world string, options Options) (*Reader, error) {
	log, err := store.Log(ctx, world)
	if err != nil {
		return nil, err
	}
	r := Reader{store: store}
	if r.Log, r.World, err = log.Pin(ctx); err != nil {
		return nil, err
	}
	return r.With(options)
}

// Point is a reader and a commit of its world.
type Point struct {
	*Reader
	At eventstore.Header
}

// OpenAt is [Open] and [Reader.Resolve].
func OpenAt(ctx context.Context, store *eventstore.Store, world string, pos ecs.Position, options Options) (p Point, err error) {
	if p.Reader, err = Open(ctx, store, world, options); err == nil {
		p.At, err = p.Resolve(ctx, pos)
	}
	return p, err
}

// OpenRange is [Open] that also finds the commits at both ends of a range, by default the whole history.
func OpenRange(ctx context.Context, store *eventstore.Store, world string, from, to ecs.Position, options Options) (r *Reader, start, end ecs.Commit, err error) {
	first, err := OpenAt(ctx, store, world, cmp.Or(from, ecs.First()), options)
	if err != nil {
		return nil, start, end, err
	}
	last, err := first.Resolve(ctx, to)
	return first.Reader, CommitOf(first.At).Commit, CommitOf(last).Commit, err
}

// With returns a reader of the same world with other options.
func (r Reader) With(options Options) (_ *Reader, err error) {
	r.Options, r.Schema, r.Version = options, options.Schema, options.Version
	switch {
	case options.Version < 0:
		return nil, fmt.Errorf("%w: Options.Version is %d; versions start at 1", ecs.ErrInvalid, options.Version)
	case options.Version != 0 && options.AsWritten:
		return nil, fmt.Errorf("%w: Options.Version and Options.AsWritten exclude each other", ecs.ErrInvalid)
	case options.Version != 0 || options.AsWritten:
	case options.Schema != nil:
		r.Version = options.Schema.Version()
	default:
		r.Version = max(r.World.Version, 1)
	}
	if r.Schema == nil {
		if r.Schema, err = upcast.FromDocument(r.World.Schema); err != nil {
			return nil, fmt.Errorf("the schema stored with world %q: %w", r.World.Name, err)
		}
	}
	r.steps = private.StepsOf(r.Schema)
	r.Selector, err = selector.New(options.Selection, r.Schema)
	return &r, err
}

// Consistently runs a read of several queries, and starts it again if the world
// is rewound, upgraded or pruned between them.
func Consistently[T any](read func() (T, error)) (result T, err error) {
	for range 5 {
		result, err = read()
		if !errors.Is(err, eventstore.ErrRewound) && !errors.Is(err, ErrRestart) && !errors.Is(err, eventstore.ErrPruned) {
			break
		}
	}
	return result, err
}

// Resolve finds the commit at a position, and refuses one that is too new to show.
func (r *Reader) Resolve(ctx context.Context, pos ecs.Position) (eventstore.Header, error) {
	h, err := r.Log.Resolve(ctx, pos)
	switch {
	case err != nil:
		return h, err
	case h.Version > r.World.Version:
		return h, ErrRestart
	}
	return h, r.CheckVersion(h.Tick, h.Version)
}

// CheckVersion refuses a tick whose version is newer than the one wanted: nothing is ever downcast.
func (r *Reader) CheckVersion(tick ecs.Tick, version int) error {
	if r.Version == 0 || version <= r.Version {
		return nil
	}
	return fmt.Errorf("tick %d of world %q: %w", tick, r.World.Name, &upcast.VersionError{Data: version, Schema: r.Version})
}

// upcasts reports whether data written in a version has to be upcast.
func (r *Reader) upcasts(written int) bool { return r.Version != 0 && r.Version != written }
