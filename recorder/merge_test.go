package recorder_test

import (
	"fmt"
	"testing"

	"github.com/worldstore/worldstore/recorder"
)

// merge merges, after a dry run that must foretell the result.
func (s *stage) merge(version int, entities string, opts recorder.MergeOptions) recorder.MergeResult {
	s.Helper()
	save := saveOf(version, entities)
	plan, err := s.dryRun(recorder.Config{UseStoredSchema: true}).Merge(s.Context(), save, opts)
	s.ok(err)
	result, err := s.rec.Merge(s.Context(), save, opts)
	s.ok(err)
	plan.Written, plan.Head = len(plan.Changes) > 0, s.rec.NextTick()-1
	s.is(result, fmt.Sprint(plan))
	s.is(save.Hash(), saveOf(version, entities).Hash().String())
	return result
}

func TestMergeReplacesEntitiesWhole(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `1.HP=1`, `1.Cursed={}`, `2.HP=2`, `.Day=1`, `.Seed=1`, `.Weather=1`)
	const save = `{"1":{"HP":9},"3":{"HP":3},"":{"Day":7,"Seed":7}}`
	opts := recorder.MergeOptions{Resources: []string{"Day"}}

	result := s.merge(0, save, opts)
	s.is([]any{result.Head, result.Events, result.IDs}, "[1 4 map[]]")
	s.holds(`.Day=7`, `.Seed=1`, `.Weather=1`, `1.HP=9`, `2.HP=2`, `3.HP=3`)
	commit := s.lastCommit()
	s.is([]any{commit.Kind, commit.Events[0].Actor}, "[merge worldstore:merge]")
	s.is(s.merge(1, save, opts).Outcome, "{1 1 false 0 []}")

	_, err := s.rec.Merge(t.Context(), saveOf(1, save), recorder.MergeOptions{Resources: []string{"Weather"}})
	s.refused(err, `no resource "Weather"`)
}

func TestMergeWithNewIDsKeepsEveryLink(t *testing.T) {
	t.Parallel()
	s := newStage(t, referringSchema)
	s.tick("", `1.HP=1`, `2.HP=2`, `3.HP=3`, `9.HP=9`)
	s.tick("", `9.HP=`)

	result := s.merge(1, `{"1":{"Bag":["2",3],"Target":"11"},"2":{"ChildOf":"1","Chest":{"w":1.10,"items":["gem","1"]}},`+
		`"3":{"ChildOf":1,"Name":"2"},"gem":{"ChildOf":"2","Target":"9"},"":{"Target":"gem"}}`,
		recorder.MergeOptions{NewIDs: true, Resources: []string{"Target"}})
	s.is(result.IDs, "map[1:10 2:12 3:13 gem:14]")
	s.is(result.Warnings, `[component "Target" of entity "10" refers to "11", which is not in the save `+
		`component "Target" of entity "14" refers to "9", which is not in the save]`)
	s.holds(`.Target="14"`, `1.HP=1`, `2.HP=2`, `3.HP=3`, `10.Bag=["12",13]`, `10.Target="11"`,
		`12.Chest={"w":1.10,"items":["14","10"]}`, `12.ChildOf="10"`, `13.ChildOf=10`, `13.Name="2"`, `14.ChildOf="12"`, `14.Target="9"`)

	s.restore(backTo(1))
	s.reopen(recorder.Config{UseStoredSchema: true})
	s.is(s.merge(1, `{"1":{"HP":1}}`, recorder.MergeOptions{NewIDs: true}).IDs, "map[1:15]")

	s.tick("", `999999999999999.HP=1`)
	_, err := s.rec.Merge(t.Context(), saveOf(1, `{"1":{"HP":1}}`), recorder.MergeOptions{NewIDs: true})
	s.refused(err, "15 digits")
}

func TestMergeOfOtherVersions(t *testing.T) {
	t.Parallel()
	s := newStage(t, `
versions: [{version: 2, steps: [rename_component: {from: Aim, to: Target}]}]
refs: {Target: [.]}`)
	const old = `{"a":{"Aim":"b"},"b":{"HP":1}}`
	s.tick("", `1.HP=1`)
	_, err := s.rec.Merge(t.Context(), saveOf(2, old), recorder.MergeOptions{})
	s.refused(err, "version 2, newer than the world's version 1")
	s.merge(1, old, recorder.MergeOptions{NewIDs: true})
	s.holds(`1.HP=1`, `2.Aim="3"`, `3.HP=1`)

	_, err = s.rec.Upgrade(t.Context())
	s.ok(err)
	_, err = s.rec.Merge(t.Context(), saveOf(0, old), recorder.MergeOptions{})
	s.refused(err, "does not state its version")
	s.merge(1, old, recorder.MergeOptions{NewIDs: true})
	s.holds(`1.HP=1`, `2.Target="3"`, `3.HP=1`, `4.Target="5"`, `5.HP=1`)
}

func TestMergeOfWhatTheGameCannotReadWritesNothing(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	s.tick("", `1.HP=1`)
	_, err := recorder.Track[int, int](s.rec, "HP")
	s.ok(err)
	_, err = s.rec.Merge(t.Context(), saveOf(1, `{"1":{"HP":5},"2":{"HP":"full"}}`), recorder.MergeOptions{})
	s.refused(err, "HP")
	s.tick("", `3.HP=3`)
	s.holds(`1.HP=1`, `3.HP=3`)
}
