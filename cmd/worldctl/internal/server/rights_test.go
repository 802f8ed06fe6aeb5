package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

// token stores one, and returns the header that carries it.
func (s *site) token(name, allow string, worlds ...string) []string {
	s.t.Helper()
	secret, err := s.store.CreateToken(s.t.Context(), name, worlds, strings.Split(allow, ","))
	must(s.t, err)
	return bearer(secret)
}

func bearer(secret string) []string { return []string{"Authorization", "Bearer " + secret} }

var admin = bearer("admin")

// whoMay has a request for every route, and the tokens that may make it besides
// WORLDSTORE_TOKEN. "viewer" is WORLDSTORE_READ_TOKEN, and W is /v1/worlds/{world}.
// They run in order on one world.
var whoMay = []struct{ request, body, tokens string }{
	{"GET /healthz", "", "anyone"},
	{"GET /openapi.yaml", "", "anyone"},
	{"GET /metrics", "", "read viewer"},
	{"GET /v1/worlds", "", "read viewer"},
	{"GET /v1/audit", "", "read viewer"},
	{"GET /v1/tokens", "", ""},
	{"POST /v1/tokens?name=t&world=*&allow=read", "", ""},
	{"DELETE /v1/tokens/{name}", "", ""},
	{"GET W", "", "read viewer"},
	{"GET W/state", "", "read viewer"},
	{"GET W/diff", "", "read viewer"},
	{"GET W/history", "", "read viewer"},
	{"GET W/find?when=true", "", "read viewer"},
	{"GET W/export", "", "read viewer"},
	{"GET W/play", "", "read viewer"},
	{"GET W/stream", "", "read viewer"},
	{"GET W/activity", "", "read viewer"},
	{"GET W/schema", "", "read viewer"},
	{"GET W/size", "", "read viewer"},
	{"GET W/tags", "", "read viewer"},
	{"GET W/audit", "", "read viewer"},
	{"GET W/verify", "", "read viewer"},
	{"POST W/ticks", gold(5, 1), "write"},
	{"PUT W/schema", goldToPurse, "write"},
	{"PUT W/tags/{name}?force", "", "write operate"},
	{"POST W/restore?to=0&dry-run", "", "read"},
	{"POST W/restore", `{"to":0,"dry_run":true}`, "read"},
	{"POST W/restore", `{"to":0,"dry_run":false}`, "operate"},
	{"POST W/restore?to=0", "", "operate"},
	{"POST W/merge?dry-run", `{"tick":0,"entities":{"bob":{"Gold":1}}}`, "read"},
	{"POST W/merge", `{"tick":0,"entities":{"bob":{"Gold":1}}}`, "operate"},
	{"POST W/upgrade?dry-run", "", "read"},
	{"POST W/upgrade", "", "operate"},
	{"POST W/fork?name=arena-fork", "", "operate"},
	{"GET /v1/transfers", "", "read viewer"},
	{"GET W/transfers", "", "read viewer"},
	{"POST W/move?to=arena-fork&entity=eve&new-ids", "", "write operate"},
	{"POST W/receive", "", "write operate"},
	{"POST W/transfers/{name}/return", "", "operate"},
	{"DELETE W/tags/{name}", "", "operate"},
	{"POST W/verify?repair", "", "operate"},
	{"POST W/snapshot", "", "operate"},
	{"POST W/compact?before=1", "", "operate"},
	{"GET /v1/policies", "", "read viewer"},
	{"PUT /v1/policies/{name}?tiers=all:forever", "", ""},
	{"DELETE /v1/policies/{name}", "", ""},
	{"POST /v1/maintain?dry-run", "", "read"},
	{"POST /v1/maintain", "", "operate"},
	{"POST W/thin?before=1&every=10", "", "read operate"},
	{"POST W/thin?before=1&every=10&yes", "", "operate"},
	{"POST W/erase?entity=nobody", "", "read operate"},
	{"POST W/erase?entity=nobody&yes", "", "operate"},
	{"POST /v1/erase?entity=nobody", "", "read operate"},
	{"POST W/prune?before=1", "", "read operate"},
	{"POST W/prune?before=1&yes", "", "operate"},
	{"POST W/rewind?to=1&keep-as=arena-old&across-transfers", "", "operate"},
	{"DELETE W?yes", "", "operate"},
}

func TestEveryRouteWithEveryRight(t *testing.T) {
	t.Parallel()
	s := start(t, Config{Token: "admin", ReadToken: "viewer"})
	s.ok("POST arena/ticks", arena, admin...)
	s.ok("POST secret/ticks", arena, admin...)
	tokens := map[string][]string{"viewer": bearer("viewer"), "outsider": s.token("outsider", "read,write,operate", "nowhere")}
	for _, right := range []string{"read", "write", "operate"} {
		tokens[right] = s.token(right, right, "arena*")
	}

	covered := map[string]bool{}
	for _, row := range whoMay {
		pattern := strings.Replace(row.request, " W", " /v1/worlds/{world}", 1)
		covered[strings.Split(pattern, "?")[0]] = true
		on := func(world string) string {
			return strings.NewReplacer("{world}", world, "{name}", "t").Replace(pattern)
		}
		line, allowed := on("arena"), strings.Fields(row.tokens)
		if row.tokens == "anyone" {
			s.ok(line, "")
			continue
		}
		s.refuses(line, row.body, "401 unauthorized: Bearer")
		s.refuses(line, row.body, "401 unauthorized: wrong", bearer("adm")...)
		s.refuses(line, row.body, "401 unauthorized: wrong", bearer(eventstore.TokenPrefix+"guess")...)
		if strings.Contains(pattern, "{world}") {
			const missing = `{"error":{"code":"not_found","message":"there is no world named \"%s\""}}`
			asks := [][2]string{{"arena", "outsider"}, {"secret", "read"}, {"secret", "write"}, {"secret", "operate"}}
			if !strings.HasPrefix(row.tokens, "write") { // which would make the world
				asks = append(asks, [2]string{"nowhere", "outsider"})
			}
			for _, ask := range asks {
				status, got := s.send(s.request(on(ask[0]), strings.NewReader(row.body), tokens[ask[1]]...))
				if status != http.StatusNotFound || got != fmt.Sprintf(missing, ask[0]) {
					t.Errorf("%s by %s: %d %s", on(ask[0]), ask[1], status, got)
				}
			}
		}
		for _, name := range []string{"viewer", "read", "write", "operate"} {
			if !slices.Contains(allowed, name) {
				s.refuses(line, row.body, "403 forbidden", tokens[name]...)
			}
		}
		for _, name := range allowed {
			if s.prepareTransfer(line); strings.HasSuffix(line, "/stream") {
				s.listen("arena/stream", tokens[name]...).expect(4, "")
			} else {
				s.ok(line, row.body, tokens[name]...)
			}
		}
		if len(allowed) == 0 {
			s.ok(line, row.body, admin...)
		}
	}
	for _, r := range new(Server).routes() {
		if !covered[r.method+" "+r.path] {
			t.Errorf("whoMay lacks %s %s; add it, and a case to TestATokenLearnsNothingOfOtherWorlds if it can name a second world", r.method, r.path)
		}
	}
}

func TestATokenLearnsNothingOfOtherWorlds(t *testing.T) {
	t.Parallel()
	s := start(t, Config{Token: "admin"})
	s.ok("POST secret/ticks", arena, admin...)
	s.ok("POST secret/restore?to=0&reason=secret", "", admin...)
	s.ok("POST secret/fork?name=shard/1", "", admin...)
	token := s.token("support", "read,operate", "shard/*", "other")
	s.ok("POST shard%2F1/restore?to=4&reason=theft", "", token...)

	for path, want := range map[string]string{
		"/v1/worlds": `"parent":null`, "shard%2F1": `"parent":null`, "/metrics": `{world="shard/1"}`,
		"/v1/audit":          `"world":"shard/1","action":"restore","who":"support","reason":"theft","tick":6}`,
		"shard%2F1/activity": `"who":"support","reason":"theft"`, "shard%2F1/export": `"tick":6`,
	} {
		got := s.ok("GET "+path, "", token...)
		if strings.Contains(got, "secret") || strings.Contains(got, "written_total") || !strings.Contains(got, want) {
			t.Errorf("%s: %s", path, got)
		}
	}
	for _, line := range []string{"GET shard%2F1/diff?other=", "POST shard%2F1/fork?name=", "POST shard%2F1/move?entity=ann&to=", "POST shard%2F1/rewind?to=0&keep-as="} {
		status, there := s.send(s.request(line+"secret", nil, token...))
		_, absent := s.send(s.request(line+"absent", nil, token...))
		if status != http.StatusNotFound || strings.ReplaceAll(there, "secret", "absent") != absent {
			t.Errorf("%s: %d %s, but for no world %s", line, status, there, absent)
		}
	}
	// What a game missed is for those who may read it.
	if status, got := s.send(s.request("POST shard%2F1/ticks?after=4", strings.NewReader(gold(9, 1)), s.token("game", "write", "*")...)); status != http.StatusConflict || strings.Contains(got, `"since"`) {
		t.Errorf("a conflict for a token that only writes: %d %s", status, got)
	}

	overtaken := s.log("shard/1")
	s.ok("POST shard%2F1/rewind?to=0&keep-as=secret-2", "", admin...)
	_, err := overtaken.World(t.Context())
	if shown := (grant{worlds: []string{"shard/*"}}).explain(err); shown.Code != "conflict" || strings.Contains(shown.Message, "secret") {
		t.Errorf("a read that a rewind overtook: %+v", shown)
	}
}

func TestATokenForAWorldsNameCoversNoOther(t *testing.T) {
	t.Parallel()
	s := start(t, Config{Token: "admin"})
	for _, world := range []string{"a[1]", "a1"} {
		s.ok("POST "+world+"/ticks", arena, admin...)
	}
	var made struct{ Token string }
	must(t, json.Unmarshal([]byte(s.ok("POST /v1/tokens?name=t&world=a[1]&allow=read,operate", "", admin...)), &made))
	s.ok("GET a[1]", "", bearer(made.Token)...)
	s.refuses("GET a1", "", "404 not_found", bearer(made.Token)...)
	s.refuses("PUT /v1/policies/a[1]?tiers=all:1d", "", "403 forbidden", bearer(made.Token)...)

	fromGo := s.token("go", "read", "a[1]")
	s.ok("GET a[1]", "", fromGo...)
	s.refuses("GET a1", "", "404 not_found", fromGo...)

	s.ok("PUT /v1/policies/*?tiers=all:forever", "", admin...)
	if got := s.ok("POST /v1/maintain?world=a[1]", "", admin...); !strings.Contains(got, `"a[1]"`) || strings.Contains(got, `"a1"`) {
		t.Errorf("maintained: %s", got)
	}
}

func TestDryRunsWorkOnADatabaseThatRefusesWrites(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	s := startOn(t, database, Config{})
	s.ok("POST arena/ticks", arena+gold(5, 1)+"\n"+gold(6, 2)+"\n"+gold(20, 3))
	s.ok("PUT /v1/policies/arena?tiers=10:forever", "")
	must(t, s.stop())
	_, err := s.store.Pool().Exec(t.Context(), "ALTER DATABASE "+s.store.Pool().Config().ConnConfig.Database+" SET default_transaction_read_only = on")
	must(t, err)
	s = startOn(t, database, Config{})
	for line, body := range map[string]string{
		"arena/restore?to=0&dry-run&force": "", "arena/merge?dry-run&force": `{"tick":0,"entities":{"bob":{"Gold":1}}}`,
		"arena/upgrade?dry-run&force": goldToPurse, "arena/prune?before=6": "", "arena/thin?before=20&every=10": "",
		"arena/erase?entity=ann&force": "", "/v1/erase?entity=ann": "", "/v1/maintain?dry-run": "",
	} {
		if got := s.ok("POST "+line, body); !strings.Contains(got, `"dry_run":true`) || strings.Contains(got, `"events":0`) || strings.Contains(got, `"failure"`) {
			t.Errorf("%s: %s", line, got)
		}
	}
	if status, got := s.send(s.request("POST arena/prune?before=6&yes", nil)); !strings.Contains(got, "read-only") {
		t.Errorf("a real prune: %d %s", status, got)
	}
}

func TestACorrectionIsAudited(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{})
	schema := func(name string) string { return strings.ReplaceAll(goldToPurse, "Purse", name) }
	s.ok("PUT arena/schema?correction", schema("Bag")) // a version that is not reached yet may change freely
	s.ok("POST arena/upgrade", goldToPurse)
	s.ok("POST arena/upgrade?correction&reason=typo", schema("Wallet"))
	s.ok("POST arena/upgrade?correction&reason=again", schema("Wallet"))
	s.ok("PUT arena/schema?correction&reason=undone", goldToPurse)
	if got := s.ok("GET arena/audit", ""); strings.Count(got, `"action":"correction"`) != 2 || !strings.Contains(got, "typo") || !strings.Contains(got, "undone") || strings.Contains(got, "again") {
		t.Errorf("the audit: %s", got)
	}
}

func TestRevokingEndsStreamsAndNeverOpensTheServer(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	s := startOn(t, database, Config{})
	s.ok("POST arena/ticks", arena)
	anonymous := s.listen("arena/stream")
	var made struct{ Token string }
	must(t, json.Unmarshal([]byte(s.ok("POST /v1/tokens", `{"name":"support","world":"arena","allow":["read","operate"]}`)), &made))
	token := bearer(made.Token)
	var stored string
	must(t, s.store.Pool().QueryRow(t.Context(), "SELECT t::text || encode(hash, 'escape') FROM worldstore.token t").Scan(&stored))
	if strings.Contains(stored, strings.TrimPrefix(made.Token, eventstore.TokenPrefix)) {
		t.Errorf("the secret is stored: %s", stored)
	}

	named := s.listen("arena/stream", token...)
	must(t, s.store.RevokeToken(t.Context(), "support"))
	for _, stream := range []*listener{anonymous, named} {
		stream.expect(4, "")
		if last := stream.next(); last["event"] != "error" || !strings.Contains(last["data"], "unauthorized") || stream.next() != nil {
			t.Errorf("the stream went on with %v", last)
		}
	}
	s.refuses("GET arena", "", "401 unauthorized: revoked", token...)
	s.refuses("GET arena", "", "401 unauthorized: Bearer")
	startOn(t, database, Config{}).refuses("GET arena", "", "401 unauthorized: Bearer")
	startOn(t, database, Config{Anonymous: true}).ok("GET arena", "")

	s.ok("GET arena", "", s.token("support", "read", "arena")...)
	s.refuses("GET arena", "", "401 unauthorized: revoked", token...)
}

func TestATokenThatCannotBeCheckedIsRefused(t *testing.T) {
	t.Parallel()
	s := start(t, Config{Token: "admin"})
	token := s.token("support", "read", "*")
	s.ok("GET /v1/worlds", "", token...)
	_, err := s.store.Pool().Exec(t.Context(), "ALTER TABLE worldstore.token RENAME TO gone")
	must(t, err)
	eventually(t, "the token is no longer trusted", func() bool {
		status, _ := s.send(s.request("GET /v1/worlds", nil, token...))
		return status == http.StatusServiceUnavailable
	})
	s.ok("GET /v1/worlds", "", admin...)
}
