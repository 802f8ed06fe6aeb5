package jsonline

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/savefile/internal/spelling"
)

// pieces gives its text in reads of random sizes, so that tokens are cut anywhere.
type pieces struct {
	text   string
	random *rand.Rand
}

func (p *pieces) Read(b []byte) (int, error) {
	if p.text == "" {
		return 0, io.EOF
	}
	n := copy(b, p.text[:1+p.random.IntN(1+len(p.text)/8)])
	p.text = p.text[n:]
	return n, nil
}

func newTestDecoder(t *testing.T, in io.Reader, l limits) *Decoder {
	d := NewDecoder(bufio.NewReader(in), Options{Times: &spelling.Times{}, Notice: func(string) {}})
	d.limits = l
	t.Cleanup(d.Close)
	return d
}

// facts is what a recording says: each value, under its tick and place.
type facts map[string]string

func (f facts) add(value ecs.Value, place ...any) {
	if value != "" && value != "null" {
		f[fmt.Sprintf("%#v", place)] = string(value)
	}
}

func scanned(d *Decoder) (facts, error) {
	got := facts{}
	for {
		r, err := d.Next()
		if errors.Is(err, io.EOF) {
			return got, nil
		} else if err != nil {
			return nil, err
		}
		got.add(r.Meta, r.Tick)
		for i, e := range r.Events {
			got.add(e.Data, r.Tick, i, e.Entity, e.Component, e.Actor)
		}
		if r.Frame != nil {
			for id, components := range r.Frame.All() {
				for _, c := range components {
					got.add(c.Value, r.Tick, id, c.Name)
				}
			}
		}
	}
}

// unmarshalled is the plain twin of the scanner: a JSON library, given each line whole.
func unmarshalled(lines []string) (facts, error) {
	want := facts{}
	compact := func(v jsontext.Value) ecs.Value {
		_ = v.Compact() // It was checked, or is absent.
		return ecs.Value(v)
	}
	for _, text := range lines {
		var line struct {
			Tick     ecs.Tick                             `json:"tick"`
			Meta     jsontext.Value                       `json:"meta"`
			Entities map[string]map[string]jsontext.Value `json:"entities"`
			Events   []struct {
				Entity    string         `json:"entity"`
				Component string         `json:"component"`
				Data      jsontext.Value `json:"data"`
				Actor     string         `json:"actor"`
			} `json:"events"`
		}
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			return nil, err
		}
		want.add(compact(line.Meta), line.Tick)
		for i, e := range line.Events {
			want.add(compact(e.Data), line.Tick, i, e.Entity, e.Component, e.Actor)
		}
		for id, components := range line.Entities {
			for name, value := range components {
				want.add(compact(value), line.Tick, id, name)
			}
		}
	}
	return want, nil
}

// nonFinite matches the words that the scanner takes and JSON does not.
var nonFinite = regexp.MustCompile(`NaN|nan|Infinity|inf`)

func FuzzScannerAgreesWithAPlainParser(f *testing.F) {
	for i, value := range []string{
		`["10:30 hello","bye"]`, `"]}\"[{"`, `"\\"`, `"\\\"}"`, `{"}":"{","1,2":[ "]" , 3 ]}`, `-12.50e+3`, `1234567890`, `null`,
		`"é\ud83d\ude00"`, "{\r\n \"a\" : [ ] }", `"\ud800"`, `"open`, `[1,]`, `{"a":1,"a":2}`, `01`, `["]"`, "\"\xff\"",
	} {
		f.Add(`7"]}`, value, uint64(i))
		f.Add(`a\`, value, uint64(16*i))
	}
	f.Fuzz(func(t *testing.T, name, value string, seed uint64) {
		quoted, err := json.Marshal(name)
		if err != nil || ecs.CheckName(name) != nil || strings.Count(value, "[")+strings.Count(value, "{") >= ecs.MaxDepth {
			t.Skip()
		}
		valid := jsontext.Value(value).IsValid()
		if seed%16 == 0 { // long enough to be followed by an extent, not parsed after each read
			value = `["` + strings.Repeat(`]\"}1,`, longValue/5) + `",` + value + `]`
		}
		fill := strings.NewReplacer("NAME", string(quoted), "VALUE", value).Replace
		lines := []string{
			fill(`{"tick":1,"entities":{NAME:{NAME:VALUE}},"meta":VALUE}`),
			fill("{\n \"events\" : [ { \"entity\":NAME,\"component\":NAME , \"data\" : VALUE , \"actor\":NAME } ],\n \"tick\" : 20\n}"),
		}
		want, wantErr := unmarshalled(lines)
		if !valid && (wantErr == nil || nonFinite.MatchString(value)) {
			t.Skip() // The fragment reshapes its line, or holds a word that only the scanner knows.
		}
		random := rand.New(rand.NewPCG(seed, 0))
		in := &pieces{strings.Join(lines, "\n"), random}
		got, err := scanned(newTestDecoder(t, in, limits{longLine: random.Int64N(int64(len(in.text))), maxLine: 1 << 30}))
		if diff := cmp.Diff(want, got); diff != "" || (err == nil) != (wantErr == nil) {
			t.Fatalf("the scanner says %v, and the plain parser %v:\n%.2000s", err, wantErr, diff)
		}
	})
}

// Not parallel, since it counts the whole program's allocations.
func TestALineIsRefusedBeforeItIsParsed(t *testing.T) {
	small := limits{longLine: 64 << 10, maxLine: 8 << 20}
	for start, member := range map[string]string{
		`{"tick":1,"entities":{`:       `"%d":{"A":"]}"},`,
		`[{"tick":1,"entities":{"1":{`: `"%d":1,`,
		`{"tick":1,"events":[`:         `{"entity":%d,"despawn":true},`,
		`{"foreign":[`:                 `[%d],`,
	} {
		text := []byte(start)
		for i := 0; len(text) < 9<<20; i++ {
			text = fmt.Appendf(text, member, i)
		}
		d := newTestDecoder(t, strings.NewReader(string(text)), small)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		var err error
		if strings.Contains(start, "foreign") {
			_, _, err = d.Document()
		} else {
			_, err = d.Next()
		}
		runtime.ReadMemStats(&after)
		if !errors.Is(err, ecs.ErrInvalid) || !strings.Contains(err.Error(), "limit of 8 MiB") {
			t.Errorf("%s: got %v", start, err)
		}
		// Each piece of the text is copied once, and dropped.
		if used := int64(after.TotalAlloc - before.TotalAlloc); used > small.maxLine*3/2 {
			t.Errorf("%s: allocated %d bytes", start, used)
		}
	}
}
