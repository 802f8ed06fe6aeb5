package main

import (
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/jackc/pgx/v5"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/worldstore/worldstore/cmd/worldctl/cli"
	"github.com/worldstore/worldstore/internal/postgres/pgcluster"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

// patience bounds every wait. It is reached only when a test fails.
const patience = 2 * time.Minute

func TestMain(m *testing.M) {
	testscript.Main(pgtest.Wrap(m), map[string]func(){"worldctl": main, "gamectl": gamectl})
}

// gamectl is a game's own worldctl, with one step in Go.
func gamectl() {
	double := upcast.Func("double-gold", "Gold", func(gold int) (int, error) { return 2 * gold, nil })
	schema, err := upcast.New(upcast.Definition{Versions: []upcast.Version{{Number: 2, Steps: []upcast.Step{double}}}})
	if err != nil {
		panic(err)
	}
	cli.Main(cli.Config{Name: "gamectl", Version: "1.2.3", Schema: schema})
}

// databaseEnv points commands at a fresh database, and away from the user's own.
func databaseEnv(t *testing.T) []string {
	t.Helper()
	return commandEnv(t, pgtest.New(t))
}

func commandEnv(t *testing.T, url string) []string {
	t.Helper()
	return []string{
		"WORLDSTORE_URL=" + url,
		"WORLDSTORE_HOME=" + pgtest.Home(t),
		"WORLDSTORE_TOKEN=", "WORLDSTORE_READ_TOKEN=",
		"GORACE=atexit_sleep_ms=0", // or the race detector adds a second to each command
	}
}

var postgresPrograms = sync.OnceValues(func() (pgcluster.Binaries, error) {
	account, err := pgcluster.AccountFor(filepath.Join(os.TempDir(), "worldstore-no-data-yet"))
	if err != nil {
		return pgcluster.Binaries{}, err
	}
	return pgcluster.NewFinder("", account, func(string) {}).Find(context.Background(), 0)
})

// requireProgram skips a test that needs a program beside Go, except in CI, which installs them all.
func requireProgram(t *testing.T, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
}

// TestScripts runs the scenarios in testdata, each on a fresh database. Beside
// testscript's own commands they have:
//
//	exits N COMMAND...  run a command that must end with the status N
//	admin SQL           change the database behind the store's back
//	writer WORLD        hold a world as a live writer until the script ends
//	needs PROGRAM       skip the rest if it is not installed, except in CI
//	printable           check that the last output holds no control character
//	[citus]             the condition that the server is a Citus coordinator
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.RunT(scriptT{t}, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		UpdateScripts:       *update,
		Setup: func(env *testscript.Env) error {
			t := env.T().(scriptT).T
			env.Vars = append(env.Vars, databaseEnv(t)...)
			// A script has no home folder, and so no cache of a downloaded PostgreSQL.
			if bin, err := postgresPrograms(); err == nil {
				env.Setenv(pgcluster.BinEnv, bin.Dir)
			}
			for _, name := range []string{"PGPASSWORD", "PGUSER", "PGHOST", "PGPORT"} {
				if value := os.Getenv(name); value != "" {
					env.Setenv(name, value)
				}
			}
			env.Values[scriptT{}] = t
			writeFile(t, filepath.Join(env.WorkDir, "match.jsonl"), readFile(t, "testdata/match.jsonl"))
			writeFile(t, filepath.Join(env.WorkDir, "v2.yaml"), readFile(t, "testdata/v2.yaml"))
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name != "citus" {
				return false, errors.New("unknown condition")
			}
			return pgtest.OnCitus(t), nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "admin": admin, "writer": writer, "printable": printable,
			"needs": func(ts *testscript.TestScript, _ bool, args []string) { requireProgram(testOf(ts), args[0]) },
		},
	})
}

// scriptT lets a script's set-up reach the *testing.T that the fixtures need.
type scriptT struct{ *testing.T }

func (t scriptT) Verbose() bool { return testing.Verbose() }

func (t scriptT) Run(name string, f func(testscript.T)) {
	t.T.Run(name, func(t *testing.T) { f(scriptT{t}) })
}

func testOf(ts *testscript.TestScript) *testing.T { return ts.Value(scriptT{}).(*testing.T) }

func exits(ts *testscript.TestScript, _ bool, args []string) {
	if got := strconv.Itoa(status(ts.Exec(args[1], args[2:]...))); got != args[0] {
		ts.Fatalf("exit status %s, want %s", got, args[0])
	}
}

func admin(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(execute(testOf(ts).Context(), ts.Getenv("WORLDSTORE_URL"), args[0]))
}

func execute(ctx context.Context, url, sql string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}

func writer(ts *testscript.TestScript, _ bool, args []string) {
	ctx := testOf(ts).Context()
	store := openStore(testOf(ts), ts.Getenv("WORLDSTORE_URL"))
	rec, err := recorder.Open(ctx, store, args[0], recorder.Config{UseStoredSchema: true, Takeover: true, Lease: 300 * time.Millisecond})
	ts.Check(err)
	ts.Defer(func() { _ = rec.Close(ctx) }) // the script may have fenced it
}

func printable(ts *testscript.TestScript, _ bool, _ []string) {
	output := ts.ReadFile("stdout") + ts.ReadFile("stderr")
	if output == "" || strings.ContainsFunc(output, isControl) {
		ts.Fatalf("printed %q", output)
	}
}

func isControl(r rune) bool {
	return r != '\n' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
