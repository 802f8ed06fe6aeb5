package savefile_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/savefile"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func newStore(t *testing.T) *eventstore.Store {
	t.Helper()
	store := must(eventstore.Open(t.Context(), pgtest.New(t)))(t)
	t.Cleanup(store.Close)
	return store
}

func importText(t *testing.T, store *eventstore.Store, world, text string, opts savefile.ImportOptions) (savefile.ImportResult, error) {
	return savefile.Import(t.Context(), store, world, strings.NewReader(text), opts)
}

func mustImport(t *testing.T, store *eventstore.Store, world, text string) savefile.ImportResult {
	t.Helper()
	return must(importText(t, store, world, text, savefile.ImportOptions{}))(t)
}

func exportText(t *testing.T, store *eventstore.Store, world string, opts savefile.ExportOptions) string {
	t.Helper()
	var out bytes.Buffer
	must(savefile.Export(t.Context(), store, world, &out, opts))(t)
	return out.String()
}

func load(t *testing.T, store *eventstore.Store, world string, at ecs.Position) *ecs.State {
	t.Helper()
	return must(projection.Load(t.Context(), store, world, at, projection.Options{AsWritten: true}))(t)
}

func logOf(t *testing.T, store *eventstore.Store, world string) *eventstore.Log {
	t.Helper()
	return must(store.Log(t.Context(), world))(t)
}

// frame is a state as JSON text by entity and component, made with nothing of this package.
type frame map[string]map[string]json.RawMessage

// wantFrame checks a tick as Go loads it and as SQL shows it. PostgreSQL judges the latter.
func wantFrame(t *testing.T, store *eventstore.Store, world string, tick ecs.Tick, want frame) {
	t.Helper()
	state, values := load(t, store, world, ecs.AtTick(tick)), 0
	for id, components := range want {
		for name, value := range components {
			if got := state.Value(id, name); string(got) != string(value) && !got.Equal(must(ecs.ParseValue(value))(t)) {
				t.Fatalf("tick %d: %s of %q loads as %s, want %s", tick, name, id, got, value)
			}
			values++
		}
	}
	if state.NumValues() != values {
		t.Fatalf("tick %d loads %d values, want %d", tick, state.NumValues(), values)
	}
	var rows, equal int
	err := store.Pool().QueryRow(t.Context(), `
		WITH want AS MATERIALIZED (SELECT $3::text::jsonb AS frame)
		SELECT count(*), count(DISTINCT (entity, component)) FILTER (WHERE data = frame #> ARRAY[coalesce(entity, ''), component])
		FROM worldstore.state_at($1, $2), want`,
		world, int64(tick), string(must(json.Marshal(want))(t))).Scan(&rows, &equal)
	if err != nil || rows != values || equal != values {
		t.Fatalf("tick %d: state_at has %d rows, %d of them right, want %d: %v", tick, rows, equal, values, err)
	}
}
