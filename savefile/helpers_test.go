package savefile_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile"
)

// reread reads a recording and spells it again, a line a tick, as far as it gets.
func reread(t testing.TB, in io.Reader, opts savefile.ReadOptions) (string, error) {
	t.Helper()
	reader, err := savefile.NewReader(t.Context(), in, opts)
	if err != nil {
		return "", err
	}
	defer reader.Close()
	var out []byte
	for line, err := range reader.Lines() {
		if err != nil {
			return string(out), err
		}
		out = append(savefile.AppendLine(out, line), '\n')
	}
	return string(out), nil
}

func mustReread(t testing.TB, text string, opts savefile.ReadOptions) string {
	t.Helper()
	got, err := reread(t, strings.NewReader(text), opts)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

// wantFault checks that err blames the input, at a line, in the given words.
func wantFault(t testing.TB, err error, line int64, words ...string) {
	t.Helper()
	var located *savefile.Error
	if !errors.As(err, &located) || !errors.Is(err, ecs.ErrInvalid) {
		t.Fatalf("got %v, want an input error", err)
	}
	if located.Line != line {
		t.Errorf("got line %d, want %d: %v", located.Line, line, err)
	}
	wantWords(t, err.Error(), words...)
}

func wantWords(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q does not say %q", text, word)
		}
	}
}

func wantText(t testing.TB, got, want string) {
	t.Helper()
	if strings.TrimSpace(got) != strings.TrimSpace(want) {
		t.Errorf("got:\n%.2000s\nwant:\n%.2000s", got, want)
	}
}

// endless repeats its text for ever, and counts what was read.
type endless struct {
	text string
	read int
}

func repeating(text string) *endless { return &endless{text: strings.Repeat(text, 4096)} }

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}
