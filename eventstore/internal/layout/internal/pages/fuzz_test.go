package pages

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
)

// FuzzPagesOfFormat1 holds both kinds of page to plain slices and maps, and
// their text to a reading by strings.Split, which is how SQL takes it apart.
func FuzzPagesOfFormat1(f *testing.F) {
	for seed, text := range []string{`10:30 "hello" [1,2]`, `}{\"]0`, "a\x00b\x1d\x1e\x1f", "é50000", strings.Repeat(`7"[`, 3000)} {
		f.Add(uint64(seed), text)
	}
	f.Fuzz(func(t *testing.T, seed uint64, text string) {
		commits := commitsFrom(seed, text[:min(len(text), 10_000)])
		checkEventPages(t, commits)
		checkStatePages(t, commits)
	})
}

func commitsFrom(seed uint64, text string) []ecs.Commit {
	random := rand.New(rand.NewPCG(seed, 1))
	piece := func() string { return strings.ToValidUTF8(text[random.IntN(len(text)+1):], "") }
	name := func() string {
		if s := piece(); random.IntN(2) == 0 && ecs.CheckName(s) == nil {
			return s
		}
		return strconv.Itoa(random.IntN(12))
	}
	commits := make([]ecs.Commit, 1+random.IntN(12))
	tick := ecs.Tick(random.Int64N(1 << 40))
	for i := range commits {
		commits[i].Tick = tick
		tick += []ecs.Tick{1, 16, 95, 49_999, 50_000, 1 << 40}[random.IntN(6)]
		for range 1 + random.IntN(12) {
			quoted, _ := json.Marshal(piece()) // a string always encodes
			values := []string{"", string(quoted), `{"a":[` + string(quoted) + `,-1.50e3]}`, "7"}
			commits[i].Events = append(commits[i].Events, ecs.Event{
				Entity: []string{"", name(), name()}[random.IntN(3)], Component: name(),
				Data: ecs.Value(values[random.IntN(4)]), Actor: []string{"", name()}[random.IntN(2)],
			})
		}
	}
	return commits
}

func checkEventPages(t *testing.T, commits []ecs.Commit) {
	var want, decoded, split []Placed
	for _, c := range commits {
		for seq, e := range c.Events {
			want = append(want, Placed{e, int64(c.Tick), seq})
		}
	}
	slices.SortStableFunc(want, func(a, b Placed) int { return strings.Compare(toStored.Replace(a.Entity), toStored.Replace(b.Entity)) })

	number := func(s string) int64 {
		if runes := []rune(s); len(runes) == 1 {
			return int64(runes[0] - 32)
		}
		n, _ := strconv.ParseInt(s, 10, 64) // a bad number shows as a difference
		return n
	}
	segment, packed := Segment{int64(commits[0].Tick), int64(commits[len(commits)-1].Tick)}, PackEvents(commits)
	for _, page := range packed {
		page.Read(segment, Choice{From: segment.From, To: segment.To}, func(e *Placed) {
			if id := Escape(e.Entity); id < page.From || page.Until != "" && id >= page.Until {
				t.Fatalf("entity %q is outside the bounds %q of its page", id, page.Bounds)
			}
			decoded = append(decoded, *e)
		})
		for _, block := range strings.Split(page.Body, "\x1d")[1:] {
			events := strings.Split(block, "\x1e")
			for _, event := range events[1:] {
				f := strings.Split(event, "\x1f")
				e := ecs.Event{Entity: fromStored.Replace(events[0]), Actor: fromStored.Replace(f[0]), Component: fromStored.Replace(f[1]), Data: ecs.Value(f[2])}
				split = append(split, Placed{e, segment.From + number(f[3]), int(number(f[4]))})
			}
		}
	}
	if err := Cover(packed, Ranges{}); err != nil || !slices.Equal(decoded, want) || !slices.Equal(split, want) {
		t.Fatalf("cover: %v\ndecoded %.80v\nsplit   %.80v\nwant    %.80v", err, decoded, split, want)
	}
}

func checkStatePages(t *testing.T, commits []ecs.Commit) {
	type values = map[[2]string]ecs.Value
	flatten := func(state *ecs.State) values {
		flat := values{}
		for id, components := range state.All() {
			for _, c := range components {
				flat[[2]string{id, c.Name}] = c.Value
			}
		}
		return flat
	}
	snapshot := map[string][]StatePage{}
	want, ids := values{}, map[string]bool{}
	for _, c := range commits {
		var changes Changes
		for _, e := range c.Events {
			changes.Set(e.Entity, e.Component, e.Data)
			want[[2]string{e.Entity, e.Component}], ids[Escape(e.Entity)] = e.Data, true
		}
		maps.DeleteFunc(want, func(_ [2]string, v ecs.Value) bool { return v == "" })

		parts := mergeInto(snapshot, &changes)
		filled, picked, split := new(ecs.State), new(ecs.State), values{}
		Fill(filled, parts, nil)
		Pick(picked, parts, slices.Sorted(maps.Keys(ids)))
		for _, page := range slices.Concat(parts...) {
			packed := PackValues(page)
			if data, err := new(ColumnReader).UnpackValues(page.Entities, packed.Shapes, packed.Slots[0], packed.Bits); err != nil || data != page.Data {
				t.Fatalf("%.80q is unpacked as %.80q, with error %v", page.Data, data, err)
			}
			data := strings.Split(page.Data, "\x1f")
			for i, id := range strings.Split(page.Entities, "\x1f") {
				split[[2]string{fromStored.Replace(id), fromStored.Replace(page.Component)}] = ecs.Value(data[i])
			}
		}
		for how, got := range map[string]values{"filled": flatten(filled), "picked": flatten(picked), "split": split} {
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("at tick %d, %s %.80q; want %.80q", c.Tick, how, got, want)
			}
		}
	}
}

// mergeInto applies changes to the pages of each component, and returns those that have any, in order.
func mergeInto(snapshot map[string][]StatePage, changes *Changes) (parts [][]StatePage) {
	for component, list := range changes.Latest() {
		snapshot[component] = Merge(component, snapshot[component], list, nil)
		Divide(snapshot[component])
	}
	for _, component := range slices.Sorted(maps.Keys(snapshot)) {
		if len(snapshot[component]) > 0 {
			parts = append(parts, snapshot[component])
		}
	}
	return parts
}
