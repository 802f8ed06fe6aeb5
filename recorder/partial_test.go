package recorder_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

// openRealm stores values at tick 0, and opens the world partially.
func openRealm(t *testing.T, store *eventstore.Store, cfg recorder.Config, values ...string) *recorder.Recorder {
	t.Helper()
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0, values...))
	cfg.Partial = true
	return restart(t, store, rec, cfg)
}

func family(ids ...string) ecs.Selection { return ecs.Selection{Entities: ids, Descendants: true} }

func wantChanges(t *testing.T, got []ecs.Change, want string) {
	t.Helper()
	if text := formatChanges(got); text != want {
		t.Errorf("the changes are %q, want %q", text, want)
	}
}

func held(rec *recorder.Recorder) []ecs.Change { return ecs.Diff(&ecs.State{}, must(rec.State())) }

func finishedLoad(t *testing.T, rec *recorder.Recorder) (result recorder.LoadResult) {
	t.Helper()
	eventually(t, "a load has finished", func() bool {
		for _, result = range rec.FinishedLoads() {
			return true
		}
		return false
	})
	return result
}

func TestLoadingAndUnloading(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	rec := openRealm(t, store, recorder.Config{FlushInterval: time.Hour},
		`.Day=1`, `ann.Gold=1`, `bob.Gold=2`, `bob.Name="B"`, `bag.ChildOf="bob"`, `gem.ChildOf="bag"`)
	gold, parents := must(recorder.Track[string, int](rec, "Gold")), must(recorder.Track[string, string](rec, "ChildOf"))
	wantChanges(t, held(rec), `.Day:->1`)
	wantChanges(t, must(rec.Load(ctx, family("ann", "nobody"))), `ann.Gold:->1`)

	// Bob is offline, and the bag is not loaded either.
	check(t, gold.Set("bob", 3), parents.Set("bag", "ann"), gold.Sync(maps.All(map[string]int{"ann": 5})), rec.Unload("ann"))
	commit(t, rec)
	wantChanges(t, held(rec), `.Day:->1`)
	if n := rec.Evict(); n != 3 {
		t.Errorf("%d entities are in memory before the tick is durable", n)
	}
	wantChanges(t, must(rec.Load(ctx, family("ann"))), `ann.Gold:->5 bag.ChildOf:->"ann" gem.ChildOf:->"bag"`)
	wantChanges(t, must(rec.Load(ctx, ecs.Selection{Where: ".Gold == 3"})), `bob.Gold:->3 bob.Name:->"B"`)

	check(t, rec.Unload(rec.Loaded()...), recorder.Despawn(rec, "bob"), parents.Remove("gem"), rec.CommitSync(ctx, 2))
	if n := rec.Evict(); n != 0 || gold.Len() != 0 {
		t.Errorf("%d entities are left in memory", n)
	}
	wantHistory(t, store, `0: .Day=1 ann.Gold=1 bag.ChildOf="bob" bob.Gold=2 bob.Name="B" gem.ChildOf="bag"`,
		`1: bob.Gold=3 bag.ChildOf="ann" ann.Gold=5`, `2: bob.Gold= bob.Name= gem.ChildOf=`)
}

func TestWhatAPartialRecorderRefuses(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	rec := openRealm(t, store, recorder.Config{}, `1.P={"x":1}`, `2.P={"z":1}`)
	points := must(recorder.Track[int, point](rec, "P"))
	wantError(t, second(rec.Load(ctx, ecs.Selection{})), ecs.ErrUnknownField, `entity "2"`)
	check(t, rec.StartLoad(family("1", "2")))
	wantError(t, finishedLoad(t, rec).Err, ecs.ErrUnknownField)
	if points.Len() != 0 {
		t.Error("a load that failed has loaded something")
	}
	wantChanges(t, must(rec.Load(ctx, family("1"))), `1.P:->{"x":1}`)
	wantError(t, rec.StartLoad(ecs.Selection{Only: []string{"P"}}), ecs.ErrInvalid, "whole")
	wantError(t, rec.Unload("1", ""), ecs.ErrInvalid, "empty")
	wantError(t, second(rec.Write(ctx, frame(1, `1.P={"x":2}`))), ecs.ErrInvalid, "send a delta")

	rec = restart(t, store, rec, recorder.Config{})
	wantError(t, second(rec.Load(ctx, family("1"))), ecs.ErrInvalid, "Config.Partial")
	wantError(t, rec.Unload("1"), ecs.ErrInvalid, "Config.Partial")
	wantError(t, second(recorder.Open(ctx, store, "other", recorder.Config{IDPrefix: "zone1"})), ecs.ErrInvalid, "digit")
}

func TestAPartialGamePlaysOnThroughAnOutage(t *testing.T) {
	direct, proxied, proxy := behindProxy(t)
	ctx := t.Context()
	rec := openRealm(t, proxied, recorder.Config{}, `ann.Gold=1`, `bob.Gold=2`, `cy.Gold=3`)
	gold := must(recorder.Track[string, int](rec, "Gold"))
	must(rec.Load(ctx, family("ann")))
	takeDown(proxy)

	// What has just been unloaded needs no database, even while the encoder waits for it.
	check(t, gold.Set("ann", 7), rec.Unload("ann"), rec.StartLoad(ecs.Selection{Entities: []string{"ann"}}))
	check(t, gold.Set("bob", 8), rec.StartLoad(family("cy")), rec.Commit(ctx, 1))
	wantChanges(t, finishedLoad(t, rec).Changes, `ann.Gold:->7`)
	check(t, gold.Set("cy", 9), rec.Commit(ctx, 2))
	if early := rec.FinishedLoads(); early != nil {
		t.Errorf("with no database, %v arrived", early)
	}
	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	wantError(t, second(rec.Load(brief, family("bob"))), context.DeadlineExceeded)

	proxy.Refuse(false)
	wantChanges(t, finishedLoad(t, rec).Changes, `cy.Gold:->9`)
	check(t, rec.Flush(ctx))
	wantHistory(t, direct, `0: ann.Gold=1 bob.Gold=2 cy.Gold=3`, `1: ann.Gold=7 bob.Gold=8`, `2: cy.Gold=9`)

	takeDown(proxy)
	check(t, gold.Set("dee", 1), rec.Commit(ctx, 3), rec.StartLoad(family("eve")))
	wantError(t, rec.Close(brief), context.DeadlineExceeded, "after tick 2")
}

func TestCaptureModesOfEntitiesThatAreNotLoaded(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	rec := openRealm(t, store, recorder.Config{}, `a.Born=1`, `a.X=0`, `b.X=0`, `c.X=0`)
	xs := must(recorder.TrackWith[string, int](rec, "X", recorder.Every(100)))
	births := must(recorder.TrackWith[string, int](rec, "Born", recorder.Once()))
	must(rec.Load(ctx, family("b", "c")))
	check(t, xs.Set("b", 1), xs.Set("c", 1), rec.Commit(ctx, 1))
	check(t, births.Set("a", 2), xs.Set("a", 2), rec.Unload("b"), rec.CommitSync(ctx, 2))
	wantHistory(t, store, `0: a.Born=1 a.X=0 b.X=0 c.X=0`, `1:`, `2: a.X=2 b.X=1`)
}

func TestEditsReachWhatIsNotLoaded(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	cfg := recorder.Config{Schema: parseSchema(renameHP), IDPrefix: "east:", Window: 2}
	rec := openRealm(t, store, cfg, `ann.Health={"hp":1}`, `bob.Health={"hp":2}`, `bob.Cape={}`, `east:1.Rock={}`, `east:200.Rock={}`)
	healths := must(recorder.Track[string, health](rec, "Health"))
	rec.Evict()
	wantChanges(t, must(rec.Load(ctx, ecs.Selection{Where: ".Health.now == 1"})), `ann.Health:->{"now":1}`)
	check(t, healths.SetBy("ann", health{5}, "mal"), healths.SetBy("bob", health{6}, "mal"), rec.Commit(ctx, 1))
	wantChanges(t, ecs.Diff(&ecs.State{}, must(rec.Clip(1))[0].Frame), `ann.Health:->{"now":5}`)

	wantChanges(t, must(rec.Restore(ctx, backTo(0))).Changes, `ann.Health:{"now":5}>{"now":1}`)
	wantChanges(t, must(rec.Merge(ctx, saveOf(2, `{"bob":{"Hat":1},"cy":{"Hat":2}}`), recorder.MergeOptions{})).Changes, `cy.Hat:->2`)
	wantChanges(t, must(rec.Merge(ctx, saveOf(2, `{"cy":{"Hat":3}}`), recorder.MergeOptions{NewIDs: true})).Changes, `east:201.Hat:->3`)
	if id := restart(t, store, rec, recorder.Config{Schema: cfg.Schema, IDPrefix: "east:"}).NewID(); id != "east:202" {
		t.Errorf("the next id is %s", id)
	}
	const upgrade = "@worldstore:upgrade"
	wantHistory(t, store, `0: ann.Health={"hp":1} bob.Cape={} bob.Health={"hp":2} east:1.Rock={} east:200.Rock={}`,
		`1 v2: ann.Health={"now":1}`+upgrade+` bob.Health={"now":2}`+upgrade+` ann.Health={"now":5}@mal bob.Health={"now":6}@mal`,
		`2 v2: ann.Health={"now":1}@worldstore:restore bob.Health={"now":2}@worldstore:restore`,
		`3 v2: bob.Cape=@worldstore:merge bob.Hat=1@worldstore:merge bob.Health=@worldstore:merge cy.Hat=2@worldstore:merge`,
		`4 v2: east:201.Hat=3@worldstore:merge`)
}

func TestAReplaySeesTheSameLoads(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	// Each input logs one player in, and the others out. Whoever is in earns gold.
	game := func(rec *recorder.Recorder) (recorder.StepFunc, error) {
		gold, err := recorder.Track[string, int](rec, "Gold")
		return func(_ ecs.Tick, inputs ecs.Value) error {
			for id := range gold.All() {
				check(t, rec.Unload(id))
			}
			_, err := rec.Load(ctx, family(must(ecs.Decode[string](inputs))))
			for id, n := range gold.All() {
				err = errors.Join(err, gold.Set(id, n+1), gold.Set(string(rec.NewID()), 0))
			}
			return err
		}, err
	}
	rec := openRealm(t, store, recorder.Config{IDPrefix: "e"}, `ann.Gold=1`, `bob.Gold=10`)
	step := must(game(rec))
	for _, player := range []ecs.Value{`"ann"`, `"bob"`, `"ann"`, `"e1"`} {
		check(t, rec.SetInputs(player), step(rec.NextTick(), player), rec.CommitSync(ctx, rec.NextTick()))
	}
	for _, fork := range []string{"", "again"} {
		got := must(recorder.Replay(ctx, store, arena, game, recorder.ReplayOptions{Partial: true, IDPrefix: "e", Fork: fork}))
		if got != (recorder.ReplayResult{To: 4, Steps: 4}) {
			t.Errorf("got %+v, %v", got, got.Divergence)
		}
	}
	for want, partial := range map[string]bool{"ReplayOptions.Partial": false, "in the inputs": true} {
		_, err := recorder.Replay(ctx, store, arena, func(rec *recorder.Recorder) (recorder.StepFunc, error) {
			return nil, errors.Join(rec.Unload("ann"), rec.StartLoad(family("ann")))
		}, recorder.ReplayOptions{Partial: partial})
		wantError(t, err, ecs.ErrInvalid, want)
	}
}

func TestAttachedSQLLandsWithItsTickOrNotAtAll(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	b := newBank(open(t, store, recorder.Config{MaxUnconfirmed: 4}))
	attach := func(sql string) {
		b.rec.AttachSQL(func(ctx context.Context, tx pgx.Tx) error { return second(tx.Exec(ctx, sql)) })
	}
	receipt := func(n int) { attach(fmt.Sprintf("INSERT INTO receipt VALUES (%d)", n)) }
	attach("CREATE TABLE receipt (n int PRIMARY KEY)")
	receipt(0)
	check(t, b.play(ctx))
	receipt(100)
	check(t, b.play(ctx), second(b.rec.Rollback(0)))
	receipt(1)
	check(t, b.play(ctx), b.rec.Confirm(1), b.rec.Flush(ctx))
	receipt(2)
	receipt(0)
	check(t, b.play(ctx), b.rec.Confirm(2))
	if err := b.rec.Flush(ctx); err == nil || b.rec.Err() == nil {
		t.Fatalf("a second receipt 0 gave %v", err)
	}
	wantBankHistory(t, store, 2)

	_ = b.rec.Close(ctx) // it has failed, as checked above
	var receipts []int
	check(t, open(t, store, recorder.Config{}).CommitTx(ctx, 2, func(ctx context.Context, tx pgx.Tx) error {
		return tx.QueryRow(ctx, "SELECT array_agg(n ORDER BY n) FROM receipt").Scan(&receipts)
	}))
	if fmt.Sprint(receipts) != "[0 1]" {
		t.Errorf("the receipts are %v", receipts)
	}
}

func TestRestoringOnePlayerReadsOnlyWhatItNeeds(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	cfg := recorder.Config{Schema: parseSchema("refs: {Bag: ['.[]']}")}
	rec := openRealm(t, store, cfg, `ann.Bag=["gem"]`, `gem.Gem={}`, `hat.ChildOf="ann"`, `cy.Bag=[]`, `rock.Rock={}`)
	write(t, rec, delta(1, `hat`, `pet.ChildOf="ann"`, `flea.ChildOf="pet"`, `ann.Bag=[]`, `cy.Bag=["gem","pet"]`))
	rec = restart(t, store, rec, recorder.Config{Schema: cfg.Schema, Partial: true})
	opts := backTo(0)
	opts.Selection = family("ann")
	want := must(must(recorder.OpenDryRun(ctx, store, arena, cfg)).Restore(ctx, opts))
	got := must(rec.Restore(ctx, opts))
	if len(want.Warnings) != 2 || fmt.Sprint(got.Warnings, got.Events) != fmt.Sprint(want.Warnings, want.Events) {
		t.Errorf("got %v, and from the whole world %v", got, want)
	}
	if rec.Resident("rock") || !rec.Resident("cy") {
		t.Error("the restore should read those who may refer to the gem, and not the rock")
	}
}

func TestMemoryIsFreedByTheFirstCommitAfterItsTickIsDurable(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	rec := open(t, store, recorder.Config{Partial: true})
	chunks := must(recorder.Track[string, string](rec, "Blocks"))
	check(t, chunks.Set("chunk", strings.Repeat("x", 2<<20)), rec.Unload("chunk"), rec.CommitSync(ctx, 0), rec.Commit(ctx, 1))
	if rec.Resident("chunk") {
		t.Error("the chunk is still in memory")
	}
}

func TestAChunkIsLoadedAndRestoredByItsPrefix(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	rec := openRealm(t, store, recorder.Config{FlushInterval: time.Hour}, `c1/a.B=1`, `c1/b.B=1`, `c2/a.B=1`, `moss.ChildOf="c1/c"`)
	blocks, chunk := must(recorder.Track[string, int](rec, "B")), ecs.Selection{Prefixes: []string{"c1/"}, Descendants: true}
	check(t, blocks.Remove("c1/b"), blocks.Set("c1/c", 2), blocks.Set("c2/a", 2), rec.Unload("c1/c"), rec.Commit(ctx, 1))
	wantChanges(t, must(rec.Load(ctx, chunk)), `c1/a.B:->1 c1/c.B:->2 moss.ChildOf:->"c1/c"`)
	chunk.Descendants = false
	wantChanges(t, must(rec.Restore(ctx, recorder.RestoreOptions{To: ecs.First(), Selection: chunk})).Changes, `c1/c.B:2>-`)
	wantChanges(t, must(rec.Load(ctx, ecs.Selection{})), `c1/b.B:->1 c2/a.B:->2`)
}

func TestRestoreFollowsAReferenceToWhatExistsOnlyAtTheOtherEnd(t *testing.T) {
	for _, partial := range []bool{false, true} {
		t.Run(fmt.Sprint("partial ", partial), func(t *testing.T) {
			store := newStore(t)
			record(t, store, recorder.Config{},
				delta(0, `ann.ChildOf="new"`, `bob.ChildOf=""`, `old.HP=1`), delta(1, `ann.ChildOf="old"`, `old.HP=`, `new.HP=2`))
			rec := open(t, store, recorder.Config{Partial: partial})
			must(rec.Restore(t.Context(), recorder.RestoreOptions{To: ecs.First(), Selection: ecs.Selection{Entities: []string{"ann", "bob"}, WithRefs: true}}))
			wantStored(t, store, arena, `ann.ChildOf="new" bob.ChildOf="" old.HP=1`)
		})
	}
}

func TestALoadThatAPruneOvertakesStartsAgain(t *testing.T) {
	direct, proxied, proxy := behindProxy(t)
	ctx := t.Context()
	rec := openRealm(t, proxied, onlyTicksCommit, `ann.Gold=1`, `bag.ChildOf="ann"`)
	held := proxy.HoldCommit() // of the read that finds her descendants
	check(t, rec.StartLoad(family("ann")))
	<-held.Held()
	check(t, rec.CommitSync(ctx, 1))
	must(must(direct.Log(ctx, arena)).Prune(ctx, ecs.Head(), eventstore.PruneOptions{}))
	held.Release()
	result := finishedLoad(t, rec)
	check(t, result.Err)
	wantChanges(t, result.Changes, `ann.Gold:->1 bag.ChildOf:->"ann"`)
}
