package release

import (
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/localdb"
	"github.com/worldstore/worldstore/migrations"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/savefile"
)

const firstReleaseCommit = "482b5628ef4623c173cbf2ae70135dd4bd5e9739"

// oldProgram is the first release's worldctl, and the database that it is given.
type oldProgram struct {
	t         *testing.T
	ctx       context.Context
	path, url string
	home      string // of the local database, which it uses if there is no url
}

func buildFirstRelease(t *testing.T) string {
	archive, err := exec.Command("git", "-C", "../..", "archive", "--format=zip", "-0", firstReleaseCommit).Output()
	if err != nil {
		t.Skipf("needs git and the first release's commit %s, which a shallow clone lacks: %v", firstReleaseCommit, err)
	}
	dir := t.TempDir()
	check(os.CopyFS(dir, must(zip.NewReader(bytes.NewReader(archive), int64(len(archive))))))
	path := filepath.Join(dir, "worldctl.exe")
	build := exec.Command("go", "build", "-C", dir, "-trimpath", "-o", path, "./cmd/worldctl")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the first release: %v\n%s", err, output)
	}
	return path
}

// process is a command that is running.
type process struct {
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr bytes.Buffer
}

func (o oldProgram) start(command string) *process {
	p := &process{cmd: exec.CommandContext(o.ctx, o.path, strings.Fields(command)...)}
	p.cmd.Env = append(os.Environ(), "WORLDSTORE_URL="+o.url, "WORLDSTORE_HOME="+o.home, "WORLDSTORE_TOKEN=", "WORLDSTORE_READ_TOKEN=")
	p.in, p.out, p.cmd.Stderr = must(p.cmd.StdinPipe()), bufio.NewReader(must(p.cmd.StdoutPipe())), &p.stderr
	check(p.cmd.Start())
	o.t.Cleanup(func() {
		if _, _ = p.cmd.Process.Kill(), p.cmd.Wait(); o.t.Failed() && p.stderr.Len() > 0 {
			o.t.Logf("%s: %s", command, &p.stderr)
		}
	})
	return p
}

// finish ends the process's input, and returns the rest of its output.
func (p *process) finish() (string, error) {
	_ = p.in.Close() // it may have exited
	output := must(io.ReadAll(p.out))
	if err := p.cmd.Wait(); err != nil {
		return string(output), fmt.Errorf("%v: %w: %s", p.cmd.Args[1:], err, &p.stderr)
	}
	return string(output), nil
}

func (o oldProgram) run(command string) string { return must(o.start(command).finish()) }

func (o oldProgram) waitUntil(what string, done func() bool) {
	o.t.Helper()
	for start := time.Now(); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			o.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// goldLine is a frame in which the gold is the tick.
func goldLine(tick int) string {
	return fmt.Sprintf(`{"tick":%d,"entities":{"ann":{"Gold":%[1]d}}}`+"\n", tick)
}

func (o oldProgram) importGold(world string, tick int) {
	p := o.start("import " + world + " -")
	must(io.WriteString(p.in, goldLine(tick)))
	must(p.finish())
}

func recordGold(ctx context.Context, rec *recorder.Recorder, from, to ecs.Tick) {
	for tick := from; tick <= to; tick++ {
		events := []ecs.Event{{Entity: "ann", Component: "Gold", Data: ecs.Value(fmt.Sprint(tick))}}
		must(rec.Write(ctx, ecs.Line{Commit: ecs.Commit{Tick: tick, Events: events}}))
	}
	check(rec.Flush(ctx))
}

func TestUpgradeBesideTheFirstRelease(t *testing.T) {
	t.Parallel()
	path := buildFirstRelease(t)
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	t.Run("by URL", func(t *testing.T) { testUpgrade(t, oldProgram{t, ctx, path, pgtest.Empty(t), t.TempDir()}) })
	t.Run("local", func(t *testing.T) { testLocalUpgrade(t, oldProgram{t, ctx, path, "", pgtest.Home(t)}) })
	t.Run("on Citus", func(t *testing.T) { testShardedUpgrade(t, oldProgram{t, ctx, path, pgtest.EmptyCitus(t), t.TempDir()}) })
}

// testShardedUpgrade migrates and finalizes tables that the first release has distributed.
func testShardedUpgrade(t *testing.T, old oldProgram) {
	ctx, pool := old.ctx, newPool(t, old.url)
	old.run("db migrate")
	old.run("db distribute")
	old.importGold("arena", 0)
	check(migrations.Up(ctx, pool))
	old.importGold("arena", 1)
	old.importGold("arena", 2)
	must(migrations.Finalize(ctx, pool))
	store := must(eventstore.Open(ctx, old.url))
	defer store.Close()
	must(must(store.Log(ctx, "arena")).Compact(ctx, ecs.Head()))
	var got string
	check(pool.QueryRow(ctx, `SELECT string_agg(data::text, ' ' ORDER BY time)
		FROM worldstore.history('arena', 'ann') JOIN worldstore.commits USING (world, tick)`).Scan(&got))
	if got != "0 1 2" {
		t.Errorf("the gold was %s, want 0 1 2", got)
	}
}

func testLocalUpgrade(t *testing.T, old oldProgram) {
	old.importGold("arena", 0)
	store := must(eventstore.Open(old.ctx, must(localdb.Start(old.ctx, localdb.Config{Home: old.home}))))
	defer store.Close()
	old.importGold("arena", 1)
	state := must(projection.Load(old.ctx, store, "arena", ecs.Head(), projection.Options{}))
	if format, gold := must(store.Format(old.ctx)), state.Value("ann", "Gold"); format != 1 || gold != "1" {
		t.Errorf("the format is %d and the gold %s, want 1 and 1", format, gold)
	}
}

func testUpgrade(t *testing.T, old oldProgram) {
	ctx := old.ctx
	pool := newPool(t, old.url)
	number := func(query string) (n int) {
		check(pool.QueryRow(ctx, query).Scan(&n))
		return n
	}
	head := func(world string) int {
		return number("SELECT coalesce(max(head), -1) FROM worldstore.worlds WHERE name = '" + world + "'")
	}

	old.run("db migrate")
	importer := old.start("import piped -")
	pipe := func(tick int) {
		must(io.WriteString(importer.in, goldLine(tick)))
		old.waitUntil(fmt.Sprint("tick ", tick, " is stored"), func() bool { return head("piped") == tick })
	}
	pipe(0)
	var listening struct{ URL string }
	check(json.Unmarshal(must(old.start("serve --json --listen 127.0.0.1:0").out.ReadBytes('\n')), &listening))
	request := func(method, path, body string) (int, string) {
		r := must(http.NewRequestWithContext(ctx, method, strings.TrimSuffix(listening.URL, "/")+"/v1/worlds"+path, strings.NewReader(body)))
		r.Close = true
		response := must(http.DefaultClient.Do(r))
		defer response.Body.Close()
		return response.StatusCode, string(must(io.ReadAll(response.Body)))
	}
	if _, err := eventstore.Open(ctx, old.url); !errors.Is(err, eventstore.ErrNotMigrated) {
		t.Fatalf("this release, before migrating: got %v, want ErrNotMigrated", err)
	}

	// After migrating, each release records, and reads and reshapes what the other wrote.
	check(migrations.Up(ctx, pool))
	old.run("db migrate")
	store := must(eventstore.Open(ctx, old.url))
	defer store.Close()
	if format := must(store.Format(ctx)); format != 1 {
		t.Fatalf("migrating left the database in format %d", format)
	}
	rec := must(recorder.Open(ctx, store, "modern", recorder.Config{Packed: true}))
	defer rec.Close(ctx)
	recordGold(ctx, rec, 0, 9)
	pipe(1)
	pipe(2)
	if status, body := request("POST", "/posted/ticks", goldLine(0)); status != http.StatusOK {
		t.Fatalf("POST after migrating: %d %s", status, body)
	}
	must(rec.Log().Fork(ctx, "fork", ecs.AtTick(5)))
	must(rec.Log().Prune(ctx, ecs.AtTick(2), eventstore.PruneOptions{}))
	must(must(store.Log(ctx, "piped")).Compact(ctx, ecs.Head()))
	if _, _, err := rec.Log().Snapshot(ctx); err != nil {
		t.Fatal(err)
	}
	old.run("compact modern --before 6")
	for _, world := range []string{"modern", "fork", "piped", "posted"} {
		var export strings.Builder
		must(savefile.Export(ctx, store, world, &export, savefile.ExportOptions{From: ecs.First()}))
		if got := old.run("export " + world); got != export.String() {
			t.Errorf("the first release exports %s as\n%s\nand this one as\n%s", world, got, &export)
		}
		old.run("verify " + world)
	}

	// One drop was cut short. An old process is about to sweep what it left, and another to prune.
	old.importGold("abandoned", 0)
	old.importGold("dropped", 0)
	abandoned := number("SELECT family FROM worldstore.directory WHERE name = 'abandoned'")
	for _, change := range []string{"DELETE FROM worldstore.directory", "DELETE FROM worldstore.span", "UPDATE worldstore.world SET name = NULL"} {
		must(pool.Exec(ctx, change+" WHERE family = $1", abandoned))
	}
	locks := must(pool.Begin(ctx))
	defer locks.Rollback(ctx)
	must(locks.Exec(ctx, `SELECT FROM worldstore.family
		WHERE family IN ($1, (SELECT family FROM worldstore.directory WHERE name = 'piped')) FOR UPDATE`, abandoned))
	sweeper, pruner := old.start("drop dropped --yes"), old.start("prune piped --before 2 --yes")
	follower := old.start("play modern --follow --json")
	must(follower.out.ReadString('\n'))
	old.waitUntil("both wait for a family", func() bool {
		return number("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '%LockFamily%'") == 2
	})

	if !must(migrations.Finalize(ctx, pool)) || must(migrations.Finalize(ctx, pool)) || must(store.Format(ctx)) != 2 {
		t.Fatal("finalizing must raise the format once, and an open store must notice")
	}
	check(locks.Commit(ctx))
	recordGold(ctx, rec, 10, 12)
	must(io.WriteString(importer.in, goldLine(3)))
	for _, p := range []*process{importer, sweeper, pruner, follower} {
		if output, err := p.finish(); err == nil || !strings.Contains(err.Error(), "does not exist") || p == follower && output != "" {
			t.Errorf("%v, running across the finalize: got %q and %v", p.cmd.Args[1:], output, err)
		}
	}
	for _, r := range [][3]string{
		{"GET", ""},
		{"GET", "/modern"},
		{"GET", "/modern/state"},
		{"GET", "/modern/state?at=3"},
		{"GET", "/modern/stream"},
		{"GET", "/posted/state"},
		{"POST", "/posted/ticks", goldLine(1)},
		{"POST", "/unborn/ticks", goldLine(0)},
	} {
		if status, body := request(r[0], r[1], r[2]); status < 500 {
			t.Errorf("%s %s after the finalize: %d %s", r[0], r[1], status, body)
		}
	}
	if _, err := old.start("worlds").finish(); err == nil || !strings.Contains(err.Error(), "needs a newer worldstore") {
		t.Errorf("starting after the finalize: got %v", err)
	}

	if number(fmt.Sprint("SELECT count(*) FROM worldstore.commit WHERE family = ", abandoned)) != 1 {
		t.Error("the first release swept after the finalize")
	}
	var worlds []string
	for _, w := range must(store.Worlds(ctx)) {
		worlds = append(worlds, fmt.Sprintf("%s %d-%d", w.Name, w.First, w.Head))
		for tick := w.First; tick <= w.Head; tick++ {
			if gold := must(projection.Load(ctx, store, w.Name, ecs.AtTick(tick), projection.Options{})).Value("ann", "Gold"); string(gold) != fmt.Sprint(tick) {
				t.Errorf("%s has the gold %s at tick %d", w.Name, gold, tick)
			}
		}
	}
	if got, want := strings.Join(worlds, ", "), "fork 0-5, modern 2-12, piped 0-2, posted 0-0"; got != want {
		t.Errorf("the worlds are %s, want %s", got, want)
	}
	if tick := number("SELECT fork_tick FROM worldstore.worlds WHERE name = 'fork'"); tick != 5 {
		t.Errorf("the view gives the fork's tick as %d", tick)
	}
}
