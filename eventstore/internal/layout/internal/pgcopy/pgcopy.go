// Package pgcopy builds the input of PostgreSQL's binary COPY.
//
// pgx's own CopyFrom boxes every field and asks the server for the column types
// on each call, and it can only encode while the transaction is open. Events
// are the hot path, so they are encoded here, ahead of it.
package pgcopy

import (
	"bytes"
	"context"
	"encoding/binary"
	"time"

	"github.com/jackc/pgx/v5"
)

const header = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// Table is rows on their way into one table.
type Table struct {
	target string
	data   []byte
}

// New starts rows for target, a table with its list of columns, expecting about that many bytes.
func New(target string, bytes int) *Table {
	return &Table{target: target, data: append(make([]byte, 0, len(header)+bytes), header...)}
}

// Size is the bytes of the rows so far.
func (t *Table) Size() int { return len(t.data) - len(header) }

// OrNull is a text that is NULL if it is empty.
type OrNull string

// Add adds a row, given its fields in column order. A []byte is a varbit.
func (t *Table) Add(fields ...any) {
	t.Row(len(fields))
	for _, field := range fields {
		switch v := field.(type) {
		case int32:
			t.Int32(v)
		case int64:
			t.Int64(v)
		case string:
			t.Text(v)
		case OrNull:
			t.TextOrNull(string(v))
		case time.Time:
			const microsTo2000 = 946684800_000000
			t.Int64(v.UnixMicro() - microsTo2000)
		case bool:
			t.length(1)
			if t.data = append(t.data, 0); v {
				t.data[len(t.data)-1] = 1
			}
		case []byte:
			t.length(4 + len(v))
			t.length(8 * len(v))
			t.data = append(t.data, v...)
		case []int32:
			t.int32s(v)
		default:
			panic("pgcopy: a field has a type that cannot be encoded")
		}
	}
}

// Row starts a row whose fields follow one by one, which is quicker than [Table.Add].
func (t *Table) Row(fields int) { t.data = binary.BigEndian.AppendUint16(t.data, uint16(fields)) }

func (t *Table) length(n int) { t.data = binary.BigEndian.AppendUint32(t.data, uint32(n)) }

// Int32 adds an integer.
func (t *Table) Int32(n int32) {
	t.length(4)
	t.data = binary.BigEndian.AppendUint32(t.data, uint32(n))
}

// Int64 adds a bigint.
func (t *Table) Int64(n int64) {
	t.length(8)
	t.data = binary.BigEndian.AppendUint64(t.data, uint64(n))
}

// Text adds a text.
func (t *Table) Text(s string) {
	t.length(len(s))
	t.data = append(t.data, s...)
}

// TextOrNull adds a text, or NULL in place of an empty one.
func (t *Table) TextOrNull(s string) {
	if s == "" {
		t.length(-1)
		return
	}
	t.Text(s)
}

func (t *Table) int32s(list []int32) {
	const integerType = 23
	t.length(20 + 8*len(list))
	for _, n := range [...]int{1, 0, integerType, len(list), 1} { // dimensions, nulls, type, length, first subscript
		t.length(n)
	}
	for _, n := range list {
		t.Int32(n)
	}
}

// Copy sends the rows, if there are any.
func (t *Table) Copy(ctx context.Context, tx pgx.Tx) error {
	if len(t.data) == len(header) {
		return nil
	}
	input := bytes.NewReader(append(t.data, 0xff, 0xff))
	_, err := tx.Conn().PgConn().CopyFrom(ctx, input, "COPY "+t.target+" FROM STDIN (FORMAT binary)")
	return err
}

// CopyIfLarge sends the rows and forgets them, once they take a few megabytes.
func (t *Table) CopyIfLarge(ctx context.Context, tx pgx.Tx) (err error) {
	if t.Size() >= 4<<20 {
		err = t.Copy(ctx, tx)
		t.data = t.data[:len(header)]
	}
	return err
}
