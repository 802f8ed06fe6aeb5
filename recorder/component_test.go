package recorder_test

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

// sorted hands a map over in a fixed order.
func sorted[K recorder.Key, T any](values map[K]T) iter.Seq2[K, T] {
	return func(yield func(K, T) bool) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if !yield(key, values[key]) {
				return
			}
		}
	}
}

type playerID uint64

func (id playerID) String() string { return "a name for people" }

func TestSetRemoveAndResume(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	positions := must(recorder.Track[playerID, point](rec, "P"))
	sky := must(recorder.TrackResource[string](rec, "P"))
	check(t, positions.Set(10, point{1, 2}), positions.Set(9, point{}), positions.SetBy(math.MaxUint64, point{}, "ann"), sky.Set("sun"))
	check(t, rec.SetInputs(map[string]string{"ann": "join"}), rec.SetMeta(60))
	commit(t, rec)
	check(t, positions.Set(10, point{1, 2}), positions.Remove(404), positions.RemoveBy(math.MaxUint64, "bob"), sky.SetBy("rain", "zeus"))
	check(t, rec.Commit(t.Context(), 5))
	wantError(t, rec.Commit(t.Context(), 5), eventstore.ErrConflict, "tick 5", "NextTick")
	check(t, positions.Set(11, point{})) // never committed

	rec = restart(t, store, rec, recorder.Config{})
	wantHistory(t, store,
		`0: 10.P={"x":1,"y":2} 9.P={"x":0,"y":0} 18446744073709551615.P={"x":0,"y":0}@ann .P="sun"`,
		`5: 18446744073709551615.P=@bob .P="rain"@zeus`)
	if c := commitsOf(t, store, arena); c[0].Inputs != `{"ann":"join"}` || c[0].Meta != `60` || c[1].Inputs != "" || c[1].Meta != "" {
		t.Errorf("inputs and meta are %+v", c)
	}
	var resumed []string
	for id, p := range must(recorder.Track[playerID, point](rec, "P")).All() {
		resumed = append(resumed, fmt.Sprint(uint64(id), p))
	}
	weather, _ := must(recorder.TrackResource[string](rec, "P")).Get()
	if got := fmt.Sprint(resumed, " ", weather, " ", rec.NextTick()); got != "[9 {0 0} 10 {1 2}] rain 6" {
		t.Errorf("resumed with %s", got)
	}
}

func TestSyncFindsWhatChangedOrVanishedInItsComponentOnly(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0, `a.Gold=1`, `a.Mod={}`, `b.Gold=2`, `c.Gold=3`))
	gold := must(recorder.Track[string, int](rec, "Gold"))
	var asked []string
	check(t, gold.SyncBy(sorted(map[string]int{"b": 2, "c": 4, "d": 0}), func(id string) string {
		asked = append(asked, id)
		return map[string]string{"a": "thief", "c": "ann"}[id]
	}))
	commit(t, rec)
	check(t, gold.Set("e", 1), gold.Sync(sorted(map[string]int{})))
	commit(t, rec)
	check(t, rec.Close(t.Context()))
	wantHistory(t, store,
		`0: a.Gold=1 a.Mod={} b.Gold=2 c.Gold=3`,
		`1: c.Gold=4@ann d.Gold=0 a.Gold=@thief`,
		`2: e.Gold=1 e.Gold= b.Gold= c.Gold= d.Gold=`)
	if !slices.Equal(asked, []string{"c", "d", "a"}) {
		t.Errorf("asked about %v", asked)
	}
}

func TestIDsThatLookAlikeStayApart(t *testing.T) {
	rec := open(t, newStore(t), recorder.Config{})
	keepsApart(t, rec, []int64{0, 1 << 32, 1 << 62, -1, math.MinInt64, 8, 16})
	keepsApart(t, rec, []uint32{0, 1 << 16, 1 << 31})
	keepsApart(t, rec, []int16{0, 256, -256})
	keepsApart(t, rec, []int8{0, 64, -128})
	keepsApart(t, rec, []string{"0", "00", "a-12345678", "b-12345678", "é"})
}

// keepsApart gives each key a value of its own, and takes them away one by one.
func keepsApart[K recorder.Key](t *testing.T, rec *recorder.Recorder, keys []K) {
	t.Helper()
	name := fmt.Sprintf("%T", keys)
	c, want := must(recorder.Track[K, int](rec, name)), map[K]int{}
	for n, key := range keys {
		check(t, c.Set(key, -1), c.Set(key, n))
		want[key] = n
	}
	for _, gone := range keys {
		state := must(rec.State())
		for _, key := range keys {
			n, has := want[key]
			got, ok := c.Get(key)
			if stored := state.Value(fmt.Sprint(key), name); got != n || ok != has || has != (string(stored) == fmt.Sprint(n)) {
				t.Fatalf("%v has %d (%t) and is recorded as %q, want %v", key, got, ok, stored, want)
			}
		}
		delete(want, gone)
		check(t, c.Sync(sorted(want)))
	}
}

func TestADespawnedIDStartsAfresh(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0, `1.Gold=1`, `1.Mod={}`, `1.Name="old"`))
	gold := must(recorder.Track[int, int](rec, "Gold"))
	names := must(recorder.Track[string, string](rec, "Name"))
	check(t, recorder.DespawnBy(rec, 1, "ann"), gold.Set(1, 1))
	if name, ok := names.Get("1"); ok {
		t.Errorf("the new entity is called %s", name)
	}
	check(t, rec.CommitSync(t.Context(), 1))
	wantHistory(t, store, `0: 1.Gold=1 1.Mod={} 1.Name="old"`, `1: 1.Gold=@ann 1.Mod=@ann 1.Name=@ann 1.Gold=1`)
}

func TestEditsInPlaceAreSeenAndCorruptNothing(t *testing.T) {
	type bag struct {
		Items  []string       `json:"i"`
		Counts map[string]int `json:"c"`
	}
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	bags := must(recorder.Track[int, bag](rec, "Bag"))
	sums := must(recorder.Track[int, *big.Int](rec, "Sum"))
	extras := must(recorder.Track[int, map[string]any](rec, "Any"))
	b, sum, list := bag{[]string{"a"}, map[string]int{"k": 0}}, big.NewInt(1), []int{1}
	for _, edit := range []func(){
		func() { b.Items[0], list[0] = "b", 2 },
		func() { b.Counts["k"]++; sum.Lsh(sum, 70) },
		func() { got, _ := bags.Get(1); got.Items[0], got.Counts["k"] = "oops", 9 },
		func() { b = bag{} },
		func() {},
	} {
		check(t, bags.Set(1, b), sums.Set(1, sum), extras.Set(1, map[string]any{"l": list}))
		edit() // before the tick is even committed
		commit(t, rec)
	}
	check(t, rec.Close(t.Context()))
	wantHistory(t, store,
		`0: 1.Bag={"i":["a"],"c":{"k":0}} 1.Sum=1 1.Any={"l":[1]}`,
		`1: 1.Bag={"i":["b"],"c":{"k":0}} 1.Any={"l":[2]}`,
		`2: 1.Bag={"i":["b"],"c":{"k":1}} 1.Sum=1180591620717411303424`,
		`3:`,
		`4: 1.Bag={"i":[],"c":{}}`)
}

func TestEveryFloatSurvives(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	want := []float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), math.SmallestNonzeroFloat64}
	for range 2 {
		floats := must(recorder.Track[int, struct{ V float64 }](rec, "F"))
		for id, got := range floats.All() {
			if fmt.Sprint(got.V) != fmt.Sprint(want[id]) {
				t.Errorf("%v came back as %v", want[id], got.V)
			}
		}
		for range 2 {
			for id, f := range want {
				check(t, floats.Set(id, struct{ V float64 }{f}))
			}
			commit(t, rec)
		}
		rec = restart(t, store, rec, recorder.Config{})
	}
	wantHistory(t, store, `0: 0.F={"V":"NaN"} 1.F={"V":"Infinity"} 2.F={"V":"-Infinity"} 3.F={"V":-0} 4.F={"V":5e-324}`, `1:`, `2:`, `3:`)
}

// mood is stored by name, and has none past "glad".
type mood struct{ level int }

var errNoSuchMood = errors.New("no such mood")

func (m *mood) MarshalJSON() ([]byte, error) {
	if m.level > 2 {
		return nil, errNoSuchMood
	}
	return []byte([]string{`null`, `"sad"`, ` "glad" `}[m.level]), nil
}

func TestABadValueFailsItsOwnCall(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	moods := must(recorder.Track[int, mood](rec, "Mood"))
	names := must(recorder.Track[string, string](rec, "Name"))
	targets := must(recorder.Track[int, *point](rec, "Target"))
	counts := must(recorder.Track[int, map[string]int](rec, "Counts"))

	check(t, moods.Set(1, mood{1}), names.Set("1", "bad\xffbyte"))
	wantError(t, moods.Set(1, mood{0}), ecs.ErrInvalid, "null", `"Mood"`, `"1"`)
	wantError(t, moods.Sync(sorted(map[int]mood{1: {3}, 2: {3}, 3: {2}})), errNoSuchMood, `entity "1"`)
	wantError(t, targets.Set(1, nil), ecs.ErrInvalid, "null")
	wantError(t, counts.Set(1, map[string]int{"\xfe": 1, "\xff": 2}), ecs.ErrInvalid, `"Counts"`)
	wantError(t, names.Set("", "nobody"), ecs.ErrInvalid, "empty")
	wantError(t, names.Set("\xff", "nobody"), ecs.ErrInvalid, "UTF-8")
	wantError(t, names.SetBy("1", "x", "\xff"), ecs.ErrInvalid, "actor", "UTF-8")
	wantError(t, names.RemoveBy("1", "\xff"), ecs.ErrInvalid, "actor")
	wantError(t, names.Set("1", strings.Repeat("x", ecs.MaxValueBytes)), ecs.ErrInvalid, "limit")
	wantError(t, recorder.Despawn(rec, ""), ecs.ErrInvalid, "empty")
	wantError(t, rec.SetInputs(func() {}), ecs.ErrInvalid, "inputs")

	check(t, rec.CommitSync(t.Context(), 0))
	wantHistory(t, store, "0: 1.Mood=\"sad\" 1.Name=\"bad\ufffdbyte\" 3.Mood=\"glad\"")
}

func second[T any](_ T, err error) error { return err }

func TestTrackRefusesWhatWouldLoseData(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0, `1.P={"x":1,"y":2,"z":3}`, `007.Agent={}`, `300.Small={}`))
	wantError(t, second(recorder.Track[int, struct{ x, y int }](rec, "Q")), ecs.ErrInvalid, "no exported fields")
	wantError(t, second(recorder.Track[int, struct{ C chan int }](rec, "Q")), ecs.ErrInvalid, ".C is a chan")
	wantError(t, second(recorder.Track[int, point](rec, "P")), ecs.ErrUnknownField, `entity "1"`, `"z"`, "step")
	wantError(t, second(recorder.Track[int, struct{}](rec, "Agent")), ecs.ErrInvalid, `"007"`, "no int")
	wantError(t, second(recorder.Track[uint8, struct{}](rec, "Small")), ecs.ErrInvalid, `"300"`, "no uint8")
	wantError(t, second(recorder.Track[int, int](rec, "")), ecs.ErrInvalid, "empty")
	wantError(t, second(recorder.TrackWith[int, int](rec, "Q", recorder.Every(0))), ecs.ErrInvalid, "Every")

	points := must(recorder.Track[int, point](rec, "Q"))
	wantError(t, second(recorder.Track[int, point](rec, "Q")), ecs.ErrInvalid, "already")
	wantError(t, second(rec.Write(t.Context(), delta(1, `1.Q={"x":1}`, `2.Q={"w":1}`))), ecs.ErrUnknownField)
	write(t, rec, delta(1, `3.Q={"x":3}`))
	if got := maps.Collect(points.All()); !maps.Equal(got, map[int]point{3: {X: 3}}) {
		t.Errorf("after the lines, the handle holds %v", got)
	}
}

// It is not parallel, since allocations are counted across the process.
func TestUnchangedValuesAllocateNothing(t *testing.T) {
	type unit struct {
		Alive bool
		Name  string
		Path  []point
	}
	rec := open(t, connect(t, pgtest.New(t)), recorder.Config{})
	units := must(recorder.Track[int, unit](rec, "Unit"))
	world := make([]unit, 1000)
	for i := range world {
		world[i] = unit{true, "orc", []point{{i, i}}}
	}
	check(t, units.Sync(slices.All(world)))
	if n := testing.AllocsPerRun(100, func() { check(t, units.Set(7, world[7])) }); n != 0 {
		t.Errorf("Set allocates %v times", n)
	}
	values := slices.All(world)
	if n := testing.AllocsPerRun(100, func() { check(t, units.Sync(values)) }); n != 0 {
		t.Errorf("handing over %d values allocates %v times", len(world), n)
	}
}

func TestCaptureModes(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	never := must(recorder.TrackWith[int, int](rec, "Never", recorder.Never()))
	once := must(recorder.TrackWith[int, int](rec, "Once", recorder.Once()))
	every := must(recorder.TrackWith[int, int](rec, "Every", recorder.Every(4)))
	clock := must(recorder.TrackResourceWith[int](rec, "Clock", recorder.Every(100)))
	for _, tick := range []int{0, 1, 2, 3, 5, 6, 7, 8, 9} {
		values := map[int]int{1: tick}
		if tick == 1 || tick == 2 {
			values[2] = tick
		}
		check(t, never.Sync(sorted(values)), once.Sync(sorted(values)), clock.Set(tick))
		check(t, every.SyncBy(sorted(values), func(int) string { return fmt.Sprint("t", tick) }))
		check(t, rec.Commit(t.Context(), ecs.Tick(tick)))
	}
	check(t, every.Set(1, 1000), rec.Close(t.Context()))
	wantHistory(t, store,
		`0: 1.Once=0 .Clock=0 1.Every=0@t0`,
		`1: 2.Once=1 2.Every=1@t1`,
		`2:`,
		`3: 2.Once= 2.Every=@t3`,
		`5: 1.Every=5@t5`,
		`6:`,
		`7:`,
		`8: 1.Every=8@t8`,
		`9:`,
		`10: .Clock=9 1.Every=9@t9`)
}
