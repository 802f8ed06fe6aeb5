package server

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

func compressed(t *testing.T, text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	must(t, errors.Join(err, w.Close()))
	return out.String()
}

func TestBodySize(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{MaxBody: int64(len(arena))})
	large := gold(5, 1) + strings.Repeat(" ", len(arena))
	s.refuses("POST arena/ticks", large, "413 too_large: --max-body")
	// A reader of unknown length is sent in chunks.
	s.refusesRequest(s.request("POST arena/ticks", io.MultiReader(strings.NewReader(large))), "413 too_large")
	s.includes("GET arena", "", `"head":4`)

	s.refuses("POST arena/ticks", compressed(t, `{"tick":5,"meta":"`+strings.Repeat("a", 10*len(arena))+`"}`), "413 too_large")
	s.includes("POST arena/ticks", compressed(t, gold(5, 1)), `"head":5`)
}

func TestWhereIsLimited(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{})
	s.refuses("GET arena/state?entity=ann&where="+url.QueryEscape("last(repeat(.))"), "", "400 invalid")
	s.refuses("GET arena/state?where="+url.QueryEscape("env != {}"), "", "400 invalid: environment")
}

func TestTimeIsLimited(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	startOn(t, database, releasing).ok("POST arena/ticks", arena)
	s := startOn(t, database, Config{Timeout: 200 * time.Millisecond})

	tx, err := s.store.Pool().Begin(t.Context())
	must(t, err)
	defer tx.Rollback(t.Context())
	_, err = tx.Exec(t.Context(), "LOCK worldstore.commit")
	must(t, err)
	s.refuses("GET arena/state", "", "504 timeout: --timeout")

	stalled, sender := io.Pipe()
	defer sender.Close()
	s.refusesRequest(s.request("POST arena/ticks", io.MultiReader(strings.NewReader(gold(5, 1)), stalled)), "408 timeout")
}

func TestStreamsAreLimited(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{MaxStreams: 1})
	first := s.listen("arena/stream")
	s.refuses("GET arena/stream", "", "503 unavailable: --max-streams")
	must(t, first.close())
	eventually(t, "the stream is let go", func() bool { return s.metric("streams_open") == 0 })
	s.listen("arena/stream").expect(4, "")
}

func TestAnAnswerThatFailsHalfwayIsCutOff(t *testing.T) {
	t.Parallel()
	s := start(t, Config{})
	s.ok("POST arena/ticks", `{"tick":0,"entities":{"ann":{"Scroll":"`+strings.Repeat("a", 1<<20)+`"}}}`+"\n"+gold(1, 1))
	_, err := s.store.Pool().Exec(t.Context(), "UPDATE worldstore.event SET data = '2' WHERE tick = 1")
	must(t, err)
	s.refuses("GET arena/state", "", "500 corrupt")

	response, err := http.DefaultClient.Do(s.request("GET arena/play", nil))
	must(t, err)
	defer response.Body.Close()
	if _, err := io.ReadAll(response.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("status %d, and reading the body gave %v", response.StatusCode, err)
	}
}

func TestShutdownFinishesWritesEndsStreamsAndReleasesWorlds(t *testing.T) {
	t.Parallel()
	s := startArena(t, holding)
	stream := s.listen("arena/stream")
	stream.expect(4, "")

	// The answer to Expect tells that the handler has the request, whose body is then kept waiting.
	body, sender := io.Pipe()
	answered := make(chan int)
	go func() {
		status, _ := s.send(s.request("POST arena/ticks", body, "Expect", "100-continue"))
		answered <- status
	}()
	_, err := io.WriteString(sender, gold(5, 1))
	must(t, err)
	stopped := make(chan error)
	go func() { stopped <- s.stop() }()

	if event := stream.next(); event != nil {
		t.Errorf("the stream went on with %v", event)
	}
	must(t, sender.Close())
	if status := <-answered; status != http.StatusOK {
		t.Errorf("the write in progress got %d", status)
	}
	must(t, <-stopped)
	if world, err := s.log("arena").World(t.Context()); err != nil || world.Head != 5 || world.Live {
		t.Errorf("after shutdown the world is %+v (%v)", world, err)
	}
}

func TestAnAnswerOverHTTP10StatesItsLengthOrItsFailure(t *testing.T) {
	t.Parallel()
	s := start(t, Config{})
	s.ok("POST arena/ticks", `{"tick":0,"entities":{"ann":{"Scroll":"`+strings.Repeat("a", 1<<20)+`"}}}`+"\n"+gold(1, 1))
	get := func(path string) (status int, length int64, body string) {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		must(t, err)
		defer conn.Close()
		_, err = fmt.Fprintf(conn, "GET /v1/worlds/%s HTTP/1.0\r\nHost: localhost\r\n\r\n", path)
		must(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		content, err := io.ReadAll(response.Body)
		must(t, err)
		return response.StatusCode, response.ContentLength, string(content)
	}
	for _, path := range []string{"arena/play", "arena/export", "arena/state?only=Gold"} {
		if status, length, body := get(path); status != http.StatusOK || length != int64(len(body)) || body != s.ok("GET "+path, "")+"\n" {
			t.Errorf("%s: status %d, with %d bytes stated and %d sent", path, status, length, len(body))
		}
	}
	_, err := s.store.Pool().Exec(t.Context(), "UPDATE worldstore.event SET data = '2' WHERE tick = 1")
	must(t, err)
	if status, _, body := get("arena/play"); status != http.StatusInternalServerError || !strings.HasPrefix(body, `{"error":{"code":"corrupt"`) {
		t.Errorf("an answer that failed halfway: %d %.80s", status, body)
	}
}

func TestLargeBodiesShareOneBound(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{Timeout: 3 * time.Second})
	bodies, large := s.server.bodies, gold(9, 1)+strings.Repeat(" ", 4*smallBody)

	// Bodies that are only announced take no room.
	for range 4 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		must(t, err)
		defer conn.Close()
		_, err = fmt.Fprintf(conn, "POST /v1/worlds/arena/ticks HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", DefaultMaxBody)
		must(t, err)
		_, err = bufio.NewReader(conn).ReadString('\n') // the handler has begun to read
		must(t, err)
	}
	if !bodies.arrived.TryAcquire(2*DefaultMaxBody) || !bodies.working.TryAcquire(DefaultMaxBody) {
		t.Fatal("room was taken before any byte came")
	}

	s.refuses("POST arena/ticks", large, "503 unavailable: large bodies")
	s.refuses("POST arena/ticks", compressed(t, large), "503 unavailable: large bodies")
	s.includes("POST arena/ticks", gold(5, 1), `"head":5`)
	bodies.arrived.Release(2 * DefaultMaxBody)
	bodies.working.Release(DefaultMaxBody)
	s.includes("POST arena/ticks", large, `"head":9`)
	eventually(t, "all the room is given back", func() bool { return bodies.arrived.TryAcquire(2 * DefaultMaxBody) })
	eventually(t, "all the work is done", func() bool { return bodies.working.TryAcquire(DefaultMaxBody) })
}
