package layout

import (
	"cmp"
	"context"
	"iter"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/layoutsql"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pgcopy"
)

type segment = layoutsql.WorldstoreSegment

const (
	// maxPackedSize is the largest commit that goes into pages. One entity's
	// events share a page, and PostgreSQL holds at most 1 GB in a field.
	maxPackedSize = 512 << 20
	// fewEntities is how many are worth finding page by page; more would touch most pages anyway.
	fewEntities = 128
)

// Packing says how events are to be stored.
type Packing int

// The ways to store events.
const (
	AsRows Packing = iota
	Packed         // in pages, which compaction may merge with their neighbours
	Sealed         // in pages that compaction leaves as they are
)

// EncodeEvents encodes the events of consecutive commits, whose sizes add up to size.
func EncodeEvents(family, source int32, commits []ecs.Commit, size int64, packing Packing) (encoded Encoded) {
	if packing == AsRows || size > maxPackedSize {
		return Encoded{encodeRows(family, source, commits, size)}
	}
	for start, end := 0, 1; end <= len(commits); end++ {
		if end == len(commits) || commits[end].Version != commits[start].Version {
			encoded = append(encoded, encodeSegment(family, source, commits[start:end], packing == Sealed)...)
			start = end
		}
	}
	return encoded
}

// encodeSegment returns the tables that store consecutive commits of one version as a segment.
func encodeSegment(family, source int32, commits []ecs.Commit, sealed bool) Encoded {
	for len(commits) > 0 && len(commits[0].Events) == 0 {
		commits = commits[1:]
	}
	if len(commits) == 0 {
		return nil
	}
	for len(commits[len(commits)-1].Events) == 0 {
		commits = commits[:len(commits)-1]
	}
	ticks, packed := pages.PackEvents(commits)

	header := pgcopy.New("worldstore.segment (family, world, from_tick, to_tick, version, sealed)", 6, 64)
	header.Row()
	header.Int32(family)
	header.Int32(source)
	header.Int64(ticks.From)
	header.Int64(ticks.To)
	header.Int32(int32(commits[0].Version))
	header.Bool(sealed)

	bytes := 0
	for _, page := range packed {
		bytes += len(page.Body) + 128
	}
	body := pgcopy.New("worldstore.event_page (family, world, to_tick, checksum, from_entity, until_entity, body, body_sql)", 8, bytes)
	for _, page := range packed {
		body.Row()
		body.Int32(family)
		body.Int32(source)
		body.Int64(ticks.To)
		body.Int64(page.Checksum)
		body.Text(page.From)
		body.TextOrNull(page.Until)
		body.Text(page.Body)
		body.TextOrNull(page.ForSQL())
	}
	return Encoded{header, body}
}

func (t Tables) listSegments(ctx context.Context, s Span, most int32) ([]segment, error) {
	return t.q.ListSegments(ctx, t.family, s.Source, s.From, s.To, most)
}

// packedEvents is the events of one entity in one segment, oldest first.
type packedEvents struct {
	pages.Block
	segment *segment
}

// within yields those of the events that lie in a span. The pointer is valid until the next one.
func (p packedEvents) within(s Span) iter.Seq[*pages.Placed] {
	return func(yield func(*pages.Placed) bool) {
		for e := range p.Events(pages.Segment{From: p.segment.FromTick, To: p.segment.ToTick}) {
			if e.Tick > s.To || e.Tick >= s.From && !yield(e) {
				return
			}
		}
	}
}

// scanSegments checks the pages of consecutive segments and visits their
// entities, segment by segment. Given a few sorted, stored ids, it skips the pages
// that hold none of them, and stops after the segment that takes it past mostBytes.
// It returns how many segments it has read.
func (t Tables) scanSegments(ctx context.Context, segments []segment, ids []string, mostBytes int64, visit func(packedEvents)) (int, error) {
	if len(segments) == 0 {
		return 0, nil
	}
	if len(ids) > fewEntities {
		ids = nil
	}
	rows, err := t.fetchEventPages(ctx, segments, ids, mostBytes)
	if err != nil {
		return 0, err
	}
	var bytes int64
	for i, g := range segments {
		if ids != nil && bytes > mostBytes {
			return i, nil
		}
		var own []pages.EventPage
		for ; len(rows) > 0 && rows[0].ToTick <= g.ToTick && err == nil; rows = rows[1:] {
			row := rows[0]
			page := pages.EventPage{Bounds: pages.Bounds{From: row.FromEntity, Until: text(row.UntilEntity)}, Body: row.Body}
			if row.ToTick < g.ToTick {
				return i, Damagef(row.ToTick, "there are pages but no segment")
			}
			if page.Sum(pages.Segment{From: g.FromTick, To: g.ToTick}) != row.Checksum {
				err = pages.ErrAltered
			}
			own, bytes = append(own, page), bytes+int64(len(page.Body))
		}
		if err = cmp.Or(err, pages.Cover(own, ids)); err != nil {
			return i, Damagef(g.FromTick, "%v in the packed ticks %d to %d", err, g.FromTick, g.ToTick)
		}
		for _, page := range own {
			for block := range page.Blocks() {
				visit(packedEvents{block, &segments[i]})
			}
		}
	}
	return len(segments), nil
}

func (t Tables) fetchEventPages(ctx context.Context, segments []segment, ids []string, mostBytes int64) ([]layoutsql.ListEventPagesRow, error) {
	source, ends := segments[0].World, convert(segments, func(g segment) int64 { return g.ToTick })
	if ids == nil {
		return t.q.ListEventPages(ctx, t.family, source, ends[0], ends[len(ends)-1])
	}
	found, err := t.q.FindEventPages(ctx, ends, ids, t.family, source, mostBytes)
	return convert(found, func(r layoutsql.FindEventPagesRow) layoutsql.ListEventPagesRow { return layoutsql.ListEventPagesRow(r) }), err
}
