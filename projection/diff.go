package projection

import (
	"cmp"
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read"
)

// DiffOptions are the two ends of a [Diff].
type DiffOptions struct {
	// From and To may be in either order. They default to the whole history.
	From, To ecs.Position

	// Other names the world in which To is read. The default is the same world.
	Other string

	Options
}

// Diff returns the net change from one position to another, ordered like
// [ecs.Diff]. Both ends are upcast to one version first, so an upgrade between
// them is not itself a change. With two worlds, that is by default the version
// of the newer head. An entity is selected if it matches at either end.
//
// Two ticks with few events between them are compared without loading the world.
func Diff(ctx context.Context, store *eventstore.Store, world string, options DiffOptions) ([]ecs.Change, error) {
	return read.Consistently(func() (_ []ecs.Change, err error) {
		var from, to read.Point
		if from.Reader, to.Reader, err = diffReaders(ctx, store, world, options.Other, read.Options(options.Options)); err != nil {
			return nil, err
		}
		if from.At, err = from.Resolve(ctx, cmp.Or(options.From, ecs.First())); err != nil {
			return nil, err
		}
		if to.At, err = to.Resolve(ctx, options.To); err != nil {
			return nil, err
		}
		return read.Diff(ctx, from, to)
	})
}

// diffReaders returns a reader for each end, both wanting the same version.
func diffReaders(ctx context.Context, store *eventstore.Store, world, other string, options read.Options) (from, to *read.Reader, err error) {
	if from, err = read.Open(ctx, store, world, options); err != nil {
		return nil, nil, err
	}
	if other == "" || other == world {
		return from, from, nil
	}
	if to, err = read.Open(ctx, store, other, options); err != nil {
		return nil, nil, err
	}
	// Only the newer world's schema is sure to know the way to its version.
	switch {
	case from.Version < to.Version:
		options.Schema, options.Version = to.Schema, to.Version
		from, err = from.With(options)
	case from.Version > to.Version:
		options.Schema, options.Version = from.Schema, from.Version
		to, err = to.With(options)
	}
	return from, to, err
}
