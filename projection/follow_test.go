package projection_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/upcast"
)

func TestFollowersJoiningABusyWorldGetEveryTickOnce(t *testing.T) {
	t.Parallel()
	const last = 150
	url := pgtest.New(t)
	g := startGame(t, process(t, url, eventstore.Config{}), "w").count(0, 0)
	readers := process(t, url, eventstore.Config{})
	ctx, cancel := context.WithTimeout(t.Context(), longEnough)
	var followers sync.WaitGroup
	defer cancel()
	defer followers.Wait()
	for tick := ecs.Tick(1); tick <= last; tick++ {
		if tick%5 == 0 {
			followers.Go(func() {
				var state *ecs.State
				for line, err := range projection.Follow(ctx, readers, "w", projection.FollowOptions{}) {
					switch {
					case err == nil && state == nil && line.Frame != nil && line.Tick >= tick-1:
						state = line.Frame
					case err == nil && state != nil && line.Frame == nil && line.Tick == state.Tick+1:
						state.Apply(line.Commit)
					default:
						t.Errorf("a follower that joined at %d got %+v, %v", tick, line, err)
						return
					}
					if got := spell(state); got != fmt.Sprint("a.N=", line.Tick) {
						t.Errorf("at tick %d it holds %s", line.Tick, got)
					}
					if line.Tick == last {
						return
					}
				}
			})
		}
		g.count(tick, tick)
	}
}

func TestFollowEqualsLoadAtEveryTick(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	source := newStory(t, store, "source").improvise(7, 24, 8)
	cases := map[string]projection.Options{
		"as written":  {AsWritten: true},
		"head":        {},
		"schema":      {Schema: gameSchema},
		"named":       {Schema: gameSchema, Selection: ecs.Selection{Entities: []string{"1", "2"}, Resources: []string{"Weather"}}},
		"only":        {Schema: gameSchema, Selection: ecs.Selection{Only: []string{"Position", "Mass"}}},
		"where":       {Schema: gameSchema, Selection: ecs.Selection{Where: `.Health.current > 3`, Without: []string{"Bag"}}},
		"descendants": {Selection: ecs.Selection{Entities: []string{"1"}, Descendants: true}},
		"refs":        {Selection: ecs.Selection{Entities: []string{"3"}, WithRefs: true}},
		"with":        {Selection: ecs.Selection{With: []string{"Health"}}},
	}
	commits := collect(t, source.log().Commits(t.Context(), 0, source.head().Tick))
	copied := startGame(t, store, "copy")
	live := map[string]*watcher{}
	for name, options := range cases {
		live[name] = watch(t, store, "copy", projection.FollowOptions{Options: options})
	}
	for _, c := range commits {
		if err := copied.Append(t.Context(), []eventstore.Entry{{Commit: c, Schema: gameSchema.Document()}}); err != nil {
			t.Fatal(err)
		}
		for name, options := range cases {
			t.Log(name)
			live[name].next()
			sameState(t, live[name].state, must(projection.Load(t.Context(), store, "copy", ecs.Head(), options)))
		}
	}
	for name, options := range cases {
		t.Log(name, "from the first tick")
		w := watch(t, store, "source", projection.FollowOptions{From: ecs.First(), Options: options})
		for i, c := range commits {
			if line := w.next(); line.Inputs != c.Inputs || (line.Frame != nil) != (i == 0) {
				t.Fatalf("got %+v for tick %d", line, c.Tick)
			}
			if i%5 == 0 {
				sameState(t, w.state, source.load(ecs.AtTick(c.Tick), options))
			}
		}
	}
}

func TestFollowCatchesUpAsAsked(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	g := startGame(t, store, "w").commit(0, "a.N=0", "b.N=0", "c.N=0")
	seen := watch(t, store, "w", projection.FollowOptions{}).next()
	g.commit(1, "a.N=1", "d.N=1").commit(5).commit(6, "a.N=6", "b.N", "d.N")

	var watchers []*watcher
	for catchup, lines := range map[projection.Catchup][]string{
		projection.CatchupTicks: {"1 a.N=1 d.N=1", "5", "6 a.N=6 b.N d.N"},
		projection.CatchupDelta: {"6 a.N=6 b.N"},
		projection.CatchupFrame: {"6 frame a.N=6 c.N=0"},
	} {
		if parsed, err := projection.ParseCatchup(catchup.String()); parsed != catchup || err != nil {
			t.Errorf("%v is read as %v, %v", catchup, parsed, err)
		}
		resumed := watch(t, store, "w", projection.FollowOptions{Resume: resumeAt(seen), Catchup: catchup})
		resumed.expect(lines...)
		from := watch(t, store, "w", projection.FollowOptions{From: ecs.First(), Catchup: catchup})
		if catchup != projection.CatchupFrame {
			from.expect("0 frame a.N=0 b.N=0 c.N=0")
		}
		from.expect(lines...)
		watchers = append(watchers, resumed, from)
	}
	g.count(7, 8)
	for _, w := range watchers {
		w.expect("7 a.N=7", "8 a.N=8")
	}
}

func TestFollowResumesAcrossAnUpgrade(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").add(0, 1, events(`a.Pos=1`)).write()
	seen := watch(t, s.store, "w", projection.FollowOptions{}).next()
	s.add(1, 1, events(`a.Pos=2`)).add(2, 2, nil).write()

	if !watch(t, s.store, "w", projection.FollowOptions{Resume: resumeAt(seen)}).expect("1 a.Pos=2", "2 a.Pos a.Position=2").Upgraded {
		t.Error("the delta that raises the version is not marked")
	}
	// Without the version, nothing says whether the caller holds Pos or Position.
	watch(t, s.store, "w", projection.FollowOptions{Resume: &projection.Resume{Tick: 0}}).expect("0 frame a.Position=1", "1 a.Position=2", "2")

	pinned := watch(t, s.store, "w", projection.FollowOptions{Options: projection.Options{Version: 2}})
	pinned.next()
	s.add(3, 3, nil).write()
	_, err, _ := pinned.pull()
	if _, ok := errors.AsType[*upcast.VersionError](err); !ok {
		t.Errorf("a follower of version 2 met version 3 with %v", err)
	}
}

func TestFollowStartsAgainAfterARewind(t *testing.T) {
	t.Parallel()
	url := pgtest.New(t)
	store, readers := process(t, url, eventstore.Config{}), process(t, url, eventstore.Config{Poll: time.Hour})
	g := startGame(t, store, "w").count(0, 3)
	w := watch(t, readers, "w", projection.FollowOptions{})
	seen := w.expect("3 frame a.N=3")
	g.rewind(1)
	w.expect("1 frame a.N=1")
	watch(t, readers, "w", projection.FollowOptions{Resume: resumeAt(seen)}).expect("1 frame a.N=1")

	startGame(t, store, "w").commit(2, "b.N=2").commit(3, "b.N=3")
	w.expect("2 b.N=2", "3 b.N=3")
	watch(t, readers, "w", projection.FollowOptions{Resume: resumeAt(seen)}).expect("3 frame a.N=1 b.N=3")
}

func TestFollowAfterAPrune(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	g := startGame(t, store, "w").commit(0, "old.N=0", "gone.N=0").commit(1, "gone.N").count(2, 3)
	behind := watch(t, store, "w", projection.FollowOptions{From: ecs.First()})
	seen := behind.next()
	g.prune(1)
	behind.expectEnd(eventstore.ErrPruned) // tick 1 is there, but no longer says what it removed
	g.prune(2)
	watch(t, store, "w", projection.FollowOptions{Resume: resumeAt(seen)}).expectEnd(eventstore.ErrPruned)
	watch(t, store, "w", projection.FollowOptions{Resume: resumeAt(seen), Catchup: projection.CatchupDelta}).expect("3 frame a.N=3 old.N=0")
	watch(t, store, "w", projection.FollowOptions{From: ecs.First()}).expect("2 frame a.N=2 old.N=0", "3 a.N=3")
}

func TestFollowEndsWithItsCause(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	g := startGame(t, store, "w").count(0, 1)
	watch(t, store, "typo", projection.FollowOptions{}).expectEnd(eventstore.ErrNotFound)
	watch(t, store, "w", projection.FollowOptions{From: ecs.AtTick(9)}).expectEnd(eventstore.ErrOutOfRange)
	watch(t, store, "w", projection.FollowOptions{Catchup: 9}).expectEnd(ecs.ErrInvalid)
	watch(t, store, "w", projection.FollowOptions{Resume: &projection.Resume{Tick: -2}}).expectEnd(ecs.ErrInvalid)
	watch(t, store, "w", projection.FollowOptions{Options: projection.Options{Selection: ecs.Selection{Where: "("}}}).expectEnd(ecs.ErrInvalid)
	if _, err := projection.ParseCatchup("all"); !errors.Is(err, ecs.ErrInvalid) {
		t.Errorf(`"all" gives %v`, err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range projection.Follow(ctx, store, "w", projection.FollowOptions{}) {
		cancel()
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("a cancelled follower ends with %v", last)
	}

	w := watch(t, store, "w", projection.FollowOptions{})
	w.next()
	if err := g.Log().Drop(t.Context(), eventstore.DropOptions{Takeover: true}); err != nil {
		t.Fatal(err)
	}
	w.expectEnd(eventstore.ErrNotFound)
}

func TestAHundredFollowersCostTheDatabaseWhatOneDoes(t *testing.T) {
	t.Parallel()
	store, received := meteredStore(t)
	big := `"` + strings.Repeat("x", 1<<20) + `"`
	g := startGame(t, process(t, store.Pool().Config().ConnString(), eventstore.Config{}), "w").commit(0, "a.Map="+big)
	watchers := make([]*watcher, 100)
	for i := range watchers {
		watchers[i] = watch(t, store, "w", projection.FollowOptions{})
		watchers[i].next().Frame.Set("a", "Map", "") // each owns its frame
	}
	g.commit(1, "b.Map="+big)
	for _, w := range watchers {
		if w.next(); w.state.Value("a", "Map") != ecs.Value(big) || w.state.Value("b", "Map") != ecs.Value(big) {
			t.Fatal("a follower lacks a value")
		}
	}
	if got := received.Load(); got > 3<<20 {
		t.Errorf("the database sent %d bytes for a frame and a tick of 1 MiB each", got)
	}
}

func TestAStalledFollowerHoldsNothingUp(t *testing.T) {
	t.Parallel()
	const last = 24 // megabytes, which is more than a feed keeps
	store, received := meteredStore(t)
	w := must(process(t, store.Pool().Config().ConnString(), eventstore.Config{}).
		OpenWriter(t.Context(), "w", eventstore.WriterConfig{Create: true, SnapshotShare: -1}))
	defer w.Close(t.Context())
	g := liveGame{t, w}.commit(0)
	stalled, quick := watch(t, store, "w", projection.FollowOptions{}), watch(t, store, "w", projection.FollowOptions{})
	stalled.next()
	quick.next()
	value := func(tick ecs.Tick) string { return fmt.Sprintf(`"%d%s"`, tick, strings.Repeat("x", 1<<20)) }
	for tick := ecs.Tick(1); tick <= last; tick++ {
		g.commit(tick, "a.Map="+value(tick))
		quick.next()
	}
	before := received.Load()
	for tick := ecs.Tick(1); tick <= last; tick++ {
		if stalled.next().Tick != tick || stalled.state.Value("a", "Map") != ecs.Value(value(tick)) {
			t.Fatalf("the stalled follower missed tick %d", tick)
		}
	}
	if again := received.Load() - before; again < 4<<20 {
		t.Errorf("it read only %d bytes again, so the rest was kept in memory for it", again)
	}
}
