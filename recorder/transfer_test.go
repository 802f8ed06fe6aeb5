package recorder_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
)

var annAndHers = ecs.Selection{Entities: []string{"ann"}, Descendants: true}

// openZone opens a world and, if there are events, commits them.
func openZone(t *testing.T, store *eventstore.Store, name string, cfg recorder.Config, events ...string) *recorder.Recorder {
	t.Helper()
	rec := must(recorder.Open(t.Context(), store, name, cfg))
	t.Cleanup(func() { _ = rec.Close(context.Background()) })
	if len(events) > 0 {
		write(t, rec, versioned(rec.Version(), delta(rec.NextTick(), events...)))
		check(t, rec.Confirm(rec.NextTick()-1), rec.Flush(t.Context()))
	}
	return rec
}

func wantStored(t *testing.T, store *eventstore.Store, world, want string) {
	t.Helper()
	state := must(must(store.Log(t.Context(), world)).State(t.Context(), ecs.Head(), eventstore.Filter{}))
	if got := strings.ReplaceAll(formatChanges(ecs.Diff(&ecs.State{}, state)), ":->", "="); got != want {
		t.Fatalf("%s has %s, want %s", world, got, want)
	}
}

func awaitArrival(t *testing.T, rec *recorder.Recorder) (arrivals []recorder.Arrival) {
	t.Helper()
	eventually(t, "a transfer arrives", func() bool { arrivals = rec.Receive(); return len(arrivals) > 0 })
	return arrivals
}

func wantWaiting(t *testing.T, store *eventstore.Store, problems ...string) {
	t.Helper()
	open := must(store.Transfers(t.Context(), ""))
	if !slices.EqualFunc(open, problems, func(t eventstore.Transfer, p string) bool { return strings.Contains(t.Problem, p) }) {
		t.Fatalf("under way: %+v, want the problems %q", open, problems)
	}
}

func TestAGameSendsAndReceives(t *testing.T) {
	store := newStore(t)
	for _, partial := range []bool{false, true} {
		ctx, from, to := t.Context(), fmt.Sprint("east", partial), fmt.Sprint("west", partial)
		const odd = `{"a<b":1.50,"s":"\u00e9\u0000"}`
		east := openZone(t, store, from, recorder.Config{Partial: partial}, "ann.Gold=1", "sword.ChildOf=\"ann\"", "sword.Odd="+odd, "bob.Gold=2", ".Rate=3")
		gold := must(recorder.Track[string, int](east, "Gold"))
		check(t, gold.Set("ann", 5))
		left := must(east.Send(to, annAndHers, recorder.SendOptions{}))
		if _, held := gold.Get("ann"); held || !slices.Equal(left.Entities, []string{"ann", "sword"}) {
			t.Fatalf("%v left, and the handle holds ann: %v", left.Entities, held)
		}
		wantWaiting(t, store)
		check(t, east.CommitSync(ctx, east.NextTick()))
		wantWaiting(t, store, "")

		// A receiver that stops before its commit has taken nothing.
		west := openZone(t, store, to, recorder.Config{Partial: partial}, "cat.Gold=7")
		awaitArrival(t, west)
		check(t, west.Close(ctx))
		west = openZone(t, store, to, recorder.Config{Partial: partial})
		gold = must(recorder.Track[string, int](west, "Gold"))
		arrivals := awaitArrival(t, west)
		if got, _ := gold.Get("ann"); got != 5 || arrivals[0].Transfer != left.Transfer || arrivals[0].From != from {
			t.Fatalf("ann has %d gold after %+v", got, arrivals)
		}
		check(t, west.CommitSync(ctx, west.NextTick()), west.Close(ctx))
		wantStored(t, store, from, ".Rate=3 bob.Gold=2")
		wantStored(t, store, to, `ann.Gold=5 cat.Gold=7 sword.ChildOf="ann" sword.Odd=`+odd)
		var rows int
		check(t, store.Pool().QueryRow(ctx, "SELECT (SELECT count(*) FROM worldstore.transfer) + (SELECT count(*) FROM worldstore.receipt)").Scan(&rows))
		if rows != 0 {
			t.Errorf("%d rows are left behind", rows)
		}
	}
}

func TestATransferIsUpcastAndRenumbered(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	schema := parseSchema(`
refs: {Friend: ["."]}
versions:
  - version: 2
    steps:
    - entity_jq: {with: [Gold], reads: [Rate], program: '.Gold *= $resources.Rate'}`)
	east := openZone(t, store, "east", recorder.Config{}, "ann.Gold=2", `ann.Friend="bob"`, `sword.ChildOf="ann"`, "bob.Gold=1", `cub.ChildOf="bob"`, ".Rate=10")
	west := openZone(t, store, "west", recorder.Config{Schema: schema, IDPrefix: "w:"}, "ann.Gold=1", ".Rate=1")
	must(east.Move(ctx, "west", annAndHers, recorder.SendOptions{NewIDs: true}))
	arrivals := must(west.ReceiveNow(ctx))
	wantStored(t, store, "west", `.Rate=1 ann.Gold=1 w:1.Friend="bob" w:1.Gold=20 w:2.ChildOf="w:1"`)
	if a := arrivals[0]; a.IDs["sword"] != "w:2" || len(a.Warnings) != 1 || a.Warnings[0].Target != "bob" {
		t.Errorf("arrival: %+v", a)
	}
	if left := must(east.Move(ctx, "west", ecs.Selection{Entities: []string{"bob"}}, recorder.SendOptions{})); len(left.Warnings) != 1 || left.Warnings[0].Entity != "cub" {
		t.Errorf("the child that stays gets the warnings %v", left.Warnings)
	}
	must(west.ReceiveNow(ctx))
	must(west.Move(ctx, "east", annAndHers, recorder.SendOptions{}))
	must(east.ReceiveNow(ctx))
	wantWaiting(t, store, `world "east" is in version 1`)
}

func TestATransferWaitsAndIsReturned(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	east := openZone(t, store, "east", recorder.Config{}, "ann.Gold=1")
	check(t, openZone(t, store, "taken", recorder.Config{}, "ann.Gold=2").Close(ctx))
	check(t, openZone(t, store, "dropped", recorder.Config{}, "x.Gold=2").Close(ctx))
	check(t, openZone(t, store, "strict", recorder.Config{}, "x.Gold=true").Close(ctx))
	for to, problem := range map[string]string{"taken": `"ann" is taken`, "strict": `"Gold"`, "dropped": "", "absent": ""} {
		left := must(east.Move(ctx, to, annAndHers, recorder.SendOptions{}))
		if to == "dropped" {
			check(t, must(store.Log(ctx, to)).Drop(ctx, eventstore.DropOptions{}))
		}
		var receiver *recorder.Recorder
		if to != "absent" { // a new world under a dropped one's name is not the one that was meant
			receiver = openZone(t, store, to, recorder.Config{Partial: true})
			if to == "strict" {
				must(recorder.Track[string, bool](receiver, "Gold"))
			}
			must(receiver.ReceiveNow(ctx))
		}
		wantWaiting(t, store, problem)
		must(store.ReturnTransfer(ctx, left.Transfer))
		must(store.ReturnTransfer(ctx, left.Transfer))
		if receiver == nil {
			receiver = openZone(t, store, to, recorder.Config{})
		}
		if got := must(receiver.ReceiveNow(ctx)); len(got) > 0 {
			t.Fatalf("%s received what was returned", to)
		}
		must(east.ReceiveNow(ctx))
		wantStored(t, store, "east", "ann.Gold=1")
		_, err := store.ReturnTransfer(ctx, left.Transfer)
		wantError(t, err, eventstore.ErrNotFound)
	}
}

func TestDeliveringAndReturningCompete(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	east, west := openZone(t, store, "east", recorder.Config{}, "x.Gold=0"), openZone(t, store, "west", recorder.Config{}, "x.Gold=0")
	for i := range 15 {
		id := fmt.Sprint("p", i)
		write(t, east, delta(east.NextTick(), id+".Gold=1"))
		left := must(east.Move(ctx, "west", ecs.Selection{Entities: []string{id}}, recorder.SendOptions{}))
		var returning sync.WaitGroup
		var err error
		returning.Go(func() { _, err = store.ReturnTransfer(ctx, left.Transfer) })
		there := must(west.ReceiveNow(ctx))
		returning.Wait()
		back := must(east.ReceiveNow(ctx))
		if len(there)+len(back) != 1 || (err == nil) != (len(back) == 1) || err != nil && !errors.Is(err, eventstore.ErrNotFound) {
			t.Fatalf("%d arrived and %d came back; the return gave %v", len(there), len(back), err)
		}
	}
}

func TestARestoreSkipsTravellers(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	east := openZone(t, store, "east", recorder.Config{}, "ann.Gold=1", "bob.Gold=2", "dan.Gold=4")
	west := openZone(t, store, "west", recorder.Config{}, "cat.Gold=3")
	must(east.Move(ctx, "west", annAndHers, recorder.SendOptions{}))
	must(west.Move(ctx, "east", ecs.Selection{With: []string{"Gold"}}, recorder.SendOptions{}))
	must(east.ReceiveNow(ctx))
	write(t, east, delta(east.NextTick(), "bob.Gold=9"))
	must(east.Send("west", ecs.Selection{Entities: []string{"dan"}}, recorder.SendOptions{})) // not committed yet
	result := must(east.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTick(0)}))
	wantStored(t, store, "east", "bob.Gold=2 cat.Gold=3")
	if got := fmt.Sprint(result.Warnings); len(result.Skipped) != 3 || !strings.Contains(got, `"ann", which left by a transfer at tick 1`) || !strings.Contains(got, `"cat", which arrived`) {
		t.Errorf("skipped %v, with the warnings %s", result.Skipped, got)
	}
	wantWaiting(t, store, "", "")

	// So does one in a fork, and across steps that rename and split.
	must(east.Log().Fork(ctx, "fork", ecs.Head()))
	fork := openZone(t, store, "fork", recorder.Config{Partial: true, Schema: parseSchema(`
versions:
  - version: 2
    steps:
    - rename_ids: {program: '"p:" + .'}
    - spawn_jq: {with: [Gold], program: '{($id): ., ($id + "/purse"): {Coins: .Gold}}'}`)})
	must(fork.Upgrade(ctx))
	must(fork.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTick(0)}))
	wantStored(t, store, "fork", "p:bob.Gold=2 p:bob/purse.Coins=2 p:cat.Gold=3 p:cat/purse.Coins=3")
}

func TestTransfersOutliveRewindPruneAndDrop(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	east, west := openZone(t, store, "east", recorder.Config{}, "ann.Gold=1", "bob.Gold=2"), openZone(t, store, "west", recorder.Config{}, "cat.Gold=3")
	left := must(east.Move(ctx, "west", annAndHers, recorder.SendOptions{}))
	check(t, west.Close(ctx))
	_, err := east.Log().Rewind(ctx, ecs.AtTick(0), eventstore.RewindOptions{KeepAs: "old", Takeover: true})
	wantError(t, err, eventstore.ErrConflict, "transfer at tick 1")
	check(t, east.CommitSync(ctx, 2), east.Close(ctx)) // the refusal fenced nobody
	must(east.Log().Prune(ctx, ecs.Head(), eventstore.PruneOptions{}))
	check(t, east.Log().Drop(ctx, eventstore.DropOptions{}))
	_, err = store.ReturnTransfer(ctx, left.Transfer)
	wantError(t, err, eventstore.ErrNotFound, "nowhere to return to")

	must(west.Log().Fork(ctx, "fork", ecs.Head()))
	must(west.Log().Rewind(ctx, ecs.AtTick(0), eventstore.RewindOptions{KeepAs: "old"}))
	for _, name := range []string{"fork", "old", "west"} {
		rec := openZone(t, store, name, recorder.Config{})
		if got := must(rec.ReceiveNow(ctx)); (len(got) == 1) != (name == "west") {
			t.Fatalf("%s received %v", name, got)
		}
		check(t, rec.Close(ctx))
	}
	log := must(store.Log(ctx, "west"))
	_, err = log.Rewind(ctx, ecs.AtTick(0), eventstore.RewindOptions{KeepAs: "older"})
	wantError(t, err, eventstore.ErrConflict)
	must(log.Rewind(ctx, ecs.AtTick(0), eventstore.RewindOptions{KeepAs: "older", AcrossTransfers: true}))
	wantWaiting(t, store)
}

func TestRollbackAndReplayOfTransfers(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	cfg := recorder.Config{MaxUnconfirmed: 4}
	east, west := openZone(t, store, "east", cfg, "ann.Gold=1"), openZone(t, store, "west", cfg, "cat.Gold=3")
	must(east.Send("west", annAndHers, recorder.SendOptions{}))
	commit(t, east)
	if got := formatChanges(must(east.Rollback(0))); got != "ann.Gold:->1" {
		t.Fatalf("the rollback gives %s", got)
	}
	check(t, east.CommitSync(ctx, 1))
	wantWaiting(t, store)
	must(east.Send("west", annAndHers, recorder.SendOptions{}))
	check(t, east.CommitSync(ctx, 2))

	awaitArrival(t, west)
	commit(t, west)
	must(west.Rollback(0))
	awaitArrival(t, west)
	declined := errors.New("declined")
	wantError(t, west.CommitTx(ctx, 1, func(context.Context, pgx.Tx) error { return declined }), declined)
	awaitArrival(t, west)
	check(t, west.CommitSync(ctx, 1), west.CommitSync(ctx, 2))
	wantStored(t, store, "west", "ann.Gold=1 cat.Gold=3")

	for world, steps := range map[string]int{"east": 2, "west": 1} {
		result := must(recorder.Replay(ctx, store, world, func(rec *recorder.Recorder) (recorder.StepFunc, error) {
			return func(tick ecs.Tick, _ ecs.Value) (err error) {
				if rec.Receive(); world == "east" && tick == 2 {
					_, err = rec.Send("west", annAndHers, recorder.SendOptions{})
				}
				return err
			}, nil
		}, recorder.ReplayOptions{Fork: "again-" + world}))
		if result.Divergence != nil || result.Steps != steps {
			t.Errorf("replay of %s: %+v", world, result)
		}
	}
	wantWaiting(t, store)
}

func TestTransfersThatAreRefused(t *testing.T) {
	store := newStore(t)
	east := openZone(t, store, "east", recorder.Config{}, "ann.Gold=1")
	for words, selection := range map[string]ecs.Selection{
		"names no entities": {}, "travel whole": {Entities: []string{"ann"}, Only: []string{"Gold"}}, "matches no entity": {With: []string{"Hat"}},
	} {
		_, err := east.Send("west", selection, recorder.SendOptions{})
		wantError(t, err, ecs.ErrInvalid, words)
	}
	_, err := east.Send("west", ecs.Selection{Entities: []string{"ann", "bob"}}, recorder.SendOptions{})
	wantError(t, err, eventstore.ErrNotFound, "bob")
	partial := openZone(t, store, "north", recorder.Config{Partial: true}, "cat.Gold=1")
	check(t, partial.Unload("cat"))
	_, err = partial.Send("west", ecs.Selection{Entities: []string{"cat"}}, recorder.SendOptions{})
	wantError(t, err, eventstore.ErrNotFound, "those that are loaded")
	for _, to := range []string{"east", "", "a\nb"} {
		_, err = east.Send(to, annAndHers, recorder.SendOptions{})
		wantError(t, err, ecs.ErrInvalid)
	}
	check(t, east.CommitSync(t.Context(), 1))
	wantStored(t, store, "east", "ann.Gold=1")

	old := openZone(t, connect(t, pgtest.Format1(t)), "east", recorder.Config{}, "ann.Gold=1")
	_, err = old.Send("west", annAndHers, recorder.SendOptions{})
	wantError(t, err, eventstore.ErrNotFinalized)
}

func TestAPartialSendLeavesNoDescendantBehind(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	rec := openRealm(t, store, recorder.Config{}, `ann.Gold=1`, `bag.ChildOf="ann"`, `gem.ChildOf="bag"`, `gift.Gold=2`, `ring.Gold=3`)
	parents := must(recorder.Track[string, string](rec, "ChildOf"))
	refused := func(words ...string) {
		t.Helper()
		wantError(t, second(rec.Send("west", annAndHers, recorder.SendOptions{})), recorder.ErrNotLoaded, words...)
		must(rec.Load(ctx, annAndHers))
	}
	must(rec.Load(ctx, ecs.Selection{Entities: []string{"ann"}}))
	refused(`"ann"`)
	check(t, rec.Unload("gem"))
	refused(`"bag"`)
	check(t, parents.Set("gift", "ann"), rec.CommitSync(ctx, 1))
	refused(`"ann"`)
	check(t, parents.Set("ring", "gift"), rec.CommitSync(ctx, 2))
	if rec.Evict(); rec.Resident("ring") {
		t.Fatal("the ring is still in memory")
	}
	refused(`"gift"`)
	check(t, parents.Set(string(rec.NewID()), "bag"))
	if left := must(rec.Send("west", annAndHers, recorder.SendOptions{})); fmt.Sprint(left.Entities) != "[1 ann bag gem gift ring]" {
		t.Errorf("%v left", left.Entities)
	}
}

func TestASendNoticesAChildThatCameWhileItsParentWasBeingLoaded(t *testing.T) {
	_, proxied, proxy := behindProxy(t)
	rec := openRealm(t, proxied, onlyTicksCommit, `ann.Gold=1`)
	parents := must(recorder.Track[string, string](rec, "ChildOf"))
	held := proxy.HoldCommit()
	check(t, rec.StartLoad(annAndHers))
	<-held.Held()
	gift := string(rec.NewID())
	check(t, parents.Set(gift, "ann"), rec.Unload(gift))
	held.Release()
	wantChanges(t, finishedLoad(t, rec).Changes, `ann.Gold:->1`)
	wantError(t, second(rec.Send("west", annAndHers, recorder.SendOptions{})), recorder.ErrNotLoaded, `such as "1"`)
}
