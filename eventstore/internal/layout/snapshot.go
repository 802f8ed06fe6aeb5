package layout

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/layoutsql"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
)

// Snapshot describes a stored state.
//
// It has a row for each of its pages. In format 1 the row holds the values. In format 2 it
// names a shared page, which later snapshots name too for as long as its values stay as they are.
//
//   - The values under a shared page's number never change. Compaction and repair store them anew.
//   - A page is freed once no snapshot names it, by one who holds a lock on the family that excludes its like.
//   - A new snapshot locks the row of the one that it shares with, and checks that this names the same pages still.
type Snapshot struct {
	Source    int32
	Tick      int64
	TotalSize int64 // of the log, at this tick
	Size      int64 // of the state, by the same measure

	header   pages.Header
	checksum int64
}

// indexPart is the part that holds the index of children, if there is one. The components follow it.
const indexPart = 0

// pageCost is what naming a page costs a snapshot, by the measure of [Snapshot.Size].
const pageCost = 1024

func snapshotOf(r layoutsql.WorldstoreSnapshot) Snapshot {
	header := pages.Header{Components: r.Components, Pages: int(r.Pages), Entities: int(r.Entities)}
	return Snapshot{r.World, r.Tick, r.TotalSize, r.Size, header, r.Checksum}
}

// parts returns the stored component of each part, or fails with a [SnapshotFault].
func (s Snapshot) parts() ([]string, error) {
	if s.header.Sum(s.Tick) != s.checksum {
		return nil, SnapshotFault{pages.ErrAltered}
	}
	return append([]string{indexPart: pages.ChildOf}, s.header.Names()...), nil
}

// SnapshotFault is the error for a damaged snapshot, which a reader can do without.
type SnapshotFault struct{ error }

// LastSnapshot returns the newest snapshot in some spans, if they have any.
func (t Tables) LastSnapshot(ctx context.Context, spans []Span) (snapshot Snapshot, found bool, err error) {
	sources, from, to := Columns(spans)
	row, err := t.q.LastSnapshot(ctx, sources, from, to, t.family)
	if errors.Is(err, pgx.ErrNoRows) {
		return snapshot, false, nil
	}
	return snapshotOf(row), err == nil, err
}

// Snapshots lists the snapshots of a span, oldest first.
func (t Tables) Snapshots(ctx context.Context, s Span) ([]Snapshot, error) {
	rows, err := t.q.ListSnapshots(ctx, t.family, s.Source, s.From, s.To)
	return convert(rows, snapshotOf), err
}

// DeleteSnapshots deletes the snapshots of a span, and the pages that only they name.
// The caller keeps others from doing so at the same time.
func (t Tables) DeleteSnapshots(ctx context.Context, s Span) error {
	named, err := t.q.DeleteSnapshots(ctx, t.family, s.Source, s.From, s.To)
	if err != nil {
		return err
	}
	// In a statement of its own, which sees a snapshot that the one above had to wait for.
	return t.freePages(ctx, named)
}

func (t Tables) freePages(ctx context.Context, candidates []int64) error {
	if candidates = slices.DeleteFunc(candidates, func(page int64) bool { return page == 0 }); len(candidates) == 0 {
		return nil
	}
	return t.q.FreeSharedPages(ctx, t.family, candidates)
}

// DeleteDamaged is [Tables.DeleteSnapshots] for one that may have lost rows. It also deletes the shared pages that those named.
func (t Tables) DeleteDamaged(ctx context.Context, s Snapshot) error {
	if err := t.DeleteSnapshots(ctx, Span{s.Source, s.Tick, s.Tick}); err != nil {
		return err
	}
	all, err := t.q.SharedPageNumbers(ctx, t.family)
	if err != nil {
		return err
	}
	return t.freePages(ctx, all)
}
