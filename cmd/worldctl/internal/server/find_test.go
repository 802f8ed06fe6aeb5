package server

import (
	"net/url"
	"testing"
)

func TestFind(t *testing.T) {
	t.Parallel()
	s := start(t, Config{})
	s.ok("POST /v1/worlds/w/ticks", `{"tick":0,"entities":{"ann":{"Gold":1},"bob":{"Gold":2}}}
{"tick":4,"events":[{"entity":"ann","component":"Gold","data":2},{"entity":"bob","component":"Gold","data":1}]}
{"tick":5,"time":"2030-01-01T00:00:00Z","events":[{"entity":"ann","component":"Gold","data":9,"actor":"mal"},{"component":"Day","data":1}]}`)
	find := func(when string) string { return "GET /v1/worlds/w/find?with=Gold&when=" + url.QueryEscape(when) }
	const found = `{"tick":5,"time":"2030-01-01T00:00:00Z","events":[{"tick":5,"time":"2030-01-01T00:00:00Z","version":1,"entity":"ann","component":"Gold","data":9,"actor":"mal"}]}`
	s.expect(find("[.entities[].Gold] | add != 3"), "", found)
	s.expect(find("[.entities[].Gold] | add != 3")+"&bisect", "", found)
	if body := s.ok(find(".entities.eve"), ""); body != "" {
		t.Errorf("no match gave %s", body)
	}
	s.refuses("GET /v1/worlds/w/find", "", "400 invalid: when")
	s.refuses(find(`.tick == 4 and error("no")`), "", "400 invalid: when, at tick 4: jq: error: no")
	s.refuses(find(`.tick == 4 and (last(repeat(1)))`), "", "400 invalid: when, at tick 4: the jq program was stopped")
}
