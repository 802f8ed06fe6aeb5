//go:build unix

package main

import (
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

func TestServeOutlivesRunawayPrograms(t *testing.T) {
	t.Parallel()
	s := newSession(t, pgtest.New(t))
	server := s.serve()
	server.ask(http.StatusOK, "POST /bank/ticks", "", bank(0, 2))
	for _, program := range []string{`("x"*1e8)|split("")`, `reduce range(60) as $i ([1]; [.,.]) | . == .`} {
		if got := server.ask(http.StatusBadRequest, "GET /bank/state?where="+url.QueryEscape(program), "", ""); !strings.Contains(got, "was stopped") {
			t.Errorf("%s: %s", program, got)
		}
	}
	if got := server.ask(http.StatusBadRequest, "GET /bank/find?when="+url.QueryEscape(`.tick == 1 and ("x"*1e8|split(""))`), "", ""); !strings.Contains(got, "at tick 1: the jq program was stopped") {
		t.Errorf("find: %s", got)
	}
	deep := `{"versions":[{"version":2,"steps":[{"jq":{"component":"A","program":"` + strings.Repeat("[", 3e6) + `"}}]}]}`
	if got := server.ask(http.StatusBadRequest, "POST /bank/upgrade", "", deep); !strings.Contains(got, "1 MiB") {
		t.Errorf("a deep program: %s", got)
	}
	server.ask(http.StatusOK, "GET /bank/state?where=true", "", "")
	s.check(server.process.Process.Signal(syscall.SIGTERM))
	s.check(server.process.Wait())
}
