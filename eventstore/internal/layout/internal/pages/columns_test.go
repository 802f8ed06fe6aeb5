package pages

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/testing/samples"
)

func packAll(commits []ecs.Commit, quick bool) (Segment, []ColumnPage) {
	var packed []ColumnPage
	PackColumns(commits, quick, func(p *ColumnPage) {
		p.Bits = slices.Clone(p.Bits)
		packed = append(packed, *p)
	})
	return Segment{int64(commits[0].Tick), int64(commits[len(commits)-1].Tick)}, packed
}

// plainChoose is what reading pages should come to.
func plainChoose(commits []ecs.Commit, c Choice) (chosen []Placed) {
	has := func(set map[string]bool, name string) bool { return set == nil || set[name] }
	seen := map[[2]string]bool{}
	for _, commit := range slices.Backward(commits) {
		for seq, e := range slices.Backward(commit.Events) {
			if key := [2]string{e.Entity, e.Component}; int64(commit.Tick) >= c.From && int64(commit.Tick) <= c.To && (!c.Latest || !seen[key]) {
				if seen[key] = true; (c.Entities == nil || c.Entities(e.Entity)) && has(c.Components, e.Component) && has(c.Actors, e.Actor) {
					chosen = append(chosen, Placed{e, int64(commit.Tick), seq})
				}
			}
		}
	}
	slices.Reverse(chosen)
	return chosen
}

// FuzzPagesOfFormat2 holds the pages to a plain list of events.
func FuzzPagesOfFormat2(f *testing.F) {
	for seed, text := range []string{
		`[0,-0,0.0,-0.0,-0.10,1e5,1E-2,999999999999999999,1000000000000000000,-0.000000000000000000000000000001]`,
		`{"a1":"2\"3\\","%s":[4.50,{"5":-6}],"\u0000":1e200000}`, "a\x00b\x01\x1d\x1e\x1f", strings.Repeat(`é7"[`, 300), "", "0.1",
	} {
		for more := range 4 {
			f.Add(uint64(4*seed+more), text)
		}
	}
	f.Fuzz(func(t *testing.T, seed uint64, text string) {
		random := rand.New(rand.NewPCG(seed, 2))
		commits := commitsFrom(seed, text[:min(len(text), 10_000)])
		if seed%4 > 0 {
			commits = samples.Commits(seed, 1+random.IntN(6000))
		}
		anyEvent := func() (ecs.Tick, *ecs.Event) {
			c := commits[random.IntN(len(commits))]
			return c.Tick, &c.Events[random.IntN(len(c.Events))]
		}
		if value, err := ecs.ParseValue([]byte(text)); err == nil {
			for range 20 {
				_, e := anyEvent()
				e.Data = value
			}
		}
		from, a := anyEvent()
		to, b := anyEvent()
		segment, packed := packAll(commits, random.IntN(2) == 0)
		var reader ColumnReader
		for _, choice := range []Choice{
			{To: math.MaxInt64},
			{From: int64(min(from, to)), To: int64(max(from, to)), Latest: true},
			{To: int64(to), Entities: func(id string) bool { return id == a.Entity || id == b.Entity }},
			{From: int64(from), To: math.MaxInt64, Components: map[string]bool{a.Component: true}, Actors: map[string]bool{a.Actor: true}},
		} {
			var got []Placed
			for _, page := range packed {
				if _, err := reader.Read(&page, segment, choice, func(e *Placed) {
					if id := Escape(e.Entity); id < page.FirstEntity || id > page.LastEntity {
						t.Fatalf("entity %q is outside the bounds of its page", id)
					}
					got = append(got, *e)
				}); err != nil {
					t.Fatal(err)
				}
			}
			slices.SortFunc(got, func(x, y Placed) int { return cmp.Or(cmp.Compare(x.Tick, y.Tick), x.Seq-y.Seq) })
			want := plainChoose(commits, choice)
			for i := range max(len(got), len(want)) {
				if i >= min(len(got), len(want)) || got[i] != want[i] {
					t.Fatalf("with %+v, got %.200v; want %.200v", choice, got[i:min(i+1, len(got))], want[i:min(i+1, len(want))])
				}
			}
		}
	})
}

// FuzzDamagedPageOfFormat2 checks that the checksum catches a change, and that the reader does not rely on that.
func FuzzDamagedPageOfFormat2(f *testing.F) {
	for seed := range uint64(64) {
		f.Add(seed, uint16(seed*seed), []byte{byte(37 * seed), editMark, '9'}[:seed%4])
	}
	f.Fuzz(func(t *testing.T, seed uint64, at uint16, patch []byte) {
		segment, packed := packAll(samples.Commits(seed/8, 200), false)
		page := packed[0]
		sum, before := page.Sum(segment), fmt.Sprint(page)
		spoil := func(s string) string { // an empty patch cuts the rest off
			start := int(at) % (len(s) + 1)
			if len(patch) == 0 {
				return s[:start]
			}
			return s[:start] + string(patch) + s[min(len(s), start+len(patch)):]
		}
		if texts := []*string{&page.Components, &page.Actors, &page.Entities, &page.Shapes}; seed%8 < 4 {
			*texts[seed%8] = spoil(*texts[seed%8])
		} else if seed%8 == 4 {
			numbers := [][]int32{page.Runs, page.Slots}[at%2]
			numbers[int(at/2)%len(numbers)] += int32(int16(at)) >> len(patch)
		} else {
			page.Bits = []byte(spoil(string(page.Bits)))
		}
		if changed := fmt.Sprint(page) != before; changed != (page.Sum(segment) != sum) {
			t.Fatalf("the page has changed: %t; its checksum says otherwise", changed)
		}
		_, _ = new(ColumnReader).Read(&page, segment, Choice{To: math.MaxInt64}, func(*Placed) {}) // it may fail, but not panic
		ShapesForSQL(page.Shapes)
	})
}

func TestChangesToALargeValueAreStoredAsEdits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	type item struct {
		Name              string
		Count, Durability int
	}
	items := make([]item, 400)
	commits := make([]ecs.Commit, 10)
	for tick := range commits {
		for i := range items {
			if tick == 0 || i%100 == tick { // far apart
				items[i] = item{fmt.Sprint("sword of ", random.IntN(1000)), random.IntN(50), 100}
			}
		}
		items = slices.Insert(items, random.IntN(len(items)), item{Name: "é"})
		value, _ := json.Marshal(items) // it has only strings and numbers
		commits[tick] = ecs.Commit{Tick: ecs.Tick(tick), Events: []ecs.Event{{Entity: "1", Component: "Bag", Data: ecs.Value(value)}}}
	}
	_, packed := packAll(commits, true)
	size := len(commits[0].Events[0].Data)
	if each := (len(packed[0].Shapes) - size) / (len(commits) - 1); len(packed) != 1 || each > size/50 {
		t.Errorf("five changes to a value of %d bytes took %d, in %d pages", size, each, len(packed))
	}
}

func TestRareComponentsSharePages(t *testing.T) {
	var commit ecs.Commit
	for i := range 3000 {
		commit.Events = append(commit.Events,
			ecs.Event{Entity: fmt.Sprint(i), Component: "C150-common", Data: "1"},
			ecs.Event{Entity: fmt.Sprint(i), Component: fmt.Sprint("C", i%300), Data: "1"})
	}
	_, packed := packAll([]ecs.Commit{commit}, true)
	if len(packed) != 4 || packed[2].Components != "C150-common" || packed[3].Components != "C150-common" {
		t.Errorf("got %d pages; want two for the 300 rare components, and two for the common one", len(packed))
	}
}
