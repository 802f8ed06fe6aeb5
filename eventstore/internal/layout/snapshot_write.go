package layout

import (
	"cmp"
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pgcopy"
)

// leastIndexed is about how many values of ChildOf are worth an index of children.
const leastIndexed = 4096

// SnapshotBuilder makes a snapshot out of an earlier one, its base, and the changes since.
// It holds those and the pages that they fall in, and nothing of the rest. The zero value has no changes.
type SnapshotBuilder struct {
	pages.Changes

	// Set by [Tables.MergeSnapshot].
	base      *Snapshot
	basePages []int64
	parts     [][]pages.StatePage // those that are shared with the base have no values
	shares    bool
}

// SnapshotBuilderOf returns a builder whose changes make a state out of nothing.
func SnapshotBuilderOf(state *ecs.State) *SnapshotBuilder {
	b := new(SnapshotBuilder)
	for id, components := range state.All() {
		for _, c := range components {
			b.Set(id, c.Name, c.Value)
		}
	}
	return b
}

// SnapshotCost says how much of a base the builder's changes would have to store again,
// by the measure of [Snapshot.Size]. It may fail with a [SnapshotFault].
func (t Tables) SnapshotCost(ctx context.Context, b *SnapshotBuilder, base Snapshot) (int64, error) {
	if format, err := t.format(ctx); err != nil || format == 1 {
		return base.Size, err
	}
	outline, err := t.readOutline(ctx, base)
	if err != nil {
		return 0, err
	}
	changes, cost := b.Latest(), base.Size+pageCost*int64(base.header.Pages)
	for _, part := range outline[indexPart+1:] {
		for _, page := range part {
			cost -= page.Size
		}
		for _, i := range pages.Touched(part, changes[part[0].Component]) {
			cost += part[i].Size
		}
	}
	return min(cost, base.Size), nil
}

// MergeSnapshot makes the pages of a builder's snapshot, which is most of the work and needs
// no lock. The base is nil for an empty state. It may fail with a [SnapshotFault], which is the base's.
func (t Tables) MergeSnapshot(ctx context.Context, b *SnapshotBuilder, base *Snapshot) error {
	format, err := t.format(ctx)
	if err != nil {
		return err
	}
	outline := [][]pages.StatePage{indexPart: nil}
	if base != nil {
		if outline, err = t.readOutline(ctx, *base); err != nil {
			return err
		}
	}
	b.base, b.shares = base, format > 1
	b.basePages = convert(slices.Concat(outline...), func(page pages.StatePage) int64 { return page.Shared })

	changes, places := b.Latest(), map[string]int{}
	for i, part := range outline[indexPart+1:] {
		name := part[0].Component
		if places[name] = indexPart + 1 + i; changes[name] == nil {
			changes[name] = nil // it is to be visited too
		}
	}
	parts := [][]pages.StatePage{indexPart: nil}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		m := partMerge{component: name, changes: changes[name]}
		if place, ok := places[name]; ok {
			m.part, m.outline = place, outline[place]
		}
		var merged []pages.StatePage
		if name == pages.ChildOf && b.shares {
			merged, parts[indexPart], err = t.mergeIndexed(ctx, base, m, outline[indexPart])
		} else {
			merged, err = t.mergePart(ctx, base, m)
		}
		if err != nil {
			return err
		} else if len(merged) > 0 {
			parts = append(parts, merged)
		}
	}
	b.parts = parts
	return nil
}

// partMerge is the sorted changes to one part of a base.
type partMerge struct {
	component string
	changes   []pages.Change
	part      int
	outline   []pages.StatePage  // empty if the base lacks the component
	everyPage bool               // none is to be shared
	replaced  func(pages.Change) // see [pages.Merge]
}

func (t Tables) mergePart(ctx context.Context, base *Snapshot, m partMerge) (merged []pages.StatePage, err error) {
	touched := pages.Touched(m.outline, m.changes)
	if m.everyPage || slices.ContainsFunc(m.outline, func(page pages.StatePage) bool { return page.Shared == 0 }) {
		touched = touched[:0]
		for i := range m.outline {
			touched = append(touched, i)
		}
	}
	next := 0 // the first of the base's pages that is not dealt with
	if len(m.outline) == 0 {
		merged = pages.Merge(m.component, nil, m.changes, nil)
	} else {
		err = t.readPlaces(ctx, *base, m.part, m.outline, touched, func(places []int, read []pages.StatePage) {
			for start, end := 0, 1; end <= len(places); end++ {
				if end == len(places) || places[end] != places[end-1]+1 {
					var own []pages.Change
					own, m.changes = read[end-1].Cut(m.changes)
					merged = append(append(merged, m.outline[next:places[start]]...), pages.Merge(m.component, read[start:end], own, m.replaced)...)
					start, next = end, places[end-1]+1
				}
			}
		})
	}
	merged = append(merged, m.outline[next:]...)
	pages.Divide(merged)
	return merged, err
}

// mergeIndexed is [Tables.mergePart] for ChildOf, which also keeps up the index of children, or starts it.
func (t Tables) mergeIndexed(ctx context.Context, base *Snapshot, m partMerge, indexOutline []pages.StatePage) (merged, index []pages.StatePage, err error) {
	var gone []pages.Change
	values := len(m.changes)
	for _, page := range m.outline {
		values += page.Count
	}
	if len(indexOutline) > 0 {
		m.replaced = func(c pages.Change) { gone = append(gone, c) }
	} else {
		m.everyPage = values >= leastIndexed && len(m.changes) > 0
	}
	if merged, err = t.mergePart(ctx, base, m); err != nil || m.replaced == nil && !m.everyPage {
		return merged, nil, err
	}
	if m.everyPage {
		m.changes = slices.Collect(pages.Values(merged))
	}
	index, err = t.mergePart(ctx, base, partMerge{component: m.component, changes: pages.IndexChanges(gone, m.changes), part: indexPart, outline: indexOutline})
	return merged, index, err
}

// WriteSnapshot stores a builder's state at a commit, unless that has a snapshot already. A builder that was
// not merged has no base. It fails with [ErrStale] if the base is not as it was, or is being deleted.
func (t Tables) WriteSnapshot(ctx context.Context, at Header, b *SnapshotBuilder) (stored bool, err error) {
	if b.parts == nil {
		if err := t.MergeSnapshot(ctx, b, nil); err != nil {
			return false, err
		}
	}
	if base := b.base; base != nil {
		if locked, err := t.q.KeepSnapshot(ctx, t.family, base.Source, base.Tick); err != nil {
			return false, err
		} else if len(locked) == 0 {
			return false, ErrStale
		}
		if named, err := t.q.PagesOfSnapshot(ctx, t.family, base.Source, base.Tick); err != nil {
			return false, err
		} else if !slices.Equal(named, b.basePages) {
			return false, ErrStale
		}
	}
	return t.addSnapshot(ctx, Snapshot{Source: at.Source, Tick: at.Tick, TotalSize: at.TotalSize}, b, map[[16]byte]int64{})
}

// addSnapshot stores a merged builder. written has the number of each shared page that was added, by its values.
func (t Tables) addSnapshot(ctx context.Context, s Snapshot, b *SnapshotBuilder, written map[[16]byte]int64) (bool, error) {
	h := pages.HeaderOf(b.parts[indexPart+1:])
	added, err := t.q.AddSnapshot(ctx, t.family, s.Source, s.Tick, h.Sum(s.Tick), s.TotalSize, h.Size, int32(h.Entities), int32(h.Pages), h.Components)
	if err != nil || added == 0 {
		return false, err
	}
	// Damage may have left pages behind without their snapshot.
	if err := t.q.DeleteSnapshotPages(ctx, t.family, s.Source, s.Tick); err != nil {
		return false, err
	}
	own := pgcopy.New("worldstore.snapshot_page (family, world, tick, checksum, part, from_entity, until_entity, component, entities, data, data_sql, shared)", 0)
	shared := newSharedPages()
	// A sequence would need grants of its own. If two numbers ever met, the primary key would refuse the snapshot.
	number := rand.Int64N(math.MaxInt64 / 2)
	for i, part := range b.parts {
		for _, page := range part {
			if b.shares && page.Shared == 0 {
				key := page.Key()
				if page.Shared = written[key]; page.Shared == 0 {
					number++
					page.Shared, written[key] = number, number
					addSharedPage(shared, t.family, sharedPageOf(page))
				}
				page.Entities, page.Data = "", ""
			}
			own.Add(t.family, s.Source, s.Tick, page.Sum(s.Tick), int32(i), page.From, pgcopy.OrNull(page.Until),
				page.Component, page.Entities, page.Data, pgcopy.OrNull(page.ForSQL()), page.Shared)
			if err := cmp.Or(shared.CopyIfLarge(ctx, t.tx), own.CopyIfLarge(ctx, t.tx)); err != nil {
				return false, err
			}
		}
	}
	return true, t.Write(ctx, Encoded{shared, own})
}

// sharedPage is a row of the table shared_page.
type sharedPage struct {
	number, checksum, size int64
	count, slots           int32
	entities, data, forSQL string
	bits                   []byte
}

func sharedPageOf(p pages.StatePage) sharedPage {
	return sharedPage{number: p.Shared, checksum: p.SharedSum(), size: p.Size, count: int32(p.Count), entities: p.Entities, data: p.Data, forSQL: p.ForSQL()}
}

func newSharedPages() *pgcopy.Table {
	return pgcopy.New("worldstore.shared_page (family, page, checksum, size, count, slots, entities, data, data_sql, bits)", 256<<10)
}

func addSharedPage(t *pgcopy.Table, family int32, p sharedPage) {
	t.Add(family, p.number, p.checksum, p.size, p.count, p.slots, p.entities, p.data, pgcopy.OrNull(p.forSQL), p.bits)
}
