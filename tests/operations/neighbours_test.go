package operations

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

// logBook keeps what a logger wrote.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func (b *logBook) await(t *testing.T, words string) {
	t.Helper()
	waitUntil(t, "the log says "+words, func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return strings.Contains(b.text.String(), words)
	})
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// hold runs a statement in another session's transaction, and leaves that open.
func hold(t *testing.T, url, statement string) pgx.Tx {
	conn := must(pgx.Connect(t.Context(), url))
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	tx := must(conn.Begin(t.Context()))
	must(tx.Exec(t.Context(), "SET LOCAL lock_timeout = 0; "+statement))
	return tx
}

// setDefaults changes the settings of a database's future sessions.
func setDefaults(t *testing.T, url string, settings ...string) {
	pool := newPool(t, url)
	for _, setting := range settings {
		must(pool.Exec(t.Context(), "ALTER DATABASE "+ask[string](t, pool, "SELECT current_database()")+" SET "+setting))
	}
}

// writeBehind starts writing one tick, and returns a function that waits until it is durable.
func writeBehind(t *testing.T, rec *recorder.Recorder, tick ecs.Tick) (wait func()) {
	done, ctx := make(chan error, 1), patiently(t)
	go func() { done <- game(1).write(ctx, rec, tick, tick) }()
	return func() { check(<-done) }
}

func TestSnapshotsThatCannotBeTakenDoNotStopAppends(t *testing.T) {
	t.Parallel()
	for lock, reason := range map[string]string{
		"SELECT FROM worldstore.family WHERE family = 1 FOR UPDATE": "snapshots are put off",
		"LOCK TABLE worldstore.snapshot":                            "snapshots have fallen behind", // even loading the state waits
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			ctx, url, book := patiently(t), pgtest.New(t), new(logBook)
			store := connect(t, url)
			log := game(1).record(t, store, "arena", recorder.Config{}, 0, 0)
			w := must(store.OpenWriter(ctx, "arena", eventstore.WriterConfig{Logger: book.logger()}))
			large := func(tick ecs.Tick) ecs.Value {
				return ecs.Value(fmt.Sprintf(`"%d%s"`, tick, strings.Repeat("x", 1<<20)))
			}
			write := func(tick ecs.Tick) {
				commit := ecs.Commit{Tick: tick, Events: []ecs.Event{{Entity: "map", Component: fmt.Sprint("Part", tick%3), Data: large(tick)}}}
				check(w.Append(ctx, []eventstore.Entry{{Commit: commit}}))
			}

			neighbour, head := hold(t, url, lock), ecs.Tick(0)
			for ; head < 36; head++ { // more than the backlog holds
				write(head + 1)
			}
			book.await(t, reason)
			check(neighbour.Commit(ctx))

			// Snapshots resume, and miss nothing of what was skipped.
			waitUntil(t, "a snapshot is taken", func() bool {
				head++
				write(head)
				time.Sleep(time.Second)
				return ask[bool](t, store.Pool(), "SELECT count(*) > 0 FROM worldstore.snapshot WHERE tick > 36")
			})
			check(w.Close(ctx))
			equal(t, "problems", fmt.Sprint(must(log.Verify(ctx, eventstore.VerifyOptions{})).Problems), "[]")
		})
	}
}

func TestAStallIsLoggedWithItsReasonAndCounted(t *testing.T) {
	t.Parallel()
	url, book := pgtest.New(t), new(logBook)
	rec := openRecorder(t, connect(t, url), "arena", recorder.Config{Logger: book.logger()})
	neighbour := hold(t, url, "LOCK TABLE worldstore.event IN SHARE MODE")
	wait := writeBehind(t, rec, 0)
	reason := fmt.Sprint("a lock is held by PostgreSQL process ", neighbour.Conn().PgConn().PID())
	book.await(t, reason)
	waitUntil(t, "the stats give the reason", func() bool { return strings.HasPrefix(rec.Stats().StallReason, reason) })
	check(neighbour.Commit(t.Context())) // a session that is not ours is left alone
	wait()
	equal(t, "stalls", rec.Stats().SlowWrites, 1)
	equal(t, "the reason afterwards", rec.Stats().StallReason, "")
}

func TestTakeoverFromAWriterPausedInCopy(t *testing.T) {
	t.Parallel()
	ctx, url := patiently(t), pgtest.New(t)
	store := connect(t, url)
	game(1).record(t, store, "arena", recorder.Config{}, 0, 3)
	paused := hold(t, url, "UPDATE worldstore.world SET head = 4").Conn().PgConn()
	data, resume := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		_, err := paused.CopyFrom(ctx, data, "COPY worldstore.commit FROM STDIN (FORMAT binary)")
		ended <- err
	}()

	rec := must(recorder.Open(ctx, store, "arena", recorder.Config{Takeover: true}))
	check(resume.Close())
	equal(t, "the paused writer failed", <-ended != nil, true)
	check(game(1).write(ctx, rec, 4, 5))
	check(rec.Close(ctx))
	game(1).check(t, store, "arena", 0, 5)
}

func TestTheLeaseOutlivesAnExhaustedPool(t *testing.T) {
	t.Parallel()
	ctx, url, book := patiently(t), pgtest.New(t), new(logBook)
	store, operator := connect(t, url), connect(t, url)
	rec := openRecorder(t, store, "arena", recorder.Config{Logger: book.logger()})
	var taken []*pgxpool.Conn
	for range store.Pool().Config().MaxConns {
		taken = append(taken, must(store.Pool().Acquire(ctx)))
		defer taken[len(taken)-1].Release()
	}
	wait := writeBehind(t, rec, 0)
	if _, err := recorder.Open(ctx, operator, "arena", recorder.Config{}); !errors.Is(err, eventstore.ErrBusy) {
		t.Fatalf("a second writer: got %v, want ErrBusy", err)
	}
	book.await(t, "no connection is ready")
	taken[0].Release()
	wait()
}

func TestTheServersTimeoutsAreRetried(t *testing.T) {
	t.Parallel()
	ctx, url := patiently(t), pgtest.New(t)
	setDefaults(t, url, "lock_timeout = '20ms'", "statement_timeout = '1s'")
	store := connect(t, url)
	rec := openRecorder(t, store, "arena", recorder.Config{})
	neighbour := hold(t, url, "LOCK TABLE worldstore.event IN SHARE MODE") // as CREATE INDEX does
	wait := writeBehind(t, rec, 0)
	waitUntil(t, "the write is retried", func() bool { return rec.Stats().Retries > 1 || rec.Err() != nil })
	check(neighbour.Commit(ctx))
	wait()

	rebuild := eventstore.CheckpointMove{To: eventstore.Checkpoint{Name: "slow"}, Rebuild: true}
	check(rec.Log().MoveCheckpoint(ctx, rebuild, func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SELECT pg_sleep(1.1)")
		return err
	}))

	if pgtest.OnCitus(t) {
		return // which allows no triggers
	}
	// Before version 17 there is no transaction_timeout, so a trigger raises its error, once.
	check(hold(t, url, `CREATE SEQUENCE tries;
		CREATE FUNCTION time_out() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN IF nextval('tries') = 1 THEN RAISE SQLSTATE '25P04'; END IF; RETURN NULL; END $$;
		CREATE TRIGGER time_out BEFORE INSERT ON worldstore.event EXECUTE FUNCTION time_out()`).Commit(ctx))
	check(game(1).write(ctx, rec, 1, 1))
	equal(t, "tries", ask[int](t, store.Pool(), "SELECT last_value FROM tries"), 2)
}

func TestATickIsNotDurableUntilTheStandbyHasIt(t *testing.T) {
	t.Parallel()
	ctx, url := patiently(t), pgtest.NewServer(t, pgtest.ServerConfig{}).URL()
	setDefaults(t, url, "client_min_messages = error")
	store, admin := connect(t, url), newPool(t, url)
	rec := openRecorder(t, store, "arena", recorder.Config{})
	check(game(1).write(ctx, rec, 0, 0))
	require := func(standby string) {
		must(admin.Exec(ctx, "ALTER SYSTEM SET synchronous_standby_names = '"+standby+"'"))
		must(admin.Exec(ctx, "SELECT pg_reload_conf()"))
	}
	require("absent")
	const waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
	waitUntil(t, "the lease's renewal waits", func() bool { return ask[int](t, admin, "SELECT count(*) "+waiting) > 0 })

	wait := writeBehind(t, rec, 1)
	waitUntil(t, "the commit and two looks at it are cancelled", func() bool {
		must(admin.Exec(ctx, "SELECT pg_cancel_backend(pid) "+waiting))
		equal(t, "the durable tick", rec.Stats().Durable, 0)
		return rec.Stats().Retries >= 3 && ask[int](t, admin, "SELECT head FROM worldstore.worlds") == 1
	})
	require("")
	wait()
	game(1).check(t, store, "arena", 0, 1)
}

func TestAFencedRecorderCannotSetTheSchema(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), connect(t, pgtest.New(t))
	fenced := openRecorder(t, store, "arena", recorder.Config{})
	check(game(1).write(ctx, fenced, 0, 0))
	successor := openRecorder(t, store, "arena", recorder.Config{Takeover: true})
	schema := must(upcast.Parse("schema.yaml", []byte("versions: [{version: 2, steps: [{entity_jq: {with: [Wall], program: .}}]}]")))
	if err := fenced.SetSchema(ctx, schema, false); !errors.Is(err, eventstore.ErrFenced) {
		t.Fatalf("got %v, want ErrFenced", err)
	}
	equal(t, "the schema", must(successor.Log().Info(ctx)).Schema, "")
	check(successor.SetSchema(ctx, schema, false))
	equal(t, "the schema", must(successor.Log().Info(ctx)).Schema, schema.Document())
}

// faultyTracer panics in the next query that has some text.
type faultyTracer struct{ at atomic.Pointer[string] }

func (f *faultyTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	if at := f.at.Load(); at != nil && strings.Contains(query.SQL, *at) && f.at.CompareAndSwap(at, nil) {
		panic("in " + *at)
	}
	return ctx
}

func (*faultyTracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestAPanicOnAWritersGoroutineLeavesTheHostRunning(t *testing.T) {
	t.Parallel()
	ctx, book, tracer := patiently(t), new(logBook), new(faultyTracer)
	config := must(pgxpool.ParseConfig(pgtest.New(t)))
	config.ConnConfig.Tracer = tracer
	pool := must(pgxpool.NewWithConfig(ctx, config))
	defer pool.Close()
	store := must(eventstore.New(ctx, pool, eventstore.Config{Logger: book.logger()}))
	defer store.Close()
	w := must(store.OpenWriter(ctx, "arena", eventstore.WriterConfig{Create: true, SnapshotShare: 1e-9}))
	defer w.Close(ctx)
	for tick, query := range []string{"MoveHead", "ShareFamily", "RenewLease", "Notify"} {
		entries := []eventstore.Entry{{Commit: ecs.Commit{Tick: ecs.Tick(tick)}}}
		tracer.at.Store(&query)
		if query == "MoveHead" {
			equal(t, "the append's error", strings.Contains(fmt.Sprint(w.Append(ctx, entries)), "panic: in MoveHead"), true)
		}
		check(w.Append(ctx, entries))
		book.await(t, "panic: in "+query)
	}
}
