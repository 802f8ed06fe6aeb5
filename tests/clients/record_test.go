package clients

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// proxy stands between a client and the server.
type proxy struct {
	option      string      // gives a client its address
	loseAnswers atomic.Bool // of posts, which still reach the server
	lost        chan struct{}

	mu    sync.Mutex
	posts []string
}

func newProxy(s *server) *proxy {
	target, err := url.Parse(s.url)
	must(s.t, err)
	forward := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: &http.Transport{DisableKeepAlives: true},
	}
	p := &proxy{lost: make(chan struct{}, 1)}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			body, _ := io.ReadAll(r.Body) // the server judges what arrived
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			p.mu.Lock()
			p.posts = append(p.posts, string(body))
			p.mu.Unlock()
			if p.loseAnswers.Load() {
				forward.ServeHTTP(httptest.NewRecorder(), r)
				select {
				case p.lost <- struct{}{}:
				default:
				}
				panic(http.ErrAbortHandler)
			}
		}
		forward.ServeHTTP(w, r)
	}))
	s.t.Cleanup(front.Close)
	p.option = fmt.Sprintf(`"url":%q`, front.URL)
	return p
}

func TestOnlyChangesAreSentInBatches(t *testing.T) {
	forEachClient(t, func(t *testing.T, s *server) {
		p := newProxy(s)
		game := s.game(p.option)
		game.do("commit", `"frame":{"entities":{"ann":{"Gold":1,"Hat":{}},"bob":{"Gold":2}},"resources":{"Sky":"☀"}}`)
		game.do("commit", frame(`{"ann":{"Gold":3},"bob":{"Gold":2}}`), `"actors":{"ann":"bob"},"inputs":[1]`)
		game.do("set", component("ann", "Gold", "3"))
		game.do("commit")
		game.do("despawn", `"entity":"bob","actor":"ann"`)
		game.do("set", `"entity":null,"component":"Sky","value":null`)
		game.do("commit")
		game.do("flush")
		want := `{"tick":0,"events":[{"entity":"ann","component":"Gold","data":1},{"entity":"ann","component":"Hat","data":{}},{"entity":"bob","component":"Gold","data":2},{"component":"Sky","data":"☀"}]}
{"tick":1,"inputs":[1],"events":[{"entity":"ann","component":"Gold","data":3,"actor":"bob"},{"entity":"ann","component":"Hat","data":null,"actor":"bob"}]}
{"tick":2,"events":[]}
{"tick":3,"events":[{"entity":"bob","component":"Gold","data":null,"actor":"ann"},{"component":"Sky","data":null}]}
`
		p.mu.Lock()
		got := regexp.MustCompile(`"time":\d+,`).ReplaceAllString(strings.Join(p.posts, "and then\n"), "")
		p.mu.Unlock()
		if got != want {
			t.Fatalf("\n got %s\nwant %s", got, want)
		}
		game.do("set", component("__proto__", "constructor", `"a\u0000😀"`))
		game.do("close")
		game.fails("closed", "commit")
		same(t, game.do("open", s.options()),
			`{"tick":4,"version":1,"entities":{"ann":{"Gold":3},"__proto__":{"constructor":"a\u0000😀"}},"resources":{}}`)
		game.save(`{"ann":{"Gold":3}}`)
		s.holds(5, `{"ann":{"Gold":3}}`)

		game.fails("unauthorized", "open", s.options(`"token":"wrong"`))
		game.fails("invalid", "open", s.options(`"bufferBytes":0`))
	})
}

func TestABadValueFailsOnlyItsCall(t *testing.T) {
	forEachClient(t, func(_ *testing.T, s *server) {
		game := s.game(`"tickBytes":100000`)
		game.do("set", component("ann", "Gold", "1"))
		for _, bad := range []string{"half", "halfKey", "nan", "infinity", "cycle", "set", "function", "otherKeys", "tooDeep"} {
			game.fails("invalid", "set", component("ann", "Gold", `"$`+bad+`"`))
			game.fails("invalid", "commit", frame(`{"bob":{"Gold":1},"ann":{"Bag":[{"x":"$`+bad+`"}]}}`))
			game.fails("invalid", "commit", frame(`{}`), `"inputs":"$`+bad+`"`)
		}
		for _, bad := range []string{"", "$half", "\ufdd0", strings.Repeat("é", 513)} {
			name, _ := json.Marshal(bad)
			game.fails("invalid", "set", `"entity":`+string(name), `"component":"Gold","value":1`)
			game.fails("invalid", "set", `"component":`+string(name), `"entity":"ann","value":1`)
			game.fails("invalid", "set", `"actor":`+string(name), component("ann", "Gold", "2"))
		}
		game.fails("invalid", "commit", frame(`{"bob":{"Gold":1},"":{"Gold":1}}`))
		game.fails("invalid", "commit", frame(`{"bob":null}`))
		game.fails("invalid", "commit", frame(`{"bob":"text"}`))
		game.fails("too_large", "set", component("ann", "Gold", `"$huge"`))
		game.fails("too_large", "set", component("ann", "Gold", `"`+strings.Repeat("€", 40_000)+`"`))
		game.do("set", component("ann", "Bag", `"$deepest"`))
		game.do("close")
		s.holds(0, `{"ann":{"Gold":1,"Bag":`+strings.Repeat("[", 512)+"1"+strings.Repeat("]", 512)+`}}`)
	})
}

func TestBatchesShrinkToWhatTheServerTakes(t *testing.T) {
	forEachClient(t, func(_ *testing.T, s *server) {
		game := s.game()
		for gold := range 100 {
			game.do("commit", frame(fmt.Sprintf(`{"ann":{"Gold":%d}}`, gold)))
		}
		game.do("flush")
		s.holds(99, `{"ann":{"Gold":99}}`)
		// One tick cannot be split, so the recorder stops and says why.
		game.do("commit", `"inputs":"`+strings.Repeat("x", 5000)+`"`)
		game.fails("too_large", "flush")
	}, "--max-body", "4096")
}

func TestARestoreIsHandedBack(t *testing.T) {
	forEachClient(t, func(t *testing.T, s *server) {
		p := newProxy(s)
		game := s.game(p.option)
		game.save(`{"ann":{"Gold":10},"bob":{"Gold":0}}`)
		game.save(`{"ann":{"Gold":0},"bob":{"Gold":1}}`)
		s.ask("POST", "arena/restore?to=0&entity=ann", "")
		// The game plays on unawares, both before and after the sender finds out.
		game.save(`{"ann":{"Gold":-1},"bob":{"Gold":2}}`)
		s.holds(3, `{"ann":{"Gold":10},"bob":{"Gold":2}}`)
		same(t, game.do("commit", frame(`{"ann":{"Gold":-1,"Hat":1},"bob":{"Gold":3}}`)),
			`[{"entity":"ann","component":"Gold","data":10},{"entity":"ann","component":"Hat","data":null}]`)
		game.save(`{"ann":{"Gold":11},"bob":{"Gold":3}}`)
		s.holds(5, `{"ann":{"Gold":11},"bob":{"Gold":3}}`)

		// A restore follows a tick that is stored, though the game does not know it.
		p.loseAnswers.Store(true)
		game.do("commit", frame(`{"ann":{"Gold":12},"bob":{"Gold":4},"rat":{"Gold":1}}`))
		game.fails("timeout", "flush", `"timeoutMs":1`)
		<-p.lost
		s.ask("POST", "arena/restore?to=5&entity=rat", "")
		game.do("commit", frame(`{"ann":{"Gold":13},"bob":{"Gold":4},"rat":{"Gold":1,"Hat":1}}`))
		p.loseAnswers.Store(false)
		game.do("flush")
		s.holds(8, `{"ann":{"Gold":13},"bob":{"Gold":4}}`)

		// A second restore comes before the game has heard of the first, and is handed back in its turn.
		s.ask("POST", "arena/restore?to=0&entity=bob", "")
		same(t, game.do("commit"), `[{"entity":"rat","component":"Gold","data":null},{"entity":"rat","component":"Hat","data":null}]`)
		game.do("flush")
		same(t, game.do("commit"), `[{"entity":"bob","component":"Gold","data":0}]`)
		game.do("flush")
		s.holds(11, `{"ann":{"Gold":13},"bob":{"Gold":0}}`)

		s.ask("POST", "arena/rewind?to=0&keep-as=before", "")
		game.save(`{"ann":{"Gold":14},"bob":{"Gold":0},"cat":{"Gold":1}}`)
		same(t, game.do("commit"), `[{"entity":"ann","component":"Gold","data":10},{"entity":"cat","component":"Gold","data":null}]`)
		game.do("close")
		s.holds(1, `{"ann":{"Gold":10},"bob":{"Gold":0}}`)
	})
}

func TestAnEraseIsHandedBack(t *testing.T) {
	forEachClient(t, func(t *testing.T, s *server) {
		p := newProxy(s)
		game := s.game(p.option)
		game.save(`{"ann":{"Gold":1},"bob":{"Gold":1},"sign":{"Text":["MARK"]}}`)
		s.ask("POST", "arena/erase?entity=ann&text=MARK&yes", "")
		// The game plays on unawares, and overwrites every value that the erase changed.
		game.save(`{"ann":{"Gold":2,"Hat":1},"bob":{"Gold":2},"sign":{"Text":["MARK","hi"]}}`)
		s.holds(1, `{"bob":{"Gold":2},"sign":{"Text":["[erased]"]}}`)
		game.do("despawn", `"entity":"sign"`)
		same(t, game.do("commit", frame(`{"ann":{"Gold":3},"bob":{"Gold":3}}`)),
			`[{"entity":"sign","component":"Text","data":["[erased]"]},{"entity":"ann","component":"Gold","data":null}]`)
		game.save(`{"bob":{"Gold":3}}`)

		// The data is in a tick that is stored, though the game does not know it, and a restore follows.
		p.loseAnswers.Store(true)
		game.do("commit", frame(`{"bob":{"Gold":4},"eve":{"Name":"MARK"},"rat":{"Gold":1}}`))
		game.fails("timeout", "flush", `"timeoutMs":1`)
		<-p.lost
		s.ask("POST", "arena/restore?to=3&entity=rat", "")
		s.ask("POST", "arena/erase?entity=eve&yes", "")
		game.do("commit", frame(`{"bob":{"Gold":5},"eve":{"Name":"MARK!"},"rat":{"Gold":2}}`))
		p.loseAnswers.Store(false)
		game.do("flush")
		s.holds(6, `{"bob":{"Gold":5}}`)
		if history := string(s.ask("GET", "arena/export", "")); regexp.MustCompile(`MARK|"ann"|"eve"`).MatchString(history) {
			t.Fatalf("the history is %s", history)
		}

		// A game that starts afterwards is not held up, and an erase of the past costs it nothing.
		game.kill()
		game = s.game()
		game.save(`{"bob":{"Gold":6}}`)
		s.ask("POST", "arena/erase?entity=rat&yes", "")
		game.save(`{"bob":{"Gold":7}}`)
		same(t, game.do("commit"), `[]`)
		s.holds(8, `{"bob":{"Gold":7}}`)
	})
}

func TestAnErasedActorIsNotSentAgain(t *testing.T) {
	forEachClient(t, func(t *testing.T, s *server) {
		game := s.game()
		earn := func(gold, actor string) { game.do("set", component("vault", "Gold", gold), `"actor":"`+actor+`"`) }
		earn("1", "MARK")
		game.do("commit")
		game.do("flush")

		// When the erase comes, the name is both in the queue and in the open tick.
		earn("2", "MARK")
		game.do("commit")
		earn("3", "MARK")
		s.ask("POST", "arena/erase?actor=MARK&yes", "")
		game.do("flush")
		game.do("commit")
		game.do("flush")
		s.holds(2, `{"vault":{"Gold":3}}`)

		// Later ticks name their actors, and a restore takes none away.
		s.ask("POST", "arena/restore?to=0", "")
		game.do("set", component("chest", "Gold", "1"), `"actor":"bob"`)
		game.do("commit")
		game.do("set", component("chest", "Gold", "2"), `"actor":"bob"`)
		game.do("close")
		if history := string(s.ask("GET", "arena/export", "")); strings.Contains(history, "MARK") || strings.Count(history, `"bob"`) != 2 {
			t.Fatalf("the history is %s", history)
		}
	})
}

func TestASecondGameStopsTheFirst(t *testing.T) {
	forEachClient(t, func(_ *testing.T, s *server) {
		first := s.game()
		first.save(`{"ann":{"Gold":1}}`)
		s.game().save(`{"ann":{"Gold":2}}`)
		first.do("commit", frame(`{"ann":{"Gold":3}}`))
		first.fails("conflict", "flush")
		first.fails("conflict", "commit")
		s.holds(1, `{"ann":{"Gold":2}}`)
	})
}

func TestAnEraseDoesNotHideASecondGame(t *testing.T) {
	forEachClient(t, func(_ *testing.T, s *server) {
		first := s.game()
		first.save(`{"ann":{"Gold":1},"eve":{"Gold":1}}`)
		s.game().save(`{"ann":{"Gold":2},"eve":{"Gold":1}}`)
		s.ask("POST", "arena/erase?entity=eve&yes", "")
		first.do("commit", frame(`{"ann":{"Gold":3}}`))
		first.fails("conflict", "flush")
		s.holds(1, `{"ann":{"Gold":2}}`)
	})
}

func TestARespeltValueIsNoOperatorsChange(t *testing.T) {
	forEachClient(t, func(t *testing.T, s *server) {
		game := s.game()
		game.save(`{"ann":{"At":{"x":0.0,"y":1}},"eve":{"Gold":1}}`)
		game.save(`{"ann":{"At":{"y":1,"x":0}},"eve":{"Gold":1}}`)
		s.ask("POST", "arena/erase?entity=eve&yes", "")
		game.save(`{"ann":{"At":{"y":2,"x":0}},"eve":{"Gold":1}}`)
		same(t, game.do("commit"), `[{"entity":"eve","component":"Gold","data":null}]`)
		game.do("flush")
		s.holds(3, `{"ann":{"At":{"y":2,"x":0}}}`)
	})
}

func TestTheVersionIsPinned(t *testing.T) {
	forEachClient(t, func(t *testing.T, s *server) {
		old, spectator, next := s.game(), s.client(), s.client()
		old.save(`{"ann":{"Health":{"hp":1}}}`)
		spectator.do("follow", s.options())
		spectator.do("next")
		next.fails("invalid", "open", s.options(`"version":2`))

		schema := `{"versions":[{"version":2,"steps":[{"rename_field":{"component":"Health","from":"hp","to":"now"}}]}]}`
		s.ask("PUT", "arena/schema", schema)
		same(t, next.do("open", s.options(`"version":2`)), `{"tick":0,"version":2,"entities":{"ann":{"Health":{"now":1}}},"resources":{}}`)
		next.save(`{"ann":{"Health":{"now":1},"Gold":1}}`)

		old.do("commit", frame(`{"ann":{"Health":{"hp":2}}}`))
		old.fails("too_old", "flush")
		old.fails("too_old", "open", s.options())
		spectator.fails("too_old", "next")
		s.holds(1, `{"ann":{"Health":{"now":1},"Gold":1}}`)

		// A world may start at any version, with a schema or without.
		s.ask("PUT", "empty/schema", schema)
		for _, world := range []string{`"world":"empty"`, `"world":"a/b ü"`} {
			next.do("open", s.options(`"version":2`, world))
			next.save(`{"bob":{"Gold":1}}`)
			same(t, next.do("open", s.options(`"version":2`, world)), `{"tick":0,"version":2,"entities":{"bob":{"Gold":1}},"resources":{}}`)
		}
	})
}

func TestMiniplexExample(t *testing.T) {
	t.Parallel()
	args := node(t, "example/game.js")
	s := newServer(t, nil)
	for _, want := range []string{"saved up to tick 59: 2 miners have 60 gold each\n", "saved up to tick 119: 2 miners have 120 gold each\n"} {
		game := exec.CommandContext(t.Context(), args[0], args[1], s.url)
		game.Env = append(game.Environ(), "WORLDSTORE_TOKEN="+token)
		if got, err := game.CombinedOutput(); err != nil || string(got) != want {
			t.Fatalf("%v\n got %s\nwant %s", err, got, want)
		}
	}
}

func TestThePlainPythonExampleHearsOfAnErase(t *testing.T) {
	t.Parallel()
	const twoBatches = `
import contextlib, io, sys
sys.path.insert(0, "../../examples/python")
import game

world = game.World(sys.argv[1], "arena", token=sys.argv[2])
held = game.load(world)
for _ in range(2):
    with contextlib.redirect_stdout(io.StringIO()):
        held = game.play(world, *held)
    print(held[0], flush=True)
    input()
`
	s := newServer(t, nil)
	game := start(t, python(t, "-c", twoBatches, s.url, token)...)
	var head int
	must(t, game.out.Decode(&head))
	s.ask("POST", "arena/erase?entity=miner-2&yes", "")
	_, err := fmt.Fprintln(game.in)
	must(t, err)
	must(t, game.out.Decode(&head))
	if history := s.ask("GET", "arena/export", ""); head != 39 || strings.Contains(string(history), "miner-2") {
		t.Fatalf("the game is at tick %d, and the history has miner-2 %d times", head, strings.Count(string(history), "miner-2"))
	}
}
