package eventstore

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/dbsqlc"
	"github.com/worldstore/worldstore/internal/postgres/session"
)

// Config holds a [Store]'s settings. The zero value works.
type Config struct {
	// Logger receives warnings, such as a damaged snapshot. Default: none.
	Logger *slog.Logger
	// Poll is how often [Log.Wait] looks for commits that no notification has
	// announced, as on a standby or behind a pooler. Default 250 ms; at least 1 ms.
	Poll time.Duration
	// NoNotify turns LISTEN and NOTIFY off. The store's own writes still wake its
	// waiters at once; other processes find them by polling.
	NoNotify bool
}

// Store is a database of worlds. It is safe for concurrent use.
type Store struct {
	pool     *pgxpool.Pool
	ownsPool bool
	spare    sparePool
	queries  *dbsqlc.Queries // outside any transaction
	logger   *slog.Logger
	poll     time.Duration
	listener listener
	notifier notifier

	finalized       atomic.Bool  // see formatIn
	leftoversSought atomic.Int64 // see leftoversDue
}

// Open connects to a migrated database, with a pool that [Store.Close] closes.
// The URL may hold any of pgxpool's settings, such as pool_max_conns. To give
// the store a [Config], such as a logger, use [New].
func Open(ctx context.Context, url string) (*Store, error) {
	if url == "" { // most likely an unset variable, which pgx would take for the default server
		return nil, errorf(ecs.ErrInvalid, "the database URL is empty")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errorf(ecs.ErrInvalid, "database URL: %w", err)
	}
	if !strings.Contains(url, "default_query_exec_mode") {
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = int32(max(10, runtime.NumCPU()))
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 15 * time.Second
	}
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("open the store: %w", err)
	}
	store, err := New(ctx, pool, Config{})
	if err != nil {
		pool.Close()
		return nil, err
	}
	store.ownsPool = true
	return store, nil
}

// New returns a store on the application's own pool, which it never closes. It
// changes nothing in the database, and fails with [ErrNotMigrated] or
// [ErrTooNew] if this release cannot use it.
func New(ctx context.Context, pool *pgxpool.Pool, config Config) (*Store, error) {
	s := &Store{pool: pool, queries: dbsqlc.New(unnamed{session.Pool{Pool: pool}}), logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler))}
	if s.poll = cmp.Or(config.Poll, defaultPoll); s.poll < time.Millisecond {
		return nil, errorf(ecs.ErrInvalid, "Poll is %v; it must be at least 1ms", s.poll)
	}
	// These start nothing until they are used.
	s.listener = listener{pool: pool, log: s.logger, topics: map[string]*subscription{}, off: config.NoNotify}
	s.notifier = notifier{queries: s.queries, log: s.logger, pending: map[string]struct{}{}, off: config.NoNotify}
	if err := pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return session.CheckEncoding(conn.Conn()) }); err != nil {
		return nil, classify(ctx, err)
	}
	if _, err := s.Format(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Close releases the store's connections. Close its writers first.
func (s *Store) Close() {
	s.notifier.close()
	s.listener.close()
	if s.ownsPool {
		s.pool.Close()
	}
}

// Pool returns the pool, for queries of your own.
func (s *Store) Pool() *pgxpool.Pool { return s.pool }

// Logger returns the store's logger, which is never nil.
func (s *Store) Logger() *slog.Logger { return s.logger }
