package recorder_test

import (
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

func TestARecycledHandleIsAnotherEntity(t *testing.T) {
	type unit struct {
		Name   string
		Target recorder.Ref
	}
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	ids := recorder.NewIDs[int](rec)
	units := must(recorder.Track[recorder.Ref, unit](rec, "Unit"))
	check(t, units.Set(ids.Assign(0), unit{Name: "A", Target: ids.Assign(1)}), units.Set(ids.Assign(1), unit{Name: "B"}))
	commit(t, rec)
	check(t, ids.Despawn(1), ids.Despawn(404), units.Set(ids.Assign(1), unit{Name: "C"}))
	commit(t, rec)

	rec = restart(t, store, rec, recorder.Config{})
	ids = recorder.NewIDs[int](rec)
	var engine []unit
	for ref, u := range must(recorder.Track[recorder.Ref, unit](rec, "Unit")).All() {
		ids.Bind(len(engine), ref)
		engine = append(engine, u)
	}
	if len(engine) != 2 || engine[0].Name != "A" || engine[1].Name != "C" || ids.Lookup(1) != "3" {
		t.Fatalf("resumed with %v", engine)
	}
	if handle, alive := ids.Handle(engine[0].Target); alive || engine[0].Target != "2" {
		t.Errorf("A targets %q, which is handle %d", engine[0].Target, handle)
	}
}

func TestAnIDIsNeverUsedAgain(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0, `41.Tag={}`, `u_99.Tag={}`, `18446744073709551615.Tag={}`))
	tags := must(recorder.Track[recorder.Ref, struct{}](rec, "Tag"))
	wantNext := func(want recorder.Ref) {
		t.Helper()
		if got := rec.NewID(); got != want {
			t.Fatalf("the new id is %s, want %s", got, want)
		}
	}
	wantNext("42")
	check(t, tags.Set("50", struct{}{}))
	wantNext("51") // handed out, perhaps referred to, and never saved
	commit(t, rec)
	write(t, rec, frame(2))

	check(t, rec.Close(t.Context()))
	must(rec.Log().Prune(t.Context(), ecs.Head(), eventstore.PruneOptions{}))
	rec = open(t, store, recorder.Config{})
	wantNext("52")
	rec.ReserveIDs(90)
	commit(t, rec)
	rec = restart(t, store, rec, recorder.Config{})
	wantNext("91")
}

func TestSweepAndBind(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	ids := recorder.NewIDs[string](rec)
	tags := must(recorder.Track[recorder.Ref, int](rec, "N"))
	for _, handle := range []string{"a", "b", "c"} {
		check(t, tags.Set(ids.Assign(handle), 0))
	}
	commit(t, rec)
	ids.Bind("moved", ids.Lookup("b"))
	check(t, ids.Sweep(func(handle string) bool { return handle == "moved" }), rec.CommitSync(t.Context(), 1))
	wantHistory(t, store, `0: 1.N=0 2.N=0 3.N=0`, `1: 1.N= 3.N=`)
	if handle, _ := ids.Handle("2"); handle != "moved" || ids.Len() != 1 {
		t.Errorf("entity 2 is %q, among %d", handle, ids.Len())
	}
}

func TestARefReadsIntegers(t *testing.T) {
	t.Parallel()
	got := must(ecs.Decode[[]recorder.Ref](`[18446744073709551615,"u\u005f1",null]`))
	if encoded := must(ecs.Encode(got)); encoded != `["18446744073709551615","u_1",""]` {
		t.Errorf("got %s", encoded)
	}
	wantError(t, second(ecs.Decode[recorder.Ref](`1.5`)), ecs.ErrInvalid)
}

func TestADespawnDuringAHandOverHidesNoRemoval(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	ids := recorder.NewIDs[string](rec)
	numbers := must(recorder.Track[recorder.Ref, int](rec, "N"))
	check(t, numbers.Set(ids.Assign("dying"), 0), numbers.Set(ids.Assign("vanished"), 0))
	commit(t, rec)
	check(t, numbers.Sync(func(yield func(recorder.Ref, int) bool) {
		yield(ids.Assign("dying"), 0)
		check(t, ids.Despawn("dying"))
	}), rec.CommitSync(t.Context(), 1))
	wantHistory(t, store, `0: 1.N=0 2.N=0`, `1: 1.N= 2.N=`)
}

func TestAnIDThatWasRestoredAwayStaysUsed(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	tags := must(recorder.Track[recorder.Ref, struct{}](rec, "Tag"))
	for range 3 {
		check(t, tags.Set(rec.NewID(), struct{}{}))
		commit(t, rec)
	}
	rec = restart(t, store, rec, recorder.Config{})
	must(rec.Restore(t.Context(), recorder.RestoreOptions{To: ecs.AtTick(0)}))
	rec = restart(t, store, rec, recorder.Config{})
	if id, state := rec.NewID(), must(rec.State()); id != "4" || len(state.IDs()) != 1 {
		t.Errorf("the new id is %s, beside %v", id, state.IDs())
	}
}
