// Package pgcluster finds PostgreSQL's programs and runs a server in a folder.
// It is the process handling under package localdb and the test fixtures.
package pgcluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/worldstore/worldstore/internal/base/retry"
)

const (
	superuser    = "postgres"
	settingsFile = "worldstore.conf"
	stagePrefix  = "incomplete-"
	logTailBytes = 2000
	pollInterval = 10 * time.Millisecond
)

// Cluster is one PostgreSQL server's folder: its data, its log and its socket.
// Callers must not run Clone, Start or Stop on one folder at the same time.
type Cluster struct {
	dir string
	// Account is who the server runs as.
	Account Account
}

// At returns the cluster in dir, which need not exist. It changes nothing.
func At(dir string) (*Cluster, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: resolveLinks(dir)}
	c.Account, err = AccountFor(c.DataDir())
	return c, err
}

// resolveLinks gives every spelling of a folder the same name, and so the same
// socket, before and after the folder is created.
func resolveLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolveLinks(parent), filepath.Base(path))
	}
	return path
}

// Dir returns the cluster's folder.
func (c *Cluster) Dir() string { return c.dir }

// DataDir returns PostgreSQL's data directory.
func (c *Cluster) DataDir() string { return filepath.Join(c.dir, "data") }

// LogFile returns the path of the server's log.
func (c *Cluster) LogFile() string { return filepath.Join(c.dir, "server.log") }

// MakeDir creates the cluster's folder. Others may pass through it, as the
// server's account must when the caller is root; what it holds is private.
func (c *Cluster) MakeDir() error { return os.MkdirAll(c.dir, 0o711) }

// Major returns the major version that wrote the data, or 0 if there is none yet.
func (c *Cluster) Major() (int, error) {
	text, err := os.ReadFile(filepath.Join(c.DataDir(), "PG_VERSION"))
	if errors.Is(err, fs.ErrNotExist) {
		if entries, _ := os.ReadDir(c.DataDir()); len(entries) > 0 {
			return 0, fmt.Errorf("%s is not empty but has no PG_VERSION file; restore that file or move the folder away", c.DataDir())
		}
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	first, _, _ := strings.Cut(strings.TrimSpace(string(text)), ".")
	major, err := strconv.Atoi(first)
	if err != nil || major <= 0 {
		return 0, fmt.Errorf("the PG_VERSION file in %s holds %.20q, not a version", c.DataDir(), text)
	}
	return major, nil
}

// initdb creates the data directory. Unless durable, it does not wait for the disk.
func (c *Cluster) initdb(ctx context.Context, bin Binaries, durable bool) error {
	// initdb puts the path of its own files into SQL, where only SQL_ASCII takes
	// any bytes. Databases are created with an encoding of their own.
	encoding := "UTF8"
	if !seenAsUTF8(bin.Dir) {
		encoding = "SQL_ASCII"
	}
	args := []string{"--username=" + superuser, "--auth-local=trust", "--auth-host=reject", "--encoding=" + encoding, "--locale=C"}
	if !durable {
		args = append(args, "--no-sync")
	}
	return c.blamePaths(bin, c.create(ctx, bin.Path("initdb"), args, "\ninclude '"+settingsFile+"'\n"))
}

// seenAsUTF8 reports whether PostgreSQL gets a path as valid UTF-8. On Windows it
// gets the system's code page.
func seenAsUTF8(path string) bool {
	return utf8.ValidString(path) && (runtime.GOOS != "windows" || utf8.RuneCountInString(path) == len(path))
}

// blamePaths adds a likely cause to a failure of one of PostgreSQL's programs.
func (c *Cluster) blamePaths(bin Binaries, err error) error {
	if err == nil || seenAsUTF8(c.dir) && seenAsUTF8(bin.Dir) {
		return err
	}
	return fmt.Errorf("%w\nPostgreSQL may fail under a path that does not reach it as UTF-8; set WORLDSTORE_HOME (now above %q) and %s (now %q) to paths in plain ASCII",
		err, c.dir, BinEnv, bin.Dir)
}

// Clone creates the data directory as a streaming standby of a running primary.
func (c *Cluster) Clone(ctx context.Context, bin Binaries, primary *Cluster) error {
	args := []string{"--dbname=" + primary.URL("postgres"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"}
	return c.create(ctx, bin.Path("pg_basebackup"), args, "")
}

// create has program fill a staging folder, which takes the data directory's
// name only when it is whole. So a data directory never needs to be erased.
func (c *Cluster) create(ctx context.Context, program string, args []string, extraConfig string) error {
	if err := c.MakeDir(); err != nil {
		return err
	}
	entries, err := os.ReadDir(c.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), stagePrefix) {
			_ = os.RemoveAll(filepath.Join(c.dir, entry.Name())) // left by a killed attempt, and only in the way of disk space
		}
	}
	stage, err := os.MkdirTemp(c.dir, stagePrefix)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(stage) }()
	if err := c.Account.Own(stage); err != nil {
		return err
	}

	cmd := c.Account.Command(ctx, program, args...)
	defer closeExtraFiles(cmd)
	path, err := c.Account.reach(cmd, stage)
	if err != nil {
		return err
	}
	cmd.Args = append(cmd.Args, "--pgdata="+path)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, cause(ctx, err), tail(out))
	}
	if err := writeInside(stage, "postgresql.conf", os.O_APPEND, extraConfig); err != nil {
		return err
	}
	_ = os.Remove(c.DataDir()) // succeeds only on an empty folder; Rename reports any other
	if err := os.Rename(stage, c.DataDir()); err != nil {
		return err
	}
	return syncDir(c.dir)
}

// Start runs the server, detached from this process, and waits until it takes connections.
// It creates the data directory if there is none. The server must not be [Cluster.Running].
func (c *Cluster) Start(ctx context.Context, bin Binaries, settings map[string]string) error {
	major, err := c.Major()
	if err == nil && major == 0 {
		err = c.initdb(ctx, bin, settings["fsync"] != "off")
	}
	if err != nil {
		return err
	}
	if err := c.Account.adopt(c.DataDir()); err != nil {
		return err
	}
	if err := c.makeSocketDir(); err != nil {
		return err
	}
	log, err := os.OpenFile(c.LogFile(), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	logStart, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}

	// ctx bounds the wait, which crash recovery can make long.
	cmd := c.Account.Command(ctx, bin.Path("pg_ctl"), "start", "--silent", "--wait", "--timeout=86400")
	defer closeExtraFiles(cmd)
	cmd.Stdout, cmd.Stderr = log, log
	data, err := c.Account.reach(cmd, c.DataDir())
	if err != nil {
		return err
	}
	cmd.Env = append(cmd.Env, "PGDATA="+data) // pg_ctl would let a shell expand its --pgdata
	socketDir, err := c.Account.reach(cmd, c.SocketDir())
	if err != nil {
		return err
	}
	if err := c.writeSettings(settings, socketDir); err != nil {
		return err
	}
	if err := c.claim(ctx, cmd); err != nil {
		return err
	}
	if err := cmd.Run(); err != nil {
		logged, _ := io.ReadAll(io.NewSectionReader(log, logStart, 1<<20))
		return c.blamePaths(bin, fmt.Errorf("PostgreSQL did not start: %w; from %s:\n%s", cause(ctx, err), c.LogFile(), tail(logged)))
	}
	return nil
}

// Stop shuts the server down cleanly, ending its sessions, and waits until its
// last process is gone. It does nothing if the server is not running.
func (c *Cluster) Stop(ctx context.Context) error {
	signalled := 0
	err := Poll(ctx, func() (bool, error) {
		if running, err := c.Running(); err != nil || !running {
			return true, err
		}
		// There is no postmaster to signal while it is still starting, or when
		// only the backends of a killed one remain.
		if pid := c.PID(); pid != 0 && pid != signalled {
			signalled = pid
			return false, c.interrupt(ctx, pid)
		}
		return false, nil
	})
	if err != nil {
		return err
	}
	c.removeSocketDir()
	return nil
}

// PID returns the process id of the live postmaster, or 0 if there is none.
func (c *Cluster) PID() int {
	text, _ := os.ReadFile(c.pidFile())
	first, _, _ := strings.Cut(string(text), "\n")
	if pid, _ := strconv.Atoi(strings.TrimSpace(first)); pid > 0 && isPostgres(pid) {
		return pid
	}
	return 0
}

func (c *Cluster) pidFile() string { return filepath.Join(c.DataDir(), "postmaster.pid") }

var settingName = regexp.MustCompile(`^[a-z_][a-z0-9_.]*$`)

// CheckSettings is for settings that a user gives. It refuses names that are malformed or would
// move the server's files or its socket. PostgreSQL itself judges the rest when it starts.
func CheckSettings(settings map[string]string) error {
	for name := range settings {
		switch lower := strings.ToLower(name); {
		case !settingName.MatchString(lower):
			return fmt.Errorf("%q is not the name of a setting", name)
		case lower == "listen_addresses", lower == "port", lower == "data_directory", strings.HasPrefix(lower, "unix_socket_"):
			return fmt.Errorf("%s cannot be set: the server keeps to its own folder and private socket", name)
		}
	}
	return nil
}

func (c *Cluster) writeSettings(settings map[string]string, socketDir string) error {
	all := map[string]string{
		"listen_addresses":        "",
		"port":                    port,
		"unix_socket_directories": `"` + socketDir + `"`,
	}
	maps.Copy(all, settings)
	escape := strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`)
	var text strings.Builder
	text.WriteString("# Rewritten at every start. Use ALTER SYSTEM for settings of your own.\n")
	for _, name := range slices.Sorted(maps.Keys(all)) {
		fmt.Fprintf(&text, "%s = '%s'\n", name, escape.Replace(all[name]))
	}
	if err := writeInside(c.DataDir(), settingsFile, os.O_CREATE|os.O_TRUNC, text.String()); err != nil {
		return err
	}
	return c.Account.Own(filepath.Join(c.DataDir(), settingsFile))
}

// writeInside follows no link out of dir, because root writes here into a
// folder that belongs to another account.
func writeInside(dir, name string, flag int, text string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	file, err := root.OpenFile(name, os.O_WRONLY|flag, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Sync(), file.Close())
}

func tail(text []byte) []byte {
	if len(text) > logTailBytes {
		_, text, _ = bytes.Cut(text[len(text)-logTailBytes:], []byte("\n"))
	}
	return bytes.TrimSpace(text)
}

// cause prefers the reason ctx ended to the "signal: killed" that it leads to.
func cause(ctx context.Context, err error) error { return cmp.Or(ctx.Err(), err) }

// command keeps the caller's PG* variables and locale away from the program.
func command(ctx context.Context, program string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") })
	cmd.Env = append(cmd.Env, "LC_ALL=C")
	cmd.WaitDelay = time.Second
	return cmd
}

func closeExtraFiles(cmd *exec.Cmd) {
	for _, file := range cmd.ExtraFiles {
		_ = file.Close()
	}
}

// Poll calls check until it reports done or fails, or ctx ends.
func Poll(ctx context.Context, check func() (done bool, err error)) error {
	for pause := pollInterval; ; pause = min(pause+pause/4, 20*pollInterval) {
		if done, err := check(); done || err != nil {
			return err
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
