package eventstore_test

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// A page spells a tick's offset and an event's place in one of several ways, by size.
func TestPagesKeepTicksAndPlacesOfEverySize(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	var history []ecs.Commit
	var want [][2]int64
	for _, tick := range []ecs.Tick{0, 1, 16, 60, 95, 96, 2015, 2016, 49_999, 50_000, 1 << 40} {
		commit := ecs.Commit{Tick: tick, Events: make([]ecs.Event, 1)}
		if tick == 96 {
			commit.Events = make([]ecs.Event, 50_002)
		}
		for seq := range commit.Events {
			commit.Events[seq] = ecs.Event{Entity: "e", Component: "C", Data: "1"}
			want = append(want, [2]int64{int64(tick), int64(seq)})
		}
		history = append(history, commit)
	}
	w := openWriter(t, store, "w", eventstore.WriterConfig{Packed: true})
	check(w.Append(ctx, entriesOf(history...)))

	for i, commit := range must(collect(w.Log().Commits(ctx, 0, 1<<40))) {
		same(t, "tick and count", [2]int{int(commit.Tick), len(commit.Events)}, [2]int{int(history[i].Tick), len(history[i].Events)})
	}
	for _, from := range []string{"worldstore.events", "worldstore.history('w', 'e')"} {
		rows := must(store.Pool().Query(ctx, "SELECT ARRAY[tick, seq] FROM "+from+" ORDER BY tick, seq"))
		same(t, from, must(pgx.CollectRows(rows, pgx.RowTo[[2]int64])), want)
	}
}
