package eventstore

import (
	"context"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/pages"
	"github.com/worldstore/worldstore/eventstore/internal/pgcopy"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

type snapshotRow = dbsqlc.WorldstoreSnapshot

// Snapshot stores the state at the head, unless the head has a snapshot
// already, and returns the head's tick. Writers take snapshots by themselves;
// this makes the next load as fast as it can be.
func (l *Log) Snapshot(ctx context.Context) (tick ecs.Tick, taken bool, err error) {
	var head commitRow
	var state *ecs.State
	err = l.read(ctx, func(v *view) (err error) {
		if head, err = v.resolve(ctx, ecs.Head()); err != nil {
			return err
		}
		last, found, err := v.lastSnapshot(ctx, head.Tick)
		if err == nil && (!found || last.Tick != head.Tick) {
			state, err = v.load(ctx, head, sieve{})
		}
		return err
	})
	if err == nil && state != nil {
		header, parts := pages.SnapshotOf(state).Pages()
		taken, err = l.publish(ctx, head, header, parts, false)
	}
	return ecs.Tick(head.Tick), taken, err
}

// publish stores the snapshot of a commit, in one transaction so that it is
// never seen in part. It stores nothing if the commit has been pruned meanwhile.
func (l *Log) publish(ctx context.Context, at commitRow, header pages.Header, parts [][]pages.StatePage, replace bool) (stored bool, err error) {
	// A shared lock keeps prune away without making the forks of a family take turns.
	err = l.within(ctx, beginChange, (*dbsqlc.Queries).ShareFamily, func(v *view) error {
		if spans := v.spansOf(at.Tick, at.Tick); len(spans) == 0 || spans[0].source != at.World {
			return nil
		}
		// After a failover, the tick may be gone or may have been written again.
		if now, err := v.q.LastCommit(ctx, v.family, at.World, at.Tick, at.Tick); isNoRows(err) || err == nil && now.Epoch != at.Epoch {
			return nil
		} else if err != nil {
			return err
		}
		if replace {
			if _, err := v.q.DeleteSnapshots(ctx, v.family, at.World, at.Tick, at.Tick); err != nil {
				return err
			}
		}
		added, err := v.q.AddSnapshot(ctx, dbsqlc.AddSnapshotParams{
			Family: v.family, World: at.World, Tick: at.Tick, Checksum: header.Sum(at.Tick), TotalSize: at.TotalSize,
			Size: header.Size, Entities: int32(header.Entities), Pages: int32(header.Pages), Components: header.Components,
		})
		if err != nil || added == 0 {
			return err
		}
		stored = true
		if err := v.q.DeleteSnapshotPages(ctx, v.family, at.World, at.Tick, at.Tick); err != nil {
			return err
		}
		return v.copySnapshotPages(ctx, at, header.Size, parts)
	})
	return stored && err == nil, err
}

func (v *view) copySnapshotPages(ctx context.Context, at commitRow, size int64, parts [][]pages.StatePage) error {
	const copyBytes = 4 << 20
	var t *pgcopy.Table
	bytes := 0
	for i, part := range parts {
		for _, page := range part {
			if t == nil {
				t = pgcopy.New("worldstore.snapshot_page (family, world, tick, checksum, part, from_entity, until_entity, "+
					"component, entities, data, data_sql)", 11, int(min(size*2/3, copyBytes+copyBytes/16)))
			}
			t.Row()
			t.Int32(v.family)
			t.Int32(at.World)
			t.Int64(at.Tick)
			t.Int64(page.Sum(at.Tick))
			t.Int32(int32(i + 1))
			t.Text(page.From)
			t.TextOrNull(page.Until)
			t.Text(page.Component)
			t.Text(page.Entities)
			t.Text(page.Data)
			t.TextOrNull(page.ForSQL())
			if bytes += len(page.Entities) + len(page.Data); bytes >= copyBytes {
				if err := t.Copy(ctx, v.tx); err != nil {
					return err
				}
				t, bytes = nil, 0
			}
		}
	}
	if t == nil {
		return nil
	}
	return t.Copy(ctx, v.tx)
}

// lastSnapshot returns the newest snapshot at or before a tick.
func (v *view) lastSnapshot(ctx context.Context, tick int64) (snapshotRow, bool, error) {
	for _, s := range slices.Backward(v.spansOf(0, tick)) {
		if row, err := v.q.LastSnapshot(ctx, v.family, s.source, s.from, s.to); !isNoRows(err) {
			return row, err == nil, err
		}
	}
	return snapshotRow{}, false, nil
}

// readSnapshot returns the values of a snapshot that pass a sieve. It fails
// with [pages.ErrAltered] or [pages.ErrMissing] if the snapshot is damaged.
func (v *view) readSnapshot(ctx context.Context, row snapshotRow, f sieve) (*ecs.State, error) {
	parts, err := v.readSnapshotPages(ctx, row, f)
	if err != nil {
		return nil, err
	}
	state, keep := new(ecs.State), f.entities.has
	if f.entities.all() {
		keep = nil
		if f.components.all() {
			state = ecs.NewState(int(row.Entities))
		}
	} else if len(f.entities.stored) <= fewEntities {
		pages.Pick(state, parts, f.entities.stored)
		return state, nil
	}
	pages.Fill(state, parts, keep)
	return state, nil
}

func (v *view) readSnapshotPages(ctx context.Context, row snapshotRow, f sieve) ([][]pages.StatePage, error) {
	header := pages.Header{Components: row.Components, Pages: int(row.Pages), Entities: int(row.Entities)}
	if header.Sum(row.Tick) != row.Checksum {
		return nil, pages.ErrAltered
	}
	components := header.Names()
	var numbers []int32
	for i, name := range components {
		if f.components.has(pages.Unescape(name)) {
			numbers = append(numbers, int32(i+1))
		}
	}
	ids := f.entities.stored
	if len(ids) > fewEntities {
		ids = nil
	}
	rows, err := v.fetchSnapshotPages(ctx, row, numbers, ids)
	if err != nil {
		return nil, err
	}
	parts := make([][]pages.StatePage, len(numbers))
	for i, number := range numbers {
		for ; len(rows) > 0 && rows[0].Part == number; rows = rows[1:] {
			r := rows[0]
			page := pages.StatePage{
				Bounds: pages.Bounds{From: r.FromEntity, Until: orZero(r.UntilEntity)}, Component: r.Component, Entities: r.Entities, Data: r.Data,
			}
			if page.Sum(row.Tick) != r.Checksum || page.Component != components[number-1] {
				return nil, pages.ErrAltered
			}
			parts[i] = append(parts[i], page)
		}
		if err := pages.Cover(parts[i], ids); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

func (v *view) fetchSnapshotPages(ctx context.Context, row snapshotRow, parts []int32, ids []string) ([]dbsqlc.ListSnapshotPagesRow, error) {
	if ids == nil {
		return v.q.ListSnapshotPages(ctx, v.family, row.World, row.Tick, parts)
	}
	found, err := v.q.FindSnapshotPages(ctx, dbsqlc.FindSnapshotPagesParams{Family: v.family, World: row.World, Tick: row.Tick, Parts: parts, Entities: ids})
	rows := make([]dbsqlc.ListSnapshotPagesRow, len(found))
	for i, r := range found {
		rows[i] = dbsqlc.ListSnapshotPagesRow(r)
	}
	return rows, err
}
