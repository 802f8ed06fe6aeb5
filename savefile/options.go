package savefile

import (
	"math"
	"strings"
	"time"

	"github.com/worldstore/worldstore/savefile/internal/jsonline"
	"github.com/worldstore/worldstore/savefile/internal/source"
	"github.com/worldstore/worldstore/savefile/internal/spelling"
	"github.com/worldstore/worldstore/savefile/internal/table"
)

// sortBytes is the memory of each of the two sorts of a table.
const sortBytes = 16 << 20

// ReadOptions says how to read a recording. The zero value recognises the
// format, the compression and a Unicode encoding from the content. Messages name
// each setting by its worldctl flag: --tick-rate for TickRate.
type ReadOptions struct {
	// Name is the file's name, for messages.
	Name string
	// JQ is a jq program that turns each JSON value of the input into any
	// number of recording lines. A header is not passed through it.
	JQ string
	// DataVersion is the version of the lines before the first that states one.
	// With 0 they stay unstated, which only a world in version 1 accepts.
	DataVersion int
	// Encoding names the encoding of text with no byte-order mark, such as
	// "windows-1252". The default is UTF-8.
	Encoding string
	// TimeZone is the zone of a time that states none. The default is UTC.
	TimeZone *time.Location
	// DateOrder is "dmy" or "mdy". Without it a date like 01/02/2026 is refused.
	DateOrder string
	// NullAsMarker reads a null component of a frame as {}, since serde and Bevy
	// write a marker so. By default it is absent, with a notice.
	NullAsMarker bool
	// TickOffset is added to every tick, for a game that counts from below 0.
	TickOffset int64
	// CSV applies when the input is a table.
	CSV CSVOptions
	// OnlyJSON refuses tables, which are read whole and may use temporary files.
	OnlyJSON bool
	// MaxBytes, if not 0, limits the whole input once decompressed. See [ErrTooLarge].
	MaxBytes int64
	// Notice is told, in a sentence, of what was skipped or assumed.
	Notice func(message string)
}

// CSVOptions says how the columns of a table become ticks, entities and
// components. Column names match whatever their letter case, spaces, hyphens and
// underscores.
type CSVOptions struct {
	// Columns names the columns, in order, of a table that has no header.
	Columns []string
	// TickColumn defaults to "tick", else "frame".
	TickColumn string
	// EntityColumn defaults to "entity", else "id".
	EntityColumn string
	// TimeColumn, if set, gives each tick its time: the latest among its rows.
	TimeColumn string
	// TickRate, in ticks per second, reads the tick column as seconds and rounds
	// them to ticks. Without it a fraction is an error.
	TickRate float64
	// Sparse reads the rows of a tick as its changes, not as its whole frame. A
	// component whose cells are all empty is then left as it was.
	Sparse bool
	// Components groups columns as the fields of a component: {"Position": {"x", "y"}}.
	Components map[string][]string
	// Delimiter is an ASCII character, of which a space stands for any run of
	// spaces and tabs. The default is whichever of , ; | tab and space fits.
	Delimiter rune
	// Decimal is the decimal mark, '.' or ','. The default is the one that the numbers show.
	Decimal rune
	// Text lists columns to keep as text, whatever they look like.
	Text []string
	// JSON lists columns whose cells are JSON, such as [1.5, 2]. A null is an empty cell.
	JSON []string
	// Missing lists cells to read as empty, such as "NA".
	Missing []string
}

func (o *CSVOptions) isZero() bool {
	return o.TickColumn == "" && o.EntityColumn == "" && o.TimeColumn == "" && o.TickRate == 0 && !o.Sparse &&
		o.Delimiter == 0 && o.Decimal == 0 && len(o.Components)+len(o.Columns)+len(o.Text)+len(o.JSON)+len(o.Missing) == 0
}

func (o *ReadOptions) validate() error {
	switch csv := &o.CSV; {
	case o.DataVersion < 0 || o.DataVersion > math.MaxInt32:
		return source.Errorf(0, "--data-version %d is out of range; versions count from 1", o.DataVersion)
	case o.DateOrder != "" && o.DateOrder != "dmy" && o.DateOrder != "mdy":
		return source.Errorf(0, "--date-order is dmy or mdy, not %q", o.DateOrder)
	case o.MaxBytes < 0:
		return source.Errorf(0, "MaxBytes is negative")
	case !(csv.TickRate >= 0) || math.IsInf(csv.TickRate, 0):
		return source.Errorf(0, "--tick-rate %v is not a positive number", csv.TickRate)
	case csv.Decimal != 0 && csv.Decimal != '.' && csv.Decimal != ',':
		return source.Errorf(0, "--decimal is . or , and not %q", csv.Decimal)
	case csv.Delimiter < 0 || csv.Delimiter > '~' || strings.ContainsRune("\"\r\n", csv.Delimiter):
		return source.Errorf(0, "--delimiter %q is not an ASCII character that can separate cells", csv.Delimiter)
	}
	return nil
}

func (o *ReadOptions) notify(message string) {
	if o.Name != "" {
		message = o.Name + ": " + message
	}
	if o.Notice != nil {
		o.Notice(message)
	}
}

func (o *ReadOptions) forJSON(times *spelling.Times) jsonline.Options {
	return jsonline.Options{Times: times, NullAsMarker: o.NullAsMarker, TickOffset: o.TickOffset, MaxBytes: o.MaxBytes, Notice: o.notify}
}

func (o *ReadOptions) forTable(times *spelling.Times) table.Options {
	csv := &o.CSV
	return table.Options{
		Columns: csv.Columns, TickColumn: csv.TickColumn, EntityColumn: csv.EntityColumn, TimeColumn: csv.TimeColumn,
		TickRate: csv.TickRate, TickOffset: o.TickOffset, Sparse: csv.Sparse, Components: csv.Components,
		Delimiter: byte(csv.Delimiter), Decimal: byte(csv.Decimal), Text: csv.Text, JSON: csv.JSON, Missing: csv.Missing,
		Times: times, Notice: o.notify, SortBytes: sortBytes,
	}
}
