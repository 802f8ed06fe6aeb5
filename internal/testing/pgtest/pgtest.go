// Package pgtest gives tests a real PostgreSQL.
//
//   - [New] and [Empty] give a test a database of its own, and [Example] does
//     the same for an Example function.
//   - [NewServer] runs a server that a test may kill, and [Server.Standby] a
//     streaming replica of it.
//   - [NewProxy] and [PgBouncer] stand between a client and a database.
//   - [Home] is a throwaway WORLDSTORE_HOME, [Program] finds pg_dump or psql,
//     and [Data] finds a recording.
//
// The server behind New is WORLDSTORE_TEST_URL, else a container if a Docker
// engine answers, else a temporary local one. It starts on first use, and a test
// that cannot have it fails. If it is a Citus coordinator, New's databases are
// distributed over its workers, and [EmptyCitus] gives one that is not yet.
package pgtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// Main runs a package's tests, stops what this package started for them, and exits.
// It fails if a goroutine outlives the tests.
func Main(m *testing.M) { os.Exit(Wrap(m).Run()) }

// Runner is a [testing.M] that stops what this package started once its tests have run.
type Runner struct{ m interface{ Run() int } }

// Wrap is [Main] for a TestMain that hands over to another package:
//
//	testscript.Main(pgtest.Wrap(m), commands)
func Wrap(m interface{ Run() int }) Runner { return Runner{m} }

// Run runs the tests and returns their exit code.
func (r Runner) Run() int {
	code := r.m.Run()
	err := errors.Join(stopSharedServer(), removeScratch())
	if err == nil && code == 0 { // a test that failed may not have cleaned up
		err = findLeaks(10 * time.Second)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "pgtest:", err)
		return max(code, 1)
	}
	return code
}

// findLeaks waits longer than goleak's half a second, which is too little for
// goroutines that are already ending on a loaded machine.
func findLeaks(patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for {
		if err := goleak.Find(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// Data returns the path of a file or folder under ../shared/data, which lies
// beside the module. It skips the test if there is none.
func Data(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(moduleRoot, "..", "shared", "data", filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		t.Skipf("needs the recording %s, which is not part of the repository: %v", name, err)
	}
	return path
}

// moduleRoot is found before any test can change directory.
var moduleRoot = func() string {
	start, err := os.Getwd()
	for dir := start; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	return start // a test binary that runs as a command may be anywhere, and needs no files
}()

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
}
