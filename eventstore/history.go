package eventstore

import (
	"context"
	"iter"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

// Filter narrows a read by stored names. A nil list means all, and an empty one
// none. Filtered reads use indexes, so they check the pages that they read but
// not the checksums of whole commits. A page whose own list of names is damaged
// may be passed over: [Log.Verify] finds that.
type Filter struct {
	Entities   []string // "" stands for the resources
	Components []string
	// Prefixes adds to Entities those whose ids start with one of these. With any, a nil Entities means no others.
	// The prefix "" chooses all, and the resources too.
	Prefixes []string
}

// HistoryQuery chooses events. The zero value chooses all.
type HistoryQuery struct {
	Filter
	Actor  string   // "" for anyone, unless there are Actors
	Actors []string // more of them
}

// HistoryEvent is an event with what its commit says of it.
type HistoryEvent struct {
	Tick    ecs.Tick
	Time    time.Time
	Version int
	ecs.Event
}

// History yields the chosen events from one tick to another, both included, in
// order and as written. It reads in steps as [Log.Commits] does.
func (l *Log) History(ctx context.Context, from, to ecs.Tick, query HistoryQuery) iter.Seq2[HistoryEvent, error] {
	return func(yield func(HistoryEvent, error) bool) {
		filter := layout.NewFilter(query.Entities, query.Components, query.Prefixes...)
		search := layout.NewSearch(filter.By(append([]string{query.Actor}, query.Actors...)))
		walk(ctx, l, from, to, func(v *view, from, to int64) ([]HistoryEvent, int64, error) {
			found, reached, err := v.tables.Search(ctx, search, v.spansOf(from, to)[0])
			if err == nil && l.seen != nil {
				err = v.checkNotThinnedSince(ctx, *l.seen, from, reached)
			}
			events := make([]HistoryEvent, len(found))
			for i, m := range found {
				events[i] = HistoryEvent{Tick: ecs.Tick(m.Tick), Time: m.Time, Version: int(m.Version), Event: m.Event}
			}
			return events, reached, err
		})(yield)
	}
}
