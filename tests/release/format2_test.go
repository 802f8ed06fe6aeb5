package release

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
)

const format2 = "testdata/format-2"

// In "crowd", entity i of 4,200 is a child of i/10 and has the Age i%7, until tick 2 gives entity 1 the Age 100.
func TestFormat2KeepsLargeSnapshots(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), openDump(t, format2, false)
	if report := must(must(store.Log(ctx, "crowd")).Verify(ctx, eventstore.VerifyOptions{})); len(report.Problems) > 0 {
		t.Error(report.Problems)
	}
	for tick := range ecs.Tick(3) {
		want := values{}
		for i := 1; i <= 4200; i++ {
			want[strconv.Itoa(i)] = map[string]ecs.Value{"ChildOf": ecs.Value(fmt.Sprintf(`"%d"`, i/10)), "Age": ecs.Value(strconv.Itoa(i % 7))}
		}
		if tick == 2 {
			want["1"]["Age"] = "100"
		}
		checkState(t, store, "crowd", expectedTick{Tick: tick, Written: want})
	}
	family := ecs.Selection{Entities: []string{"41"}, Descendants: true}
	if got := must(projection.Load(ctx, store, "crowd", ecs.Head(), projection.Options{Selection: family})).Len(); got != 111 {
		t.Errorf("entity 41 with its descendants makes %d entities, want 111", got)
	}
}

// TestFormat2KeepsWhatLiesBesideTheTicks reads what expected.jsonl does not describe.
func TestFormat2KeepsWhatLiesBesideTheTicks(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), openDump(t, format2, false)
	var got []string
	note := func(fields ...any) { got = append(got, strings.TrimSpace(fmt.Sprintln(fields...))) }
	expect := func(what string, want ...string) {
		t.Helper()
		if !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", what, got, want)
		}
		got = nil
	}

	for _, s := range must(must(store.Log(ctx, "arena")).Info(ctx)).Thinned {
		note(s.From, s.To, s.Every, s.KeepComponents)
	}
	expect("thinned stretches", "1 19 10 [Gold]")

	for _, p := range must(store.Policies(ctx)) {
		note(p.Pattern, p.Tiers, p.CompactAfter, p.KeepComponents)
	}
	expect("policies", "shard-* all:1d,1m:30d,1h:forever 5m0s [Gold]")

	for e, err := range store.Audit(ctx, "") {
		check(err)
		note(e.World, e.Name, e.Tick, e.Reason)
	}
	expect("the audit", "arena upgrade 36 patch 2", "arena thin -1 old", "arena erase -1 asked by [erased]", "east move 1 stuck")

	token := must(store.FindToken(ctx, strings.TrimSpace(string(must(os.ReadFile(format2+"/token.txt"))))))
	note(token.Name, slices.Sorted(slices.Values(token.Worlds)), slices.Sorted(slices.Values(token.Rights)))
	expect("the token", "support [arena shard-*] [operate read]")

	east := must(recorder.Open(ctx, store, "east", recorder.Config{StrictShapes: true}))
	if _, err := recorder.Track[string, struct{ X, Y, Z float64 }](east, "Pos"); !errors.Is(err, recorder.ErrShapeChanged) {
		t.Errorf("tracking a type with another field gave %v, want ErrShapeChanged", err)
	}
	must(recorder.Track[string, struct{ X, Y float64 }](east, "Pos"))
	check(east.Close(ctx))

	// Only p8 is under way, and it is upcast as it arrives.
	arena := must(recorder.Open(ctx, store, "arena", recorder.Config{UseStoredSchema: true}))
	for _, arrival := range must(arena.ReceiveNow(ctx)) {
		for _, c := range arrival.Changes {
			note(arrival.From, c.Entity, c.Component, c.After)
		}
	}
	expect("arrivals", `east player:8 Pos {"X":5,"Y":6}`, `east player:8/0 ChildOf "player:8"`, `east player:8/0 Item "rope"`)

	result := must(arena.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTick(49), Selection: ecs.Selection{Entities: []string{"player:7"}}}))
	for _, skip := range result.Skipped {
		note(skip.Entity, skip.Component)
	}
	expect("what a restore skips of the delivered transfer", "player:7 Pos")
	if _, err := arena.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTick(4)}); !errors.Is(err, eventstore.ErrThinned) {
		t.Errorf("restoring to an inexact tick gave %v, want ErrThinned", err)
	}
	check(arena.Close(ctx))
}
