package migrations

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Finalize does what [Up] does and then moves the database to format 2, for good.
// It reports whether it was in format 1. It rewrites no history, takes its locks
// as Up does, and needs the role that owns the tables.
//
// Programs of this release go on, and notice the format by themselves. Those of
// the first release are refused, and any that are running fail.
func Finalize(ctx context.Context, pool *pgxpool.Pool) (raised bool, err error) {
	err = underLock(ctx, pool, func(db *sql.DB) (err error) {
		if err = apply(ctx, db); err == nil {
			raised, err = raiseFormat(ctx, db)
		}
		return err
	})
	if err != nil {
		return false, fmt.Errorf("finalize the database: %w", err)
	}
	return raised, nil
}

// stopFirstRelease is needed because the first release checks the format only when
// it opens. Each of its transactions names one of these columns: the first to look
// at a world, the second to append or to sweep. This release finds both by their
// place in the table, and views follow a renaming. The new names are for the
// operator who meets the error and looks.
var stopFirstRelease = []string{
	"ALTER TABLE worldstore.world RENAME fork_tick TO fork_tick_format_2",
	"ALTER TABLE worldstore.commit RENAME size TO size_format_2",
}

func raiseFormat(ctx context.Context, db *sql.DB) (raised bool, err error) {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return false, err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	result, err := tx.ExecContext(ctx, "UPDATE worldstore.format SET current_format = 2, oldest_allowed = 2 WHERE current_format < 2")
	if err != nil {
		return false, err
	}
	if rows, err := result.RowsAffected(); err != nil || rows == 0 {
		return false, err
	}
	// One at a time, because Citus sends a statement's whole text to its workers.
	for _, statement := range append(stopFirstRelease, "DROP TABLE IF EXISTS worldstore.new_database") {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return false, err
		}
	}
	return true, tx.Commit()
}
