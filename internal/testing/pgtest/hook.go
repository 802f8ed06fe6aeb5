package pgtest

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// StatementHook is a [pgx.QueryTracer] that is called before each statement.
type StatementHook func(sql string)

// TraceQueryStart calls the hook.
func (h StatementHook) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	h(data.SQL)
	return ctx
}

// TraceQueryEnd does nothing.
func (StatementHook) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}
