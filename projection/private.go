package projection

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/postgres/session"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/projection/internal/tables"
)

func init() { private.ListProjected, private.DropUnused = listProjected, dropUnused }

func listProjected(ctx context.Context, store any) (list []private.Projected, err error) {
	targets, err := tables.Find(ctx, session.Pool{Pool: store.(*eventstore.Store).Pool()})
	if err != nil {
		return nil, fmt.Errorf("list the projected tables: %w", markOutage(ctx, err))
	}
	for _, t := range targets {
		list = append(list, private.Projected{Into: t.Schema, World: t.World})
	}
	return list, nil
}

func dropUnused(ctx context.Context, store any, p private.Projected, chosen func(name string) bool) error {
	target, pool := tables.Target{Schema: p.Into, World: p.World}, store.(*eventstore.Store).Pool()
	return markOutage(ctx, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return target.DropUnused(ctx, tx, chosen) }))
}
