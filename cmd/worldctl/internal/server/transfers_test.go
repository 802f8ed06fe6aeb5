package server

import (
	"encoding/json"
	"strings"
	"testing"
)

// prepareTransfer gives a request of whoMay an entity to move, or a transfer "t" to return.
func (s *site) prepareTransfer(line string) {
	returns := strings.HasSuffix(line, "/return")
	if returns || strings.Contains(line, "/move") {
		s.ok("POST arena/merge", `{"tick":0,"version":2,"entities":{"eve":{"Gold":1}}}`, admin...)
	}
	if returns {
		s.ok("POST arena/move?to=arena-fork&entity=eve", "", admin...)
		s.ok("POST arena/merge", `{"tick":0,"version":2,"entities":{"eve":{"Gold":1}}}`, admin...)
		s.ok("POST arena/move?to=arena-fork&entity=eve", "", admin...) // its id is taken, so it waits
		_, err := s.store.Pool().Exec(s.t.Context(), "UPDATE worldstore.transfer SET id = 't' WHERE problem <> ''")
		must(s.t, err)
	}
}

func TestTransfersAndTokens(t *testing.T) {
	t.Parallel()
	s := start(t, Config{Token: "admin"})
	for _, world := range []string{"east", "secret"} {
		s.ok("POST "+world+"/ticks", `{"tick":0,"entities":{"ann":{"Gold":1}}}`, admin...)
	}
	east, secret := s.token("east", "read,operate", "east"), s.token("secret", "read,operate", "secret")
	s.refuses("POST east/move?to=secret&entity=ann", "", `404 not_found: there is no world named "secret"`, east...)
	var moved struct{ Transfer string }
	must(t, json.Unmarshal([]byte(s.ok("POST east/move?to=secret&entity=ann", "", admin...)), &moved))

	for path, want := range map[string]string{
		"/v1/transfers": `"from":"east","to":null`, "east/transfers": `"problem":null`, "east": `"transfers_waiting":1`,
		"/metrics": `transfers_waiting{world="east"} 1`, "east/audit": `"move"`, "east/export": `"worldstore:transfer"`,
	} {
		if got := s.ok("GET "+path, "", east...); strings.Contains(got, "secret") || !strings.Contains(got, want) {
			t.Errorf("%s: %s", path, got)
		}
	}
	if got := s.ok("GET /v1/transfers", "", s.token("outsider", "read", "other")...); got != "" {
		t.Errorf("an outsider sees %s", got)
	}
	s.refuses("POST secret/transfers/"+moved.Transfer+"/return", "", "404 not_found: no transfer", secret...)

	// Once the id is free, the server takes the transfer in without being asked.
	s.ok("POST secret/ticks", `{"tick":1,"entities":{"bob":{"Gold":2}}}`, admin...)
	eventually(t, "ann arrives", func() bool { return strings.Contains(s.ok("GET secret/state", "", admin...), `"ann"`) })
	s.refuses("POST secret/ticks?after=1", `{"tick":5,"entities":{}}`, "409 conflict", admin...)
}
