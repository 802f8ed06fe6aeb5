package server

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

// Settings under which a world is always still held at the next request, and seldom is.
var (
	holding   = Config{Hold: time.Hour}
	releasing = Config{Hold: time.Nanosecond}
)

// eitherWay runs a test whose answers must not depend on what the server has kept.
func eitherWay(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	for name, config := range map[string]Config{"holding": holding, "releasing": releasing} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, startArena(t, config))
		})
	}
}

// restoreFromOutside does what worldctl restore does.
func (s *site) restoreFromOutside(to ecs.Tick, force bool) {
	s.t.Helper()
	rec, err := recorder.Open(s.t.Context(), s.store, "arena", recorder.Config{Takeover: force})
	must(s.t, err)
	_, err = rec.Restore(s.t.Context(), recorder.RestoreOptions{To: ecs.AtTick(to)})
	must(s.t, err)
	must(s.t, rec.Close(s.t.Context()))
}

func TestTicksAreDurableWhenAnsweredAndDoNotReloadTheWorld(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *site) {
		// From here on, any load of the world fails its checksums.
		_, err := s.store.Pool().Exec(t.Context(), "UPDATE worldstore.event SET data = '2' WHERE tick = 1")
		must(t, err)
		s.refuses("GET arena/state", "", "500 corrupt")

		for tick := 5; tick < 15; tick++ {
			s.includes(fmt.Sprint("POST arena/ticks?after=", tick-1), gold(tick, tick), fmt.Sprintf(`{"world":"arena","head":%d,"ticks":1,"events":1`, tick))
			if head, err := s.log("arena").Resolve(t.Context(), ecs.Head()); err != nil || head.Tick != ecs.Tick(tick) {
				t.Fatalf("after tick %d was answered, the database's head is %d (%v)", tick, head.Tick, err)
			}
		}
		s.refuses("POST arena/ticks", "{", "400 invalid")
		s.ok("POST arena/ticks", gold(20, 1))
		if loads, ticks := s.metric("world_loads_total"), s.metric("ticks_written_total"); loads != 0 || ticks != 14 {
			t.Errorf("%d loads for %d ticks, want none for 14", loads, ticks)
		}
	})
}

func TestSendingTwice(t *testing.T) {
	eitherWay(t, func(_ *testing.T, s *site) {
		s.ok("POST arena/ticks?after=4", gold(5, 1)+gold(6, 2))
		s.includes("POST arena/ticks?after=4", gold(5, 1)+gold(6, 2), `"head":6,"ticks":0,"events":0`)
		s.refuses("POST arena/ticks", gold(6, 3), "409 conflict: 6")
		s.refuses("POST arena/ticks?after=4", gold(7, 3), "409 conflict")
		s.refuses("POST arena/ticks?after=-1", gold(7, 3), "409 conflict")
		s.includes("GET arena/state", "", `"tick":6`, `"Gold":2`)
		s.ok("POST fresh/ticks?after=-1", gold(7, 3))
	})
}

func TestABadLineKeepsThoseBeforeIt(t *testing.T) {
	eitherWay(t, func(_ *testing.T, s *site) {
		s.refuses("POST arena/ticks", gold(5, 1)+`{"tick":6,"evnts":[]}`+"\n"+gold(7, 3), "400 invalid: evnts")
		s.includes("GET arena/state", "", `"tick":5`)
		s.includes("POST arena/ticks?after=5", gold(6, 2), `"head":6`)

		s.refuses("POST typo/ticks", "tick,id\n1,2\n", "400 invalid")
		s.refuses("POST typo/ticks?after=3", gold(4, 1), "409 conflict")
		s.refuses("GET typo", "", "404 not_found")
	})
}

func TestAGameCannotOverwriteARestoreUnawares(t *testing.T) {
	eitherWay(t, func(_ *testing.T, s *site) {
		s.restoreFromOutside(0, true)
		s.refuses("POST arena/ticks?after=4", gold(9, 1), "409 conflict")
		s.includes("POST arena/ticks?after=5", gold(6, 0), `"head":6,"ticks":1,"events":1`)

		// The same when the server hears first from a game that has reloaded, and for its own restore.
		s.restoreFromOutside(0, true)
		s.includes("POST arena/ticks?after=7", gold(8, 0), `"head":8,"ticks":1,"events":1`)
		s.includes("POST arena/restore", `{"to":0}`, `"head":9`)
		s.refuses("POST arena/ticks?after=8", gold(10, 1), "409 conflict")
	})
}

func TestAnIdleWorldIsGivenBack(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{Hold: 10 * time.Millisecond})
	eventually(t, "the lease is given back", func() bool { return !s.hasLiveWriter("arena") })
	s.restoreFromOutside(0, false)
	s.includes("POST arena/ticks?after=5", gold(6, 0), `"events":1`)
	if loads := s.metric("world_loads_total"); loads != 1 {
		t.Errorf("%d loads, want 1", loads)
	}
}

func TestAnotherWriter(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *site) {
		game, err := recorder.Open(t.Context(), s.store, "arena", recorder.Config{Takeover: true, Lease: 2 * time.Second})
		must(t, err)
		defer game.Close(t.Context())
		s.refuses("POST arena/ticks", gold(5, 1), "409 busy")
		s.includes("POST arena/restore?to=0&dry-run", "", `"head":4,"events":3`)
		s.includes("POST arena/ticks?force", gold(5, 1), `"head":5`)

		// One that came and went, writing nothing, is no reason to refuse.
		passing, err := recorder.Open(t.Context(), s.store, "arena", recorder.Config{Takeover: true})
		must(t, err)
		must(t, passing.Close(t.Context()))
		s.includes("POST arena/ticks?after=5", gold(6, 2), `"head":6,"ticks":1`)
	})
}

func TestARewoundOrDroppedWorldIsNotWrittenFromMemory(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *site) {
		_, err := s.log("arena").Rewind(t.Context(), ecs.AtTick(1), eventstore.RewindOptions{KeepAs: "old", Takeover: true})
		must(t, err)
		s.includes("POST arena/ticks?after=1", gold(2, 0), `"head":2,"ticks":1,"events":1`)
		must(t, s.log("arena").Drop(t.Context(), eventstore.DropOptions{Takeover: true}))
		s.includes("POST arena/ticks", gold(2, 0), `"head":2,"ticks":1,"events":1`)
		s.includes("GET old/state", "", `"tick":4`)
	})
}

func TestOnlySoManyWorldsStayInMemory(t *testing.T) {
	t.Parallel()
	s := start(t, Config{MaxWorlds: 2, Hold: time.Hour})
	var posts sync.WaitGroup
	for i := range 12 { // each world is sent the same lines twice at once
		posts.Go(func() { s.ok(fmt.Sprintf("POST w%d/ticks", i/2), arena) })
	}
	posts.Wait()
	eventually(t, "two worlds are left", func() bool { return s.metric("worlds_in_memory") == 2 })
	live := 0
	for i := range 6 {
		if s.hasLiveWriter(fmt.Sprint("w", i)) {
			live++
		}
	}
	if ticks := s.metric("ticks_written_total"); live != 2 || ticks != 18 {
		t.Errorf("%d worlds are held and %d ticks written, want 2 and 18", live, ticks)
	}
}

func TestRestoreForkAndTag(t *testing.T) {
	t.Parallel()
	s := startArena(t, holding)
	s.expect("PUT arena/tags/calm", `{"at":1}`, `{"name":"calm","tick":1}`)
	s.refuses("PUT arena/tags/calm", "", "409 exists")
	s.expect("PUT arena/tags/now", "", `{"name":"now","tick":4}`)
	s.expect("PUT arena/tags/now?at=0&force=true", "", `{"name":"now","tick":0}`)
	s.expect("DELETE arena/tags/now", "", `{"name":"now","deleted":true}`)
	s.expect("GET arena/tags", "", `{"name":"calm","tick":1}`)

	s.includes("POST arena/restore", `{"to":"calm","dry_run":true}`, `"head":4,"events":2`)
	s.includes("POST arena/restore", `{"to":"calm","by":"mal","entity":["ann","bag"]}`, `{"world":"arena","head":5,"events":1,"skipped":[]`)
	s.includes("GET arena/state", "", `"Gold":10`, `"Weather":"rain"`)
	s.includes("POST arena/restore?to=first&by=mal", "", `"events":0`)

	s.expect("POST arena/fork", `{"name":"what-if","at":"calm"}`, `{"name":"what-if","first":0,"head":1,"version":1,"parent":"arena","fork_tick":1,"id":"1.2"}`)
	s.expect("GET arena/diff?from=head&other=what-if", "", `{"entity":null,"component":"Weather","before":"rain","after":"sun"}`)
}

func TestMerge(t *testing.T) {
	t.Parallel()
	s := startArena(t, holding)
	save := s.ok("GET arena/state?at=0", "")
	s.includes("POST arena/merge?new-ids&dry-run", save, `"head":4`)
	s.includes("POST arena/merge?new-ids", save, `"head":5,"events":3,"ids":{"ann":"1","bag":"2"}`)
	s.includes("POST arena/merge", `{"resource":"Weather","file":`+save+`}`, `"head":6,"events":3`)
	s.includes("GET arena/state", "", `"2":{"ChildOf":"1"}`, `"Weather":"sun"`)
}

func TestUpgrade(t *testing.T) {
	eitherWay(t, func(_ *testing.T, s *site) {
		s.expect("GET arena/schema", "", `{"versions":[]}`)
		s.includes("POST arena/upgrade", `{"dry-run":true,"schema":`+goldToPurse+`}`, `"head":4,"events":2`)
		s.refuses("POST arena/upgrade", "versions: [{version: 2, steps: [jq: {component: Gold, program: 'error(\"no\")'}]}]", "400 invalid: Gold")
		s.includes("POST arena/ticks", gold(5, 3), `"head":5`)
		s.expect("GET arena/schema", "", `{"versions":[]}`)

		s.includes("POST arena/upgrade", goldToPurse, `{"world":"arena","head":6,"events":2,"version":2`)
		s.includes("GET arena/state?at=0", "", `"Purse":10`)
		s.includes("GET arena/state?at=0&as-written", "", `"Gold":10`)
		s.refuses("POST arena/ticks", gold(7, 3), "400 invalid: version")
		s.includes("POST arena/ticks?data-version=2", `{"tick":7}`, `"head":7`)
		s.includes("GET arena/activity", "", `"marks":[{"tick":6,"kind":"upgrade","version":2}]`)
	})
}

func TestAStoredSchemaIsUsedByTheNextWrite(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *site) {
		s.includes("PUT arena/schema", goldToPurse, "Purse")
		s.includes("GET arena", "", `"head":4,"version":1`)
		s.includes("POST arena/upgrade", "", `"version":2`)

		other := strings.Replace(goldToPurse, "Purse", "Coins", 1)
		s.refuses("PUT arena/schema", other, "400 invalid: correction")
		s.includes("PUT arena/schema?correction", other, "Coins")

		must(t, s.log("arena").SetSchema(t.Context(), ecs.Value(strings.Replace(goldToPurse, "]}]}", `]},{"version":3,"steps":[]}]}`, 1))))
		s.includes("POST arena/upgrade", "", `"version":3`)
	})
}

func TestAFencedServerCannotSetTheSchemaOfAWorldThatWasEmpty(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	fenced, successor := startOn(t, database, holding), startOn(t, database, holding)
	fenced.ok("PUT arena/schema", goldToPurse)
	successor.ok("POST arena/ticks?force&data-version=2", `{"tick":0}`)
	fenced.refuses("PUT arena/schema?correction", strings.Replace(goldToPurse, "Purse", "Coins", 1), "409 busy: writer")
	successor.includes("GET arena/schema", "", "Purse")
}

func TestAnOutageIsReportedAndSurvived(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.New(t))
	s := startOn(t, proxy.URL(), holding)
	s.ok("POST arena/ticks", arena)

	lost := proxy.LoseCommitReply()
	s.includes("POST arena/ticks?after=4", gold(5, 1), `"head":5`)
	<-lost

	proxy.Refuse(true)
	proxy.Cut()
	s.refuses("GET /healthz", "", "503 unavailable")
	s.refuses("GET arena/state", "", "503 unavailable")
	s.refuses("POST arena/ticks?after=5", gold(6, 2), "503 unavailable")
	proxy.Refuse(false)
	s.includes("POST arena/ticks?after=5", gold(6, 2), `"head":6,"ticks":1`)
}

// conflict returns the refusal of some ticks, with the ticks of the lines that it lists.
func (s *site) conflict(line, body string) (message string, since []string) {
	s.t.Helper()
	status, answer := s.send(s.request(line, strings.NewReader(body)))
	var got errorBody
	if must(s.t, json.Unmarshal([]byte(answer), &got)); status != http.StatusConflict {
		s.t.Fatalf("%s: %d %s", line, status, answer)
	}
	for _, line := range got.Error.Since {
		since = append(since, string(line))
	}
	return got.Error.Message, since
}

func TestAConflictSaysWhatIsStoredAndListsWhatWasMissed(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *site) {
		s.ok("POST arena/ticks?after=4", gold(10, 7))
		s.ok("POST arena/restore?to=1&only=Gold", "")
		for _, c := range []struct{ after, body, says string }{
			{"4", gold(10, 7), "tick 10 is stored"},
			{"4", gold(10, 7) + gold(11, 8), "tick 10 is stored"},
			{"4", gold(10, 7) + gold(12, 8), "tick 10 is stored"},
			{"10", gold(11, 8), "nothing was imported"},
			{"10", gold(12, 8), "nothing was imported"},
		} {
			message, since := s.conflict("POST arena/ticks?after="+c.after, c.body)
			if !strings.Contains(message, c.says) || len(since) != 1 || !strings.HasPrefix(since[0], `{"tick":11,`) || !strings.Contains(since[0], `"component":"Gold","data":10`) {
				t.Errorf("after %s, %s: got %q and %q", c.after, c.body, message, since)
			}
		}
		for _, after := range []string{"-1", "7", "50"} { // no commit that a delta could follow
			if _, since := s.conflict("POST arena/ticks?after="+after, gold(60, 1)); since != nil {
				t.Errorf("after %s: got %q", after, since)
			}
		}
		s.ok("POST arena/upgrade", goldToPurse)
		if _, since := s.conflict("POST arena/ticks?after=10", gold(20, 1)); len(since) != 2 || !strings.Contains(since[1], `"upgraded":true`) {
			t.Errorf("across an upgrade: got %q", since)
		}
	})
}

func TestABuildThatIsTooOldIsRefused(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *site) {
		s.ok("POST arena/ticks?version=1", gold(5, 1))
		s.includes("GET arena/state?version=3", "", `"version":1`)
		s.ok("PUT arena/schema", goldToPurse)
		s.includes("GET arena/state?version=2", "", `"version":2`, `"Purse":1`)
		old, current := s.listen("arena/stream?version=1"), s.listen("arena/stream?version=2")
		old.expect(5, `"Gold":1`)
		current.expect(5, `"Purse":1`)

		s.ok("POST arena/upgrade", "")
		if event := old.next(); event["event"] != "error" || !strings.Contains(event["data"], `"code":"too_old"`) {
			t.Errorf("after the upgrade came %v", event)
		}
		for _, line := range []string{"GET arena/state?at=0&as-written&", "GET arena/stream?", "POST arena/ticks?", "POST arena/ticks?force&"} {
			s.refuses(line+"version=1", `{"tick":9,"version":1,"entities":{}}`, "409 too_old: version 2")
		}
		s.includes("POST arena/ticks?version=2", `{"tick":7}`, `"head":7`)
		current.expect(6, `"events"`)
		current.expect(7, `"version":2`)
	})
}

func TestAPanicFailsOnlyItsRequest(t *testing.T) {
	t.Parallel()
	var logged logBuffer
	s := startArena(t, Config{Hold: time.Hour, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	answer := httptest.NewRecorder()
	s.server.adapt(route{handle: func(ctx context.Context, c *call) error {
		return c.ops.Writers.Use(ctx, "arena", ops.Opening{}, func(*recorder.Recorder) error { panic("a slip") })
	}}).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
	if answer.Code != http.StatusInternalServerError || !strings.Contains(answer.Body.String(), "a slip") || !strings.Contains(logged.String(), "write_test.go") {
		t.Errorf("got %d %s, and the log has %s", answer.Code, answer.Body, logged.String())
	}
	if s.hasLiveWriter("arena") {
		t.Error("the recorder that the panic went through is still in use")
	}
	s.includes("POST arena/ticks?after=4", gold(5, 1), `"head":5`)
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func TestAWorldIsHeldPartially(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *site) {
		const change = `{"tick":%d,"events":[{"entity":"ann",%s,"actor":"%s"}]}`
		s.ok("POST realm/ticks?partial", `{"tick":0,"entities":{"ann":{"Gold":1,"Name":"A"},"bob":{"Gold":2}}}`)
		loads := s.metric("world_loads_total")
		s.includes("POST realm/ticks?partial", fmt.Sprintf(change, 1, `"component":"Gold","data":1`, "mal"), `"events":0`)
		s.includes("POST realm/ticks?partial", fmt.Sprintf(change, 2, `"component":"Gold","data":5`, "mal"), `"events":1`)
		s.includes("POST realm/ticks?partial", fmt.Sprintf(change, 3, `"despawn":true`, "eve"), `"events":2`)
		s.refuses("POST realm/ticks?partial", `{"tick":4,"entities":{}}`, "400 invalid")
		s.includes("POST realm/restore?to=0&by=mal&by=eve&until=2&whole-ticks", "", `"events":0`)
		s.includes("POST realm/restore?to=0&by=mal&by=eve", "", `"events":2`)
		if now := s.metric("world_loads_total"); now != loads {
			t.Errorf("the world was loaded %d times", now-loads)
		}
		s.includes("POST realm/ticks", `{"tick":5,"entities":{"ann":{"Gold":1,"Name":"A"}}}`, `"events":1`)
	})
}
