package recorder_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

const splittingSchema = `
versions:
  - version: 2
    steps:
      - rename_field: {component: Health, from: hp, to: current}
      - add_component: {component: Mana, value: 0, with: [Health]}
  - version: 3
    steps:
      - entity_jq: {with: [Transform], program: '.Pos = .Transform.pos | .Rot = .Transform.rot | del(.Transform)'}
  - version: 4
    steps:
      - jq: {component: Pos, program: '. * 100'}
      - drop_component: {component: Legacy}
`

func (s *stage) upgrade() recorder.UpgradeResult {
	s.Helper()
	result, err := s.rec.Upgrade(s.Context())
	s.ok(err)
	return result
}

func (s *stage) storedSchema() ecs.Value {
	s.Helper()
	world, err := s.rec.Log().World(s.Context())
	s.ok(err)
	return world.Schema
}

func TestUpgradeAloneAndItsDryRun(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `1.Health={"hp":1.10,"id":18446744073709551615}`, `1.Mod={"b":1,"a":-0}`, `2.Transform={"pos":1,"rot":2}`)
	_, err := s.rec.Upgrade(t.Context())
	s.refused(err, "no schema")

	cfg := recorder.Config{Schema: s.schema(splittingSchema)}
	plan, err := s.dryRun(cfg).Upgrade(t.Context())
	s.ok(errors.Join(err, plan.Report.Err()))
	s.is([]any{plan.Head, plan.Written, plan.From, plan.Version, plan.Events, plan.Report.Steps[2].Changed, s.storedSchema()}, "[0 false 1 4 5 3 ]")

	s.reopen(cfg)
	result := s.upgrade()
	s.is([]any{result.Head, result.Written, result.From, result.Version, result.Events}, "[1 true 1 4 5]")
	s.is(result.Changes, fmt.Sprint(plan.Changes))
	s.holds(`1.Health={"current":1.10,"id":18446744073709551615}`, `1.Mana=0`, `1.Mod={"b":1,"a":-0}`, `2.Pos=100`, `2.Rot=2`)
	commit := s.lastCommit()
	s.is([]any{commit.Kind, commit.Version, commit.Meta, commit.Events[0].Actor}, `[upgrade 4 {"upgrade":{"from":1,"to":4}} worldstore:upgrade]`)
	s.is(s.storedSchema(), string(cfg.Schema.Document()))
	s.is(s.upgrade().Outcome, "{1 4 false 0 []}")

	s.reopen(recorder.Config{Schema: s.schema(splittingSchema + "  - version: 5\n")})
	s.is(s.upgrade().Outcome, "{2 5 true 0 []}")
}

func TestAFailingUpgradeWritesNothing(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `1.Health={"hp":1}`, `2.Health={"hp":1,"current":2}`, `3.Transform=7`)
	cfg := recorder.Config{Schema: s.schema(splittingSchema)}
	plan, err := s.dryRun(cfg).Upgrade(t.Context())
	s.ok(err)
	s.refused(plan.Report.Err(), "2 values fail")

	s.reopen(cfg)
	_, err = s.rec.Upgrade(t.Context())
	s.refused(err, "version 2, step 1", `entity "2"`, `component "Health"`, `{"hp":1,"current":2}`)
	s.reopen(recorder.Config{})
	head := s.stored(ecs.Head())
	s.is([]any{head.Tick, head.Version, s.storedSchema()}, "[0 1 ]")
}

func TestABadPatchIsCorrectedOrBackedOut(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	good, bad := s.schema(splittingSchema), s.schema(strings.Replace(splittingSchema, "* 100", "* 0", 1))
	s.tick("", `1.Transform={"pos":3}`)
	s.reopen(recorder.Config{Schema: bad})
	s.upgrade()
	if _, err := s.dryRun(recorder.Config{Schema: good}).Upgrade(t.Context()); !errors.Is(err, upcast.ErrRewritten) {
		t.Errorf("a schema that rewrites version 4: %v", err)
	}

	// A correction changes how the past is read, so a restore then mends the head.
	s.reopen(recorder.Config{Schema: good, CorrectSchema: true})
	s.is([]any{s.upgrade().Written, s.storedSchema() == good.Document()}, "[false true]")
	s.holds(`1.Pos=0`)
	s.restore(backTo(0))
	s.holds(`1.Pos=300`)

	log := s.rec.Log()
	s.ok(s.rec.Close(t.Context()))
	_, err := log.Rewind(t.Context(), ecs.AtTick(0), eventstore.RewindOptions{KeepAs: "bad"})
	s.ok(err)
	s.reopen(recorder.Config{})
	s.tick("", `1.Transform={"pos":4}`)
	s.reopen(recorder.Config{Schema: s.schema(strings.Replace(splittingSchema, "* 100", "* 10", 1))})
	s.upgrade()
	s.holds(`1.Pos=40`)
}

func TestANewerBuildsFirstRestoreCarriesTheUpgrade(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `1.Transform={"pos":1}`)
	s.tick("", `1.Transform={"pos":2}`)
	cfg := recorder.Config{Schema: s.schema(splittingSchema)}
	plan, err := s.dryRun(cfg).Restore(t.Context(), backTo(0))
	s.ok(err)
	s.is(plan.Outcome, "{1 4 false 3 [{1 Pos 200 100}]}")
	s.reopen(cfg)
	result, err := s.rec.Restore(t.Context(), backTo(0))
	s.ok(err)
	s.is(result.Outcome, "{2 4 true 3 [{1 Pos 200 100}]}")
	s.holds(`1.Pos=100`)
}

func TestEveryWayToUpgradeGivesTheSameState(t *testing.T) {
	t.Parallel()
	base := newStage(t, "")
	schema := base.schema(splittingSchema)
	shapes := []string{`Health={"hp":%d}`, `Health={"regen":%d.50}`, `Transform={"pos":%d}`, `Transform={"pos":1,"rot":%d}`, `Mana=%d`, `Legacy=%d`, `Mod=[%d]`}
	for seed := range uint64(5) {
		r := rand.New(rand.NewPCG(seed, 3))
		var events []string
		for range 60 {
			events = append(events, strings.TrimPrefix(fmt.Sprint(r.IntN(20)), "0")+"."+fmt.Sprintf(shapes[r.IntN(len(shapes))], r.IntN(9)))
		}
		jump := base.another(fmt.Sprint("jump", seed), recorder.Config{Schema: schema})
		stepwise := base.another(fmt.Sprint("stepwise", seed), recorder.Config{})
		jump.tick("", events...)
		stepwise.tick("", events...)

		onLoad, err := schema.State(t.Context(), jump.stored(ecs.Head()), schema.Version())
		base.ok(err)
		jump.upgrade()
		for version := 2; version <= schema.Version(); version++ {
			stepwise.reopen(recorder.Config{Schema: schema.Until(version)})
			stepwise.upgrade()
		}
		for _, s := range []*stage{jump, stepwise} {
			if diff := ecs.Diff(onLoad, s.stored(ecs.Head())); len(diff) > 0 {
				t.Errorf("%s differs from upcasting on load: %v", s.world, diff)
			}
		}
	}
}

func TestAnUpgradeWarnsOfWhatItLeavesDangling(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `cart.Cart={}`, `wheel.ChildOf="cart"`, `orphan.ChildOf="nobody"`)
	cfg := recorder.Config{Schema: s.schema("versions: [{version: 2, steps: [{drop_component: {component: Cart}}]}]"), UseStoredSchema: true}
	const want = `[component "ChildOf" of entity "wheel" refers to "cart", which does not exist after the upgrade]`
	s.is(must(s.dryRun(cfg).Upgrade(t.Context())).Warnings, want)
	s.reopen(cfg)
	s.is(must(s.rec.Upgrade(t.Context())).Warnings, want)
}
