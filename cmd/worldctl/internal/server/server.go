// Package server is the HTTP API of worldctl serve. It translates requests into
// calls of the library and holds no rules of its own about worlds: what it adds is
// access control, limits, and the recorders that it keeps between requests.
//
// openapi.yaml describes the routes, and the tests hold it to [Server.routes].
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/upcast"
)

// The defaults of [Config].
const (
	DefaultAddress      = "127.0.0.1:7411"
	DefaultMaxBody      = 64 << 20
	DefaultMaxWorlds    = 64
	DefaultMaxStreams   = 1024
	DefaultMetricWorlds = 100
	DefaultTimeout      = time.Minute
	DefaultHold         = time.Second
)

// Config holds a server's settings. The zero value serves loopback with no token.
type Config struct {
	// Address is the host and port to listen on. Any but a loopback address needs a token.
	Address string
	// Token allows everything, and ReadToken only GET. With neither, no token is
	// asked for until the database has held one.
	Token, ReadToken string
	// StoredTokens says that the database is known to have held a token.
	StoredTokens bool
	// Anonymous lets requests with no token do everything, whatever the database has held.
	Anonymous bool
	// Hosts are names besides loopback's own that a loopback server answers to,
	// such as that of a reverse proxy in front of it.
	Hosts []string

	// MaxBody is the largest request body, in bytes.
	MaxBody int64
	// MaxWorlds is how many worlds stay in memory between writes.
	MaxWorlds int
	// MaxStreams is how many live streams may be open at once.
	MaxStreams int
	// MetricWorlds is how many worlds have series of their own in one scrape.
	MetricWorlds int
	// Timeout is how long a request may go without producing any of its answer.
	Timeout time.Duration
	// Hold is how long after a write the server remains that world's live writer.
	Hold time.Duration

	// Schema, if set, is a game's own, and takes the place of the stored one in an upgrade.
	Schema *upcast.Schema
	// Logger hears of requests that failed through no fault of the client. Default: none.
	Logger *slog.Logger
}

func (c Config) hasTokens() bool { return c.Token != "" || c.ReadToken != "" || c.StoredTokens }

func (c Config) withDefaults() (Config, error) {
	if c.MaxBody < 0 || c.MaxWorlds < 0 || c.MaxStreams < 0 || c.MetricWorlds < 0 || c.Timeout < 0 || c.Hold < 0 {
		return c, errors.New("a limit cannot be negative")
	}
	if err := checkTokens(c.Token, c.ReadToken); err != nil {
		return c, err
	}
	if c.Anonymous && c.hasTokens() {
		return c, errors.New("--anonymous cannot be used with a token")
	}
	c.MetricWorlds = cmp.Or(c.MetricWorlds, DefaultMetricWorlds)
	c.Address = cmp.Or(c.Address, DefaultAddress)
	c.MaxBody = cmp.Or(c.MaxBody, DefaultMaxBody)
	c.MaxWorlds = cmp.Or(c.MaxWorlds, DefaultMaxWorlds)
	c.MaxStreams = cmp.Or(c.MaxStreams, DefaultMaxStreams)
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.Hold = cmp.Or(c.Hold, DefaultHold)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c, nil
}

// Server answers the API and serves the viewer.
type Server struct {
	config   Config
	listener net.Listener
	loopback bool

	store   *eventstore.Store
	writers *writers
	tokens  *tokens
	metrics *metrics
	sizes   sizes
	streams *semaphore.Weighted
	bodies  *bodies
	frames  sharedFrames
	// stopping ends when shutdown begins, which ends the streams.
	stopping context.Context
}

// Listen checks the settings and takes the address. It does so before any
// database is needed, so that a mistake is reported at once. The caller must go on
// to [Server.Serve] or [Server.Close].
func Listen(config Config) (*Server, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	address, err := net.ResolveTCPAddr("tcp", config.Address)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w; write a host and port, as in %s", config.Address, err, DefaultAddress)
	}
	s := &Server{config: config, loopback: address.IP.IsLoopback()}
	if !s.loopback && !config.hasTokens() {
		return nil, fmt.Errorf("%s is not a loopback address, so %w", config.Address, ErrNeedsToken)
	}
	if s.listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, err
	}
	return s, nil
}

// URL is where the server listens, with no slash at the end.
func (s *Server) URL() string { return "http://" + s.listener.Addr().String() }

// Close gives up the address of a server that will not serve.
func (s *Server) Close() error { return s.listener.Close() }

// Serve answers requests until ctx ends. It then ends the streams, lets other
// requests finish for up to Config.Timeout, and releases every world.
func (s *Server) Serve(ctx context.Context, store *eventstore.Store) (err error) {
	if s.tokens, err = newTokens(ctx, store, s.config); err != nil {
		if ctx.Err() != nil { // stopped before it began, which is no failure
			err = nil
		}
		return errors.Join(err, s.Close())
	}
	s.store, s.stopping = store, ctx
	s.sizes.known, s.sizes.running = map[eventstore.WorldID]size{}, map[eventstore.WorldID]bool{}
	s.metrics = newMetrics(store.Pool())
	s.writers = &writers{store: store, config: s.config, metrics: s.metrics, worlds: map[string]*writer{}}
	s.streams = semaphore.NewWeighted(int64(s.config.MaxStreams))
	s.frames.frames = map[*ecs.State]*sharedFrame{}
	s.bodies = newBodies(s.config.MaxBody)
	defer s.writers.close()
	defer s.writers.startReceiving(ctx)()

	server := &http.Server{
		Handler:           s.handler(),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelError),
	}
	failed := make(chan error, 1)
	go func() {
		failed <- panics.Log(s.config.Logger, panics.Catch(func() error { return server.Serve(s.listener) }))
	}()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.config.Timeout)
	defer cancel()
	if server.Shutdown(grace) != nil {
		s.config.Logger.Warn("requests were still running at shutdown, and were cut off")
		return server.Close()
	}
	return nil
}
