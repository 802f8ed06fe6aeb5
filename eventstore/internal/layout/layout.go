// Package layout is the only code that knows how commit headers, events and
// snapshots are stored. Its callers speak of spans of ticks, commits and states,
// and see to worlds, transactions and locks. Its SQL is in queries/layout.
//
// Events are stored either as a row each, or in a segment: the events of a run of
// ticks, cut into pages: by entity in format 1, by component and entity in format 2.
// Every read looks in both. Events
// are encoded by [EncodeEvents], read by [Tables.Read], [Tables.Fold] and
// [Tables.Search], and stored anew through a [Replacement].
package layout

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/layoutsql"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pgcopy"
)

// Span is a range of ticks, both ends included, and the source: the number that they are stored under.
type Span struct {
	Source   int32
	From, To int64
}

// Columns returns the sources, starts and ends of spans, as a query takes them.
func Columns(spans []Span) (sources []int32, from, to []int64) {
	for _, s := range spans {
		sources, from, to = append(sources, s.Source), append(from, s.From), append(to, s.To)
	}
	return sources, from, to
}

// Tables is the stored history of one family, as one transaction sees it.
type Tables struct {
	tx     pgx.Tx
	db     layoutsql.DBTX
	q      *layoutsql.Queries
	family int32
	format func(context.Context) (int, error) // in which to write
}

// In returns a family's tables in a transaction. Queries go through db, which runs them in tx.
func In(tx pgx.Tx, db layoutsql.DBTX, family int32, format func(context.Context) (int, error)) Tables {
	return Tables{tx, db, layoutsql.New(db), family, format}
}

// Encoded is headers or events that are ready to be stored. Encoding needs no
// connection, so it can be done before a transaction begins or takes its locks.
type Encoded []*pgcopy.Table

// Size is its bytes, before PostgreSQL compresses any.
func (e Encoded) Size() (size int64) {
	for _, table := range e {
		size += int64(table.Size())
	}
	return size
}

// Write stores what was encoded.
func (t Tables) Write(ctx context.Context, encoded Encoded) error {
	for _, table := range encoded {
		if err := table.Copy(ctx, t.tx); err != nil {
			return err
		}
	}
	return nil
}

// ErrCorrupt is matched by every [*Damage].
var ErrCorrupt = errors.New("the log is damaged")

// Damage is a fault in what is stored for one tick.
type Damage struct {
	Tick   int64
	Reason string
}

// Damagef describes the damage at a tick.
func Damagef(tick int64, format string, args ...any) *Damage {
	return &Damage{tick, fmt.Sprintf(format, args...)}
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%v at tick %d: %s", ErrCorrupt, d.Tick, d.Reason)
}
func (d *Damage) Unwrap() error { return ErrCorrupt }

// text reads a nullable column.
func text(column *string) string {
	if column == nil {
		return ""
	}
	return *column
}

func convert[From, To any](rows []From, to func(From) To) []To {
	converted := make([]To, len(rows))
	for i, row := range rows {
		converted[i] = to(row)
	}
	return converted
}
