package pgcluster

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	// port only names the socket file: the server opens no TCP port.
	port       = "5432"
	socketName = ".s.PGSQL." + port

	// maxSocketPath is the limit on macOS and the BSDs. Linux allows 107 bytes.
	maxSocketPath = 103
)

// SocketDir returns the folder of the server's socket. It depends only on the
// cluster's folder, so a URL stays good across restarts.
func (c *Cluster) SocketDir() string {
	dir := filepath.Join(c.dir, "socket")
	// Servers and clients alike read a comma or a quote as list syntax.
	if len(dir)+1+len(socketName) <= maxSocketPath && !strings.ContainsAny(dir, `,"`) {
		return dir
	}
	sum := sha256.Sum256([]byte(c.dir))
	return filepath.Join(ShortTempDir(), fmt.Sprintf("worldstore-%x", sum[:10]))
}

// ShortTempDir ignores TMPDIR, which may be too long for a socket, closed to the
// server's account, and different in each shell.
func ShortTempDir() string {
	if runtime.GOOS == "windows" {
		return os.TempDir()
	}
	return "/tmp"
}

// HasSocket reports whether the socket file exists.
func (c *Cluster) HasSocket() bool {
	_, err := os.Lstat(filepath.Join(c.SocketDir(), socketName))
	return err == nil
}

// overriddenEnv lists demands that users make of their other servers, and which
// a private socket cannot meet. Not every client knows the keys, so a URL has
// one only while its variable is set.
var overriddenEnv = []struct{ env, key, value string }{
	{"PGCHANNELBINDING", "channel_binding", "disable"},
	{"PGREQUIREAUTH", "require_auth", "none"},
	{"PGSSLCERTMODE", "sslcertmode", "disable"},
	{"PGTARGETSESSIONATTRS", "target_session_attrs", "any"},
}

// URL returns the superuser's URL for a database, in a form that both pgx and psql take.
func (c *Cluster) URL(database string) string {
	query := url.Values{"host": {c.SocketDir()}, "port": {port}}
	for _, setting := range overriddenEnv {
		if os.Getenv(setting.env) != "" {
			query.Set(setting.key, setting.value)
		}
	}
	return Format(&url.URL{Scheme: "postgres", User: url.User(superuser), Path: "/" + database}, query)
}

// Format returns u with the given query, escaped as libpq needs, where a plus
// sign is not a space. Slashes stay readable.
func Format(u *url.URL, query url.Values) string {
	out := *u
	out.RawQuery = strings.NewReplacer("+", "%20", "%2F", "/").Replace(query.Encode())
	return out.String()
}

// makeSocketDir makes sure that only the server's account can enter the socket's
// folder. That is all the authentication there is.
func (c *Cluster) makeSocketDir() error {
	dir := c.SocketDir()
	err := os.Mkdir(dir, 0o700)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || !c.Account.trusts(info) {
		return fmt.Errorf("%s must hold the server's private socket, but it is not a folder of this user's; remove it", dir)
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return err
	}
	return c.Account.Own(dir)
}

// removeSocketDir tidies up after a server that has stopped or been killed.
func (c *Cluster) removeSocketDir() {
	dir := c.SocketDir()
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() || !c.Account.trusts(info) {
		return
	}
	for _, name := range []string{socketName, socketName + ".lock", ""} {
		_ = os.Remove(filepath.Join(dir, name))
	}
}
