package recorder_test

import (
	"maps"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
)

func TestWhateverFollowsASetSeesIt(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	gold, hp := must(recorder.Track[int, int](rec, "Gold")), must(recorder.Track[int, int](rec, "HP"))
	names := must(recorder.Track[int, string](rec, "Name"))
	for i, sees := range []func(id int) bool{
		func(id int) bool { _, ok := gold.Get(id); return ok },
		func(id int) bool { return gold.Len() == id },
		func(id int) bool { return len(maps.Collect(gold.All())) == id },
		func(int) bool { return must(rec.State()).Value("4", "Gold") == "0" },
		func(int) bool { return rec.NewID() == "6" },
	} {
		if check(t, gold.Set(i+1, 0)); !sees(i + 1) {
			t.Errorf("reader %d missed the Set before it", i)
		}
	}
	commit(t, rec)

	check(t, gold.Set(1, 1), hp.SetBy(1, 2, "ann"), gold.Set(2, 3), names.Set(2, "x"))
	check(t, gold.Set(3, 4), gold.Remove(3))
	check(t, gold.Set(4, 5), recorder.Despawn(rec, 4))
	check(t, hp.Set(2, 6), hp.Sync(maps.All(map[int]int{1: 2})))
	wantError(t, gold.SetBy(5, 7, "\xff"), ecs.ErrInvalid, "actor")
	commit(t, rec)
	check(t, gold.Set(5, 8), rec.Close(t.Context()))
	wantHistory(t, store, "0: 1.Gold=0 2.Gold=0 3.Gold=0 4.Gold=0 5.Gold=0",
		`1: 1.Gold=1 1.HP=2@ann 2.Gold=3 2.Name="x" 3.Gold=4 3.Gold= 4.Gold=5 4.Gold= 2.HP=6 2.HP=`)
}
