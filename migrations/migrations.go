// Package migrations holds worldstore's database schema as embedded goose files.
//
// [Up] applies them, as "worldctl db migrate" does.
// Everything is made inside the schema "worldstore", goose's version table
// included, so an application's own goose migrations neither see nor disturb it.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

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
// Up makes two connections of its own with the pool's settings, so that it
// works with a pool of any size and behind a transaction-mode pooler.
func Up(ctx context.Context, pool *pgxpool.Pool) error {
	db := openBeside(pool)
	defer db.Close()
	if err := up(ctx, db); err != nil {
		return fmt.Errorf("migrate the database: %w", err)
	}
	return nil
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
	return stdlib.OpenDB(*config.ConnConfig, hooks...)
}

func up(ctx context.Context, db *sql.DB) error {
	// goose's own lock is a session lock, which a pooler breaks, and it is taken
	// only after the version table has been made.
	lock, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer lock.Rollback() //nolint:errcheck // the transaction only holds the lock
	// It idles for as long as the steps take, which the server may have a limit on.
	if _, err := lock.ExecContext(ctx, "SET LOCAL idle_in_transaction_session_timeout = 0"); err != nil {
		return err
	}
	if _, err := lock.ExecContext(ctx, "SELECT pg_advisory_xact_lock($1)", int64(lockID)); err != nil {
		return err
	}

	// A process that is killed loses the lock at once, while its last step may
	// still be committing. That shows as a duplicate, and is done on a second look.
	if err = apply(ctx, db); isDuplicate(err) {
		err = apply(ctx, db)
	}
	return err
}

func apply(ctx context.Context, db *sql.DB) error {
	var encoding string
	var hasSchema bool
	err := db.QueryRowContext(ctx, "SELECT current_setting('server_encoding'), to_regnamespace('worldstore') IS NOT NULL").Scan(&encoding, &hasSchema)
	if err != nil {
		return err
	}
	if encoding != "UTF8" {
		return fmt.Errorf("the database's encoding is %s; create one with ENCODING 'UTF8'", encoding)
	}
	// IF NOT EXISTS would need the right to create schemas even when this one exists.
	if !hasSchema {
		if _, err := db.ExecContext(ctx, "CREATE SCHEMA worldstore"); err != nil {
			return err
		}
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files,
		goose.WithTableName("worldstore.schema_version"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

func isDuplicate(err error) bool {
	const uniqueViolation, duplicateSchema, duplicateTable, duplicateObject = "23505", "42P06", "42P07", "42710"
	return slices.Contains([]string{uniqueViolation, duplicateSchema, duplicateTable, duplicateObject}, sqlstate.Of(err))
}
