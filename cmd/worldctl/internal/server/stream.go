package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/projection"
)

const (
	// heartbeat keeps proxies from closing a quiet stream, and finds clients that have vanished.
	heartbeat = 15 * time.Second
	// firstWord is how long the status waits for an error, when no line may be due for a long time.
	firstWord = 100 * time.Millisecond
)

// event is one server-sent event, in parts, or the error that ends the stream.
type event struct {
	parts net.Buffers
	sent  func() // if set, is called once the parts are done with
	err   error
}

func (s *Server) stream(ctx context.Context, c *call) error {
	options := projection.FollowOptions{
		From:         c.position("from", ecs.Head()),
		Options:      projection.Options{Selection: c.selection()},
		SharedFrames: true,
	}
	if c.has("catchup") {
		var err error
		if options.Catchup, err = projection.ParseCatchup(c.text("catchup")); err != nil {
			return err
		}
	}
	version := c.version("version")
	log, err := c.log(ctx)
	if err != nil {
		return err
	}
	world, err := log.World(ctx)
	if err != nil {
		return err
	}
	if options.Version, err = c.readableVersion(world, version); err != nil {
		return err
	}
	options.AsWritten = options.Version == 0
	first, err := log.FirstOfName(ctx)
	if err != nil {
		return err
	}
	if id := c.request.Header.Get("Last-Event-ID"); id != "" {
		if options.Resume, err = resumeFrom(ctx, log, id, first, world.Generation != 0); err != nil {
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
	go func() {
		defer close(events)
		err := panics.Catch(func() error { return s.follow(ctx, c, options, version, first, events) })
		events <- event{err: cmp.Or(context.Cause(ctx), c.explainByVersion(ctx, version, panics.Log(s.config.Logger, err)))}
	}()
	defer func() {
		cancel()
		for unsent := range events {
			if unsent.sent != nil {
				unsent.sent()
			}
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
		next := event{parts: net.Buffers{[]byte(":\n\n")}}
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
			_ = report.Write(c, errorBody{c.grant.explain(next.err)})
			_, _ = io.WriteString(c, "\n")
			return nil
		}
		c.watchdog.Stop() // a world may be quiet for any length of time
		_, err := next.parts.WriteTo(c)
		if next.sent != nil {
			next.sent()
		}
		if err != nil || controller.Flush() != nil || c.request.Method == http.MethodHead {
			return nil // the client has gone, which is how streams end
		}
		quiet.Reset(heartbeat)
	}
}

// follow turns the world's lines into events, until it fails.
func (s *Server) follow(ctx context.Context, c *call, options projection.FollowOptions, version int, first eventstore.WorldID, events chan<- event) error {
	var commit eventstore.CommitID
	options.OnLine = func(id eventstore.CommitID) { commit = id }
	for line, err := range projection.Follow(ctx, s.store, c.world, options) {
		if err := cmp.Or(err, c.checkVersion(version, line.Version)); err != nil {
			return err
		}
		// A later world of a name has other commits at the same ticks, so its ids name it too.
		// So do those after an erase, which gives the same ticks other states.
		id := strconv.FormatInt(int64(line.Tick), 10)
		if commit.World != first || commit.Generation != 0 {
			id = commit.String()
		}
		text, release := s.frames.encode(line)
		sent := make(chan struct{})
		events <- event{parts: net.Buffers{[]byte("id: " + id + "\ndata: "), text, []byte("\n\n")}, sent: func() { close(sent) }}
		<-sent // others share a frame only while this loop holds it
		release()
	}
	return ctx.Err()
}

// resumeFrom reads an event's id. It returns nil if the client must start again from a frame.
func resumeFrom(ctx context.Context, log *eventstore.Log, id string, first eventstore.WorldID, erased bool) (*projection.Resume, error) {
	commit, err := eventstore.ParseCommitID(id)
	if err != nil {
		tickText, timeText, timed := strings.Cut(id, "@")
		tick, err := strconv.ParseInt(tickText, 10, 64)
		micros, timeErr := strconv.ParseInt(timeText, 10, 64)
		switch {
		case err != nil || tick < 0 || timed && timeErr != nil:
			return nil, invalid("Last-Event-ID is %q; send the id of the last event received", id)
		case erased: // this id is from before the erase, so the client may hold what that took
			return nil, nil
		case timed: // as the first release gave them out in a fork
			return &projection.Resume{Tick: ecs.Tick(tick), Time: time.UnixMicro(micros)}, nil
		}
		commit = eventstore.CommitID{World: first, Tick: ecs.Tick(tick)}
	}
	// What a pruned tick calls for depends on catchup, which the follower knows.
	if held, err := log.Holds(ctx, commit); !held && !errors.Is(err, eventstore.ErrPruned) {
		return nil, err
	}
	return &projection.Resume{Tick: commit.Tick}, nil
}
