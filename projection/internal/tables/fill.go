package tables

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
)

// insert returns the one statement that turns a component's changes into rows of both its tables.
// source is a query for (entity text, tick bigint, data jsonb), with NULL data for a removal. Each
// value lasts until the entity's next change, and the ones that have none are the present.
func (t *Target) insert(p pair, source string) string {
	targets, sources := []string{"entity"}, []string{"entity"}
	if t.shared() {
		targets, sources = append(targets, "world"), append(sources, literal(t.World))
	}
	for _, c := range p.shape.columns() {
		targets, sources = append(targets, identifier(c.name)), append(sources, c.source)
	}
	return fmt.Sprintf(`
		WITH spans AS (
			SELECT entity, data, tick, pg_catalog.lead(tick) OVER (PARTITION BY entity COLLATE "C" ORDER BY tick) AS next
			FROM (%[1]s) AS changes (entity, tick, data)
		), history AS (
			INSERT INTO %[2]s (%[4]s, from_tick, to_tick) SELECT %[5]s, tick, next FROM spans WHERE data IS NOT NULL
		)
		INSERT INTO %[3]s (%[4]s) SELECT %[5]s FROM spans WHERE data IS NOT NULL AND next IS NULL`,
		source, t.qualify(p.history), t.qualify(p.present), strings.Join(targets, ", "), strings.Join(sources, ", "))
}

// batch is the changes to one component, as columns, in tick order.
type batch struct {
	entities, values []string
	ticks            []int64
	// first is the tick of each entity's first change here, if that ends a row already in the tables.
	first map[string]int64
	seen  map[string]bool
}

func (b *batch) add(tick ecs.Tick, c ecs.Change, value string) {
	c.Entity = entityText(c.Entity)
	b.entities, b.ticks, b.values = append(b.entities, c.Entity), append(b.ticks, int64(tick)), append(b.values, value)
	if !b.seen[c.Entity] && c.Before != "" {
		b.first[c.Entity] = int64(tick)
	}
	b.seen[c.Entity] = true
}

// fill applies a batch: it ends the rows that the batch replaces, and adds its own. It never
// prepares by name: the text changes with the columns, and a pooler may be in between.
func (t *Target) fill(ctx context.Context, tx pgx.Tx, p pair, b *batch) error {
	present, history := t.qualify(p.present), t.qualify(p.history)
	var entities []string
	var ticks []int64
	for entity, tick := range b.first {
		if entity != "" {
			entities, ticks = append(entities, entity), append(ticks, tick)
			continue
		}
		_, err := tx.Exec(ctx, fmt.Sprintf(`
			WITH gone AS (DELETE FROM %[1]s WHERE %[3]s AND entity IS NULL)
			UPDATE %[2]s SET to_tick = $1::bigint WHERE %[3]s AND entity IS NULL AND to_tick IS NULL`, present, history, t.ownRows()),
			pgx.QueryExecModeExec, tick)
		if err != nil {
			return err
		}
	}
	if len(entities) > 0 {
		// The lateral lookup pins the plan to one index probe an entity. A join could scan the
		// history instead, whose statistics are always behind, and cost more with every tick.
		_, err := tx.Exec(ctx, fmt.Sprintf(`
			WITH gone AS (DELETE FROM %[1]s WHERE %[3]s AND entity = ANY ($1::text[]))
			UPDATE %[2]s AS h SET to_tick = ended.tick
			FROM ROWS FROM (pg_catalog.unnest($1::text[]), pg_catalog.unnest($2::bigint[])) AS ended (entity, tick),
				LATERAL (SELECT ctid FROM %[2]s WHERE %[3]s AND entity = ended.entity AND to_tick IS NULL LIMIT 1) AS found
			WHERE h.ctid = found.ctid`, present, history, t.ownRows()), pgx.QueryExecModeExec, entities, ticks)
		if err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, t.insert(p, `
		SELECT NULLIF(entity, ''), tick, NULLIF(data, '')::jsonb
		FROM ROWS FROM (pg_catalog.unnest($1::text[]), pg_catalog.unnest($2::bigint[]), pg_catalog.unnest($3::text[])) AS given (entity, tick, data)`),
		pgx.QueryExecModeExec, b.entities, b.ticks, b.values)
	return err
}
