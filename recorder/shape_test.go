package recorder_test

import (
	"cmp"
	"errors"
	"log"
	"log/slog"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

// runBuild starts a game that has one component, saves a tick, and returns what it logged.
func runBuild[T any](t *testing.T, store *eventstore.Store, cfg recorder.Config, name string) (string, error) {
	t.Helper()
	var log strings.Builder
	cfg.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	rec := open(t, store, cfg)
	handle, err := recorder.Track[int, T](rec, name)
	if err == nil {
		err = cmp.Or(handle.Set(int(rec.NextTick()), *new(T)), rec.Commit(t.Context(), rec.NextTick()))
	}
	check(t, rec.Close(t.Context()))
	return log.String(), err
}

func TestAForgottenMigrationIsNoticed(t *testing.T) {
	store, strict := newStore(t), recorder.Config{StrictShapes: true}
	type health struct{ HP int }
	type grown struct{ HP, Max int }
	logs := func(want string) func(string, error) {
		return func(log string, err error) {
			t.Helper()
			if err != nil || !strings.Contains(log, want) || want == "" && log != "" {
				t.Errorf("got %v and the log %q; want %q", err, log, want)
			}
		}
	}
	const addField, rename = "{version: 2, steps: [default_field: {component: Health, field: Max, value: 0}]}", "rename_component: {from: Health, to: Life}"
	logs("")(runBuild[health](t, store, strict, "Health"))
	logs("")(runBuild[health](t, store, strict, "Health"))
	for _, partial := range []bool{false, true} {
		_, err := runBuild[grown](t, store, recorder.Config{StrictShapes: true, Partial: partial}, "Health")
		wantError(t, err, recorder.ErrShapeChanged, ".Max is new", addField)
		_, err = runBuild[health](t, store, recorder.Config{StrictShapes: true, Partial: partial}, "Life")
		wantError(t, err, recorder.ErrShapeChanged, rename)
	}
	log := must(store.Log(t.Context(), arena))
	if head := must(log.World(t.Context())).Head; head != 1 {
		t.Errorf("a refused build wrote tick %d", head)
	}
	for range 2 { // a warning does not wear off
		logs(addField)(runBuild[grown](t, store, recorder.Config{}, "Health"))
		logs(rename)(runBuild[health](t, store, recorder.Config{}, "Life"))
	}
	logs("")(runBuild[grown](t, store, recorder.Config{StrictShapes: true, Schema: parseSchema("versions: [" + addField + "]")}, "Health"))

	// A rewind takes the shapes back with the version.
	must(log.Rewind(t.Context(), ecs.AtTick(1), eventstore.RewindOptions{KeepAs: "later"}))
	_, err := runBuild[grown](t, store, strict, "Health")
	wantError(t, err, recorder.ErrShapeChanged)
	_, err = runBuild[health](t, store, recorder.Config{StrictShapes: true, Schema: parseSchema("versions: [{version: 2}]")}, "Life")
	wantError(t, err, recorder.ErrShapeChanged, rename)
	logs("")(runBuild[health](t, store, recorder.Config{StrictShapes: true, Schema: parseSchema("versions: [{version: 2, steps: [" + rename + "]}]")}, "Life"))
}

// The default logger is the whole process's, so this test runs alone.
func TestAGameWithNoLoggerHearsOfAForgottenMigration(t *testing.T) {
	var heard strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&heard) // where slog.Default writes
	store := must(eventstore.Open(t.Context(), pgtest.New(t)))
	defer store.Close()
	must(runBuild[struct{ HP int }](t, store, recorder.Config{}, "Health"))
	for _, logger := range []*slog.Logger{slog.New(slog.DiscardHandler), nil} {
		rec := must(recorder.Open(t.Context(), store, arena, recorder.Config{Logger: logger}))
		must(recorder.Track[int, struct{ HP, Max int }](rec, "Health"))
		check(t, rec.Close(t.Context()))
		if strings.Contains(heard.String(), ".Max is new") != (logger == nil) {
			t.Errorf("with the logger %v, the default one heard %q", logger, heard.String())
		}
	}
}

func TestAWorldWithNoShapesOnlyWarnsOfARename(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec, delta(0, `1.Pos={"x":1,"y":2}`, `1.Mod="other"`))
	check(t, rec.Close(t.Context()))
	if log, err := runBuild[point](t, store, recorder.Config{StrictShapes: true}, "Position"); err != nil || !strings.Contains(log, "from: Pos, to: Position") {
		t.Errorf("got %v and the log %q", err, log)
	}
}

func TestAnUnexportedFieldIsWarnedOf(t *testing.T) {
	store := newStore(t)
	type unit struct {
		HP    int
		mana  int //nolint:unused // the test is about it
		cache int `json:"-"` //nolint:unused // likewise
	}
	log, err := runBuild[unit](t, store, recorder.Config{}, "Unit")
	allowed, allowedErr := runBuild[unit](t, store, recorder.Config{AllowUnexported: true}, "Unit")
	if err = errors.Join(err, allowedErr); err != nil || !strings.Contains(log, "not saved: unit.mana;") || allowed != "" {
		t.Errorf("got %v, and the logs %q and %q", err, log, allowed)
	}
}
