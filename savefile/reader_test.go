package savefile_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile"
)

const recording = `{"tick":0,"entities":{"1":{"Burning":{},"Position":{"y":1.10,"x":-0}},"7":{"ChildOf":"1"}},"resources":{"Weather":"sün"}}
{"tick":1,"time":"2026-01-05T10:00:00.25Z","inputs":{"ann":"fire"},"events":[{"entity":"1","component":"Id","data":18446744073709551615,"actor":"ann"}]}
{"tick":9007199254740993,"version":2,"kind":"merge","meta":[1],"upgraded":true,"events":[{"entity":"1","component":"Burning","data":null},{"entity":"7","despawn":true},{"component":"Weather","data":"\u0000"}]}
`

func encoded(t testing.TB, enc encoding.Encoding, text string) string {
	t.Helper()
	out, err := enc.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

// resaved gives text as other systems and editors would save it.
func resaved(t testing.TB, text string) map[string]string {
	utf16 := encoded(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), text)
	return map[string]string{
		"clean":            text,
		"BOM":              "\ufeff" + text,
		"CRLF":             strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(text, "\n", "\r"),
		"blank lines":      "\n" + strings.ReplaceAll(text, "\n", "\n  \n\n"),
		"no final newline": strings.TrimSpace(text),
		"DOS end mark":     text + "\x1a",
		"UTF-16":           utf16,
		"UTF-16BE":         encoded(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), text),
		"UTF-16 unmarked":  utf16[2:],
		"UTF-32":           encoded(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), text),
		"gzip":             gzipped(text),
		"joined gzip":      gzipped(text[:len(text)/2]) + gzipped("") + gzipped(text[len(text)/2:]),
		"gzip of UTF-16":   gzipped(utf16),
	}
}

func TestRecordingAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	forms := resaved(t, recording)
	forms["array"] = "[\n" + strings.ReplaceAll(strings.TrimSpace(recording), "\n", ",\n") + "\n]\n"
	forms["pretty"] = strings.NewReplacer(`{"`, "{\n  \"", `":`, `" : `, `,"`, " ,\n\t\"", "}", "\r\n}").Replace(recording)
	forms["one line"] = strings.ReplaceAll(recording, "\n", "")
	forms["joined with marks"] = strings.ReplaceAll(recording, `{"tick"`, "\ufeff"+`{"tick"`)
	for name, text := range forms {
		t.Run(name, func(t *testing.T) {
			for _, in := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
				got, err := reread(t, in, savefile.ReadOptions{Name: "match.dat"})
				if err != nil {
					t.Fatal(err)
				}
				wantText(t, got, recording)
			}
		})
	}
	legacy := encoded(t, charmap.Windows1252, recording)
	wantText(t, mustReread(t, legacy, savefile.ReadOptions{Encoding: "windows-1252"}), recording)
	_, err := reread(t, strings.NewReader(legacy), savefile.ReadOptions{})
	wantFault(t, err, 1, "UTF-8", "--encoding")
}

func TestLenientLines(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`{"tick":12.0}`:  `{"tick":12,"events":[]}`,
		`{"tick":"12"}`:  `{"tick":12,"events":[]}`,
		`{"tick":1.2e1}`: `{"tick":12,"events":[]}`,
		`{"tick":1,"time":null,"version":null,"kind":null,"inputs":null,"meta":null,"events":null}`:  `{"tick":1,"events":[]}`,
		`{"tick":1,"time":"2026-01-05 11:00:00+0100","version":"2"}`:                                 `{"tick":1,"time":"2026-01-05T10:00:00Z","version":2,"events":[]}`,
		`{"tick":1,"meta":[inf,-inf,nan,-nan,"inf"]}`:                                                `{"tick":1,"meta":["Infinity","-Infinity","NaN","NaN","inf"],"events":[]}`,
		`{"tick":1,"entities":{},"actors":{"2":7,"":"gm"}}`:                                          `{"tick":1,"actors":{"":"gm","2":"7"},"entities":{},"resources":{}}`,
		`{"tick":1,"entities":[]}`:                                                                   `{"tick":1,"entities":{},"resources":{}}`,
		`{"resources":{"R":1},"entities":{},"tick":1}`:                                               `{"tick":1,"entities":{},"resources":{"R":1}}`,
		`{"tick":1,"entities":{"1":null,"2":{},"3":{"A":null}}}`:                                     `{"tick":1,"entities":{},"resources":{}}`,
		`{"tick":1,"entities":{"\u00e9":{"V":[NaN,-Infinity]}}}`:                                     `{"tick":1,"entities":{"é":{"V":["NaN","-Infinity"]}},"resources":{}}`,
		`{"tick":1,"events":[{"data":1,"component":"A","entity":18446744073709551616,"actor":7.0}]}`: `{"tick":1,"events":[{"entity":"18446744073709551616","component":"A","data":1,"actor":"7"}]}`,
		`{"tick":1,"events":[{"entity":null,"component":"A","data":1,"actor":"","despawn":false}]}`:  `{"tick":1,"events":[{"component":"A","data":1}]}`,
	} {
		wantText(t, mustReread(t, text, savefile.ReadOptions{}), want)
	}
}

func TestBadLines(t *testing.T) {
	t.Parallel()
	const good = `{"tick":0,"events":[]}` + "\n"
	event := func(members string) string { return `{"tick":1,"events":[{` + members + `}]}` }
	for text, words := range map[string]string{
		`{"events":[]}`:                                             `no "tick"`,
		`{"tick":null}`:                                             "tick: null is not a number",
		`{"tick":1.5}`:                                              "1.5 is not a whole number",
		`{"tick":-1}`:                                               "negative",
		`{"tick":9223372036854775808}`:                              "out of range",
		`{"tick":1e999999999}`:                                      "out of range",
		`{"tick":"1,000"}`:                                          "not a number",
		`{"tick":1,"tick":2}`:                                       `"tick" is repeated`,
		`{"tick":1,"evnts":[]}`:                                     `unknown key "evnts"`,
		`{"Tick":1}`:                                                `did you mean "tick"`,
		`{"tick":1,"tags":{}}`:                                      `unknown key "tags"`,
		`{"tick":1,"version":0}`:                                    "versions count from 1",
		`{"tick":1,"kind":"save"}`:                                  `"save" is not one of`,
		`{"tick":1,"time":"noon"}`:                                  `"noon" is not a time`,
		`{"tick":1,"time":"01/02/2026"}`:                            "--date-order",
		`{"tick":1,"entities":{},"events":[]}`:                      "not both",
		`{"tick":1,"entities":null}`:                                `"entities" is null`,
		`{"tick":1,"resources":{"A":1}}`:                            `needs "entities"`,
		`{"tick":1,"entities":[{"id":1}]}`:                          "object of entities by id",
		`{"tick":1,"entities":{"1":5}}`:                             `entity "1": expected an object`,
		`{"tick":1,"entities":{"":{"A":1}}}`:                        "empty",
		`{"tick":1,"entities":{"1":{},"1":{}}}`:                     `"1" is repeated`,
		`{"tick":1,"entities":{"1":{"A":1,"A":2}}}`:                 `"A" is repeated`,
		`{"tick":1,"entities":{"1":{"A":"\ud800"}}}`:                `entity "1": component "A": the lone surrogate`,
		`{"tick":-123}`:                                             "--tick-offset",
		`{"tick":1,"actors":{"1":"a"}}`:                             `"actors" belongs to a frame`,
		`{"tick":1,"entities":{},"actors":{"1":[]}}`:                `actors: [] is not a string`,
		`{"tick":1,}`:                                               "trailing comma",
		`{"tick":1}}`:                                               "the end of the line",
		`{"tick":1,"events":[`:                                      "line 2 does not close",
		`{"tick":1,"meta":"cut`:                                     "inside a string",
		`// note`:                                                   "no comments",
		`7`:                                                         "expected an object",
		`{"format":"worldstore/1"}`:                                 "only be the first line",
		event(`"entity":"1","component":"A"`):                       `event 1: the event has no "data"`,
		event(`"entity":"1","data":1`):                              `neither a "component"`,
		event(`"despawn":true`):                                     `needs an "entity"`,
		event(`"entity":1.5,"despawn":true`):                        "neither a string nor a whole number",
		event(`"entity":"","component":"A","data":1`):               "empty",
		event(`"entity":"1","component":"A","despawn":true`):        "takes no",
		event(`"entity":"1","component":"A","value":1`):             `unknown key "value"`,
		event(`"component":"A","data":1,"data":2`):                  `"data" is repeated`,
		event(`"component":"A","data":{"x":1,"x":2}`):               `repeated key "x"`,
		event(`"component":"` + strings.Repeat("n", 1025) + `"`):    "1024",
		event(`"component":"A","data":` + strings.Repeat("[", 513)): "deeper than 512",
	} {
		t.Run(words, func(t *testing.T) {
			for _, newline := range []string{"\n", "\r\n", "\r"} {
				input := strings.ReplaceAll(good+text+"\n"+good, "\n", newline)
				got, err := reread(t, iotest.OneByteReader(strings.NewReader(input)), savefile.ReadOptions{Name: "a.jsonl"})
				wantText(t, got, good)
				wantFault(t, err, 2, "a.jsonl: line 2: ", words)
			}
		})
	}
}

func TestBadFiles(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		text  string
		line  int64
		words string
	}{
		{"", 0, "empty"},
		{" \n", 0, "empty"},
		{"[]", 0, "empty"},
		{`{"format":"worldstore/1"}`, 0, "no ticks"},
		{`{"format":"worldstore/2"}`, 1, `"worldstore/2" is not "worldstore/1"`},
		{"PK\x03\x04....", 0, "save the sheet as CSV"},
		{"\xff\xfe{\x00\"\x00\x00\xd8\"\x00", 1, "lone surrogate"},
		{"\xff\xfe{\x00\"\x00a", 1, "ends inside a character"},
		{"Match log\n" + recording, 1, "line 2 looks like a recording"},
		{`{"format":"worldstore/1","tags":{"head":1}}` + recording, 1, `"head" cannot be a tag`},
		{`{"tick":1,"events":[` + strings.Repeat(`{"entity":1,"despawn":true},`, 70_000) + `{}]}`, 1, "event 70001:"},
		{"hello world\n", 1, "neither JSON nor a table"},
		{"{\n \"tick\": 1,\n \"meta\": {\n  \"a\": tru\n }\n}", 4, "meta"},
		{"[{\"tick\":1},\n{\"tick\":2}", 2, "the text ends"},
		{"```json\n{\"tick\":1}\n```\n", 1, "code fence"},
		{gzipped(recording)[:len(gzipped(recording))-4], 4, "gzip data is cut short"},
	} {
		_, err := reread(t, strings.NewReader(c.text), savefile.ReadOptions{})
		wantFault(t, err, c.line, c.words)
	}
}

func TestFailureToReadIsNotBadInput(t *testing.T) {
	t.Parallel()
	broken := errors.New("disk on fire")
	for _, start := range []string{"", `{"tick":1,"meta":[1`, gzipped(recording)[:60], "tick,id,hp\n1,1,1\n"} {
		_, err := reread(t, io.MultiReader(strings.NewReader(start), iotest.ErrReader(broken)), savefile.ReadOptions{})
		if !errors.Is(err, broken) || errors.Is(err, ecs.ErrInvalid) {
			t.Errorf("after %q: got %v", start, err)
		}
	}
}

func TestVersionsCarryForward(t *testing.T) {
	t.Parallel()
	got := mustReread(t, `{"tick":1} {"tick":2,"version":3} {"tick":3,"entities":{}}`, savefile.ReadOptions{DataVersion: 2})
	wantText(t, got, `{"tick":1,"version":2,"events":[]}
{"tick":2,"version":3,"events":[]}
{"tick":3,"version":3,"entities":{},"resources":{}}`)
}

func TestLinesArriveThroughASlowPipe(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		compression savefile.Compression
		jq          string
	}{"plain": {}, "gzip": {compression: savefile.Gzip}, "zstd": {compression: savefile.Zstd}, "jq": {jq: "."}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in, out := io.Pipe()
			received := make(chan struct{})
			// Each line is sent only once the last was received, so a reader that looks ahead hangs.
			go func() {
				w := savefile.NewWriter(out, c.compression)
				for tick := range ecs.Tick(3) {
					meta := ecs.Value(`"` + strings.Repeat("m", int(tick)*200_000) + `"`)
					_ = w.Write(ecs.Line{Commit: ecs.Commit{Tick: tick, Meta: meta}})
					_ = w.Flush()
					<-received
				}
			}()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			defer out.Close()
			reader, err := savefile.NewReader(ctx, in, savefile.ReadOptions{JQ: c.jq})
			if err != nil {
				t.Fatal(err)
			}
			defer reader.Close()
			var ticks []ecs.Tick
			var last error
			for line, err := range reader.Lines() {
				if last = err; err == nil {
					ticks = append(ticks, line.Tick)
					received <- struct{}{}
				}
				if len(ticks) == 3 {
					go cancel()
				}
			}
			if len(ticks) != 3 || !errors.Is(last, context.Canceled) {
				t.Errorf("got ticks %v, then %v", ticks, last)
			}
		})
	}
}

func TestLimitsAreRefusedEarly(t *testing.T) {
	t.Parallel()
	const event = `{"tick":1,"events":[{"component":"A","data":`
	for _, c := range []struct {
		start, filler, words string
		opts                 savefile.ReadOptions
	}{
		{start: event + `"`, filler: "x", words: "32 MiB"},
		{start: event + `[`, filler: `"abcdefghijklmnopqrstuvwxyz",`, words: "32 MiB"},
		{start: event, filler: "[", words: "512 levels"},
		{start: `{"a":"`, filler: "x", words: "32 MiB", opts: savefile.ReadOptions{JQ: "."}},
		{start: event, filler: " ", words: "too large", opts: savefile.ReadOptions{MaxBytes: 1 << 20}},
		{start: `{"tick":1,"entities":{"1":{`, filler: `"a":1,`, words: "repeated"},
		{start: "tick,id,", filler: "x", words: "1024"},
	} {
		filler := repeating(c.filler)
		_, err := reread(t, io.MultiReader(strings.NewReader(c.start), filler), c.opts)
		wantFault(t, err, 1, c.words)
		if filler.read > ecs.MaxValueBytes+2<<20 {
			t.Errorf("%s%s...: read %d bytes before refusing", c.start, c.filler, filler.read)
		}
	}
	// 64 GiB of text, of which only the start may be unpacked.
	bomb := io.MultiReader(strings.NewReader(gzipped(event+`"`)), io.LimitReader(&endless{text: gzipped(strings.Repeat("x", 1<<20))}, 64<<20))
	_, err := reread(t, bomb, savefile.ReadOptions{})
	wantFault(t, err, 1, "32 MiB")

	_, err = reread(t, io.MultiReader(strings.NewReader("tick,id,a\n1,1,\""), repeating("x")), savefile.ReadOptions{})
	wantFault(t, err, 2, "not closed")
}

func TestMaxBytesCountsUnpackedText(t *testing.T) {
	t.Parallel()
	opts := savefile.ReadOptions{MaxBytes: int64(len(recording))}
	wantText(t, mustReread(t, gzipped(recording), opts), recording)
	if _, err := reread(t, strings.NewReader(gzipped(recording+" ")), opts); !errors.Is(err, savefile.ErrTooLarge) {
		t.Errorf("got %v, want ErrTooLarge", err)
	}
}

func TestLargeLinesAreFine(t *testing.T) {
	t.Parallel()
	big := `"` + strings.Repeat("x", 16<<20) + `"`
	deep := strings.Repeat("[", ecs.MaxDepth) + strings.Repeat("]", ecs.MaxDepth)
	const entities = 1_000_000
	text := fmt.Appendf(nil, `{"tick":1,"resources":{"Big":%s,"Deep":%s},"entities":{"0":{"A":0}`, big, deep)
	for id := 1; id < entities; id++ {
		text = fmt.Appendf(text, `,"%d":{"A":1}`, id)
	}
	save, _, err := savefile.ReadSave(t.Context(), bytes.NewReader(append(text, "}}"...)), savefile.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if save.Len() != entities || save.Value("", "Big") != ecs.Value(big) || save.Value("", "Deep") != ecs.Value(deep) {
		t.Errorf("the frame came back different, with %d entities", save.Len())
	}
}

func TestLongDeltaKeepsItsOrder(t *testing.T) {
	t.Parallel()
	var line ecs.Line
	for i := range 140_000 {
		line.Events = append(line.Events, ecs.Event{Component: "N", Data: ecs.Value(fmt.Sprint(i))})
	}
	text := string(savefile.AppendLine(nil, line))
	wantText(t, mustReread(t, text, savefile.ReadOptions{}), text)
}

func TestHeaderSurvivesEveryCompression(t *testing.T) {
	t.Parallel()
	want := savefile.Header{
		Schema: `{"versions":[]}`, Tags: map[string]ecs.Tick{`a"b`: 3, "c": 0}, LastID: 99, Partial: true,
		FirstEvents: []ecs.Event{{Entity: "1", Component: "A", Data: "1", Actor: "ann"}},
	}
	for _, name := range []string{"a.jsonl", "a.jsonl.GZ", "a.zst"} {
		var file bytes.Buffer
		w := savefile.NewWriter(&file, savefile.CompressionOf(name))
		if err := errors.Join(w.WriteHeader(want), w.Write(ecs.Line{Frame: ecs.NewState(0)}), w.Close()); err != nil {
			t.Fatal(err)
		}
		if plain := file.Bytes()[0] == '{'; plain != (name == "a.jsonl") {
			t.Errorf("%s starts with %q", name, file.Bytes()[:4])
		}
		for _, program := range []string{"", ".tick += 1"} {
			_, got, err := savefile.ReadSave(t.Context(), bytes.NewReader(file.Bytes()), savefile.ReadOptions{JQ: program})
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("%s: %v\n%s", name, err, diff)
			}
		}
	}
}

func TestSaveIsOneFrame(t *testing.T) {
	t.Parallel()
	_, _, err := savefile.ReadSave(t.Context(), strings.NewReader(recording), savefile.ReadOptions{})
	wantFault(t, err, 2, "one frame")
	_, _, err = savefile.ReadSave(t.Context(), strings.NewReader(`{"tick":1}`), savefile.ReadOptions{})
	wantFault(t, err, 1, "delta")
}

func TestJQ(t *testing.T) {
	t.Parallel()
	const foreign = `{"t":[1,2],"id":18446744073709551615,"v":1.10}` + "\n" + `{"t":[3],"id":"x","v":NaN}`
	const line = `{tick: .t[], events: [{entity: .id, component: "V", data: .v}]}`
	for _, program := range []string{line, "[" + line + "]"} {
		wantText(t, mustReread(t, foreign, savefile.ReadOptions{JQ: program}), `
{"tick":1,"events":[{"entity":"18446744073709551615","component":"V","data":1.10}]}
{"tick":2,"events":[{"entity":"18446744073709551615","component":"V","data":1.10}]}
{"tick":3,"events":[{"entity":"x","component":"V","data":"NaN"}]}`)
	}
	for program, c := range map[string]struct {
		line  int64
		words string
	}{
		`{tick: `:                 {0, "jq"},
		`empty`:                   {0, "gave no lines"},
		`.missing`:                {1, `result 1 of the jq program: expected an object with a "tick", found "null"`},
		`{tick: (.id | -(.)*0)}`:  {2, "jq"},
		`{tick: .t[], frames: 1}`: {1, `unknown key "frames"`},
	} {
		_, err := reread(t, strings.NewReader(foreign), savefile.ReadOptions{JQ: program})
		wantFault(t, err, c.line, c.words)
	}
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		recording, "[" + `{"tick":"1","time":"5 Jan 2026 1:02 PM"}` + "]", gzipped(recording), cleanTable,
		"# id frame x\n1\t2\t3,5\n", "sep=;\ntick;id;a.b\ns;;m\n1;\"a\"\"\r\n\";1.234,5\n", "\xff\xfe{\x00",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := reread(t, strings.NewReader(text), savefile.ReadOptions{MaxBytes: 1 << 20})
		if err != nil && !errors.Is(err, ecs.ErrInvalid) {
			t.Fatalf("not an input error: %v", err)
		}
		if got != "" {
			wantText(t, mustReread(t, got, savefile.ReadOptions{}), got)
		}
		if strings.HasPrefix(text, `{"`) {
			slowly, slowErr := reread(t, iotest.OneByteReader(strings.NewReader(text)), savefile.ReadOptions{})
			if slowly != got || (slowErr == nil) != (err == nil) {
				t.Errorf("at once: %q, %v\na byte at a time: %q, %v", got, err, slowly, slowErr)
			}
		}
	})
}
