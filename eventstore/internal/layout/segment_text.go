package layout

import (
	"cmp"
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/layoutsql"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pgcopy"
)

// encodeTextPages returns a segment's pages in format 1.
func encodeTextPages(g segment, commits []ecs.Commit) *pgcopy.Table {
	packed := pages.PackEvents(commits)
	bytes := 0
	for _, page := range packed {
		bytes += len(page.Body) + 128
	}
	body := pgcopy.New("worldstore.event_page (family, world, to_tick, checksum, from_entity, until_entity, body, body_sql)", bytes)
	for _, page := range packed {
		body.Add(g.Family, g.World, g.ToTick, page.Sum(ticksOf(g)), page.From, pgcopy.OrNull(page.Until), page.Body, pgcopy.OrNull(page.ForSQL()))
	}
	return body
}

// scanTextPages is [Tables.scanSegments] for format 1.
func (t Tables) scanTextPages(ctx context.Context, segments []segment, s *scan) (int, error) {
	rows, err := t.fetchEventPages(ctx, segments, s.ids(), s.mostBytes-s.bytes)
	if err != nil {
		return 0, err
	}
	for i, g := range segments {
		if s.full() {
			return i, nil
		}
		var own []pages.EventPage
		for ; len(rows) > 0 && rows[0].ToTick <= g.ToTick && err == nil; rows = rows[1:] {
			row := rows[0]
			page := pages.EventPage{Bounds: pages.Bounds{From: row.FromEntity, Until: text(row.UntilEntity)}, Body: row.Body}
			if row.ToTick < g.ToTick {
				return i, Damagef(row.ToTick, "there are pages but no segment")
			}
			if page.Sum(ticksOf(g)) != row.Checksum {
				err = pages.ErrAltered
			}
			own, s.bytes = append(own, page), s.bytes+int64(len(page.Body))
		}
		if err = cmp.Or(err, pages.Cover(own, pages.Ranges{Lows: s.ids(), Highs: s.ids()})); err != nil {
			return i, damaged(g, err)
		}
		for _, page := range own {
			s.events += page.Read(ticksOf(g), s.choice(), func(e *pages.Placed) { s.visit(e, g.Version) })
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
