package eventstore_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

// faulty is a writer behind a proxy, and a store that reaches the same database directly.
type faulty struct {
	*eventstore.Writer
	proxy *pgtest.Proxy
	store *eventstore.Store
}

// newFaulty takes no snapshots, so that every COMMIT on the proxy is an append's.
func newFaulty(t *testing.T, config eventstore.WriterConfig) faulty {
	t.Helper()
	url := pgtest.New(t)
	proxy := pgtest.NewProxy(t, url)
	config.SnapshotShare, config.Lease = -1, time.Hour
	return faulty{openWriter(t, connect(t, proxy.URL()), "w", config), proxy, connect(t, url)}
}

// lockWaiters names the sessions that wait for a lock, for [count].
func lockWaiters(t *testing.T) string {
	t.Helper()
	sessions := "pg_stat_activity"
	if pgtest.OnCitus(t) {
		sessions = "citus_stat_activity" // the wait is on a worker
	}
	return sessions + " WHERE datname = current_database() AND wait_event_type = 'Lock'"
}

func (f faulty) waitUntilBlocked(t *testing.T) {
	t.Helper()
	waitUntil(t, "a session waits for a lock", func() bool { return count(t, f.store, lockWaiters(t)) > 0 })
}

// bulky is a history too large for one transaction in either layout.
func bulky() []ecs.Commit {
	history := goldAt(0, 1, 2, 3, 4, 5)
	for i := range history {
		history[i].Meta = ecs.Value(`"` + strings.Repeat("x", 2<<20) + `"`)
	}
	return history
}

func TestACommitInDoubtIsStoredOnce(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		retries := 0
		config.OnRetry = func(error) { retries++ }
		ctx, f, history := t.Context(), newFaulty(t, config), goldAt(0, 1, 2, 3, 4)
		send := func(i int) func() error {
			return inBackground(func() error { return f.Append(ctx, entriesOf(history[i])) })
		}

		lost := f.proxy.LoseCommitReply()
		check(send(0)())
		<-lost

		// The COMMIT arrives when the writer has already come back to ask about it.
		late := f.proxy.HoldCommit()
		wait := send(1)
		late.CutClient()
		f.waitUntilBlocked(t)
		late.Release()
		check(wait())

		never := f.proxy.HoldCommit()
		wait = send(2)
		never.CutClient()
		f.waitUntilBlocked(t)
		never.Drop()
		check(wait())

		f.proxy.Cut()
		check(send(3)())
		check(send(4)())
		if retries < 3 {
			t.Errorf("OnRetry heard of %d failures; there were at least 3", retries)
		}
		checkWorld(t, f.store, "w", history)
	})
}

func TestALostReplyWithMoreTransactionsInFlight(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		f, history := newFaulty(t, config), bulky()
		lost := f.proxy.LoseCommitReply()
		check(f.Append(t.Context(), entriesOf(history...)))
		<-lost
		same(t, "commits", must(collect(must(f.store.Log(t.Context(), "w")).Commits(t.Context(), 0, 9))), history)
		same(t, "events", count(t, f.store, "worldstore.events"), len(history))
	})
}

func TestAPoolOfOneConnectionIsEnough(t *testing.T) {
	t.Parallel()
	store := connectWith(t, pgtest.New(t), eventstore.Config{}, func(c *pgxpool.Config) { c.MaxConns = 1 })
	log := record(t, store, "w", eventstore.WriterConfig{}, bulky())
	for commit, err := range log.Commits(t.Context(), 0, 9) {
		check(err)
		same(t, "a read inside the loop", must(log.Resolve(t.Context(), ecs.AtTick(commit.Tick))).Tick, commit.Tick)
	}
	same(t, "events", count(t, store, "worldstore.events"), 6)
}

func TestATickOutOfOrderIsRefusedEvenAfterALostReply(t *testing.T) {
	t.Parallel()
	f := newFaulty(t, eventstore.WriterConfig{})
	f.proxy.LoseCommitReply()
	fails(t, f.Append(t.Context(), entriesOf(gold(5, 5), gold(3, 3))), ecs.ErrInvalid, "tick 3")
	f.proxy.LoseCommitReply()
	fails(t, f.Append(t.Context(), entriesOf(gold(6, 6), gold(6, 7))), ecs.ErrInvalid, "tick 6")
	checkWorld(t, f.store, "w", goldAt(5, 6))
}

func TestACancelledAppendIsSettledByTheNext(t *testing.T) {
	t.Parallel()
	f := newFaulty(t, eventstore.WriterConfig{})
	abandon := func(commit ecs.Commit) *pgtest.HeldCommit {
		ctx, cancel := context.WithCancel(t.Context())
		held := f.proxy.HoldCommit()
		wait := inBackground(func() error { return f.Append(ctx, entriesOf(commit)) })
		<-held.Held()
		cancel()
		held.CutClient()
		fails(t, wait(), context.Canceled)
		return held
	}
	abandon(gold(0, 0)).Drop()
	check(f.Append(t.Context(), entriesOf(gold(0, 100))))

	abandon(gold(1, 1)).Release()
	// The driver's request to cancel may reach the server first, so either outcome is possible.
	if err := f.Append(t.Context(), entriesOf(gold(1, 101))); err == nil {
		checkWorld(t, f.store, "w", []ecs.Commit{gold(0, 100), gold(1, 101)})
	} else {
		fails(t, err, eventstore.ErrConflict)
		checkWorld(t, f.store, "w", []ecs.Commit{gold(0, 100), gold(1, 1)})
	}
}

func TestAnAppendThatRanOutOfPatienceCanBeRepeated(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), newFaulty(t, eventstore.WriterConfig{Patience: time.Nanosecond})
	f.proxy.LoseCommitReply()
	fails(t, f.Append(ctx, entriesOf(gold(0, 0))), eventstore.ErrUnavailable, `"w"`)
	same(t, "a tick in doubt is not called durable", f.World().Empty, true)
	fails(t, f.Append(ctx, entriesOf(gold(0, 9))), eventstore.ErrConflict)
	check(f.Append(ctx, entriesOf(goldAt(0, 1)...)))
	checkWorld(t, f.store, "w", goldAt(0, 1))
}

func TestSendingATickAgain(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store := t.Context(), newStore(t)
		record(t, store, "w", config, goldAt(8, 10))
		w := openWriter(t, store, "w", config)
		check(w.Append(ctx, entriesOf(gold(10, 10))))
		check(w.Append(ctx, entriesOf(ecs.Commit{Tick: 10, Events: gold(10, 10).Events})))

		for name, change := range map[string]func(*ecs.Commit){
			"value":          func(c *ecs.Commit) { c.Events[0].Data = "11" },
			"actor":          func(c *ecs.Commit) { c.Events[0].Actor = "ann" },
			"no events":      func(c *ecs.Commit) { c.Events = nil },
			"time":           func(c *ecs.Commit) { c.Time = c.Time.Add(time.Microsecond) },
			"version":        func(c *ecs.Commit) { c.Version = 2 },
			"kind":           func(c *ecs.Commit) { c.Kind = ecs.KindMerge },
			"inputs":         func(c *ecs.Commit) { c.Inputs = "1" },
			"in a gap":       func(c *ecs.Commit) { *c = gold(8, 8); c.Tick = 9 },
			"before history": func(c *ecs.Commit) { c.Tick = 2 },
		} {
			changed := gold(10, 10)
			change(&changed)
			if err := w.Append(ctx, entriesOf(changed, gold(11, -1))); !errors.Is(err, eventstore.ErrConflict) {
				t.Errorf("%s: got %v; want a conflict", name, err)
			}
		}
		check(w.Append(ctx, entriesOf(goldAt(8, 10, 11)...)))
		checkWorld(t, store, "w", goldAt(8, 10, 11))

		must(w.Log().Prune(ctx, ecs.AtTick(10), eventstore.PruneOptions{}))
		for _, commit := range goldAt(8, 10) {
			fails(t, w.Append(ctx, entriesOf(commit)), eventstore.ErrConflict, "pruned")
		}
	})
}

func TestAHeadBelowADurableTickIsPermanent(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store := t.Context(), newStore(t)
		w := openWriter(t, store, "w", config)
		for _, commit := range goldAt(0, 1, 2) {
			check(w.Append(ctx, entriesOf(commit)))
		}
		// What a failover to a standby that lagged by one transaction leaves.
		alter(t, store, `DELETE FROM worldstore.event WHERE tick = 2; DELETE FROM worldstore.column_page WHERE to_tick = 2;
			DELETE FROM worldstore.segment WHERE to_tick = 2; DELETE FROM worldstore.commit WHERE tick = 2; UPDATE worldstore.world SET head = 1`)
		fails(t, w.Append(ctx, entriesOf(gold(2, 2))), eventstore.ErrLostTicks, "tick 2", "ends at 1")
		fails(t, w.Append(ctx, entriesOf(gold(3, 3))), eventstore.ErrLostTicks)
		check(w.Close(ctx))

		w = openWriter(t, store, "w", config)
		check(w.Append(ctx, entriesOf(gold(2, 2))))
		checkWorld(t, store, "w", goldAt(0, 1, 2))
		alter(t, store, "DELETE FROM worldstore.commit WHERE tick = 2; UPDATE worldstore.world SET head = 1")
		fails(t, w.Append(ctx, entriesOf(gold(3, 3))), eventstore.ErrLostTicks)
		fails(t, w.Append(ctx, nil), eventstore.ErrLostTicks)
	})
}

func TestAppendTx(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, f := t.Context(), newFaulty(t, config)
		must(f.store.Pool().Exec(ctx, "CREATE TABLE receipt (tick bigint UNIQUE DEFERRABLE INITIALLY DEFERRED)"))
		runs := 0
		buy := func(tick, receipt ecs.Tick, then func(pgx.Tx) error) error {
			runs = 0
			return f.AppendTx(ctx, entriesOf(goldAt(tick)...), func(ctx context.Context, tx pgx.Tx) error {
				runs++
				if _, err := tx.Exec(ctx, "INSERT INTO receipt VALUES ($1)", receipt); err != nil || then == nil {
					return err
				}
				return then(tx)
			})
		}
		check(buy(0, 0, nil))
		check(buy(0, 0, nil))
		same(t, "runs for a tick that is stored already", runs, 0)

		f.proxy.LoseCommitReply()
		check(buy(1, 1, nil))
		same(t, "runs when the reply is lost", runs, 1)

		held := f.proxy.HoldCommit()
		wait := inBackground(func() error { return buy(2, 2, nil) })
		held.Drop()
		check(wait())
		same(t, "runs when the COMMIT is lost", runs, 2)

		// The caller's own error is never retried, even if it looks like an outage.
		fails(t, buy(3, 3, func(pgx.Tx) error { return eventstore.ErrUnavailable }), eventstore.ErrUnavailable)
		same(t, "runs of work that fails", runs, 1)
		same(t, "a constraint that fails at COMMIT", stateOf(buy(3, 0, nil)), "23505")
		fails(t, buy(3, 3, func(tx pgx.Tx) error { return failure(tx.Exec(ctx, "ROLLBACK")) }), ecs.ErrInvalid, "transaction")
		fails(t, buy(3, 3, func(tx pgx.Tx) error { _, _ = tx.Exec(ctx, "SELECT 1/0"); return nil }), ecs.ErrInvalid, "transaction")
		func() {
			defer func() { same(t, "the panic", recover(), any("oops")) }()
			_ = buy(3, 3, func(pgx.Tx) error { panic("oops") })
		}()

		nothing := func(context.Context, pgx.Tx) error { return nil }
		fails(t, f.AppendTx(ctx, entriesOf(gold(3, 3), gold(3, 3)), nothing), ecs.ErrInvalid)
		fails(t, f.AppendTx(ctx, nil, nothing), ecs.ErrInvalid)
		check(buy(3, 3, nil))

		openWriter(t, f.store, "w", eventstore.WriterConfig{Takeover: true})
		fails(t, buy(4, 4, nil), eventstore.ErrFenced)
		same(t, "receipts", count(t, f.store, "receipt"), 4)
		checkWorld(t, f.store, "w", goldAt(0, 1, 2, 3))
	})
}
