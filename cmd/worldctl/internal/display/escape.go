// Package display writes for people at a terminal: tables, colour, differences
// and progress. Text from a world is untrusted, and none of it leaves this
// package with its control characters raw.
package display

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// isControl reports whether a terminal would act on r instead of showing it.
// That includes the marks that reorder the text around them.
func isControl(r rune) bool {
	return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' || unicode.Is(unicode.Bidi_Control, r)
}

// Escape returns s as one line, with control characters and invalid UTF-8
// spelled out.
func Escape(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, isControl) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == '\n':
			b.WriteString(`\n`)
		case r == '\r':
			b.WriteString(`\r`)
		case r == '\t':
			b.WriteString(`\t`)
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case isControl(r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// EscapeLines is [Escape] for a message of several lines. Lines after the first
// are indented, so that none can pass for a message of its own.
func EscapeLines(s string) string {
	lines := strings.Split(strings.TrimRight(s, "\n"), "\n")
	for i, line := range lines {
		lines[i] = Escape(strings.TrimPrefix(line, "\t"))
	}
	return strings.Join(lines, "\n  ")
}

// JSONWriter passes JSON text on to w, turning the control characters that JSON
// allows raw in a string into \u escapes. The meaning of the text is unchanged.
func JSONWriter(w io.Writer) io.Writer { return &jsonWriter{w: w} }

type jsonWriter struct {
	w       io.Writer
	partial []byte // the start of a character that the last Write cut in two
}

func (j *jsonWriter) Write(p []byte) (int, error) {
	text := p
	if len(j.partial) > 0 {
		text, j.partial = append(j.partial, p...), nil
	}
	start := 0
	for i := 0; i < len(text); {
		if text[i] < 0x7f {
			i++
			continue
		}
		if !utf8.FullRune(text[i:]) {
			j.partial, text = append(j.partial, text[i:]...), text[:i]
			break
		}
		r, size := utf8.DecodeRune(text[i:])
		if isControl(r) {
			if _, err := fmt.Fprintf(j.w, `%s\u%04x`, text[start:i], r); err != nil {
				return 0, err
			}
			start = i + size
		}
		i += size
	}
	if _, err := j.w.Write(text[start:]); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Word returns s as one word for a POSIX shell, for commands that are suggested
// to the user.
func Word(s string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@=+,", r)
	}
	if s != "" && !strings.ContainsFunc(s, special) {
		return s
	}
	if !strings.ContainsAny(s, "\"$`\\!") && Escape(s) == s {
		return `"` + s + `"`
	}
	return "'" + strings.ReplaceAll(Escape(s), "'", `'\''`) + "'"
}
