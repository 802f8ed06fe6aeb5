// Package worldtest gives a game's own tests a real, migrated database.
//
//	store := worldtest.Store(t)
//
// Each call makes a database of its own, which is dropped when the test ends, so tests
// can run in parallel. The server is the one that WORLDSTORE_TEST_URL names, whose role
// must be able to create databases. Otherwise it is the private server of [localdb], which
// is started if need be and keeps running until `worldctl db stop`. WORLDSTORE_URL is never used.
package worldtest

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/postgres/pgcluster"
	"github.com/worldstore/worldstore/localdb"
	"github.com/worldstore/worldstore/migrations"
)

// Store returns a store on a database of the test's own. It fails the test if it cannot have one.
func Store(t testing.TB) *eventstore.Store {
	t.Helper()
	store, err := eventstore.Open(t.Context(), URL(t))
	must(t, err)
	t.Cleanup(store.Close)
	return store
}

// URL is [Store] for a test that connects by itself, or starts a process.
func URL(t testing.TB) string {
	t.Helper()
	server := os.Getenv("WORLDSTORE_TEST_URL")
	if server == "" {
		var err error
		server, err = localdb.Start(t.Context(), localdb.Config{Notify: func(message string) { t.Log(message) }})
		must(t, err)
	}
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" {
		must(t, errors.New("WORLDSTORE_TEST_URL must be a URL such as postgres://user@host:5432/postgres"))
	}

	name := "worldstore_test_" + strings.ToLower(rand.Text()[:16])
	must(t, execute(server, "CREATE DATABASE "+name+" TEMPLATE template0"))
	t.Cleanup(func() {
		if err := execute(server, "DROP DATABASE "+name+" WITH (FORCE)"); err != nil {
			t.Errorf("worldtest: %v", err)
		}
	})
	query := u.Query()
	query.Del("dbname")
	u.Path, u.RawPath = "/"+name, ""
	database := pgcluster.Format(u, query)

	pool, err := pgxpool.New(t.Context(), database)
	must(t, err)
	defer pool.Close()
	must(t, migrations.Up(t.Context(), pool))
	return database
}

// execute has a context of its own, because a test's ends before its cleanups run.
func execute(server, statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("worldtest: %v", err)
	}
}
