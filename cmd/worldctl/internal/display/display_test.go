package display

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
)

const hostile = "a\x1b[2J\x7f\u009b\u202e\u2028\r\n\x00é世"

func printed(t *testing.T, colour bool, write func(*Printer)) string {
	t.Helper()
	var b strings.Builder
	p := NewPrinter(&b)
	p.colour = colour
	write(p)
	if err := p.Flush(); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestEscape(t *testing.T) {
	t.Parallel()
	if got, want := Escape(hostile+"\x9b"), `a\u001b[2J\u007f\u009b\u202e\u2028\r\n\u0000é世\x9b`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNothingIsPrintedRaw(t *testing.T) {
	t.Parallel()
	got := printed(t, false, func(p *Printer) {
		p.Linef("%s %s %s %v %s", hostile, Red.Of(hostile), ecs.Value(hostile), errors.New(hostile), ecs.AtTag(hostile))
		table := p.Table(Column{Title: hostile})
		table.Add(hostile)
		table.Flush()
		p.Changes("", []ecs.Change{{Entity: hostile, Component: hostile, Before: `{"\u001b":1}`, After: "{\"\\u001b\":\"\u009b\"}"}})
	})
	if strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && isControl(r) }) {
		t.Errorf("a control character in %q", got)
	}
}

func TestJSONWriterKeepsTheMeaningHoweverTheTextIsCut(t *testing.T) {
	t.Parallel()
	text := "\"a\x7f\u009b\u202e\u2028é世😀\""
	for size := 1; size <= len(text); size++ {
		var b strings.Builder
		w := JSONWriter(&b)
		for rest := text; rest != ""; rest = rest[min(size, len(rest)):] {
			if _, err := w.Write([]byte(rest[:min(size, len(rest))])); err != nil {
				t.Fatal(err)
			}
		}
		var got string
		if err := json.Unmarshal([]byte(b.String()), &got); err != nil || `"`+got+`"` != text || strings.ContainsFunc(b.String(), isControl) {
			t.Errorf("in pieces of %d: wrote %q (%v)", size, b.String(), err)
		}
	}
}

func TestTableAlignsWideCharacters(t *testing.T) {
	t.Parallel()
	got := printed(t, false, func(p *Printer) {
		table := p.Table(Column{Title: "NAME"}, Column{Title: "N", Right: true}, Column{Title: "NOTE"})
		table.Add("世界世", "7", "")
		table.Add("a", "120", "x")
		table.Flush()
	})
	if want := "NAME      N  NOTE\n世界世    7\na       120  x\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestChangesGoFieldByField(t *testing.T) {
	t.Parallel()
	changes := []ecs.Change{
		{Component: "Weather", Before: `"sun"`, After: `"rain"`},
		{Entity: "1", Component: "Bag", Before: `{"items":["a","b","c"],"old":null,"same":1.0}`, After: `{"same":1,"items":["b","c"],"a b":{"c":1}}`},
		{Entity: "1", Component: "Id", Before: `18446744073709551614`, After: `18446744073709551615`},
		{Entity: "2", Component: "Tree", Before: `{}`},
	}
	want := `(world)
  ~ Weather: "sun" → "rain"
1
  - Bag.items[0]: "a"
  - Bag.old: null
  + Bag["a b"]: {"c":1}
  ~ Id: 18446744073709551614 → 18446744073709551615
2
  - Tree: {}
`
	if got := printed(t, false, func(p *Printer) { p.Changes("", changes) }); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if got := printed(t, true, func(p *Printer) { p.Changes("", changes) }); !strings.Contains(got, "\x1b[31m- Tree: {}\x1b[0m") {
		t.Errorf("the removal is not red in %q", got)
	}
}

func TestFormats(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{
		{Number(999), "999"},
		{Number(-123456), "-123,456"},
		{Number(1234567), "1,234,567"},
		{Count(1, "tick"), "1 tick"},
		{Count(0, "tick"), "0 ticks"},
		{Count(2000, "entity"), "2,000 entities"},
		{Bytes(999), "999 B"},
		{Bytes(1_250_000), "1.2 MB"},
		{Bytes(1 << 62), "4.6 EB"},
		{Word("a-b/世"), "a-b/世"},
		{Word("it's $x"), `'it'\''s $x'`},
		{Word("a b"), `"a b"`},
		{Word(""), `""`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}
