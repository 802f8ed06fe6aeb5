// Package sqlstate reads the code that PostgreSQL gave an error.
package sqlstate

import (
	"errors"
	"io"
	"net"
	"strings"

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

// Transient reports whether the same request might succeed later, or on another connection.
func Transient(err error) bool {
	if state := Of(err); state != "" {
		// Connections, rollbacks by the server, resources, shutdowns and cancellations (statement_timeout is one),
		// then idle_in_transaction_session_timeout, transaction_timeout, lock_timeout and old_snapshot_threshold.
		for _, class := range []string{"08", "40", "53", "57", "25P03", "25P04", "55P03", "72000"} {
			if strings.HasPrefix(state, class) {
				return true
			}
		}
		return false
	}
	_, network := errors.AsType[net.Error](err)
	_, connect := errors.AsType[*pgconn.ConnectError](err)
	return network || connect || pgconn.SafeToRetry(err) || errors.Is(err, pgconn.ErrConnClosed) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
