package table

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile/internal/spelling"
)

// The table spans several read windows and many sorted runs.
func TestShuffledRowsSpillAndComeBackInOrder(t *testing.T) {
	t.Parallel()
	const ticks, entities = 300, 200
	note := func(tick, id int) string { return fmt.Sprintf("seen, \"%d\"\r\nat %d", id, tick) }
	var text bytes.Buffer
	w := csv.NewWriter(&text)
	_ = w.Write([]string{"id", "note", "tick"})
	for _, n := range rand.New(rand.NewPCG(3, 4)).Perm(ticks * entities) {
		_ = w.Write([]string{strconv.Itoa(n / ticks), note(n%ticks, n/ticks), strconv.Itoa(n % ticks)})
	}
	w.Flush()
	opts := Options{Times: &spelling.Times{}, SortBytes: 16 << 10}

	table, err := Read(t.Context(), bytes.NewReader(text.Bytes()), opts)
	if err != nil {
		t.Fatal(err)
	}
	defer table.Close()
	tick := 0
	err = table.Each(t.Context(), func(line ecs.Line, _ int64) bool {
		if line.Tick != ecs.Tick(tick) || line.Frame.Len() != entities {
			t.Fatalf("line %d is tick %d with %d entities", tick, line.Tick, line.Frame.Len())
		}
		for id := range entities {
			if got, want := line.Frame.Value(strconv.Itoa(id), "note"), strconv.Quote(note(tick, id)); string(got) != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
		tick++
		return true
	})
	if err != nil || tick != ticks {
		t.Fatalf("%d ticks, then %v", tick, err)
	}

	text.WriteString("5,again,5\n")
	_, err = Read(t.Context(), &text, opts)
	if want := fmt.Sprintf("and line %d", 2*ticks*entities+2); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error that says %q", err, want)
	}
}

func FuzzSplitUndoesQuoting(f *testing.F) {
	f.Add("a", "b,\"c\"\r\n", " ")
	f.Fuzz(func(t *testing.T, a, b, c string) {
		want := []string{a, b, c}
		for _, delimiter := range []byte(",;\t ") {
			var quoted []string
			for _, cell := range want {
				quoted = append(quoted, `"`+strings.ReplaceAll(cell, `"`, `""`)+`"`)
			}
			record := strings.Join(quoted, string(delimiter)) + "\r\n"
			if got, n, open := split(nil, record+"next", delimiter); !slices.Equal(got, want) || n != len(record) || open {
				t.Errorf("%q: got %q, length %d, open %v", record, got, n, open)
			}
		}
	})
}
