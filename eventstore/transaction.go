package eventstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/internal/dbsqlc"
	"github.com/worldstore/worldstore/internal/postgres/session"
)

// unnamed runs every query as an unnamed statement, whatever the pool's own
// habit, because a transaction-mode pooler loses named ones.
type unnamed struct{ db dbsqlc.DBTX }

func withMode(args []any) []any { return append([]any{pgx.QueryExecModeCacheDescribe}, args...) }

func (u unnamed) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return u.db.Exec(ctx, sql, withMode(args)...)
}

func (u unnamed) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return u.db.Query(ctx, sql, withMode(args)...)
}

func (u unnamed) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return u.db.QueryRow(ctx, sql, withMode(args)...)
}

func isNoRows(err error) bool { return errors.Is(err, pgx.ErrNoRows) }

// needRow returns a statement's error, or else the error ifNone if it changed no row.
func needRow(changed int64, err, ifNone error) error {
	if err == nil && changed == 0 {
		return ifNone
	}
	return err
}

// Every query of the store is a lookup by key, which a plan made on stale
// statistics, or compiled, can only slow down. The first setting, which plain
// PostgreSQL ignores, has Citus pass the others on to its workers.
const planByKey = "SET LOCAL citus.propagate_set_commands = 'local'; SET LOCAL jit = off; SET LOCAL enable_seqscan = off"

// ownSettings keep a session's defaults from garbling text, or from ending work that no retry would finish sooner.
const ownSettings = session.Text + "; " + session.NoTimeLimit

const beginRead = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; " + ownSettings + "; " + planByKey

// Writes wait for locks and then look again, which needs READ COMMITTED.
const beginPlain = "BEGIN ISOLATION LEVEL READ COMMITTED"

// endIfIdle has the server end a transaction whose process is paused, which frees its locks.
func endIfIdle(limit time.Duration) string {
	return fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d", limit.Milliseconds())
}

// writeSettings make a transaction durable, without weakening a stricter setting.
// They let warnings through for [commitReplicated].
func writeSettings(idle time.Duration) string {
	return ownSettings + "; " + endIfIdle(idle) + "; SET LOCAL client_min_messages = warning; " +
		"SELECT pg_catalog.set_config('synchronous_commit', 'on', true) WHERE pg_catalog.current_setting('synchronous_commit') = 'off'"
}

func beginWrite(idle time.Duration) string { return beginPlain + "; " + writeSettings(idle) }

var (
	// beginChange starts the transactions that reshape history, which may compute for a while between statements.
	beginChange = beginWrite(2*time.Minute) + "; " + planByKey
	// beginSnapshot starts a writer's snapshot, which gives way to a lock, since commits pile up behind it.
	beginSnapshot = beginWrite(idleLimit(defaultLease)) + "; " + planByKey + "; SET LOCAL lock_timeout = '1s'"
)

// transaction is a pgx transaction with the store's queries on it.
type transaction struct {
	tx    pgx.Tx
	q     *dbsqlc.Queries
	store *Store
}

// runTransaction runs work and then commit, or rolls back if work fails.
func (s *Store) runTransaction(ctx context.Context, conn *pgx.Conn, begin string, commit func(pgx.Tx, context.Context) error, work func(transaction) error) error {
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: begin})
	if err != nil {
		return err
	}
	if err := work(transaction{tx, dbsqlc.New(unnamed{tx}), s}); err != nil {
		_ = tx.Rollback(ctx) // a failed rollback closes the connection, which is as good
		return err
	}
	return commit(tx, ctx)
}

func (s *Store) transact(ctx context.Context, begin string, work func(transaction) error) error {
	return classify(ctx, s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		return s.runTransaction(ctx, conn.Conn(), begin, pgx.Tx.Commit, work)
	}))
}

// transactReplicated is transact for a writer, which calls ticks durable on the strength of it.
func (s *Store) transactReplicated(ctx context.Context, begin string, work func(transaction) error) error {
	return classify(ctx, s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		return s.runTransaction(ctx, conn.Conn(), begin, commitReplicated, work)
	}))
}

var errNotReplicated = errors.New("the wait for the synchronous standby was cancelled")

// commitReplicated commits, and fails if the wait for a synchronous standby was
// cut short. PostgreSQL calls that a success and only adds a warning. pgx gives
// warnings to the pool's owner alone, so this reads the server's answer itself.
func commitReplicated(tx pgx.Tx, ctx context.Context) (failure error) {
	conn := tx.Conn().PgConn()
	if err := ctx.Err(); err != nil {
		return err
	}
	conn.Frontend().SendQuery(&pgproto3.Query{String: "commit"})
	err := conn.Frontend().Flush()
	for err == nil {
		var message pgproto3.BackendMessage
		message, err = conn.ReceiveMessage(ctx)
		switch m := message.(type) {
		case *pgproto3.NoticeResponse:
			if m.Routine == "SyncRepWaitForLSN" { // unlike the message, this is never translated
				failure = errNotReplicated
			}
		case *pgproto3.ErrorResponse:
			failure = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CommandComplete:
			if string(m.CommandTag) != "COMMIT" {
				failure = pgx.ErrTxCommitRollback
			}
		case *pgproto3.ReadyForQuery:
			return failure
		}
	}
	hangUp(conn)
	return err
}

// orZero reads a nullable column.
func orZero[T any](p *T) T {
	if p == nil {
		var zero T
		return zero
	}
	return *p
}
