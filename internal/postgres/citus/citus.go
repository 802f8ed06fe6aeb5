// Package citus shards worldstore's tables on a Citus cluster.
//
// Its SQL is not in queries/ because it is DDL, and names functions that exist
// only on such a cluster.
package citus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/postgres/session"
	"github.com/worldstore/worldstore/internal/postgres/sqlstate"
)

const (
	// directory is copied to every node, so that views can join it inside any shard.
	directory = "worldstore.directory"
	// anchor is the table whose shards the others are placed beside.
	anchor = "worldstore.family"
)

// localTables lists the tables with a family that are still on the coordinator
// alone, the anchor first. Citus's catalogue marks such a table ('n', 's'), if at all.
const localTables = `
SELECT format('worldstore.%I', c.relname)
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attname = 'family'
WHERE c.relnamespace = 'worldstore'::regnamespace AND c.relkind = 'r'
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_dist_partition p WHERE p.logicalrelid = c.oid AND (p.partmethod, p.repmodel) <> ('n', 's'))
ORDER BY c.relname <> 'family', c.relname`

// copyFunctions gives the workers the functions that read no table, which a query on a shard may
// call. Citus finds by itself only those that a view names, or that were made after the extension.
// It has a transaction of its own, since Citus copies no rows after it. The lock is against a second caller.
const copyFunctions = `
LOCK TABLE worldstore.format IN SHARE UPDATE EXCLUSIVE MODE;
SELECT pg_catalog.create_distributed_function(oid) FROM pg_catalog.pg_proc WHERE pronamespace = 'worldstore'::regnamespace AND proparallel = 's'`

// Distribute shards by family every table that is not sharded yet, in one transaction.
func Distribute(ctx context.Context, pool *pgxpool.Pool) error {
	if err := checkExtension(ctx, pool); err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, copyFunctions); err != nil {
		return err
	}
	for {
		err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error { return distribute(ctx, tx) })
		if !errors.Is(err, errTablesBusy) {
			return err
		}
		if ended := retry.Sleep(ctx, lockWait); ended != nil {
			return fmt.Errorf("%w: %w", err, ended)
		}
	}
}

func checkExtension(ctx context.Context, pool *pgxpool.Pool) error {
	var installed *string
	err := pool.QueryRow(ctx, "SELECT installed_version FROM pg_catalog.pg_available_extensions WHERE name = 'citus'",
		pgx.QueryExecModeExec).Scan(&installed)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return errors.New("this server does not have the Citus extension")
	case err == nil && installed == nil:
		return errors.New("this database does not use Citus; run CREATE EXTENSION citus in it on every node, and add the workers with citus_add_node")
	}
	return err
}

func distribute(ctx context.Context, tx pgx.Tx) error {
	tables, err := listLocal(ctx, tx)
	if err != nil || len(tables) == 0 {
		return err
	}
	if err := lock(ctx, tx, tables); err != nil {
		return err
	}
	// Another call may have held the locks first.
	if tables, err = listLocal(ctx, tx); err != nil || len(tables) == 0 {
		return err
	}
	for _, table := range tables {
		call := "create_distributed_table($1::regclass, 'family', colocate_with => '" + anchor + "')"
		switch table {
		case directory:
			call = "create_reference_table($1::regclass)"
		case anchor:
			call = "create_distributed_table($1::regclass, 'family', colocate_with => 'none')"
		}
		// Citus copies the rows to the shards, and leaves the originals taking up space.
		for _, call := range []string{call, "truncate_local_data_after_distributing_table($1::regclass)"} {
			if _, err := tx.Exec(ctx, "SELECT pg_catalog."+call, pgx.QueryExecModeExec, table); err != nil {
				return fmt.Errorf("%s: %w", table, err)
			}
		}
	}
	_, err = tx.Exec(ctx, views)
	return err
}

// views restates three public views, with the same rows, so that Citus can plan
// more queries on them. On one server these forms would only be slower.
//
// Citus joins a UNION to something else only if an equality ties its arms to one
// family. The barrier keeps each use of the view a subquery of its own: Citus
// takes two UNIONs at one level to be of the same family, and would join them
// shard by shard, losing rows.
//
// OFFSET brings the worlds to the coordinator, where a function can take their
// columns as arguments.
const views = `
CREATE OR REPLACE VIEW worldstore.events WITH (security_barrier) AS
SELECT name AS world, tick, seq, entity, component, data::jsonb AS data, actor, version
FROM worldstore.stored_event JOIN worldstore.family USING (family);

CREATE OR REPLACE VIEW worldstore.commits WITH (security_barrier) AS
SELECT name AS world, tick, time, version, kind, inputs::jsonb AS inputs, meta::jsonb AS meta
FROM worldstore.stored_commit JOIN worldstore.family USING (family);

CREATE OR REPLACE VIEW worldstore.worlds AS
SELECT w.name, w.first_tick AS first, w.head, w.version, p.name AS parent, w.fork_tick
FROM worldstore.world w (family, world, name, parent, fork_tick) -- finalizing renames the last
LEFT JOIN worldstore.world p ON p.family = w.family AND p.world = w.parent
WHERE w.name IS NOT NULL
OFFSET 0`

func listLocal(ctx context.Context, tx pgx.Tx) ([]string, error) {
	rows, _ := tx.Query(ctx, localTables, pgx.QueryExecModeExec) // the error comes with the rows
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// lockWait is below PostgreSQL's default deadlock_timeout. Writers take the
// tables in another order, so it is this transaction that gives way, not theirs.
const lockWait = 300 * time.Millisecond

var errTablesBusy = errors.New("other transactions kept using the tables")

func lock(ctx context.Context, tx pgx.Tx, tables []string) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(
		"SET LOCAL lock_timeout = %d; LOCK TABLE %s IN ACCESS EXCLUSIVE MODE; SET LOCAL lock_timeout = 0; %s",
		lockWait.Milliseconds(), strings.Join(tables, ", "), session.NoTimeLimit))
	if sqlstate.GaveWay(err) {
		return errTablesBusy
	}
	return err
}
