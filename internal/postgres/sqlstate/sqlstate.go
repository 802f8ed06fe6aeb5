// Package sqlstate reads the code that PostgreSQL gave an error.
package sqlstate

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// Of returns the SQLSTATE in the chain of err, or "" if it did not come from the server.
func Of(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// GaveWay reports whether a transaction was ended for waiting on a lock: too long, or in a deadlock.
func GaveWay(err error) bool {
	const lockNotAvailable, deadlock = "55P03", "40P01"
	state := Of(err)
	return state == lockNotAvailable || state == deadlock
}
