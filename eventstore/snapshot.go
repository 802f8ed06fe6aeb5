package eventstore

import (
	"context"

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
	var head layout.Header
	var state *ecs.State
	err = l.read(ctx, func(v *view) (err error) {
		if head, err = v.resolve(ctx, position); err != nil {
			return err
		}
		last, found, err := v.lastSnapshot(ctx, head.Tick)
		if err == nil && (!found || last.Tick != head.Tick) {
			state, err = v.load(ctx, head, layout.Filter{})
		}
		return err
	})
	if err == nil && state != nil {
		taken, err = l.publish(ctx, beginChange, head, layout.SnapshotBuilderOf(state))
	}
	return ecs.Tick(head.Tick), taken, err
}

// publish stores the snapshot of a commit, in one transaction so that it is
// never seen in part. It stores nothing if the commit has been pruned meanwhile.
func (l *Log) publish(ctx context.Context, begin string, at layout.Header, state *layout.SnapshotBuilder) (stored bool, err error) {
	state.Merge() // before the lock is held
	// A shared lock keeps prune away, without waiting for compaction or for the family's other writers.
	err = l.within(ctx, begin, (*dbsqlc.Queries).ShareFamily, func(v *view) (err error) {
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
