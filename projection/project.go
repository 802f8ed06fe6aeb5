package projection

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/postgres/session"
	"github.com/worldstore/worldstore/internal/postgres/sqlstate"
	"github.com/worldstore/worldstore/projection/internal/tables"
	"github.com/worldstore/worldstore/upcast"
)

// projectPrefix and the SQL schema make the name of the read model behind [Project].
const projectPrefix = "project:"

const (
	outOfMemory = "53200"
	// locksPerComponent counts two tables, their indexes, and what PostgreSQL makes beside each.
	locksPerComponent = 10
)

// ProjectOptions say where and how [Project] keeps its tables.
type ProjectOptions struct {
	// Into is the SQL schema, which is created if it is absent. It holds the tables of one world,
	// or those that [ProjectMatching] keeps for several.
	Into string
	// Schema upcasts to its newest version. The default is the world's, and the head's version.
	Schema *upcast.Schema

	RunOptions
}

// Table names the two tables of a component, unquoted and without their SQL schema.
type Table struct {
	Component        string
	Present, History string
}

// ProjectResult says what [Project] has made.
type ProjectResult struct {
	Status
	// Tables is in order of component. It is empty after an error.
	Tables []Table
}

// Project keeps a world as typed SQL tables, all in one version. A component Position gets the table
// "Position", with the column entity and a column for each field, or value if it is not an object;
// and "Position_history", which adds from_tick (inclusive) and to_tick (exclusive, NULL while
// current). A resource is the row whose entity is NULL. Numbers are numeric, strings text, booleans
// boolean, and anything nested or mixed jsonb. Columns are added and widened as values call for it.
//
// A name that is taken, empty or longer than 63 bytes is cut to fit, and followed by an underscore
// and the first eight hex digits of its SHA-256. Tables that Project did not make are never changed.
//
// Project is a [ReadModel] named "project:" and the SQL schema, and [ReadModel.Run] describes when it
// is rebuilt and what readers see meanwhile. It is also rebuilt if its tables have been dropped.
func Project(ctx context.Context, store *eventstore.Store, world string, options ProjectOptions) (ProjectResult, error) {
	return project(ctx, store, &tables.Target{Schema: options.Into, World: world}, options)
}

func project(ctx context.Context, store *eventstore.Store, target *tables.Target, options ProjectOptions) (ProjectResult, error) {
	name := projectPrefix + options.Into
	if err := tables.CheckSchema(options.Into); err != nil {
		return ProjectResult{Status: Status{Name: name, Tick: -1, Head: -1}}, err
	}
	status, err := runModel(ctx, store, target.World, name, Options{Schema: options.Schema}, target, options.RunOptions)
	result := ProjectResult{Status: status}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == outOfMemory && strings.Contains(e.Hint, "max_locks_per_transaction") {
		return result, fmt.Errorf("%w: one transaction locks the tables of every component, about %d locks each, and the server has room for "+
			"max_locks_per_transaction × max_connections; raise max_locks_per_transaction and restart it", err, locksPerComponent)
	} else if err != nil {
		return result, err
	}
	list, err := target.List(ctx, session.Pool{Pool: store.Pool()})
	if err != nil {
		return result, fmt.Errorf("list the tables in %q: %w", options.Into, markOutage(ctx, err))
	}
	for _, table := range list {
		result.Tables = append(result.Tables, Table(table))
	}
	return result, nil
}

// markOutage gives the error of a query on the store's pool the kind that the store's own would have.
func markOutage(ctx context.Context, err error) error {
	if ctx.Err() == nil && sqlstate.Transient(err) {
		return fmt.Errorf("%w: %w", eventstore.ErrUnavailable, err)
	}
	return err
}
