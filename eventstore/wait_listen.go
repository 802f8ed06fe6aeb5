package eventstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/base/retry"
)

const (
	// listenRetry is the pause before a lost listening connection is made again.
	listenRetry = time.Second
	// listenPeriod is how often the listener checks that it is still wanted and its connection
	// alive, and how often it asks again of a server that cannot listen, which may be promoted.
	listenPeriod = 20 * time.Second
	// listenTimeout bounds connecting, and that check.
	listenTimeout = 10 * time.Second
)

var errCannotListen = errors.New("the server is a standby or behind a pooler")

// listener wakes the waiters of a store when their world may have changed. While anyone waits it
// keeps one LISTEN connection, outside the pool so that even a pool of one stays usable. It is only
// ever a hint: waiters poll as well.
type listener struct {
	pool *pgxpool.Pool // supplies the connection settings
	log  *slog.Logger

	mu     sync.Mutex
	topics map[string]*subscription
	used   bool               // someone has waited since the last check
	stop   context.CancelFunc // set while the connection is kept
	off    bool               // no connection is to be made, so only this store's own writes wake waiters
	done   sync.WaitGroup
}

// subscription is shared by the waiters of one topic, whom closing its channel wakes.
type subscription struct {
	changed chan struct{}
	waiters int
}

// subscribe returns a channel that is closed at the topic's next change, and a function to call when done with it.
func (l *listener) subscribe(topic string) (changed <-chan struct{}, release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.used = true
	if l.stop == nil && !l.off {
		ctx, stop := context.WithCancel(context.Background())
		l.stop = stop
		l.done.Go(func() {
			defer stop()
			l.run(ctx)
		})
	}
	s := l.topics[topic]
	if s == nil {
		s = &subscription{changed: make(chan struct{})}
		l.topics[topic] = s
	}
	s.waiters++
	return s.changed, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if s.waiters--; s.waiters == 0 && l.topics[topic] == s {
			delete(l.topics, topic)
		}
	}
}

func (l *listener) wake(topic string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.topics[topic]; s != nil {
		close(s.changed)
		delete(l.topics, topic)
	}
}

func (l *listener) wakeAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.topics {
		close(s.changed)
	}
	clear(l.topics)
}

// wanted reports whether anyone has waited lately. If not, the next waiter starts a new run.
func (l *listener) wanted() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	wanted := l.used || len(l.topics) > 0
	l.used = false
	if !wanted {
		l.stop = nil
	}
	return wanted
}

func (l *listener) run(ctx context.Context) {
	for {
		err := panics.Log(l.log, panics.Catch(func() error { return l.listen(ctx) }))
		if err == nil || ctx.Err() != nil {
			return
		}
		l.log.Debug("not listening for notifications; followers poll", "error", err)
		pause := listenRetry
		if errors.Is(err, errCannotListen) {
			pause = listenPeriod
		}
		if retry.Sleep(ctx, pause) != nil || !l.wanted() {
			return
		}
	}
}

// listen serves one connection. It returns nil when it is no longer wanted.
func (l *listener) listen(ctx context.Context) error {
	conn, err := l.connect(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	l.wakeAll() // whatever changed before LISTEN took effect was missed

	for {
		period, cancel := context.WithTimeout(ctx, listenPeriod)
		for err == nil {
			err = conn.WaitForNotification(period)
		}
		over := period.Err() != nil
		cancel()
		if !over || ctx.Err() != nil {
			return err
		}
		if !l.wanted() {
			return nil
		}
		check, cancel := context.WithTimeout(ctx, listenTimeout)
		err = conn.Ping(check)
		cancel()
		if err != nil {
			return err
		}
	}
}

// connect makes a listening connection. Its statements are outside sqlc because they concern the
// session and no table.
func (l *listener) connect(ctx context.Context) (*pgconn.PgConn, error) {
	ctx, cancel := context.WithTimeout(ctx, listenTimeout)
	defer cancel()
	config := l.pool.Config() // a copy
	if config.BeforeConnect != nil {
		if err := config.BeforeConnect(ctx, config.ConnConfig); err != nil {
			return nil, err
		}
	}
	config.ConnConfig.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { l.wake(n.Payload) }
	conn, err := pgconn.ConnectConfig(ctx, &config.ConnConfig.Config)
	if err != nil {
		return nil, err
	}

	// A pooler makes up the process id that it gives its clients. It would accept LISTEN, and then
	// hand our notifications to whichever client had that server connection next.
	probe := fmt.Sprintf("SELECT WHERE pg_catalog.pg_backend_pid() = %d AND NOT pg_catalog.pg_is_in_recovery()", conn.PID())
	results, err := conn.Exec(ctx, probe).ReadAll()
	if err == nil && results[0].CommandTag.RowsAffected() == 0 {
		err = errCannotListen
	}
	if err == nil {
		err = conn.Exec(ctx, "LISTEN "+pgx.Identifier{notifyChannel}.Sanitize()).Close()
	}
	if err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}

func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed whatever the server says
}

// close ends the connection and waits for that.
func (l *listener) close() {
	l.mu.Lock()
	l.off = true
	if l.stop != nil {
		l.stop()
	}
	l.mu.Unlock()
	l.done.Wait()
}
