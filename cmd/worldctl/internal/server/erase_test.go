package server

import (
	"net/http"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/projection"
)

func TestEraseChangesTheHeadOfAWorldThatTheServerHolds(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *site) {
		s.ok("POST arena/fork?name=copy", "")
		s.ok("POST copy/ticks", gold(5, 7))
		s.ok("POST arena/ticks", gold(5, 7))
		s.refuses("POST arena/erase?text=&yes", "", "400 invalid: text")
		s.refuses("POST arena/erase?entity=ann&olny=Gold&yes", "", "400 invalid: olny")
		s.refuses("POST arena/erase?yes", "", "400 invalid: nothing to erase")
		s.refuses("POST nowhere/erase?entity=ann&yes", "", "404 not_found")
		s.includes("POST /v1/erase?entity=ann", "", `"world":"copy"`, `"in_head":true`, `"dry_run":true`, "stores the data again")
		s.includes("POST arena/erase", `{"entity":["ann"],"descendants":true,"yes":true}`, `"world":"copy"`, `"dry_run":false`)
		for _, world := range []string{"arena", "copy"} {
			if state := s.ok("GET "+world+"/state", ""); strings.Contains(state, `"ann"`) {
				t.Errorf("%s still has %s", world, state)
			}
			// A recorder that remembered the value would drop it as unchanged.
			s.includes("POST "+world+"/ticks", gold(6, 7), `"events":1`)
			s.includes("GET "+world+"/verify", "", `"ok":true`)
		}
		narrow := s.token("narrow", "operate", "copy")
		for _, line := range []string{"POST copy/erase?entity=ann&yes", "POST copy/erase?entity=ann", "POST /v1/erase?entity=ann&yes"} {
			status, got := s.send(s.request(line, nil, narrow...))
			if status != http.StatusForbidden || !strings.Contains(got, "cover them all") || strings.Contains(got, "arena") {
				t.Errorf("%s: %d %s", line, status, got)
			}
		}
	})
}

func TestAGameThatLoadedBeforeAnEraseIsRefused(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *site) {
		generation := func() string {
			response, err := http.DefaultClient.Do(s.request("GET arena/state", nil))
			must(t, err)
			must(t, response.Body.Close())
			return "&generation=" + response.Header.Get("Worldstore-Generation")
		}
		before := generation()
		s.ok("POST arena/ticks?after=4"+before, gold(5, 7))
		s.ok("POST arena/erase?entity=ann&yes", "")
		for after, since := range map[string]string{"5": `"since":[]`, "4": `"since":[{"tick":5,`} {
			status, got := s.send(s.request("POST arena/ticks?after="+after+before, strings.NewReader(gold(5, 7)+gold(6, 8))))
			if status != http.StatusConflict || !strings.Contains(got, `"code":"erased"`) || !strings.Contains(got, since) || strings.Contains(got, "ann") {
				t.Errorf("after %s: %d %s", after, status, got)
			}
		}
		s.expect("GET arena/history?entity=ann", "")
		s.includes("POST arena/ticks?after=5"+generation(), gold(6, 8), `"ticks":1`)
	})
}

func TestEraseNamesNoOtherWorldAndSaysWhenItDidOnlyAPart(t *testing.T) {
	t.Parallel()
	s := start(t, Config{Token: "admin"})
	for _, world := range []string{"secret", "shard-1", "shard-2"} {
		s.ok("POST "+world+"/ticks", arena, admin...)
	}
	_, err := projection.Project(t.Context(), s.store, "secret", projection.ProjectOptions{Into: "secret"})
	must(t, err)
	s.ok("DELETE secret?yes", "", admin...)
	token := s.token("support", "operate", "shard-*")
	if got := s.ok("POST shard-1/erase?entity=ann", "", admin...); !strings.Contains(got, "secret") {
		t.Errorf("a token for all worlds is told: %s", got)
	}
	if got := s.ok("POST shard-1/erase?entity=ann", "", token...); strings.Contains(got, "secret") || !strings.Contains(got, "dropped worlds") {
		t.Errorf("a limited token is told: %s", got)
	}
	s.ok("POST shard-2/fork?name=staging", "", admin...)
	s.refuses("POST /v1/erase?entity=ann&yes", "", "403 forbidden: done in 1 world,", token...)
}
