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

// Snapshot stores the state at the head, unless the head has a snapshot
// already, and returns the head's tick. Writers take snapshots by themselves;
// this makes the next load as fast as it can be.
func (l *Log) Snapshot(ctx context.Context) (tick ecs.Tick, taken bool, err error) {
	return l.snapshotAt(ctx, ecs.Head())
}

func (l *Log) snapshotAt(ctx context.Context, position ecs.Position) (tick ecs.Tick, taken bool, err error) {
	at, err := fetch(ctx, l, func(v *view) (layout.Header, error) {
		at, err := v.resolve(ctx, position)
		return at, cmp.Or(err, v.checkEraseFinished("snapshotted"))
	})
	if err == nil {
		taken, _, err = l.takeSnapshot(ctx, beginChange, at, &recentChanges{after: at.Tick}, math.MaxInt64)
	}
	return ecs.Tick(at.Tick), taken, err
}

// recentChanges is what the commits after a tick have changed. After -1, that is the whole state.
type recentChanges struct {
	layout.SnapshotBuilder
	after int64
}

// takeSnapshot stores the snapshot of a commit: the nearest earlier one, with the changes up to the commit.
// It reads them from the log unless the given ones reach back far enough. If those alone would cost
// more than the budget, it stores nothing and returns that cost.
func (l *Log) takeSnapshot(ctx context.Context, begin string, at layout.Header, changes *recentChanges, budget int64) (stored bool, cost int64, err error) {
	for latest, refused := at.Tick, int64(-1); ; {
		var base layout.Snapshot
		var merged bool
		var generation int64
		err = l.read(ctx, func(v *view) (err error) {
			if has, err := v.stillHas(ctx, at); err != nil || !has || v.world.Erasing {
				return err
			}
			if generation = v.world.Generation; v.erasedTo != nil && changes.after < *v.erasedTo {
				*changes = recentChanges{after: at.Tick} // they may be as written, so only the log will do
			}
			var found bool
			if base, found, err = v.lastSnapshot(ctx, latest); err != nil || found && base.Tick == at.Tick {
				return err
			} else if !found {
				merged = true
				return v.mergeSnapshot(ctx, changes, nil, at.Tick)
			}
			if base.Size > budget {
				if cost, err = v.tables.SnapshotCost(ctx, &changes.SnapshotBuilder, base); err != nil || cost > budget {
					return err
				}
			}
			merged = true
			return v.mergeSnapshot(ctx, changes, &base, at.Tick)
		})
		if err == nil && merged {
			stored, err = l.publish(ctx, begin, at, generation, &changes.SnapshotBuilder)
		}
		switch stale := errors.Is(err, layout.ErrStale); {
		case stale && base.Tick != refused:
			refused = base.Tick
		case stale || l.passOver(ctx, base, err): // whoever is deleting a stale base may be paused
			latest = base.Tick - 1
		default:
			return stored, cost, err
		}
	}
}

// mergeSnapshot merges the changes up to a tick with a base, or with nothing. Changes that start too late are
// read again whole: a prune or a thinning may have moved what they lack into a commit that they seem to cover.
func (v *view) mergeSnapshot(ctx context.Context, changes *recentChanges, base *layout.Snapshot, to int64) error {
	after := int64(-1)
	if base != nil {
		after = base.Tick
	}
	if changes.after > after {
		read := recentChanges{after: after}
		for reached := max(after, int64(v.world.First)-1); reached < to; {
			b, commits, err := v.readBatch(ctx, reached+1, to)
			if err != nil {
				return err
			}
			for _, commit := range commits {
				read.Add(commit.Events)
			}
			reached = b.To
		}
		*changes = read
	}
	return v.tables.MergeSnapshot(ctx, &changes.SnapshotBuilder, base)
}

// publish stores the snapshot of a commit, in one transaction so that it is
// never seen in part. It stores nothing if the commit has been pruned meanwhile,
// if an erase is unfinished, or if the generation in which the state was read has ended.
func (l *Log) publish(ctx context.Context, begin string, at layout.Header, generation int64, state *layout.SnapshotBuilder) (stored bool, err error) {
	// A shared lock keeps prune away, without waiting for compaction or for the family's other writers.
	err = l.within(ctx, begin, (*dbsqlc.Queries).ShareFamily, func(v *view) (err error) {
		if v.world.Erasing || v.world.Generation != generation {
			return nil
		}
		if stored, err = v.stillHas(ctx, at); stored {
			stored, err = v.tables.WriteSnapshot(ctx, at, state)
		}
		return err
	})
	return stored && err == nil, err
}

// lastSnapshot returns the newest snapshot at or before a tick.
func (v *view) lastSnapshot(ctx context.Context, tick int64) (layout.Snapshot, bool, error) {
	return v.tables.LastSnapshot(ctx, v.spansOf(0, tick))
}

// passOver reports whether an error says that a snapshot is damaged, and if so warns of it.
func (l *Log) passOver(ctx context.Context, s layout.Snapshot, err error) bool {
	_, damaged := errors.AsType[layout.SnapshotFault](err)
	if damaged {
		l.store.logger.WarnContext(ctx, "passing over a damaged snapshot; `worldctl verify --repair` rebuilds it",
			"world", l.name, "tick", s.Tick, "cause", err)
	}
	return damaged
}
