//go:build unix

package pgcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
)

// These tests are not parallel: a script cannot run while another test's fork
// holds the descriptor that wrote it.

// install makes a folder whose programs only print a version, and returns its bin folder.
func install(t *testing.T, version string) string {
	t.Helper()
	bin := filepath.Join(t.TempDir(), "bin")
	check(t, os.Mkdir(bin, 0o700))
	for _, program := range []string{"postgres", "initdb", "pg_ctl"} {
		script := fmt.Sprintf("#!/bin/sh\necho '%s (PostgreSQL) %s'\n", program, version)
		check(t, os.WriteFile(filepath.Join(bin, program), []byte(script), 0o700))
	}
	return bin
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shop is a download provider that records what it was asked for.
type shop struct {
	bin    string
	asked  []embeddedpostgres.PostgresVersion
	leases int
}

func (s *shop) Acquire(_ context.Context, r embeddedpostgres.BinaryRequest) (*embeddedpostgres.Installation, error) {
	s.asked = append(s.asked, r.Version)
	if s.bin == "" {
		return nil, errors.New("out of stock")
	}
	s.leases++
	return &embeddedpostgres.Installation{Dir: filepath.Dir(s.bin), Release: func() error { s.leases--; return nil }}, nil
}

func TestFind(t *testing.T) {
	v14, v15, v18 := install(t, "14.9"), install(t, "15.2 (Debian 15.2-1)"), install(t, "18beta1")
	clientOnly := install(t, "17.0")
	check(t, os.Remove(filepath.Join(clientOnly, "initdb")))

	unrunnable := install(t, "18.0'; echo 'GLIBC_2.36 not found' >&2; exit 1; echo '")

	for name, c := range map[string]struct {
		dir              string
		installed        []string
		cached, download string
		major            int
		want             string
		downloads        embeddedpostgres.PostgresVersion
		errorParts       []string
	}{
		"first usable":        {installed: []string{t.TempDir(), v14, clientOnly, v15, v18}, want: v15},
		"the data's version":  {installed: []string{v18, v15}, major: 15, want: v15},
		"the setting wins":    {dir: v18, installed: []string{v15}, want: v18},
		"a wrong setting":     {dir: v18, installed: []string{v15}, major: 15, errorParts: []string{"holds PostgreSQL 18", "needs PostgreSQL 15", BinEnv}},
		"an old setting":      {dir: v14, errorParts: []string{"too old"}},
		"cached, so silent":   {cached: v18, want: v18},
		"download":            {installed: []string{v14}, download: v18, want: v18, downloads: embeddedpostgres.V18},
		"download for data":   {installed: []string{v18}, download: v15, major: 15, want: v15, downloads: embeddedpostgres.V15},
		"no build to be had":  {installed: []string{v18}, major: 99, errorParts: []string{"PostgreSQL 99 is not installed", "only versions 15 to 18"}},
		"download cannot run": {download: unrunnable, downloads: embeddedpostgres.V18, errorParts: []string{"GLIBC_2.36", "needs " + buildNeeds[runtime.GOOS], installCommand(0)}},
		"download goes wrong": {installed: []string{v14}, downloads: embeddedpostgres.V18, errorParts: []string{"out of stock", v14, installCommand(0), BinEnv}},
	} {
		t.Run(name, func(t *testing.T) {
			var notices []string
			cache, network := &shop{bin: c.cached}, &shop{bin: c.download}
			bin, err := Finder{
				Dir:        c.dir,
				Candidates: func(context.Context) []string { return c.installed },
				Cached:     cache,
				Download:   network,
				Notify:     func(message string) { notices = append(notices, message) },
			}.Find(t.Context(), c.major)

			if bin.Dir != c.want || (err == nil) != (c.want != "") {
				t.Fatalf("found %q, %v; want %q", bin.Dir, err, c.want)
			}
			for _, part := range c.errorParts {
				if !strings.Contains(err.Error(), part) {
					t.Errorf("error lacks %q: %v", part, err)
				}
			}
			var want []embeddedpostgres.PostgresVersion
			if c.downloads != "" {
				want = append(want, c.downloads)
			}
			if !slices.Equal(network.asked, want) || len(notices) != len(want) {
				t.Errorf("downloaded %q with notices %q; want %q, each announced", network.asked, notices, want)
			}
			if cache.leases+network.leases != 0 {
				t.Error("a lease was not released")
			}
		})
	}
}

func TestInstalledTriesPathThenPgConfig(t *testing.T) {
	linked, configured, path := resolveLinks(install(t, "16.1")), install(t, "17.1"), t.TempDir()
	check(t, os.Symlink(filepath.Join(linked, "postgres"), filepath.Join(path, "postgres")))
	check(t, os.WriteFile(filepath.Join(path, "pg_config"), []byte("#!/bin/sh\necho '"+configured+"'\n"), 0o700))
	t.Setenv("PATH", ".:"+path)
	got := installed(t.Context())
	if want := []string{linked, configured}; len(got) < 2 || !slices.Equal(got[:2], want) {
		t.Errorf("candidates = %q, want %q first", got, want)
	}
}

func TestPublishOpensOnlyTheBuild(t *testing.T) {
	outside := t.TempDir()
	check(t, os.Chmod(outside, 0o700))
	cache := filepath.Join(outside, "cache")
	build := filepath.Join(cache, "entry", "build")
	check(t, os.MkdirAll(build, 0o700))
	check(t, os.WriteFile(filepath.Join(build, "program"), nil, 0o700))
	check(t, os.WriteFile(filepath.Join(build, "text"), nil, 0o600))
	check(t, os.Symlink(outside, filepath.Join(build, "link")))
	check(t, publish(cache, build))
	for path, want := range map[string]os.FileMode{
		outside: 0o700, cache: 0o755, filepath.Dir(build): 0o755, build: 0o755,
		filepath.Join(build, "program"): 0o755, filepath.Join(build, "text"): 0o644,
	} {
		info, err := os.Stat(path)
		check(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %o, want %o", path, got, want)
		}
	}
}

func TestSocketDirRefusesALink(t *testing.T) {
	cluster, err := At(t.TempDir())
	check(t, err)
	check(t, os.Symlink(t.TempDir(), cluster.SocketDir()))
	defer os.Remove(cluster.SocketDir())
	if err := cluster.makeSocketDir(); err == nil || !strings.Contains(err.Error(), "private socket") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestInitNamesAPathThatIsNotUTF8(t *testing.T) {
	bin := Binaries{Dir: install(t, "18.0'; exit 1; echo '")}
	for name, named := range map[string]bool{"bj\xf6rn": true, "björn": false} {
		cluster := &Cluster{dir: filepath.Join(t.TempDir(), name)}
		if cluster.MakeDir() != nil {
			t.Skip("this file system takes only UTF-8")
		}
		if err := cluster.initdb(t.Context(), bin, false); err == nil || strings.Contains(err.Error(), "WORLDSTORE_HOME") != named {
			t.Errorf("%q: got %v", name, err)
		}
	}
}
