package server

import (
	"errors"
	"strings"
	"testing"
)

func TestAnyAddressButLoopbackNeedsAToken(t *testing.T) {
	t.Parallel()
	// The refusal comes before anything is bound.
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		if _, err := Listen(Config{Address: address}); !errors.Is(err, ErrNeedsToken) {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestBadSettings(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]Config{
		"must differ":   {Token: "same", ReadToken: "same"},
		"no spaces":     {Token: "ends in a newline\n"},
		"--anonymous":   {Token: "admin", Anonymous: true},
		"negative":      {MaxBody: -1},
		"host and port": {Address: "7411"},
	} {
		if _, err := Listen(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAReadTokenAloneMakesAReadOnlyServer(t *testing.T) {
	t.Parallel()
	s := start(t, Config{ReadToken: "reader"})
	s.refuses("POST arena/ticks", arena, "401 unauthorized", "Authorization", "Bearer ")
	s.refuses("POST arena/ticks", arena, "403 forbidden", "Authorization", "Bearer reader")
	s.ok("GET /v1/worlds", "", "Authorization", "Bearer reader")
}

// The names below are only headers: every request goes to the test's own server.
func TestLoopbackRefusesOtherSites(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{Hosts: []string{"worlds.example"}})
	for _, headers := range [][]string{
		{"Host", "localhost:7411"},
		{"Host", "[::1]:7411"},
		{"Host", "Worlds.example", "Origin", "https://worlds.example"},
		{"Origin", s.url, "Sec-Fetch-Site", "same-origin"},
	} {
		s.ok("GET arena/state", "", headers...)
	}
	for _, headers := range [][]string{
		{"Host", "other.example"},
		{"Host", "localhost.other.example:7411"},
		{"Origin", "https://other.example"},
		{"Origin", "http://127.0.0.1:1"},
		{"Origin", "null"},
		{"Sec-Fetch-Site", "cross-site"},
	} {
		s.refuses("GET arena/state", "", "403 forbidden", headers...)
		s.refuses("POST arena/ticks", gold(5, 1), "403 forbidden", headers...)
	}
	s.includes("GET arena", "", `"head":4`)
}
