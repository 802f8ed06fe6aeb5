package eventstore_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

// hourly has ticks 0 to 99, of which the last is half an hour old.
func hourly() []ecs.Commit {
	history, now := make([]ecs.Commit, 100), time.Now()
	for i := range history {
		history[i] = gold(ecs.Tick(i), i)
		history[i].Time = now.Add(time.Duration(i-100)*time.Hour + 30*time.Minute)
	}
	return history
}

func retain(t *testing.T, store *eventstore.Store, pattern, tiers string) {
	t.Helper()
	must(store.SetPolicy(t.Context(), eventstore.Policy{Pattern: pattern, Tiers: must(eventstore.ParseTiers(tiers))}))
}

func maintain(t *testing.T, store *eventstore.Store, options eventstore.MaintainOptions) []eventstore.MaintainReport {
	t.Helper()
	reports := must(collect(store.Maintain(t.Context(), options)))
	for _, r := range reports {
		check(r.Err)
	}
	return reports
}

// keptTicks lists the ticks before one, having checked each one's state.
func keptTicks(t *testing.T, log *eventstore.Log, before ecs.Tick) (ticks []ecs.Tick) {
	t.Helper()
	for _, h := range must(collect(log.Headers(t.Context(), must(log.World(t.Context())).First, before-1))) {
		ticks = append(ticks, h.Tick)
		same(t, "gold", must(log.State(t.Context(), ecs.AtTick(h.Tick), eventstore.Filter{})).Value("1", "Gold"), ecs.Value(fmt.Sprint(h.Tick)))
	}
	same(t, "problems", must(log.Verify(t.Context(), eventstore.VerifyOptions{})).Problems, nil)
	return ticks
}

func TestPolicyKeepsItsTiersAndTaggedStates(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	log := record(t, store, "w", eventstore.WriterConfig{}, hourly())
	other := record(t, store, "whole", eventstore.WriterConfig{}, hourly())
	for _, tick := range []ecs.Tick{3, 12, 21, 55} {
		must(log.Tag(ctx, fmt.Sprint("t", tick), ecs.AtTick(tick), eventstore.TagOptions{}))
	}
	retain(t, store, "*", "all:1h")
	retain(t, store, "wh*", "all:forever")
	retain(t, store, "w", "all:10h,5:30h,20:65h")
	foretold := maintain(t, store, eventstore.MaintainOptions{DryRun: true})[0]
	same(t, "after a dry run", len(keptTicks(t, log, 100)), 100)
	done := maintain(t, store, eventstore.MaintainOptions{})[0]
	same(t, "the dry run", [2]int64{foretold.Commits, foretold.Events}, [2]int64{done.Commits, done.Events})
	same(t, "ticks", keptTicks(t, log, 92), []ecs.Tick{3, 12, 21, 34, 39, 55, 59, 64, 69, 74, 79, 84, 89, 90, 91})
	same(t, "the other world", len(keptTicks(t, other, 100)), 100)
	again := maintain(t, store, eventstore.MaintainOptions{})[0]
	same(t, "a second pass", again.Commits+again.Events+again.Packed, 0)

	check(log.DeleteTag(ctx, "t12"))
	retain(t, store, "w", "all:10h,5:30h,20:38h")
	maintain(t, store, eventstore.MaintainOptions{})
	same(t, "ticks", keptTicks(t, log, 70), []ecs.Tick{3, 21, 55, 59, 64, 69})
	check(other.Drop(ctx, eventstore.DropOptions{}))
	same(t, "stored events", count(t, store, "worldstore.events"), int(must(log.Info(ctx)).Events))
	check(log.Drop(ctx, eventstore.DropOptions{}))
	same(t, "left over", count(t, store, "worldstore.thinning")+count(t, store, "worldstore.maintenance")+count(t, store, "worldstore.segment"), 0)
}

func TestAPolicyForOneWorldFitsNoOther(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	named, other := record(t, store, "a[1]", eventstore.WriterConfig{}, hourly()), record(t, store, "a1", eventstore.WriterConfig{}, hourly())
	retain(t, store, "a[1]", "all:50h")
	maintain(t, store, eventstore.MaintainOptions{})
	same(t, "first ticks", [2]ecs.Tick{must(named.World(t.Context())).First, must(other.World(t.Context())).First}, [2]ecs.Tick{49, 0})
	check(store.DeletePolicy(t.Context(), "a[1]"))
}

func TestAPolicyForOneWorldBeatsAnOlderGlobOfTheSameText(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	retain(t, store, "a[1]", "all:10h")
	named := record(t, store, "a[1]", eventstore.WriterConfig{}, hourly())
	retain(t, store, "a[1]", "all:50h")
	maintain(t, store, eventstore.MaintainOptions{})
	same(t, "first tick", must(named.World(t.Context())).First, 49)
}

func TestTheEstimateIsWithinAFactorOfTwo(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, config eventstore.WriterConfig) {
		ctx, store, history, now := t.Context(), newStore(t), randomHistory(4, 1, 1500, 300, 12), time.Now()
		for i := range history { // over four hours, so that every tier is full
			history[i].Tick, history[i].Time = ecs.Tick(i), now.Add(time.Duration(i-len(history))*10*time.Second)
		}
		w := openWriter(t, store, "w", config)
		check(w.Append(ctx, entriesOf(history...)))
		check(w.Close(ctx))
		retain(t, store, "w", "all:30m,2m:2h,10m:4h")
		estimate := maintain(t, store, eventstore.MaintainOptions{DryRun: true})[0].Estimate
		maintain(t, store, eventstore.MaintainOptions{})
		left := must(w.Log().Info(ctx)).Bytes
		if t.Logf("estimated %+v, and %d bytes are left", estimate, left); estimate.Bytes > 2*left || left > 2*estimate.Bytes || estimate.BytesPerDay != 0 {
			t.Fail()
		}
	})
}

func TestOneWrongClockChangesNoRetention(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	retain(t, store, "*", "all:50h")
	for i, wrong := range []time.Time{time.Unix(0, 0), time.Now().Add(-time.Minute), time.Now().AddDate(50, 0, 0)} {
		for _, tick := range []int{0, 20, 74, 99} {
			history := hourly()
			history[tick].Time = wrong
			record(t, store, fmt.Sprint(i, "-", tick), eventstore.WriterConfig{Packed: true}, history)
		}
	}
	maintain(t, store, eventstore.MaintainOptions{})
	for _, w := range must(store.Worlds(t.Context())) {
		same(t, "the first tick of "+w.Name, w.First, 49)
	}
}

func TestReadModelHoldsRetentionBack(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), newStore(t)
	log := record(t, store, "w", eventstore.WriterConfig{}, hourly())
	check(log.MoveCheckpoint(ctx, eventstore.CheckpointMove{To: eventstore.Checkpoint{Name: "scores", Tick: 25}}, func(context.Context, pgx.Tx) error { return nil }))
	same(t, "thin", must(log.Thin(ctx, ecs.Head(), every(10))), eventstore.ThinReport{Commits: 17, Events: 17, HeldBy: "scores"})
	retain(t, store, "w", "all:10h,10:50h")
	same(t, "held by", maintain(t, store, eventstore.MaintainOptions{})[0].HeldBy, "scores")
	same(t, "ticks", keptTicks(t, log, 28), []ecs.Tick{25, 26, 27})
	same(t, "health", must(log.Health(ctx)).HeldBy, "scores")

	check(log.DeleteCheckpoint(ctx, "scores"))
	retain(t, store, "w", "all:10h,10:50h")
	for range 2 {
		defer store.StartMaintainer(ctx)()
	}
	waitUntil(t, "the maintainers are done", func() bool { return must(log.Health(ctx)).HeldBy == "" })
	same(t, "ticks", keptTicks(t, log, 91), []ecs.Tick{49, 59, 69, 79, 89, 90})
}

func TestBadPoliciesAreRefused(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", "all", "all:", "all:0s", "all:30", "all:1M", "0:1d", "-5:1d", "1d:1m", "all:1d,", "all:1d,1m:1d", "1m:1d,all:2d", "1h:1d,1m:2d", "all:forever,1m:forever"} {
		fails(t, failure(eventstore.ParseTiers(text)), ecs.ErrInvalid)
	}
	ctx, store, tiers := t.Context(), connect(t, pgtest.Format1(t)), must(eventstore.ParseTiers("all:1d"))
	for _, policy := range []eventstore.Policy{{Pattern: "*"}, {Tiers: tiers}, {Pattern: "[", Tiers: tiers}, {Pattern: "*", Tiers: eventstore.Tiers{{}}}} {
		fails(t, failure(store.SetPolicy(ctx, policy)), ecs.ErrInvalid)
	}
	fails(t, failure(store.SetPolicy(ctx, eventstore.Policy{Pattern: "*", Tiers: tiers})), eventstore.ErrNotFinalized)
	fails(t, failure(record(t, store, "w", eventstore.WriterConfig{}, goldAt(0, 1)).Thin(ctx, ecs.Head(), every(5))), eventstore.ErrNotFinalized)
}
