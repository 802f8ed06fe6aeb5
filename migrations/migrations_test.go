package migrations_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/migrations"
)

// migratorURL makes the test binary migrate that database and exit.
const migratorURL = "WORLDSTORE_TEST_MIGRATOR"

func TestMain(m *testing.M) {
	if database := os.Getenv(migratorURL); database != "" {
		pool, err := pgxpool.New(context.Background(), database)
		if err == nil {
			err = migrations.Up(context.Background(), pool)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	// The application's own Go migration, which every test then has to live beside.
	goose.AddNamedMigrationContext("00001_players.go", func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "CREATE TABLE player_by_go ()")
		return err
	}, nil)
	pgtest.Main(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, database string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), database)
	check(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func execute(t *testing.T, pool *pgxpool.Pool, statement string) {
	t.Helper()
	_, err := pool.Exec(context.Background(), statement) // a test's own context ends before its cleanups
	check(t, err)
}

func count(t *testing.T, pool *pgxpool.Pool, from string) (n int) {
	t.Helper()
	check(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM "+from).Scan(&n))
	return n
}

func waitFor(t *testing.T, pool *pgxpool.Pool, sessions int, event string) {
	t.Helper()
	from := "pg_stat_activity WHERE datname = current_database() AND wait_event = '" + event + "'"
	for deadline := time.Now().Add(2 * time.Minute); count(t, pool, from) < sessions; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d sessions never waited on %s", sessions, event)
		}
	}
}

// checkUsable checks that each step ran once, and that a world can be recorded and queried.
func checkUsable(t *testing.T, pool *pgxpool.Pool) {
	t.Helper()
	ctx := t.Context()
	files, err := fs.Glob(os.DirFS("."), "*.sql")
	check(t, err)
	for _, file := range files {
		version, err := goose.NumericComponent(file)
		check(t, err)
		if n := count(t, pool, fmt.Sprint("worldstore.schema_version WHERE version_id = ", version)); n != 1 {
			t.Errorf("step %d ran %d times", version, n)
		}
	}
	store, err := eventstore.New(ctx, pool, eventstore.Config{})
	check(t, err)
	if format, err := store.Format(ctx); format != 2 || count(t, pool, "pg_class WHERE relname = 'new_database'") > 0 {
		t.Errorf("a new database was left unfinished, in format %d: %v", format, err)
	}
	w, err := store.OpenWriter(ctx, "w", eventstore.WriterConfig{Create: true})
	check(t, err)
	for tick := range ecs.Tick(3) {
		commit := ecs.Commit{Tick: tick, Events: []ecs.Event{{Entity: fmt.Sprint(tick), Component: "Gold", Data: "1"}}}
		check(t, w.Append(ctx, []eventstore.Entry{{Commit: commit}}))
	}
	check(t, w.Close(ctx))
	_, err = w.Log().Compact(ctx, ecs.Head())
	check(t, err)
	for _, from := range []string{"events", "commits", "state_at('w', worldstore.tick_at('w', 'infinity'))", "events_between('w', 0, 2)"} {
		if n := count(t, pool, "worldstore."+from); n != 3 {
			t.Errorf("%s has %d rows; want 3", from, n)
		}
	}
	check(t, w.Log().Drop(ctx, eventstore.DropOptions{}))
}

func startMigrator(t *testing.T, database string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	process := exec.CommandContext(t.Context(), self)
	process.Env, process.Stderr = append(os.Environ(), migratorURL+"="+database), os.Stderr
	check(t, process.Start())
	return process
}

func TestEightProcessesMigrateAndTheLeaderIsKilled(t *testing.T) {
	t.Parallel()
	database := pgtest.Empty(t)
	pool := connect(t, database)
	// A table of the same name, not yet committed, stops the leader halfway through a step.
	execute(t, pool, "CREATE SCHEMA worldstore")
	obstacle, err := pool.Begin(t.Context())
	check(t, err)
	defer obstacle.Rollback(t.Context())
	_, err = obstacle.Exec(t.Context(), "CREATE TABLE worldstore.event ()")
	check(t, err)
	leader := startMigrator(t, database)
	waitFor(t, pool, 1, "transactionid")

	var rest []*exec.Cmd
	for range 7 {
		rest = append(rest, startMigrator(t, database))
	}
	waitFor(t, pool, 7, "advisory")
	check(t, leader.Process.Kill())
	if leader.Wait() == nil {
		t.Error("the leader finished")
	}
	check(t, obstacle.Rollback(t.Context()))
	for _, process := range rest {
		check(t, process.Wait())
	}
	checkUsable(t, pool)
}

func TestAKilledLeadersLastCommitArrivesLate(t *testing.T) {
	t.Parallel()
	// Its transactions make the version table, and then take one step each.
	for nth := range 3 {
		database := pgtest.Empty(t)
		pool, proxy := connect(t, database), pgtest.NewProxy(t, database)
		held := proxy.HoldCommit()
		leader := startMigrator(t, proxy.URL())
		for range nth {
			<-held.Held()
			next := proxy.HoldCommit()
			held.Release()
			held = next
		}
		<-held.Held()
		check(t, leader.Process.Kill())
		_ = leader.Wait() // it was killed

		next := startMigrator(t, database)
		waitFor(t, pool, 1, "transactionid")
		held.Release()
		check(t, next.Wait())
		checkUsable(t, pool)
	}
}

func TestBesideAnApplicationsOwnFirstMigration(t *testing.T) {
	t.Parallel()
	for table, files := range map[string]fstest.MapFS{
		"player_by_sql": {"00001_players.sql": {Data: []byte("-- +goose Up\nCREATE TABLE player_by_sql ();")}},
		"player_by_go":  {},
	} {
		for _, oursFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(table, "/oursFirst=", oursFirst), func(t *testing.T) {
				pool := connect(t, pgtest.Empty(t))
				if oursFirst {
					check(t, migrations.Up(t.Context(), pool))
					if n := count(t, pool, "pg_class WHERE relnamespace = 'public'::regnamespace"); n != 0 {
						t.Fatalf("%d objects were made outside the schema", n)
					}
				}
				db := stdlib.OpenDBFromPool(pool)
				defer db.Close()
				host, err := goose.NewProvider(goose.DialectPostgres, db, files, goose.WithDisableGlobalRegistry(len(files) > 0))
				check(t, err)
				_, err = host.Up(t.Context())
				check(t, err)
				check(t, migrations.Up(t.Context(), pool))
				if count(t, pool, table) != 0 || count(t, pool, "goose_db_version WHERE version_id > 0") != 1 {
					t.Error("the application's migrations were disturbed")
				}
				checkUsable(t, pool)
			})
		}
	}
}

func withQuery(t *testing.T, database, key, value string) string {
	t.Helper()
	u, err := url.Parse(database)
	check(t, err)
	query := u.Query()
	query.Set(key, value)
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return u.String()
}

func TestARoleThatIsNotASuperuser(t *testing.T) {
	t.Parallel()
	for name, grant := range map[string]string{
		"may create schemas": "DO $$ BEGIN EXECUTE format('GRANT CREATE ON DATABASE %I TO THE_ROLE', current_database()); END $$",
		"is given a schema":  "CREATE SCHEMA worldstore; GRANT USAGE, CREATE ON SCHEMA worldstore TO THE_ROLE",
	} {
		t.Run(name, func(t *testing.T) {
			database, role := pgtest.Empty(t), "worldstore_test_"+strings.ToLower(rand.Text()[:16])
			admin := connect(t, database)
			execute(t, admin, "CREATE ROLE "+role)
			t.Cleanup(func() { execute(t, admin, "DROP OWNED BY "+role+"; DROP ROLE "+role) })
			// With no search path, a name that lacks its schema fails.
			pool := connect(t, withQuery(t, database, "options", "-c role="+role+" -c search_path="))
			if err := migrations.Up(t.Context(), pool); err == nil || !strings.Contains(err.Error(), "permission denied") {
				t.Fatalf("with no rights: %v", err)
			}
			execute(t, admin, strings.ReplaceAll(grant, "THE_ROLE", role))
			check(t, migrations.Up(t.Context(), pool))
			checkUsable(t, pool)
		})
	}
}

func TestMigratingOutlastsTheServersLimitOnIdleTransactions(t *testing.T) {
	t.Parallel()
	database := pgtest.Empty(t)
	pool := connect(t, database)
	execute(t, pool, "CREATE SCHEMA worldstore")
	obstacle, err := pool.Begin(t.Context())
	check(t, err)
	defer obstacle.Rollback(t.Context())
	_, err = obstacle.Exec(t.Context(), "CREATE TABLE worldstore.event ()")
	check(t, err)
	slow := startMigrator(t, withQuery(t, database, "idle_in_transaction_session_timeout", "2000"))
	waitFor(t, pool, 1, "transactionid")
	execute(t, pool, "SELECT pg_sleep(2.2)")
	if count(t, pool, "pg_locks l JOIN pg_database d ON d.oid = l.database WHERE locktype = 'advisory' AND datname = current_database()") != 1 {
		t.Error("the lock was lost during a slow step")
	}
	check(t, obstacle.Rollback(t.Context()))
	check(t, slow.Wait())
}

func TestOpeningChecksTheFormatAndChangesNothing(t *testing.T) {
	t.Parallel()
	database := pgtest.Empty(t)
	pool := connect(t, database)
	opens := func(when string, want error, words string) {
		t.Helper()
		store, err := eventstore.Open(t.Context(), database)
		if err == nil {
			store.Close()
		}
		if !errors.Is(err, want) || err != nil && !strings.Contains(err.Error(), words) {
			t.Fatalf("%s: got %v; want %v", when, err, want)
		}
	}
	opens("empty", eventstore.ErrNotMigrated, "worldctl db migrate")
	if count(t, pool, "pg_namespace WHERE nspname = 'worldstore'") != 0 {
		t.Fatal("opening made the schema")
	}

	execute(t, pool, "CREATE SCHEMA worldstore")
	db := stdlib.OpenDBFromPool(pool)
	defer db.Close()
	steps, err := goose.NewProvider(goose.DialectPostgres, db, os.DirFS("."),
		goose.WithTableName("worldstore.schema_version"), goose.WithDisableGlobalRegistry(true))
	check(t, err)
	_, err = steps.UpByOne(t.Context())
	check(t, err)
	opens("half migrated", eventstore.ErrNotMigrated, "worldctl db migrate")
	check(t, migrations.Up(t.Context(), pool))
	opens("migrated", nil, "")
	_, err = migrations.Finalize(t.Context(), pool)
	check(t, err)

	execute(t, pool, "INSERT INTO worldstore.schema_version (version_id, is_applied) VALUES (99, true); UPDATE worldstore.format SET current_format = 99")
	check(t, migrations.Up(t.Context(), pool))
	opens("a later release that still allows this one", nil, "")
	checkUsable(t, pool)

	execute(t, pool, "UPDATE worldstore.format SET oldest_allowed = 98")
	check(t, migrations.Up(t.Context(), pool))
	opens("a later release that does not", eventstore.ErrTooNew, "format 98")
}

func TestStepsThatWaitForALockLetOthersPass(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), connect(t, pgtest.FirstRelease(t))
	if _, err := eventstore.New(ctx, pool, eventstore.Config{}); !errors.Is(err, eventstore.ErrNotMigrated) {
		t.Fatalf("opening the first release's database: got %v; want ErrNotMigrated", err)
	}
	report, err := pool.Begin(ctx)
	check(t, err)
	defer report.Rollback(ctx)
	_, err = report.Exec(ctx, "SELECT FROM worldstore.worlds, worldstore.events, worldstore.commits")
	check(t, err)

	done := make(chan error, 1)
	go func() { _, err := migrations.Finalize(ctx, pool); done <- err }()
	for range 3 {
		waitFor(t, pool, 1, "relation")
		execute(t, pool, "SET LOCAL lock_timeout = '1min'; SELECT FROM worldstore.worlds, worldstore.events, worldstore.commits")
	}
	check(t, report.Commit(ctx))
	check(t, <-done)
	checkUsable(t, pool)
}

func TestADatabaseThatIsNotUTF8IsRefused(t *testing.T) {
	t.Parallel()
	database, name := pgtest.Empty(t), "worldstore_test_"+strings.ToLower(rand.Text()[:16])
	admin := connect(t, database)
	execute(t, admin, "CREATE DATABASE "+name+" TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
	t.Cleanup(func() { execute(t, admin, "DROP DATABASE "+name+" WITH (FORCE)") })
	err := migrations.Up(t.Context(), connect(t, withQuery(t, database, "dbname", name)))
	if err == nil || !strings.Contains(err.Error(), "LATIN1") {
		t.Fatalf("got %v; want the encoding named", err)
	}
}

// A game's role would otherwise fail at its first restore, for want of the right to write the audit.
func TestMigratingExtendsTheGrantsToWhatItAdds(t *testing.T) {
	t.Parallel()
	pool := connect(t, pgtest.FirstRelease(t))
	execute(t, pool, "GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA worldstore TO PUBLIC")
	check(t, migrations.Up(t.Context(), pool))
	var lacking []string
	check(t, pool.QueryRow(t.Context(), `SELECT array_agg(relname::text) FROM pg_class WHERE relnamespace = 'worldstore'::regnamespace
		AND relkind IN ('r', 'v') AND NOT has_table_privilege('public', oid, 'INSERT')`).Scan(&lacking))
	if len(lacking) > 0 {
		t.Errorf("the migrations that add %q must CALL worldstore.adopt for each", lacking)
	}
}
