package recorder_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// arena is the world that most tests record.
const arena = "arena"

type point struct {
	X int `json:"x"`
	Y int `json:"y"`
}

// must returns v. It panics on an error, since it cannot also take the test.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// wantError fails unless err matches target and mentions every one of the words.
func wantError(t *testing.T, err, target error, words ...string) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("error is %v, want %v", err, target)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q does not mention %q", err, word)
		}
	}
}

func connect(t *testing.T, url string) *eventstore.Store {
	t.Helper()
	store, err := eventstore.Open(t.Context(), url)
	check(t, err)
	t.Cleanup(store.Close)
	return store
}

func newStore(t *testing.T) *eventstore.Store {
	t.Helper()
	t.Parallel()
	return connect(t, pgtest.New(t))
}

// open returns a recorder of the arena, which is closed when the test ends.
func open(t *testing.T, store *eventstore.Store, cfg recorder.Config) *recorder.Recorder {
	t.Helper()
	rec, err := recorder.Open(t.Context(), store, arena, cfg)
	check(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		_ = rec.Close(ctx) // a test that cares closes it itself
	})
	return rec
}

// restart closes a recorder and opens the arena again.
func restart(t *testing.T, store *eventstore.Store, rec *recorder.Recorder, cfg recorder.Config) *recorder.Recorder {
	t.Helper()
	check(t, rec.Close(t.Context()))
	return open(t, store, cfg)
}

func parseSchema(text string) *upcast.Schema { return must(upcast.Parse("schema.yaml", []byte(text))) }

// parseEvent reads "entity.Component=value@actor". The value is empty for a
// removal, the entity for a resource, and "entity" alone is a despawn.
func parseEvent(text string) ecs.Event {
	text, actor, _ := strings.Cut(text, "@")
	place, value, _ := strings.Cut(text, "=")
	entity, component, _ := strings.Cut(place, ".")
	return ecs.Event{Entity: entity, Component: component, Data: ecs.Value(value), Actor: actor}
}

func formatEvent(e ecs.Event) string {
	return strings.TrimSuffix(fmt.Sprintf("%s.%s=%s@%s", e.Entity, e.Component, e.Data, e.Actor), "@")
}

func delta(tick ecs.Tick, events ...string) ecs.Line {
	line := ecs.Line{Commit: ecs.Commit{Tick: tick}}
	for _, text := range events {
		line.Events = append(line.Events, parseEvent(text))
	}
	return line
}

func frame(tick ecs.Tick, values ...string) ecs.Line {
	state := &ecs.State{}
	state.Apply(delta(tick, values...).Commit)
	return ecs.Line{Commit: ecs.Commit{Tick: tick}, Frame: state}
}

func versioned(version int, line ecs.Line) ecs.Line {
	line.Version = version
	return line
}

func write(t *testing.T, rec *recorder.Recorder, lines ...ecs.Line) {
	t.Helper()
	for _, line := range lines {
		_, err := rec.Write(t.Context(), line)
		check(t, err)
	}
}

func commit(t *testing.T, rec *recorder.Recorder) {
	t.Helper()
	check(t, rec.Commit(t.Context(), rec.NextTick()))
}

// commitsOf returns what is stored for a world, which may not exist.
func commitsOf(t *testing.T, store *eventstore.Store, world string) (commits []ecs.Commit) {
	t.Helper()
	log, err := store.Log(t.Context(), world)
	if errors.Is(err, eventstore.ErrNotFound) {
		return nil
	}
	check(t, err)
	info := must(log.World(t.Context()))
	if info.Empty {
		return nil
	}
	for c, err := range log.Commits(t.Context(), info.First, math.MaxInt64) {
		check(t, err)
		commits = append(commits, c)
	}
	return commits
}

// formatCommit gives "tick: event event", with "v2" after a tick past version 1.
func formatCommit(c ecs.Commit) string {
	words := []string{fmt.Sprint(c.Tick, ":")}
	if c.Version > 1 {
		words[0] = fmt.Sprintf("%d v%d:", c.Tick, c.Version)
	}
	for _, e := range c.Events {
		words = append(words, formatEvent(e))
	}
	return strings.Join(words, " ")
}

// wantHistory compares what is stored for the arena with lines of [formatCommit].
func wantHistory(t *testing.T, store *eventstore.Store, want ...string) {
	t.Helper()
	var got []string
	for _, c := range commitsOf(t, store, arena) {
		got = append(got, formatCommit(c))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("history:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func formatChanges(changes []ecs.Change) string {
	words := make([]string, len(changes))
	for i, c := range changes {
		words[i] = fmt.Sprintf("%s.%s:%s>%s", c.Entity, c.Component, cmp.Or(c.Before, "-"), cmp.Or(c.After, "-"))
	}
	return strings.Join(words, " ")
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}
