package layout

import (
	"context"
	"slices"

	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/layoutsql"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
)

// Usage returns how many snapshots a span has, and about how many bytes all of it takes on disk.
func (t Tables) Usage(ctx context.Context, s Span) (snapshots, bytes int64, err error) {
	row, err := t.q.Usage(ctx, t.family, s.Source, s.From, s.To)
	return row.Snapshots, row.Bytes, err
}

// Occupied returns those of some spans in which anything is stored.
func (t Tables) Occupied(ctx context.Context, spans []Span) ([]Span, error) {
	sources, from, to := Columns(spans)
	rows, err := t.q.OccupiedSpans(ctx, sources, from, to, t.family)
	return convert(rows, func(r layoutsql.OccupiedSpansRow) Span { return Span{r.Source, r.FromTick, r.ToTick} }), err
}

// StoredTicks returns the first few ticks of a span that have a commit or events.
func (t Tables) StoredTicks(ctx context.Context, s Span) ([]int64, error) {
	return t.q.StoredTicks(ctx, t.family, s.Source, s.From, s.To)
}

// AlteredCopies checks the stand-ins that SQL reads for values that jsonb refuses, and returns the ticks of wrong ones.
func (t Tables) AlteredCopies(ctx context.Context, b Batch) (ticks []int64, err error) {
	rows, err := t.q.ValueCopies(ctx, t.family, b.Source, b.From, b.To)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if !isCopy(row.DataSql, pages.ForSQL(text(row.Data))) {
			ticks = append(ticks, row.Tick)
		}
	}
	for _, g := range b.segments {
		if altered, err := t.hasAlteredCopy(ctx, g); err != nil {
			return nil, err
		} else if altered {
			ticks = append(ticks, g.FromTick)
		}
	}
	return ticks, nil
}

// hasAlteredCopy also finds pages that are not of the segment's format, which SQL might read.
func (t Tables) hasAlteredCopy(ctx context.Context, g segment) (bool, error) {
	texts, err := t.q.EventPageCopies(ctx, t.family, g.World, g.ToTick)
	if err != nil {
		return false, err
	}
	columns, err := t.q.ColumnPageCopies(ctx, t.family, g.World, g.ToTick)
	return slices.ContainsFunc(texts, func(p layoutsql.EventPageCopiesRow) bool {
		return g.Pages > 0 || !isCopy(p.BodySql, pages.EventPage{Body: p.Body}.ForSQL())
	}) || slices.ContainsFunc(columns, func(p layoutsql.ColumnPageCopiesRow) bool {
		return g.Pages == 0 || !isCopy(p.ShapesSql, pages.ShapesForSQL(p.Shapes))
	}), err
}

// isCopy reports whether a stored copy is the one wanted, which is NULL in place of "".
func isCopy(stored *string, want string) bool {
	return text(stored) == want && (stored == nil) == (want == "")
}
