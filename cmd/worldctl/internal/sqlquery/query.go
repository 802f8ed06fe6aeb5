// Package sqlquery runs a user's query read-only, and renders its rows as text,
// JSON or CSV without losing a digit.
package sqlquery

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/internal/postgres/session"
)

// ErrNotAQuery reports a statement that has no result, such as DELETE or DO.
var ErrNotAQuery = errors.New("sql is read-only: it runs one statement that returns rows, such as SELECT")

// Sink is told a result's columns, and returns what takes its rows. A row holds
// PostgreSQL's text for each column, nil for NULL, and is valid only during the call.
type Sink func([]Column) (row func([][]byte) error, err error)

// Run streams the result of one statement to sink.
//
// Three things keep it from writing. The extended protocol takes one statement
// only, so none can follow a COMMIT. A statement with no result is not run at
// all, which rules out DO, SET and COPY. And the transaction is read-only and is
// rolled back, because before version 16 PostgreSQL lets a function reset the
// read-only flag.
func Run(ctx context.Context, pool *pgxpool.Pool, query string, sink Sink) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tx, err := pool.BeginTx(ctx, pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; " + session.Printing})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }() // a failed rollback closes the connection, to the same effect

	conn := tx.Conn().PgConn()
	described, err := conn.Prepare(ctx, "", query, nil)
	switch {
	case err != nil:
		return explain(err, query)
	case len(described.Fields) == 0:
		return ErrNotAQuery
	case len(described.ParamOIDs) > 0:
		return errors.New("the query has a parameter such as $1: write the value in its place")
	}
	types := pgtype.NewMap()
	columns := make([]Column, len(described.Fields))
	for i, field := range described.Fields {
		columns[i] = Column{Name: field.Name, oid: field.DataTypeOID, types: types}
	}

	// The sink hears nothing until the query has got as far as a row or its end.
	result := conn.ExecPrepared(ctx, "", nil, nil, nil)
	var row func([][]byte) error
	for err == nil && result.NextRow() {
		if row == nil {
			row, err = sink(columns)
		}
		if err == nil {
			err = row(result.Values())
		}
	}
	if err != nil {
		cancel() // or Close would read the rest of the result
		_, _ = result.Close()
		return err
	}
	if _, err := result.Close(); err != nil {
		return explain(err, query)
	}
	if row == nil {
		_, err = sink(columns)
	}
	return err
}

const syntaxError = "42601"

// explain adds what psql would show: the place in the query, the detail and the hint.
func explain(err error, query string) error {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	if failure.Code == syntaxError && failure.Routine == "exec_parse_message" {
		return errors.New("sql runs one statement, but the query has several")
	}
	var more strings.Builder
	if runes, at := []rune(query), int(failure.Position)-1; at >= 0 && at <= len(runes) {
		before := string(runes[:at])
		rest, _, _ := strings.Cut(string(runes[at:min(len(runes), at+40)]), "\n")
		fmt.Fprintf(&more, "\nat line %d of the query: %s", 1+strings.Count(before, "\n"), strings.TrimSpace(rest))
	}
	for _, line := range []string{failure.Detail, failure.Hint} {
		if line != "" {
			more.WriteString("\n" + line)
		}
	}
	return fmt.Errorf("%w%s", failure, strings.TrimSuffix(more.String(), ": "))
}
