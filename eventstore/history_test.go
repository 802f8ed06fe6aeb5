package eventstore_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func TestLongReadsMissAndRepeatNothingBetweenTheirSteps(t *testing.T) {
	// More commits than one step takes, then one tick with more of an entity's events than a step takes.
	history := busyTicks(0, 2100, 2)
	crowded := commitWith(2100)
	for i := range 9000 {
		crowded.Events = append(crowded.Events, ecs.Event{Entity: "1", Component: "Hit", Data: ecs.Value(fmt.Sprint(i))})
	}
	history = append(history, crowded, gold(1<<50, 1))

	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx := t.Context()
		w := openWriter(t, newStore(t), "w", config)
		check(w.Append(ctx, entriesOf(history...)))
		log := w.Log()
		same(t, "commits", must(collect(log.Commits(ctx, 0, 1<<60))), history)

		headers := must(collect(log.Headers(ctx, 0, 1<<60)))
		same(t, "headers", len(headers), len(history))
		for i, h := range headers {
			same(t, "a header", [2]int{int(h.Tick), h.NumEvents}, [2]int{int(history[i].Tick), len(history[i].Events)})
		}

		query := eventstore.HistoryQuery{Filter: eventstore.Filter{Entities: []string{"1"}}}
		want := recordsOf(history[3:], true, func(r eventstore.HistoryEvent) bool { return r.Entity == "1" })
		same(t, "history", must(collect(log.History(ctx, 3, 1<<60, query))), want)

		must(log.Compact(ctx, ecs.Head()))
		same(t, "compacted history", must(collect(log.History(ctx, 3, 1<<60, query))), want)
		same(t, "compacted headers", must(collect(log.Headers(ctx, 0, 1<<60))), headers)
	})
}

func TestPrefixesChooseAlikeHoweverEventsAreStored(t *testing.T) {
	history := randomHistory(5, 0, 60, 30, 8)
	head := history[len(history)-1].Tick
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx := t.Context()
		log := record(t, newStore(t), "w", config, history)
		whole := valuesOf(must(log.State(ctx, ecs.Head(), eventstore.Filter{})))
		for _, filter := range []eventstore.Filter{
			{Prefixes: []string{""}},
			{Prefixes: []string{"1", ""}, Entities: []string{""}},
			{Prefixes: []string{"1", "12"}, Entities: []string{"", "13", "2"}},
			{Prefixes: []string{"\xff"}},
		} {
			chosen := func(id string) bool {
				return slices.Contains(filter.Entities, id) || slices.ContainsFunc(filter.Prefixes, func(p string) bool { return strings.HasPrefix(id, p) })
			}
			same(t, fmt.Sprintf("history with %q", filter), must(collect(log.History(ctx, 0, head, eventstore.HistoryQuery{Filter: filter}))),
				recordsOf(history, true, func(r eventstore.HistoryEvent) bool { return chosen(r.Entity) }))
			want := maps.Clone(whole)
			maps.DeleteFunc(want, func(key [2]string, _ string) bool { return !chosen(key[0]) })
			same(t, fmt.Sprintf("state with %q", filter), valuesOf(must(log.State(ctx, ecs.Head(), filter))), want)
		}
	})
}
