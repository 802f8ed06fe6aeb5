package eventstore

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

const (
	// stallAfter is how long a wait lasts before it counts as a stall, and is looked into.
	stallAfter = 2 * time.Second
	// unexplainedAfter is the same for a transaction that waits for nothing that we can see, and may just be large.
	unexplainedAfter = 15 * time.Second
	// spareConnections bounds the spare pool. A few, so that one world's locked row does not hold up the others' leases.
	spareConnections = 4
)

// ifSlow calls look on another goroutine if stop has not been called within
// [stallAfter]. Stop ends look's context, and waits for it.
func ifSlow(ctx context.Context, logger *slog.Logger, look func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	timer := time.AfterFunc(stallAfter, func() {
		defer close(done)
		logPanic(logger, func() { look(ctx) })
	})
	return func() {
		if cancel(); !timer.Stop() {
			<-done
		}
	}
}

// inBackground runs work on a goroutine. Stop ends its context, and waits for it.
func inBackground(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// logPanic runs background work whose failure loses nothing, so that a panic need only be logged.
func logPanic(logger *slog.Logger, work func()) {
	_ = panics.Log(logger, panics.Catch(func() error { work(); return nil }))
}

// watchDatabase looks into a transaction that is slow, until stop is called. It
// reports what it finds, and ends any session that holds a lock while paused inside
// one of our COPY statements. PostgreSQL never would: no idle or statement timeout
// applies while it waits for COPY's data. That session only loses its transaction.
func (s *Store) watchDatabase(ctx context.Context, logger *slog.Logger, report func(reason string)) (stop func()) {
	return ifSlow(ctx, logger, func(ctx context.Context) {
		defer s.spare.hold()()
		var before []dbsqlc.ObstaclesRow
		for waited := stallAfter; ctx.Err() == nil; waited += time.Second {
			_ = s.urgently(ctx, 200*time.Millisecond, func(q *dbsqlc.Queries) (err error) { // the next look may work
				now, err := q.Obstacles(ctx)
				for _, o := range now {
					if o.Standby {
						report("the commit waits for a synchronous standby")
						continue
					}
					report(fmt.Sprintf("a lock is held by PostgreSQL process %d (%s)", o.Pid, o.Activity))
					if o.CopyProgress != "" && slices.Contains(before, o) {
						err = q.EndSession(ctx, o.Pid)
						logger.WarnContext(ctx, "ending a session that is paused in COPY and holds a lock", "pid", o.Pid, "refusal", err)
					}
				}
				before = now
				return err
			})
			if waited >= unexplainedAfter {
				report("the database has not answered")
			}
			_ = retry.Sleep(ctx, time.Second)
		}
	})
}

// sparePool has the settings of the store's pool. It is made when first needed,
// and closed when no writer or watcher holds it any more.
type sparePool struct {
	mu      sync.Mutex
	pool    *pgxpool.Pool
	holders int
}

func (p *sparePool) hold() (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holders++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.holders--; p.holders == 0 && p.pool != nil {
			p.pool.Close()
			p.pool = nil
		}
	}
}

func (p *sparePool) get(like *pgxpool.Pool) (_ *pgxpool.Pool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pool == nil {
		config := like.Config()
		config.MinConns, config.MinIdleConns, config.MaxConns, config.MaxConnIdleTime = 0, 0, spareConnections, time.Minute
		p.pool, err = pgxpool.NewWithConfig(context.Background(), config)
	}
	return p.pool, err
}

// urgently runs short statements that cannot wait for the application to give
// a connection back. If the pool has none within the patience, they use the spare
// pool, which the caller must hold.
func (s *Store) urgently(ctx context.Context, patience time.Duration, work func(*dbsqlc.Queries) error) error {
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := s.pool.Acquire(brief)
	if err == nil {
		defer conn.Release()
		return work(dbsqlc.New(unnamed{conn}))
	} else if ctx.Err() != nil || brief.Err() == nil {
		return err
	}
	spare, err := s.spare.get(s.pool)
	if err != nil {
		return err
	}
	return work(dbsqlc.New(unnamed{spare}))
}
