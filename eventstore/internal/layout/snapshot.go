package layout

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/layoutsql"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pgcopy"
)

// Snapshot describes a stored state.
type Snapshot struct {
	Source    int32
	Tick      int64
	TotalSize int64 // of the log, at this tick
	Size      int64 // of the state, by the same measure

	header   pages.Header
	checksum int64
}

func snapshotOf(r layoutsql.WorldstoreSnapshot) Snapshot {
	header := pages.Header{Components: r.Components, Pages: int(r.Pages), Entities: int(r.Entities)}
	return Snapshot{r.World, r.Tick, r.TotalSize, r.Size, header, r.Checksum}
}

// SnapshotBuilder holds a state in the form in which it is stored, so that the
// next snapshot is one merge away. The zero value is empty.
type SnapshotBuilder struct{ state pages.Snapshot }

// SnapshotBuilderOf returns a builder that starts from a state.
func SnapshotBuilderOf(state *ecs.State) *SnapshotBuilder {
	return &SnapshotBuilder{*pages.SnapshotOf(state)}
}

// Set notes a new value, or a removal if it is "".
func (b *SnapshotBuilder) Set(entity, component string, value ecs.Value) {
	b.state.Set(entity, component, value)
}

// Merge takes in what was set, which is most of the work of a snapshot, and returns the state's size.
func (b *SnapshotBuilder) Merge() (size int64) {
	header, _ := b.state.Pages()
	return header.Size
}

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

// DeleteSnapshots deletes the snapshots of a span.
func (t Tables) DeleteSnapshots(ctx context.Context, s Span) error {
	return t.q.DeleteSnapshots(ctx, t.family, s.Source, s.From, s.To)
}

// WriteSnapshot stores the state at a commit, unless that has a snapshot already.
func (t Tables) WriteSnapshot(ctx context.Context, at Header, state *SnapshotBuilder) (stored bool, err error) {
	h, parts := state.state.Pages()
	added, err := t.q.AddSnapshot(ctx, t.family, at.Source, at.Tick, h.Sum(at.Tick), at.TotalSize, h.Size, int32(h.Entities), int32(h.Pages), h.Components)
	if err != nil || added == 0 {
		return false, err
	}
	// Damage may have left pages behind without their snapshot.
	if err := t.q.DeleteSnapshotPages(ctx, t.family, at.Source, at.Tick); err != nil {
		return false, err
	}
	return true, t.copySnapshotPages(ctx, at, h.Size, parts)
}

func (t Tables) copySnapshotPages(ctx context.Context, at Header, size int64, parts [][]pages.StatePage) error {
	const copyBytes = 4 << 20
	var rows *pgcopy.Table
	bytes := 0
	for i, part := range parts {
		for _, page := range part {
			if rows == nil {
				rows = pgcopy.New("worldstore.snapshot_page (family, world, tick, checksum, part, from_entity, until_entity, "+
					"component, entities, data, data_sql)", 11, int(min(size*2/3, copyBytes+copyBytes/16)))
			}
			rows.Row()
			rows.Int32(t.family)
			rows.Int32(at.Source)
			rows.Int64(at.Tick)
			rows.Int64(page.Sum(at.Tick))
			rows.Int32(int32(i + 1))
			rows.Text(page.From)
			rows.TextOrNull(page.Until)
			rows.Text(page.Component)
			rows.Text(page.Entities)
			rows.Text(page.Data)
			rows.TextOrNull(page.ForSQL())
			if bytes += len(page.Entities) + len(page.Data); bytes >= copyBytes {
				if err := rows.Copy(ctx, t.tx); err != nil {
					return err
				}
				rows, bytes = nil, 0
			}
		}
	}
	if rows == nil {
		return nil
	}
	return rows.Copy(ctx, t.tx)
}

// SnapshotFault is the error for a damaged snapshot, which a reader can do without.
type SnapshotFault struct{ error }

// ReadSnapshot returns the values of a snapshot that a filter chooses. It may fail with a [SnapshotFault].
func (t Tables) ReadSnapshot(ctx context.Context, row Snapshot, f Filter) (*ecs.State, error) {
	parts, err := t.readSnapshotPages(ctx, row, f)
	if err != nil {
		return nil, err
	}
	state := new(ecs.State)
	if f.All() {
		state = ecs.NewState(row.header.Entities)
	}
	if ids := f.entities.few(); ids != nil {
		pages.Pick(state, parts, ids)
	} else {
		pages.Fill(state, parts, f.entities.test())
	}
	return state, nil
}

func (t Tables) readSnapshotPages(ctx context.Context, row Snapshot, f Filter) ([][]pages.StatePage, error) {
	if row.header.Sum(row.Tick) != row.checksum {
		return nil, SnapshotFault{pages.ErrAltered}
	}
	components := row.header.Names()
	var numbers []int32
	for i, name := range components {
		if f.components.has(pages.Unescape(name)) {
			numbers = append(numbers, int32(i+1))
		}
	}
	ids := f.entities.ranges
	if n := len(ids.Lows); n > fewEntities && n*len(components) > 16*row.header.Pages {
		ids = pages.Ranges{} // finding so many costs more than reading every page
	}
	rows, err := t.fetchSnapshotPages(ctx, row, numbers, ids)
	if err != nil {
		return nil, err
	}
	parts := make([][]pages.StatePage, len(numbers))
	for i, number := range numbers {
		for ; len(rows) > 0 && rows[0].Part == number; rows = rows[1:] {
			r := rows[0]
			page := pages.StatePage{
				Bounds: pages.Bounds{From: r.FromEntity, Until: text(r.UntilEntity)}, Component: r.Component, Entities: r.Entities, Data: r.Data,
			}
			if page.Sum(row.Tick) != r.Checksum || page.Component != components[number-1] {
				return nil, SnapshotFault{pages.ErrAltered}
			}
			parts[i] = append(parts[i], page)
		}
		if err := pages.CoverRanges(parts[i], ids); err != nil {
			return nil, SnapshotFault{err}
		}
	}
	return parts, nil
}

func (t Tables) fetchSnapshotPages(ctx context.Context, s Snapshot, parts []int32, ids pages.Ranges) ([]layoutsql.ListSnapshotPagesRow, error) {
	if ids.Lows == nil {
		return t.q.ListSnapshotPages(ctx, t.family, s.Source, s.Tick, parts)
	}
	found, err := t.q.FindSnapshotPages(ctx, parts, ids.Lows, ids.Highs, t.family, s.Source, s.Tick)
	return convert(found, func(r layoutsql.FindSnapshotPagesRow) layoutsql.ListSnapshotPagesRow {
		return layoutsql.ListSnapshotPagesRow(r)
	}), err
}
