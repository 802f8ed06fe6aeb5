package projection

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read"
)

// Load returns the state of a world at a position, upcast and then selected as
// the options say. The state belongs to the caller. Its Tick is that of the
// commit at or before the position.
//
// The cost is that of the state, however long the history is. Named entities
// and components are filtered in the database, so a few of them do not load the
// world; only a Where with nothing else to narrow it must look at everything.
//
// A position outside the history is an error that matches
// [eventstore.ErrOutOfRange]. Load is safe beside a live writer.
func Load(ctx context.Context, store *eventstore.Store, world string, pos ecs.Position, options Options) (*ecs.State, error) {
	return read.Load(ctx, store, world, pos, read.Options(options))
}
