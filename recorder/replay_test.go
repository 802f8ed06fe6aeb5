package recorder_test

import (
	"errors"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/games/demo"
	"github.com/worldstore/worldstore/recorder"
)

// loadDemo loads the demo game with one more rule, which may add events to a tick.
func loadDemo(t *testing.T, newRule func() func(events []ecs.Event) []ecs.Event) recorder.LoadFunc {
	return func(rec *recorder.Recorder) (recorder.StepFunc, error) {
		game, err := demo.Load(must(rec.State()))
		rule := newRule()
		return func(tick ecs.Tick, inputs ecs.Value) error {
			events, err := game.Step(tick, inputs)
			line := ecs.Line{Commit: ecs.Commit{Tick: tick, Inputs: inputs, Events: rule(events)}}
			return errors.Join(err, second(rec.Write(t.Context(), line)))
		}, err
	}
}

func TestTheCheckNamesHiddenStateInTheDemoGame(t *testing.T) {
	store := newStore(t)
	ctx := t.Context()
	match := must(demo.Recording(time.Now()))[:200]
	// The planted fault: a count that lives in a variable, and is saved but never loaded.
	forgetful := loadDemo(t, func() func([]ecs.Event) []ecs.Event {
		steps := 0
		return func(events []ecs.Event) []ecs.Event {
			if steps++; steps%50 == 0 {
				events = append(events, parseEvent(`bell.Chimes={"loud":true,"at":[0,`+string(must(ecs.Encode(steps)))+`]}`))
			}
			return events
		}
	})
	rec := open(t, store, recorder.Config{})
	write(t, rec, match[0])
	step := must(forgetful(rec))
	for _, line := range match[1:] {
		check(t, step(line.Tick, line.Inputs))
	}
	check(t, rec.Flush(ctx))

	if got := must(recorder.Replay(ctx, store, arena, forgetful, recorder.ReplayOptions{})); got != (recorder.ReplayResult{To: 199, Steps: 199}) {
		t.Errorf("from the start: %+v, %v", got, got.Divergence)
	}
	got := must(recorder.Replay(ctx, store, arena, forgetful, recorder.ReplayOptions{From: ecs.AtTick(70)}))
	if want := `tick 100: component "Chimes" of entity "bell", field at[1]: recorded 100, replayed 50`; got.Divergence == nil || got.Divergence.String() != want || got.To != 100 {
		t.Errorf("from the middle: %+v, %v; want %s", got, got.Divergence, want)
	}
}

func TestTheCheckNamesLogicThatIsNotDeterministic(t *testing.T) {
	type sky struct{ Clouds, Wind int }
	store := newStore(t)
	generator := 0 // stands for one that is never seeded
	load := func(rec *recorder.Recorder) (recorder.StepFunc, error) {
		weather, err := recorder.TrackResource[sky](rec, "Sky")
		return func(tick ecs.Tick, _ ecs.Value) error {
			now, _ := weather.Get()
			if now.Clouds++; tick == 3 {
				generator++
				now.Wind = generator
			}
			return weather.Set(now)
		}, err
	}
	rec := open(t, store, recorder.Config{})
	step := must(load(rec))
	for tick := range ecs.Tick(6) {
		check(t, step(tick, ""), rec.CommitSync(t.Context(), tick))
	}
	got := must(recorder.Replay(t.Context(), store, arena, load, recorder.ReplayOptions{})).Divergence
	if want := (recorder.Divergence{Tick: 3, Component: "Sky", Field: "Wind", Recorded: "1", Replayed: "2"}); got == nil || *got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

// miners is a typed game. Each input hires a miner, and each miner digs rate gold a tick.
type miners struct {
	rate    int
	capture recorder.Capture
	loads   int
}

func (m *miners) load(rec *recorder.Recorder) (recorder.StepFunc, error) {
	m.loads++
	healths, err := recorder.TrackWith[recorder.Ref, health](rec, "Health", m.capture)
	return func(_ ecs.Tick, inputs ecs.Value) (err error) {
		for id, h := range healths.All() {
			err = errors.Join(err, healths.Set(id, health{h.Now + m.rate}))
		}
		if inputs != "" {
			rec.NewID() // for something that is never saved
			err = errors.Join(err, healths.Set(rec.NewID(), health{}))
		}
		return err
	}, err
}

// play records some ticks, hiring at every third, and closes the recorder.
func (m *miners) play(t *testing.T, store *eventstore.Store, cfg recorder.Config, ticks int) {
	t.Helper()
	rec := open(t, store, cfg)
	step := must(m.load(rec))
	for range ticks {
		var inputs ecs.Value
		if rec.NextTick()%3 == 0 {
			inputs = `"hire"`
		}
		check(t, rec.SetInputs(inputs), step(rec.NextTick(), inputs))
		commit(t, rec)
	}
	check(t, rec.Close(t.Context()))
}

func TestReplayFromEveryTickAcrossARestore(t *testing.T) {
	store := newStore(t)
	game := &miners{rate: 1}
	game.play(t, store, recorder.Config{}, 5)
	rec := open(t, store, recorder.Config{})
	restore := frame(5, `2.Health={"now":1}`)
	restore.Kind = ecs.KindRestore
	write(t, rec, restore)
	check(t, rec.Close(t.Context()))
	game.play(t, store, recorder.Config{}, 5)

	for from := range ecs.Tick(11) {
		game.loads = 0
		got := must(recorder.Replay(t.Context(), store, arena, game.load, recorder.ReplayOptions{From: ecs.AtTick(from)}))
		want, loads := recorder.ReplayResult{From: from, To: 10, Steps: int(10 - from)}, 1
		if from < 5 {
			want.Steps, loads = want.Steps-1, 2
		}
		if got != want || game.loads != loads {
			t.Errorf("from %d: %+v, %v, after %d loads", from, got, got.Divergence, game.loads)
		}
	}
	_, err := recorder.Replay(t.Context(), store, arena, game.load, recorder.ReplayOptions{From: ecs.AtTick(3), To: ecs.AtTick(2)})
	wantError(t, err, ecs.ErrInvalid, "backwards")

	must(recorder.Replay(t.Context(), store, arena, game.load, recorder.ReplayOptions{Fork: "again"}))
	original, again := commitsOf(t, store, arena), commitsOf(t, store, "again")
	for i, c := range original {
		if formatCommit(c) != formatCommit(again[i]) || c.Kind != again[i].Kind || c.Inputs != again[i].Inputs {
			t.Errorf("the fork has %+v, want %+v", again[i], c)
		}
	}
}

func TestNewLogicRunsIntoAFork(t *testing.T) {
	store := newStore(t)
	(&miners{rate: 1}).play(t, store, recorder.Config{}, 5)
	opts := recorder.ReplayOptions{From: ecs.AtTick(1), Fork: "faster"}
	got := must(recorder.Replay(t.Context(), store, arena, (&miners{rate: 10}).load, opts))
	want := recorder.Divergence{Tick: 2, Entity: "2", Component: "Health", Field: "now", Recorded: "2", Replayed: "11"}
	if got.To != 4 || got.Divergence == nil || *got.Divergence != want {
		t.Errorf("got %+v, %v", got, got.Divergence)
	}
	for world, want := range map[string]string{
		arena:    `4: 2.Health={"now":4} 4.Health={"now":1}`,
		"faster": `4: 2.Health={"now":31} 4.Health={"now":10}`,
	} {
		if commits := commitsOf(t, store, world); len(commits) != 5 || formatCommit(commits[4]) != want {
			t.Errorf("%s ends with %s, want %s", world, formatCommit(commits[len(commits)-1]), want)
		}
	}
	wantError(t, second(recorder.Replay(t.Context(), store, arena, (&miners{}).load, opts)), eventstore.ErrExists)
}

func TestReplayOfSampledValues(t *testing.T) {
	store := newStore(t)
	game := &miners{rate: 1, capture: recorder.Every(4)}
	game.play(t, store, recorder.Config{}, 7)
	game.play(t, store, recorder.Config{}, 7)
	replayFrom := func(tick ecs.Tick) recorder.ReplayResult {
		return must(recorder.Replay(t.Context(), store, arena, game.load, recorder.ReplayOptions{From: ecs.AtTick(tick)}))
	}
	if got := replayFrom(4); got != (recorder.ReplayResult{From: 4, To: 15, Steps: 9}) {
		t.Errorf("from a sample: %+v, %v", got, got.Divergence)
	}
	// Tick 2 holds stale values, which shows at the next sample.
	if got := replayFrom(2); got.Divergence == nil || got.Divergence.Tick != 4 {
		t.Errorf("from between samples: %+v, %v", got, got.Divergence)
	}
}

func TestReplayAcrossAnUpgrade(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0, `1.Health={"hp":0}`), frame(1, `1.Health={"hp":1}`))
	check(t, rec.Close(t.Context()))
	game, schema := &miners{rate: 1}, parseSchema(renameHP)
	game.play(t, store, recorder.Config{Schema: schema}, 3)

	for _, fork := range []string{"", "copy"} {
		got := must(recorder.Replay(t.Context(), store, arena, game.load, recorder.ReplayOptions{Schema: schema, Fork: fork}))
		if got != (recorder.ReplayResult{To: 4, Steps: 4}) {
			t.Errorf("got %+v, %v", got, got.Divergence)
		}
	}
	wantError(t, second(recorder.Replay(t.Context(), store, arena, game.load, recorder.ReplayOptions{})), ecs.ErrInvalid, "version 2")
}

func TestAForkedReplayNeverFusesASpawnWithAMergedEntity(t *testing.T) {
	store := newStore(t)
	spawning := func(count int) recorder.LoadFunc {
		return func(rec *recorder.Recorder) (recorder.StepFunc, error) {
			wolves, err := recorder.Track[recorder.Ref, struct{}](rec, "Wolf")
			return func(ecs.Tick, ecs.Value) (err error) {
				for range count {
					err = errors.Join(err, wolves.Set(rec.NewID(), struct{}{}))
				}
				return err
			}, err
		}
	}
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0))
	check(t, must(spawning(1)(rec))(1, ""), rec.Commit(t.Context(), 1))
	must(rec.Merge(t.Context(), saveOf(1, `{"ann":{"Name":"Ann"}}`), recorder.MergeOptions{NewIDs: true}))

	must(recorder.Replay(t.Context(), store, arena, spawning(1), recorder.ReplayOptions{Fork: "same"}))
	_, err := recorder.Replay(t.Context(), store, arena, spawning(2), recorder.ReplayOptions{Fork: "more"})
	wantError(t, err, eventstore.ErrConflict, `tick 2`, `entity "2"`)
	if same, more := len(commitsOf(t, store, "same")), len(commitsOf(t, store, "more")); same != 3 || more != 2 {
		t.Errorf("the forks have %d and %d commits", same, more)
	}
}

func TestReplayOverThinnedHistoryIsRefused(t *testing.T) {
	store, ctx, game := newStore(t), t.Context(), &miners{rate: 1}
	game.play(t, store, recorder.Config{}, 12)
	must(must(store.Log(ctx, arena)).Thin(ctx, ecs.AtTick(8), everyFour))
	for words, opts := range map[string]recorder.ReplayOptions{
		"exact ticks 0 and 3, and the history is whole from tick 7 on": {Fork: "again"},
		"exact ticks 3 and 7": {From: ecs.AtTick(3)},
		"3 and 7":             {From: ecs.AtTick(5)},
		"0 and 3":             {To: ecs.AtTick(2)},
	} {
		wantError(t, second(recorder.Replay(ctx, store, arena, game.load, opts)), eventstore.ErrThinned, words)
	}
	wantError(t, second(store.Log(ctx, "again")), eventstore.ErrNotFound)
	if got := must(recorder.Replay(ctx, store, arena, game.load, recorder.ReplayOptions{From: ecs.AtTick(7)})); got.Steps != 4 || got.Divergence != nil {
		t.Errorf("from the last thinned tick on: %+v", got)
	}
}
