package recorder_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	plans "github.com/worldstore/worldstore/internal/erase"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/internal/read"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/recorder/internal/stretch"
)

// eraseAnn erases her and her descendants, and calls planned whenever it has found them.
func eraseAnn(ctx context.Context, store *eventstore.Store, planned func(), cleaned error) error {
	_, err := private.LogOf(must(store.Log(ctx, arena))).Erase(ctx, plans.Job{
		Stretches: func(ctx context.Context, world string, _ []string, unfinished []plans.Stretch) ([]plans.Stretch, error) {
			defer planned()
			found, _, err := stretch.Find(ctx, must(read.Open(ctx, store, world, read.Options{})), ecs.Selection{Entities: []string{"ann"}, Descendants: true}, unfinished)
			return found, err
		},
		Cleaned: func(context.Context, plans.Plan, []string) error { return cleaned },
	})
	return err
}

var everyFour = eventstore.ThinOptions{Every: eventstore.Step{Ticks: 4}}

func TestThinningOvertakesThePlanOfAnErase(t *testing.T) {
	t.Parallel()
	for want, events := range map[string][]string{
		// The commit that gives the sword back its values is thinned away.
		`bob.HP=8 sword.ChildOf="bob" sword.Edge=1`: {`ann.HP=1 sword.ChildOf="ann" sword.Edge=1`, `bob.HP=4`, `sword.ChildOf="bob"`, `ann.HP=`},
		// All that there is to find moves to another source.
		`bob.HP=8`: {`ann.HP=1`, `bob.HP=4`, `ann.HP=`, `bob.HP=6`},
	} {
		store, ctx := connect(t, pgtest.New(t)), t.Context()
		lines := []ecs.Line{delta(0, `bob.HP=0`)}
		for i, text := range append(events, `bob.HP=7`, `bob.HP=8`) {
			lines = append(lines, delta(ecs.Tick(3+i), strings.Fields(text)...))
		}
		log, thinned := record(t, store, recorder.Config{}, lines...), false
		check(t, eraseAnn(ctx, store, func() {
			if !thinned {
				thinned = must(log.Thin(ctx, ecs.Head(), everyFour)).Commits > 0
			}
		}, nil))
		if got := eventsOf(t, store, arena); !thinned || strings.Contains(got, "ann") {
			t.Errorf("thinned is %v, and the history is %s", thinned, got)
		}
		wantStored(t, store, arena, want)
		wantSound(t, store)
	}
}

func TestAnUnfinishedEraseHoldsThinPruneAndForkBack(t *testing.T) {
	store, ctx, failure := newStore(t), t.Context(), errors.New("cut short")
	log := record(t, store, recorder.Config{}, delta(0, `ann.HP=1`), delta(1, `bob.HP=1`), delta(2, `bob.HP=2`), delta(4, `bob.HP=4`))
	wantError(t, eraseAnn(ctx, store, func() {}, failure), failure)
	_, err := log.Thin(ctx, ecs.Head(), everyFour)
	wantError(t, err, eventstore.ErrConflict, "erase is unfinished")
	_, err = log.Prune(ctx, ecs.Head(), eventstore.PruneOptions{})
	wantError(t, err, eventstore.ErrConflict, "erase is unfinished")
	_, err = log.Fork(ctx, "f", ecs.Head())
	wantError(t, err, eventstore.ErrConflict, "erase is unfinished")
	_, err = log.Rewind(ctx, ecs.First(), eventstore.RewindOptions{KeepAs: "f"})
	wantError(t, err, eventstore.ErrConflict, "erase is unfinished")
	erase(t, store, recorder.EraseOptions{Entities: []string{"ann"}})
	must(log.Thin(ctx, ecs.Head(), everyFour))
	wantEvents(t, store, arena, "0: | 2: bob.HP=2 | 4: bob.HP=4")
}

func TestEraseReachesAForkFromBeforeARename(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	log := record(t, store, recorder.Config{}, delta(0, `p1.Mail="a"`, `p2.Mail="b"`))
	must(log.Fork(ctx, "old", ecs.Head()))
	check(t, openZone(t, store, "old", recorder.Config{}, `p1.Phone=1`).Close(ctx))
	rec := must(recorder.Open(ctx, store, arena, recorder.Config{Schema: parseSchema("versions:\n- version: 2\n  steps:\n  - rename_ids: {program: 'sub(\"^p\"; \"u\")'}\n")}))
	must(rec.Upgrade(ctx))
	check(t, rec.Close(ctx))
	erase(t, store, recorder.EraseOptions{Entities: []string{"u1"}})
	wantEvents(t, store, "old", `0: p2.Mail="b" | 1:`)
}

func TestCrossingsOutliveThinningAndDroppedAncestors(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	rec := openZone(t, store, arena, recorder.Config{}, `ann.HP=1`, `bob.HP=1`)
	must(rec.Move(ctx, "west", ecs.Selection{Entities: []string{"ann"}}, recorder.SendOptions{}))
	write(t, rec, delta(2, `bob.HP=2`), delta(3, `bob.HP=3`), delta(4, `bob.HP=4`))
	check(t, rec.Close(ctx))
	log := rec.Log()
	for _, name := range []string{"child", "grandchild"} {
		must(log.Fork(ctx, name, ecs.Head()))
		check(t, log.Drop(ctx, eventstore.DropOptions{}))
		log = must(store.Log(ctx, name))
	}
	rec = openZone(t, store, "grandchild", recorder.Config{}, `bob.HP=5`)
	write(t, rec, delta(100, `bob.HP=6`))
	check(t, rec.Close(ctx))
	must(log.Thin(ctx, ecs.Head(), eventstore.ThinOptions{Every: eventstore.Step{Ticks: 100}}))
	if crossings := must(private.LogOf(log).Crossings(ctx, 0)); len(crossings) != 1 {
		t.Errorf("the crossings are %+v", crossings)
	}
}

func TestARestoreAfterAnEraseDoublesNoItem(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	east := openZone(t, store, "east", recorder.Config{}, `sword.Edge=1`, `bob.HP=1`)
	write(t, east, delta(1, `ann.HP=1`, `sword.ChildOf="ann"`))
	must(east.Move(ctx, "west", ecs.Selection{Entities: []string{"ann"}, Descendants: true}, recorder.SendOptions{}))
	must(openZone(t, store, "west", recorder.Config{}).ReceiveNow(ctx))
	_, _, err := east.Erase(ctx, recorder.EraseOptions{Entities: []string{"ann"}, Descendants: true})
	check(t, err)
	must(east.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTick(0)}))
	wantStored(t, store, "east", "bob.HP=1")
}

func TestEraseAllFollowsATravellerIntoAFamilyThatIsDone(t *testing.T) {
	store, ctx := newStore(t), t.Context()
	check(t, openZone(t, store, "east", recorder.Config{}, `bob.HP=1`).Close(ctx), openZone(t, store, "west", recorder.Config{}, `ann.HP=1`).Close(ctx))
	before := func(world string, do func()) recorder.EraseAllOptions {
		return recorder.EraseAllOptions{EraseOptions: recorder.EraseOptions{Entities: []string{"ann"}}, Around: func(worlds []string, work func() error) error {
			if worlds[0] == world {
				do()
			}
			return work()
		}}
	}
	var lines []string
	for result, err := range recorder.EraseAll(ctx, store, before("west", sync.OnceFunc(func() {
		east, west := openZone(t, store, "east", recorder.Config{}), openZone(t, store, "west", recorder.Config{})
		must(west.Move(ctx, "east", annAndHers, recorder.SendOptions{}))
		must(east.ReceiveNow(ctx))
		check(t, east.Close(ctx), west.Close(ctx))
	}))) {
		check(t, err)
		lines = append(lines, fmt.Sprint(result.World, ":", result.Events))
	}
	if fmt.Sprint(lines) != "[east:0 west:2 east:1]" {
		t.Errorf("the erase gave %v", lines)
	}
	wantEvents(t, store, "east", "0: bob.HP=1 | 1:")

	var last error
	for _, err := range recorder.EraseAll(ctx, store, before("east", func() { check(t, openZone(t, store, "east", recorder.Config{}, `ann.HP=2`).Close(ctx)) })) {
		last = err
	}
	wantError(t, last, eventstore.ErrConflict, "not finished")
}
