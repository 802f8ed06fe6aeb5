//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

// served is a running worldctl serve. The tests of its routes are in package server.
type served struct {
	*session
	process *exec.Cmd
	url     string
}

func (s *session) serve(args ...string) served {
	s.t.Helper()
	cmd, stderr := s.command(append([]string{"serve", "--json", "--listen", "127.0.0.1:0"}, args...)...)
	stdout, err := cmd.StdoutPipe()
	s.check(err)
	s.check(cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test kills it
	var listening struct{ URL string }
	if err := json.NewDecoder(stdout).Decode(&listening); err != nil {
		s.t.Fatalf("serve printed no address: %v, %v\n%s", err, cmd.Wait(), stderr)
	}
	return served{s, cmd, listening.URL}
}

// ask returns the answer to a request such as "GET /arena/state", which must have a given status.
func (s served) ask(want int, line, token, body string) string {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+"/v1/worlds"+path, strings.NewReader(body))
	s.check(err)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	s.check(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != want {
		s.t.Fatalf("%s: %s %s (%v), want %d", line, response.Status, answer, err, want)
	}
	return string(answer)
}

func TestServeAnswersAsTheCommandsDo(t *testing.T) {
	t.Parallel()
	s := newSession(t, pgtest.New(t))
	s.env = append(s.env, "WORLDSTORE_TOKEN=writer", "WORLDSTORE_READ_TOKEN=reader")
	server := s.serve("--hold", "1h")
	server.ask(http.StatusUnauthorized, "GET ", "", "")
	server.ask(http.StatusForbidden, "POST /bank/ticks", "reader", bank(0, 5))
	server.ask(http.StatusOK, "POST /bank/ticks", "writer", bank(0, 5))

	for route, command := range map[string]string{
		"":                         "worlds",
		"/bank/state?at=2":         "state bank --at 2",
		"/bank/diff?from=1&to=3":   "diff bank --from 1 --to 3",
		"/bank/history?from=3":     "history bank --from 3",
		"/bank/export?to=3":        "export bank --to 3",
		"/bank/find?when=.tick==3": "find bank --when .tick==3",
		"/bank/play?from=3&to=1":   "play bank --from 3 --to 1",
	} {
		got, want := server.ask(http.StatusOK, "GET "+route, "reader", ""), s.run(strings.Fields(command+" --json")...)
		if got != want || got == "" {
			t.Errorf("GET %s:\n%s\nbut worldctl %s:\n%s", route, got, command, want)
		}
	}

	s.check(server.process.Process.Signal(syscall.SIGTERM))
	s.check(server.process.Wait())
	if s.awaitHead("bank", 4).Live {
		t.Error("the server left without releasing the world")
	}
}

func TestWhatServeHasAnsweredSurvivesItsDeath(t *testing.T) {
	t.Parallel()
	s := newSession(t, pgtest.New(t))
	first := s.serve()
	first.ask(http.StatusOK, "POST /bank/ticks?after=-1", "", bank(0, 200))
	s.check(first.process.Process.Kill())

	// The next server waits for the dead one's lease to run out.
	got := s.serve().ask(http.StatusOK, "POST /bank/ticks?after=-1", "", bank(0, 201))
	if !strings.Contains(got, `"head":200,"ticks":1,`) {
		t.Errorf("sending it all again, and one more tick, gave %s", got)
	}
}

// The first commands of docs/http.md need a server, so the test of all the pages leaves them out.
func TestTheCurlCommandsInTheDocs(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("this test needs curl")
	}
	s := newSession(t, pgtest.New(t))
	_, script, _ := strings.Cut(blocks(t, "../../docs/http.md")[0].text(), "\n") // after worldctl serve
	script = strings.NewReplacer(
		"127.0.0.1:7411", s.serve().url,
		"curl -N", "exec curl -q --noproxy '*' -N",
		"curl", "curl -q --noproxy '*'",
	).Replace(script)
	requireProgram(t, "sh")
	shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
	stdout, err := shell.StdoutPipe()
	s.check(err)
	s.check(shell.Start())
	t.Cleanup(func() { _ = shell.Wait() }) // the stream goes on until the end of the test

	lines := bufio.NewScanner(stdout)
	for _, want := range []string{`"head":1,"ticks":2`, `"Gold":10`, "id: 1", `"Gold":12`} {
		if !lines.Scan() || !strings.Contains(lines.Text(), want) {
			t.Fatalf("got the line %q, want one with %s", lines.Text(), want)
		}
	}
}
