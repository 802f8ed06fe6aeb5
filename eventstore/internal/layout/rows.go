package layout

import (
	"context"
	"encoding/binary"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pgcopy"
)

// The SQL in this file bypasses sqlc because it runs for every event: sqlc's
// code would box each field on the way in and allocate each on the way out.

// encodeRows returns the events of commits as rows of a source.
func encodeRows(family, source int32, commits []ecs.Commit, size int64) *pgcopy.Table {
	t := pgcopy.New("worldstore.event (family, world, tick, seq, version, entity, component, data, actor, data_sql)", int(size+size/2))
	for i := range commits {
		c := &commits[i]
		for seq := range c.Events {
			e := &c.Events[seq]
			t.Row(10)
			t.Int32(family)
			t.Int32(source)
			t.Int64(int64(c.Tick))
			t.Int32(int32(seq))
			t.Int32(int32(c.Version))
			t.TextOrNull(pages.Escape(e.Entity))
			t.Text(pages.Escape(e.Component))
			t.TextOrNull(string(e.Data))
			t.TextOrNull(pages.Escape(e.Actor))
			t.TextOrNull(pages.ForSQL(string(e.Data)))
		}
	}
	return t
}

const selectRows = `SELECT tick, seq, version, entity, component, data, actor FROM worldstore.event
WHERE family = $1 AND world = $2 AND tick >= $3 AND tick <= $4 AND seq >= 0`

// scanRows visits the event rows of a span, in no particular order.
func (t Tables) scanRows(ctx context.Context, s Span, visit func(e *pages.Placed, version int32)) error {
	rows, err := t.db.Query(ctx, selectRows, pgx.QueryResultFormats{pgx.BinaryFormatCode}, t.family, s.Source, s.From, s.To)
	if err != nil {
		return err
	}
	defer rows.Close()
	var texts pages.Arena
	var e pages.Placed
	for rows.Next() {
		raw := rows.RawValues()
		e.Tick, e.Seq = int64(binary.BigEndian.Uint64(raw[0])), int(binary.BigEndian.Uint32(raw[1]))
		e.Entity, e.Component = pages.Unescape(texts.Keep(raw[3])), pages.Unescape(texts.Keep(raw[4]))
		e.Data, e.Actor = ecs.Value(texts.Keep(raw[5])), pages.Unescape(texts.Keep(raw[6]))
		visit(&e, int32(binary.BigEndian.Uint32(raw[2])))
	}
	return rows.Err()
}
