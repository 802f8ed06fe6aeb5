package pgtest

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/worldstore/worldstore/internal/postgres/pgcluster"
)

// pgBouncerConfig hands out server connections in turn, so that a client which
// relies on session state meets another session at once. It leaves
// max_prepared_statements alone, since versions before 1.21 lack it.
const pgBouncerConfig = `[databases]
* = %[1]s
[pgbouncer]
pool_mode = transaction
server_round_robin = 1
default_pool_size = 10
max_client_conn = 500
auth_type = any
listen_addr =
listen_port = 6432
unix_socket_dir = %[2]s
pidfile = %[2]s/pgbouncer.pid
logfile = %[2]s/pgbouncer.log
`

// PgBouncer runs PgBouncer in transaction mode until the test ends, and returns a
// URL that reaches the given database through it. If PgBouncer is not installed
// the test is skipped, or fails when CI is "true".
func PgBouncer(t testing.TB, database string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal("pgtest: pgbouncer is not installed")
		}
		t.Skip("needs pgbouncer, which is not installed")
	}

	target, err := pgconn.ParseConfig(database)
	must(t, err)
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
	upstream := fmt.Sprintf("host=%s port=%d user=%s", quote(target.Host), target.Port, quote(target.User))
	if target.Password != "" {
		upstream += " password=" + quote(target.Password)
	}

	dir := testDir(t)
	ini := filepath.Join(dir, "pgbouncer.ini")
	must(t, os.WriteFile(ini, fmt.Appendf(nil, pgBouncerConfig, upstream, dir), 0o600))
	account, err := pgcluster.AccountFor(dir) // PgBouncer refuses root too
	must(t, err)
	must(t, os.Chmod(dir, 0o700))
	must(t, account.Own(ini))
	must(t, account.Own(dir))

	cmd := account.Command(context.Background(), program, "--quiet", ini)
	must(t, cmd.Start())
	ctx, exited := context.WithCancel(context.Background())
	go func() {
		defer exited()
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-ctx.Done()
	})

	pooled := editURL(database, func(u *url.URL, query url.Values) {
		u.Host, u.User = "", url.User(target.User)
		query.Set("host", dir)
		query.Set("port", "6432")
	})
	starting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = pgcluster.Poll(starting, func() (bool, error) {
		conn, err := pgconn.Connect(starting, pooled)
		if err != nil {
			return false, nil
		}
		return true, conn.Close(starting)
	})
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(dir, "pgbouncer.log"))
		t.Fatalf("pgtest: PgBouncer did not start: %v\n%s", err, log)
	}
	return pooled
}
