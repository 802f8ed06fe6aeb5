package savefile_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/savefile"
	"github.com/worldstore/worldstore/upcast"
)

// counting gives a delta for each tick, which sets N to the tick.
func counting(ticks ...int) string {
	var text strings.Builder
	for _, tick := range ticks {
		fmt.Fprintf(&text, `{"tick":%d,"events":[{"entity":"1","component":"N","data":%[1]d}]}`+"\n", tick)
	}
	return text.String()
}

func wantResult(t *testing.T, got savefile.ImportResult, head ecs.Tick, ticks, skipped int64) {
	t.Helper()
	if got.Empty || got.Head != head || got.Ticks != ticks || got.Skipped != skipped {
		t.Errorf("got %+v, want head %d, %d written and %d skipped", got, head, ticks, skipped)
	}
}

func TestImportStopsAtABadLineAndResumes(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	named := savefile.ImportOptions{ReadOptions: savefile.ReadOptions{Name: "m.jsonl"}}
	halfGood := `{"tick":3,"events":[{"entity":"1","component":"N","data":99},{"entity":"2"}]}` + "\n"

	got, err := importText(t, store, "w", counting(1, 2)+halfGood+counting(4), named)
	wantFault(t, err, 3, "m.jsonl: line 3: event 2", `the head of world "w" is now tick 2`)
	wantResult(t, got, 2, 2, 0)
	if n := load(t, store, "w", ecs.Head()).Value("1", "N"); n != "2" {
		t.Errorf("N is %s after the bad line", n)
	}

	wantResult(t, mustImport(t, store, "w", counting(1, 2, 3, 4)), 4, 2, 2)
	wantResult(t, mustImport(t, store, "w", counting(1, 2, 3, 4)), 4, 0, 4)

	got, err = importText(t, store, "w", counting(1)+`{"tick":2}`+"\n"+counting(5), named)
	if !errors.Is(err, eventstore.ErrConflict) {
		t.Fatalf("a changed line gave %v", err)
	}
	wantWords(t, err.Error(), "m.jsonl: line 2: tick 2", `the head of world "w" is 4`)
	wantResult(t, got, 4, 0, 1)

	got, err = importText(t, store, "w", "{oops", named)
	wantFault(t, err, 1, "still tick 4")
	wantResult(t, got, 4, 0, 0)
}

func TestFailedImportLeavesNoWorld(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	for _, text := range []string{"", "{oops", "tick,id,a\n1,1,1\n2,1,1\n2,1,1\n", `{"format":"worldstore/1","schema":{"versions":5}}` + counting(1)} {
		got, err := importText(t, store, "w", text, savefile.ImportOptions{})
		if !errors.Is(err, ecs.ErrInvalid) || !got.Empty {
			t.Fatalf("%q: got %+v, %v", text, got, err)
		}
		wantWords(t, err.Error(), "nothing was imported")
	}
	if worlds := must(store.Worlds(t.Context()))(t); len(worlds) > 0 {
		t.Errorf("left %+v", worlds)
	}
}

func awaitHead(t *testing.T, store *eventstore.Store, world string, tick ecs.Tick) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if log, err := store.Log(t.Context(), world); err == nil && must(log.World(t.Context()))(t).Head == tick {
			return
		}
	}
	t.Fatalf("tick %d did not become durable", tick)
}

func TestTicksFromAPipeBecomeDurableAndSurviveCancelling(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	in, out := io.Pipe()
	defer out.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	taken := make(chan struct{})
	var got savefile.ImportResult
	done := make(chan error)
	go func() {
		var err error
		got, err = savefile.Import(ctx, store, "w", in, savefile.ImportOptions{Progress: func(savefile.ImportResult) { taken <- struct{}{} }})
		done <- err
	}()
	send := func(tick int) {
		must(io.WriteString(out, counting(tick)))(t)
		<-taken
	}
	for tick := 1; tick <= 2; tick++ {
		send(tick)
		awaitHead(t, store, "w", ecs.Tick(tick))
	}
	send(3)
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	wantResult(t, got, 3, 3, 0)
	if must(logOf(t, store, "w").World(t.Context()))(t).Live {
		t.Error("the cancelled import still holds the world")
	}
}

func TestImportAfter(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	rec := must(recorder.Open(t.Context(), store, "w", recorder.Config{}))(t)
	defer rec.Close(t.Context())
	send := func(after ecs.Tick, ticks ...int) (savefile.ImportResult, error) {
		return savefile.ImportTo(t.Context(), rec, strings.NewReader(counting(ticks...)), savefile.ImportOptions{After: &after})
	}
	wantResult(t, must(send(-1, 1, 2))(t), 2, 2, 0)
	wantResult(t, must(send(2, 3))(t), 3, 1, 0)
	wantResult(t, must(send(1, 2))(t), 3, 0, 1)
	wantResult(t, must(send(2, 3, 4))(t), 4, 1, 1)
	for _, ticks := range [][]int{{9}, {3, 9}} {
		got, err := send(2, ticks...)
		if !errors.Is(err, eventstore.ErrConflict) || got.Head != 4 {
			t.Errorf("ticks %v, unaware of tick 4: got %+v, %v", ticks, got, err)
		}
	}
	// The sender reached tick 6 before the world was rewound to 4.
	for _, ticks := range [][]int{{7}, {3, 4, 5, 6, 7}} {
		got, err := send(6, ticks...)
		if !errors.Is(err, eventstore.ErrConflict) || got.Head != 4 {
			t.Errorf("ticks %v, unaware of the rewind: got %+v, %v", ticks, got, err)
		}
	}
}

const renaming = `versions: [{version: 2, steps: [{rename_component: {from: N, to: Count}}]}]`

func TestVersionsInFiles(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	withSchema := savefile.ImportOptions{Recorder: recorder.Config{Schema: must(upcast.Parse("schema.yaml", []byte(renaming)))(t)}}
	wantHead := func(version int, component string, value ecs.Value) {
		t.Helper()
		if state := load(t, store, "w", ecs.Head()); state.Version != version || state.NumValues() != 1 || state.Value("1", component) != value {
			t.Errorf("the head is %s", savefile.AppendLine(nil, ecs.Line{Frame: state}))
		}
	}
	mustImport(t, store, "w", counting(1))
	wantResult(t, must(importText(t, store, "w", counting(1), withSchema))(t), 1, 0, 1)
	wantHead(1, "N", "1")

	// The schema was stored though no tick was, so the upgrade needs no flag.
	mustImport(t, store, "w", `{"tick":2,"version":2} {"tick":3}`)
	wantHead(2, "Count", "1")

	const oldSave = `{"tick":4,"entities":{"1":{"N":4}}}`
	_, err := importText(t, store, "w", oldSave, savefile.ImportOptions{})
	wantFault(t, err, 1, "--data-version")
	asOld := savefile.ImportOptions{ReadOptions: savefile.ReadOptions{DataVersion: 1}}
	must(importText(t, store, "w", oldSave, asOld))(t)
	wantHead(2, "Count", "4")

	_, err = importText(t, store, "w", counting(5), asOld)
	wantFault(t, err, 1, "delta of version 1")
	_, err = importText(t, store, "w", `{"tick":5,"version":3}`, savefile.ImportOptions{})
	wantFault(t, err, 1, "newer than the schema")
}

func TestHeaderTagsNeverMoveTheWorlds(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	mustImport(t, store, "w", `{"format":"worldstore/1","tags":{"a":1}}`+counting(1))
	var notices string
	opts := savefile.ImportOptions{ReadOptions: savefile.ReadOptions{Notice: func(message string) { notices += message }}}
	must(importText(t, store, "w", `{"format":"worldstore/1","tags":{"a":2,"b":2,"c":9}}`+counting(2), opts))(t)
	if tags := fmt.Sprint(must(logOf(t, store, "w").Tags(t.Context()))(t)); tags != "[{a 1} {b 2}]" {
		t.Errorf("the tags are %s", tags)
	}
	wantWords(t, notices, `"a" stays at tick 1`, `skipped the tag "c"`)
}
