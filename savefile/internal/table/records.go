package table

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile/internal/source"
)

const (
	// maxRowBytes leaves room for one value of the largest size.
	maxRowBytes = ecs.MaxValueBytes + 1<<20
	maxColumns  = 1 << 16
)

// split cuts the record at the front of text into cells, which it appends, and
// returns its length with its line end. A space as delimiter stands for any run
// of spaces and tabs. open reports that text ended inside quotes.
//
// encoding/csv will not do: it drops a quoted CR, and knows neither bare CR line
// ends nor aligned columns.
func split(cells []string, text string, delimiter byte) (_ []string, n int, open bool) {
	ends := func(c byte) bool {
		return c == delimiter || c == '\n' || c == '\r' || c == '\t' && delimiter == ' '
	}
	skipPadding := func() {
		for n < len(text) && (text[n] == ' ' || text[n] == '\t' && delimiter != '\t') {
			n++
		}
	}
	for len(cells) <= maxColumns {
		skipPadding()
		start, quotedEnd := n, n
		if n < len(text) && text[n] == '"' {
			length := quotedLength(text[n:])
			if length < 0 {
				return append(cells, text[n:]), len(text), true
			}
			n += length
			quotedEnd = n
		}
		for n < len(text) && !ends(text[n]) {
			n++
		}
		// Text that goes on after its closing quote, such as "Big" Al, was not quoted.
		if cell := trim(text[start:n]); quotedEnd > start && len(cell) == quotedEnd-start {
			cells = append(cells, strings.ReplaceAll(cell[1:len(cell)-1], `""`, `"`))
		} else {
			cells = append(cells, cell)
		}
		if delimiter == ' ' {
			skipPadding()
		}
		if n == len(text) || text[n] == '\n' || text[n] == '\r' {
			return cells, n + lineEnd(text[n:]), false
		}
		if delimiter != ' ' {
			n++
		}
	}
	return cells, n, false
}

// quotedLength measures the quoted text at the front of text, or returns -1.
func quotedLength(text string) int {
	for n := 1; ; n++ {
		i := strings.IndexByte(text[n:], '"')
		if i < 0 {
			return -1
		}
		if n += i + 1; n == len(text) || text[n] != '"' {
			return n
		}
	}
}

// lineEnd measures the line end at the front of text.
func lineEnd(text string) int {
	if strings.HasPrefix(text, "\r\n") {
		return 2
	}
	return min(1, len(text))
}

// cutLine returns the first physical line of text and its length with its line end.
func cutLine(text string) (line string, n int) {
	i := strings.IndexAny(text, "\r\n")
	if i < 0 {
		return text, len(text)
	}
	return text[:i], i + lineEnd(text[i:])
}

// trim removes the padding around a cell, and the marks that DOS and joined files leave.
func trim(text string) string {
	if text == "" || text[0]-'!' <= '~'-'!' && text[len(text)-1]-'!' <= '~'-'!' {
		return text
	}
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\x1a' })
}

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" })
}

// records reads an input a window at a time.
type records struct {
	in io.Reader
	// text is the unread part of the window. It starts at line.
	text  string
	line  int64
	ended bool
	cells []string
	// unended reports that the input stopped before the latest record's line end.
	unended bool
}

// grow reads at least size more bytes, unless the input ends first.
func (r *records) grow(size int) error {
	var window bytes.Buffer
	window.Grow(len(r.text) + min(size, source.BufferSize) + bytes.MinRead)
	window.WriteString(r.text)
	_, err := io.CopyN(&window, r.in, int64(size))
	if r.ended = errors.Is(err, io.EOF); err != nil && !r.ended {
		return err
	}
	r.text = window.String()
	return nil
}

func (r *records) advance(n int) {
	r.line += source.CountLines(r.text[:n])
	r.text = r.text[n:]
}

// next returns the cells and first line of the next record, or io.EOF. It passes
// over the lines that skip accepts. The slice is valid until the next call.
func (r *records) next(delimiter byte, skip func(line string) bool) ([]string, int64, error) {
	for {
		if r.text == "" && r.ended {
			return nil, 0, io.EOF
		}
		var n int
		var open, skipped bool
		if start := strings.TrimLeft(r.text, " \t\""); start != "" && (start[0] == '#' || start[0] == '`') {
			var line string
			line, n = cutLine(r.text)
			skipped = skip(line)
		}
		if !skipped {
			r.cells, n, open = split(r.cells[:0], r.text, delimiter)
		}
		switch {
		case len(r.cells) > maxColumns:
			return nil, 0, source.Errorf(r.line, "the row has more than %d cells", maxColumns)
		case open && (r.ended || n > maxRowBytes):
			return nil, 0, source.Errorf(r.line, "the quote that opens cell %d is not closed within %d MiB or by the end of the file", len(r.cells), ecs.MaxValueBytes>>20)
		case n > maxRowBytes:
			return nil, 0, source.Errorf(r.line, "the row is longer than the limit of %d MiB", ecs.MaxValueBytes>>20)
		case n == len(r.text) && !r.ended:
			if err := r.grow(max(source.BufferSize, min(n, maxRowBytes+1-n))); err != nil {
				return nil, 0, err
			}
		case skipped:
			r.advance(n)
		case !utf8.ValidString(r.text[:n]):
			return nil, 0, source.NotUTF8(r.line)
		default:
			line := r.line
			r.unended = r.text[n-1] != '\n' && r.text[n-1] != '\r'
			r.advance(n)
			return r.cells, line, nil
		}
	}
}
