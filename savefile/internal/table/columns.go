package table

import (
	"fmt"
	"strings"

	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/savefile/internal/source"
	"github.com/worldstore/worldstore/savefile/internal/spelling"
)

// sighting is the first cell of a column that showed something.
type sighting struct {
	line int64
	text string
}

func (s *sighting) note(line int64, text string) {
	if s.line == 0 {
		*s = sighting{line, fmt.Sprintf("%.40q", text)}
	}
}

func (s sighting) seen() bool { return s.line != 0 }

// reading is what a column looks like under one decimal mark.
type reading struct {
	// broken is a cell that is no number, decimal one that uses the mark, and
	// grouped one with thousands separators.
	broken, decimal, grouped sighting
}

// decimalMarks is in the order of column.readings.
var decimalMarks = [2]byte{'.', ','}

// column gathers what the cells of one column have in common.
type column struct {
	name string
	// key is set for the tick and entity columns, whose numbers may be padded with zeros.
	key bool
	// text is set when the user asked for text, and with json when that text is JSON.
	text, json bool

	filled, number, notNumber, notBoolean sighting
	readings                              [2]reading

	// decimal is the mark of a numeric column, and 0 for any other. See settle.
	decimal byte
}

func (c *column) observe(line int64, cell string) {
	if cell == "" {
		return
	}
	c.filled.note(line, cell)
	if c.notNumber.seen() && c.number.seen() {
		return
	}
	cell = trim(cell)
	if !c.notBoolean.seen() && !strings.EqualFold(cell, "true") && !strings.EqualFold(cell, "false") {
		c.notBoolean.note(line, cell)
	}
	if c.key {
		cell = spelling.Unpad(cell)
	}
	numeric := false
	for i, mark := range decimalMarks {
		r := &c.readings[i]
		_, grouped, ok := spelling.Number(cell, mark)
		if !ok {
			if !r.broken.seen() && spelling.NonFinite(cell) == "" {
				r.broken.note(line, cell)
			}
			continue
		}
		numeric = true
		if grouped {
			r.grouped.note(line, cell)
		}
		if !r.decimal.seen() && strings.IndexByte(cell, mark) >= 0 {
			r.decimal.note(line, cell)
		}
	}
	if numeric {
		c.number.note(line, cell)
	} else if spelling.NonFinite(cell) == "" {
		c.notNumber.note(line, cell)
	}
}

// proves reports whether the column is numeric only with the i-th decimal mark, and uses it.
func (c *column) proves(i int) bool {
	return !c.text && !c.readings[i].broken.seen() && c.readings[i].decimal.seen() && c.readings[1-i].broken.seen()
}

// settle decides, once every row is seen, which columns are numbers and with
// which decimal mark. A column that cannot tell, such as one of 1,234 alone,
// follows the others.
func settle(columns []*column, delimiter byte, opts *Options) error {
	var points, commas bool
	for _, c := range columns {
		points, commas = points || c.proves(0), commas || c.proves(1)
	}
	for _, c := range columns {
		if c.text {
			continue
		}
		point, comma := c.readings[0], c.readings[1]
		byPoint, byComma := !point.broken.seen(), !comma.broken.seen()
		switch {
		case opts.Decimal != 0:
			byPoint, byComma = byPoint && opts.Decimal == '.', byComma && opts.Decimal == ','
		case delimiter == ',' && points:
			// Beside decimal points, "3,4" is a list.
			byComma = false
		case delimiter != ';' && !commas && !comma.decimal.seen():
			// 1.234 is a fraction, and 192.168.100.200 an address.
			byComma = false
		}
		if byPoint && byComma && (point.decimal.seen() || comma.decimal.seen()) {
			switch {
			case points != commas:
				byPoint = points
			case delimiter == ';' && !point.decimal.seen():
				byPoint = false
			default:
				example := comma.decimal
				if !example.seen() {
					example = point.decimal
				}
				return source.Errorf(example.line, "column %q holds %s, which could have decimals or thousands; give the decimal mark with --decimal . or --decimal ,",
					c.name, example.text)
			}
		}
		switch {
		case byPoint:
			c.decimal = '.'
		case byComma:
			c.decimal = ','
		}
		if !c.key {
			c.announce(delimiter, opts)
		}
	}
	return nil
}

// announce tells of each decision that the user might not expect.
func (c *column) announce(delimiter byte, opts *Options) {
	chosen := c.readings[0]
	if c.decimal == ',' || opts.Decimal == ',' {
		chosen = c.readings[1]
	}
	switch {
	case strings.HasPrefix(c.filled.text, `"[`), strings.HasPrefix(c.filled.text, `"{`):
		opts.notify("column %q is text, though line %d holds %s (--json-column reads it as JSON, and --text keeps it)", c.name, c.filled.line, c.filled.text)
	case c.decimal == 0 && c.notNumber.seen() && c.number.seen():
		opts.notify("column %q is text, because line %d holds %s (--missing names text that means no value)", c.name, c.notNumber.line, c.notNumber.text)
	case c.decimal == 0 && c.number.seen():
		opts.notify("column %q is text, because line %d holds %s (--decimal gives the decimal mark)", c.name, chosen.broken.line, chosen.broken.text)
	case c.decimal == 0 || opts.Decimal != 0:
	case chosen.grouped.seen():
		opts.notify("column %q has thousands separators, as in %s on line %d (--decimal or --text says otherwise)", c.name, chosen.grouped.text, chosen.grouped.line)
	case c.decimal == ',' && delimiter != ';':
		opts.notify("column %q has decimal commas, as in %s on line %d (--text says otherwise)", c.name, chosen.decimal.text, chosen.decimal.line)
	}
}

// appendJSON appends a cell that is not empty as a value of the column's type.
func (c *column) appendJSON(dst []byte, cell string) []byte {
	switch {
	case c.json:
		return append(dst, cell...)
	case c.text:
	case !c.notBoolean.seen():
		return append(dst, strings.ToLower(trim(cell))...)
	case c.decimal != 0:
		if number, _, ok := spelling.Number(trim(cell), c.decimal); ok {
			return append(dst, number...)
		}
		if name := spelling.NonFinite(trim(cell)); name != "" {
			cell = name
		}
	}
	return jsontext.AppendQuote(dst, cell)
}

// compactCell checks a cell of a JSON column. One that holds null is empty.
func compactCell(cell string) (string, error) {
	if cell = trim(cell); cell == "" || cell == "null" {
		return "", nil
	}
	value, n, err := jsontext.Compact(cell, jsontext.Options{NonFinite: true})
	if err == nil && n < len(cell) {
		err = fmt.Errorf("more text follows the value at byte %d", n)
	}
	return value, err
}
