package server

import (
	"net/http"
	"testing"
)

func TestVerifyCompactPruneAndDrop(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *site) {
		s.ok("POST arena/ticks", `{"tick":5,"events":[{"entity":"ann","despawn":true}]}`)
		s.includes("GET arena/verify", "", `"ok":true,"commits":4`)
		s.includes("POST arena/verify", `{"refs":true,"repair":true}`, `"ok":false`, `"dangling":[{"entity":"bag","component":"ChildOf","target":"ann"}]`)

		s.refuses("POST arena/compact", "", "400 invalid: before")
		s.expect("POST arena/compact?before=4", "", `{"world":"arena","commits":2,"events":5}`)

		s.refuses("POST arena/prune?yes", "", "400 invalid: before")
		s.refuses("POST arena/prune?before=4&yse", "", "400 invalid: yse")
		s.includes("POST arena/prune?before=4", "", `"first":4,"commits":2`, `"dry_run":true`)
		s.includes("GET arena", "", `"first":0`)
		s.includes("POST arena/prune", `{"before":4,"yes":true}`, `"first":4,"commits":2`, `"dry_run":false`)
		s.refuses("GET arena/state?at=1", "", "422 pruned")
		s.includes("POST arena/prune?before=1&yes", "", `"first":4,"commits":0`)

		s.refuses("DELETE arena", "", "400 invalid: yes")
		s.refuses("DELETE arena?yes=false", "", "400 invalid: yes")
		s.ok("POST arena/ticks", gold(6, 1))
		s.expect("DELETE arena?yes", "", `{"world":"arena","dropped":true}`)
		s.refuses("DELETE arena?yes", "", "404 not_found")
		s.includes("POST arena/ticks?after=-1", gold(0, 1), `"head":0`)
	})
}

func TestTheReadTokenReachesOnlyWhatIsReadByGET(t *testing.T) {
	t.Parallel()
	s := start(t, Config{Token: "all", ReadToken: "read"})
	for _, r := range s.server.routes() {
		if r.method != http.MethodGet {
			s.refuses(r.method+" "+pathVariable.ReplaceAllString(r.path, "arena"), "", "403 forbidden", "Authorization", "Bearer read")
		}
	}
}
