package projection

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/postgres/session"
	"github.com/worldstore/worldstore/projection/internal/tables"
)

// Projected is a SQL schema with tables that [Project] or [ProjectMatching] keeps for a world.
type Projected struct{ Into, World string }

// ListProjected finds them all, in order, whether or not the world or its checkpoint is still there.
func ListProjected(ctx context.Context, store *eventstore.Store) (list []Projected, err error) {
	targets, err := tables.Find(ctx, session.Pool{Pool: store.Pool()})
	if err != nil {
		return nil, fmt.Errorf("list the projected tables: %w", markOutage(ctx, err))
	}
	for _, t := range targets {
		list = append(list, Projected{t.Schema, t.World})
	}
	return list, nil
}

// DropUnused drops the tables of the chosen components, and the columns of the chosen keys, that hold
// no value. Tables that worlds share need it to forget a name, since a rebuild leaves theirs in place.
func (p Projected) DropUnused(ctx context.Context, store *eventstore.Store, chosen func(name string) bool) error {
	target := tables.Target{Schema: p.Into, World: p.World}
	return markOutage(ctx, pgx.BeginFunc(ctx, store.Pool(), func(tx pgx.Tx) error { return target.DropUnused(ctx, tx, chosen) }))
}
