package jsonline

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/savefile/internal/source"
)

// minWindow spares input that comes in small pieces a new window for each.
const minWindow = 4 << 10

// longValue is the size past which an unfinished value is no longer parsed
// again after every read, which would take quadratic time.
const longValue = 64 << 10

// scanner reads JSON a token or a value at a time, and never waits for more
// input than that needs. What it returns are substrings of its window, which is
// only ever appended to or replaced.
type scanner struct {
	limits
	// in is what is read next: input, or first the spool of a long line.
	in, input *bufio.Reader
	spool     *source.TempFile

	window strings.Builder
	text   string
	pos    int
	ended  bool
	// failure is the reader's own error, which is passed on unworded.
	failure error

	// offset is where text starts in the input.
	offset int64
	// lineStart is where the current recording line began.
	lineStart int64
	// depth counts the objects and arrays of that line that are open at pos.
	depth int
	// unmeasured is set inside a line until it is known to end within the limit.
	unmeasured bool

	// line is the number of the line that holds text[counted].
	line    int64
	counted int
	afterCR bool
}

// lineNumber returns the line of the current position.
func (s *scanner) lineNumber() int64 {
	if passed := s.text[s.counted:s.pos]; passed != "" {
		s.line += source.CountLines(passed)
		if s.afterCR && passed[0] == '\n' {
			s.line--
		}
		s.counted, s.afterCR = s.pos, passed[len(passed)-1] == '\r'
	}
	return s.line
}

// fill adds what one read gives to the window, or sets ended.
func (s *scanner) fill() error {
	if err := s.checkLength(len(s.text)); err != nil {
		return err
	}
	if s.unmeasured && s.lengthAt(len(s.text)) > s.longLine {
		if err := s.measureLine(); err != nil {
			return err
		}
	}
	if _, err := s.in.Peek(1); errors.Is(err, io.EOF) {
		s.ended = true
		return nil
	} else if err != nil {
		s.failure = err
		return err
	}
	chunk, _ := s.in.Peek(s.in.Buffered())
	if s.window.Cap()-s.window.Len() < len(chunk) {
		s.lineNumber()
		pending := s.text[s.pos:]
		s.offset, s.pos, s.counted = s.offset+int64(s.pos), 0, 0
		s.window.Reset()
		s.window.Grow(max(2*len(pending)+len(chunk), minWindow))
		s.window.WriteString(pending)
	}
	s.window.Write(chunk)
	s.text = s.window.String()
	_, err := s.in.Discard(len(chunk))
	return err
}

// peek skips white space and returns the next byte, or io.EOF.
func (s *scanner) peek() (byte, error) {
	if s.pos < len(s.text) && s.text[s.pos] > ' ' {
		return s.text[s.pos], nil
	}
	return s.peekPast(func(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' })
}

func (s *scanner) peekPast(skip func(byte) bool) (byte, error) {
	for {
		for ; s.pos < len(s.text); s.pos++ {
			if !skip(s.text[s.pos]) {
				return s.text[s.pos], nil
			}
		}
		if s.ended {
			return 0, io.EOF
		}
		if err := s.fill(); err != nil {
			return 0, err
		}
	}
}

// take consumes the next byte, which must be a or b.
func (s *scanner) take(a, b byte, want string) (byte, error) {
	c, err := s.peek()
	if err == nil && (c == a || c == b) {
		s.pos++
		return c, nil
	}
	return 0, s.unexpected(err, want)
}

// unexpected words what stands where want should, given the error of a peek.
func (s *scanner) unexpected(err error, want string) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("the text ends where %s was expected", want)
	}
	if err != nil {
		return err
	}
	rest := s.text[s.pos:min(s.pos+80, len(s.text))]
	if i := strings.IndexAny(rest, "\r\n"); i >= 0 {
		rest = rest[:i]
	}
	var advice string
	switch {
	case strings.HasPrefix(rest, "/"), strings.HasPrefix(rest, "#"):
		advice = "; JSON has no comments"
	case strings.HasPrefix(rest, "`"):
		advice = "; remove the Markdown code fence"
	}
	return fmt.Errorf("expected %s, found %.20q%s", want, rest, advice)
}

// sequence walks an object or array that has been opened, calling item at each member.
func (s *scanner) sequence(closer byte, item func() error) error {
	for first := true; ; first = false {
		if more, err := s.more(closer, first); !more {
			return err
		}
		if err := item(); err != nil {
			return err
		}
	}
}

// more moves to the next member of an object or array, or past its end.
func (s *scanner) more(closer byte, first bool) (bool, error) {
	if !first {
		want := "',' or '}'"
		if closer == ']' {
			want = "',' or ']'"
		}
		if c, err := s.take(',', closer, want); c != ',' {
			s.depth--
			return false, err
		}
	}
	switch c, err := s.peek(); {
	case err != nil:
		return false, s.unexpected(err, "more JSON")
	case c != closer:
		return true, nil
	case !first:
		return false, fmt.Errorf("JSON allows no trailing comma before %q", closer)
	}
	s.pos++
	s.depth--
	return false, nil
}

// key reads the start of an object member, with its colon.
func (s *scanner) key() (string, error) {
	if c, err := s.peek(); c != '"' {
		return "", s.unexpected(err, "a key in double quotes")
	}
	quoted, err := s.value()
	if err != nil {
		return "", err
	}
	_, err = s.take(':', ':', "':'")
	return jsontext.Unquote(quoted), err
}

// plainText reads a string of printable ASCII with no escapes, if one is next and whole.
func (s *scanner) plainText() (string, bool) {
	text := s.text[s.pos:]
	if text == "" || text[0] != '"' {
		return "", false
	}
	for i := 1; i < len(text) && i <= ecs.MaxNameBytes+1; i++ {
		if c := text[i]; c == '"' {
			s.pos += i + 1
			return text[1:i], true
		} else if c-' ' > '~'-' ' || c == '\\' {
			break
		}
	}
	return "", false
}

// value reads one value and returns it compact.
func (s *scanner) value() (string, error) {
	return s.limitedValue(ecs.MaxValueBytes, jsontext.Options{NonFinite: true})
}

func (s *scanner) limitedValue(limit int64, opts jsontext.Options) (string, error) {
	var seen extent
	for {
		value, n, err := jsontext.Compact(s.text[s.pos:], opts)
		if syntax, ok := errors.AsType[*jsontext.SyntaxError](err); ok && (!syntax.Truncated || s.ended) {
			s.pos += syntax.Offset
			if syntax.Reason == "invalid UTF-8" {
				return "", source.NotUTF8(s.lineNumber())
			}
			return "", errors.New(syntax.Reason)
		}
		if seen.longestString > ecs.MaxValueBytes {
			limit = ecs.MaxValueBytes
		}
		if max(int64(len(value)), seen.size) > limit {
			return "", fmt.Errorf("the value is larger than the limit of %d MiB", limit>>20)
		}
		// A number at the end of the window may go on.
		if err == nil && (s.pos+n < len(s.text) || s.ended || value[len(value)-1]-'0' > 9) {
			s.pos += n
			return value, nil
		}
		for waiting := true; waiting; {
			if err := s.fill(); err != nil {
				return "", err
			}
			pending := s.text[s.pos:]
			waiting = !s.ended && len(pending) > longValue && !seen.scan(pending) &&
				seen.size <= limit && seen.longestString <= ecs.MaxValueBytes
		}
	}
}

// extent follows a long value as it arrives, to tell when it is worth parsing.
type extent struct {
	scanned, depth    int
	inString, escaped bool
	// size leaves out white space between tokens.
	size, stringSize, longestString int64
}

// scan continues over text, which has grown, and reports whether the value is whole or plainly broken.
func (e *extent) scan(text string) bool {
	for e.scanned < len(text) {
		c := text[e.scanned]
		e.scanned++
		if e.inString {
			e.size++
			e.stringSize++
			e.longestString = max(e.longestString, e.stringSize)
			e.inString = e.escaped || c != '"'
			e.escaped = !e.escaped && c == '\\'
			if c < ' ' || !e.inString && e.depth == 0 {
				return true
			}
			continue
		}
		switch c {
		case '"':
			e.inString, e.stringSize = true, 0
		case '{', '[':
			e.depth++
		case '}', ']':
			if e.depth--; e.depth <= 0 {
				return true
			}
		case ',':
			if e.depth == 0 {
				return true
			}
		case ' ', '\t', '\r', '\n':
			continue
		}
		e.size++
	}
	return false
}
