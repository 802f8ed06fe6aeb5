package projection

import (
	"context"
	"iter"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// Era is a run of ticks, both ends included, in which some entities were written under the same ids.
// In every era but the first, the commit at From is the upgrade, which also removes the former ids.
type Era struct {
	From, To ecs.Tick
	// Entities has the ids of the entities themselves, and of those that upgrades split off them.
	Entities []string
	// Sources has those that they were later split from, which hold other data too.
	Sources []string
}

// Lineage follows entities through the upgrades that renamed or split them, and returns
// eras that cover the world's history. An id may be old or new; one that was used in several
// eras means the entity that had it last. Across a rename it reads all the earlier ticks.
func Lineage(ctx context.Context, store *eventstore.Store, world string, ids ...string) ([]Era, error) {
	return read.Consistently(func() (eras []Era, err error) {
		r, err := read.Open(ctx, store, world, read.Options{})
		if err != nil {
			return nil, err
		}
		found, err := r.Lineage(ctx, ids, true)
		for _, era := range found {
			eras = append(eras, Era(era))
		}
		return eras, err
	})
}

// History is [eventstore.Log.History] that follows the query's entities as [Lineage] does. Prefixes and
// events stay as written, each under the id of its time. An entity that was despawned before a rename,
// and came back after it, is not followed back from its new id.
func History(ctx context.Context, store *eventstore.Store, world string, from, to ecs.Tick, query eventstore.HistoryQuery) iter.Seq2[eventstore.HistoryEvent, error] {
	return func(yield func(eventstore.HistoryEvent, error) bool) {
		ids := slices.DeleteFunc(slices.Clone(query.Entities), func(id string) bool { return id == "" })
		var eras []read.Era
		r, err := read.Open(ctx, store, world, read.Options{})
		if err == nil && len(ids) > 0 {
			eras, err = r.Lineage(ctx, ids, false)
		}
		if err != nil {
			yield(eventstore.HistoryEvent{}, err)
			return
		}
		if len(eras) == 0 {
			r.Log.History(ctx, from, to, query)(yield)
			return
		}
		eras[0].From, eras[len(eras)-1].To = from, to // the log judges the range
		var former []string                           // which the upgrade that opens an era removes
		for _, e := range eras {
			present, q := slices.Concat(e.Entities, e.Sources), query
			if len(ids) < len(query.Entities) {
				present = append(present, "")
			}
			wanted := selector.SetOf(present...).WithPrefixes(q.Prefixes)
			if q.Entities, former = slices.Concat(present, former), present; len(q.Entities)+len(q.Prefixes) == 0 {
				continue
			}
			for event, err := range r.Log.History(ctx, max(from, e.From), min(to, e.To), q) {
				if (err != nil || wanted.Has(event.Entity) || event.Tick == e.From && event.Data == "") && !yield(event, err) || err != nil {
					return
				}
			}
		}
	}
}
