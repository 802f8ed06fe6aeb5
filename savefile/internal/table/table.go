// Package table reads CSV and its relatives as recording lines.
//
// Nothing can be said of a row until all are seen: a column is numeric only if
// all of it is, and the last row may belong to the first tick. So [Read] sets the
// rows aside while it learns the columns, then sorts them by tick and entity and
// checks them. Both steps spill to disk.
package table

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/worldstore/worldstore/savefile/internal/extsort"
	"github.com/worldstore/worldstore/savefile/internal/source"
	"github.com/worldstore/worldstore/savefile/internal/spelling"
)

// Options mirrors savefile.CSVOptions, which documents the fields.
type Options struct {
	TickColumn, EntityColumn, TimeColumn string
	TickRate                             float64
	Sparse                               bool
	Components                           map[string][]string
	Delimiter, Decimal                   byte
	Columns, Text, JSON, Missing         []string
	TickOffset                           int64

	Times  *spelling.Times
	Notice func(string)
	// SortBytes is the memory that each sort may use.
	SortBytes int
}

func (o *Options) tickNames() []string   { return keyNames(o.TickColumn, "tick", "frame") }
func (o *Options) entityNames() []string { return keyNames(o.EntityColumn, "entity", "id") }

func keyNames(chosen string, defaults ...string) []string {
	if chosen != "" {
		return []string{chosen}
	}
	return defaults
}

func (o *Options) notify(format string, args ...any) {
	if o.Notice != nil {
		o.Notice(fmt.Sprintf(format, args...))
	}
}

// Table is a file that has been read, sorted and checked.
type Table struct {
	opts Options
	*layout
	columns []*column
	// time indexes the column of commit times, or is -1.
	time   int
	entity *shape
	// wholeIDs is set when every id is a whole number, so that 7.0 means 7.
	wholeIDs bool
	sorted   *extsort.Sorter
}

// Read consumes the whole input.
func Read(ctx context.Context, in io.Reader, opts Options) (*Table, error) {
	input := &records{in: in, line: 1}
	if err := input.grow(sampleBytes); err != nil {
		return nil, err
	}
	found, err := findLayout(input.text, &opts)
	if err != nil {
		return nil, err
	}
	input.advance(found.dataOffset)
	t := &Table{opts: opts, layout: found, time: -1, wholeIDs: true, sorted: extsort.New(opts.SortBytes)}
	if err := t.plan(); err != nil {
		return nil, err
	}
	// Keyed by line number, the sorter is a spool.
	spool := extsort.New(opts.SortBytes)
	defer spool.Close()
	if err := t.gather(input, spool); err != nil {
		return nil, err
	}
	if err := settle(t.columns, t.delimiter, &t.opts); err != nil {
		return nil, err
	}
	if err = t.sort(ctx, spool); err == nil {
		spool.Close()
		err = t.check(ctx)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close releases the sorted rows.
func (t *Table) Close() { t.sorted.Close() }

// plan gives each column its part.
func (t *Table) plan() (err error) {
	if slices.ContainsFunc(t.names, func(name string) bool { return !utf8.ValidString(name) }) {
		return source.NotUTF8(t.headerLine)
	}
	defer func() {
		if err != nil {
			err = &source.Error{Line: t.headerLine, Err: err}
		}
	}()
	if t.tick == t.id {
		return fmt.Errorf("column %q cannot be both the tick and the entity", t.names[t.tick])
	}
	for t.names[len(t.names)-1] == "" {
		t.names = t.names[:len(t.names)-1]
	}
	for i, name := range t.names {
		t.columns = append(t.columns, &column{name: name, key: i == t.tick, text: i == t.id})
	}
	for _, name := range t.opts.Text {
		i, err := requireColumn(t.names, name, "--text")
		if err != nil {
			return err
		}
		t.columns[i].text = i != t.tick
		t.wholeIDs = t.wholeIDs && i != t.id
	}
	used := map[int]bool{t.tick: true, t.id: true}
	if t.opts.TimeColumn != "" {
		if t.time, err = requireColumn(t.names, t.opts.TimeColumn, "--time-column"); err != nil {
			return err
		}
		used[t.time], t.columns[t.time].key = true, true
	}
	for _, name := range t.opts.JSON {
		i, err := requireColumn(t.names, name, "--json-column")
		if err != nil {
			return err
		}
		c := t.columns[i]
		if used[i] || c.text && !c.json {
			return fmt.Errorf("--json-column names %q, which is the tick, the entity, the time or a --text column", c.name)
		}
		c.text, c.json = true, true
	}
	t.entity, err = entityShape(t.names, used, &t.opts)
	return err
}

// rowCount matches the line with which psql and sqlcmd end a result.
var rowCount = regexp.MustCompile(`^\(\d+ rows?( affected)?\)$`)

// gather shows every cell to its column and sets the row aside.
func (t *Table) gather(input *records, spool *extsort.Sorter) error {
	isRemark := func(line string) bool {
		_, isComment := cutComment(line)
		return (isComment || strings.HasPrefix(line, "```")) && !t.isRow(line)
	}
	var record []byte
	var metShort bool
	for {
		cells, line, err := input.next(t.delimiter, isRemark)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if blank(cells) {
			continue
		}
		if len(cells) == 1 && rowCount.MatchString(cells[0]) {
			continue
		}
		if lacks := len(t.names) - len(cells); lacks > 0 && t.mayEndAfter(len(cells)) {
			if !metShort {
				if input.unended {
					return source.Errorf(line, "the file seems cut off: it ends inside a row, after %d cells of %d; if that row is whole, end it with a line break",
						len(cells), len(t.names))
				}
				metShort = true
				t.opts.notify("line %d has %d cells for %d columns; the cells that a row lacks at its end are read as empty", line, len(cells), len(t.names))
			}
			cells = append(cells, make([]string, lacks)...)
		}
		if len(cells) < len(t.names) || !blank(cells[len(t.names):]) {
			return t.ragged(line, len(cells))
		}
		cells = cells[:len(t.names)]
		if slices.EqualFunc(cells, t.names, func(cell, name string) bool { return trim(cell) == name }) {
			continue // The header again, where two files were joined.
		}
		record = binary.BigEndian.AppendUint64(record[:0], uint64(line))
		for i, cell := range cells {
			if i != t.id && slices.Contains(t.opts.Missing, cell) {
				cell = ""
			}
			if t.columns[i].json {
				if cell, err = compactCell(cell); err != nil {
					return source.Errorf(line, "column %q holds %.40q, which is not JSON: %w", t.names[i], cells[i], err)
				}
			}
			if err := t.observe(line, i, cell); err != nil {
				return err
			}
			record = append(binary.AppendUvarint(record, uint64(len(cell))), cell...)
		}
		if err := spool.Add(record); err != nil {
			return err
		}
	}
}

func (t *Table) ragged(line int64, cells int) error {
	advice := "every row needs its tick and entity cells"
	if cells > len(t.names) {
		advice = "quote any cell that holds the delimiter"
	} else if t.delimiter == ' ' {
		advice = `spaces do not show which cell is missing, so write an empty one as ""`
	}
	if cells == 1 {
		return source.Errorf(line, "the line is not a row: it has no %q between cells, as the table has", t.delimiter)
	}
	return source.Errorf(line, "the row has %d cells, but %s has %d columns; %s", cells, t.origin(), len(t.names), advice)
}

func (t *Table) observe(line int64, i int, cell string) error {
	c := t.columns[i]
	switch {
	case cell == "":
		return nil
	case c.name == "" && i > 0:
		return source.Errorf(line, "column %d holds %.40q, but has no name in %s", i+1, cell, t.origin())
	case c.name == "" && !c.filled.seen():
		t.opts.notify("skipped the first column, which has no name")
		c.text = true
	case i == t.id:
		if t.wholeIDs {
			_, t.wholeIDs = wholeID(trim(cell))
		}
		return nil
	}
	c.observe(line, cell)
	return nil
}

// wholeID returns the digits of an id that passed through a float: 7 for 7.0, 7,00 or 7.0e+00.
func wholeID(id string) (digits string, ok bool) {
	mark := strings.IndexAny(id, ".,")
	if mark < 0 {
		return id, strings.Trim(id, "-0123456789") == ""
	}
	// 1,000 and 1.000 may be a thousand.
	if number, _, ok := spelling.Number(id, id[mark]); ok && len(id)-mark != len(".000") {
		return spelling.Whole(number)
	}
	return "", false
}
