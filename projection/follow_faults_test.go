package projection_test

import (
	"bytes"
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
)

const listeners = `FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN %' AND state = 'idle'`

func TestFollowPassesOpenTransactions(t *testing.T) {
	t.Parallel()
	url := pgtest.New(t)
	store, proxy := process(t, url, eventstore.Config{}), pgtest.NewProxy(t, url)
	slow := must(process(t, proxy.URL(), eventstore.Config{}).
		OpenWriter(t.Context(), "slow", eventstore.WriterConfig{Create: true, SnapshotShare: -1, Lease: time.Hour}))
	defer slow.Close(t.Context())
	held, quick := liveGame{t, slow}.count(0, 0), startGame(t, store, "quick").count(0, 0)
	ofHeld, ofQuick := watch(t, store, "slow", projection.FollowOptions{}), watch(t, store, "quick", projection.FollowOptions{})
	ofHeld.next()
	ofQuick.next()

	idle := must(store.Pool().Begin(t.Context()))
	defer idle.Rollback(context.Background())
	must(idle.Exec(t.Context(), "SELECT pg_current_xact_id()"))
	commit, landed := proxy.HoldCommit(), make(chan error, 1)
	go func() { landed <- held.try(1, events("a.N=1")) }()
	<-commit.Held()

	quick.count(1, 2)
	ofQuick.expect("1 a.N=1", "2 a.N=2")
	late := watch(t, store, "slow", projection.FollowOptions{})
	late.expect("0 frame a.N=0")
	commit.Release()
	if err := <-landed; err != nil {
		t.Fatal(err)
	}
	ofHeld.expect("1 a.N=1")
	late.expect("1 a.N=1")
}

func TestFollowWhenTheListeningConnectionIsCut(t *testing.T) {
	t.Parallel()
	url := pgtest.New(t)
	store, proxy := process(t, url, eventstore.Config{}), pgtest.NewProxy(t, url)
	g := startGame(t, store, "w").count(0, 0)
	// One can only poll once cut off, since it cannot connect again. The other can only be notified.
	polling := watch(t, process(t, proxy.URL(), briskly, oneConnection), "w", projection.FollowOptions{})
	notified := watch(t, process(t, url, eventstore.Config{Poll: time.Hour}), "w", projection.FollowOptions{})
	polling.next()
	notified.next()
	waitUntil(t, "both listen", func() bool { return sqlText(t, store, "SELECT count(*) "+listeners) == "2" })

	proxy.Refuse(true)
	expectSQL(t, store, "SELECT pg_terminate_backend(pid, 60000) "+listeners, "t; t")
	g.count(1, 1)
	polling.expect("1 a.N=1")
	notified.expect("1 a.N=1")
	g.count(2, 2)
	notified.expect("2 a.N=2")
}

func TestFollowWithoutNotifications(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(t *testing.T, url string) *eventstore.Store{
		"turned off": func(t *testing.T, url string) *eventstore.Store {
			return process(t, url, eventstore.Config{Poll: briskly.Poll, NoNotify: true})
		},
		"behind a pooler": func(t *testing.T, url string) *eventstore.Store { return process(t, pgtest.PgBouncer(t, url), briskly) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := pgtest.New(t)
			store, readers := process(t, url, eventstore.Config{}), open(t, url)
			g := startGame(t, store, "w").count(0, 0)
			w := watch(t, readers, "w", projection.FollowOptions{})
			w.next()
			keepRunning(t, func(ctx context.Context) error {
				_, err := projection.Project(ctx, readers, "w", projection.ProjectOptions{Into: "game", RunOptions: projection.RunOptions{Follow: true}})
				return err
			})
			waitForCheckpoint(t, store, "w", 0)
			g.count(1, 2)
			w.expect("1 a.N=1", "2 a.N=2")
			waitForCheckpoint(t, store, "w", 2)
			expectSQL(t, store, `TABLE game."N"`, "a,2")
			expectSQL(t, store, "SELECT count(*) "+listeners, "0")
		})
	}
}

func TestFollowWaitsOutAnOutage(t *testing.T) {
	t.Parallel()
	url := pgtest.New(t)
	proxy := pgtest.NewProxy(t, url)
	g := startGame(t, process(t, url, eventstore.Config{}), "w").count(0, 0)
	w := watch(t, process(t, proxy.URL(), briskly), "w", projection.FollowOptions{})
	w.next()
	proxy.Refuse(true)
	proxy.Cut()
	g.count(1, 3)
	time.AfterFunc(200*time.Millisecond, func() { proxy.Refuse(false) })
	w.expect("1 a.N=1", "2 a.N=2", "3 a.N=3")
}

func TestFollowOnAStandbyAndThroughAFailover(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t, pgtest.ServerConfig{})
	standby, proxy := primary.Standby(), pgtest.NewProxy(t, primary.URL())
	g := startGame(t, process(t, primary.URL(), eventstore.Config{}), "w").count(0, 0)
	standby.CatchUp()
	onStandby := watch(t, process(t, standby.URL(), briskly), "w", projection.FollowOptions{})
	onPrimary := watch(t, process(t, proxy.URL(), briskly), "w", projection.FollowOptions{})
	onStandby.next()
	onPrimary.next()
	g.count(1, 1)
	onStandby.expect("1 a.N=1")

	standby.Detach()
	g.commit(2, "lost.N=2")
	onPrimary.expect("1 a.N=1", "2 lost.N=2")
	standby.Promote()
	startGame(t, process(t, standby.URL(), eventstore.Config{}), "w").commit(2, "kept.N=2")
	proxy.Redirect(standby.URL())
	proxy.Cut()
	onStandby.expect("2 kept.N=2")
	onPrimary.expect("2 frame a.N=1 kept.N=2")
}

// commitOnTheClock commits a tick whose time follows from its number.
func (g liveGame) commitOnTheClock(tick ecs.Tick, specs ...string) liveGame {
	g.t.Helper()
	commit := ecs.Commit{Tick: tick, Time: time.Unix(int64(tick), 0), Events: events(specs...)}
	if err := g.Append(g.t.Context(), []eventstore.Entry{{Commit: commit}}); err != nil {
		g.t.Fatal(err)
	}
	return g
}

// loseTicksAfterOne leaves the database as a standby that had got no further than tick 1.
const loseTicksAfterOne = `DELETE FROM worldstore.event WHERE tick > 1; DELETE FROM worldstore.commit WHERE tick > 1;
	DELETE FROM worldstore.snapshot_page; DELETE FROM worldstore.snapshot; UPDATE worldstore.world SET head = 1`

func TestASlowReadModelIsNotGivenATickThatWasLost(t *testing.T) {
	t.Parallel()
	store := process(t, pgtest.New(t), briskly)
	g := startGame(t, store, "w").commitOnTheClock(0, "a.N=0")
	w := watch(t, store, "w", projection.FollowOptions{})
	w.next()
	goOn := make(chan struct{})
	keepRunning(t, func(ctx context.Context) error {
		_, err := journal(nil).Run(ctx, store, "w", projection.RunOptions{Follow: true, Progress: func(s projection.Status) {
			if s.Tick == 1 {
				select {
				case <-goOn:
				case <-ctx.Done():
				}
			}
		}})
		return err
	})
	waitForCheckpoint(t, store, "w", 0)
	g.commitOnTheClock(1, "a.N=1")
	waitForCheckpoint(t, store, "w", 1)
	g.commitOnTheClock(2, "lost.N=2")
	w.expect("1 a.N=1", "2 lost.N=2")

	_ = g.Close(t.Context())
	must(store.Pool().Exec(t.Context(), loseTicksAfterOne))
	w.expect("1 frame a.N=1")
	startGame(t, store, "w").commitOnTheClock(2, "kept.N=2")
	close(goOn)
	waitForCheckpoint(t, store, "w", 2)
	expectSQL(t, store, readJournal, "0,a.N=0; 1,a.N=1; 2,kept.N=2")
}

// alarm is a log that signals when a feed loses the database.
type alarm chan struct{}

func (a alarm) Write(text []byte) (int, error) {
	if bytes.Contains(text, []byte("following was interrupted")) && len(a) == 0 {
		a <- struct{}{}
	}
	return len(text), nil
}

func TestTicksReadBeforeAnOutageWaitUntilTheyAreFoundAgain(t *testing.T) {
	t.Parallel()
	url := pgtest.New(t)
	store, proxy, interrupted := process(t, url, eventstore.Config{}), pgtest.NewProxy(t, url), make(alarm, 1)
	readers := process(t, proxy.URL(), eventstore.Config{Poll: briskly.Poll, Logger: slog.New(slog.NewTextHandler(interrupted, nil))})
	g := startGame(t, store, "w").count(0, 1)
	quick, slow := watch(t, readers, "w", projection.FollowOptions{}), watch(t, readers, "w", projection.FollowOptions{})
	quick.next()
	slow.next()
	g.commit(2, "lost.N=2")
	quick.expect("2 lost.N=2")

	proxy.Refuse(true)
	proxy.Cut()
	<-interrupted
	_ = g.Close(t.Context())
	must(store.Pool().Exec(t.Context(), loseTicksAfterOne))
	proxy.Refuse(false)
	slow.expect("1 frame a.N=1")
}
