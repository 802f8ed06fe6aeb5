package recorder_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

// behindProxy returns one database twice: directly, and through a proxy.
func behindProxy(t *testing.T) (direct, proxied *eventstore.Store, proxy *pgtest.Proxy) {
	t.Helper()
	t.Parallel()
	url := pgtest.New(t)
	proxy = pgtest.NewProxy(t, url)
	return connect(t, url), connect(t, proxy.URL()), proxy
}

func takeDown(proxy *pgtest.Proxy) {
	proxy.Refuse(true)
	proxy.Cut()
}

// bank moves one more coin from entity 1 to entity 2 at every tick.
type bank struct {
	rec  *recorder.Recorder
	gold *recorder.Component[int, ecs.Tick]
}

func newBank(rec *recorder.Recorder) bank {
	return bank{rec, must(recorder.Track[int, ecs.Tick](rec, "Gold"))}
}

func (b bank) step(tick ecs.Tick) error {
	return errors.Join(b.gold.Set(1, -tick), b.gold.Set(2, tick))
}

func (b bank) play(ctx context.Context) error {
	tick := b.rec.NextTick()
	return errors.Join(b.step(tick), b.rec.Commit(ctx, tick))
}

// wantBankHistory checks that each tick below next is stored once, and no other.
func wantBankHistory(t *testing.T, store *eventstore.Store, next ecs.Tick) {
	t.Helper()
	var want []string
	for tick := range next {
		want = append(want, fmt.Sprintf("%d: 1.Gold=%d 2.Gold=%d", tick, -tick, tick))
	}
	wantHistory(t, store, want...)
}

// syncBuffer collects a log that several goroutines write.
type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), text)
}

func TestTicksBecomeDurableUnasked(t *testing.T) {
	store := newStore(t)
	b := newBank(open(t, store, recorder.Config{}))
	for tick := range ecs.Tick(2) {
		check(t, b.play(t.Context()))
		eventually(t, "the tick is durable", func() bool { return b.rec.Stats().Durable == tick })
		wantBankHistory(t, store, tick+1)
	}
}

func TestWaitingForATickThatIsYetToBePlayed(t *testing.T) {
	store := newStore(t)
	b := newBank(open(t, store, recorder.Config{FlushInterval: time.Hour}))
	done := make(chan error)
	go func() { done <- b.rec.Wait(t.Context(), 2) }()
	for range 3 {
		check(t, b.play(t.Context()))
	}
	check(t, <-done)
	wantBankHistory(t, store, 3)
}

func TestAnOutageFillsTheBufferAndThenWaits(t *testing.T) {
	direct, proxied, proxy := behindProxy(t)
	const limit = 20_000
	var log syncBuffer
	b := newBank(open(t, proxied, recorder.Config{BufferBytes: limit, Logger: slog.New(slog.NewTextHandler(&log, nil))}))
	check(t, b.play(t.Context()), b.rec.Flush(t.Context()))
	takeDown(proxy)

	done := make(chan error, 1)
	go func() {
		var err error
		for err == nil && b.rec.NextTick() < 500 {
			err = b.play(t.Context())
		}
		done <- err
	}()
	eventually(t, "the game waits", func() bool {
		s := b.rec.Stats()
		return s.Stalls > 0 && s.Retries > 1
	})
	if s := b.rec.Stats(); s.BufferedBytes > limit*11/10 || s.Durable != 0 || s.Lag <= 0 || s.BufferedTicks != int(s.Head) {
		t.Errorf("during the outage: %+v", s)
	}
	proxy.Refuse(false)
	check(t, <-done)
	check(t, b.rec.Close(t.Context()))
	wantBankHistory(t, direct, 500)
	if s := b.rec.Stats(); s.BufferedBytes != 0 || s.Lag != 0 || s.Ticks != 500 || s.Events != 1000 {
		t.Errorf("afterwards: %+v", s)
	}
	if log.count("cannot write") != 1 || log.count("writing again") != 1 || log.count("buffer is full") < 1 {
		t.Errorf("the log is:\n%s", log.text.String())
	}
}

func TestAFullBufferFailsTheTickAndKeepsItsChanges(t *testing.T) {
	direct, proxied, proxy := behindProxy(t)
	ctx := t.Context()
	b := newBank(open(t, proxied, recorder.Config{BufferBytes: 1, FailWhenFull: true}))
	takeDown(proxy)
	check(t, b.play(ctx))
	for tick := ecs.Tick(1); tick < 1000; tick++ {
		check(t, b.step(tick), b.gold.Set(int(100+tick), 0), recorder.Despawn(b.rec, 99+tick))
		wantError(t, b.rec.Commit(ctx, tick), recorder.ErrBufferFull)
	}
	proxy.Refuse(false)
	check(t, b.rec.Flush(ctx))
	eventually(t, "the buffer is empty", func() bool { return b.rec.Stats().BufferedBytes == 0 })
	check(t, b.rec.CommitSync(ctx, 1000))
	wantHistory(t, direct, `0: 1.Gold=0 2.Gold=0`, `1000: 1.Gold=-999 2.Gold=999 1099.Gold=0`)
}

func TestCloseObeysItsDeadline(t *testing.T) {
	for name, fault := range map[string]func(*pgtest.Proxy){
		"refused": takeDown,
		"silent":  func(p *pgtest.Proxy) { p.Delay(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			direct, proxied, proxy := behindProxy(t)
			b := newBank(open(t, proxied, recorder.Config{}))
			check(t, b.play(t.Context()), b.rec.Flush(t.Context()))
			fault(proxy)
			check(t, b.play(t.Context()), b.play(t.Context()))
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			wantError(t, b.rec.Close(ctx), context.DeadlineExceeded, "2 ticks after tick 0")
			takeDown(proxy)
			wantBankHistory(t, direct, 1)
		})
	}
}

func TestPatienceRunsOut(t *testing.T) {
	_, proxied, proxy := behindProxy(t)
	b := newBank(open(t, proxied, recorder.Config{Patience: time.Millisecond}))
	takeDown(proxy)
	check(t, b.play(t.Context()))
	wantError(t, b.rec.Flush(t.Context()), eventstore.ErrUnavailable)
	wantError(t, b.play(t.Context()), eventstore.ErrUnavailable)
}

func TestBeingFencedComesBackFromTheNextCommit(t *testing.T) {
	store := newStore(t)
	b := newBank(open(t, store, recorder.Config{}))
	check(t, b.play(t.Context()), b.rec.Flush(t.Context()))
	open(t, store, recorder.Config{Takeover: true})
	check(t, b.play(t.Context()))
	eventually(t, "the recorder stops", func() bool { return b.rec.Err() != nil })
	wantError(t, b.play(t.Context()), eventstore.ErrFenced)
	wantError(t, b.rec.Close(t.Context()), eventstore.ErrFenced, "after tick 0")
	wantBankHistory(t, store, 1)
}

func TestAStoppedRecorderSaysWhyAndHoldsNothingMore(t *testing.T) {
	store := newStore(t)
	ctx := t.Context()
	b := newBank(open(t, store, recorder.Config{}))
	check(t, b.play(ctx), b.rec.Close(ctx))
	wantError(t, b.rec.Commit(ctx, 0), recorder.ErrClosed)
	for tick := range ecs.Tick(100) {
		check(t, b.step(tick))
		wantError(t, b.rec.Commit(ctx, 1+tick), recorder.ErrClosed)
	}
	if s := b.rec.Stats(); s.BufferedBytes != 0 || s.Head != 0 {
		t.Errorf("stats are %+v", s)
	}
}

func TestCloseReportsSamplesThatItCouldNotStore(t *testing.T) {
	store := newStore(t)
	ctx := t.Context()
	rec := open(t, store, recorder.Config{})
	x := must(recorder.TrackWith[int, int](rec, "X", recorder.Every(100)))
	check(t, x.Set(1, 0), rec.Commit(ctx, 0), x.Set(1, 1), rec.CommitSync(ctx, 1))
	open(t, store, recorder.Config{Takeover: true})
	wantError(t, rec.CommitTx(ctx, 2, func(context.Context, pgx.Tx) error { return nil }), eventstore.ErrFenced)
	wantError(t, rec.Close(ctx), eventstore.ErrFenced, "sampled")
	wantHistory(t, store, `0: 1.X=0`, `1:`)
}

func TestTheGameAndItsKillcamGoOnWhileTheNetworkIsSilent(t *testing.T) {
	direct, proxied, proxy := behindProxy(t)
	const ticks = 300
	b := newBank(open(t, proxied, recorder.Config{Window: 10, MaxUnconfirmed: 2, FlushInterval: time.Millisecond}))
	proxy.Delay(time.Hour)
	check(t, b.play(t.Context()))

	var camera sync.WaitGroup
	camera.Go(func() {
		for b.rec.Stats().Head < ticks-1 && t.Context().Err() == nil {
			state := &ecs.State{}
			for _, line := range must(b.rec.Clip(0)) {
				if line.Frame != nil {
					state = line.Frame
				}
				if state.Apply(line.Commit); string(state.Value("2", "Gold")) != fmt.Sprint(line.Tick) {
					t.Errorf("tick %d of a clip has %s gold", line.Tick, state.Value("2", "Gold"))
					return
				}
			}
		}
	})
	for tick := range ecs.Tick(ticks - 1) {
		check(t, b.play(t.Context()), second(b.rec.Rollback(tick)), b.play(t.Context()), b.rec.Confirm(tick+1))
	}
	camera.Wait()
	if s := b.rec.Stats(); s.Durable != -1 || s.BufferedTicks != ticks {
		t.Errorf("stats are %+v", s)
	}
	proxy.Delay(0)
	proxy.Cut()
	check(t, b.rec.Close(t.Context()))
	wantBankHistory(t, direct, ticks)
}

// playUntil keeps the game going until done is closed.
func (b bank) playUntil(t *testing.T, done <-chan struct{}) {
	t.Helper()
	ticker := time.NewTicker(2 * time.Millisecond)
	defer ticker.Stop()
	for {
		check(t, b.play(t.Context()))
		select {
		case <-done:
			return
		case <-ticker.C:
		}
	}
}

func TestCutsAroundCommitLoseAndDoubleNothing(t *testing.T) {
	direct, proxied, proxy := behindProxy(t)
	b := newBank(open(t, proxied, recorder.Config{FlushInterval: time.Millisecond}))
	proxy.Delay(time.Millisecond)
	for _, settle := range []func(*pgtest.HeldCommit){(*pgtest.HeldCommit).Release, (*pgtest.HeldCommit).Drop} {
		b.playUntil(t, proxy.LoseCommitReply())
		held := proxy.HoldCommit()
		b.playUntil(t, held.Held())
		held.CutClient()
		check(t, b.play(t.Context()))
		settle(held)
		proxy.Cut()
	}
	check(t, b.rec.Close(t.Context()))
	wantBankHistory(t, direct, b.rec.NextTick())
}

func TestPostgreSQLIsKilledUnderLoad(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, pgtest.ServerConfig{})
	b := newBank(open(t, connect(t, server.URL()), recorder.Config{FlushInterval: time.Millisecond}))
	stop := make(chan struct{})
	var game sync.WaitGroup
	game.Go(func() { b.playUntil(t, stop) })
	for _, halt := range []func(){server.Kill, server.Stop} {
		before := b.rec.Stats()
		check(t, b.rec.Wait(t.Context(), before.Head+20))
		halt()
		eventually(t, "a write fails", func() bool { return b.rec.Stats().Retries > before.Retries })
		server.Start()
	}
	close(stop)
	game.Wait()
	check(t, b.rec.Close(t.Context()))
	wantBankHistory(t, connect(t, server.URL()), b.rec.NextTick())
}

// shop is a game's own table.
type shop struct{ store *eventstore.Store }

func newShop(t *testing.T, store *eventstore.Store) shop {
	t.Helper()
	must(store.Pool().Exec(t.Context(), "CREATE TABLE purchase (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)"))
	return shop{store}
}

func (shop) buy(id int) func(context.Context, pgx.Tx) error {
	return func(ctx context.Context, tx pgx.Tx) error {
		return second(tx.Exec(ctx, "INSERT INTO purchase VALUES ($1)", id))
	}
}

func (s shop) want(t *testing.T, want ...int) {
	t.Helper()
	got := must(pgx.CollectRows(must(s.store.Pool().Query(t.Context(), "SELECT id FROM purchase ORDER BY id")), pgx.RowTo[int]))
	if !slices.Equal(got, want) {
		t.Errorf("the purchases are %v, want %v", got, want)
	}
}

func TestAPurchaseAndItsItemLandTogetherOrNotAtAll(t *testing.T) {
	store := newStore(t)
	ctx := t.Context()
	s := newShop(t, store)
	rec := open(t, store, recorder.Config{FlushInterval: time.Hour})
	swords := must(recorder.TrackWith[string, int](rec, "Swords", recorder.Every(100)))
	for n := range 2 {
		check(t, swords.Set("ann", n), swords.Set("bob", n))
		commit(t, rec)
	}
	errDeclined := errors.New("card declined")
	declined := func(ctx context.Context, tx pgx.Tx) error { return errors.Join(s.buy(9)(ctx, tx), errDeclined) }
	wantAbort := func(err error, undo string) {
		t.Helper()
		abort, ok := errors.AsType[*recorder.AbortError](err)
		if !ok || formatChanges(abort.Undo) != undo {
			t.Fatalf("got %v (%+v), want an abort that undoes %s", err, abort, undo)
		}
	}

	check(t, swords.Set("ann", 2))
	err := rec.CommitTx(ctx, 2, declined)
	wantError(t, err, errDeclined)
	wantAbort(err, "ann.Swords:2>1")

	check(t, swords.Set("ann", 2), rec.CommitTx(ctx, 2, s.buy(1)))

	// This one fails only at COMMIT.
	check(t, swords.Set("ann", 3))
	wantAbort(rec.CommitTx(ctx, 3, s.buy(1)), "ann.Swords:3>2")

	commit(t, rec)
	check(t, rec.Close(ctx))
	s.want(t, 1)
	wantHistory(t, store, `0: ann.Swords=0 bob.Swords=0`, `1:`, `2: ann.Swords=1 bob.Swords=1 ann.Swords=2`, `3:`)
	if stats := rec.Stats(); stats.Ticks != 4 || stats.Events != 5 || stats.BufferedBytes != 0 {
		t.Errorf("stats are %+v", stats)
	}
}

// onlyTicksCommit keeps the transactions of leases, snapshots and shapes from meeting a fault that is meant for the next COMMIT.
var onlyTicksCommit = recorder.Config{Lease: time.Hour, SnapshotShare: -1, UseStoredSchema: true}

func TestAPurchaseInDoubt(t *testing.T) {
	direct, proxied, proxy := behindProxy(t)
	s := newShop(t, direct)
	b := newBank(open(t, proxied, onlyTicksCommit))

	lost := proxy.LoseCommitReply()
	check(t, b.step(0), b.rec.CommitTx(t.Context(), 0, s.buy(0)))
	<-lost

	// The game gives up while the COMMIT is on its way, so it must not go on as if that had failed.
	held := proxy.HoldCommit()
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-held.Held(); cancel() }()
	check(t, b.step(1))
	err := b.rec.CommitTx(ctx, 1, s.buy(1))
	if _, aborted := errors.AsType[*recorder.AbortError](err); aborted || !errors.Is(b.rec.Err(), context.Canceled) {
		t.Errorf("got %v, and the recorder has %v", err, b.rec.Err())
	}
	held.Release()
	if len(commitsOf(t, direct, arena)) == 1 { // the cancellation overtook it
		s.want(t, 0)
	} else {
		s.want(t, 0, 1)
		wantBankHistory(t, direct, 2)
	}
}
