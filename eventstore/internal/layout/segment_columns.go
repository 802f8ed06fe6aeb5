package layout

import (
	"context"
	"sync"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/layoutsql"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pgcopy"
)

// encodeColumnPages returns a segment's pages in format 2, and how many they are.
func encodeColumnPages(g segment, commits []ecs.Commit) (t *pgcopy.Table, count int32) {
	t = newColumnPages(pages.CountEvents(commits))
	pages.PackColumns(commits, g.Quick, func(p *pages.ColumnPage) {
		addColumnPage(t, g, p)
		count++
	})
	return t, count
}

func newColumnPages(events int) *pgcopy.Table {
	return pgcopy.New("worldstore.column_page (family, world, to_tick, from_tick, checksum, size, version, page, runs, slots, "+
		"first_entity, last_entity, components, actors, entities, shapes, shapes_sql, bits)", 512+12*events)
}

func addColumnPage(t *pgcopy.Table, g segment, p *pages.ColumnPage) {
	t.Add(g.Family, g.World, g.ToTick, g.FromTick, p.Sum(ticksOf(g)), p.Size, g.Version, p.Number, p.Runs, p.Slots,
		p.FirstEntity, p.LastEntity, p.Components, p.Actors, p.Entities, p.Shapes, pgcopy.OrNull(p.ShapesForSQL), p.Bits)
}

var columnReaders = sync.Pool{New: func() any { return new(pages.ColumnReader) }}

// scanColumnPages is [Tables.scanSegments] for format 2. It fetches only the pages that may hold what the filter chooses.
func (t Tables) scanColumnPages(ctx context.Context, segments []segment, s *scan) (_ int, err error) {
	f := s.filter
	all := f.All() && f.actors.all()
	if !all {
		if segments, err = t.surveyColumnPages(ctx, segments, s); err != nil {
			return 0, err
		}
	}
	rows, err := t.q.ListColumnPages(ctx, t.family, s.Source, segments[0].ToTick, segments[len(segments)-1].ToTick,
		f.entities.ranges.Lows, f.entities.ranges.Highs, f.components.stored, f.actors.stored)
	if err != nil {
		return 0, err
	}
	reader := columnReaders.Get().(*pages.ColumnReader)
	defer columnReaders.Put(reader)
	choice := s.choice()
	for i, g := range segments {
		var found int32
		for ; len(rows) > 0 && rows[0].ToTick <= g.ToTick; rows, found = rows[1:], found+1 {
			page, err := checkedColumnPage(&rows[0], g)
			if err != nil {
				return i, err
			}
			events, err := reader.Read(page, ticksOf(g), choice, func(e *pages.Placed) { s.visit(e, g.Version) })
			if s.events += events; err != nil {
				return i, damaged(g, err)
			}
		}
		if all && found != g.Pages {
			return i, damaged(g, pages.ErrMissing)
		}
	}
	return len(segments), nil
}

func checkedColumnPage(r *layoutsql.ListColumnPagesRow, g segment) (*pages.ColumnPage, error) {
	page := &pages.ColumnPage{
		Number: r.Page, Size: r.Size, FirstEntity: r.FirstEntity, LastEntity: r.LastEntity, Components: r.Components,
		Runs: r.Runs, Slots: r.Slots, Actors: r.Actors, Entities: r.Entities, Shapes: r.Shapes, Bits: r.Bits.Bytes,
	}
	if r.ToTick < g.ToTick {
		return nil, Damagef(r.ToTick, "there are pages but no segment")
	} else if r.Version != g.Version {
		return nil, Damagef(g.FromTick, "a segment has version %d, and its page version %d", g.Version, r.Version)
	} else if r.FromTick != g.FromTick || r.Page >= g.Pages || page.Sum(ticksOf(g)) != r.Checksum {
		return nil, damaged(g, pages.ErrAltered)
	}
	return page, nil
}

// surveyColumnPages checks that segments have all their pages, which a filtered
// read would not notice, and returns as many as the scan has room for.
func (t Tables) surveyColumnPages(ctx context.Context, segments []segment, s *scan) ([]segment, error) {
	rows, err := t.q.SurveyColumnPages(ctx, s.filter.entities.ranges.Lows, s.filter.entities.ranges.Highs, s.filter.components.stored,
		t.family, s.Source, segments[0].ToTick, segments[len(segments)-1].ToTick)
	if err != nil {
		return nil, err
	}
	for i, g := range segments {
		switch {
		case s.full():
			return segments[:i], nil
		case i < len(rows) && rows[i].ToTick < g.ToTick:
			return nil, Damagef(rows[i].ToTick, "there are pages but no segment")
		case i >= len(rows) || rows[i].ToTick > g.ToTick || rows[i].Pages < int64(g.Pages):
			return nil, damaged(g, pages.ErrMissing)
		}
		s.bytes += rows[i].Size
	}
	return segments, nil
}
