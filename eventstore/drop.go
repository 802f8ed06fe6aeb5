package eventstore

import (
	"context"
	"errors"
	"fmt"
)

// DropOptions holds the settings of [Log.Drop].
type DropOptions struct {
	// Takeover fences a live writer, where otherwise the drop fails with [ErrBusy].
	Takeover bool
}

// Drop deletes the world with its tags and checkpoints. Its name is free at
// once; its history is then deleted in bounded steps, except what a fork still
// reads. If that is cut short, a later drop or prune in the database finishes it.
func (l *Log) Drop(ctx context.Context, options DropOptions) error {
	if err := l.asWriter(ctx, "drop", options.Takeover, func(v *view) error { return v.unname(ctx) }); err != nil {
		return err
	}
	if err := l.store.sweep(ctx, l.id.family, true); err != nil {
		return fmt.Errorf("world %q is dropped, but not all its space is freed yet: %w", l.name, err)
	}
	return nil
}

// dropIfUnused removes a world to which nothing has happened since a writer made it.
func (l *Log) dropIfUnused(ctx context.Context, epoch int64) error {
	dropped := false
	err := l.change(ctx, func(v *view) error {
		row, err := v.q.LockWorld(ctx, v.family, v.row.World)
		if dropped = err == nil && row.Epoch == epoch && row.Head == nil && row.Schema == ""; !dropped {
			return err
		}
		return v.unname(ctx)
	})
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case err != nil || !dropped:
		return err
	}
	return l.store.sweepFamily(ctx, l.id.family)
}

func (v *view) unname(ctx context.Context) error {
	// The first release does not note the names that it gives out.
	if err := v.q.AddFirstOfName(ctx, v.world.Name, v.family); err != nil {
		return err
	}
	if err := v.q.DeleteName(ctx, v.world.Name); err != nil {
		return err
	}
	if err := v.q.RenameWorld(ctx, nil, v.family, v.row.World); err != nil {
		return err
	}
	return v.q.DeleteBelongings(ctx, v.family, v.row.World)
}
