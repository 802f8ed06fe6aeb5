// Package jsonline reads the JSON form of a recording: one object a line, the
// same pretty-printed, or an array of them.
//
// It parses as the bytes arrive, so that a value past the limits is refused
// before the rest of its line is read, and it copies nothing.
package jsonline

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/charset"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/savefile/internal/source"
	"github.com/worldstore/worldstore/savefile/internal/spelling"
)

// Format is the value of a header's "format".
const Format = "worldstore/1"

// Header has the fields of savefile.Header, which documents them.
type Header struct {
	Schema      ecs.Value
	Tags        map[string]ecs.Tick
	LastID      int64
	Partial     bool
	FirstEvents []ecs.Event
}

// Record is one line of a recording, or its header.
type Record struct {
	ecs.Line
	Header *Header
	// At is the line of the input on which the record starts.
	At int64
}

// Options are those of savefile.ReadOptions that apply to JSON.
type Options struct {
	Times        *spelling.Times
	NullAsMarker bool
	TickOffset   int64
	MaxBytes     int64
	Notice       func(string)
}

// Decoder reads records.
type Decoder struct {
	scanner
	opts Options
	// nullNames lists the components that frames gave as null, of which nullsNoticed have been named in a notice.
	nullNames    []string
	nullsNoticed int
	// inArray is set between the brackets of an array of lines, and firstInArray before its first.
	inArray, firstInArray bool
	// events and entities are the sizes of the last delta and frame, a guess at the next.
	events, entities int
}

// NewDecoder returns a Decoder that reads in. The caller closes it.
func NewDecoder(in *bufio.Reader, opts Options) *Decoder {
	d := &Decoder{scanner: scanner{limits: defaultLimits, in: in, input: in, line: 1}, opts: opts}
	if opts.MaxBytes > 0 && opts.MaxBytes <= d.maxLine {
		d.longLine = d.maxLine // The input's own limit comes first, so a server needs no temporary file.
	}
	return d
}

// Reset makes the Decoder read text instead of its input.
func (d *Decoder) Reset(text string) {
	d.scanner, d.inArray = scanner{limits: d.limits, text: text, ended: true, line: 1}, false
}

// Next returns the next record, or io.EOF. A fault in the text is a [*source.Error].
func (d *Decoder) Next() (Record, error) {
	if err := d.seekObject(); err != nil {
		return Record{}, d.locate(err, 0)
	}
	record := Record{At: d.lineNumber()}
	d.startLine()
	d.pos++
	d.depth, d.unmeasured = 1, true
	// A record that is not pretty-printed is meant to be one line, whichever line shows its fault.
	var oneLine int64
	if c, _ := d.peekPast(isPadding); c != '\n' && c != '\r' {
		oneLine = record.At
	}
	err := d.record(&record)
	if err == nil {
		err = d.checkLength(d.pos)
	}
	if err == nil && !d.inArray {
		err = d.endOfLine()
	}
	if err != nil {
		return Record{}, d.locate(err, oneLine)
	}
	if names := d.nullNames[d.nullsNoticed:]; len(names) > 0 {
		d.nullsNoticed = len(d.nullNames)
		d.opts.Notice(fmt.Sprintf("at tick %d, null components are read as absent: %s (--null-as-marker keeps each as {})",
			record.Tick, source.QuoteAll(names, ", ")))
	}
	return record, nil
}

// Document returns the next top-level value, whatever it is, and its line; or io.EOF.
func (d *Decoder) Document() (ecs.Value, int64, error) {
	if _, err := d.peekTop(); err != nil {
		return "", 0, d.locate(err, 0)
	}
	at := d.lineNumber()
	d.unmeasured = true
	// The levels around a value in foreign JSON are unknown, so they get as many again.
	value, err := d.limitedValue(d.maxLine, jsontext.Options{NonFinite: true, ExtraDepth: ecs.MaxDepth})
	if err != nil {
		return "", 0, d.locate(err, 0)
	}
	return ecs.Value(value), at, nil
}

func isPadding(c byte) bool { return c == ' ' || c == '\t' }

// peekTop moves to the next top-level value, past the marks that joined files and DOS leave.
func (d *Decoder) peekTop() (byte, error) {
	d.startLine()
	c, err := d.peekPast(func(c byte) bool { return strings.IndexByte(" \t\r\n\x1a"+charset.BOM, c) >= 0 })
	d.startLine()
	return c, err
}

// seekObject moves to the brace that opens the next record.
func (d *Decoder) seekObject() error {
	for {
		if d.inArray {
			d.startLine()
			more, err := d.more(']', d.firstInArray)
			if err != nil {
				return err
			}
			d.inArray, d.firstInArray = more, false
			if !more {
				continue
			}
		} else if c, err := d.peekTop(); err != nil {
			return err
		} else if c == '[' {
			d.pos++
			d.inArray, d.firstInArray = true, true
			continue
		}
		if d.text[d.pos] != '{' {
			return d.unexpected(nil, `an object with a "tick"`)
		}
		return nil
	}
}

// endOfLine refuses a record with stray text after it, such as a brace that shows it closed too early.
func (d *Decoder) endOfLine() error {
	// A failure to read on is the next record's.
	if c, err := d.peekPast(isPadding); err == nil && strings.IndexByte("\n\r{\x1a\xef", c) < 0 {
		return d.unexpected(nil, "the end of the line")
	}
	return nil
}

// locate gives an error its line: oneLine if that is not 0, else the current one.
func (d *Decoder) locate(err error, oneLine int64) error {
	line := d.lineNumber()
	var damage *source.Error
	switch {
	case err == io.EOF: //nolint:errorlint // Only the bare error is the clean end.
		return err
	case errors.As(d.failure, &damage):
		return &source.Error{Line: line, Err: damage.Err}
	case d.failure != nil:
		return d.failure
	case oneLine == 0 || oneLine == line:
		return &source.Error{Line: line, Err: err}
	case d.pos == len(d.text) && d.ended:
		return &source.Error{Line: oneLine, Err: err}
	}
	return &source.Error{Line: oneLine, Err: fmt.Errorf("%w (on line %d, since line %d does not close its object)", err, line, oneLine)}
}
