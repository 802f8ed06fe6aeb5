package eventstore_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

// manyVersions is a history that takes several steps to compact, since a segment has one version.
func manyVersions(commits int) []ecs.Commit {
	history := randomHistory(4, 0, commits, 8, 5)
	for i := range history {
		history[i].Version = 1 + i/6
	}
	return history
}

func replay(history []ecs.Commit) values {
	var state ecs.State
	for _, commit := range history {
		state.Apply(commit)
	}
	return valuesOf(&state)
}

func TestCompactingUpToEveryTickOfAHistoryWithGaps(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store := t.Context(), newStore(t)
		history := goldAt(0, 10, 20, 30, 31, 40, 50, 60, 70)
		history[4].Events = nil
		log := record(t, store, "w", config, history)
		must(log.Fork(ctx, "fork", ecs.AtTick(20)))
		for _, i := range []int{0, 2, 1, 5, 3, 8, 4, 7, 6} {
			must(log.Compact(ctx, ecs.AtTick(history[i].Tick)))
			must(must(store.Log(ctx, "fork")).Compact(ctx, ecs.Head()))
			same(t, "commits", must(collect(log.Commits(ctx, 0, 70))), history)
		}
		checkWorld(t, store, "w", history)
		checkWorld(t, store, "fork", history[:3])
		same(t, "rows before the head", count(t, store, "worldstore.event WHERE tick < 70"), 0)
	})
}

func TestARetentionPolicyHasNothingToDoOnAYoungWorld(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	log := record(t, store, "w", eventstore.WriterConfig{}, goldAt(5, 6))
	for _, before := range []ecs.Position{ecs.AtTime(epoch.Add(-time.Hour)), ecs.BeforeHead(100)} {
		same(t, "prune", must(log.Prune(ctx, before, eventstore.PruneOptions{})), eventstore.PruneReport{First: 5})
	}
	for _, before := range []ecs.Position{ecs.AtTick(4), ecs.AtTick(7)} {
		fails(t, failure(log.Compact(ctx, before)), eventstore.ErrOutOfRange)
		fails(t, failure(log.Prune(ctx, before, eventstore.PruneOptions{})), eventstore.ErrOutOfRange)
	}
	checkWorld(t, store, "w", goldAt(5, 6))
}

// interrupt cancels a call ever later, until it gets through, and runs between after each try.
func interrupt(t *testing.T, wire *tripwire, call func(context.Context) error, between func()) {
	t.Helper()
	for n := 2; ; n += 3 {
		ctx, cancel := context.WithCancel(t.Context())
		wire.arm(n, cancel)
		err := call(ctx)
		wire.disarm()
		cancel()
		if err == nil && n > 2 {
			return
		}
		fails(t, err, context.Canceled)
		between()
	}
}

func TestCompactAndPruneAreCancelledAndRunAgainBesideAWriter(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, url := t.Context(), pgtest.New(t)
		store := connect(t, url)
		wired, wire := connectTripwire(t, url)
		history, written := manyVersions(200), 30
		config.SnapshotShare = 0.01
		record(t, store, "w", config, history[:written])
		w, log := openWriter(t, store, "w", config), must(wired.Log(ctx, "w"))
		play := func() {
			check(w.Append(ctx, entriesOf(history[written])))
			written++
			same(t, "the head", valuesOf(must(w.Log().State(ctx, ecs.Head(), eventstore.Filter{}))), replay(history[:written]))
			same(t, "an old tick", stateBySQL(t, store, "w", history[21].Tick), replay(history[:22]))
		}

		interrupt(t, wire, func(ctx context.Context) error { return failure(log.Compact(ctx, ecs.AtTick(history[28].Tick))) }, play)
		same(t, "rows left", count(t, store, "worldstore.event WHERE tick < $1", history[28].Tick), 0)
		checkWorld(t, store, "w", history[:written])

		unswept := false
		interrupt(t, wire, func(ctx context.Context) error {
			return failure(log.Prune(ctx, ecs.AtTick(history[20].Tick), eventstore.PruneOptions{}))
		}, func() {
			play()
			unswept = unswept || storedCommits(t, store) > count(t, store, "worldstore.commits")
		})
		same(t, "a prune was cut short while freeing space", unswept, true)
		same(t, "commits stored", storedCommits(t, store), written-20)
		checkWorld(t, store, "w", prunedAt(history[:written], 20))
	})
}

func TestADropThatIsCutShortIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.New(t)
	store := connect(t, url)
	wired, wire := connectTripwire(t, url)
	for _, forked := range []bool{false, true} {
		kept := 0
		if log := record(t, store, "w", eventstore.WriterConfig{}, goldAt(0, 1, 2, 3)); forked {
			kept = 2
			must(log.Fork(ctx, "fork", ecs.AtTick(1)))
		}
		log := must(wired.Log(ctx, "w"))
		cutShort, cancel := context.WithCancel(ctx)
		var cancelOnceDropped func()
		cancelOnceDropped = func() {
			if count(t, store, "worldstore.worlds WHERE name = 'w'") == 0 {
				cancel()
			} else {
				wire.arm(1, cancelOnceDropped)
			}
		}
		wire.arm(1, cancelOnceDropped)
		fails(t, log.Drop(cutShort, eventstore.DropOptions{}), context.Canceled, "is dropped")
		cancel()
		same(t, "commits before", storedCommits(t, store), 4)
		check(record(t, store, "other", eventstore.WriterConfig{}, goldAt(0)).Drop(ctx, eventstore.DropOptions{}))
		same(t, "commits after", storedCommits(t, store), kept)
	}
	checkWorld(t, store, "fork", goldAt(0, 1))
}

// Each change happens before each statement of a load in turn.
func TestALoadThatAChangeOvertakesIsRightOrFails(t *testing.T) {
	type change struct {
		apply   func(context.Context, *eventstore.Log) error
		allowed error
	}
	history := manyVersions(12)
	target := ecs.AtTick(history[8].Tick)
	changes := []change{
		{func(ctx context.Context, l *eventstore.Log) error { return failure(l.Compact(ctx, ecs.Head())) }, nil},
		{func(ctx context.Context, l *eventstore.Log) error {
			return failure(l.Prune(ctx, ecs.Head(), eventstore.PruneOptions{}))
		}, eventstore.ErrPruned},
		{func(ctx context.Context, l *eventstore.Log) error { return l.Drop(ctx, eventstore.DropOptions{}) }, eventstore.ErrNotFound},
		{func(ctx context.Context, l *eventstore.Log) error {
			return failure(l.Rewind(ctx, ecs.First(), eventstore.RewindOptions{KeepAs: "old " + l.Name()}))
		}, eventstore.ErrRewound},
	}
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, url := t.Context(), pgtest.New(t)
		store := connect(t, url)
		wired, wire := connectTripwire(t, url)
		config.SnapshotShare = 0.003
		for i, change := range changes {
			for n, tripped := 2, true; tripped; n += 2 {
				name := fmt.Sprint(i, "/", n)
				direct := record(t, store, name, config, history)
				log := must(wired.Log(ctx, name))
				wire.arm(n, func() { check(change.apply(ctx, direct)) })
				state, err := log.State(ctx, target, eventstore.Filter{})
				if tripped = wire.disarm(); err == nil {
					same(t, "state "+name, valuesOf(state), replay(history[:9]))
				} else if !errors.Is(err, change.allowed) {
					t.Fatalf("%s: %v", name, err)
				}
			}
		}
	})
}

func TestASnapshotThatAPruneOrADropOvertakesLeavesNothing(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.New(t)
	store := connect(t, url)
	wired, wire := connectTripwire(t, url)
	for _, drop := range []bool{true, false} {
		direct := record(t, store, "w", eventstore.WriterConfig{}, goldAt(0, 1))
		log := must(wired.Log(ctx, "w"))
		wire.arm(4, func() { // while it loads
			if drop {
				check(direct.Drop(ctx, eventstore.DropOptions{}))
			} else {
				must(direct.Prune(ctx, ecs.Head(), eventstore.PruneOptions{}))
			}
		})
		if _, taken, err := log.Snapshot(ctx); taken || errors.Is(err, eventstore.ErrNotFound) != drop || !wire.disarm() {
			t.Fatalf("taken: %v, error: %v", taken, err)
		}
		same(t, "pages", count(t, store, "worldstore.snapshot_page"), 0)
	}
}

func TestAFamilyUnderEverythingAtOnce(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store, history := t.Context(), newStore(t), manyVersions(90)
		config.SnapshotShare = 0.005
		w := openWriter(t, store, "w", config)
		log := w.Log()
		check(w.Append(ctx, entriesOf(history[:10]...)))
		upTo := func(tick ecs.Tick) []ecs.Commit {
			return history[:1+slices.IndexFunc(history, func(c ecs.Commit) bool { return c.Tick == tick })]
		}
		agrees := func(log *eventstore.Log) error {
			state, err := log.State(ctx, ecs.Head(), eventstore.Filter{})
			if err == nil && fmt.Sprint(valuesOf(state)) != fmt.Sprint(replay(upTo(state.Tick))) {
				return fmt.Errorf("%s has the wrong state at %d", log.Name(), state.Tick)
			}
			return err
		}
		chores := []func(round int) error{
			func(int) error { return agrees(log) },
			func(int) error { return failure(log.Compact(ctx, ecs.Head())) },
			func(int) error { _, _, err := log.Snapshot(ctx); return err },
			func(int) error { return failure(log.Prune(ctx, ecs.BeforeHead(3), eventstore.PruneOptions{})) },
			func(round int) error {
				name := fmt.Sprint("fork ", round)
				if _, err := log.Fork(ctx, name, ecs.Head()); err != nil {
					return err
				}
				fork := must(store.Log(ctx, name))
				return errors.Join(failure(fork.Compact(ctx, ecs.Head())), agrees(fork), fork.Drop(ctx, eventstore.DropOptions{}))
			},
		}
		for round, commits := range slices.Collect(slices.Chunk(history[10:], 8)) {
			var waits []func() error
			for _, chore := range chores {
				waits = append(waits, inBackground(func() error { return chore(round) }))
			}
			var err error
			for pair := range slices.Chunk(commits, 2) {
				err = errors.Join(err, w.Append(ctx, entriesOf(pair...)))
			}
			for _, wait := range waits {
				err = errors.Join(err, wait())
			}
			if err != nil {
				t.Fatalf("round %d: %v", round, err)
			}
		}
		first := len(upTo(must(log.World(ctx)).First)) - 1
		checkWorld(t, store, "w", prunedAt(history, first))
		same(t, "commits stored", storedCommits(t, store), len(history)-first)
	})
}
