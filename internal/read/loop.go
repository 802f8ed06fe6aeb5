package read

import (
	"context"
	"errors"
	"time"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/retry"
)

// Loop keeps a follower or a read model going. It outlives connections, feeds and the world's
// identity: whenever an attempt fails in a way that another may not, it opens the world again by name.
type Loop struct {
	Store   *eventstore.Store
	World   string
	Options Options
	// Follow waits out database outages, once the world has been opened.
	Follow bool

	pauses Pauses
}

type later struct{ error }

// Final is an error that ends [Loop.Run], whatever it wraps.
type Final struct{ error }

// TryLater marks an error as one after which [Loop.Run] pauses and tries again.
func TryLater(err error) error { return later{err} }

// GiveUp marks an error as [Final].
func GiveUp(err error) error { return Final{err} }

func (e Final) Unwrap() error { return e.error }

// Run calls attempt until it returns nil or fails for good, or ctx ends. Each call gets a fresh reader.
func (l *Loop) Run(ctx context.Context, attempt func(context.Context, *Reader) error) error {
	for opened := false; ; {
		r, err := Open(ctx, l.Store, l.World, l.Options)
		if err == nil {
			opened, err = true, attempt(ctx, r)
		}
		_, pause := errors.AsType[later](err)
		_, final := errors.AsType[Final](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case final:
			return err
		case pause, errors.Is(err, eventstore.ErrUnavailable) && opened && l.Follow:
			if err := l.pauses.Wait(ctx, l.Store, err, "world", l.World); err != nil {
				return err
			}
		case errors.Is(err, eventstore.ErrNotFound) && r != nil && l.replaced(ctx, r):
		case !errors.Is(err, ErrRestart) && !HistoryReplaced(err):
			return err
		}
	}
}

// replaced reports whether the name belongs to another world than the one that r read.
func (l *Loop) replaced(ctx context.Context, r *Reader) bool {
	now, err := Open(ctx, l.Store, l.World, l.Options)
	return err == nil && now.World.ID != r.World.ID
}

// Progressed makes the next pause a short one again.
func (l *Loop) Progressed() { l.pauses = Pauses{} }

// HistoryReplaced reports whether err means that commits already read may no longer be the world's.
func HistoryReplaced(err error) bool {
	return errors.Is(err, eventstore.ErrRewound) || errors.Is(err, eventstore.ErrLostTicks)
}

// AwaitFirstCommit waits until an empty world has a commit, and then returns [ErrRestart].
func (r *Reader) AwaitFirstCommit(ctx context.Context) error {
	if _, err := r.Log.Wait(ctx, -1); err != nil {
		return err
	}
	return ErrRestart
}

// Pauses spaces out the attempts of one interruption.
type Pauses struct{ next func() time.Duration }

// Wait sleeps for the next pause. The first time it logs the cause, after the attributes.
func (p *Pauses) Wait(ctx context.Context, store *eventstore.Store, cause error, attributes ...any) error {
	if ctx.Err() != nil {
		return ctx.Err()
	} else if p.next == nil {
		store.Logger().Warn("following was interrupted; trying again until it works", append(attributes, "error", cause)...)
		p.next = retry.Backoff(1500 * time.Millisecond).NextBackOff
	}
	return retry.Sleep(ctx, p.next())
}
