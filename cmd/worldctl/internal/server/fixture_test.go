package server

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// arena is a small history: ann walks, mal takes her gold, and it rains.
const arena = `{"tick":0,"time":"2026-01-05T10:00:00Z","entities":{"ann":{"Position":{"x":0,"y":0},"Gold":10},"bag":{"ChildOf":"ann"}},"resources":{"Weather":"sun"}}
{"tick":1,"time":"2026-01-05T10:00:01Z","inputs":{"ann":"east"},"events":[{"entity":"ann","component":"Position","data":{"x":1,"y":0},"actor":"ann"}]}
{"tick":4,"time":"2026-01-05T10:00:04Z","events":[{"entity":"ann","component":"Gold","data":0,"actor":"mal"},{"component":"Weather","data":"rain"}]}
`

// goldToPurse is a schema whose version 2 renames one component.
const goldToPurse = `{"versions":[{"version":2,"steps":[{"rename_component":{"from":"Gold","to":"Purse"}}]}]}`

// gold is a delta that sets ann's gold.
func gold(tick, amount int) string {
	return fmt.Sprintf(`{"tick":%d,"events":[{"entity":"ann","component":"Gold","data":%d}]}`+"\n", tick, amount)
}

// site is a running server and a client for it. Every answer that passes through
// it is checked against openapi.yaml.
type site struct {
	t      *testing.T
	url    string
	store  *eventstore.Store
	server *Server
	// stop shuts the server down and returns what Serve did.
	stop func() error
}

func start(t *testing.T, config Config) *site { return startOn(t, pgtest.New(t), config) }

func startOn(t *testing.T, database string, config Config) *site {
	t.Helper()
	store, err := eventstore.Open(t.Context(), database)
	must(t, err)
	t.Cleanup(store.Close)
	config.Address = "127.0.0.1:0"
	server, err := Listen(config)
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, store) }()
	s := &site{t: t, url: server.URL(), store: store, server: server, stop: sync.OnceValue(func() error {
		cancel()
		return <-served
	})}
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		must(t, s.stop())
	})
	return s
}

// startArena serves one world, arena.
func startArena(t *testing.T, config Config) *site {
	t.Helper()
	s := start(t, config)
	s.ok("POST arena/ticks", arena)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// request makes one from a line such as "GET arena/state", where a relative path
// is under /v1/worlds/, and from pairs of header names and values.
func (s *site) request(line string, body io.Reader, headers ...string) *http.Request {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/v1/worlds/" + path
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	r, err := http.NewRequestWithContext(ctx, method, s.url+path, body)
	must(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	return r
}

func (s *site) send(r *http.Request) (status int, body string) {
	s.t.Helper()
	response, err := http.DefaultClient.Do(r)
	must(s.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	must(s.t, err)
	checkAgainstOpenAPI(s.t, r, response, content)
	return response.StatusCode, strings.TrimSuffix(string(content), "\n")
}

// ok returns the body of a request that must succeed.
func (s *site) ok(line, body string, headers ...string) string {
	s.t.Helper()
	status, answer := s.send(s.request(line, strings.NewReader(body), headers...))
	if status != http.StatusOK {
		s.t.Fatalf("%s: %d %s", line, status, answer)
	}
	return answer
}

// expect checks that a request succeeds with exactly these lines.
func (s *site) expect(line, body string, want ...string) {
	s.t.Helper()
	if got := s.ok(line, body); got != strings.Join(want, "\n") {
		s.t.Errorf("%s:\n got %s\nwant %s", line, got, strings.Join(want, "\n"))
	}
}

// includes checks that a request succeeds with each of these somewhere in its answer.
func (s *site) includes(line, body string, parts ...string) {
	s.t.Helper()
	got := s.ok(line, body)
	for _, part := range parts {
		if !strings.Contains(got, part) {
			s.t.Errorf("%s: %s lacks %s", line, got, part)
		}
	}
}

// refuses checks a failure, given as in "409 conflict: some words of the message".
func (s *site) refuses(line, body, want string, headers ...string) {
	s.t.Helper()
	s.refusesRequest(s.request(line, strings.NewReader(body), headers...), want)
}

func (s *site) refusesRequest(r *http.Request, want string) {
	s.t.Helper()
	status, answer := s.send(r)
	got := errorBody{Error: &refusal{}}
	_ = json.Unmarshal([]byte(answer), &got) // a success has no error, and fails below
	kind, words, _ := strings.Cut(want, ": ")
	if fmt.Sprint(status, " ", got.Error.Code) != kind || !strings.Contains(got.Error.Message, words) {
		s.t.Errorf("%s %s:\n got %d %s\nwant %s", r.Method, r.URL.RequestURI(), status, answer, want)
	}
}

func (s *site) metric(name string) int {
	s.t.Helper()
	found := regexp.MustCompile(`(?m)^worldstore_` + regexp.QuoteMeta(name) + ` (\d+)$`).FindStringSubmatch(s.ok("GET /metrics", ""))
	if found == nil {
		s.t.Fatalf("there is no metric %s", name)
	}
	n, err := strconv.Atoi(found[1])
	must(s.t, err)
	return n
}

func (s *site) log(world string) *eventstore.Log {
	s.t.Helper()
	log, err := s.store.Log(s.t.Context(), world)
	must(s.t, err)
	return log
}

func (s *site) hasLiveWriter(world string) bool {
	s.t.Helper()
	w, err := s.log(world).World(s.t.Context())
	must(s.t, err)
	return w.Live
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// listener reads server-sent events.
type listener struct {
	t     *testing.T
	lines *bufio.Reader
	close func() error
}

func (s *site) listen(path string, headers ...string) *listener {
	s.t.Helper()
	response, err := http.DefaultClient.Do(s.request("GET "+path, nil, headers...))
	must(s.t, err)
	s.t.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "text/event-stream" {
		body, _ := io.ReadAll(response.Body)
		s.t.Fatalf("%s: %s %s", path, response.Status, body)
	}
	return &listener{t: s.t, lines: bufio.NewReader(response.Body), close: response.Body.Close}
}

// next returns the fields of the next event, or nil at the end of the stream.
func (l *listener) next() map[string]string {
	l.t.Helper()
	fields := map[string]string{}
	for {
		line, err := l.lines.ReadString('\n')
		if err == io.EOF {
			return nil
		}
		must(l.t, err)
		if name, value, ok := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); ok {
			fields[name] = value
		} else if len(fields) > 0 {
			return fields
		}
	}
}

// expect checks that the next event is for a tick and holds some text. It returns the event's id.
func (l *listener) expect(tick int, part string) string {
	l.t.Helper()
	event := l.next()
	if !strings.HasPrefix(event["data"], fmt.Sprintf(`{"tick":%d,`, tick)) || !strings.Contains(event["data"], part) {
		l.t.Fatalf("got the event %v, want tick %d with %s", event, tick, part)
	}
	return event["id"]
}
