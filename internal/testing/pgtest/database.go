package pgtest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/worldstore/worldstore/internal/postgres/pgcluster"
	"github.com/worldstore/worldstore/migrations"
)

// timeout bounds each step of a fixture. It is generous because test machines are loaded.
const timeout = 3 * time.Minute

// New returns the URL of a migrated database that is dropped when the test ends.
func New(t testing.TB) string {
	t.Helper()
	return forTest(t, true)
}

// Empty is [New] without the migrations.
func Empty(t testing.TB) string {
	t.Helper()
	return forTest(t, false)
}

// FirstRelease is [New] with only the first release's migrations. It is never distributed.
func FirstRelease(t testing.TB) string {
	t.Helper()
	url := Empty(t)
	must(t, execute(url, "CREATE SCHEMA worldstore"))
	must(t, withPool(url, func(ctx context.Context, pool *pgxpool.Pool) error {
		db := stdlib.OpenDBFromPool(pool)
		defer db.Close()
		steps, err := goose.NewProvider(goose.DialectPostgres, db, os.DirFS(filepath.Join(moduleRoot, "migrations")),
			goose.WithTableName("worldstore.schema_version"), goose.WithDisableGlobalRegistry(true))
		if err == nil {
			_, err = steps.UpTo(ctx, 2)
		}
		return err
	}))
	return url
}

// Format1 is [FirstRelease] after this release has migrated it, and before it is finalized.
func Format1(t testing.TB) string {
	t.Helper()
	url := FirstRelease(t)
	must(t, migrate(url))
	must(t, mustHost(t).distributeIfCitus(url))
	return url
}

// Finalize moves a database to the newest format.
func Finalize(t testing.TB, url string) {
	t.Helper()
	must(t, withPool(url, func(ctx context.Context, pool *pgxpool.Pool) error {
		_, err := migrations.Finalize(ctx, pool)
		return err
	}))
}

// Example is [New] for an Example function, which must call cleanup. It panics on failure.
func Example() (url string, cleanup func()) {
	url, drop, err := createDatabase(true)
	if err != nil {
		panic(fmt.Errorf("pgtest: %w", err))
	}
	return url, func() {
		if err := drop(); err != nil {
			panic(fmt.Errorf("pgtest: %w", err))
		}
	}
}

func forTest(t testing.TB, migrated bool) string {
	t.Helper()
	url, drop, err := createDatabase(migrated)
	must(t, err)
	t.Cleanup(func() {
		if err := drop(); err != nil {
			t.Errorf("pgtest: %v", err)
		}
	})
	return url
}

func createDatabase(migrated bool) (url string, drop func() error, err error) {
	h, err := sharedHost()
	template := "template0"
	if err == nil && migrated {
		template, err = sharedTemplate()
	}
	if err != nil {
		return "", nil, err
	}
	name := "worldstore_test_" + strings.ToLower(rand.Text()[:16])
	if err := h.onEveryNode(h.url, "CREATE DATABASE "+name+" TEMPLATE "+template); err != nil {
		return "", nil, err
	}
	drop = func() error { return h.onEveryNode(h.url, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)") }
	return h.urlOf(name), drop, nil
}

var sharedTemplate = sync.OnceValues(func() (string, error) {
	h, err := sharedHost()
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	files := os.DirFS(filepath.Join(moduleRoot, "migrations"))
	err = fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(files, path)
		sum.Write(fmt.Appendf(nil, "%s %d %s", path, len(text), text))
		return err
	})
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("worldstore_template_%x", sum.Sum(nil)[:8])
	return name, h.ensureTemplate(name)
})

// ensureTemplate builds the template unless another test binary has. It gets its
// name only once it is complete, and refuses connections, which would block cloning.
func (h host) ensureTemplate(name string) error {
	return withConn(h.url, func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, "SELECT pg_advisory_lock(hashtext($1))", name); err != nil {
			return err
		}
		var exists bool
		err := conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1)", name).Scan(&exists)
		if err != nil || exists {
			return err
		}
		draft := name + "_draft"
		err = h.onEveryNode(h.url, "DROP DATABASE IF EXISTS "+draft+" WITH (FORCE)", "CREATE DATABASE "+draft+" TEMPLATE template0")
		if err != nil {
			return err
		}
		if err := migrate(h.urlOf(draft)); err != nil {
			return err
		}
		if err := h.distributeIfCitus(h.urlOf(draft)); err != nil {
			return err
		}
		// Citus keeps sessions of its own in every database that uses it.
		return h.onEveryNode(h.url, "ALTER DATABASE "+draft+" ALLOW_CONNECTIONS false",
			"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '"+draft+"'",
			"ALTER DATABASE "+draft+" RENAME TO "+name)
	})
}

func migrate(url string) error { return withPool(url, migrations.Up) }

func withPool(url string, use func(context.Context, *pgxpool.Pool) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	return use(ctx, pool)
}

// withConn has a context of its own because a test's ends before its cleanups run.
func withConn(url string, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	return use(ctx, conn)
}

func execute(url string, statements ...string) error {
	return withConn(url, func(ctx context.Context, conn *pgx.Conn) error {
		for _, statement := range statements {
			if _, err := conn.Exec(ctx, statement); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
		return nil
	})
}

func (h host) urlOf(name string) string {
	return editURL(h.url, func(u *url.URL, query url.Values) {
		u.Path, u.RawPath = "/"+name, ""
		query.Del("dbname")
	})
}

// editURL takes only URLs that this package has made or checked.
func editURL(text string, edit func(*url.URL, url.Values)) string {
	u, err := url.Parse(text)
	if err != nil {
		panic(fmt.Errorf("pgtest: %w", err))
	}
	query := u.Query()
	edit(u, query)
	return pgcluster.Format(u, query)
}
