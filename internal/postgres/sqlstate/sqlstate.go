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
