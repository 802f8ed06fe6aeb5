package tables

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// stage holds a whole history until the columns that it needs are known.
const stage = "worldstore_stage"

// Rebuild replaces what the tables hold by history, which yields batches of updates in tick order,
// starting from nothing. Tables of components that no longer occur are dropped, unless worlds share them.
//
// Old rows are deleted and new ones inserted, because that is the one way of replacing them that
// every snapshot sees whole: to a REPEATABLE READ reader a truncated or swapped table looks empty.
// Readers wait only for tables whose columns change, and those come last.
func (t *Target) Rebuild(ctx context.Context, tx pgx.Tx, history iter.Seq2[[]Update, error]) error {
	if err := t.claimSchema(ctx, tx); err != nil {
		return err
	}
	pairs, err := t.writableCatalog(ctx, tx)
	if err != nil {
		return err
	}
	shapes, numbers := map[string]*shape{}, map[string]int{}
	if t.shared() { // the other worlds' rows need every table and column that there is
		for name, p := range pairs {
			shapes[name], numbers[name] = new(p.shape.clone()), len(numbers)
		}
	}
	if err := copyToStage(ctx, tx, history, shapes, numbers); err != nil {
		return err
	}
	planned := t.plan(pairs, shapes)
	t.expected = slices.Collect(maps.Keys(shapes))
	if err := t.create(ctx, tx, planned); err != nil {
		return err
	}
	refill := func(alters bool) error {
		for _, c := range planned {
			if c.alters() != alters {
				continue
			}
			if err := t.refill(ctx, tx, c, numbers[c.component]); err != nil {
				return fmt.Errorf("table %q: %w", c.to.present, err)
			}
		}
		return nil
	}
	if err := refill(false); err != nil {
		return err
	}

	var obsolete []string
	for component, p := range pairs {
		if shapes[component] == nil {
			obsolete = append(obsolete, p.existing()...)
		}
	}
	if err := t.lock(ctx, tx, append(altered(planned), obsolete...)); err != nil {
		return err
	}
	if err := run(ctx, tx, t.onEach("DROP TABLE ", obsolete, "")); err != nil { // without CASCADE: a view on one is not ours to drop
		return err
	}
	return refill(true)
}

// claimSchema makes the schema if it is absent, and keeps other rebuilds out of it, so that two
// worlds cannot both find it free.
func (t *Target) claimSchema(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, "SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended($1::text, 0))",
		pgx.QueryExecModeExec, "worldstore tables "+t.Schema)
	if err != nil {
		return err
	}
	// IF NOT EXISTS would need the right to create schemas even when there is nothing to create.
	var exists bool
	err = tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = $1::name)",
		pgx.QueryExecModeExec, t.Schema).Scan(&exists)
	if err != nil || exists {
		return err
	}
	return run(ctx, tx, []string{"CREATE SCHEMA " + identifier(t.Schema)})
}

// copyText escapes a field for COPY's text format.
var copyText = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`).Replace

// copyToStage widens the shapes, and gives each new component one, and a number to be staged under.
func copyToStage(ctx context.Context, tx pgx.Tx, history iter.Seq2[[]Update, error], shapes map[string]*shape, numbers map[string]int) error {
	err := run(ctx, tx, []string{"CREATE TEMPORARY TABLE " + stage + " (component integer, entity text, tick bigint, data text) ON COMMIT DROP"})
	if err != nil {
		return err
	}
	var rows bytes.Buffer
	for updates, err := range history {
		if err != nil {
			return err
		}
		for _, update := range updates {
			for _, change := range update.Changes {
				name := change.Component
				if shapes[name] == nil {
					shapes[name], numbers[name] = new(shape), len(numbers)
				}
				fmt.Fprintf(&rows, "%d\t%s\t%d\t%s\n", numbers[name], copyText(entityText(change.Entity)), update.Tick, copyText(shapes[name].admit(change.After)))
			}
		}
		// Not tx.CopyFrom, which on some pools prepares a named statement that a pooler would lose.
		if _, err := tx.Conn().PgConn().CopyFrom(ctx, &rows, "COPY pg_temp."+stage+" FROM STDIN"); err != nil {
			return fmt.Errorf("stage the history: %w", err)
		}
	}
	return run(ctx, tx, []string{"CREATE INDEX ON pg_temp." + stage + " (component)", "ANALYZE pg_temp." + stage + " (component)"})
}

func (t *Target) refill(ctx context.Context, tx pgx.Tx, c change, number int) error {
	empty := t.onEach("DELETE FROM ", c.from.existing(), " WHERE "+t.ownRows())
	source := "SELECT NULLIF(entity, ''), tick, NULLIF(data, '')::jsonb FROM pg_temp." + stage + " WHERE component = " + strconv.Itoa(number)
	statements := slices.Concat(empty, t.alterations(c, !t.shared()), []string{t.insert(c.to, source)}, t.indexes(c), t.comments(c.component, c.to))
	if !t.shared() || !c.from.whole() { // sampling all the worlds' rows for each world would be quadratic
		statements = append(statements, "ANALYZE "+t.qualify(c.to.present)+", "+t.qualify(c.to.history))
	}
	return run(ctx, tx, statements)
}
