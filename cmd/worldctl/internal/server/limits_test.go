package server

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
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
