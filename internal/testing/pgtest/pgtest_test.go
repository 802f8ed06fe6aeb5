package pgtest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/worldstore/worldstore/internal/postgres/pgcluster"
)

func TestMain(m *testing.M) { Main(m) }

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func expect[T comparable](t *testing.T, url, query string, want T) {
	t.Helper()
	var got T
	must(t, withConn(url, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, query, pgx.QueryExecModeSimpleProtocol).Scan(&got)
	}))
	if got != want {
		t.Errorf("%s = %v, want %v", query, got, want)
	}
}

func TestDatabasesAreSeparateAndDropped(t *testing.T) {
	t.Parallel()
	const migrated = "SELECT to_regnamespace('worldstore') IS NOT NULL"
	var first string
	t.Run("while in use", func(t *testing.T) {
		first = New(t)
		must(t, execute(first, "CREATE TABLE mine ()"))
		expect(t, first, migrated, true)
		expect(t, New(t), "SELECT to_regclass('mine') IS NULL", true)
		expect(t, Empty(t), migrated, false)
	})
	_, err := pgx.Connect(t.Context(), first)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || pgErr.Code != "3D000" {
		t.Errorf("connecting after the test: %v, want no such database", err)
	}
}

func TestKillAndFailover(t *testing.T) {
	t.Parallel()
	primary := NewServer(t, ServerConfig{Settings: map[string]string{"work_mem": "5MB"}})
	expect(t, primary.URL(), "SHOW work_mem", "5MB")
	must(t, execute(primary.URL(), "CREATE TABLE n AS SELECT 1 AS n", "CREATE UNLOGGED TABLE volatile AS SELECT 1"))
	primary.Kill()
	if execute(primary.URL()) == nil {
		t.Fatal("a killed server took a connection")
	}
	primary.Start()
	expect(t, primary.URL(), "SELECT count(*) FROM volatile", 0) // only crash recovery empties it

	standby := primary.Standby()
	must(t, execute(primary.URL(), "INSERT INTO n VALUES (10)"))
	standby.CatchUp()
	expect(t, standby.URL(), "SELECT sum(n) FROM n WHERE pg_is_in_recovery()", 11)

	proxy := NewProxy(t, primary.URL())
	standby.Detach()
	must(t, execute(proxy.URL(), "INSERT INTO n VALUES (100)"))
	primary.Stop()
	standby.Promote()
	proxy.Redirect(standby.URL())
	must(t, execute(proxy.URL(), "INSERT INTO n VALUES (1000)"))
	expect(t, standby.URL(), "SELECT sum(n) FROM n", 1011)
}

func TestPgBouncerSharesSessions(t *testing.T) {
	t.Parallel()
	url := PgBouncer(t, Empty(t))
	a, b := connect(t, url), connect(t, url)
	_, err := a.Exec(t.Context(), "SET test.owner = 'a'")
	must(t, err)
	var owner string
	must(t, b.QueryRow(t.Context(), "SHOW test.owner", pgx.QueryExecModeSimpleProtocol).Scan(&owner))
	if owner != "a" {
		t.Errorf("the second client sees %q, so it did not get the first one's session", owner)
	}
}

func TestNothingOutlivesAKilledTestBinary(t *testing.T) {
	t.Parallel()
	const childEnv = "PGTEST_TEST_CHILD"
	if os.Getenv(childEnv) != "" {
		fmt.Println("cluster", NewServer(t, ServerConfig{}).cluster.Dir())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no watchdog")
	}
	self, err := os.Executable()
	must(t, err)
	child := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childEnv+"=1")
	_, err = child.StdinPipe()
	must(t, err)
	stdout, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	dir, ok := strings.CutPrefix(strings.TrimSpace(line), "cluster ")
	if !ok {
		rest, _ := io.ReadAll(stdout)
		t.Fatalf("the child printed %s%s", line, rest)
	}
	cluster, err := pgcluster.At(dir)
	must(t, err)
	session := connect(t, cluster.URL("postgres"))

	must(t, child.Process.Kill())
	_ = child.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	must(t, pgcluster.Poll(ctx, func() (bool, error) {
		_, err := os.Stat(filepath.Dir(dir))
		return errors.Is(err, os.ErrNotExist), nil
	}))
	if session.Ping(t.Context()) == nil {
		t.Error("the server still answers")
	}
}
