package projection_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/projection"
)

func TestFind(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").
		add(0, 1, events(`1.Health={"hp":5}`, `1.Gold=10`, `2.Gold=20`, `.Day=1`)).
		add(10, 1, events(`1.Gold=5`, `2.Gold=25`)).
		add(20, 1, events(`1.Health={"hp":2}`, `.Day=2`)).
		add(30, 3, events(`2.Gold`)).
		add(40, 3, events(`3.Gold=25`, `1.Health={"current":1}`)).write()
	only := func(sel ecs.Selection) projection.Options { return projection.Options{Selection: sel} }
	for _, test := range []struct {
		options projection.FindOptions
		want    string
		events  []ecs.Event
		stays   bool
	}{
		{projection.FindOptions{When: `[.entities[].Gold] | add != 30`, Options: only(ecs.Selection{Only: []string{"Gold"}})}, "30", events(`2.Gold`), false},
		{projection.FindOptions{When: `.entities | has("2") | not`, Options: only(ecs.Selection{Entities: []string{"2"}})}, "30", events(`2.Gold`), true},
		{projection.FindOptions{When: `.entities["1"].Health.current < 3`, Options: only(ecs.Selection{With: []string{"Health"}})}, "20", events(`1.Health={"current":2}`), true},
		{projection.FindOptions{When: `.entities != {}`, Options: only(ecs.Selection{Where: `.Gold == 5`})}, "10", events(`1.Gold=5`, `1.Health={"current":5}`), true},
		{projection.FindOptions{When: `.tick > 15`, Options: only(ecs.Selection{Entities: []string{"2"}})}, "20", nil, true},
		{projection.FindOptions{When: `.resources.Day`, Options: only(ecs.Selection{Resources: []string{"Day"}, Entities: []string{"2"}})}, "0", events(`2.Gold=20`, `.Day=1`), true},
		{projection.FindOptions{When: `true`, From: ecs.AtTick(15)}, "10", events(`1.Gold=5`, `2.Gold=25`), true},
		{projection.FindOptions{When: `.resources.Day == 2`, To: ecs.AtTick(19)}, "none", nil, true},
		{projection.FindOptions{When: `.tick == 10 or (.tick > 10 and error)`}, "10", events(`1.Gold=5`, `2.Gold=25`), false},
	} {
		for _, test.options.Bisect = range []bool{false, test.stays} {
			commit, found, err := projection.Find(t.Context(), s.store, "w", test.options)
			got := map[bool]string{true: fmt.Sprint(commit.Tick), false: "none"}[found]
			if err != nil || got != test.want || spellEvents(commit.Events) != spellEvents(test.events) {
				t.Errorf("%+v: got %s with %v and error %v, want %s with %v", test.options, got, commit.Events, err, test.want, test.events)
			}
		}
	}
	for want, options := range map[string]projection.FindOptions{
		"empty":                        {},
		"when, at tick 20: jq: error":  {When: `.resources.Day == 2 and error("no")`},
		"after its end at tick 0":      {When: `true`, From: ecs.Head(), To: ecs.First()},
		"when, at tick 40: jq: cannot": {When: `.entities + 1`, Bisect: true},
	} {
		if _, found, err := projection.Find(t.Context(), s.store, "w", options); found || !errors.Is(err, ecs.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", options, err, want)
		}
	}
}

func TestFindInManyBatchesAndFewLoads(t *testing.T) {
	t.Parallel()
	s, padding := newStory(t, newStore(t), "w"), strings.Repeat("x", 500)
	for tick := range 512 {
		s.add(ecs.Tick(tick), 3, events(fmt.Sprintf(`.Text="%s%d"`, padding, tick), fmt.Sprintf(`%d.Gold=1`, tick/100)))
	}
	s.write()
	for bisect, most := range map[bool]int{false: 500, true: 10} {
		reports, last := 0, ecs.Tick(0)
		commit, _, err := projection.Find(t.Context(), s.store, "w", projection.FindOptions{
			When: `[.entities[].Gold] | add >= 6`, Bisect: bisect,
			Progress: func(done, total ecs.Tick) {
				if reports++; done < last || total != 511 {
					t.Errorf("progress is %d of %d, after %d", done, total, last)
				}
				last = done
			},
		})
		if err != nil || commit.Tick != 500 || reports > most || last < 499 {
			t.Errorf("bisect %v: tick %d after %d trials that ruled out %d ticks, error %v", bisect, commit.Tick, reports, last, err)
		}
	}
}
