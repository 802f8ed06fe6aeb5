package recorder_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

// stage is a world to restore, merge into and upgrade, with its writer.
type stage struct {
	*testing.T
	store *eventstore.Store
	world string
	rec   *recorder.Recorder
}

// newStage opens a new world as a tool would, with the schema in the YAML text, if any.
func newStage(t *testing.T, schema string) *stage {
	t.Helper()
	store, err := eventstore.Open(t.Context(), pgtest.New(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(store.Close)
	s := &stage{T: t, store: store}
	return s.another("w", recorder.Config{Schema: s.schema(schema), UseStoredSchema: true})
}

// another opens a world in the same store.
func (s *stage) another(world string, cfg recorder.Config) *stage {
	s.Helper()
	rec, err := recorder.Open(s.Context(), s.store, world, cfg)
	s.ok(err)
	s.Cleanup(func() { _ = rec.Close(context.Background()) })
	return &stage{T: s.T, store: s.store, world: world, rec: rec}
}

func (s *stage) reopen(cfg recorder.Config) {
	s.Helper()
	s.ok(s.rec.Close(s.Context()))
	s.rec = s.another(s.world, cfg).rec
}

func (s *stage) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *stage) refused(err error, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !errors.Is(err, ecs.ErrInvalid) || !strings.Contains(err.Error(), part) {
			s.Errorf("got %v, want an invalid-input error with %q", err, part)
		}
	}
}

func (s *stage) is(got any, want string) {
	s.Helper()
	if text := fmt.Sprint(got); text != want {
		s.Errorf("got  %s\nwant %s", text, want)
	}
}

func (s *stage) schema(text string) *upcast.Schema {
	s.Helper()
	if text == "" {
		return nil
	}
	schema, err := upcast.Parse("schema.yaml", []byte(text))
	s.ok(err)
	return schema
}

// tick commits events by one actor, each written "entity.Component=JSON", with
// nothing after the sign for a removal.
func (s *stage) tick(actor string, events ...string) {
	s.Helper()
	commit := ecs.Commit{Tick: s.rec.NextTick(), Version: s.rec.Version()}
	for _, text := range events {
		where, value, _ := strings.Cut(text, "=")
		entity, component, _ := strings.Cut(where, ".")
		commit.Events = append(commit.Events, ecs.Event{Entity: entity, Component: component, Data: ecs.Value(value), Actor: actor})
	}
	_, err := s.rec.Write(s.Context(), ecs.Line{Commit: commit})
	s.ok(err)
}

func (s *stage) stored(at ecs.Position) *ecs.State {
	s.Helper()
	s.ok(s.rec.Flush(s.Context()))
	state, err := s.rec.Log().State(s.Context(), at, eventstore.Filter{})
	s.ok(err)
	return state
}

// holds checks the stored head against values written as for tick.
func (s *stage) holds(values ...string) {
	s.Helper()
	var got []string
	for _, c := range ecs.Diff(&ecs.State{}, s.stored(ecs.Head())) {
		got = append(got, c.Entity+"."+c.Component+"="+string(c.After))
	}
	s.is(got, fmt.Sprint(values))
}

func (s *stage) lastCommit() (last ecs.Commit) {
	s.Helper()
	s.ok(s.rec.Flush(s.Context()))
	for commit, err := range s.rec.Log().Commits(s.Context(), s.rec.NextTick()-1, s.rec.NextTick()-1) {
		s.ok(err)
		last = commit
	}
	return last
}

func (s *stage) dryRun(cfg recorder.Config) *recorder.DryRun {
	s.Helper()
	s.ok(s.rec.Flush(s.Context()))
	dry, err := recorder.OpenDryRun(s.Context(), s.store, s.world, cfg)
	s.ok(err)
	return dry
}

// restore restores, after a dry run that must foretell the result.
func (s *stage) restore(opts recorder.RestoreOptions) recorder.RestoreResult {
	s.Helper()
	head := s.rec.NextTick() - 1
	plan, err := s.dryRun(recorder.Config{UseStoredSchema: true}).Restore(s.Context(), opts)
	s.ok(err)
	s.is([]any{plan.Written, plan.Head, s.stored(ecs.Head()).Tick}, fmt.Sprint([]any{false, head, head}))
	result, err := s.rec.Restore(s.Context(), opts)
	s.ok(err)
	plan.Written, plan.Head = len(plan.Changes) > 0, s.rec.NextTick()-1
	s.is(result, fmt.Sprint(plan))
	return result
}

// saveOf reads compact JSON keyed by entity and then component.
func saveOf(version int, entities string) *ecs.State {
	state := &ecs.State{Version: version}
	for id, components := range jsontext.Members(entities) {
		for name, value := range jsontext.Members(components) {
			state.Set(id, name, ecs.Value(value))
		}
	}
	return state
}
