package eventstore_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

func TestALiveWriterIsBusyUntilItClosesOrIsTakenOver(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store := t.Context(), newStore(t)
		first := openWriter(t, store, "w", config)
		check(first.Append(ctx, entriesOf(gold(0, 0))))
		fails(t, failure(store.OpenWriter(ctx, "w", config)), eventstore.ErrBusy, `"w"`)
		check(first.Append(ctx, entriesOf(gold(1, 1))))

		config.Takeover, config.Lease = true, time.Hour
		second := openWriter(t, store, "w", config)
		same(t, "the head that is taken over", second.World().Head, 1)
		fails(t, first.Append(ctx, entriesOf(gold(2, -1))), eventstore.ErrFenced, "took over")
		check(second.Append(ctx, entriesOf(gold(2, 2))))
		fails(t, first.Append(ctx, entriesOf(gold(3, -1))), eventstore.ErrFenced)
		check(first.Close(ctx))
		same(t, "the lease once the fenced writer has closed", must(second.Log().World(ctx)).Live, true)

		check(second.Close(ctx))
		check(second.Close(ctx))
		if second.Append(ctx, entriesOf(gold(3, -1))) == nil {
			t.Error("a closed writer appended")
		}
		config.Takeover = false
		record(t, store, "w", config, goldAt(3)) // without waiting for an hour
		checkWorld(t, store, "w", goldAt(0, 1, 2, 3))
	})
}

func TestAWriterThatWakesAfterItsLeaseRanOut(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, url := t.Context(), pgtest.New(t)
		store, proxy := connect(t, url), pgtest.NewProxy(t, url)
		config.Lease = 200 * time.Millisecond
		paused := openWriter(t, connect(t, proxy.URL()), "w", config)
		pause := func() {
			proxy.Refuse(true)
			proxy.Cut()
			log := must(store.Log(ctx, "w"))
			waitUntil(t, "the lease runs out", func() bool { return !must(log.World(ctx)).Live })
		}

		pause()
		proxy.Refuse(false)
		check(paused.Append(ctx, entriesOf(gold(0, 0)))) // nobody came meanwhile

		pause()
		record(t, store, "w", config, goldAt(1))
		proxy.Refuse(false)
		fails(t, paused.Append(ctx, entriesOf(gold(1, 1))), eventstore.ErrFenced)
		checkWorld(t, store, "w", goldAt(0, 1))
	})
}

func TestATakeoverWaitsForACommitUnderWay(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), newFaulty(t, eventstore.WriterConfig{})
	held := f.proxy.HoldCommit()
	appended := inBackground(func() error { return f.Append(ctx, entriesOf(gold(0, 0))) })
	<-held.Held()
	opened := inBackground(func() error {
		record(t, f.store, "w", eventstore.WriterConfig{Takeover: true}, goldAt(1))
		return nil
	})
	f.waitUntilBlocked(t)
	f.proxy.Refuse(true)
	held.CutClient()
	held.Release()
	check(opened())
	f.proxy.Refuse(false)
	check(appended()) // it landed, though its writer is fenced by now
	fails(t, f.Append(ctx, entriesOf(gold(2, 2))), eventstore.ErrFenced)
	checkWorld(t, f.store, "w", goldAt(0, 1))
}

func TestAWriterThatStallsInATransactionNeedsNoManualUnlock(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.New(t)
	store, proxy := connect(t, url), pgtest.NewProxy(t, url)
	stalled := openWriter(t, connect(t, proxy.URL()), "w", eventstore.WriterConfig{Lease: time.Second, SnapshotShare: -1})
	held := proxy.HoldCommit()
	appended := inBackground(func() error { return stalled.Append(ctx, entriesOf(gold(0, -1))) })
	<-held.Held()
	proxy.Refuse(true)
	record(t, store, "w", eventstore.WriterConfig{Takeover: true}, goldAt(0, 1))
	proxy.Refuse(false)
	fails(t, appended(), eventstore.ErrFenced)
	checkWorld(t, store, "w", goldAt(0, 1))
}

func TestOneOfManyWritersCreatesAndGetsAWorld(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	writers, errs := make([]*eventstore.Writer, 6), make([]error, 6)
	var group sync.WaitGroup
	for i := range writers {
		group.Go(func() { writers[i], errs[i] = store.OpenWriter(ctx, "w", eventstore.WriterConfig{Create: true}) })
	}
	group.Wait()
	winners := 0
	for i, w := range writers {
		if errs[i] == nil {
			winners++
			check(w.Append(ctx, entriesOf(gold(0, 0))))
			check(w.Close(ctx))
		} else {
			fails(t, errs[i], eventstore.ErrBusy)
		}
	}
	same(t, "writers and families", [2]int{winners, count(t, store, "worldstore.family")}, [2]int{1, 1})
}

func TestOpeningAndClosingAWriter(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	fails(t, failure(store.OpenWriter(ctx, "w", eventstore.WriterConfig{})), eventstore.ErrNotFound, `"w"`)
	for field, configs := range map[string][]eventstore.WriterConfig{
		"Lease":         {{Lease: time.Millisecond}, {Lease: -time.Second}, {Lease: math.MaxInt64}},
		"Patience":      {{Patience: -1}},
		"SnapshotShare": {{SnapshotShare: math.NaN()}, {SnapshotShare: math.Inf(1)}},
	} {
		for _, config := range configs {
			config.Create = true
			fails(t, failure(store.OpenWriter(ctx, "w", config)), ecs.ErrInvalid, field)
		}
	}
	check(openWriter(t, store, "unused", eventstore.WriterConfig{}).Close(ctx))
	same(t, "worlds left by writers that wrote nothing", count(t, store, "worldstore.world"), 0)

	w := openWriter(t, store, "w", eventstore.WriterConfig{})
	check(w.Append(ctx, entriesOf(gold(0, 0))))
	fails(t, w.Log().Drop(ctx, eventstore.DropOptions{}), eventstore.ErrBusy)
	check(w.Log().Drop(ctx, eventstore.DropOptions{Takeover: true}))
	record(t, store, "w", eventstore.WriterConfig{}, goldAt(7))
	fails(t, w.Append(ctx, entriesOf(gold(8, 8))), eventstore.ErrFenced, "dropped")
	fails(t, failure(w.Log().World(ctx)), eventstore.ErrNotFound)
	checkWorld(t, store, "w", goldAt(7))
}

// These variables make the test binary run [trade].
const traderURL, traderPacked = "WORLDSTORE_TEST_TRADER", "WORLDSTORE_TEST_TRADER_PACKED"

// transfer moves gold between two entities, which have 1,000 between them.
func transfer(tick ecs.Tick) ecs.Commit {
	c := gold(tick, int(tick*37%1000))
	c.Events = append(c.Events, ecs.Event{Entity: "2", Component: "Gold", Data: ecs.Value(fmt.Sprint(1000 - tick*37%1000))})
	return c
}

// trade resumes a world and prints each tick that is durable, until it is killed.
func trade(url string) {
	ctx := context.Background()
	store := must(eventstore.Open(ctx, url))
	config := eventstore.WriterConfig{Create: true, Packed: os.Getenv(traderPacked) == "true", Lease: 200 * time.Millisecond, SnapshotShare: 0.01}
	w, err := store.OpenWriter(ctx, "w", config)
	// The last COMMIT of the killed writer renews its lease, and can be late on a loaded machine.
	if errors.Is(err, eventstore.ErrBusy) {
		w, err = store.OpenWriter(ctx, "w", config)
	}
	check(err)
	for tick := w.World().Head + 1; ; tick += 2 {
		check(w.Append(ctx, entriesOf(transfer(tick), transfer(tick+1))))
		fmt.Println(tick + 1)
	}
}

func TestAWriterKilledAtRandomLosesNoDurableTick(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, url := t.Context(), pgtest.New(t)
		store := connect(t, url)
		for range 4 {
			trader := exec.CommandContext(ctx, must(os.Executable()))
			trader.Env = append(os.Environ(), traderURL+"="+url, traderPacked+"="+strconv.FormatBool(config.Packed))
			trader.Stderr = os.Stderr
			lines := bufio.NewScanner(must(trader.StdoutPipe()))
			check(trader.Start())
			durable := 0
			for left := 1 + rand.N(10); lines.Scan(); {
				durable = must(strconv.Atoi(lines.Text()))
				if left--; left == 0 {
					time.AfterFunc(rand.N(3*time.Millisecond), func() { _ = trader.Process.Kill() })
				}
			}
			if err := trader.Wait(); durable == 0 {
				t.Fatalf("the writer did not resume: %v", err)
			}
			if head := must(must(store.Log(ctx, "w")).World(ctx)).Head; head < ecs.Tick(durable) {
				t.Fatalf("tick %d was durable, and the head is %d", durable, head)
			}
		}
		var history []ecs.Commit
		for tick := range openWriter(t, store, "w", eventstore.WriterConfig{Takeover: true}).World().Head {
			history = append(history, transfer(tick+1))
		}
		checkWorld(t, store, "w", history)
	})
}

func TestAnEmptyURLIsRefused(t *testing.T) {
	t.Parallel()
	fails(t, failure(eventstore.Open(t.Context(), "")), ecs.ErrInvalid, "URL is empty")
}
