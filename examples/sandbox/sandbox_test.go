package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/savefile"
)

// asSandbox makes the test binary run as the program.
const asSandbox = "RUN_AS_SANDBOX"

func TestMain(m *testing.M) {
	if os.Getenv(asSandbox) != "" {
		main()
		return
	}
	pgtest.Main(m)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// arena is a database and a folder to run the program in.
type arena struct {
	*testing.T
	url, dir string
	store    *eventstore.Store
}

func newArena(t *testing.T) arena {
	t.Parallel()
	url := pgtest.New(t)
	store := must(eventstore.Open(t.Context(), url))
	t.Cleanup(store.Close)
	return arena{t, url, t.TempDir(), store}
}

func (a arena) command(ticks int) *exec.Cmd {
	cmd := exec.CommandContext(a.Context(), must(os.Executable()), "-world", "arena", "-ticks", fmt.Sprint(ticks))
	cmd.Dir, cmd.Env = a.dir, append(os.Environ(), asSandbox+"=1", "WORLDSTORE_URL="+a.url)
	return cmd
}

// play runs the program to its end, and returns the head that it leaves.
func (a arena) play(ticks int) ecs.Tick {
	a.Helper()
	if out, err := a.command(ticks).CombinedOutput(); err != nil {
		a.Fatalf("%v:\n%s", err, out)
	}
	return a.stateAt(ecs.Head()).Tick
}

// playUntil runs the program, and signals it at the first line that stop likes.
func (a arena) playUntil(signal os.Signal, stop func(line string) bool) (lastLine string, err error) {
	cmd := a.command(120 * tickRate)
	cmd.Stderr = a.Output()
	lines := bufio.NewScanner(must(cmd.StdoutPipe()))
	check(a.T, cmd.Start())
	for stopped := false; lines.Scan(); {
		if lastLine = lines.Text(); !stopped && stop(lastLine) {
			stopped = true
			check(a.T, cmd.Process.Signal(signal))
		}
	}
	return lastLine, cmd.Wait()
}

func (a arena) stateAt(pos ecs.Position) *ecs.State {
	return must(must(a.store.Log(a.Context(), "arena")).State(a.Context(), pos, eventstore.Filter{}))
}

// endOfKillcam returns the state that the killcam ends on.
func (a arena) endOfKillcam() (state *ecs.State) {
	file := must(os.ReadFile(filepath.Join(a.dir, "killcam.jsonl")))
	for line := range bytes.Lines(file) {
		if !json.Valid(line) {
			a.Fatalf("a line of the killcam is not one JSON value: %.100s", line)
		}
	}
	reader := must(savefile.NewReader(a.Context(), bytes.NewReader(file), savefile.ReadOptions{}))
	defer reader.Close()
	for line, err := range reader.Lines() {
		check(a.T, err)
		if line.Frame != nil {
			state = line.Frame
		}
		state.Apply(line.Commit)
	}
	return state
}

func TestItResumesAfterBeingKilled(t *testing.T) {
	a := newArena(t)
	var kill, durable ecs.Tick
	var shown *ecs.State
	_, err := a.playUntil(os.Kill, func(line string) bool {
		if _, tick, ok := strings.Cut(line, "durable up to "); ok {
			must(fmt.Sscan(tick, &durable))
		} else if shown == nil && strings.Contains(line, "killcam") {
			must(fmt.Sscanf(line, "tick %d:", &kill))
			shown = a.endOfKillcam()
		}
		return shown != nil && durable > shown.Tick
	})
	if err == nil || shown == nil {
		t.Fatalf("the game ended without a killcam: %v", err)
	}
	if changes := ecs.Diff(a.stateAt(ecs.AtTick(shown.Tick)), shown); shown.Tick < kill || len(changes) > 0 {
		t.Errorf("the killcam of tick %d reaches tick %d, and differs from the log by %v", kill, shown.Tick, changes)
	}

	crash := a.play(0)
	if crash < durable {
		t.Fatalf("the head is %d, but tick %d was called durable", crash, durable)
	}
	if head := a.play(30); head != crash+30 {
		t.Fatalf("30 ticks moved the head from %d to %d", crash, head)
	}
	a.checkHistory(crash + 30)
}

// checkHistory checks that every tick up to head is a sound world that follows from the one before.
func (a arena) checkHistory(head ecs.Tick) {
	state, next, gone := &ecs.State{}, ecs.Tick(0), map[string]bool{}
	for c, err := range must(a.store.Log(a.Context(), "arena")).Commits(a.Context(), 0, head) {
		check(a.T, err)
		if c.Tick != next {
			a.Fatalf("tick %d is missing", next)
		}
		next++
		for _, e := range c.Events {
			if e.Component != "Position" {
				continue
			}
			if gone[e.Entity] {
				a.Fatalf("tick %d: id %s is used again", c.Tick, e.Entity)
			}
			from, was, _ := ecs.Get[vec](state, e.Entity, "Position")
			to := must(ecs.Decode[vec](e.Data))
			if gone[e.Entity] = e.Data == ""; was && e.Data != "" && (vec{X: to.X - from.X, Y: to.Y - from.Y}).Length() > 3 {
				a.Fatalf("tick %d: entity %s jumps from %v to %v", c.Tick, e.Entity, from, to)
			}
		}
		state.Apply(c)
		for _, id := range state.IDs() {
			for _, link := range []string{"Target", "ChildOf"} {
				if other, ok, _ := ecs.Get[string](state, id, link); ok && state.Value(other, "Ship") == "" {
					a.Fatalf("tick %d: the %s of %s is %q, which is no ship", c.Tick, link, id, other)
				}
			}
		}
		if n := len(state.IDs()); n < 200 {
			a.Fatalf("tick %d has only %d bodies", c.Tick, n)
		}
	}
	if broken := must(projection.CheckRefs(a.Context(), a.store, "arena", ecs.Head(), projection.Options{})); len(broken) > 0 {
		a.Errorf("broken references: %v", broken)
	}
}

func TestAnInterruptSavesEveryTick(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt")
	}
	a := newArena(t)
	if head := a.play(5); head != 5 {
		t.Fatalf("5 ticks of a new world end at %d", head)
	}
	last, err := a.playUntil(os.Interrupt, func(line string) bool { return strings.HasPrefix(line, "tick 60:") })
	check(t, err)
	if head := a.stateAt(ecs.Head()).Tick; head < 60 || last != fmt.Sprintf(`world "arena" is saved at tick %d`, head) {
		t.Errorf("the head is %d, and the game said: %s", head, last)
	}
}

func TestLoadingLosesNothing(t *testing.T) {
	a := newArena(t)
	ctx := t.Context()
	rec := must(recorder.Open(ctx, a.store, "arena", recorder.Config{}))
	s, g := must(track(rec)), newGame()
	g.replenish(rockCount, fleetSize)
	for g.score[red] == 0 || len(g.find(shot, blue)) == 0 {
		if g.step(); g.tick > 60*tickRate {
			t.Fatal("there is no fighting")
		}
	}
	check(t, s.commit(ctx, g))
	check(t, rec.Close(ctx))

	rec = must(recorder.Open(ctx, a.store, "arena", recorder.Config{}))
	s = must(track(rec))
	loaded := must(s.load())
	loaded.tick++
	check(t, s.commit(ctx, loaded))
	check(t, rec.Close(ctx))
	if changes := ecs.Diff(a.stateAt(ecs.First()), a.stateAt(ecs.Head())); len(changes) > 0 || loaded.physics.GetBodyCount() != g.physics.GetBodyCount() {
		t.Errorf("%d bodies were loaded as %d, and saving those changed %v", g.physics.GetBodyCount(), loaded.physics.GetBodyCount(), changes)
	}
}

func TestAnotherGamesWorldIsLeftAlone(t *testing.T) {
	a := newArena(t)
	rec := must(recorder.Open(t.Context(), a.store, "arena", recorder.Config{}))
	check(t, must(recorder.Track[string, xy](rec, "Position")).Set("ann", xy{1, 2}))
	check(t, rec.Commit(t.Context(), 0))
	check(t, rec.Close(t.Context()))
	out, err := a.command(5).CombinedOutput()
	if head := a.stateAt(ecs.Head()).Tick; err == nil || head != 0 || !strings.Contains(string(out), "another game") {
		t.Errorf("the head is %d after %v: %s", head, err, out)
	}
}
