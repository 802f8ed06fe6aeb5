package eventstore_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func commitWith(tick ecs.Tick, events ...ecs.Event) ecs.Commit {
	c := gold(tick, 0)
	c.Events = events
	return c
}

func column[T any](t *testing.T, store *eventstore.Store, query string, args ...any) []T {
	t.Helper()
	return must(pgx.CollectRows(must(store.Pool().Query(t.Context(), query, args...)), pgx.RowTo[T]))
}

// inEveryForm checks a world as it was recorded, from a snapshot, and compacted.
// It ends with a prune, after which the base commit must give the same state.
func inEveryForm(t *testing.T, log *eventstore.Log, checkLog, checkState func()) {
	t.Helper()
	ctx := t.Context()
	for _, change := range []func() error{
		func() error { return nil },
		func() error { _, _, err := log.Snapshot(ctx); return err },
		func() error { return failure(log.Compact(ctx, ecs.Head())) },
	} {
		check(change())
		checkLog()
		checkState()
		same(t, "problems", must(log.Verify(ctx, eventstore.VerifyOptions{})).Problems, nil)
	}
	must(log.Prune(ctx, ecs.Head(), eventstore.PruneOptions{}))
	checkState()
}

func TestValuesComeBackExactlyAndNeverBreakSQL(t *testing.T) {
	longFraction := "0." + strings.Repeat("1", 16384)
	// What was written, and what jsonb shows if that differs.
	cases := [][2]string{
		{`9007199254740993`},
		{`18446744073709551615`},
		{`-0`, `0`},
		{`1.10`},
		{`5e-324`, "0." + strings.Repeat("0", 323) + "5"},
		{`{"b":1,"a":{}}`, `{"a": {}, "b": 1}`},
		{`"a\u0000b"`, "\"a\ufffdb\""},
		{`"a\\u0000b"`},
		{`"\\\u0000"`, "\"\\\\\ufffd\""},
		{`{"\u0000":[1e200000,2]}`, "{\"\ufffd\": [\"1e200000\", 2]}"},
		{`"1e200000"`},
		{`1e131071`, "1" + strings.Repeat("0", 131071)},
		{`10e131071`, `"10e131071"`},
		{`1E-16383`, "0." + strings.Repeat("0", 16382) + "1"},
		{`-1E-16384`, `"-1E-16384"`},
		{`0e+99999999999999999999`, `"0e+99999999999999999999"`},
		{longFraction, `"` + longFraction + `"`},
		{`"\u001d\u001e\u001f"`},
		{"\"\ufdd0\"", "\"\ufdd0\""},
		{`"\ud83d\ude00"`, `"😀"`},
		{`""`},
		{`[null]`},
		{strings.Repeat("[", ecs.MaxDepth) + strings.Repeat("]", ecs.MaxDepth)},
	}
	var history []ecs.Commit
	var shown []string
	for i, c := range cases {
		commit := commitWith(ecs.Tick(i), ecs.Event{Entity: "1", Component: fmt.Sprintf("c%02d", i), Data: ecs.Value(c[0])})
		commit.Inputs, commit.Meta = ecs.Value(c[0]), ecs.Value(c[0])
		if c[1] == "" {
			c[1] = c[0]
		}
		history, shown = append(history, commit), append(shown, c[1])
	}
	head := ecs.Tick(len(history))
	history = append(history, commitWith(head))

	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store := t.Context(), newStore(t)
		log := record(t, store, "w", config, history)
		inEveryForm(t, log, func() {
			same(t, "commits", must(collect(log.Commits(ctx, 0, head))), history)
			for _, query := range []string{
				"data::text FROM worldstore.events",
				"data::text FROM worldstore.history('w', '1')",
				"data::text FROM worldstore.events_between('w', NULL, NULL)",
				"inputs::text FROM worldstore.commits WHERE inputs = meta",
			} {
				same(t, query, column[string](t, store, "SELECT "+query+" ORDER BY tick"), shown)
			}
		}, func() {
			same(t, "state", valuesOf(must(log.State(ctx, ecs.Head(), eventstore.Filter{}))), replay(history))
			same(t, "state_at", column[string](t, store, "SELECT data::text FROM worldstore.state_at('w', $1) ORDER BY component", head), shown)
		})
	})
}

var oddNames = []string{`'; drop table x; --`, `a/b`, `"`, `\`, `%`, `{a,b}`, `NULL`, ` `, `$1`, `世界`, `é`, "e\u0301", `\u0000`, `\N`, strings.Repeat("ü", ecs.MaxNameBytes/2)}

func TestAnyTextIsJustAName(t *testing.T) {
	// Stored names are longest where they hold separators, and an index has to take them.
	random, worst := rand.New(rand.NewPCG(1, 1)), make([]byte, ecs.MaxNameBytes)
	for i := range worst {
		if worst[i] = "\x00\x1d\x1e\x1f"[random.IntN(4)]; random.IntN(7) == 0 {
			worst[i] = byte(' ' + random.IntN(95))
		}
	}
	names := append(slices.Clone(oddNames), "\x00", "a\x00b", "\x1d", "a\x1e", "\x1f\x1f", "\t\n", string(worst))
	var history []ecs.Commit
	for i, name := range names {
		history = append(history, commitWith(ecs.Tick(i), ecs.Event{Entity: name, Component: name, Actor: name, Data: ecs.Value(fmt.Sprint(i))}))
	}
	head := ecs.Tick(len(history))
	history = append(history, commitWith(head))
	// SQL shows NUL and the three separators as noncharacters. No text can hold a NUL.
	inSQL := strings.NewReplacer("\x00", "\ufdd0", "\x1d", "\ufdd1", "\x1e", "\ufdd2", "\x1f", "\ufdd3").Replace

	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store := t.Context(), newStore(t)
		log := record(t, store, "w", config, history)
		inEveryForm(t, log, func() {
			same(t, "commits", must(collect(log.Commits(ctx, 0, head))), history)
			for i, name := range names {
				query := eventstore.HistoryQuery{Actor: name, Filter: eventstore.Filter{Entities: []string{name}, Components: []string{name}}}
				same(t, "history", must(collect(log.History(ctx, 0, head, query))), recordsOf(history[i:i+1], true, func(eventstore.HistoryEvent) bool { return true }))
				same(t, fmt.Sprintf("history(%.20q)", name), column[int](t, store,
					"SELECT data::integer FROM worldstore.history('w', $1) WHERE entity = $2 AND component = $2 AND actor = $2",
					strings.ReplaceAll(name, "\x00", "\ufdd0"), inSQL(name)), []int{i})
			}
			same(t, "events", count(t, store, "worldstore.events WHERE entity = component AND entity = actor"), len(names))
		}, func() {
			want := values{}
			for i, name := range names {
				want[[2]string{inSQL(name), inSQL(name)}] = fmt.Sprint(i)
			}
			same(t, "state_at", stateBySQL(t, store, "w", head), want)
			for _, filter := range []eventstore.Filter{{}, {Entities: names}, {Components: names}} {
				same(t, "state", valuesOf(must(log.State(ctx, ecs.Head(), filter))), replay(history))
			}
			unstorable := eventstore.Filter{Entities: []string{"\xff", "\ufdd0"}}
			same(t, "names that cannot be stored", must(log.State(ctx, ecs.Head(), unstorable)).NumValues(), 0)
		})
	})
}

func TestNamesOfWorldsAndTags(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	for i, name := range oddNames {
		log := record(t, store, name, eventstore.WriterConfig{}, []ecs.Commit{gold(0, i)})
		same(t, "state_at", stateBySQL(t, store, name, 0), values{{"1", "Gold"}: fmt.Sprint(i)})
		if name != " " {
			must(log.Tag(ctx, name, ecs.Head(), eventstore.TagOptions{}))
			same(t, "tags", must(log.Tags(ctx)), []eventstore.Tag{{Name: name}})
		}
	}
	var listed []string
	for _, world := range must(store.Worlds(ctx)) {
		listed = append(listed, world.Name)
	}
	same(t, "worlds", listed, slices.Sorted(slices.Values(oddNames)))

	log := must(store.Log(ctx, "a/b"))
	for _, name := range []string{"", "a\x00", "\x1b[31m", "\xff", strings.Repeat("x", ecs.MaxNameBytes+1)} {
		fails(t, failure(store.OpenWriter(ctx, name, eventstore.WriterConfig{Create: true})), ecs.ErrInvalid, "world name")
		fails(t, failure(log.Fork(ctx, name, ecs.Head())), ecs.ErrInvalid, "world name")
		fails(t, failure(store.Log(ctx, name)), eventstore.ErrNotFound)
		fails(t, failure(log.Resolve(ctx, ecs.AtTag(name))), eventstore.ErrNotFound)
	}
	fails(t, failure(log.Fork(ctx, "%", ecs.Head())), eventstore.ErrExists)
	same(t, "worlds after the refusals", count(t, store, "worldstore.world"), len(oddNames))
}

func TestAnIDUsedAgainHasNoneOfItsOldComponents(t *testing.T) {
	set := func(component string, data ecs.Value) ecs.Event {
		return ecs.Event{Entity: "2", Component: component, Data: data}
	}
	history := []ecs.Commit{
		commitWith(0, set("Health", "1"), set("Name", "1")),
		commitWith(1, set("Health", ""), set("Name", "")),
		commitWith(2, set("Position", "2"), set("Name", "2")),
		commitWith(3, set("Position", ""), set("Name", ""), set("Name", "3"), set("Health", "3"), set("Health", "")),
		commitWith(4),
	}
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		store := newStore(t)
		log := record(t, store, "w", config, history)
		inEveryForm(t, log, func() { checkWorld(t, store, "w", history) }, func() {
			same(t, "state_at", stateBySQL(t, store, "w", 4), values{{"2", "Name"}: "3"})
		})
	})
}

func TestABadEntryIsRefusedAndTheTicksBeforeItStay(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	w := openWriter(t, store, "w", eventstore.WriterConfig{})
	fails(t, w.Append(ctx, entriesOf(gold(-1, 0))), ecs.ErrInvalid, "0 or more")
	data := func(v string) func(*eventstore.Entry) {
		return func(e *eventstore.Entry) { e.Events[0].Data = ecs.Value(v) }
	}
	var history []ecs.Commit
	for cause, spoil := range map[string]func(*eventstore.Entry){
		"strictly increase":   func(e *eventstore.Entry) { e.Tick-- },
		"version -1":          func(e *eventstore.Entry) { e.Version = -1 },
		"year 10000":          func(e *eventstore.Entry) { e.Time = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC) },
		`kind "jump"`:         func(e *eventstore.Entry) { e.Kind = "jump" },
		"inputs":              func(e *eventstore.Entry) { e.Inputs = "{" },
		"meta":                func(e *eventstore.Entry) { e.Meta = "NaN" },
		"schema":              func(e *eventstore.Entry) { e.Schema = "[]" },
		"despawn":             func(e *eventstore.Entry) { e.Events[0] = ecs.Despawn("1") },
		"entity: the name":    func(e *eventstore.Entry) { e.Events[0].Entity = strings.Repeat("x", ecs.MaxNameBytes+1) },
		"component: the name": func(e *eventstore.Entry) { e.Events[0].Component = "\ufdd1" },
		"actor: the name":     func(e *eventstore.Entry) { e.Events[0].Actor = "\xff" },
		`"null"`:              data("null"),
		`"[1, 2]"`:            data("[1, 2]"),
		`"1\x1f2"`:            data("1\x1f2"),
		"UTF-8":               data("\"\xff\""),
		"surrogate":           data(`"\ud800"`),
		"key":                 data(`{"a":1,"a":2}`),
		"512":                 data(strings.Repeat("[", ecs.MaxDepth+1) + strings.Repeat("]", ecs.MaxDepth+1)),
		"32 MiB":              data(strings.Repeat("1", ecs.MaxValueBytes+1)),
	} {
		tick := ecs.Tick(len(history))
		history = append(history, gold(tick, 0))
		entries := entriesOf(goldAt(tick, tick+1, tick+2)...)
		entries[0].Commit = history[tick]
		spoil(&entries[1])
		if err := w.Append(ctx, entries); !errors.Is(err, ecs.ErrInvalid) || !strings.Contains(err.Error(), cause) || w.World().Head != tick {
			t.Fatalf("%s: got %v, and the head %d; want %d", cause, err, w.World().Head, tick)
		}
	}
	same(t, "commits", must(collect(w.Log().Commits(ctx, 0, 99))), history)
}

func TestTheLargestValue(t *testing.T) {
	value := ecs.Value(`"` + strings.Repeat("x", ecs.MaxValueBytes-2) + `"`)
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		store := newStore(t)
		config.SnapshotShare = -1
		log := record(t, store, "w", config, []ecs.Commit{commitWith(0, ecs.Event{Component: "Map", Data: value})})
		if must(log.State(t.Context(), ecs.Head(), eventstore.Filter{})).Value("", "Map") != value {
			t.Error("the value changed")
		}
		same(t, "its size in SQL", column[int](t, store, "SELECT octet_length(data #>> '{}') FROM worldstore.events"), []int{ecs.MaxValueBytes - 2})
	})
}
