package eventstore

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// Fork makes a new world whose history is this one's up to a position, with
// the schema up to that commit's version. It copies no events and no tags, so
// it takes the same time and space for any history. Nothing that happens to
// either world afterwards shows in the other.
func (l *Log) Fork(ctx context.Context, name string, position ecs.Position) (fork World, err error) {
	if err := checkLabel("world", name); err != nil {
		return fork, err
	}
	err = l.change(ctx, func(v *view) (err error) {
		if fork, err = v.fork(ctx, name, position); err != nil {
			return err
		}
		return v.addName(ctx, name, fork.ID)
	})
	return fork, err
}

// fork adds the rows of a fork, leaving the directory to the caller.
func (v *view) fork(ctx context.Context, name string, position ecs.Position) (World, error) {
	at, err := v.resolveExact(ctx, position)
	if err = cmp.Or(err, v.checkEraseFinished("forked")); err != nil {
		return World{}, err
	}
	schema, err := cutSchema(v.row.Schema, v.row.PastRefs, int(at.Version))
	if err != nil {
		return World{}, err
	}
	number, err := v.q.NewWorldID(ctx)
	if err != nil {
		return World{}, err
	}
	err = v.q.AddWorld(ctx, dbsqlc.AddWorldParams{
		Family: v.family, World: number, Name: &name, Parent: &v.row.World, ForkTick: &at.Tick,
		FirstTick: v.row.FirstTick, Head: &at.Tick, Pruned: v.row.Pruned, Version: at.Version, LastID: at.LastID,
		Schema: schema, PastRefs: v.row.PastRefs,
	})
	if err != nil {
		return World{}, err
	}
	fork := &Log{store: v.log.store, id: WorldID{v.family, number}, name: name}
	if err := v.addSpans(ctx, fork.id, append(v.spansOf(0, at.Tick), spansAfter(number, at.Tick)...)); err != nil {
		return World{}, err
	}
	if err := v.q.InheritShapes(ctx, number, v.family, v.row.World, at.Version); err != nil {
		return World{}, err
	}
	made, err := fork.view(ctx, v.transaction)
	if err != nil {
		return World{}, err
	}
	return made.world, nil
}

func spansAfter(source int32, tick int64) []layout.Span {
	if tick == math.MaxInt64 {
		return nil
	}
	return []layout.Span{{Source: source, From: tick + 1, To: math.MaxInt64}}
}

// RewindOptions holds the settings of [Log.Rewind].
type RewindOptions struct {
	// KeepAs is the new name of the history as it stands, which keeps its tags. Required.
	KeepAs string
	// Takeover fences a live writer, where otherwise the rewind fails with [ErrBusy].
	Takeover bool
	// AcrossTransfers allows a rewind to before a transfer, which otherwise fails with
	// [ErrConflict]. What has left is then in two places, and what has arrived only in KeepAs.
	AcrossTransfers bool
}

// Rewind renames the world and forks it back under its own name, atomically,
// and returns the fork. Unlike a restore it also takes the version and the
// schema back, so an older build can run again. Afterwards this handle, like
// every other on the old history, fails with [ErrRewound].
func (l *Log) Rewind(ctx context.Context, position ecs.Position, options RewindOptions) (fork World, err error) {
	if err := checkLabel("world", options.KeepAs); err != nil {
		return fork, err
	}
	// Find the likely mistakes before a live writer is fenced for nothing.
	if err := l.read(ctx, func(v *view) error { return v.checkRewind(ctx, position, options) }); err != nil {
		return fork, err
	}
	if _, err := l.store.Log(ctx, options.KeepAs); err == nil {
		return fork, errorf(ErrExists, "there is already a world named %q", options.KeepAs)
	}
	err = l.asWriter(ctx, "rewind", options.Takeover, func(v *view) (err error) {
		if err := v.checkRewind(ctx, position, options); err != nil {
			return err
		}
		if err := v.addName(ctx, options.KeepAs, l.id); err != nil {
			return err
		}
		if err := v.q.RenameWorld(ctx, &options.KeepAs, v.family, v.row.World); err != nil {
			return err
		}
		// The tables of read models go with the name, and are rebuilt from the fork.
		if err := v.q.DeleteCheckpoints(ctx, v.family, v.row.World); err != nil {
			return err
		}
		if fork, err = v.fork(ctx, l.name, position); err != nil {
			return err
		}
		return v.q.MoveName(ctx, fork.ID.world, l.name)
	})
	return fork, err
}

// checkRewind refuses a position that is not there, and one before a transfer unless the user insists.
func (v *view) checkRewind(ctx context.Context, position ecs.Position, options RewindOptions) error {
	at, err := v.resolveExact(ctx, position)
	if err = cmp.Or(err, v.checkEraseFinished("rewound")); err != nil || options.AcrossTransfers {
		return err
	}
	crossings, err := v.crossings(ctx, at.Tick, 1)
	if len(crossings) > 0 {
		return errorf(ErrConflict, "world %q sent or received a transfer at tick %d, so a rewind to tick %d would double what left and lose what arrived; "+
			"restore instead, or insist with --across-transfers", v.log.name, crossings[0].Tick, at.Tick)
	}
	return err
}

// asWriter runs and audits an action that ends the world's life under its name, with no other writer at work.
func (l *Log) asWriter(ctx context.Context, action string, force bool, work func(*view) error) error {
	claimed, err := l.claim(ctx, defaultLease, force)
	if err != nil {
		return err
	}
	epoch := claimed.row.Epoch
	err = l.change(ctx, func(v *view) error {
		row, err := v.q.LockWorld(ctx, v.family, v.row.World)
		if err == nil && row.Epoch != epoch {
			return errorf(ErrBusy, "world %q has a live writer", l.name)
		} else if err != nil {
			return err
		}
		if err := v.audit(ctx, action); err != nil {
			return err
		}
		return work(v)
	})
	if err == nil {
		l.announce()
	} else if ctx.Err() == nil {
		return errors.Join(err, l.release(ctx, epoch))
	}
	return err
}
