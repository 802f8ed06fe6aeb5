package recorder_test

import (
	"context"
	"fmt"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
)

// record makes the arena and closes it.
func record(t *testing.T, store *eventstore.Store, cfg recorder.Config, lines ...ecs.Line) *eventstore.Log {
	t.Helper()
	rec := must(recorder.Open(t.Context(), store, arena, cfg))
	write(t, rec, lines...)
	check(t, rec.Close(t.Context()))
	return must(store.Log(t.Context(), arena))
}

func erase(t *testing.T, store *eventstore.Store, options recorder.EraseOptions) []recorder.EraseResult {
	t.Helper()
	results, err := recorder.Erase(t.Context(), store, arena, options)
	check(t, err)
	wantSound(t, store)
	return results
}

func wantSound(t *testing.T, store *eventstore.Store) {
	t.Helper()
	for _, w := range must(store.Worlds(t.Context())) {
		log := must(store.Log(t.Context(), w.Name))
		report := must(log.Verify(t.Context(), eventstore.VerifyOptions{}))
		if info := must(log.Info(t.Context())); len(report.Problems)+len(report.Warnings) > 0 || info.Events != report.Events {
			t.Fatalf("world %q has %d events by its info, and verify says %+v", w.Name, info.Events, report)
		}
	}
}

// eventsOf lists the events of a world as "tick: event event | tick: ...".
func eventsOf(t *testing.T, store *eventstore.Store, world string) string {
	t.Helper()
	var ticks []string
	for _, c := range commitsOf(t, store, world) {
		text := fmt.Sprintf("%d:", c.Tick)
		for _, e := range c.Events {
			text += " " + formatEvent(e)
		}
		ticks = append(ticks, text)
	}
	return strings.Join(ticks, " | ")
}

func wantEvents(t *testing.T, store *eventstore.Store, world, want string) {
	t.Helper()
	if got := eventsOf(t, store, world); got != want {
		t.Fatalf("world %q has\n%s\nwant\n%s", world, got, want)
	}
}

// everything is a dump of the database, and all that its pages and snapshots decode to.
func everything(t *testing.T, url string, store *eventstore.Store) string {
	t.Helper()
	text := string(must(exec.CommandContext(t.Context(), pgtest.Program(t, url, "pg_dump"), url).Output()))
	for _, w := range must(store.Worlds(t.Context())) {
		for _, c := range commitsOf(t, store, w.Name) {
			text += fmt.Sprint(c)
			for id, components := range must(projection.Load(t.Context(), store, w.Name, ecs.AtTick(c.Tick), projection.Options{})).All() {
				text += fmt.Sprint(id, components)
			}
		}
	}
	return text
}

func TestEraseLeavesNoMarkerAnywhere(t *testing.T) {
	t.Parallel()
	url, ctx := pgtest.New(t), t.Context()
	store := connect(t, url)
	lines := []ecs.Line{delta(0, `MARKid.Card={"number":4242424242,"name":"MARKvalue"}`, `pet.ChildOf="MARKid"`, `pet.Name="MARKpet"`, `bob.HP=0`)}
	for tick := range ecs.Tick(12) {
		line := delta(tick+1, fmt.Sprintf(`MARKid.HP=%d`, tick), fmt.Sprintf(`bob.HP=%d`, tick+1), fmt.Sprintf(`bob.Chat={"to MARKtext":"\u004dARKtext %d"}`, tick))
		line.Events[1].Actor, line.Inputs, line.Meta = "MARKactor", `["MARKtext"]`, `{"who":"MARKtext"}`
		lines = append(lines, line)
	}
	for i, cfg := range []recorder.Config{{}, {Packed: true}, {}} {
		log := record(t, store, cfg, lines[:5+4*i]...)
		_, _, err := log.Snapshot(ctx)
		check(t, err)
	}
	log := must(store.Log(ctx, arena))
	must(log.Compact(ctx, ecs.AtTick(3)))
	must(log.Fork(ctx, "middle", ecs.AtTick(10)))
	because := must(eventstore.WithReason(ctx, "", "MARKactor asked for MARKid, as MARKtext"))
	middle := must(recorder.Open(ctx, store, "middle", recorder.Config{}))
	must(middle.Restore(because, recorder.RestoreOptions{To: ecs.AtTick(2), Selection: ecs.Selection{Entities: []string{"MARKid"}}}))
	must(middle.Restore(because, recorder.RestoreOptions{To: ecs.AtTick(2), Actors: []string{"MARKactor"}}))
	check(t, middle.Close(ctx))
	must(middle.Log().Fork(ctx, "leaf", ecs.Head()))
	check(t, middle.Log().Drop(because, eventstore.DropOptions{}))
	must(log.Prune(ctx, ecs.AtTick(4), eventstore.PruneOptions{}))
	must(projection.Project(ctx, store, arena, projection.ProjectOptions{Into: "own"}))
	check(t, projection.Forget(ctx, store, arena, "project:own"))
	nothing := func(context.Context, pgx.Tx) error { return nil }
	must(projection.ReadModel{Name: "scores", Reset: nothing, Apply: func(context.Context, pgx.Tx, projection.Update) error { return nil }}.Run(ctx, store, arena, projection.RunOptions{}))
	must(projection.ProjectMatching(ctx, store, "*", projection.ProjectOptions{Into: "shared"}))
	other := must(recorder.Open(ctx, store, "gone", recorder.Config{}))
	write(t, other, delta(0, "a.HP=1"))
	check(t, other.Close(ctx), other.Log().Drop(because, eventstore.DropOptions{}))

	options := recorder.EraseOptions{Entities: []string{"MARKid"}, Descendants: true, Actors: []string{"MARKactor"}, Texts: []string{"MARKtext"}, DryRun: true}
	before := eventsOf(t, store, "leaf")
	if r := erase(t, store, options)[0]; fmt.Sprint(r.World, r.Commits, r.First, r.Last, r.InHead, r.Projected, r.ReadModels) != "arena9 4 12 true [own shared] [scores]" {
		t.Fatalf("the dry run found %+v", r)
	}
	wantEvents(t, store, "leaf", before)
	markers := []string{"MARKid", "MARKvalue", "MARKpet", "ARKtext", "MARKactor", "4242424242"}
	for text, i := everything(t, url, store), 0; i < len(markers); i++ {
		if !strings.Contains(text, markers[i]) {
			t.Fatalf("the search cannot find %s even before the erase", markers[i])
		}
	}
	options.DryRun = false
	for _, err := range recorder.EraseAll(because, store, recorder.EraseAllOptions{EraseOptions: options}) {
		check(t, err)
	}
	wantSound(t, store)
	// A file that is sent again is skipped.
	record(t, store, recorder.Config{}, lines[5:]...)
	for line := range strings.Lines(everything(t, url, store)) {
		for _, marker := range markers {
			if at := strings.Index(line, marker); at >= 0 {
				t.Errorf("%s is still in %.200q", marker, line[max(0, at-100):])
			}
		}
	}
	for h, err := range log.Headers(ctx, 4, 12) {
		if check(t, err); h.Digest != 0 {
			t.Errorf("tick %d keeps its digest", h.Tick)
		}
	}
	if got := must(log.State(ctx, ecs.Head(), eventstore.Filter{})).Components("bob"); fmt.Sprint(got) != `[{Chat {"to [erased]":"[erased] 11"}} {HP 12}]` {
		t.Errorf("bob has %v", got)
	}
	if statuses := must(projection.Statuses(ctx, store, arena)); len(statuses) != 2 {
		t.Errorf("the erase left the checkpoints %v", statuses)
	}
}

func TestEraseTakesADescendantOnlyWhileItIsOne(t *testing.T) {
	t.Parallel()
	for _, packed := range []bool{false, true} {
		store := connect(t, pgtest.New(t))
		log := record(t, store, recorder.Config{Packed: packed},
			delta(0, `ann.HP=1`, `bob.HP=1`, `sword.Edge=1`, `gem.ChildOf="sword"`), delta(1, `sword.ChildOf="ann"`, `bun.ChildOf="ann"`),
			delta(2, `sword.Edge=2`, `sword.Name="Ann's"`, `bob.HP=2`), delta(3, `sword.ChildOf="bob"`, `sword.Name=`, `bun.ChildOf=`), delta(4, `ann.HP=`, `sword.Edge=3`))
		must(log.Fork(t.Context(), "f", ecs.AtTick(2)))
		erase(t, store, recorder.EraseOptions{Entities: []string{"ann"}, Descendants: true})
		const shared = `0: bob.HP=1 sword.Edge=1 gem.ChildOf="sword" | 1: gem.ChildOf= sword.Edge= | 2: bob.HP=2`
		wantEvents(t, store, "f", shared)
		if got := must(log.State(t.Context(), ecs.AtTick(3), eventstore.Filter{})); fmt.Sprint(got.IDs(), got.Components("sword")) != `[bob gem sword] [{ChildOf "bob"} {Edge 2}]` {
			t.Errorf("after the trade there are %v, and the sword has %v", got.IDs(), got.Components("sword"))
		}
	}
}

func TestEraseFollowsARename(t *testing.T) {
	store := newStore(t)
	record(t, store, recorder.Config{}, delta(0, `p1.Mail="a"`, `p1.HP=1`, `p2.Mail="b"`))
	rec := must(recorder.Open(t.Context(), store, arena, recorder.Config{Schema: parseSchema("versions:\n- version: 2\n  steps:\n  - rename_ids: {program: 'sub(\"^p\"; \"u\")'}\n")}))
	must(rec.Upgrade(t.Context()))
	check(t, rec.Close(t.Context()))
	erase(t, store, recorder.EraseOptions{Entities: []string{"p1"}, Only: []string{"Mail"}})
	if got := eventsOf(t, store, arena); strings.Contains(got, "1.Mail") || strings.Count(got, "2.Mail") != 3 || strings.Count(got, "1.HP") != 3 {
		t.Errorf("the history is %s", got)
	}
}

func TestEraseRefusesAndChangesNothing(t *testing.T) {
	store := newStore(t)
	log := record(t, store, recorder.Config{}, delta(0, `a-x.HP=1`, `.Votes={"ann":1}`), delta(1, `b-x.HP=1`, `.Votes={"ann":1,"bob":2}`))
	before := eventsOf(t, store, arena)
	for words, options := range map[string]recorder.EraseOptions{
		"nothing to erase": {}, "empty": {Texts: []string{"ann", ""}}, "to erase": {Entities: []string{""}}, "need an entity": {Actors: []string{"a"}, Only: []string{"HP"}},
		"two keys equal": {Texts: []string{"ann", "bob"}}, `"b-x" equal to the entity "a-x"`: {Texts: []string{"a-", "b-"}},
	} {
		_, err := recorder.Erase(t.Context(), store, arena, options)
		wantError(t, err, ecs.ErrInvalid, words)
	}
	erase(t, store, recorder.EraseOptions{Entities: []string{"nobody"}})
	wantEvents(t, store, arena, before)
	if w := must(log.World(t.Context())); w.Generation != 0 {
		t.Errorf("the generation is %d", w.Generation)
	}
	_, err := recorder.Erase(t.Context(), connectFormat1(t), arena, recorder.EraseOptions{Entities: []string{"a"}})
	wantError(t, err, eventstore.ErrNotFinalized)
}

func connectFormat1(t *testing.T) *eventstore.Store {
	store := connect(t, pgtest.Format1(t))
	record(t, store, recorder.Config{}, delta(0, "a.HP=1"))
	return store
}

func TestEraseBesideAndByALiveWriter(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	rec := open(t, store, recorder.Config{Window: 10, Packed: true})
	write(t, rec, delta(0, `ann.HP=1`, `old.HP=1`, `bob.Chat="hi ann"`), delta(1, `old.HP=`, `ann.HP=2`))
	check(t, rec.Flush(ctx))
	var frames []string
	for line, err := range projection.Follow(ctx, store, arena, projection.FollowOptions{}) {
		if check(t, err); line.Frame != nil {
			frames = append(frames, fmt.Sprint(line.Frame.IDs()))
		}
		if len(frames) > 1 {
			break
		}
		_, err := recorder.Erase(ctx, store, arena, recorder.EraseOptions{Entities: []string{"ann"}})
		wantError(t, err, eventstore.ErrBusy, "head")
		erase(t, store, recorder.EraseOptions{Entities: []string{"old"}})
		write(t, rec, delta(2, `ann.HP=3`, `bob.HP=1`))
		_, changes, err := rec.Erase(ctx, recorder.EraseOptions{Entities: []string{"ann", "old"}, Texts: []string{"ann"}})
		if check(t, err); fmt.Sprint(changes) != `[{ann HP 3 } {bob Chat "hi ann" "hi [erased]"}]` {
			t.Errorf("the game is to change %v", changes)
		}
	}
	if fmt.Sprint(frames) != "[[ann bob] [bob]]" {
		t.Errorf("a follower got the frames %v", frames)
	}
	clip := must(rec.Clip(0))
	if text := fmt.Sprint(clip[0].Frame.IDs(), clip[0].Frame.Components("bob"), clip[1].Events, clip[2].Events); text != `[bob] [{Chat "hi [erased]"}] [] [{bob HP 1 }]` {
		t.Errorf("the window has %s", text)
	}
	write(t, rec, delta(3, `ann.HP=3`))
	check(t, rec.Flush(ctx))
	wantEvents(t, store, arena, `0: bob.Chat="hi [erased]" | 1: | 2: bob.HP=1 | 3: ann.HP=3`)
	wantSound(t, store)
}

func TestAnEraseThatIsCutShortIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	url, ctx := pgtest.New(t), t.Context()
	store, proxy := connect(t, url), pgtest.NewProxy(t, url)
	log := record(t, store, recorder.Config{}, delta(0, `ann.HP=1`, `pet.ChildOf="ann"`, `bob.HP=1`), delta(1, `pet.HP=1`), delta(2, `pet.HP=2`))
	must(log.Fork(ctx, "f", ecs.AtTick(0))) // so that the link goes in a step of its own
	options := recorder.EraseOptions{Entities: []string{"ann"}, Descendants: true}
	stopped, stop := context.WithCancel(ctx)
	failure := make(chan error, 1)
	held, remote := proxy.HoldCommit(), connect(t, proxy.URL())
	go func() {
		_, err := recorder.Erase(stopped, remote, arena, options)
		failure <- err
	}()
	for <-held.Held(); strings.Contains(eventsOf(t, store, "f"), "pet"); <-held.Held() {
		next := proxy.HoldCommit()
		held.Release()
		held = next
	}
	stop()
	held.Drop()
	wantError(t, <-failure, context.Canceled, "not finished")
	if report := must(log.Verify(ctx, eventstore.VerifyOptions{})); len(report.Problems) > 0 || len(report.Warnings) != 1 {
		t.Errorf("meanwhile, verify says %+v", report)
	}
	record(t, store, recorder.Config{}, delta(3, `pet.HP=3`))
	if results := erase(t, store, options); !results[1].Resumed {
		t.Errorf("the second erase says %+v", results)
	}
	wantEvents(t, store, arena, "0: bob.HP=1 | 1: | 2: | 3:")
}

func TestEraseReachesTransfersUnderWay(t *testing.T) {
	t.Parallel()
	url, ctx := pgtest.New(t), t.Context()
	store := connect(t, url)
	east := openZone(t, store, "east", recorder.Config{}, "MARKann.Gold=2", `MARKpet.ChildOf="MARKann"`, `bob.Chat="MARKtext"`, `.Motto="MARKtext"`)
	west := openZone(t, store, "west", recorder.Config{}, "cy.Gold=1")
	must(east.Move(ctx, "west", ecs.Selection{Entities: []string{"MARKann", "bob"}, Descendants: true}, recorder.SendOptions{}))
	results, _, err := east.Erase(ctx, recorder.EraseOptions{Entities: []string{"MARKann"}, Descendants: true, Texts: []string{"MARKtext"}})
	if check(t, err); results[0].Transfers != 1 {
		t.Errorf("the erase says %+v", results)
	}
	for line := range strings.Lines(everything(t, url, store)) {
		if strings.Contains(line, "MARK") {
			t.Errorf("a marker is still in %.300q", line)
		}
	}
	must(west.ReceiveNow(ctx))
	wantStored(t, store, "west", `bob.Chat="[erased]" cy.Gold=1`)
}

func TestEraseSaysWhichEntityItDidNotFind(t *testing.T) {
	store := newStore(t)
	record(t, store, recorder.Config{}, delta(0, `ann.HP=1`, `bob.HP=1`))
	if got := erase(t, store, recorder.EraseOptions{Entities: []string{"anm"}}); !reflect.DeepEqual(got, []recorder.EraseResult{{World: arena}}) {
		t.Errorf("a misspelt id gives %+v", got)
	}
	if got := erase(t, store, recorder.EraseOptions{Entities: []string{"anm", "bob"}}); fmt.Sprint(got[0].Events, got[0].Warnings) != `1 [the history has no entity "anm"]` {
		t.Errorf("beside another id, it gives %+v", got)
	}
	wantEvents(t, store, arena, "0: ann.HP=1")
}

func TestAnErasedTickStillConflictsWithAnotherTimeOrKind(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	rec := openZone(t, store, arena, recorder.Config{}, `ann.HP=1`)
	write(t, rec, delta(1, `ann.HP=2`))
	must(rec.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTick(0)}))
	_, _, err := rec.Erase(ctx, recorder.EraseOptions{Entities: []string{"ann"}})
	check(t, err)
	resent := delta(1, `ann.HP=2`)
	if got := must(rec.Write(ctx, resent)); !got.Unchecked {
		t.Errorf("the same line gives %+v", got)
	}
	resent.Time = time.Unix(1e9, 0)
	wantError(t, second(rec.Write(ctx, resent)), eventstore.ErrConflict, "another time")
	wantError(t, second(rec.Write(ctx, delta(2, `bob.HP=1`))), eventstore.ErrConflict, "another kind")
}

func TestADescendantThatLeavesHasNoRemovalOfAnErasedValue(t *testing.T) {
	store := newStore(t)
	record(t, store, recorder.Config{},
		delta(0, `bob.HP=1`, `sword.ChildOf="ann"`, `sword.Edge=1`),
		delta(1, `sword.Edge=`, `sword.Edge=2`, `sword.Edge=`, `sword.Edge=3`, `sword.ChildOf="bob"`))
	erase(t, store, recorder.EraseOptions{Entities: []string{"ann"}, Descendants: true})
	wantEvents(t, store, arena, `0: bob.HP=1 | 1: sword.Edge=2 sword.Edge= sword.Edge=3 sword.ChildOf="bob"`)
}
