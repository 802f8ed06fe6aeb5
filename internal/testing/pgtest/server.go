package pgtest

import (
	"context"
	"errors"
	"maps"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/internal/postgres/pgcluster"
)

// ServerConfig sets up a [Server]. The zero value works.
type ServerConfig struct {
	// Fsync makes commits wait for the disk, as a benchmark needs. A test that
	// kills the server does not need it: the operating system keeps what was written.
	Fsync bool
	// Settings are further PostgreSQL settings.
	Settings map[string]string
}

// Server is a PostgreSQL server that belongs to one test. Its methods fail the
// test on an error, so call them from the test's goroutine.
type Server struct {
	t        testing.TB
	cluster  *pgcluster.Cluster
	bin      pgcluster.Binaries
	settings map[string]string
}

// NewServer starts a server with a migrated database, and removes it when the test ends.
func NewServer(t testing.TB, config ServerConfig) *Server {
	t.Helper()
	settings := map[string]string{"fsync": "off", "wal_keep_size": "256MB", "wal_retrieve_retry_interval": "100ms"}
	if config.Fsync {
		settings["fsync"] = "on"
	}
	maps.Copy(settings, config.Settings)
	s := newServer(t, settings)
	var err error
	s.bin, err = findBinaries(t, s.cluster.Account, 0)
	must(t, err)
	s.Start()
	must(t, migrate(s.URL()))
	return s
}

func newServer(t testing.TB, settings map[string]string) *Server {
	t.Helper()
	cluster, err := pgcluster.At(testDir(t))
	must(t, err)
	s := &Server{t: t, cluster: cluster, settings: settings}
	t.Cleanup(s.Stop)
	return s
}

func findBinaries(t testing.TB, account pgcluster.Account, major int) (pgcluster.Binaries, error) {
	return pgcluster.NewFinder("", account, func(message string) { t.Log(message) }).Find(context.Background(), major)
}

// URL returns the superuser's URL for the migrated database. A restart does not change it.
func (s *Server) URL() string { return s.cluster.URL("postgres") }

// Start starts a server that was stopped or killed, and waits for it to recover.
func (s *Server) Start() {
	s.t.Helper()
	s.do(func(ctx context.Context) error { return s.cluster.Start(ctx, s.bin, s.settings) })
}

// Stop shuts the server down cleanly, ending its sessions.
func (s *Server) Stop() {
	s.t.Helper()
	s.do(s.cluster.Stop)
}

// Kill sends SIGKILL to every process of the server and waits until they are gone.
func (s *Server) Kill() {
	s.t.Helper()
	s.do(func(ctx context.Context) error {
		pid := s.cluster.PID()
		if pid == 0 {
			return errors.New("kill: the server is not running")
		}
		if err := killTree(pid); err != nil {
			return err
		}
		return pgcluster.Poll(ctx, func() (bool, error) {
			running, err := s.cluster.Running()
			return !running, err
		})
	})
}

func (s *Server) do(step func(context.Context) error) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	must(s.t, step(ctx))
}

// await polls a query that returns one boolean until it is true.
func (s *Server) await(query string, args ...any) {
	s.t.Helper()
	err := withConn(s.URL(), func(ctx context.Context, conn *pgx.Conn) error {
		return pgcluster.Poll(ctx, func() (done bool, err error) {
			err = conn.QueryRow(ctx, query, args...).Scan(&done)
			return done, err
		})
	})
	if err != nil {
		s.t.Fatalf("pgtest: waiting for %s: %v", query, err)
	}
}

// Standby is a read-only server that streams from a primary, asynchronously.
type Standby struct {
	*Server
	primary *Server
}

// Standby starts a standby with all that the server holds now, and the same settings.
func (s *Server) Standby() *Standby {
	s.t.Helper()
	standby := newServer(s.t, s.settings)
	standby.bin = s.bin
	standby.do(func(ctx context.Context) error { return standby.cluster.Clone(ctx, s.bin, s.cluster) })
	standby.Start()
	return &Standby{Server: standby, primary: s}
}

// CatchUp waits until the standby shows everything that the primary has committed.
func (s *Standby) CatchUp() {
	s.t.Helper()
	var lsn string
	must(s.t, withConn(s.primary.URL(), func(ctx context.Context, conn *pgx.Conn) error {
		// Committing a record of our own flushes any asynchronous commit before it.
		return conn.QueryRow(ctx, "SELECT pg_logical_emit_message(true, 'pgtest', '')::text").Scan(&lsn)
	}))
	s.await("SELECT pg_last_wal_replay_lsn() >= $1::text::pg_lsn", lsn)
}

// Detach stops the streaming for good. What the primary commits from now on is
// lost in a failover to this standby.
func (s *Standby) Detach() {
	s.t.Helper()
	must(s.t, execute(s.URL(), "ALTER SYSTEM SET primary_conninfo = ''", "SELECT pg_reload_conf()"))
	s.await("SELECT current_setting('primary_conninfo') = '' AND NOT EXISTS (SELECT FROM pg_stat_wal_receiver)")
}

// Promote makes the standby a primary, and waits until it takes writes.
func (s *Standby) Promote() {
	s.t.Helper()
	must(s.t, execute(s.URL(), "SELECT pg_promote(wait => false)"))
	s.await("SELECT NOT pg_is_in_recovery()")
}

// Program returns the path of a PostgreSQL program, such as "pg_dump" or "psql",
// of the same major version as the server at url.
func Program(t testing.TB, url, name string) string {
	t.Helper()
	var version int
	must(t, withConn(url, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT current_setting('server_version_num')::int").Scan(&version)
	}))
	bin, err := findBinaries(t, pgcluster.Account{}, version/10000)
	if err == nil {
		_, err = os.Stat(bin.Path(name))
	}
	if err != nil {
		t.Fatalf("pgtest: no %s for PostgreSQL %d: %v", name, version/10000, err)
	}
	return bin.Path(name)
}
