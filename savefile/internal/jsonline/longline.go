package jsonline

import (
	"bufio"
	"fmt"
	"io"

	"github.com/worldstore/worldstore/savefile/internal/source"
)

// limits are the sizes, in bytes, at which a line is treated differently.
type limits struct {
	// longLine is where parsing pauses until the line's end has been found. A
	// parsed line takes several times its text, so one that is parsed as far as
	// maxLine would take gigabytes only to be refused.
	longLine int64
	// maxLine limits one line of a recording, and one input of a jq program.
	maxLine int64
}

// A line is long only after an oversized value at its start has been refused, which is quicker.
var defaultLimits = limits{longLine: 40 << 20, maxLine: 512 << 20}

func (s *scanner) startLine() { s.lineStart, s.depth, s.unmeasured = s.offset+int64(s.pos), 0, false }

// lengthAt returns the length of the current line up to an index into the window.
func (s *scanner) lengthAt(end int) int64 { return s.offset + int64(end) - s.lineStart }

func (s *scanner) checkLength(end int) error {
	if s.lengthAt(end) > s.maxLine {
		return fmt.Errorf("the line is longer than the limit of %d MiB", s.maxLine>>20)
	}
	return nil
}

// measureLine copies the rest of a long line to a temporary file, from which
// parsing goes on, unless the line turns out to be past the limit.
func (s *scanner) measureLine() error {
	s.unmeasured = false
	rest := extent{depth: s.depth}
	if rest.scan(s.text[s.pos:]) {
		return nil
	}
	s.Close() // The previous long line has been read.
	if s.spool, s.failure = source.NewTempFile(); s.failure != nil {
		return s.failure
	}
	var size int
	for whole := false; !whole; {
		if err := s.checkLength(len(s.text) + size); err != nil {
			return err
		}
		if _, err := s.input.Peek(1); err != nil {
			break // The input repeats its error when parsing gets there.
		}
		chunk, _ := s.input.Peek(s.input.Buffered())
		if _, err := s.spool.Write(chunk); err != nil {
			s.failure = source.TempFileError(err)
			return s.failure
		}
		rest.scanned = 0
		whole, size = rest.scan(string(chunk)), size+len(chunk)
		_, _ = s.input.Discard(len(chunk)) // They are buffered.
	}
	s.in = bufio.NewReaderSize(io.MultiReader(io.NewSectionReader(s.spool, 0, int64(size)), s.input), s.input.Size())
	return nil
}

// Close releases the temporary file of a long line.
func (s *scanner) Close() {
	if s.spool != nil {
		s.spool.Release()
		s.spool = nil
	}
}
