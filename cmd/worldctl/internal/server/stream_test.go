package server

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func TestStreamGivesAFrameAndThenEveryCommit(t *testing.T) {
	t.Parallel()
	s := startArena(t, holding)
	all, purse := s.listen("arena/stream"), s.listen("arena/stream?from=1&entity=ann&only=Gold")
	all.expect(4, `"resources":{"Weather":"rain"}`)
	purse.expect(1, `"entities":{"ann":{"Gold":10}}`)
	purse.expect(4, `"events":[{"entity":"ann","component":"Gold","data":0,"actor":"mal"}]`)

	s.ok("POST arena/ticks", gold(5, 1)+`{"tick":8}`)
	for _, l := range []*listener{all, purse} {
		l.expect(5, `"data":1`)
		if id := l.expect(8, ""); id != "8" {
			t.Errorf("the id is %q, want the tick", id)
		}
		must(t, l.close())
	}
	eventually(t, "the streams are let go", func() bool { return s.metric("streams_open") == 0 })
}

func TestStreamWaitsForTheFirstTickOfAWorldMadeByItsSchema(t *testing.T) {
	t.Parallel()
	s := start(t, Config{})
	s.ok("PUT arena/schema", goldToPurse)
	s.expect("GET /v1/worlds", "", `{"name":"arena","first":null,"head":null,"version":1,"parent":null,"fork_tick":null,"id":"1.1"}`)
	s.refuses("GET arena/state", "", "422 out_of_range")
	l := s.listen("arena/stream")
	s.ok("POST arena/ticks?after=-1&data-version=2", `{"tick":3,"entities":{"ann":{"Purse":1}}}`)
	l.expect(3, `"entities":{"ann":{"Purse":1}}`)
}

func TestStreamResumes(t *testing.T) {
	t.Parallel()
	s := startArena(t, holding)
	// A browser reconnects to the same address, so the header must win over from.
	ticks := s.listen("arena/stream?from=first", "Last-Event-ID", "1")
	ticks.expect(4, `"events"`)
	delta := s.listen("arena/stream?catchup=delta", "Last-Event-ID", "0")
	delta.expect(4, `"component":"Position"`)
	frame := s.listen("arena/stream?catchup=frame", "Last-Event-ID", "0")
	frame.expect(4, `"entities"`)
	current := s.listen("arena/stream", "Last-Event-ID", "4")

	s.ok("POST arena/ticks", gold(5, 1))
	for _, l := range []*listener{ticks, delta, frame, current} {
		l.expect(5, `"events"`)
	}
	s.refuses("GET arena/stream", "", "400 invalid: Last-Event-ID", "Last-Event-ID", "yesterday")
}

func TestStreamStartsAgainFromAFrameAfterARewind(t *testing.T) {
	t.Parallel()
	s := startArena(t, holding)
	connected := s.listen("arena/stream")
	id := connected.expect(4, `"entities"`)
	// Twice, since an id has another form once the world has been rewound.
	for i, keepAs := range []string{"old", "older"} {
		_, err := s.log("arena").Rewind(t.Context(), ecs.AtTick(1), eventstore.RewindOptions{KeepAs: keepAs, Takeover: true})
		must(t, err)
		connected.expect(1, `"entities"`)
		s.ok("POST arena/ticks", gold(4, 70+i)+gold(5, 80+i))
		s.listen("arena/stream", "Last-Event-ID", id).expect(5, `"entities"`)

		id = connected.expect(4, `"events"`)
		connected.expect(5, `"events"`)
		s.listen("arena/stream", "Last-Event-ID", id).expect(5, `"events"`)
	}
}

func TestAClientThatWasAwayDuringAnEraseGetsAFrame(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{})
	id := "4"
	for i, entity := range []string{"bag", "ann"} { // first from a bare tick
		s.ok("POST arena/erase?yes&entity="+entity, "")
		s.ok("POST arena/ticks", gold(5+2*i, 1))
		id = s.listen("arena/stream", "Last-Event-ID", id).expect(5+2*i, `"entities"`)
		s.ok("POST arena/ticks", gold(6+2*i, 2))
		s.listen("arena/stream", "Last-Event-ID", id).expect(6+2*i, `"events"`)
	}
}

func TestStreamEndsWithAnErrorEvent(t *testing.T) {
	t.Parallel()
	s := startArena(t, holding)
	l := s.listen("arena/stream")
	l.expect(4, `"entities"`)
	must(t, s.log("arena").Drop(t.Context(), eventstore.DropOptions{Takeover: true}))
	if event := l.next(); event["event"] != "error" || !strings.Contains(event["data"], `"code":"not_found"`) {
		t.Errorf("after a drop came %v", event)
	}
	if event := l.next(); event != nil {
		t.Errorf("after the error came %v", event)
	}
}

func TestAnIDOfAnEarlierWorldOfTheNameGetsAFrame(t *testing.T) {
	t.Parallel()
	s := startArena(t, holding)
	id := "1"
	for range 2 { // first from a bare tick, and then from an id that names its world
		s.ok("DELETE arena?yes", "")
		s.ok("POST arena/ticks", arena)
		s.listen("arena/stream", "Last-Event-ID", id).expect(4, `"entities"`)
		id = s.listen("arena/stream?from=1").expect(1, `"entities"`)
		s.listen("arena/stream", "Last-Event-ID", id).expect(4, `"events"`)
	}
	s.ok("POST arena/fork?name=other", "")
	at := time.Date(2026, 1, 5, 10, 0, 1, 0, time.UTC)
	s.listen("other/stream", "Last-Event-ID", fmt.Sprint("1@", at.UnixMicro())).expect(4, `"events"`)
}

// held is a client that takes nothing until it is let go.
type held struct {
	*httptest.ResponseRecorder
	letGo <-chan struct{}
}

func (h held) SetWriteDeadline(time.Time) error { return nil }

func (h held) Write([]byte) (int, error) {
	<-h.letGo
	return 0, io.ErrClosedPipe
}

func TestStreamsShareOneEncodedFrame(t *testing.T) {
	t.Parallel()
	const streams = 5
	s := startArena(t, Config{})
	var clients sync.WaitGroup
	defer clients.Wait()
	letGo := make(chan struct{})
	defer close(letGo)
	for range streams {
		request := httptest.NewRequest(http.MethodGet, s.url+"/v1/worlds/arena/stream", nil)
		clients.Go(func() { s.server.handler().ServeHTTP(held{httptest.NewRecorder(), letGo}, request) })
	}
	var frames, senders int
	eventually(t, "every stream is sending", func() bool {
		s.server.frames.mu.Lock()
		defer s.server.frames.mu.Unlock()
		frames, senders = len(s.server.frames.frames), 0
		for _, frame := range s.server.frames.frames {
			senders += frame.senders
		}
		return senders == streams
	})
	if frames != 1 {
		t.Errorf("%d streams hold %d frames", streams, frames)
	}
}
