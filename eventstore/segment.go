package eventstore

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/pages"
	"github.com/worldstore/worldstore/eventstore/internal/pgcopy"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

type segmentRow = dbsqlc.WorldstoreSegment

const (
	// maxPackedSize is the largest commit that goes into pages. One entity's
	// events share a page, and PostgreSQL holds at most 1 GB in a field.
	maxPackedSize = 512 << 20
	// fewEntities is how many are worth finding page by page; more would touch most pages anyway.
	fewEntities = 128
)

func rangeOf(segment segmentRow) pages.Segment {
	return pages.Segment{From: segment.FromTick, To: segment.ToTick}
}

func (v *view) listSegments(ctx context.Context, s span, most int32) ([]segmentRow, error) {
	return v.q.ListSegments(ctx, dbsqlc.ListSegmentsParams{Family: v.family, World: s.source, FromTick: s.from, ToTick: s.to, Most: most})
}

// encodeSegment returns the tables that store consecutive commits of one version as a segment.
func encodeSegment(family, source int32, commits []ecs.Commit, sealed bool) []*pgcopy.Table {
	for len(commits) > 0 && len(commits[0].Events) == 0 {
		commits = commits[1:]
	}
	if len(commits) == 0 {
		return nil
	}
	for len(commits[len(commits)-1].Events) == 0 {
		commits = commits[:len(commits)-1]
	}
	segment, packed := pages.PackEvents(commits)

	header := pgcopy.New("worldstore.segment (family, world, from_tick, to_tick, version, sealed)", 6, 64)
	header.Row()
	header.Int32(family)
	header.Int32(source)
	header.Int64(segment.From)
	header.Int64(segment.To)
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
		body.Int64(segment.To)
		body.Int64(page.Checksum)
		body.Text(page.From)
		body.TextOrNull(page.Until)
		body.Text(page.Body)
		body.TextOrNull(page.ForSQL())
	}
	return []*pgcopy.Table{header, body}
}

func (t transaction) copyAll(ctx context.Context, tables []*pgcopy.Table) error {
	for _, table := range tables {
		if err := table.Copy(ctx, t.tx); err != nil {
			return err
		}
	}
	return nil
}

// scanSegments checks the pages of consecutive segments and visits their
// blocks, segment by segment. Given sorted, stored ids, it may skip pages that
// hold none of them.
func (v *view) scanSegments(ctx context.Context, source int32, segments []segmentRow, ids []string, visit func(segmentRow, pages.Block)) error {
	if len(segments) == 0 {
		return nil
	}
	if len(ids) > fewEntities {
		ids = nil
	}
	rows, err := v.fetchEventPages(ctx, source, segments, ids)
	if err != nil {
		return err
	}
	for _, segment := range segments {
		var own []pages.EventPage
		for ; len(rows) > 0 && rows[0].ToTick <= segment.ToTick; rows = rows[1:] {
			row := rows[0]
			page := pages.EventPage{Bounds: pages.Bounds{From: row.FromEntity, Until: orZero(row.UntilEntity)}, Body: row.Body}
			if row.ToTick < segment.ToTick {
				return damagef(row.ToTick, "there are pages but no segment")
			}
			if page.Sum(rangeOf(segment)) != row.Checksum {
				return damagedSegment(segment, pages.ErrAltered)
			}
			own = append(own, page)
		}
		if err := pages.Cover(own, ids); err != nil {
			return damagedSegment(segment, err)
		}
		for _, page := range own {
			for block := range page.Blocks() {
				visit(segment, block)
			}
		}
	}
	return nil
}

func damagedSegment(segment segmentRow, cause error) *damage {
	return damagef(segment.FromTick, "%v in the packed ticks %d to %d", cause, segment.FromTick, segment.ToTick)
}

func (v *view) fetchEventPages(ctx context.Context, source int32, segments []segmentRow, ids []string) ([]dbsqlc.ListEventPagesRow, error) {
	if ids == nil {
		return v.q.ListEventPages(ctx, v.family, source, segments[0].ToTick, segments[len(segments)-1].ToTick)
	}
	keys := make([]int64, len(segments))
	for i, segment := range segments {
		keys[i] = segment.ToTick
	}
	found, err := v.q.FindEventPages(ctx, keys, ids, v.family, source)
	rows := make([]dbsqlc.ListEventPagesRow, len(found))
	for i, row := range found {
		rows[i] = dbsqlc.ListEventPagesRow(row)
	}
	return rows, err
}
