package recorder_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

func backTo(tick ecs.Tick, entities ...string) recorder.RestoreOptions {
	return recorder.RestoreOptions{To: ecs.AtTick(tick), Selection: ecs.Selection{Entities: entities}}
}

func TestRestoreOfEverythingAndItsUndoing(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `1.Marker={}`, `2.HP=1.10`, `.Weather="sun"`)
	s.tick("", `1.Marker=`, `2.HP=5`, `3.HP=9`, `.Weather="rain"`)

	result := s.restore(backTo(0))
	s.is(result.Outcome, `{2 1 true 4 [{ Weather "rain" "sun"} {1 Marker  {}} {2 HP 5 1.10} {3 HP 9 }]}`)
	s.is(s.stored(ecs.Head()).Hash(), s.stored(ecs.AtTick(0)).Hash().String())
	commit := s.lastCommit()
	s.is([]any{commit.Kind, commit.Meta, commit.Events[0].Actor}, `[restore {"restore":{"to":"0","tick":0}} worldstore:restore]`)
	s.is(s.restore(backTo(0)).Outcome, `{2 1 false 0 []}`)
	s.is(s.rec.NewID(), "4")

	s.restore(recorder.RestoreOptions{To: ecs.BeforeHead(1)})
	s.holds(`.Weather="rain"`, `2.HP=5`, `3.HP=9`)
	if _, err := s.rec.Restore(t.Context(), backTo(99)); !errors.Is(err, eventstore.ErrOutOfRange) {
		t.Errorf("a tick after the head: %v", err)
	}
	_, err := s.rec.Restore(t.Context(), recorder.RestoreOptions{Selection: ecs.Selection{Where: ".a |"}})
	s.refused(err, "where")
	_, err = s.rec.Restore(t.Context(), recorder.RestoreOptions{By: "mal"})
	s.refused(err, "To is not set")
	_, err = s.rec.Restore(t.Context(), recorder.RestoreOptions{To: ecs.First(), Selection: ecs.Selection{Descendants: true}})
	s.refused(err, "none is named")
}

func TestRestoreOfASelectionMatchesAtEitherEnd(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `base.HP=9`, `wall.ChildOf="base"`, `wall.HP=3`, `ann.HP=1`, `.Day=1`)
	s.tick("", `wall.ChildOf=`, `wall.HP=`, `bomb.ChildOf="base"`, `base.HP=2`, `ann.HP=7`, `.Day=2`)

	s.restore(recorder.RestoreOptions{To: ecs.AtTick(0), Selection: ecs.Selection{Entities: []string{"base"}, Descendants: true}})
	s.holds(`.Day=2`, `ann.HP=7`, `base.HP=9`, `wall.ChildOf="base"`, `wall.HP=3`)
	s.is(s.lastCommit().Meta, `{"restore":{"to":"0","tick":0,"entity":["base"],"descendants":true}}`)

	s.restore(recorder.RestoreOptions{To: ecs.AtTick(1), Selection: ecs.Selection{Where: ".HP == 2", Only: []string{"HP"}}})
	s.restore(recorder.RestoreOptions{To: ecs.AtTick(0), Selection: ecs.Selection{Resources: []string{"Day"}}})
	s.holds(`.Day=1`, `ann.HP=7`, `base.HP=2`, `wall.ChildOf="base"`, `wall.HP=3`)
}

const referringSchema = `refs: {Chest: ['.items[]'], Bag: ['.[]'], Target: [.]}`

func TestAPartialRestoreWarnsOfCopiedItems(t *testing.T) {
	t.Parallel()
	s := newStage(t, referringSchema)
	s.tick("", `chest.Chest={"items":["sword","ring"]}`, `sword.Item={}`, `ring.Item={}`, `ann.Bag=[]`, `quest.Target="sword"`)
	s.tick("ann", `chest.Chest={"items":[]}`, `ann.Bag=["sword"]`)

	s.is(s.restore(backTo(0, "chest")).Warnings,
		`[component "Chest" of entity "chest" refers to "sword" again, though it has since gone to entity "ann": it may be duplicated]`)
	s.restore(backTo(1))
	s.is(s.restore(backTo(0, "chest", "ann")).Warnings, `[]`)
}

func TestAPartialRestoreWarnsOfWhatItLeavesDangling(t *testing.T) {
	t.Parallel()
	s := newStage(t, referringSchema)
	s.tick("", `ann.Bag=["potion","lost"]`, `potion.Item={}`, `old.Target="nobody"`, `hat.ChildOf="ann"`)
	s.tick("", `ann.Bag=["lost"]`, `potion.Item=`, `pet.HP=1`, `collar.ChildOf="pet"`, `.Target="pet"`, `hat.ChildOf=`, `cap.ChildOf="ann"`)

	s.is(s.restore(backTo(0, "ann", "pet", "hat")).Warnings, fmt.Sprint([]recorder.Warning{
		{Kind: recorder.Dangling, Component: "Target", Target: "pet"},
		{Kind: recorder.Dangling, Entity: "ann", Component: "Bag", Target: "potion"},
		{Kind: recorder.Dangling, Entity: "collar", Component: "ChildOf", Target: "pet"},
	}))
}

func TestRestoreByActor(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("mal", `early.V=1`, `run.V=1`, `broken.V=1`, `since.V=1`, `gone.V=1`, `other.V=1`, `.Sign="hi"`)
	s.tick("mal", `early.V=2`, `run.V=2`, `broken.V=2`, `since.V=2`, `gone.V=`, `lava.V=1`, `.Sign="rude"`)
	s.tick("ann", `broken.V=3`, `since.V=3`, `other.V=3`, `run.W=3`)
	s.tick("mal", `run.V=4`, `broken.V=4`, `broken.V=5`)

	opts := backTo(0, "lava")
	opts.By = "mal"
	s.is(s.restore(opts).Changes, `[{lava V 1 }]`)
	opts.Selection = ecs.Selection{}
	s.is(s.restore(opts).Skipped, `[{since V ann 2}]`)
	s.holds(`.Sign="hi"`, `broken.V=3`, `early.V=1`, `gone.V=1`, `other.V=3`, `run.V=1`, `run.W=3`, `since.V=3`)

	opts.By = "nobody"
	s.is(s.restore(opts).Written, "false")
}

func TestRestoreByActorAgreesWithAModel(t *testing.T) {
	t.Parallel()
	base := newStage(t, "")
	type write struct {
		tick         ecs.Tick
		actor, value string
	}
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 2))
		s := base.another(fmt.Sprint("seed", seed), recorder.Config{})
		writes := map[string][]write{}
		for tick := range ecs.Tick(20) {
			actor, events := []string{"mal", "mal", "ann", ""}[r.IntN(4)], []string(nil)
			for range r.IntN(4) {
				at, value := []string{".A", "1.A", "1.B", "2.A", "2.B", "3.A"}[r.IntN(6)], []string{"", "1", "2", "3"}[r.IntN(4)]
				if writes[at] == nil {
					writes[at] = []write{{tick: -1}}
				}
				if writes[at][len(writes[at])-1].value != value {
					writes[at] = append(writes[at], write{tick, actor, value})
				}
				events = append(events, at+"="+value)
			}
			s.tick(actor, events...)
		}

		to := ecs.Tick(r.IntN(20))
		undone := func(w write) bool { return w.actor == "mal" && w.tick > to }
		var values, wantSkipped, skipped []string
		for at, list := range writes {
			if !undone(list[len(list)-1]) && slices.ContainsFunc(list, undone) {
				wantSkipped = append(wantSkipped, at)
			}
			for undone(list[len(list)-1]) {
				list = list[:len(list)-1]
			}
			if value := list[len(list)-1].value; value != "" {
				values = append(values, at+"="+value)
			}
		}
		for _, skip := range s.restore(recorder.RestoreOptions{To: ecs.AtTick(to), By: "mal"}).Skipped {
			skipped = append(skipped, skip.Entity+"."+skip.Component)
		}
		s.holds(slices.Sorted(slices.Values(values))...)
		s.is(skipped, fmt.Sprint(slices.Sorted(slices.Values(wantSkipped))))
		if t.Failed() {
			t.Fatalf("seed %d, back to tick %d", seed, to)
		}
	}
}

func TestRestoreAcrossAnUpgrade(t *testing.T) {
	t.Parallel()
	s := newStage(t, `versions: [{version: 2, steps: [rename_component: {from: Pos, to: Position}]}]`)
	s.tick("", `1.Pos=1`, `2.Pos=1`)
	s.tick("mal", `1.Pos=2`, `2.Pos=2`)
	s.is(s.restore(backTo(0, "2")).Changes, `[{2 Pos 2 1}]`) // a tool does not upgrade on the way
	_, err := s.rec.Upgrade(t.Context())
	s.ok(err)

	_, err = s.rec.Restore(t.Context(), recorder.RestoreOptions{To: ecs.AtTick(0), By: "mal"})
	s.refused(err, "across an upgrade", "version 1", "version 2")
	s.is(s.restore(backTo(0)).Outcome, `{4 2 true 1 [{1 Position 2 1}]}`)
}

func TestARunningGameRestoresItself(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	gold, err := recorder.TrackWith[int, int](s.rec, "Gold", recorder.Every(100))
	s.ok(err)
	s.ok(errors.Join(gold.Set(1, 10), gold.Set(2, 10), gold.Set(3, 10), s.rec.Commit(t.Context(), 0)))
	// Sampling holds this tick's values back, and the last call is not even committed.
	s.ok(errors.Join(gold.SetBy(1, 99, "mal"), gold.SetBy(2, 99, "mal"), s.rec.Commit(t.Context(), 1)))
	s.ok(errors.Join(gold.SetBy(2, 50, "ann"), gold.SetBy(3, 99, "mal")))

	result, err := s.rec.Restore(t.Context(), recorder.RestoreOptions{To: ecs.AtTick(0), By: "mal"})
	s.ok(err)
	s.is(slices.Collect(gold.Changed(result.Changes)), "[1 3]")
	s.is(result.Skipped, "[{2 Gold ann 1}]")
	s.holds(`1.Gold=10`, `2.Gold=50`, `3.Gold=10`)

	// The handle knows that 99 is a change again.
	s.ok(errors.Join(gold.Set(1, 99), s.rec.Commit(t.Context(), 100)))
	s.holds(`1.Gold=99`, `2.Gold=50`, `3.Gold=10`)
}

func TestRestoreWaitsForUnconfirmedTicks(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `1.A=1`)
	s.reopen(recorder.Config{MaxUnconfirmed: 4})
	s.tick("", `1.A=2`)
	if _, err := s.rec.Restore(t.Context(), backTo(0)); !errors.Is(err, recorder.ErrUnconfirmed) {
		t.Errorf("with a tick unconfirmed: %v", err)
	}
	s.ok(s.rec.Confirm(1))
	s.restore(backTo(0))
	s.holds(`1.A=1`)
}
