package layout

import (
	"context"
	"errors"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/layoutsql"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
)

// ReadSnapshot returns the values of a snapshot that a filter chooses. It may fail with a [SnapshotFault].
func (t Tables) ReadSnapshot(ctx context.Context, s Snapshot, f Filter) (*ecs.State, error) {
	components, err := s.parts()
	if err != nil {
		return nil, err
	}
	var numbers []int32
	for i, name := range components {
		if i != indexPart && f.components.has(pages.Unescape(name)) {
			numbers = append(numbers, int32(i))
		}
	}
	ids := f.entities.ranges
	if n := len(ids.Lows); n > fewEntities && n*(len(components)-1) > 16*s.header.Pages {
		ids = pages.Ranges{} // finding so many costs more than reading every page
	}
	parts, err := t.readParts(ctx, s, numbers, ids)
	if err != nil {
		return nil, err
	}
	state := new(ecs.State)
	if f.All() {
		state = ecs.NewState(s.header.Entities)
	}
	if ids := f.entities.few(); ids != nil {
		pages.Pick(state, parts, ids)
	} else {
		pages.Fill(state, parts, f.entities.test())
	}
	return state, nil
}

// readParts returns the checked pages of some parts, in order, that answer for some ids.
func (t Tables) readParts(ctx context.Context, s Snapshot, numbers []int32, ids pages.Ranges) ([][]pages.StatePage, error) {
	components, err := s.parts()
	if err != nil {
		return nil, err
	}
	rows, err := t.fetchSnapshotPages(ctx, s, numbers, ids)
	if err != nil {
		return nil, err
	}
	parts := make([][]pages.StatePage, len(numbers))
	for i, number := range numbers {
		for ; len(rows) > 0 && rows[0].Part == number; rows = rows[1:] {
			page, err := checkRow(s, rows[0])
			if err == nil && page.Component != components[number] {
				err = pages.ErrAltered
			}
			if err == nil {
				page, err = withSharedValues(page, rows[0])
			}
			if err != nil {
				return nil, SnapshotFault{err}
			}
			parts[i] = append(parts[i], page)
		}
		if err := pages.Cover(parts[i], ids); err != nil {
			return nil, SnapshotFault{err}
		}
	}
	return parts, nil
}

type pageRow = layoutsql.ListSnapshotPagesRow

func (t Tables) fetchSnapshotPages(ctx context.Context, s Snapshot, parts []int32, ids pages.Ranges) ([]pageRow, error) {
	if ids.Lows == nil {
		return t.q.ListSnapshotPages(ctx, t.family, s.Source, s.Tick, parts)
	}
	found, err := t.q.FindSnapshotPages(ctx, parts, ids.Lows, ids.Highs, t.family, s.Source, s.Tick)
	return convert(found, func(r layoutsql.FindSnapshotPagesRow) pageRow { return pageRow(r) }), err
}

// checkRow returns what a snapshot's own row says of a page.
func checkRow(s Snapshot, r pageRow) (pages.StatePage, error) {
	page := pages.StatePage{
		Bounds: pages.Bounds{From: r.FromEntity, Until: text(r.UntilEntity)}, Component: r.Component, Entities: r.Entities, Data: r.Data, Shared: r.Shared,
	}
	if page.Sum(s.Tick) != r.Checksum {
		return page, pages.ErrAltered
	}
	return page, nil
}

// withSharedValues fills a page in from the shared page that it names, if any.
func withSharedValues(page pages.StatePage, r pageRow) (_ pages.StatePage, err error) {
	if page.Shared == 0 {
		return page, nil
	} else if r.SharedData == "" {
		return page, pages.ErrMissing
	}
	if page.Entities, page.Data = r.SharedEntities, r.SharedData; len(r.Bits.Bytes) > 0 {
		reader := columnReaders.Get().(*pages.ColumnReader)
		defer columnReaders.Put(reader)
		page.Data, err = reader.UnpackValues(r.SharedEntities, r.SharedData, r.Slots, r.Bits.Bytes)
	}
	if err != nil || page.SharedSum() != r.SharedChecksum {
		return page, pages.ErrAltered
	}
	return page, nil
}

// readOutline returns the pages of each part without their values.
func (t Tables) readOutline(ctx context.Context, s Snapshot) ([][]pages.StatePage, error) {
	components, err := s.parts()
	if err != nil {
		return nil, err
	}
	rows, err := t.q.OutlineSnapshot(ctx, t.family, s.Source, s.Tick)
	if err != nil {
		return nil, err
	}
	parts := make([][]pages.StatePage, len(components))
	for _, r := range rows {
		if r.Part < 0 || int(r.Part) >= len(parts) {
			return nil, SnapshotFault{errExtraPage}
		}
		page := pages.StatePage{
			Bounds: pages.Bounds{From: r.FromEntity, Until: text(r.UntilEntity)}, Component: components[r.Part], Shared: r.Shared, Count: int(r.Count), Size: r.Size,
		}
		if page.Shared != 0 && page.Sum(s.Tick) != r.Checksum {
			return nil, SnapshotFault{pages.ErrAltered}
		} else if page.Shared != 0 && page.Count == 0 {
			return nil, SnapshotFault{pages.ErrMissing}
		}
		parts[r.Part] = append(parts[r.Part], page)
	}
	for i, part := range parts {
		if err := pages.Cover(part, pages.Ranges{}); err != nil && (i != indexPart || len(part) > 0) {
			return nil, SnapshotFault{err}
		}
	}
	return parts, nil
}

// readPlaces calls read with the pages at some places of a part's outline, a few at a time.
func (t Tables) readPlaces(ctx context.Context, s Snapshot, part int, outline []pages.StatePage, places []int, read func([]int, []pages.StatePage)) error {
	for some := range slices.Chunk(places, 128) {
		starts := convert(some, func(i int) string { return outline[i].From })
		found, err := t.readParts(ctx, s, []int32{int32(part)}, pages.Ranges{Lows: starts, Highs: starts})
		if err != nil {
			return err
		}
		read(some, found[0])
	}
	return nil
}

var errExtraPage = errors.New("there is an extra page")

// InspectSnapshot is [Tables.ReadSnapshot] that also checks the index of children, and what only SQL reads.
func (t Tables) InspectSnapshot(ctx context.Context, s Snapshot) (*ecs.State, error) {
	outline, err := t.readOutline(ctx, s)
	if err != nil {
		return nil, err
	}
	var numbers []int32
	for i, part := range outline {
		if len(part) > 0 {
			numbers = append(numbers, int32(i))
		}
	}
	parts, err := t.readParts(ctx, s, numbers, pages.Ranges{})
	if err != nil {
		return nil, err
	}
	if altered, err := t.alteredSnapshotCopies(ctx, s); err != nil {
		return nil, err
	} else if len(altered) > 0 {
		return nil, SnapshotFault{errors.New("the copy that SQL reads was altered")}
	}
	if len(outline[indexPart]) > 0 {
		index := slices.Collect(pages.Values(parts[indexPart]))
		parts = parts[indexPart+1:]
		i := slices.IndexFunc(parts, func(part []pages.StatePage) bool { return part[0].Component == pages.ChildOf })
		if i < 0 || !slices.Equal(index, pages.IndexChanges(nil, slices.Collect(pages.Values(parts[i])))) {
			return nil, SnapshotFault{errors.New("its index of children differs from its values")}
		}
	}
	state := ecs.NewState(s.header.Entities)
	pages.Fill(state, parts, nil)
	return state, nil
}

// alteredSnapshotCopies lists the pages whose copy for SQL is wrong, with 0 for one that is not shared.
func (t Tables) alteredSnapshotCopies(ctx context.Context, s Snapshot) (altered []int64, err error) {
	copies, err := t.q.SnapshotPageCopies(ctx, t.family, s.Source, s.Tick)
	for _, c := range copies {
		want := pages.StatePage{Data: c.Data}.ForSQL()
		if c.Packed {
			want = pages.ShapesForSQL(c.Data)
		}
		if c.DataSql != want || c.HasCopy != (want != "") {
			altered = append(altered, c.Shared)
		}
	}
	return altered, err
}

// mostGenerations is how deep a tree is followed through the index of children, at a query for each level.
const mostGenerations = 64

// Descendants returns the values of ChildOf that [Tables.ReadSnapshot] would, once the changes
// since the snapshot are applied. It leaves out most of those that do not lead to the filter's entities.
func (t Tables) Descendants(ctx context.Context, s Snapshot, since *SnapshotBuilder, roots Filter) (state *ecs.State, err error) {
	recent := since.Latest()[pages.ChildOf]
	if state, err = t.walkIndex(ctx, s, pages.IndexChanges(nil, recent), roots.entities); state == nil && err == nil {
		state, err = t.ReadSnapshot(ctx, s, NewFilter(nil, []string{pages.ChildOf}))
	}
	for i := 0; i < len(recent) && err == nil; i++ {
		state.Set(pages.Unescape(recent[i].Entity), pages.ChildOf, ecs.Value(recent[i].Value))
	}
	return state, err
}

// walkIndex follows the index of children, and some more keys. It returns nil if there is no index, or the tree is too large for it.
func (t Tables) walkIndex(ctx context.Context, s Snapshot, more []pages.Change, roots names) (*ecs.State, error) {
	if indexed, err := t.q.HasSnapshotPart(ctx, t.family, s.Source, s.Tick, indexPart); err != nil || !indexed || roots.all() {
		return nil, err
	}
	// Whoever has a parent that the index could not tell may be a descendant.
	prefixes := slices.Concat(convert(roots.stored, pages.ChildKeyPrefix), convert(roots.prefixes, pages.Escape), []string{pages.ChildKeyPrefix("")})
	state, seen := new(ecs.State), map[string]bool{}
	for generation := 0; len(prefixes) > 0; generation++ {
		if generation == mostGenerations || len(prefixes) > manyEntities {
			return nil, nil
		}
		keys := rangesOf(nil, prefixes)
		found, err := t.readParts(ctx, s, []int32{indexPart}, keys)
		if err != nil {
			return nil, err
		}
		prefixes = nil
		for _, c := range slices.AppendSeq(slices.Clip(more), pages.Values(found[0])) {
			if child := pages.ChildIn(c.Entity); keys.Has(c.Entity) && !seen[child] {
				state.Set(pages.Unescape(child), pages.ChildOf, ecs.Value(c.Value))
				if seen[child] = true; !roots.has(pages.Unescape(child)) {
					prefixes = append(prefixes, pages.ChildKeyPrefix(child))
				}
			}
		}
	}
	return state, nil
}
