//go:build unix

package localdb_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/internal/postgres/pgcluster"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/localdb"
)

var quick = map[string]string{"fsync": "off", "shared_buffers": "16MB"}

// With childEnv set, the test binary is a command that starts the server and prints its URL.
const childEnv = "LOCALDB_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childEnv) == "" {
		pgtest.Main(m)
	}
	notify := func(message string) { fmt.Fprintln(os.Stderr, message) }
	url, err := localdb.Resolve(context.Background(), "", localdb.Config{Settings: quick, Notify: notify})
	if err != nil {
		notify(err.Error())
		os.Exit(1)
	}
	fmt.Print(url)
}

func child(t *testing.T, env ...string) (cmd *exec.Cmd, stdout, stderr *bytes.Buffer) {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	cmd = exec.CommandContext(t.Context(), self)
	cmd.Env = append(append(os.Environ(), childEnv+"=1", "WORLDSTORE_URL="), env...)
	stdout, stderr = new(bytes.Buffer), new(bytes.Buffer)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	return cmd, stdout, stderr
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one containing %q", err, part)
		}
	}
}

func start(t *testing.T, config localdb.Config) string {
	t.Helper()
	url, err := localdb.Start(t.Context(), config)
	check(t, err)
	return url
}

func stop(t *testing.T, config localdb.Config) bool {
	t.Helper()
	stopped, err := localdb.Stop(context.Background(), config)
	check(t, err)
	return stopped
}

func status(t *testing.T, config localdb.Config) localdb.Info {
	t.Helper()
	info, err := localdb.Status(config)
	check(t, err)
	return info
}

// query returns the first value of the last statement's result, if it has one.
func query(t *testing.T, url, sql string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	check(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	check(t, err)
	if rows := results[len(results)-1].Rows; len(rows) > 0 {
		return string(rows[0][0])
	}
	return ""
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	if err := pgcluster.Poll(ctx, func() (bool, error) { return done(), nil }); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func TestLifecycle(t *testing.T) {
	t.Parallel()
	var notices []string
	config := localdb.Config{Home: pgtest.Home(t), Settings: quick, Notify: func(m string) { notices = append(notices, m) }}

	if info := status(t, config); info.Running || info.Version != 0 || stop(t, config) {
		t.Fatalf("before the first start: %+v", info)
	}
	if entries, _ := os.ReadDir(config.Home); len(entries) != 0 {
		t.Fatalf("Status and Stop created %v", entries)
	}

	url := start(t, config)
	first := status(t, config)
	if !first.Running || first.Version < 15 || first.URL != url {
		t.Fatalf("after Start returned %s: %+v", url, first)
	}
	if again := start(t, config); again != url || status(t, config).PID != first.PID {
		t.Fatalf("a second Start did not share the server: %s", again)
	}
	if last := len(notices) - 1; last < 0 || !strings.Contains(notices[last], "worldctl db stop") || strings.Count(fmt.Sprint(notices), "started") != 1 {
		t.Errorf("notices = %q, want one that says how to stop the server", notices)
	}
	got := query(t, url, `SELECT format('%s|%s|%s|%s', to_regnamespace('worldstore'), current_setting('listen_addresses'),
		current_setting('shared_buffers'), current_setting('server_encoding'))`)
	if want := "worldstore||16MB|UTF8"; got != want {
		t.Errorf("schema, TCP addresses, setting and encoding = %q, want %q", got, want)
	}
	query(t, url, "CREATE TABLE kept AS SELECT 'gold' AS item")

	// Each fault is followed by a Start that must bring the same data back.
	pidFile := filepath.Join(first.DataDir, "postmaster.pid")
	socket := filepath.Join(socketDir(t, url), ".s.PGSQL.5432")
	kill := func(t *testing.T) { check(t, syscall.Kill(status(t, config).PID, syscall.SIGKILL)) }
	faults := []struct {
		name  string
		cause func(*testing.T)
	}{
		{"stop", func(t *testing.T) {
			if !stop(t, config) || stop(t, config) || status(t, config).Running {
				t.Error("Stop must report true and then false")
			}
		}},
		{"kill -9 with a session open", func(t *testing.T) {
			conn, err := pgx.Connect(t.Context(), url)
			check(t, err)
			t.Cleanup(func() { _ = conn.Close(context.Background()) })
			kill(t)
		}},
		{"process id reused after a crash", func(t *testing.T) {
			if runtime.GOOS != "linux" {
				t.Skip("needs /proc")
			}
			old := status(t, config).PID
			kill(t)
			eventually(t, "the server is down", func() bool { return !status(t, config).Running })
			cluster, err := pgcluster.At(filepath.Dir(first.DataDir))
			check(t, err)
			bystander := cluster.Account.Command(t.Context(), "sleep", "600")
			check(t, bystander.Start())
			for _, name := range []string{pidFile, socket + ".lock"} {
				text, err := os.ReadFile(name)
				check(t, err)
				text = bytes.Replace(text, []byte(strconv.Itoa(old)), []byte(strconv.Itoa(bystander.Process.Pid)), 1)
				check(t, os.WriteFile(name, text, 0o600))
			}
			start(t, config)
			stop(t, config)
			check(t, bystander.Process.Signal(syscall.SIGTERM))
			wantError(t, bystander.Wait(), "terminated")
		}},
		{"socket deleted", func(t *testing.T) { check(t, os.Remove(socket)) }},
		{"bad setting", func(t *testing.T) {
			stop(t, config)
			_, err := localdb.Start(t.Context(), localdb.Config{Home: config.Home, Settings: map[string]string{"work_mem": "it's\nlots"}})
			wantError(t, err, "work_mem", first.LogFile)
		}},
		{"data of another major version", func(t *testing.T) {
			bin := filepath.Dir(pgtest.Program(t, url, "initdb"))
			stop(t, config)
			versionFile := filepath.Join(first.DataDir, "PG_VERSION")
			check(t, os.WriteFile(versionFile, []byte("99\n"), 0o600))
			_, err := localdb.Start(t.Context(), localdb.Config{Home: config.Home, BinDir: bin})
			wantError(t, err, "written by PostgreSQL 99", fmt.Sprintf("holds PostgreSQL %d", first.Version))
			check(t, os.WriteFile(versionFile, fmt.Appendln(nil, first.Version), 0o600))
		}},
		{"restored from a copy", func(t *testing.T) {
			stop(t, config)
			check(t, os.Rename(first.DataDir, first.DataDir+".backup"))
			check(t, exec.Command("cp", "-R", first.DataDir+".backup", first.DataDir).Run())
		}},
	}
	for _, fault := range faults {
		t.Run(fault.name, func(t *testing.T) {
			fault.cause(t)
			if again := start(t, config); again != url {
				t.Errorf("the URL changed from %s to %s", url, again)
			}
			if got := query(t, url, "SELECT item FROM kept"); got != "gold" {
				t.Errorf("kept = %q", got)
			}
		})
	}
}

func socketDir(t *testing.T, url string) string {
	t.Helper()
	config, err := pgx.ParseConfig(url)
	check(t, err)
	return config.Host
}

func TestAwkwardHomes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		above  os.FileMode // 0700 shuts the server's account out when the test runs as root
		folder string
	}{
		"shell and URL syntax":   {0o711, "Zoë's $x `y` & 5%+"},
		"list syntax":            {0o700, `a,"b"`},
		"too long for a socket":  {0o711, strings.Repeat("long", 40)},
		"below a private folder": {0o700, "home"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			above := pgtest.Home(t)
			check(t, os.Chmod(above, c.above))
			config := localdb.Config{Home: filepath.Join(above, c.folder), Settings: quick}
			t.Cleanup(func() { stop(t, config) })
			url := start(t, config)

			out, err := exec.Command(pgtest.Program(t, url, "psql"), "-XAtc", "SELECT 6 * 7", url).CombinedOutput()
			if err != nil || string(out) != "42\n" {
				t.Errorf("psql %s: %v: %s", url, err, out)
			}
			for dir, want := range map[string]os.FileMode{above: c.above, socketDir(t, url): 0o700, status(t, config).DataDir: 0o700} {
				if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != want {
					t.Errorf("%s does not have mode %o: %v, %v", dir, want, info, err)
				}
			}
			if _, err := os.Stat(filepath.Join(config.Home, "postgres", "data", "PG_VERSION")); err != nil {
				t.Errorf("the data is not in the home: %v", err)
			}

			link := filepath.Join(above, "link")
			check(t, os.Symlink(config.Home, link))
			if other := start(t, localdb.Config{Home: link}); other != url {
				t.Errorf("through a link the URL is %s, want %s", other, url)
			}
			stop(t, config)
			if _, err := os.Stat(socketDir(t, url)); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("Stop left the socket's folder: %v", err)
			}
		})
	}
}

func TestCommandsStartAtOnceAfterOneIsKilled(t *testing.T) {
	t.Parallel()
	home := pgtest.Home(t)
	victim, _, _ := child(t, "WORLDSTORE_HOME="+home)
	check(t, victim.Start())
	eventually(t, "initdb is at work", func() bool {
		made, _ := filepath.Glob(filepath.Join(home, "postgres", "*", "PG_VERSION"))
		return len(made) > 0
	})
	check(t, victim.Process.Kill())
	_ = victim.Wait()

	const commands = 6
	var cmds [commands]*exec.Cmd
	var stdouts, stderrs [commands]*bytes.Buffer
	for i := range commands {
		cmds[i], stdouts[i], stderrs[i] = child(t, "WORLDSTORE_HOME="+home, "PGPORT=1", "PGUSER=someone", "PGDATA=/nowhere", "LC_ALL=no_SUCH")
		check(t, cmds[i].Start())
	}
	url, starts := status(t, localdb.Config{Home: home}).URL, 0
	for i, cmd := range cmds {
		if err := cmd.Wait(); err != nil || stdouts[i].String() != url {
			t.Errorf("command %d: %v: printed %q, want %q\n%s", i, err, stdouts[i], url, stderrs[i])
		}
		starts += strings.Count(stderrs[i].String(), "started a private")
	}
	if starts > 1 {
		t.Errorf("%d commands started a server", starts)
	}
	if got := query(t, url, "SELECT to_regnamespace('worldstore')"); got != "worldstore" {
		t.Errorf("the server that outlives the commands has schema %q", got)
	}
}

func TestOrdinaryUserWithDefaultHome(t *testing.T) {
	t.Parallel()
	home := pgtest.Home(t)
	cmd, stdout, stderr := child(t, "HOME="+home, "WORLDSTORE_HOME=", "XDG_DATA_HOME=")
	config := localdb.Config{Home: filepath.Join(home, ".local", "share", "worldstore")}
	if runtime.GOOS == "darwin" {
		config.Home = filepath.Join(home, "Library", "Application Support", "worldstore")
	}
	t.Cleanup(func() { stop(t, config) })

	// The child's home has no cache of downloads, so it is told where the programs are.
	account, err := pgcluster.AccountFor(home)
	check(t, err)
	bin, err := pgcluster.NewFinder("", account, func(m string) { t.Log(m) }).Find(t.Context(), 0)
	check(t, err)
	cmd.Env = append(cmd.Env, "WORLDSTORE_PG_BIN="+bin.Dir)
	if os.Geteuid() == 0 {
		self, err := os.ReadFile(cmd.Path)
		check(t, err)
		cmd.Path, cmd.Dir = filepath.Join(home, "command"), home
		// Written by another process: a descriptor of ours, caught by a parallel
		// test's fork, would make the file too busy to run.
		write := exec.Command("sh", "-c", `cat >"$0" && chmod 755 "$0"`, cmd.Path)
		write.Stdin = bytes.NewReader(self)
		check(t, write.Run())
		check(t, account.Own(home))
		cmd.SysProcAttr = account.Command(t.Context(), "").SysProcAttr
	}
	check(t, os.Chmod(home, 0o700))

	if err := cmd.Run(); err != nil {
		t.Fatalf("%v: %s", err, stderr)
	}
	if info := status(t, config); !info.Running || info.URL != stdout.String() {
		t.Errorf("the command printed %s; status is %+v", stdout, info)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	t.Run("unknown files are never erased", func(t *testing.T) {
		home := t.TempDir()
		save := filepath.Join(home, "postgres", "data", "save")
		check(t, os.MkdirAll(save, 0o700))
		_, err := localdb.Start(t.Context(), localdb.Config{Home: home})
		wantError(t, err, "no PG_VERSION")
		_, err = os.Stat(save)
		check(t, err)
	})
	t.Run("settings", func(t *testing.T) {
		for name, want := range map[string]string{"Listen_Addresses": "cannot be set", "port": "cannot be set", "a = 1\nb": "not the name"} {
			_, err := localdb.Start(t.Context(), localdb.Config{Home: pgtest.Home(t), Settings: map[string]string{name: "1"}})
			wantError(t, err, "Config.Settings", want)
		}
	})
	t.Run("no programs", func(t *testing.T) {
		empty := t.TempDir()
		_, err := localdb.Start(t.Context(), localdb.Config{Home: t.TempDir(), BinDir: empty})
		wantError(t, err, empty+" has no postgres program", "WORLDSTORE_PG_BIN")
	})
	t.Run("cancelled", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := localdb.Start(ctx, localdb.Config{Home: pgtest.Home(t)}); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want context.Canceled", err)
		}
	})
}

func TestResolvePrefersANamedDatabase(t *testing.T) {
	t.Setenv("WORLDSTORE_URL", "postgres:///from-env")
	home := t.TempDir()
	for given, want := range map[string]string{"postgres:///given": "postgres:///given", "": "postgres:///from-env"} {
		if got, err := localdb.Resolve(t.Context(), given, localdb.Config{Home: home}); got != want || err != nil {
			t.Errorf("Resolve(%q) = %q, %v; want %q", given, got, err, want)
		}
	}
	if entries, _ := os.ReadDir(home); len(entries) != 0 {
		t.Errorf("Resolve created %v", entries)
	}
}

func TestStartsDespiteSettingsMeantForOtherServers(t *testing.T) {
	t.Parallel()
	folder := pgtest.Home(t)
	home := "WORLDSTORE_HOME=" + folder
	cmd, _, stderr := child(t, home, "PGCHANNELBINDING=require", "PGREQUIREAUTH=scram-sha-256", "PGSSLCERTMODE=require",
		"PGSSLMODE=verify-full", "PGTARGETSESSIONATTRS=standby")
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v: %s", err, stderr)
	}

	// A demand that is not overridden fails at once, and is not taken for recovery.
	services := filepath.Join(folder, "services")
	check(t, os.WriteFile(services, []byte("[live]\nrequire_auth=scram-sha-256\n"), 0o600))
	cmd, _, stderr = child(t, home, "PGSERVICE=live", "PGSERVICEFILE="+services)
	if err := cmd.Run(); err == nil || strings.Contains(stderr.String(), "recover") {
		t.Errorf("%v: %s", err, stderr)
	}
}
