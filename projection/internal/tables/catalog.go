package tables

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/glob"
)

// labelPrefix starts the comment of every table made here.
const labelPrefix = "Kept by worldstore; do not edit this comment. "

// label is what a table's comment records. A comment is the proof that a table is ours because it
// survives dump and restore, and dies with the table: one made later under the same name has none.
type label struct {
	World     string `json:"world"`           // empty in tables that worlds share
	Match     string `json:"match,omitempty"` // the pattern of those worlds
	Component string `json:"component"`
	History   bool   `json:"history,omitempty"`
	// Table is the name that we gave. A table renamed since then is its owner's to keep.
	Table string `json:"table"`
	Shape shape  `json:"shape"`
}

// labelOf reads a table's comment, and reports whether the table is ours.
func labelOf(table, comment string) (l label, ours bool) {
	text, ours := strings.CutPrefix(comment, labelPrefix)
	ours = ours && json.Unmarshal([]byte(text), &l) == nil && l.Table == table
	return l, ours
}

// pair is the two tables of one component. A name is empty when that table does not exist.
type pair struct {
	present, history string
	shape            shape
	// unidentified lists the tables in which a publication may forbid deletes, for want of a replica identity.
	unidentified []string
}

func (p pair) whole() bool { return p.present != "" && p.history != "" }

// existing lists the tables of the pair that exist.
func (p pair) existing() []string {
	return slices.DeleteFunc([]string{p.present, p.history}, func(name string) bool { return name == "" })
}

// Querier is a pool, a connection or a transaction.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// catalog finds our tables, by component.
func (t *Target) catalog(ctx context.Context, db Querier) (map[string]pair, error) {
	// Going through pg_depend reaches a schema's tables by index; pg_class has none on its namespace.
	rows, _ := db.Query(ctx, `
		SELECT c.relname::text, d.description, c.relreplident = 'd' AND EXISTS (SELECT FROM pg_catalog.pg_publication)
			AND NOT EXISTS (SELECT FROM pg_catalog.pg_index i WHERE i.indrelid = c.oid AND i.indisprimary)
		FROM pg_catalog.pg_namespace n
		JOIN pg_catalog.pg_depend member ON member.refclassid = n.tableoid AND member.refobjid = n.oid
		JOIN pg_catalog.pg_class c ON c.tableoid = member.classid AND c.oid = member.objid
		JOIN pg_catalog.pg_description d ON d.objoid = c.oid AND d.classoid = c.tableoid AND d.objsubid = 0
		WHERE n.nspname = $1::name AND c.relkind = 'r'`, pgx.QueryExecModeExec, t.Schema)
	pairs := map[string]pair{}
	var table, comment string
	var unidentified bool
	_, err := pgx.ForEachRow(rows, []any{&table, &comment, &unidentified}, func() error {
		l, ours := labelOf(table, comment)
		if !ours {
			return nil
		}
		if err := t.adopt(l); err != nil {
			return err
		}
		p := pairs[l.Component]
		if unidentified {
			p.unidentified = append(p.unidentified, table)
		}
		if l.History {
			p.history = table
		} else {
			p.present = table
		}
		p.shape = l.Shape
		pairs[l.Component] = p
		return nil
	})
	return pairs, err
}

// adopt refuses a table that is kept for other worlds. One world of those that share tables can be projected alone.
func (t *Target) adopt(l label) error {
	if t.Match == "" && l.Match != "" && glob.Match(l.Match, t.World) {
		t.Match = l.Match
	}
	owner := fmt.Sprintf("world %q", l.World)
	switch {
	case l.Match == t.Match && (t.shared() || l.World == t.World):
		return nil
	case l.Match != "":
		owner = fmt.Sprintf("the worlds that match %q", l.Match)
	}
	return fmt.Errorf("%w: the SQL schema %q holds the tables of %s; choose another schema, or drop them first", ecs.ErrInvalid, t.Schema, owner)
}

// takenNames lists what a new table cannot be called: every relation and type in the schema, except
// the array types that PostgreSQL moves out of the way by itself.
func (t *Target) takenNames(ctx context.Context, tx pgx.Tx) (names, error) {
	rows, _ := tx.Query(ctx, `
		SELECT c.relname::text FROM pg_catalog.pg_class c
		JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1::name
		UNION ALL
		SELECT y.typname::text FROM pg_catalog.pg_type y
		JOIN pg_catalog.pg_namespace n ON n.oid = y.typnamespace WHERE n.nspname = $1::name AND y.typelem = 0`,
		pgx.QueryExecModeExec, t.Schema)
	taken := names{}
	var name string
	_, err := pgx.ForEachRow(rows, []any{&name}, func() error {
		taken[name] = true
		return nil
	})
	return taken, err
}

// comments returns the statements that label both tables of a component.
func (t *Target) comments(component string, p pair) (statements []string) {
	for _, table := range p.existing() {
		l := label{Match: t.Match, Component: component, History: table == p.history, Table: table, Shape: p.shape}
		if !t.shared() {
			l.World = t.World
		}
		text, _ := json.Marshal(l) // it holds only strings, numbers and booleans
		statements = append(statements, "COMMENT ON TABLE "+t.qualify(table)+" IS "+literal(labelPrefix+string(text)))
	}
	return statements
}
