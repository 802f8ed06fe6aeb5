package server

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/internal/base/jq"
)

const (
	typeJSON  = "application/json"
	typeLines = "application/x-ndjson"

	// An answer is held back until it is this long, so that most failures still
	// get their own status.
	answerBuffer = 32 << 10
)

// whereLimits bound each run of a client's jq program, which is one for each entity.
// Config.Timeout bounds them all together.
var whereLimits = jq.Limits{Steps: 5_000_000, Time: 5 * time.Second, Memory: 256 << 20}

// call is one request and its answer.
type call struct {
	*parameters
	request *http.Request
	world   string
	body    []byte

	w       http.ResponseWriter
	buffer  *bufio.Writer
	started bool // the status has gone out

	timeout  time.Duration
	watchdog *time.Timer // ends the request's context, unless output keeps putting it off
}

// adapt wraps a route's handler in what all share: the token, the body, the
// parameters, the limits, and turning an error into an answer.
func (s *Server) adapt(route route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		c := &call{request: r, world: r.PathValue("world"), w: w, timeout: s.config.Timeout}
		if err := s.admit(route, c); err != nil {
			writeRefusal(w, err)
			return
		}

		ctx := r.Context()
		if route.body != noBody {
			// A write runs to its end whether or not the client waits: abandoning it
			// would cost the recorder, and the client's next try a reload.
			ctx = context.WithoutCancel(ctx)
		}
		if c.has("where") {
			ctx = jq.WithLimits(ctx, whereLimits)
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		c.watchdog = time.AfterFunc(c.timeout, func() {
			cancel(refuse(http.StatusGatewayTimeout, "timeout", "the request took more than %v; see --timeout", c.timeout))
		})
		defer c.watchdog.Stop()

		err := route.handle(ctx, c)
		if err == nil && c.buffer != nil {
			err = c.buffer.Flush()
		}
		if err != nil {
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			s.fail(c, err)
		}
	})
}

func (s *Server) admit(route route, c *call) (err error) {
	if !route.public {
		if err := s.authorize(c.request); err != nil {
			return err
		}
	}
	if route.body != noBody {
		if c.body, err = s.readBody(c); err != nil {
			return err
		}
	}
	c.parameters, c.body, err = readParameters(route, c.request.URL.RawQuery, c.body)
	return err
}

// readBody takes the whole body before anything is done with it, so that one that
// is too large or cut short writes nothing, and a slow sender holds no world.
func (s *Server) readBody(c *call) ([]byte, error) {
	if c.request.ContentLength > s.config.MaxBody {
		return nil, s.tooLarge()
	}
	body := bytes.NewBuffer(make([]byte, 0, max(0, c.request.ContentLength)+bytes.MinRead))
	_, err := body.ReadFrom(io.LimitReader(c.request.Body, s.config.MaxBody+1))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refuse(http.StatusRequestTimeout, "timeout", "the body took more than %v to arrive", c.timeout)
	case err != nil:
		return nil, invalid("read the body: %v", err)
	case int64(body.Len()) > s.config.MaxBody:
		return nil, s.tooLarge()
	}
	return body.Bytes(), http.NewResponseController(c.w).SetReadDeadline(time.Time{})
}

func (s *Server) tooLarge() error {
	return refuse(http.StatusRequestEntityTooLarge, "too_large", "the body is over %d bytes; send fewer ticks at a time, or see --max-body", s.config.MaxBody)
}

func (s *Server) fail(c *call, err error) {
	r := explain(err)
	gone := c.request.Context().Err() != nil
	if r.status >= http.StatusInternalServerError && !gone {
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
	return c.buffer
}

// answer sends one object.
func (c *call) answer(shape any) error { return report.Write(c.output(typeJSON), shape) }

// Write sends bytes to the client. Each piece renews the time limit, so that an
// export can be of any length while a client that stops reading is let go.
func (c *call) Write(p []byte) (written int, err error) {
	c.started = true
	for len(p) > written && err == nil {
		if c.watchdog.Stop() {
			c.watchdog.Reset(c.timeout)
		}
		if err := http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
			return written, err
		}
		var n int
		n, err = c.w.Write(p[written:min(len(p), written+1<<20)])
		written += n
	}
	return written, err
}
