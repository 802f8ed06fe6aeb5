package display

import (
	"strings"

	"github.com/rivo/uniseg"
)

const (
	// tableBatch is how many rows are measured together. Longer tables are
	// streamed, and their columns widen as they need to.
	tableBatch      = 1000
	tableBatchBytes = 1 << 20
	// maxPadding keeps one huge cell from pushing every other row off the screen.
	maxPadding = 60
)

// Column describes one column of a [Table].
type Column struct {
	Title string
	Right bool // aligned to the right, as numbers are
	Style Style
}

// Table prints rows in aligned columns, in bounded memory. Cells are never cut.
type Table struct {
	// Indent is put before every line.
	Indent string

	p       *Printer
	columns []Column
	widths  []int
	rows    [][]string
	bytes   int
	count   int
	started bool
}

// Table starts a table. If no column has a title it has no heading, and if it
// gets no rows it prints nothing.
func (p *Printer) Table(columns ...Column) *Table {
	return &Table{p: p, columns: columns, widths: make([]int, len(columns))}
}

// Row adds a row, with a cell for each column, and returns any error of output.
func (t *Table) Row(cells ...string) error {
	row := t.measure(cells)
	t.rows = append(t.rows, row)
	t.count++
	if len(t.rows) >= tableBatch || t.bytes >= tableBatchBytes {
		t.Flush()
	}
	return t.p.Err()
}

// Add is [Table.Row] for a short table, which can leave errors to the printer.
func (t *Table) Add(cells ...string) { _ = t.Row(cells...) }

// Len is the number of rows so far.
func (t *Table) Len() int { return t.count }

// Flush prints the rows that are waiting.
func (t *Table) Flush() {
	if len(t.rows) == 0 {
		return
	}
	if !t.started {
		t.started = true
		titles := make([]string, len(t.columns))
		for i, c := range t.columns {
			titles[i] = c.Title
		}
		if strings.Join(titles, "") != "" {
			t.print(t.measure(titles), true)
		}
	}
	for _, row := range t.rows {
		t.print(row, false)
	}
	t.rows, t.bytes = t.rows[:0], 0
}

func (t *Table) measure(cells []string) []string {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Escape(cell)
		t.bytes += len(cell)
		if w := width(row[i]); w <= maxPadding {
			t.widths[i] = max(t.widths[i], w)
		}
	}
	return row
}

func (t *Table) print(row []string, heading bool) {
	var b strings.Builder
	b.WriteString(t.Indent)
	for i, cell := range row {
		style := t.columns[i].Style
		if heading {
			style = Bold
		}
		padding := strings.Repeat(" ", max(0, t.widths[i]-width(cell)))
		if t.columns[i].Right {
			b.WriteString(padding + t.p.paint(style, cell) + "  ")
		} else {
			b.WriteString(t.p.paint(style, cell) + padding + "  ")
		}
	}
	t.p.line(b.String())
}

// width is the number of terminal cells that s fills, or any number above
// maxPadding if it is far too long to align.
func width(s string) int {
	if len(s) > 16*maxPadding || !strings.ContainsFunc(s, func(r rune) bool { return r > 0x7f }) {
		return len(s)
	}
	return uniseg.StringWidth(s)
}
