package recorder_test

import (
	"fmt"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

var patched = parseSchema(`
versions:
  - version: 2
    steps:
      - jq: {component: Gold, reads: [Rate], program: '. * $resources.Rate'}
      - spawn_jq: {with: [Bag], program: '{($id): del(.Bag), ($id + "0"): {Item: .Bag, ChildOf: $id}}'}
      - rename_ids: {program: 'ltrimstr("p")'}
      - drop_component: {component: gold}
  - version: 3
    steps:
      - world_jq: {program: 'del(.entities["2"])'}
refs: {Friend: .}`)

func TestEditsAcrossEntities(t *testing.T) {
	ctx, store := t.Context(), newStore(t)
	rec := open(t, store, recorder.Config{})
	first := frame(0, ".Rate=2", "p7.Gold=5", `p7.Bag="axe"`, `p7.Friend="p2"`, `p2.Gold=1`, `p3.Friend="p99"`)
	write(t, rec, first, delta(1, "p7.Gold=6", `p7.Bag="pie"`))
	rec = restart(t, store, rec, recorder.Config{Schema: patched})
	want := `[version 2, step 4 (drop_component gold) matches nothing: there is no component "gold"; did you mean "Gold"? ` +
		`component "Friend" of entity "7" refers to "2", which does not exist after the upgrade]`
	if got := fmt.Sprint(must(rec.Upgrade(ctx)).Warnings); got != want || rec.NewID() != "71" {
		t.Errorf("the warnings are %s", got)
	}

	restored := must(rec.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTick(0), Selection: ecs.Selection{Entities: []string{"70"}}}))
	if got := fmt.Sprint(restored.Changes); got != `[{70 Item "pie" "axe"}]` {
		t.Errorf("the restore made %s", got)
	}

	part, whole := frame(0, "p7.Gold=5").Frame, first.Frame.Clone()
	part.Version, whole.Version = 1, 1
	_, err := rec.Merge(ctx, part, recorder.MergeOptions{})
	wantError(t, err, upcast.ErrPartial, `"Rate"`, "--whole")
	part.Set("", "Rate", "3")
	_, err = rec.Merge(ctx, part, recorder.MergeOptions{})
	wantError(t, err, upcast.ErrPartial, "whole world")
	if got := fmt.Sprint(must(rec.Merge(ctx, whole, recorder.MergeOptions{})).Changes); got != "[{7 Gold 12 10}]" {
		t.Errorf("merging the world's own tick made %s", got)
	}
	must(rec.Merge(ctx, part, recorder.MergeOptions{Whole: true}))
	if got := must(rec.State()).Value("7", "Gold"); got != "15" {
		t.Errorf("a save said to be whole has %s gold", got)
	}
}

func TestStepsAcrossEntitiesNeedFormat2(t *testing.T) {
	t.Parallel()
	url := pgtest.Format1(t)
	store := connect(t, url)
	_, err := recorder.Open(t.Context(), store, arena, recorder.Config{Schema: patched})
	wantError(t, err, eventstore.ErrNotFinalized, "db finalize")
	rec := open(t, store, recorder.Config{})
	wantError(t, rec.SetSchema(t.Context(), patched, false), eventstore.ErrNotFinalized)
	// The first release refuses a whole schema for a path that does not start with a dot.
	withRef := func(path string) *upcast.Schema {
		return must(upcast.New(upcast.Definition{Refs: map[string][]string{"Threat": {path}}}))
	}
	for _, path := range []string{"keys[]", "(keys[], .[])"} {
		wantError(t, rec.SetSchema(t.Context(), withRef(path), false), eventstore.ErrNotFinalized)
	}
	check(t, rec.SetSchema(t.Context(), withRef(".all | keys[]"), false))
	pgtest.Finalize(t, url)
	check(t, rec.SetSchema(t.Context(), patched, false))
}
