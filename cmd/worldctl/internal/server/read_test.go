package server

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func TestReading(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{})
	s.expect("GET /healthz", "", `{"status":"ok"}`)
	s.expect("GET /v1/worlds", "", `{"name":"arena","first":0,"head":4,"version":1,"parent":null,"fork_tick":null,"id":"1.1"}`)
	s.includes("GET arena", "", `"name":"arena"`, `"events":7`)

	s.expect("GET arena/state", "",
		`{"tick":4,"version":1,"entities":{"ann":{"Gold":0,"Position":{"x":1,"y":0}},"bag":{"ChildOf":"ann"}},"resources":{"Weather":"rain"}}`)
	s.expect("GET arena/state?at=3&entity=ann&descendants&without=Position", "",
		`{"tick":1,"version":1,"entities":{"ann":{"Gold":10},"bag":{"ChildOf":"ann"}},"resources":{}}`)
	s.expect("GET arena/state?at=2026-01-05T11:00:00+01:00&only=Gold&where="+url.QueryEscape(".Gold > 5"), "",
		`{"tick":0,"version":1,"entities":{"ann":{"Gold":10}},"resources":{}}`)

	rain := `{"entity":null,"component":"Weather","before":"sun","after":"rain"}`
	s.expect("GET arena/diff?from=1", "", rain, `{"entity":"ann","component":"Gold","before":10,"after":0}`)
	s.expect("GET arena/diff?from=1&limit=1", "", rain)
	s.expect("GET arena/diff?from=2&to=3", "")

	s.expect("GET arena/history?by=mal", "",
		`{"tick":4,"time":"2026-01-05T10:00:04Z","version":1,"entity":"ann","component":"Gold","data":0,"actor":"mal"}`)
	s.expect("GET arena/history?resources&limit=1", "",
		`{"tick":0,"time":"2026-01-05T10:00:00Z","version":1,"entity":null,"component":"Weather","data":"sun","actor":null}`)
	s.expect("GET arena/history?entity=ann&component=Position&from=1&to=1", "",
		`{"tick":1,"time":"2026-01-05T10:00:01Z","version":1,"entity":"ann","component":"Position","data":{"x":1,"y":0},"actor":"ann"}`)

	s.expect("GET arena/activity?buckets=2", "",
		`{"from":0,"to":4,"spacing":1,"buckets":[{"from":0,"to":2,"events":5},{"from":3,"to":4,"events":2}],"marks":[]}`)
}

func TestPlay(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{})
	for query, want := range map[string]string{
		"":                              "0 frame, 1, 4",
		"from=head&to=first":            "4 frame, 1, 0",
		"from=1&to=1":                   "1 frame",
		"limit=1":                       "0 frame, 1",
		"frame=false&limit=1&from=head": "",
		"frame=false&step=10":           "4",
	} {
		var got []string
		for line := range strings.Lines(s.ok("GET arena/play?"+query, "")) {
			tick, _, _ := strings.Cut(strings.TrimPrefix(line, `{"tick":`), ",")
			if strings.Contains(line, `"entities"`) {
				tick += " frame"
			}
			got = append(got, tick)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("play?%s gave %q, want %s", query, got, want)
		}
	}
}

func TestAnExportCanBePostedBack(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{})
	s.ok("PUT arena/tags/start?at=first", "")
	s.ok("POST copy/ticks", s.ok("GET arena/export", ""))
	for _, route := range []string{"history", "state?at=start"} {
		s.expect("GET copy/"+route, "", s.ok("GET arena/"+route, ""))
	}
}

func TestNamesAndNumbersPassThroughExactly(t *testing.T) {
	t.Parallel()
	s := start(t, Config{})
	const frame = `{"tick":9007199254740993,"version":1,"entities":{"18446744073709551615":{"<b>":{"z":1.10,"a":-0}}},"resources":{}}`
	for _, name := range []string{"a/b", "'; drop table x; --", `"`, "世界", "50%?#"} {
		world := url.PathEscape(name)
		s.ok("POST "+world+"/ticks", frame)
		s.includes("PUT "+world+"/tags/"+world, `{"at":9007199254740993}`, `"tick":9007199254740993`)
		s.expect("GET "+world+"/state?entity=18446744073709551615&at="+url.QueryEscape(name), "", frame)
		s.log(name)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{})
	for _, test := range []struct{ line, body, want string }{
		{"GET nowhere", "", "404 not_found: nowhere"},
		{"GET nowhere/export", "", "404 not_found: nowhere"},
		{"GET nowhere/stream", "", "404 not_found: nowhere"},
		{"POST nowhere/restore?to=0", "", "404 not_found: nowhere"},
		{"GET nowhere/schema", "", "404 not_found: nowhere"},
		{"GET arena/state?at=no-such-tag", "", "404 not_found: no-such-tag"},
		{"GET arena/nothing", "", "404 no_route: /openapi.yaml"},
		{"DELETE arena/state", "", "405 method_not_allowed: GET"},
		{"GET arena/state?at=5", "", "422 out_of_range: 4"},
		{"GET arena/export?to=5", "", "422 out_of_range: 4"},
		{"GET arena/stream?from=5", "", "422 out_of_range: 4"},
		{"GET arena/state?at=-1", "", "400 invalid: at"},
		{"GET arena/state?at=1&at=2", "", "400 invalid: more than once"},
		{"GET arena/state?at=%zz", "", "400 invalid: the query"},
		{"GET arena/state?as-written=perhaps", "", "400 invalid: true or false"},
		{"GET arena/state?where=.[", "", "400 invalid: "},
		{"GET arena/stream?where=.[", "", "400 invalid: "},
		{"GET arena/stream?catchup=soon", "", "400 invalid: soon"},
		{"GET arena/history?from=4&to=0", "", "400 invalid: after"},
		{"GET arena/history?limit=0", "", "400 invalid: limit"},
		{"POST arena/restore", "", "400 invalid: to is required"},
		{"POST arena/restore", "to=0", "400 invalid: JSON object"},
		{"POST arena/restore", `{"to":0,"entitiy":"ann"}`, `400 invalid: unknown parameter "entitiy"`},
		{"POST arena/restore", `{"to":0,"entity":[]}`, "400 invalid: empty list"},
		{"POST arena/restore", `{"to":0,"entity":{"id":1}}`, "400 invalid: must be text"},
		{"POST arena/restore", `{"to":0,"by":null}`, "400 invalid: null"},
		{"POST arena/restore", `{"to":0,"to":1}`, "400 invalid: to"},
		{"POST arena/fork", "", "400 invalid: name"},
		{"POST arena/fork?name=arena", "", "409 exists: arena"},
		{"POST arena/merge", "", "400 invalid: "},
		{"POST arena/upgrade", "versions: 7", "400 invalid: body"},
		{"PUT arena/schema", "", "400 invalid: schema"},
		{"PUT arena/tags/head", "", "400 invalid: head"},
		{"DELETE arena/tags/none", "", "404 not_found: none"},
	} {
		s.refuses(test.line, test.body, test.want)
	}
	s.expect("GET /v1/worlds", "", `{"name":"arena","first":0,"head":4,"version":1,"parent":null,"fork_tick":null,"id":"1.1"}`)
}

func TestPrunedHistory(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{})
	_, err := s.log("arena").Prune(t.Context(), ecs.AtTick(1), eventstore.PruneOptions{})
	must(t, err)
	s.refuses("GET arena/state?at=0", "", "422 pruned")
	s.includes("GET arena/activity", "", `"marks":[{"tick":1,"kind":"base","version":1}]`)
	s.includes("POST arena/ticks?after=4", gold(5, 1), `"head":5`)
}

func TestPlayFromThinnedHistorySaysSo(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{})
	s.ok("POST arena/ticks", gold(6, 1)+`{"tick":7,"events":[{"component":"Weather","data":"fog"}]}`+"\n"+gold(8, 2)+gold(20, 3))
	s.ok("POST arena/thin?before=head&every=10&keep-component=Gold&yes", "")
	s.refuses("GET arena/play?frame=false&from=7", "", "422 thinned")
	for from, warnings := range map[string]int{"6": 1, "8": 0} {
		response, err := http.DefaultClient.Do(s.request("GET arena/play?frame=false&from="+from, nil))
		must(t, err)
		must(t, response.Body.Close())
		if got := response.Header["Worldstore-Warning"]; response.StatusCode != http.StatusOK || len(got) != warnings {
			t.Errorf("from %s: %s %q", from, response.Status, got)
		}
	}
}
