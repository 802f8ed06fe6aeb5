package tables

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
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

func (b *batch) add(c Change, value string) {
	c.Entity = entityText(c.Entity)
	b.entities, b.ticks, b.values = append(b.entities, c.Entity), append(b.ticks, int64(c.Tick)), append(b.values, value)
	if !b.seen[c.Entity] && c.Before != "" {
		b.first[c.Entity] = int64(c.Tick)
	}
	b.seen[c.Entity] = true
}

// statement is SQL and its arguments.
type statement struct {
	sql  string
	args []any
}

// newStatement never prepares by name: the text changes with the columns, and a pooler may be in between.
func newStatement(sql string, args ...any) statement {
	return statement{sql, append([]any{pgx.QueryExecModeExec}, args...)}
}

// statements returns what applies a batch: one statement ends the rows that it replaces, and one adds its own.
func (t *Target) statements(p pair, b *batch) []statement {
	present, history := t.qualify(p.present), t.qualify(p.history)
	var all []statement
	var entities []string
	var ticks []int64
	for entity, tick := range b.first {
		if entity != "" {
			entities, ticks = append(entities, entity), append(ticks, tick)
			continue
		}
		all = append(all, newStatement(fmt.Sprintf(`
			WITH gone AS (DELETE FROM %[1]s WHERE %[3]s AND entity IS NULL)
			UPDATE %[2]s SET to_tick = $1::bigint WHERE %[3]s AND entity IS NULL AND to_tick IS NULL`, present, history, t.ownRows()), tick))
	}
	if len(entities) > 0 {
		// The lateral lookup pins the plan to one index probe an entity. A join could scan the
		// history instead, whose statistics are always behind, and cost more with every tick.
		all = append(all, newStatement(fmt.Sprintf(`
			WITH gone AS (DELETE FROM %[1]s WHERE %[3]s AND entity = ANY ($1::text[]))
			UPDATE %[2]s AS h SET to_tick = ended.tick
			FROM ROWS FROM (pg_catalog.unnest($1::text[]), pg_catalog.unnest($2::bigint[])) AS ended (entity, tick),
				LATERAL (SELECT ctid FROM %[2]s WHERE %[3]s AND entity = ended.entity AND to_tick IS NULL LIMIT 1) AS found
			WHERE h.ctid = found.ctid`, present, history, t.ownRows()), entities, ticks))
	}
	return append(all, newStatement(t.insert(p, `
		SELECT NULLIF(entity, ''), tick, NULLIF(data, '')::jsonb
		FROM ROWS FROM (pg_catalog.unnest($1::text[]), pg_catalog.unnest($2::bigint[]), pg_catalog.unnest($3::text[])) AS given (entity, tick, data)`),
		b.entities, b.ticks, b.values))
}
