// Package session shields worldstore's SQL from the defaults of a database, a
// role or a host's pool. It only ever changes a setting for one transaction,
// because the connection may be the host's, or shared through a pooler.
package session

import (
	"cmp"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Text follows BEGIN, and fixes the settings that change how a value is read or stored.
// Citus passes times to its workers as text.
const Text = "SET LOCAL client_encoding = 'UTF8'; SET LOCAL standard_conforming_strings = on; " +
	"SET LOCAL extra_float_digits = 1; SET LOCAL array_nulls = on; SET LOCAL DateStyle = ISO"

// Printing follows BEGIN where the server's own text for values is shown. A time
// zone that the client itself asked for, as with PGTZ, stays.
const Printing = Text + "; SET LOCAL DateStyle = 'ISO, MDY'; SET LOCAL IntervalStyle = postgres; SET LOCAL bytea_output = hex; " +
	"SELECT pg_catalog.set_config(name, 'UTC', true) FROM pg_catalog.pg_settings WHERE name = 'TimeZone' AND source NOT IN ('client', 'session')"

// NoTimeLimit follows BEGIN in work that would run into the same limit on every try.
// PostgreSQL has had transaction_timeout only since version 17.
const NoTimeLimit = "SET LOCAL statement_timeout = 0; SELECT pg_catalog.set_config('transaction_timeout', '0', true) " +
	"WHERE pg_catalog.current_setting('transaction_timeout', true) <> '0'"

// CheckEncoding refuses a database that cannot hold all text as it is given.
func CheckEncoding(conn *pgx.Conn) error {
	if encoding := conn.PgConn().ParameterStatus("server_encoding"); encoding != "UTF8" {
		return fmt.Errorf("the database's encoding is %s; create one with ENCODING 'UTF8'", encoding)
	}
	return nil
}

// Pool runs single statements, in UTF-8. Only a connection that has another
// encoding pays for a transaction around the statement.
type Pool struct{ Pool *pgxpool.Pool }

// acquire returns a connection, and the function that gives it back.
func (p Pool) acquire(ctx context.Context) (_ *pgxpool.Conn, release func() error, err error) {
	conn, err := p.Pool.Acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	if conn.Conn().PgConn().ParameterStatus("client_encoding") == "UTF8" {
		return conn, func() error { conn.Release(); return nil }, nil
	}
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: "BEGIN; " + Text})
	if err != nil {
		conn.Release()
		return nil, nil, err
	}
	return conn, func() error { defer conn.Release(); return tx.Commit(ctx) }, nil
}

// Exec is as in [pgxpool.Pool].
func (p Pool) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	conn, release, err := p.acquire(ctx)
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	defer conn.Release()
	tag, err := conn.Exec(ctx, sql, args...)
	return tag, cmp.Or(err, release())
}

// Query is as in [pgxpool.Pool], for a statement that only reads. Its rows must be closed.
func (p Pool) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	conn, release, err := p.acquire(ctx)
	if err != nil {
		return nil, err
	}
	rows, _ := conn.Query(ctx, sql, args...) // the error comes with the rows
	return releasingRows{rows, release}, nil
}

type releasingRows struct {
	pgx.Rows
	release func() error
}

func (r releasingRows) Close() {
	r.Rows.Close()
	_ = r.release() // a read has nothing to commit
}

// QueryRow is as in [pgxpool.Pool]. The statement runs when the row is scanned.
func (p Pool) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return scanFunc(func(into ...any) error {
		conn, release, err := p.acquire(ctx)
		if err != nil {
			return err
		}
		defer conn.Release()
		err = conn.QueryRow(ctx, sql, args...).Scan(into...)
		return cmp.Or(err, release())
	})
}

type scanFunc func(into ...any) error

func (f scanFunc) Scan(into ...any) error { return f(into...) }
