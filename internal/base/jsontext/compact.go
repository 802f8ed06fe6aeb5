// Package jsontext works on JSON as text, so that key order and the digits of
// numbers survive. [Compact] is the gate for untrusted input; every other
// function expects text that has passed it.
package jsontext

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxDepth is how deeply arrays and objects may nest inside one value.
const MaxDepth = 512

// Options widen what [Compact] accepts.
type Options struct {
	// NonFinite reads the bare words NaN, Infinity and -Infinity as those
	// strings, and nan, -nan, inf and -inf as the same.
	NonFinite bool
	// ExtraDepth allows for levels that wrap the values of interest.
	ExtraDepth int
}

// SyntaxError says where and why text is not acceptable JSON.
type SyntaxError struct {
	Offset int // in bytes, from the start of the text
	Reason string
	// Truncated is set when the text ended inside the value, so more input might mend it.
	Truncated bool
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("%s at byte %d", e.Reason, e.Offset) }

// Compact checks the JSON value at the front of src and returns it without
// whitespace, along with the number of bytes that it took up. A value that is
// compact already is returned as a substring of src. Invalid UTF-8, lone
// surrogates and repeated keys are refused. An error is a [*SyntaxError].
func Compact(src string, opts Options) (value string, n int, err error) {
	start := SkipSpace(src, 0)
	c := compactor{src: src, copied: start, opts: opts}
	end, failure := c.value(start, 0)
	if failure != nil {
		return "", 0, failure
	}
	if c.out == nil {
		return src[start:end], end, nil
	}
	return string(append(c.out, src[c.copied:end]...)), end, nil
}

// SkipSpace returns the index of the first byte of src, from i on, that is not JSON whitespace.
func SkipSpace(src string, i int) int {
	for i < len(src) && isSpace(src[i]) {
		i++
	}
	return i
}

func isSpace(b byte) bool { return b <= ' ' && (b == ' ' || b == '\n' || b == '\r' || b == '\t') }
func isDigit(b byte) bool { return b-'0' <= 9 }

// compactor copies lazily: out stays nil until a byte has to be left out or added.
type compactor struct {
	src    string
	out    []byte
	copied int // src[:copied] is accounted for in out
	opts   Options
}

func (c *compactor) replace(from, to int, with string) {
	c.out = append(append(c.out, c.src[c.copied:from]...), with...)
	c.copied = to
}

// next drops the whitespace at i and returns the byte after it, or 0 at the end.
func (c *compactor) next(i int) (int, byte) {
	if i < len(c.src) && c.src[i] > ' ' {
		return i, c.src[i]
	}
	j := SkipSpace(c.src, i)
	if j > i {
		c.replace(i, j, "")
	}
	if j == len(c.src) {
		return j, 0
	}
	return j, c.src[j]
}

func (c *compactor) unexpected(i int, want string) *SyntaxError {
	if i >= len(c.src) {
		return &SyntaxError{Offset: len(c.src), Reason: "the text ends where " + want + " was expected", Truncated: true}
	}
	r, size := utf8.DecodeRuneInString(c.src[i:])
	if r == utf8.RuneError && size == 1 {
		return &SyntaxError{Offset: i, Reason: "invalid UTF-8", Truncated: !utf8.FullRuneInString(c.src[i:])}
	}
	return &SyntaxError{Offset: i, Reason: fmt.Sprintf("expected %s, found %q", want, r)}
}

func (c *compactor) value(i, depth int) (int, *SyntaxError) {
	i, b := c.next(i)
	switch b {
	case '"':
		return c.text(i)
	case '{', '[':
		if depth >= MaxDepth+c.opts.ExtraDepth {
			return 0, &SyntaxError{Offset: i, Reason: fmt.Sprintf("nesting deeper than %d levels", MaxDepth)}
		}
		if b == '{' {
			return c.object(i+1, depth+1)
		}
		return c.array(i+1, depth+1)
	case 't':
		return c.word(i, "true")
	case 'f':
		return c.word(i, "false")
	case 'n':
		if !strings.HasPrefix(c.src[i:], "na") {
			return c.word(i, "null")
		}
		return c.nonFinite(i)
	case 'N', 'I', 'i':
		return c.nonFinite(i)
	case '-':
		if i+1 < len(c.src) && strings.IndexByte("Iin", c.src[i+1]) >= 0 {
			return c.nonFinite(i)
		}
		return c.number(i + 1)
	}
	if isDigit(b) {
		return c.number(i)
	}
	return 0, c.unexpected(i, "a value")
}

func (c *compactor) word(i int, word string) (int, *SyntaxError) {
	for k := range len(word) {
		if i+k == len(c.src) || c.src[i+k] != word[k] {
			return 0, c.unexpected(i+k, word)
		}
	}
	return i + len(word), nil
}

// nonFiniteWords are as Python's json module writes them, and as C, Lua and Rust print them.
var nonFiniteWords = [...]struct{ start, word, value string }{
	{"N", "NaN", `"NaN"`},
	{"n", "nan", `"NaN"`},
	{"-n", "-nan", `"NaN"`},
	{"I", "Infinity", `"Infinity"`},
	{"i", "inf", `"Infinity"`},
	{"-I", "-Infinity", `"-Infinity"`},
	{"-i", "-inf", `"-Infinity"`},
}

func (c *compactor) nonFinite(i int) (int, *SyntaxError) {
	for _, w := range &nonFiniteWords {
		if c.opts.NonFinite && strings.HasPrefix(c.src[i:], w.start) {
			end, err := c.word(i, w.word)
			if err == nil {
				c.replace(i, end, w.value)
			}
			return end, err
		}
	}
	return 0, c.unexpected(i, "a value")
}

func (c *compactor) digits(i int) (int, *SyntaxError) {
	start := i
	for i < len(c.src) && isDigit(c.src[i]) {
		i++
	}
	if i == start {
		return 0, c.unexpected(i, "a digit")
	}
	return i, nil
}

func (c *compactor) number(start int) (int, *SyntaxError) {
	i, err := c.digits(start)
	if err != nil {
		return 0, err
	}
	if c.src[start] == '0' && i > start+1 {
		return 0, &SyntaxError{Offset: start, Reason: "a number with a leading zero"}
	}
	if i < len(c.src) && c.src[i] == '.' {
		if i, err = c.digits(i + 1); err != nil {
			return 0, err
		}
	}
	if i < len(c.src) && c.src[i]|0x20 == 'e' {
		i++
		if i < len(c.src) && (c.src[i] == '+' || c.src[i] == '-') {
			i++
		}
		return c.digits(i)
	}
	return i, nil
}

func (c *compactor) text(i int) (int, *SyntaxError) {
	src := c.src
	for i++; i < len(src); {
		switch b := src[i]; {
		case b == '"':
			return i + 1, nil
		case b == '\\':
			var err *SyntaxError
			if i, err = c.escape(i); err != nil {
				return 0, err
			}
		case b < ' ':
			return 0, &SyntaxError{Offset: i, Reason: fmt.Sprintf("a raw %q inside a string", b)}
		case b < utf8.RuneSelf:
			i++
		default:
			_, size := utf8.DecodeRuneInString(src[i:])
			if size == 1 {
				return 0, c.unexpected(i, "text")
			}
			i += size
		}
	}
	return 0, c.unexpected(i, "a closing quote")
}

func (c *compactor) escape(i int) (int, *SyntaxError) {
	if i+1 < len(c.src) && strings.IndexByte(`"\/bfnrt`, c.src[i+1]) >= 0 {
		return i + 2, nil
	}
	if i+1 == len(c.src) || c.src[i+1] != 'u' {
		return 0, c.unexpected(i+1, "an escape")
	}
	first, n := hex4(c.src[i+2:])
	if n < 4 {
		return 0, c.unexpected(i+2+n, "a hexadecimal digit")
	}
	if !utf16.IsSurrogate(first) {
		return i + 6, nil
	}
	rest := c.src[i+6:]
	if tail, ok := strings.CutPrefix(rest, `\u`); ok {
		if second, n := hex4(tail); n == 4 && utf16.DecodeRune(first, second) != utf8.RuneError {
			return i + 12, nil
		}
	}
	return 0, &SyntaxError{
		Offset: i, Reason: "the lone surrogate " + c.src[i:i+6],
		Truncated: len(rest) < 6 && !strings.Contains(rest, `"`),
	}
}

func (c *compactor) array(i, depth int) (int, *SyntaxError) {
	i, b := c.next(i)
	if b == ']' {
		return i + 1, nil
	}
	for {
		end, err := c.value(i, depth)
		if err != nil {
			return 0, err
		}
		switch i, b = c.next(end); b {
		case ']':
			return i + 1, nil
		case ',':
			i++
		default:
			return 0, c.unexpected(i, "',' or ']'")
		}
	}
}

func (c *compactor) object(i, depth int) (int, *SyntaxError) {
	i, b := c.next(i)
	if b == '}' {
		return i + 1, nil
	}
	var keys keySet
	for {
		if b != '"' {
			return 0, c.unexpected(i, "a key in double quotes")
		}
		end, err := c.text(i)
		if err != nil {
			return 0, err
		}
		if key := Unquote(c.src[i:end]); !keys.add(key) {
			return 0, &SyntaxError{Offset: i, Reason: fmt.Sprintf("the repeated key %.100q", key)}
		}
		if i, b = c.next(end); b != ':' {
			return 0, c.unexpected(i, "':'")
		}
		if end, err = c.value(i+1, depth); err != nil {
			return 0, err
		}
		switch i, b = c.next(end); b {
		case '}':
			return i + 1, nil
		case ',':
			i, b = c.next(i + 1)
		default:
			return 0, c.unexpected(i, "',' or '}'")
		}
	}
}

// keySet allocates nothing for the small objects that most values are.
type keySet struct {
	few  [12]string
	n    int
	many map[string]struct{}
}

// add reports whether key is new.
func (s *keySet) add(key string) bool {
	if slices.Contains(s.few[:s.n], key) {
		return false
	}
	if s.n < len(s.few) {
		s.few[s.n] = key
		s.n++
		return true
	}
	if s.many == nil {
		s.many = make(map[string]struct{})
	}
	before := len(s.many)
	s.many[key] = struct{}{}
	return len(s.many) > before
}
