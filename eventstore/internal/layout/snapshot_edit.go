package layout

import (
	"context"
	"errors"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
	"github.com/worldstore/worldstore/internal/erase"
)

// eraseFromSnapshots edits each snapshot of a span. It stores again only the pages in which something
// changes, each once for all that share it, and frees those that are left with no snapshot.
// A damaged snapshot is deleted. The caller holds the lock of [Tables.DeleteSnapshots].
func (t Tables) eraseFromSnapshots(ctx context.Context, span Span, e *erase.Editor) error {
	f := NewFilter(e.Entities(), nil)
	snapshots, err := t.Snapshots(ctx, span)
	written := map[[16]byte]int64{}
	for i := 0; i < len(snapshots) && err == nil && !f.None(); i++ {
		s := snapshots[i]
		if err = t.eraseFromSnapshot(ctx, s, f, e, written); errors.As(err, new(SnapshotFault)) {
			err = t.DeleteDamaged(ctx, s)
		}
	}
	return err
}

func (t Tables) eraseFromSnapshot(ctx context.Context, s Snapshot, f Filter, e *erase.Editor, written map[[16]byte]int64) error {
	state, err := t.ReadSnapshot(ctx, s, f)
	if err != nil {
		return err
	}
	events := e.Events(ecs.Tick(s.Tick), state)
	if len(events) == 0 {
		return nil
	}
	var b SnapshotBuilder
	b.Add(events)
	if err := t.MergeSnapshot(ctx, &b, &s); err != nil {
		return err
	}
	named, err := t.q.DeleteSnapshots(ctx, t.family, s.Source, s.Tick, s.Tick)
	if err != nil {
		return err
	}
	if _, err := t.addSnapshot(ctx, s, &b, written); err != nil {
		return err
	}
	return t.freePages(ctx, named)
}

// SharedPages are shared pages in a new form, with the values that their numbers have always stood for.
type SharedPages []sharedPage

// ReplaceSharedPages stores pages anew, for every snapshot that names them. The caller holds the lock of [Tables.DeleteSnapshots].
func (t Tables) ReplaceSharedPages(ctx context.Context, list SharedPages) error {
	if len(list) == 0 {
		return nil
	}
	numbers := convert(list, func(page sharedPage) int64 { return page.number })
	if err := t.q.DeleteSharedPages(ctx, t.family, numbers); err != nil {
		return err
	}
	rows := newSharedPages()
	for _, page := range list {
		addSharedPage(rows, t.family, page)
		if err := rows.CopyIfLarge(ctx, t.tx); err != nil {
			return err
		}
	}
	if err := rows.Copy(ctx, t.tx); err != nil {
		return err
	}
	return t.freePages(ctx, numbers) // their snapshots may have gone since they were read
}

// MendSharedPages makes the damaged shared pages of a snapshot again, from the state that it should hold.
func (t Tables) MendSharedPages(ctx context.Context, s Snapshot, state *ecs.State) (mended SharedPages, err error) {
	altered, err := t.alteredSnapshotCopies(ctx, s)
	if err != nil {
		return nil, err
	}
	values := SnapshotBuilderOf(state).Latest()
	for part := range int32(len(s.header.Names()) + 1) {
		rows, err := t.fetchSnapshotPages(ctx, s, []int32{part}, pages.Ranges{})
		if err != nil {
			return nil, err
		}
		var all []pages.Change
		if len(rows) > 0 && part == indexPart {
			all = pages.IndexChanges(nil, values[pages.ChildOf])
		}
		for _, row := range rows {
			page, err := checkRow(s, row)
			if err != nil || page.Shared == 0 {
				continue
			}
			if _, err := withSharedValues(page, row); err == nil && !slices.Contains(altered, page.Shared) {
				continue
			}
			if part != indexPart {
				all = values[page.Component]
			}
			own, _ := page.Cut(all)
			if page.From != "" {
				_, own = pages.Bounds{Until: page.From}.Cut(own)
			}
			if len(own) > 0 {
				whole := pages.Join(pages.Merge(page.Component, nil, own, nil))
				whole.Shared = page.Shared
				mended = append(mended, sharedPageOf(whole))
			}
		}
	}
	return mended, nil
}

// packSharedPages returns the shared pages of a snapshot that are stored as text, packed. It leaves a damaged snapshot to verify.
func (t Tables) packSharedPages(ctx context.Context, s Snapshot) (packed SharedPages, err error) {
	outline, err := t.readOutline(ctx, s)
	var asText []int64
	if err == nil {
		asText, err = t.q.UnpackedPagesOfSnapshot(ctx, t.family, s.Source, s.Tick)
	}
	for part := 0; part < len(outline) && err == nil; part++ {
		var places []int
		for i, page := range outline[part] {
			if _, found := slices.BinarySearch(asText, page.Shared); found {
				places = append(places, i)
			}
		}
		err = t.readPlaces(ctx, s, part, outline[part], places, func(places []int, read []pages.StatePage) {
			for i, page := range read {
				page.Count, page.Size = outline[part][places[i]].Count, outline[part][places[i]].Size
				row, values := sharedPageOf(page), pages.PackValues(page)
				row.data, row.forSQL, row.slots, row.bits = values.Shapes, values.ShapesForSQL, values.Slots[0], values.Bits
				packed = append(packed, row)
			}
		})
	}
	if errors.As(err, new(SnapshotFault)) {
		return nil, nil
	}
	return packed, err
}
