package server

import (
	"strings"
	"testing"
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
		s.includes("POST /v1/erase?entity=ann", "", `"world":"copy"`, `"in_head":true`, `"dry_run":true`)
		s.includes("POST arena/erase", `{"entity":["ann"],"descendants":true,"yes":true}`, `"world":"copy"`, `"dry_run":false`)
		for _, world := range []string{"arena", "copy"} {
			if state := s.ok("GET "+world+"/state", ""); strings.Contains(state, `"ann"`) {
				t.Errorf("%s still has %s", world, state)
			}
			// A recorder that remembered the value would drop it as unchanged.
			s.includes("POST "+world+"/ticks", gold(6, 7), `"events":1`)
			s.includes("GET "+world+"/verify", "", `"ok":true`)
		}
		s.refuses("POST copy/erase?entity=ann&yes", "", "403 forbidden: cover them all", s.token("narrow", "operate", "copy")...)
	})
}
