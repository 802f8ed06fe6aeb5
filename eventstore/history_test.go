package eventstore_test

import (
	"fmt"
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
