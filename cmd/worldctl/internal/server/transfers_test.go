package server

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/recorder"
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
	s := start(t, Config{Token: "admin", Hold: time.Hour})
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

	// Once the id is free, the server takes the transfer in without being asked, even if the request had to wait for a try that failed.
	ws := s.server.writers
	inLine := func(users int) {
		eventually(t, "they wait for their turn", func() bool {
			ws.mu.Lock()
			defer ws.mu.Unlock()
			return ws.worlds["secret"].users == users
		})
	}
	var posting sync.WaitGroup
	must(t, ws.Use(t.Context(), "secret", ops.Opening{}, func(*recorder.Recorder) error {
		inLine(2)
		posting.Go(func() { s.ok("POST secret/ticks", `{"tick":1,"entities":{"bob":{"Gold":2}}}`, admin...) })
		inLine(3)
		return nil
	}))
	posting.Wait()
	eventually(t, "ann arrives", func() bool { return strings.Contains(s.ok("GET secret/state", "", admin...), `"ann"`) })
	s.refuses("POST secret/ticks?after=1", `{"tick":5,"entities":{}}`, "409 conflict", admin...)
}
