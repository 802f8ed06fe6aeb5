package tables

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/postgres/sqlstate"
)

// lockPause is how long readers have the tables to themselves between two attempts to lock them.
const lockPause = 200 * time.Millisecond

// change takes the tables of one component from what exists to what the data needs.
type change struct {
	component string
	from, to  pair
}

// alters reports whether an existing table gets other columns, which locks its readers out.
func (c change) alters() bool {
	return len(c.from.existing()) > 0 && !slices.EqualFunc(c.from.shape.columns(), c.to.shape.columns(),
		func(a, b column) bool { return a.name == b.name && a.sqlType == b.sqlType })
}

// gathers reports whether a column for each field gives way to one for the whole value.
func (c change) gathers() bool { return c.from.shape.Record && !c.to.shape.Record }

// replicaIdentity lets rows be deleted and updated under a publication. No key can serve, as a resource's entity is NULL.
func (t *Target) replicaIdentity(tables ...string) []string {
	return t.onEach("ALTER TABLE ", tables, " REPLICA IDENTITY FULL")
}

// writableCatalog is catalog, after giving a replica identity to the tables that need one.
func (t *Target) writableCatalog(ctx context.Context, tx pgx.Tx) (map[string]pair, error) {
	pairs, err := t.catalog(ctx, tx)
	if err != nil {
		return nil, err
	}
	var tables []string
	for _, p := range pairs {
		tables = append(tables, p.unidentified...)
	}
	if err := t.lock(ctx, tx, tables); err != nil {
		return nil, err
	}
	return pairs, run(ctx, tx, t.replicaIdentity(tables...))
}

// create makes the tables that are missing, without indexes, and records their names in changes.
func (t *Target) create(ctx context.Context, tx pgx.Tx, changes []change) error {
	if !slices.ContainsFunc(changes, func(c change) bool { return !c.from.whole() }) {
		return nil
	}
	taken, err := t.takenNames(ctx, tx)
	if err != nil {
		return err
	}
	var statements, made []string
	for i := range changes {
		c := &changes[i]
		columns := t.ifShared("world text NOT NULL, ") + "entity text"
		for _, col := range c.to.shape.columns() {
			columns += ", " + identifier(col.name) + " " + col.sqlType
		}
		if c.to.present == "" {
			c.to.present = taken.claim(c.component, "")
			statements = append(statements, fmt.Sprintf("CREATE TABLE %s (%s)", t.qualify(c.to.present), columns))
			made = append(made, c.to.present)
		}
		if c.to.history == "" {
			c.to.history = taken.claim(c.component, historySuffix)
			statements = append(statements, fmt.Sprintf("CREATE TABLE %s (%s, from_tick bigint NOT NULL, to_tick bigint)", t.qualify(c.to.history), columns))
			made = append(made, c.to.history)
		}
	}
	return run(ctx, tx, append(statements, t.replicaIdentity(made...)...))
}

// indexes returns the statements that index the tables that create made. Neither has a primary
// key, because a resource's entity is NULL.
func (t *Target) indexes(c change) []string {
	var statements []string
	if c.from.present == "" {
		statements = append(statements, "CREATE UNIQUE INDEX ON "+t.qualify(c.to.present)+" ("+t.ifShared("world, ")+"entity)")
	}
	if c.from.history == "" {
		// NULL sorts last, so this finds an entity's current row as well as its row at any tick.
		statements = append(statements, "CREATE INDEX ON "+t.qualify(c.to.history)+" ("+t.ifShared("world, ")+"entity, to_tick)")
	}
	return statements
}

// alterations returns the statements that give existing tables their new columns. Changing a table
// in place keeps the views, grants and indexes that people have put on it. Values are converted
// unless the tables have been emptied.
func (t *Target) alterations(c change, emptied bool) []string {
	if c.gathers() && !emptied {
		return t.gather(c.from)
	}
	before, after := c.from.shape.columns(), c.to.shape.columns()
	var clauses []string
	for _, old := range before {
		if !slices.ContainsFunc(after, old.sameName) {
			clauses = append(clauses, "DROP COLUMN IF EXISTS "+identifier(old.name))
		}
	}
	for _, col := range after {
		name := identifier(col.name)
		i := slices.IndexFunc(before, col.sameName)
		switch {
		case i < 0:
			clauses = append(clauses, "ADD COLUMN "+name+" "+col.sqlType)
		case before[i].sqlType != col.sqlType:
			using := name + "::" + col.sqlType
			if emptied || before[i].sqlType == "jsonb" { // a column leaves jsonb only if it held nothing but nulls
				using = "NULL"
			} else if col.sqlType == "jsonb" {
				using = "pg_catalog.to_jsonb(" + name + ")"
			}
			clauses = append(clauses, "ALTER COLUMN "+name+" TYPE "+col.sqlType+" USING "+using)
		}
	}
	if len(clauses) == 0 {
		return nil
	}
	return t.onEach("ALTER TABLE ", c.from.existing(), " "+strings.Join(clauses, ", "))
}

// lock takes the tables away from their readers until the transaction ends. It gives way well within
// deadlock_timeout and tries again, so that a reader is never the victim of a deadlock with it, and
// readers do not queue behind it while it waits for one long query.
func (t *Target) lock(ctx context.Context, tx pgx.Tx, tables []string) error {
	if len(tables) == 0 {
		return nil
	}
	for {
		err := pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error {
			return run(ctx, savepoint, []string{
				"SET LOCAL lock_timeout = '200ms'",
				"LOCK TABLE " + strings.Join(t.onEach("", tables, ""), ", ") + " IN ACCESS EXCLUSIVE MODE",
				"SET LOCAL lock_timeout = 0",
			})
		})
		if sqlstate.Of(err) != "55P03" { // lock_not_available
			return err
		}
		if err := retry.Sleep(ctx, lockPause); err != nil {
			return err
		}
	}
}

// run sends statements without parameters in one round trip.
func run(ctx context.Context, tx pgx.Tx, statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	err := tx.Conn().PgConn().Exec(ctx, strings.Join(statements, ";\n")).Close()
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Detail != "" {
		return fmt.Errorf("%w: %s", err, pgErr.Detail) // the detail names the view that is in the way
	}
	return err
}
