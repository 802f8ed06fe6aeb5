package savefile_test

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/savefile"
)

// noticing returns opts with its notices collected in the builder, one a line.
func noticing(opts savefile.ReadOptions) (savefile.ReadOptions, *strings.Builder) {
	var notices strings.Builder
	opts.Notice = func(message string) { notices.WriteString(message + "\n") }
	return opts, &notices
}

func TestNullComponents(t *testing.T) {
	t.Parallel()
	const frame = `{"tick":0,"entities":{"1":{"Player":null,"HP":3},"2":{"Wall":null},"3":null}}` + "\n"
	const removal = `{"tick":1,"events":[{"entity":"2","component":"Wall","data":null}]}`
	for _, program := range []string{"", "."} {
		opts, notices := noticing(savefile.ReadOptions{JQ: program})
		wantWords(t, mustReread(t, frame+frame, opts), `"entities":{"1":{"HP":3}}`)
		wantText(t, notices.String(), `at tick 0, null components are read as absent: "Player", "Wall" (--null-as-marker keeps each as {})`)

		opts, notices = noticing(savefile.ReadOptions{JQ: program, NullAsMarker: true})
		wantText(t, mustReread(t, frame+removal, opts),
			`{"tick":0,"entities":{"1":{"HP":3,"Player":{}},"2":{"Wall":{}}},"resources":{}}`+"\n"+removal)
		wantText(t, notices.String(), "")
	}
}

func TestTableWithNoHeader(t *testing.T) {
	t.Parallel()
	const rows = "1,2,10.5\n2,2,11.5\n"
	opts := savefile.ReadOptions{CSV: savefile.CSVOptions{Columns: []string{"frame", " id", "x"}}}
	want := mustReread(t, "frame,id,x\n"+rows, savefile.ReadOptions{})
	forms := resaved(t, rows)
	forms["spaces"], forms["tabs"] = strings.ReplaceAll(rows, ",", "  "), strings.ReplaceAll(rows, ",", "\t")
	forms["decimal commas"] = strings.NewReplacer(",", ";", ".", ",").Replace(rows)
	for name, text := range forms {
		t.Run(name, func(t *testing.T) {
			wantText(t, mustReread(t, text, opts), want)
			_, err := reread(t, strings.NewReader(text), savefile.ReadOptions{})
			if err == nil || !strings.Contains(err.Error(), "--columns") || strings.Contains(err.Error(), "--tick-column") {
				t.Errorf("with no names: %v", err)
			}
		})
	}
	opts, notices := noticing(opts)
	wantText(t, mustReread(t, "a,b,c\n"+rows, opts), want)
	wantWords(t, notices.String(), "skipped line 1")
	_, err := reread(t, strings.NewReader("1,2,3,4\n"+rows), opts)
	wantFault(t, err, 1, "--columns names 3 columns")
	_, err = reread(t, strings.NewReader(rows+"3,2,1,0\n"), opts)
	wantFault(t, err, 3, "4 cells, but --columns has 3")

	opts, notices = noticing(savefile.ReadOptions{CSV: savefile.CSVOptions{TickColumn: "1", EntityColumn: "2"}})
	mustReread(t, rows, opts)
	wantWords(t, notices.String(), "line 1 is read as the header", "--columns")
}

func TestTickOffset(t *testing.T) {
	t.Parallel()
	const want = `{"tick":0,"entities":{"a":{"x":1}},"resources":{}}` + "\n" + `{"tick":124,"entities":{"a":{"x":2}},"resources":{}}`
	for text, rate := range map[string]float64{
		"frame,id,x\n1,a,2\n-123,a,1\n":                                             0,
		"frame,id,x\n0.1,a,2\n-12.34,a,1\n":                                         10,
		"\n\n" + strings.NewReplacer(`:0,`, `:-123,`, `:124,`, `:1,`).Replace(want): 0,
	} {
		opts := savefile.ReadOptions{TickOffset: 122, CSV: savefile.CSVOptions{TickRate: rate}}
		_, err := reread(t, strings.NewReader(text), opts)
		wantFault(t, err, 3, "with the offset 122 is negative", "--tick-offset")
		opts.TickOffset = 123
		wantText(t, mustReread(t, text, opts), want)
	}
	_, err := reread(t, strings.NewReader(`{"tick":9223372036854775807}`), savefile.ReadOptions{TickOffset: 1})
	wantFault(t, err, 1, "out of range")
}

func TestJSONColumn(t *testing.T) {
	t.Parallel()
	const table = "tick,id,pos\n0,a,\"[1.50, nan]\"\n0,b,null\n0,c,\"{\"\"k\"\": \"\"a, b\"\"}\"\n"
	opts := savefile.ReadOptions{CSV: savefile.CSVOptions{JSON: []string{"Pos"}}}
	wantText(t, mustReread(t, table, opts), `{"tick":0,"entities":{"a":{"pos":[1.50,"NaN"]},"c":{"pos":{"k":"a, b"}}},"resources":{}}`)
	for _, cell := range []string{"(1)", "[1] 2"} {
		_, err := reread(t, strings.NewReader(table+"0,d,"+cell+"\n"), opts)
		wantFault(t, err, 5, `column "pos"`, "not JSON")
	}
	_, err := reread(t, strings.NewReader(table), savefile.ReadOptions{CSV: savefile.CSVOptions{JSON: []string{"id"}}})
	wantFault(t, err, 1, "--json-column")

	opts, notices := noticing(savefile.ReadOptions{})
	wantWords(t, mustReread(t, table, opts), `"pos":"[1.50, nan]"`)
	wantWords(t, notices.String(), "--json-column")
}

func TestAFrameNamesItsActors(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	const text = `{"tick":0,"entities":{"a":{"N":1},"b":{"N":1},"c":{"N":1}}}
{"tick":1,"actors":{"a":"ann","b":"bob","":"gm"},"entities":{"a":{"N":2},"c":{"N":2}},"resources":{"R":1}}`
	mustImport(t, store, "w", text)
	want := []ecs.Event{
		{Component: "R", Data: "1", Actor: "gm"},
		{Entity: "a", Component: "N", Data: "2", Actor: "ann"},
		{Entity: "b", Component: "N", Actor: "bob"},
		{Entity: "c", Component: "N", Data: "2"},
	}
	if diff := cmp.Diff(want, commitsOf(t, store, "w")[1].Events); diff != "" {
		t.Error(diff)
	}
	wantResult(t, mustImport(t, store, "w", text), 1, 0, 2)
	wantResult(t, mustImport(t, store, "w", strings.Replace(text, `"R":1`, `"R":1.0`, 1)), 1, 0, 2)
	if _, err := importText(t, store, "w", strings.Replace(text, "bob", "mal", 1), savefile.ImportOptions{}); !errors.Is(err, eventstore.ErrConflict) {
		t.Errorf("a resend with another actor gave %v", err)
	}
}

func TestImportWarnsOfImplausibleTimes(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	for middle, want := range map[string]string{
		"2020-01-05T10:01:00Z": "",
		"2020-01-05T09:59:00Z": "",
		"2925-01-05T10:01:00Z": "tick 1 is dated 2925-01-05T10:01:00Z, which is in the future",
		"1970-01-01T00:00:05Z": "tick 1 is dated 1970-01-01T00:00:05Z, which is implausibly long ago",
		"2021-01-05T10:01:00Z": "tick 2 is dated 2020-01-05T10:02:00Z, which is earlier than a tick before it",
	} {
		opts, notices := noticing(savefile.ReadOptions{})
		text := `{"tick":0,"time":"2020-01-05T10:00:00Z"} {"tick":1,"time":"` + middle + `"} {"tick":2,"time":"2020-01-05T10:02:00Z"}`
		must(importText(t, store, "at "+middle, text, savefile.ImportOptions{ReadOptions: opts}))(t)
		if got := notices.String(); !strings.Contains(got, want) || strings.Count(got, "\n") != min(len(want), 1) {
			t.Errorf("%s: the notices are %q", middle, got)
		}
	}
}

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic("broken reader") }

func TestAPanicOfTheInputIsTheImportsError(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	var opts savefile.ImportOptions
	opts.Recorder.Logger = slog.New(slog.NewTextHandler(&log, nil))
	got, err := savefile.Import(t.Context(), newStore(t), "w", io.MultiReader(strings.NewReader(`{"tick":0}`+"\n"), panickingReader{}), opts)
	if err == nil || !strings.Contains(err.Error(), "broken reader") || got.Ticks != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
	wantWords(t, log.String(), "panickingReader")
}
