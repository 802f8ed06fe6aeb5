package projection_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/upcast"
)

type names = []string

// selections cover every way that a read is narrowed in the database.
var selections = []ecs.Selection{
	{},
	{Entities: names{"1", "2"}},
	{Entities: names{"3"}, Resources: names{"Weather"}, Only: names{"Position"}},
	{Resources: names{"Weather"}},
	{Only: names{"Mass", "Weather"}},
	{With: names{"Position", "Size"}, Without: names{"Health"}},
	{Where: ".Health.current > 5", Only: names{"Bag"}},
	{Entities: names{"1"}, Descendants: true, Only: names{"Position"}},
	{Entities: names{"1"}, Descendants: true, WithRefs: true, Only: names{"Health"}},
}

// expected upcasts and selects a whole as-written state in memory.
func expected(t *testing.T, written *ecs.State, options projection.Options) *ecs.State {
	if !options.AsWritten {
		written = must(gameSchema.State(t.Context(), written, cmp.Or(options.Version, 3)))
	}
	return must(must(selector.New(options.Selection, gameSchema)).Select(t.Context(), written))
}

func TestLoadEqualsReplayAtEveryTick(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").improvise(1, 40, 12)
	for _, written := range s.states {
		at := ecs.AtTick(written.Tick)
		sameState(t, s.load(at, projection.Options{AsWritten: true}), written)
		for i, sel := range selections {
			options := projection.Options{Selection: sel, AsWritten: (int(written.Tick)+i)%5 == 0}
			if !options.AsWritten && i%2 == 0 {
				options.Version = max(2, written.Version)
			}
			sameState(t, s.load(at, options), expected(t, written, options))
		}
	}
}

func TestSplitComponentNeverComesBack(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").
		add(0, 1, events(`1.Body={"mass":1,"size":1}`, `1.Mod={"id":18446744073709551615}`)).snapshot().
		add(1, 1, events(`1.Body={"mass":2,"size":1}`)).
		add(2, 3, events(`1.Mass=3`, `1.Size=4`)).
		add(3, 3, events(`1.Size`)).
		add(9, 3, nil).write()
	for tick, want := range map[ecs.Tick]string{1: `1.Mass=2 @ 1.Size=1`, 2: `1.Mass=3 @ 1.Size=4`, 5: `1.Mass=3 @`, 9: `1.Mass=3 @`} {
		want = strings.Replace(want, "@", `1.Mod={"id":18446744073709551615}`, 1)
		if got := spell(s.load(ecs.AtTick(tick), projection.Options{})); got != want {
			t.Errorf("tick %d is %s, want %s", tick, got, want)
		}
	}
}

func TestLoadChoosesItsVersion(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").add(5, 1, events(`1.Pos=1`)).add(6, 2, nil).write()
	for want, options := range map[int]projection.Options{
		1: {AsWritten: true},
		2: {}, // the head's, though the stored schema goes further
		3: {Schema: gameSchema},
	} {
		if got := s.load(ecs.First(), options).Version; got != want {
			t.Errorf("%+v gave version %d, want %d", options, got, want)
		}
	}
}

func TestLoadRefuses(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").add(5, 1, events(`1.Pos=1`)).add(6, 3, nil).write()
	failing := must(upcast.New(upcast.Definition{Versions: []upcast.Version{{Number: 2, Steps: []upcast.Step{upcast.JQ("Pos", ".x")}}}}))
	for _, test := range []struct {
		world   string
		pos     ecs.Position
		options projection.Options
		want    error
		naming  names
	}{
		{"nowhere", ecs.Head(), projection.Options{}, eventstore.ErrNotFound, names{"nowhere"}},
		{"w", ecs.AtTick(4), projection.Options{}, eventstore.ErrOutOfRange, names{"5", "6"}},
		{"w", ecs.AtTick(7), projection.Options{}, eventstore.ErrOutOfRange, names{"5", "6"}},
		{"w", ecs.Head(), projection.Options{Schema: gameSchema.Until(2)}, upcast.ErrTooOld, names{"version 3", "version 2"}},
		{"w", ecs.First(), projection.Options{Version: 4}, ecs.ErrInvalid, names{"version 4"}},
		{"w", ecs.First(), projection.Options{Version: 2, AsWritten: true}, ecs.ErrInvalid, names{"AsWritten"}},
		{"w", ecs.First(), projection.Options{Schema: failing}, ecs.ErrInvalid, names{"tick 5", "Pos", `"1"`}},
	} {
		_, err := projection.Load(t.Context(), s.store, test.world, test.pos, test.options)
		if !errors.Is(err, test.want) || slices.ContainsFunc(test.naming, func(name string) bool { return !strings.Contains(err.Error(), name) }) {
			t.Errorf("%v with %+v: got %v, want %v naming %q", test.pos, test.options, err, test.want, test.naming)
		}
	}
	if got := s.load(ecs.Head(), projection.Options{Schema: gameSchema.Until(2), AsWritten: true}); got.Version != 3 {
		t.Errorf("an old build reading as written got version %d", got.Version)
	}
}

func TestLongChainOfReferences(t *testing.T) {
	t.Parallel()
	specs := names{`stranger.Pos=1`}
	for i := range 50 {
		specs = append(specs, fmt.Sprintf(`%d.Bag={"items":["%d"]}`, i, (i+1)%50))
	}
	s := newStory(t, newStore(t), "w").add(0, 1, events(specs...)).write()
	if got := s.load(ecs.Head(), projection.Options{Selection: ecs.Selection{Entities: names{"7"}, WithRefs: true}}); got.Len() != 50 {
		t.Errorf("followed references to %d entities, want 50", got.Len())
	}
}

func TestSmallReadsLeaveTheWorldInTheDatabase(t *testing.T) {
	t.Parallel()
	store, received := meteredStore(t)
	specs := names{`1.Player={}`, `1.Bag={"items":["2"]}`, `3.ChildOf="1"`}
	for i := range 40_000 {
		specs = append(specs, fmt.Sprintf(`%d.Pos={"x":%d,"note":"%040d"}`, i, i, i))
	}
	s := newStory(t, store, "w").add(0, 1, events(specs...)).add(1, 2, nil).snapshot()
	for tick := range ecs.Tick(5) {
		s.add(2+tick, 2, events(fmt.Sprintf(`1.Position={"x":%d}`, tick)))
	}
	s.write()
	cost := func(read func()) int64 {
		before := received.Load()
		read()
		return received.Load() - before
	}
	whole := cost(func() { s.load(ecs.Head(), projection.Options{}) })
	small := map[string]func(){}
	for _, sel := range []ecs.Selection{
		{Entities: names{"1"}},
		{Only: names{"Bag"}},
		{With: names{"Player"}},
		{Entities: names{"1"}, Descendants: true, WithRefs: true},
	} {
		small[fmt.Sprintf("loading %+v", sel)] = func() { s.load(ecs.Head(), projection.Options{Selection: sel}) }
		small[fmt.Sprintf("loading %+v from an older version", sel)] = func() { s.load(ecs.First(), projection.Options{Selection: sel}) }
		small[fmt.Sprintf("playing %+v", sel)] = func() {
			options := projection.PlayOptions{From: ecs.AtTick(2), Options: projection.Options{Selection: sel}}
			collect(t, projection.Play(t.Context(), store, "w", options))
		}
	}
	small["a diff of near ticks"] = func() { must(projection.Diff(t.Context(), store, "w", projection.DiffOptions{From: ecs.AtTick(3)})) }
	cursor := must(projection.NewCursor(t.Context(), store, "w", ecs.Head(), projection.Options{}))
	small["a step back"] = func() {
		if changes, _, err := cursor.Prev(t.Context()); err != nil || len(changes) != 1 {
			t.Errorf("stepping back gave %v, %v", changes, err)
		}
	}
	for name, read := range small {
		if got := cost(read); got > whole/5 {
			t.Errorf("%s took %d bytes, and the whole world %d", name, got, whole)
		}
	}
}

func TestCheckRefs(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").
		add(0, 1, events(`1.Bag={"items":["2","3","3"]}`, `2.ChildOf=1`, `3.Pos=0`, `4.ChildOf="3"`, `.Bag={"items":["3"]}`)).
		add(1, 1, events(`3.Pos`)).write()
	check := func(pos ecs.Position, sel ecs.Selection, want ...projection.DanglingRef) {
		t.Helper()
		if got := must(projection.CheckRefs(t.Context(), s.store, "w", pos, projection.Options{Selection: sel})); !slices.Equal(got, want) {
			t.Errorf("at %v got %v, want %v", pos, got, want)
		}
	}
	fromBag := projection.DanglingRef{Entity: "1", Component: "Bag", Target: "3"}
	check(ecs.First(), ecs.Selection{})
	check(ecs.Head(), ecs.Selection{Entities: names{"1"}}, fromBag)
	check(ecs.Head(), ecs.Selection{}, projection.DanglingRef{Component: "Bag", Target: "3"}, fromBag, projection.DanglingRef{Entity: "4", Component: "ChildOf", Target: "3"})
}

// Such a load first reads who has the component, and the step runs between that read and the next.
func TestALoadThatThinningOvertakesStartsAgain(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w")
	s.add(0, 1, events(`a.Flag=1`)).add(1, 1, events(`a.Flag`, `b.Flag=1`)).add(2, 1, events(`b.Flag=2`)).add(10, 1, nil).write()
	thin := sync.OnceValue(func() error {
		_, err := s.log().Thin(t.Context(), ecs.Head(), eventstore.ThinOptions{Every: eventstore.Step{Ticks: 5}})
		return err
	})
	step := upcast.Func("thin", "Flag", func(flag int) (int, error) { return flag, thin() })
	schema := must(upcast.New(upcast.Definition{Versions: []upcast.Version{{Number: 2, Steps: []upcast.Step{step}}}}))
	state := s.load(ecs.AtTick(1), projection.Options{Schema: schema, Selection: ecs.Selection{With: names{"Flag"}}})
	if got := spell(state); state.Tick != 0 || got != "a.Flag=1" {
		t.Errorf("got %q at tick %d, want the state of tick 0", got, state.Tick)
	}
}
