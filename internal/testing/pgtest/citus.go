package pgtest

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/internal/postgres/citus"
)

// node is a member of a Citus cluster. Group 0 is the coordinator.
type node struct {
	Host        string
	Port, Group int
}

func (h *host) findNodes(ctx context.Context, conn *pgx.Conn) error {
	var installed bool
	err := conn.QueryRow(ctx, "SELECT to_regclass('pg_catalog.pg_dist_node') IS NOT NULL").Scan(&installed)
	if err == nil && installed {
		rows, _ := conn.Query(ctx, "SELECT nodename, nodeport, groupid FROM pg_dist_node WHERE noderole = 'primary' ORDER BY groupid DESC")
		h.nodes, err = pgx.CollectRows(rows, pgx.RowToStructByPos[node])
	}
	return err
}

// OnCitus reports whether the databases from [New] are distributed.
func OnCitus(t testing.TB) bool {
	t.Helper()
	return len(mustHost(t).nodes) > 0
}

// EmptyCitus is [Empty] with the citus extension and the cluster's workers. It
// skips the test unless WORLDSTORE_TEST_URL names a Citus coordinator.
func EmptyCitus(t testing.TB) string {
	t.Helper()
	if !OnCitus(t) {
		t.Skip("needs a Citus coordinator in WORLDSTORE_TEST_URL")
	}
	database := Empty(t)
	must(t, mustHost(t).joinCluster(database))
	return database
}

func (h host) distributeIfCitus(database string) error {
	if len(h.nodes) == 0 {
		return nil
	}
	if err := h.joinCluster(database); err != nil {
		return err
	}
	return withPool(database, citus.Distribute)
}

// joinCluster gives a database the nodes that the shared server's own database has.
func (h host) joinCluster(database string) error {
	if err := h.onEveryNode(database, "CREATE EXTENSION citus"); err != nil {
		return err
	}
	return withConn(database, func(ctx context.Context, conn *pgx.Conn) error {
		for _, n := range h.nodes {
			add := "SELECT citus_add_node($1, $2)"
			if n.Group == 0 {
				add = "SELECT citus_set_coordinator_host($1, $2)"
			}
			if _, err := conn.Exec(ctx, add, n.Host, n.Port); err != nil {
				return fmt.Errorf("add node %s:%d: %w", n.Host, n.Port, err)
			}
		}
		return nil
	})
}

// onEveryNode runs statements in a database. Citus leaves databases to
// each node, so on a cluster they run on every worker first.
func (h host) onEveryNode(database string, statements ...string) error {
	for _, n := range h.nodes {
		if n.Group == 0 {
			continue
		}
		worker := editURL(database, func(u *url.URL, query url.Values) {
			u.Host = net.JoinHostPort(n.Host, strconv.Itoa(n.Port))
			query.Del("host")
			query.Del("port")
		})
		if err := execute(worker, statements...); err != nil {
			return err
		}
	}
	return execute(database, statements...)
}
