package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	holders   = players + 2*zoneChunks
	totalGold = holders * startingGold
)

// census is what there is in the two zones and between them.
type census struct{ players, items, doubled, gold, travelling int }

func (c census) String() string {
	return fmt.Sprintf("%d players, %d of them between zones; %d items; %d gold", c.players, c.travelling, c.items, c.gold)
}

const censusSQL = `
WITH everything AS (
    SELECT s.entity, s.component, s.data, false AS travelling
    FROM worldstore.worlds w, worldstore.state_at(w.name, w.head) s WHERE w.name IN ('east', 'west') AND w.head IS NOT NULL
  UNION ALL
    SELECT e.key, c.key, c.value, true
    FROM worldstore.transfers t, jsonb_each(t.contents::jsonb) e, jsonb_each(e.value) c WHERE t."from" IN ('east', 'west')
)
SELECT count(*) FILTER (WHERE component = 'Position'), count(*) FILTER (WHERE component = 'Item'),
       count(*) - count(DISTINCT (entity, component)), coalesce(sum(data::text::int) FILTER (WHERE component = 'Gold'), 0),
       count(*) FILTER (WHERE component = 'Position' AND travelling)
FROM everything`

// audit counts everything at one instant, while the zones run, and fails unless each player and item is in exactly one place.
func audit(ctx context.Context, pool *pgxpool.Pool) (c census, err error) {
	err = pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, censusSQL).Scan(&c.players, &c.items, &c.doubled, &c.gold, &c.travelling)
	})
	if err == nil && (c.players != players || c.items != holders*itemsEach || c.doubled > 0) {
		err = fmt.Errorf("the realm should have %d players and %d items, once each, and %d values are doubled", players, holders*itemsEach, c.doubled)
	}
	return c, err
}
