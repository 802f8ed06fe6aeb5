package sqlquery

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// Column is one column of a result.
type Column struct {
	Name  string
	oid   uint32
	types *pgtype.Map
}

// Numeric reports whether the column holds numbers.
func (c Column) Numeric() bool {
	switch c.oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID, pgtype.NumericOID, pgtype.Float4OID, pgtype.Float8OID:
		return true
	}
	return false
}

// Text renders a cell for a table or for CSV. NULL is empty.
func (c Column) Text(cell []byte) string {
	if cell == nil {
		return ""
	}
	switch c.oid {
	case pgtype.BoolOID:
		return fmt.Sprint(string(cell) == "t")
	case pgtype.JSONOID, pgtype.JSONBOID:
		var compact bytes.Buffer
		if json.Compact(&compact, cell) == nil {
			return compact.String()
		}
	case pgtype.TimestamptzOID:
		var t time.Time
		if c.types.Scan(c.oid, pgtype.TextFormatCode, cell, &t) == nil { // infinity stays as it is
			return t.UTC().Format(time.RFC3339Nano)
		}
	}
	return string(cell)
}

var decimal = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)

func (c Column) appendJSON(dst, cell []byte) []byte {
	if cell == nil {
		return append(dst, "null"...)
	}
	text := c.Text(cell)
	switch {
	case c.oid == pgtype.BoolOID, c.oid == pgtype.JSONOID, c.oid == pgtype.JSONBOID:
		return append(dst, text...)
	case c.Numeric() && text[len(text)-1] <= '9': // NaN and the infinities end in a letter
		return append(dst, text...)
	}
	if t, ok := c.types.TypeForOID(c.oid); ok {
		if codec, ok := t.Codec.(*pgtype.ArrayCodec); ok {
			var array pgtype.Array[*string]
			if c.types.Scan(c.oid, pgtype.TextFormatCode, cell, &array) == nil {
				element := Column{oid: codec.ElementType.OID, types: c.types}
				return element.appendArray(dst, array.Elements, array.Dims)
			}
		}
	}
	return jsontext.AppendQuote(dst, text)
}

func (c Column) appendArray(dst []byte, elements []*string, dims []pgtype.ArrayDimension) []byte {
	if len(elements) == 0 {
		return append(dst, "[]"...)
	}
	stride := len(elements) / int(dims[0].Length)
	for i, opener := 0, byte('['); i < len(elements); i, opener = i+stride, ',' {
		dst = append(dst, opener)
		switch {
		case len(dims) > 1:
			dst = c.appendArray(dst, elements[i:i+stride], dims[1:])
		case elements[i] == nil:
			dst = c.appendJSON(dst, nil)
		default:
			dst = c.appendJSON(dst, []byte(*elements[i]))
		}
	}
	return append(dst, ']')
}

// JSON returns a sink that writes an object a line, keyed by column. A repeated
// column name gets _2, _3 and so on, so that no value hides another.
func JSON(w io.Writer) Sink {
	return func(columns []Column) (func([][]byte) error, error) {
		keys := jsonKeys(columns)
		var line []byte
		return func(cells [][]byte) error {
			line = append(line[:0], '{')
			for i, cell := range cells {
				line = append(columns[i].appendJSON(append(line, keys[i]...), cell), ',')
			}
			line = append(line[:len(line)-1], "}\n"...)
			_, err := w.Write(line)
			return err
		}, nil
	}
}

func jsonKeys(columns []Column) (keys [][]byte) {
	given, used := map[string]bool{}, map[string]bool{}
	for _, c := range columns {
		given[c.Name] = true
	}
	for _, c := range columns {
		key := c.Name
		for n := 2; used[key] || key != c.Name && given[key]; n++ {
			key = fmt.Sprintf("%s_%d", c.Name, n)
		}
		used[key] = true
		keys = append(keys, append(jsontext.AppendQuote(nil, key), ':'))
	}
	return keys
}

// CSV returns a sink that writes a header and then a record for each row. NULL
// is an empty cell and the empty text is "". Text that a spreadsheet would run
// as a formula gets an apostrophe in front, unless raw. Each cell passes through clean.
func CSV(w io.Writer, raw bool, clean func(string) string) Sink {
	field := func(text string) string {
		if !raw && isFormula(text) {
			text = "'" + text
		}
		// Some locales split at semicolons or tabs, which would start a new cell.
		if text = clean(text); text == "" || strings.ContainsAny(text, ",\"\r\n;\t") {
			return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
		}
		return text
	}
	return func(columns []Column) (func([][]byte) error, error) {
		record := make([]string, len(columns))
		write := func() error {
			_, err := io.WriteString(w, strings.Join(record, ",")+"\n")
			return err
		}
		for i, c := range columns {
			record[i] = field(c.Name)
		}
		return func(cells [][]byte) error {
			for i, cell := range cells {
				if record[i] = ""; cell != nil {
					record[i] = field(columns[i].Text(cell))
				}
			}
			return write()
		}, write()
	}
}

func isFormula(text string) bool {
	// Spreadsheets differ in how much they skip before they look.
	visible := strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) })
	for _, r := range visible {
		return strings.ContainsRune("=+-@＝＋－＠", r) && !decimal.MatchString(text)
	}
	return false
}
