package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/jq"
)

const (
	typeJSON  = "application/json"
	typeLines = "application/x-ndjson"

	// An answer is held back until it is this long, so that most failures still
	// get their own status.
	answerBuffer = 32 << 10
)

// whereLimits bound each run of a client's jq program, which is one for each entity or tick.
// Config.Timeout bounds them all together.
var whereLimits = jq.Limits{Steps: 5_000_000, Time: 5 * time.Second, Memory: 256 << 20}

// call is one request and its answer.
type call struct {
	*parameters
	ops     *ops.Session
	grant   grant
	request *http.Request
	world   string
	body    []byte

	w       http.ResponseWriter
	buffer  *bufio.Writer
	started bool   // the status has gone out
	spool   *spool // takes the answer in place of w, if set

	timeout  time.Duration
	watchdog *time.Timer // ends the request's context, unless output keeps putting it off
}

// adapt wraps a route's handler in what all share: the token, the body, the
// parameters, the limits, and turning an error into an answer.
func (s *Server) adapt(route route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		c := &call{request: r, world: r.PathValue("world"), w: w, timeout: s.config.Timeout}
		c.ops = &ops.Session{Store: s.store, Writers: s.writers, Schema: s.config.Schema, Warn: c.warn}
		if err := panics.Catch(func() error { return s.run(route, c) }); err != nil {
			s.fail(c, panics.Log(s.config.Logger, err))
		}
	})
}

func (s *Server) run(route route, c *call) (err error) {
	if err := s.authorize(route, c); err != nil {
		return err
	}
	if route.body != noBody {
		var release func()
		if c.body, release, err = s.bodies.read(c); err != nil {
			return err
		}
		defer release()
	}
	if c.parameters, c.body, err = readParameters(route, c.request.URL.RawQuery, c.body); err != nil {
		return err
	}
	if err := s.authorize(route, c); err != nil {
		return err
	}

	ctx, err := eventstore.WithReason(c.request.Context(), c.grant.who, c.text("reason"))
	if err != nil {
		return err
	}
	if route.body != noBody && !route.long {
		// A write runs to its end whether or not the client waits: abandoning it
		// would cost the recorder, and the client's next try a reload.
		ctx = context.WithoutCancel(ctx)
	}
	if c.has("where") || c.has("when") {
		ctx = jq.WithLimits(ctx, whereLimits)
	}
	ctx = jq.WithShutdown(ctx, s.stopping)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if route.right != public {
		defer s.tokens.watch(ctx, c.request, cancel)()
	}
	c.watchdog = time.AfterFunc(c.timeout, func() {
		cancel(refuse(http.StatusGatewayTimeout, "timeout", "the request took more than %v; see --timeout", c.timeout))
	})
	defer c.watchdog.Stop()
	if route.long {
		c.watchdog.Stop()
	}
	defer func() { c.spool.discard() }()

	if err = route.handle(ctx, c); err == nil {
		err = c.finish()
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// maxWarnings keeps the headers within what proxies take.
const maxWarnings = 8

// warn adds a header to the answer. The message is quoted in ASCII, since it may hold any name.
func (c *call) warn(message string) {
	const header = "Worldstore-Warning"
	if len(c.w.Header()[header]) < maxWarnings {
		c.w.Header().Add(header, fmt.Sprintf("%+.200q", message))
	}
}

func (s *Server) fail(c *call, err error) {
	r := c.grant.explain(err)
	// A body that is too slow ends the request's context too, though its client is still there.
	gone := c.request.Context().Err() != nil && r.status != http.StatusRequestTimeout
	if _, refused := errors.AsType[*refusal](err); r.status >= http.StatusInternalServerError && !gone && (!refused || r.Code == "timeout") {
		s.config.Logger.Error("a request failed", "route", c.request.Pattern, "world", c.world, "error", err)
	}
	switch {
	case c.started:
		// Too late for a status. Breaking the connection keeps a part from passing for the whole.
		panic(http.ErrAbortHandler)
	case gone:
		c.w.WriteHeader(statusClientGone)
	default:
		writeRefusal(c.w, r)
	}
}

// statusClientGone reaches only the metrics, where it keeps abandoned requests out of the errors.
const statusClientGone = 499

func writeRefusal(w http.ResponseWriter, err error) {
	r := explain(err)
	w.Header().Set("Content-Type", typeJSON)
	switch r.status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(r.status)
	_ = report.Write(w, errorBody{r}) // the client has gone
}

// output begins a successful answer.
func (c *call) output(contentType string) *bufio.Writer {
	c.w.Header().Set("Content-Type", contentType)
	c.buffer = bufio.NewWriterSize(c, answerBuffer)
	if !c.request.ProtoAtLeast(1, 1) {
		c.spool = &spool{}
	}
	return c.buffer
}

// finish sends what is left of a successful answer.
func (c *call) finish() error {
	if c.buffer == nil {
		return nil
	}
	if held := c.spool; held != nil {
		defer held.discard()
		c.spool = nil
		c.w.Header().Set("Content-Length", strconv.FormatInt(held.size+int64(c.buffer.Buffered()), 10))
		if err := held.copyTo(c); err != nil {
			return err
		}
	}
	return c.buffer.Flush()
}

// answer sends one object, unless making it failed.
func (c *call) answer(shape any, err error) error {
	if err != nil {
		return err
	}
	return report.Write(c.output(typeJSON), shape)
}

// Write sends bytes to the client. Each piece renews the time limit, so that an
// export can be of any length while a client that stops reading is let go.
func (c *call) Write(p []byte) (written int, err error) {
	for len(p) > written && err == nil {
		if c.watchdog.Stop() {
			c.watchdog.Reset(c.timeout)
		}
		if c.spool != nil {
			return c.spool.Write(p)
		}
		c.started = true
		if err := http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
			return written, err
		}
		var n int
		n, err = c.w.Write(p[written:min(len(p), written+1<<20)])
		written += n
	}
	return written, err
}
