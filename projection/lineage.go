package projection

import (
	"context"
	"iter"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read"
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
		if r, err := read.Open(ctx, store, world, read.Options{}); err != nil {
			yield(eventstore.HistoryEvent{}, err)
		} else {
			r.History(ctx, from, to, query)(yield)
		}
	}
}
