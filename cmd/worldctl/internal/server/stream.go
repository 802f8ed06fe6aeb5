package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/savefile"
)

const (
	// heartbeat keeps proxies from closing a quiet stream, and finds clients that have vanished.
	heartbeat = 15 * time.Second
	// firstWord is how long the status waits for an error, when no line may be due for a long time.
	firstWord = 100 * time.Millisecond
)

// event is one server-sent event, or the error that ends the stream.
type event struct {
	text []byte
	err  error
}

func (s *Server) stream(ctx context.Context, c *call) error {
	options := projection.FollowOptions{
		From:    c.position("from", ecs.Head()),
		Options: projection.Options{Selection: c.selection(), AsWritten: true},
	}
	if c.has("catchup") {
		var err error
		if options.Catchup, err = projection.ParseCatchup(c.text("catchup")); err != nil {
			return err
		}
	}
	if c.err != nil {
		return c.err
	}
	world, err := s.world(ctx, c.world)
	if err != nil {
		return err
	}
	if id := c.request.Header.Get("Last-Event-ID"); id != "" {
		if options.Resume, err = resumeFrom(id, world); err != nil {
			return err
		}
		options.From = ecs.Head()
	}
	if !s.streams.TryAcquire(1) {
		return refuse(http.StatusServiceUnavailable, "unavailable", "%d streams are open already; see --max-streams", s.config.MaxStreams)
	}
	defer s.streams.Release(1)
	s.metrics.streams.Inc()
	defer s.metrics.streams.Dec()

	ctx, cancel := context.WithCancel(ctx)
	events := make(chan event)
	go s.follow(ctx, world, options, events)
	defer func() {
		cancel()
		for range events {
		}
	}()

	wait := heartbeat
	if world.Empty || options.Resume != nil {
		wait = firstWord
	}
	return s.relay(c, events, wait)
}

// relay sends events on until the client, the follower or the server stops.
func (s *Server) relay(c *call, events <-chan event, wait time.Duration) error {
	c.w.Header().Set("Content-Type", "text/event-stream")
	c.w.Header().Set("X-Accel-Buffering", "no")
	controller := http.NewResponseController(c.w)
	// Shutdown must not wait for a client that has stopped reading.
	defer context.AfterFunc(s.stopping, func() { _ = controller.SetWriteDeadline(time.Now().Add(time.Second)) })()

	quiet := time.NewTimer(wait)
	defer quiet.Stop()
	for {
		next := event{text: []byte(":\n\n")}
		select {
		case next = <-events:
		case <-quiet.C:
		case <-s.stopping.Done():
			return nil
		}
		if next.err != nil && !c.started {
			return next.err
		}
		if next.err != nil {
			// Nothing follows, so a write that fails changes nothing.
			_, _ = io.WriteString(c, "event: error\ndata: ")
			_ = report.Write(c, errorBody{explain(next.err)})
			_, _ = io.WriteString(c, "\n")
			return nil
		}
		c.watchdog.Stop() // a world may be quiet for any length of time
		if _, err := c.Write(next.text); err != nil || controller.Flush() != nil || c.request.Method == http.MethodHead {
			return nil // the client has gone, which is how streams end
		}
		quiet.Reset(heartbeat)
	}
}

// follow turns the world's lines into events. The last one holds an error.
func (s *Server) follow(ctx context.Context, world eventstore.World, options projection.FollowOptions, events chan<- event) {
	defer close(events)
	for line, err := range projection.Follow(ctx, s.store, world.Name, options) {
		if err == nil && line.Frame != nil && !world.Forked { // a frame may mean a rewind
			world, err = s.world(ctx, world.Name)
		}
		if err != nil {
			events <- event{err: err}
			return
		}
		text := fmt.Appendf(nil, "id: %s\ndata: ", eventID(line, world))
		events <- event{text: append(savefile.AppendLine(text, line), "\n\n"...)}
	}
}

// eventID is a line's tick. A rewind puts other commits at the same ticks, and it
// always leaves the world a fork, so in a fork the id also has the commit's time.
func eventID(line ecs.Line, world eventstore.World) string {
	if world.Forked {
		return fmt.Sprintf("%d@%d", line.Tick, line.Time.UnixMicro())
	}
	return strconv.FormatInt(int64(line.Tick), 10)
}

// resumeFrom reads an event's id. It returns nil if the client must start again from a frame.
func resumeFrom(id string, world eventstore.World) (*projection.Resume, error) {
	tickText, timeText, timed := strings.Cut(id, "@")
	tick, err := strconv.ParseInt(tickText, 10, 64)
	resume := &projection.Resume{Tick: ecs.Tick(tick)}
	if err == nil && timed {
		var micros int64
		micros, err = strconv.ParseInt(timeText, 10, 64)
		resume.Time = time.UnixMicro(micros)
	}
	if err != nil || tick < 0 {
		return nil, invalid("Last-Event-ID is %q; send the id of the last event received", id)
	}
	if !timed && world.Forked && resume.Tick > world.ForkTick {
		return nil, nil // given out before the rewind, for a tick that it replaced
	}
	return resume, nil
}
