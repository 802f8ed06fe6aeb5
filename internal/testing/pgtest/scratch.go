package pgtest

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/worldstore/worldstore/internal/postgres/pgcluster"
	"github.com/worldstore/worldstore/localdb"
)

// removeScratch is replaced once there is a scratch folder.
var removeScratch = func() error { return nil }

// scratch holds every server that this test binary starts. A watchdog stops
// them and removes the folder even if the binary panics or is killed.
var scratch = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp(pgcluster.ShortTempDir(), "pgtest-")
	if err != nil {
		return "", err
	}
	remove, err := watch(dir)
	if err != nil {
		return "", errors.Join(err, os.Remove(dir))
	}
	removeScratch = remove
	return dir, os.Chmod(dir, 0o711)
})

func scratchDir() (string, error) {
	root, err := scratch()
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(root, "")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o711)
}

func testDir(t testing.TB) string {
	t.Helper()
	dir, err := scratchDir()
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

// Home returns an empty folder to use as WORLDSTORE_HOME. A server that the test
// starts there, in whatever process, is stopped when the test ends.
func Home(t testing.TB) string {
	t.Helper()
	home := testDir(t)
	t.Cleanup(func() {
		_, err := localdb.Stop(context.Background(), localdb.Config{Home: home})
		must(t, err)
	})
	return home
}
