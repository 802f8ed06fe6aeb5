//go:build unix

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
)

const (
	bankTicks    = 2000
	bankAccounts = 10
)

// bank is a recording in which every tick sets every account, so that a torn
// tick shows as accounts that disagree.
func bank(from, to int) string {
	var b strings.Builder
	for tick := from; tick < to; tick++ {
		events := make([]string, bankAccounts)
		for i := range events {
			events[i] = fmt.Sprintf(`{"entity":%d,"component":"Gold","data":%d}`, i, tick)
		}
		fmt.Fprintf(&b, `{"tick":%d,"events":[%s]}`+"\n", tick, strings.Join(events, ","))
	}
	return b.String()
}

func (s *session) bankFile() string {
	path := filepath.Join(s.t.TempDir(), "bank.jsonl")
	writeFile(s.t, path, bank(0, bankTicks))
	return path
}

// checkBank checks that the head is a whole tick, and returns it.
func (s *session) checkBank() ecs.Tick {
	s.t.Helper()
	state, err := projection.Load(s.t.Context(), s.store, "bank", ecs.Head(), projection.Options{})
	s.check(err)
	for i := range bankAccounts {
		if got := state.Value(fmt.Sprint(i), "Gold"); string(got) != fmt.Sprint(state.Tick) {
			s.t.Fatalf("account %d holds %s at tick %d", i, got, state.Tick)
		}
	}
	return state.Tick
}

// resumeBank runs the whole import again, which must add what is missing and no more.
func (s *session) resumeBank(durable ecs.Tick) {
	s.t.Helper()
	if head := s.checkBank(); head < durable || head >= bankTicks-1 {
		s.t.Fatalf("the head is tick %d, though tick %d was durable and the last was never sent", head, durable)
	}
	s.run("import", "bank", s.bankFile())
	if head := s.checkBank(); head != bankTicks-1 {
		s.t.Errorf("after resuming the head is tick %d", head)
	}
	want := fmt.Sprintf(`"commits":%d,"events":%d,`, bankTicks, bankTicks*bankAccounts)
	if got := s.run("verify", "bank", "--json"); !strings.Contains(got, want) {
		s.t.Errorf("verify printed %s, want %s", got, want)
	}
}

// importPipe starts an import from a pipe that stays open.
func (s *session) importPipe() (*exec.Cmd, io.WriteCloser, *bytes.Buffer) {
	s.t.Helper()
	cmd, stderr := s.command("import", "bank", "-")
	stdin, err := cmd.StdinPipe()
	s.check(err)
	s.check(cmd.Start())
	return cmd, stdin, stderr
}

func (s *session) send(w io.Writer, text string) {
	s.t.Helper()
	_, err := io.WriteString(w, text)
	s.check(err)
}

func TestImportResumesAfterTheImporterIsKilled(t *testing.T) {
	t.Parallel()
	s := newSession(t, pgtest.New(t))
	cmd, stdin, _ := s.importPipe()
	s.send(stdin, bank(0, 100))
	durable := s.awaitHead("bank", 99).Head
	s.send(stdin, bank(100, bankTicks-1)) // far more than a pipe holds, so the kill finds it at work
	s.check(cmd.Process.Kill())
	if err := cmd.Wait(); status(err) != -1 {
		t.Fatalf("the importer ended with %v, not by the signal", err)
	}
	s.resumeBank(durable)
}

func TestImportResumesAfterPostgreSQLIsKilled(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, pgtest.ServerConfig{})
	s := newSession(t, server.URL())
	cmd, stdin, stderr := s.importPipe()
	s.send(stdin, bank(0, 100))
	s.awaitHead("bank", 99)
	s.send(stdin, bank(100, 1000))
	server.Kill()
	s.send(stdin, bank(1000, 1100))
	server.Start()

	// A short outage costs the importer nothing.
	s.awaitHead("bank", 1099)
	s.send(stdin, bank(1100, bankTicks-1))
	server.Kill()
	s.check(cmd.Process.Kill())
	if err := cmd.Wait(); status(err) != -1 {
		t.Fatalf("the importer ended with %v, not by the signal\n%s", err, stderr)
	}
	server.Start()
	s.awaitHead("bank", 0)
	s.resumeBank(1099)
}

func TestTicksFromASlowPipeAreDurableAsTheyArrive(t *testing.T) {
	t.Parallel()
	s := newSession(t, pgtest.New(t))
	cmd, stdin, stderr := s.importPipe()
	for tick := range 3 {
		s.send(stdin, bank(tick, tick+1))
		s.awaitHead("bank", ecs.Tick(tick))
	}
	s.check(stdin.Close())
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, stderr)
	}
}

func TestInterruptStopsAnImportAndReleasesTheWorld(t *testing.T) {
	t.Parallel()
	s := newSession(t, pgtest.New(t))
	cmd, stdin, stderr := s.importPipe()
	s.send(stdin, bank(0, 5)+`{"tick":5,"ev`)
	s.awaitHead("bank", 4)
	s.check(cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); status(err) != 1 || !strings.Contains(stderr.String(), "interrupted") || !strings.Contains(stderr.String(), "tick 4") {
		t.Errorf("ended with %v and printed %q", err, stderr)
	}
	if s.awaitHead("bank", 4).Live {
		t.Error("the world still has a writer")
	}
}

func TestInterruptCancelsAQueryOnTheServer(t *testing.T) {
	t.Parallel()
	s := newSession(t, pgtest.New(t))
	const query = "select pg_sleep(600)"
	running := func() (yes bool) {
		s.check(s.store.Pool().QueryRow(t.Context(), `select count(*) > 0 from pg_stat_activity
			where datname = current_database() and wait_event = 'PgSleep'`).Scan(&yes))
		return yes
	}
	cmd, stderr := s.command("sql", query)
	s.check(cmd.Start())
	s.await("the query to start", running)
	s.check(cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); status(err) != 1 || !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("ended with %v and printed %q", err, stderr)
	}
	s.await("the query to stop", func() bool { return !running() })
}

func TestFollowPrintsCommitsAsTheyArriveUntilInterrupted(t *testing.T) {
	t.Parallel()
	s := newSession(t, pgtest.New(t))
	importer, stdin, _ := s.importPipe()
	s.send(stdin, bank(0, 3))
	s.awaitHead("bank", 2)

	cmd, stderr := s.command("play", "bank", "--follow", "--json", "--entity", "7")
	stdout, err := cmd.StdoutPipe()
	s.check(err)
	s.check(cmd.Start())
	lines := bufio.NewScanner(stdout)
	for tick, want := range []string{2: `"entities":{"7":{"Gold":2}}`, `"data":3}]`, `"data":4}]`} {
		if want == "" {
			continue
		}
		if !lines.Scan() || !strings.Contains(lines.Text(), want) {
			t.Fatalf("tick %d: got %q, want %s", tick, lines.Text(), want)
		}
		s.send(stdin, bank(tick+1, tick+2))
	}
	s.check(cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); err != nil || stderr.Len() > 0 {
		t.Errorf("ended with %v and printed %q", err, stderr)
	}
	s.check(stdin.Close())
	s.check(importer.Wait())
}

func TestABrokenPipeIsQuiet(t *testing.T) {
	t.Parallel()
	s := newSession(t, pgtest.New(t))
	s.run("import", "bank", s.bankFile())
	for _, args := range [][]string{
		{"history", "bank"},
		{"play", "bank", "--json"},
		{"export", "bank"},
		{"sql", "--csv", "select generate_series(1, 100000000000)"}, // ends only if rows are streamed
	} {
		cmd, stderr := s.command(args...)
		stdout, err := cmd.StdoutPipe()
		s.check(err)
		s.check(cmd.Start())
		_, err = bufio.NewReader(stdout).ReadString('\n')
		s.check(err)
		s.check(stdout.Close())
		if err := cmd.Wait(); err != nil || stderr.Len() > 0 {
			t.Errorf("%q ended with %v and printed %q", args, err, stderr)
		}
	}
}
