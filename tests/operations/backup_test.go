package operations

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/migrations"
	"github.com/worldstore/worldstore/recorder"
)

func runProgram(t *testing.T, url, name string, args ...string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), pgtest.Program(t, url, name), append([]string{"--dbname", url}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
}

func TestDumpAndRestoreIntoANewCluster(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	old := pgtest.NewServer(t, pgtest.ServerConfig{}).URL()
	source := connect(t, old)
	fill(t, source)

	stop := game(5).keepRecording(t, source, "live")
	dump := filepath.Join(t.TempDir(), "game.dump")
	runProgram(t, old, "pg_dump", "--format=custom", "--file", dump)
	stop()

	fresh := pgtest.NewServer(t, pgtest.ServerConfig{}).URL()
	must(newPool(t, fresh).Exec(ctx, "DROP SCHEMA worldstore CASCADE"))
	runProgram(t, fresh, "pg_restore", "--single-transaction", dump)

	store := connect(t, fresh)
	check(migrations.Up(ctx, store.Pool()))
	checkFilled(t, store)
	carryOn(t, store)

	// The dump holds the live writer's lease too. Taking over spares the wait for it to run out.
	head := must(must(store.Log(ctx, "live")).World(ctx)).Head
	game(5).record(t, store, "live", recorder.Config{Takeover: true}, head+1, head+5)
	game(5).check(t, store, "live", 0, head+5)
}
