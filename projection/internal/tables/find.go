package tables

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Find returns a target for each schema and world that has tables, or rows in shared ones, in order.
func Find(ctx context.Context, db Querier) ([]Target, error) {
	rows, _ := db.Query(ctx, `
		SELECT n.nspname::text, c.relname::text, d.description
		FROM pg_catalog.pg_description d
		JOIN pg_catalog.pg_class c ON c.oid = d.objoid AND c.tableoid = d.classoid
		JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE d.objsubid = 0 AND c.relkind = 'r' AND pg_catalog.starts_with(d.description, $1::text)`, pgx.QueryExecModeExec, labelPrefix)
	var found []Target
	shared := map[string]Target{} // by table
	var schema, table, comment string
	_, err := pgx.ForEachRow(rows, []any{&schema, &table, &comment}, func() error {
		l, ours := labelOf(table, comment)
		if !ours {
			return nil
		}
		if t := (Target{Schema: schema, World: l.World, Match: l.Match}); t.shared() {
			shared[t.qualify(table)] = t
		} else {
			found = append(found, t)
		}
		return nil
	})
	for table, t := range shared {
		if err == nil {
			rows, _ = db.Query(ctx, "SELECT DISTINCT world FROM "+table, pgx.QueryExecModeExec)
			_, err = pgx.ForEachRow(rows, []any{&t.World}, func() error {
				found = append(found, t)
				return nil
			})
		}
	}
	order := func(a, b Target) int { return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.World, b.World)) }
	slices.SortFunc(found, order)
	return slices.CompactFunc(found, func(a, b Target) bool { return order(a, b) == 0 }), err
}
