// Package migrations holds worldstore's database schema as embedded goose files.
//
// [Up] applies them, as "worldctl db migrate" does, and [Finalize] then raises the format.
// Everything is made inside the schema "worldstore", goose's version table
// included, so an application's own goose migrations neither see nor disturb it.
package migrations

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"embed"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/postgres/session"
	"github.com/worldstore/worldstore/internal/postgres/sqlstate"
)

//go:embed *.sql
var files embed.FS

// lockID is "worldsto" in ASCII, and differs from the id that goose gives a host's own lock.
const lockID = 0x776f726c6473746f

// Up applies the migrations that the database lacks. Any number of processes
// may call it at once. It needs no superuser, only the right to create the
// schema "worldstore" or to create objects in it.
//
// A new database starts in the newest format. Any other keeps its own, so that
// the programs that use it go on working, until [Finalize].
//
// A step that cannot have its locks at once gives way and is tried again until
// ctx ends, because every game's statements would queue up behind it.
//
// Up makes two connections of its own with the pool's settings, so that it
// works with a pool of any size and behind a transaction-mode pooler.
func Up(ctx context.Context, pool *pgxpool.Pool) error {
	if err := underLock(ctx, pool, func(db *sql.DB) error { return apply(ctx, db) }); err != nil {
		return fmt.Errorf("migrate the database: %w", err)
	}
	return nil
}

// Latest returns the number of this release's last migration.
func Latest() int64 {
	entries, _ := files.ReadDir(".") // embedded, and in order of name
	number, _ := goose.NumericComponent(entries[len(entries)-1].Name())
	return number
}

func openBeside(pool *pgxpool.Pool) *sql.DB {
	config := pool.Config()
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	var hooks []stdlib.OptionOpenDB
	if config.BeforeConnect != nil {
		hooks = append(hooks, stdlib.OptionBeforeConnect(config.BeforeConnect))
	}
	if config.AfterConnect != nil {
		hooks = append(hooks, stdlib.OptionAfterConnect(config.AfterConnect))
	}
	return sql.OpenDB(connector{stdlib.GetConnector(*config.ConnConfig, hooks...)})
}

// connector gives every transaction our settings. goose has no hook for that,
// and a setting for the whole session would not survive a pooler.
type connector struct{ driver.Connector }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	opened, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	conn := connection{opened.(*stdlib.Conn)}
	if err := session.CheckEncoding(conn.Conn.Conn()); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// giveWay keeps a step from holding games up, while it waits for a lock or if its process is paused.
const giveWay = "SET LOCAL lock_timeout = '200ms'; SET LOCAL idle_in_transaction_session_timeout = '15s'"

// Citus refuses to make a function after a transaction has changed shards in parallel. Plain PostgreSQL ignores the setting.
const oneShardAtATime = "SET LOCAL citus.multi_shard_modify_mode = 'sequential'"

type connection struct{ *stdlib.Conn }

func (c connection) BeginTx(ctx context.Context, _ driver.TxOptions) (driver.Tx, error) {
	tx, err := c.Conn.BeginTx(ctx, driver.TxOptions{Isolation: driver.IsolationLevel(sql.LevelReadCommitted)})
	if err != nil {
		return nil, err
	}
	if _, err := c.ExecContext(ctx, session.Text+"; "+session.NoTimeLimit+"; "+giveWay+"; "+oneShardAtATime, nil); err != nil {
		_ = tx.Rollback()
		return nil, err
	}
	return tx, nil
}

// underLock runs steps that are safe to repeat, with no other process at it, until none has given way.
func underLock(ctx context.Context, pool *pgxpool.Pool, steps func(*sql.DB) error) error {
	db := openBeside(pool)
	defer db.Close()
	// goose's own lock is a session lock, which a pooler breaks, and it is taken
	// only after the version table has been made.
	lock, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer lock.Rollback() //nolint:errcheck // the transaction only holds the lock
	// It waits for as long as another process's steps take, and idles through its own.
	if _, err := lock.ExecContext(ctx, "SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"); err != nil {
		return err
	}
	if _, err := lock.ExecContext(ctx, "SELECT pg_advisory_xact_lock($1)", int64(lockID)); err != nil {
		return err
	}

	for pauses := retry.Backoff(2 * time.Second); ; {
		// A process that is killed loses the lock at once, while its last step may
		// still be committing. That shows as a duplicate, and is done on a second look.
		if err = steps(db); isDuplicate(err) {
			err = steps(db)
		}
		if !sqlstate.GaveWay(err) {
			return err
		}
		if ended := retry.Sleep(ctx, pauses.NextBackOff()); ended != nil {
			return fmt.Errorf("%w, while other transactions kept using the tables: %w", ended, err)
		}
	}
}

func apply(ctx context.Context, db *sql.DB) error {
	var hasSchema, hasFormat, isNew bool
	if err := db.QueryRowContext(ctx, `SELECT pg_catalog.to_regnamespace('worldstore') IS NOT NULL,
		pg_catalog.to_regclass('worldstore.format') IS NOT NULL,
		pg_catalog.to_regclass('worldstore.new_database') IS NOT NULL`).Scan(&hasSchema, &hasFormat, &isNew); err != nil {
		return err
	}
	// IF NOT EXISTS would need the right to create schemas even when this one exists.
	if !hasSchema {
		if _, err := db.ExecContext(ctx, "CREATE SCHEMA worldstore"); err != nil {
			return err
		}
	}
	// The table is a note for whoever finishes the job, if this process is killed.
	if !hasFormat && !isNew {
		if _, err := db.ExecContext(ctx, "CREATE TABLE worldstore.new_database ()"); err != nil {
			return err
		}
		isNew = true
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files,
		goose.WithTableName("worldstore.schema_version"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	if _, err = provider.Up(ctx); err != nil || !isNew {
		return err
	}
	_, err = raiseFormat(ctx, db)
	return err
}

func isDuplicate(err error) bool {
	const uniqueViolation, duplicateSchema, duplicateTable, duplicateObject = "23505", "42P06", "42P07", "42710"
	return slices.Contains([]string{uniqueViolation, duplicateSchema, duplicateTable, duplicateObject}, sqlstate.Of(err))
}
