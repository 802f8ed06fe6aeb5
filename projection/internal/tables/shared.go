package tables

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// shared reports whether the tables hold several worlds. Each is then rebuilt and
// continued by itself, so tables and columns are only ever added or widened.
func (t *Target) shared() bool { return t.Match != "" }

func (t *Target) ifShared(sql string) string {
	if t.shared() {
		return sql
	}
	return ""
}

// ownRows is the condition that picks the rows of the target's world.
func (t *Target) ownRows() string {
	if t.shared() {
		return "world = " + literal(t.World)
	}
	return "true"
}

// checkRows returns [ErrStale] if a table has no row of the world: it was dropped, and made again for another.
func (t *Target) checkRows(ctx context.Context, tx pgx.Tx, pairs map[string]pair) error {
	for _, p := range pairs {
		rows, _ := tx.Query(ctx, fmt.Sprintf("SELECT EXISTS (SELECT FROM %s WHERE %s) AND EXISTS (SELECT FROM %s WHERE %[2]s)",
			t.qualify(p.present), t.ownRows(), t.qualify(p.history)), pgx.QueryExecModeExec)
		if found, err := pgx.CollectOneRow(rows, pgx.RowTo[bool]); err != nil {
			return err
		} else if !found {
			return ErrStale
		}
	}
	return nil
}

// gather returns the statements that replace the columns of a record's fields by one that holds the object.
// A field that was null is left out, as its column cannot tell it from a missing one.
func (t *Target) gather(p pair) []string {
	const interim = `"worldstore: the whole value"` // a field may be called value
	members, drops := []string{"(NULL::text, NULL::jsonb)"}, ""
	for i, c := range p.shape.columns() {
		members = append(members, fmt.Sprintf("(%s, pg_catalog.to_jsonb(old.%s))", literal(p.shape.Fields[i].Key), identifier(c.name)))
		drops += ", DROP COLUMN " + identifier(c.name)
	}
	var statements []string
	for _, name := range p.existing() {
		table := t.qualify(name)
		statements = append(statements,
			"ALTER TABLE "+table+" ADD COLUMN "+interim+" jsonb",
			"UPDATE "+table+" AS old SET "+interim+" = (SELECT COALESCE(pg_catalog.jsonb_object_agg(m.key, m.value), '{}') FROM (VALUES "+
				strings.Join(members, ", ")+") AS m (key, value) WHERE m.value IS NOT NULL)")
		if drops != "" {
			statements = append(statements, "ALTER TABLE "+table+drops[1:])
		}
		statements = append(statements, "ALTER TABLE "+table+" RENAME COLUMN "+interim+" TO "+valueColumn)
	}
	return statements
}

// KeepOnly deletes the rows of every world but these from shared tables.
func (t *Target) KeepOnly(ctx context.Context, tx pgx.Tx, worlds []string) error {
	pairs, err := t.writableCatalog(ctx, tx)
	if err != nil {
		return err
	}
	for _, p := range pairs {
		for _, table := range p.existing() {
			if _, err := tx.Exec(ctx, "DELETE FROM "+t.qualify(table)+" WHERE world <> ALL ($1::text[])", pgx.QueryExecModeExec, worlds); err != nil {
				return err
			}
		}
	}
	return nil
}

// DropUnused drops from shared tables those of the chosen components, and the columns of the chosen keys, in which no world has a value.
func (t *Target) DropUnused(ctx context.Context, tx pgx.Tx, chosen func(name string) bool) error {
	if err := t.claimSchema(ctx, tx); err != nil {
		return err
	}
	pairs, err := t.catalog(ctx, tx)
	if err != nil || !t.shared() {
		return err
	}
	for component, p := range pairs {
		if !p.whole() || !chosen(component) && !slices.ContainsFunc(p.shape.Fields, func(f field) bool { return chosen(f.Key) }) {
			continue
		}
		if err := t.lock(ctx, tx, p.existing()); err != nil {
			return err
		}
		statements, err := t.dropsOf(ctx, tx, component, p, chosen)
		if err == nil {
			err = run(ctx, tx, statements)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Target) dropsOf(ctx context.Context, tx pgx.Tx, component string, p pair, chosen func(string) bool) (statements []string, err error) {
	unused := func(name, column string) (none bool) {
		if err == nil && chosen(name) {
			err = tx.QueryRow(ctx, "SELECT NOT EXISTS (SELECT FROM "+t.qualify(p.history)+" WHERE "+identifier(column)+" IS NOT NULL)", pgx.QueryExecModeExec).Scan(&none)
		}
		return none
	}
	if unused(component, "world") {
		return []string{"DROP TABLE " + t.qualify(p.present) + ", " + t.qualify(p.history)}, nil
	}
	var kept []field
	columns := p.shape.columns()
	for i, f := range p.shape.Fields {
		if !unused(f.Key, columns[i].name) {
			kept = append(kept, f)
			continue
		}
		statements = append(statements, t.onEach("ALTER TABLE ", p.existing(), " DROP COLUMN "+identifier(columns[i].name))...)
	}
	p.shape.Fields = kept
	return append(statements, t.comments(component, p)...), err
}
