package ecs_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/worldstore/worldstore/ecs"
)

func flatten(s *ecs.State) map[[2]string]ecs.Value {
	flat := map[[2]string]ecs.Value{}
	for id, components := range s.All() {
		for _, c := range components {
			flat[[2]string{id, c.Name}] = s.Value(id, c.Name)
		}
	}
	return flat
}

func TestStateFoldsAndDiffsLikeAPlainMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	state, model := new(ecs.State), map[[2]string]ecs.Value{}
	for tick := range ecs.Tick(500) {
		before, modelBefore := state.Clone(), maps.Clone(model)
		commit := ecs.Commit{Tick: tick}
		for range random.IntN(12) {
			e := ecs.Event{Entity: []string{"", "9", "10", "u_1"}[random.IntN(4)], Component: strconv.Itoa(random.IntN(14))}
			switch roll := random.IntN(40); {
			case roll == 0:
				e = ecs.Despawn(e.Entity)
				maps.DeleteFunc(model, func(key [2]string, _ ecs.Value) bool { return key[0] == e.Entity })
			case roll < 8:
				delete(model, [2]string{e.Entity, e.Component})
			default:
				e.Data = ecs.Value(strconv.Itoa(random.IntN(3)))
				model[[2]string{e.Entity, e.Component}] = e.Data
			}
			commit.Events = append(commit.Events, e)
		}
		state.Apply(commit)
		if !maps.Equal(flatten(state), model) || state.NumValues() != len(model) || !maps.Equal(flatten(before), modelBefore) {
			t.Fatalf("tick %d: the state or its clone left the model", tick)
		}
		if same := maps.Equal(model, modelBefore); (before.Hash() == state.Hash()) != same {
			t.Fatalf("tick %d: states equal = %v, but their hashes disagree", tick, same)
		}
		for _, c := range ecs.Diff(before, state) {
			if was := before.Set(c.Entity, c.Component, c.After); was != c.Before || was == c.After {
				t.Fatalf("tick %d: wrong change %+v", tick, c)
			}
		}
		if !maps.Equal(flatten(before), model) {
			t.Fatalf("tick %d: applying the diff did not reach the state", tick)
		}
	}
}

func TestSetComponentsAndOrder(t *testing.T) {
	var s ecs.State
	for _, id := range []string{"b", "10", "", "9", "1a"} {
		s.SetComponents(id, []ecs.Component{{Name: "Z", Value: "1"}, {Name: "A", Value: "2"}, {Name: "M"}, {Name: "Z", Value: "3"}})
	}
	if got, want := s.Components("9"), []ecs.Component{{Name: "A", Value: "2"}, {Name: "Z", Value: "3"}}; !slices.Equal(got, want) {
		t.Errorf("components = %v; want %v", got, want)
	}
	if got, want := s.IDs(), []string{"9", "10", "1a", "b"}; !slices.Equal(got, want) || s.Len() != 4 || s.NumValues() != 10 {
		t.Errorf("IDs = %v, Len = %d, NumValues = %d", got, s.Len(), s.NumValues())
	}
}

func TestApplyingABase(t *testing.T) {
	for name, test := range map[string]struct {
		base ecs.Commit
		want []string
	}{
		"with values":   {ecs.Commit{Tick: 5, Events: []ecs.Event{{Entity: "new", Component: "N", Data: "1"}}}, []string{"new"}},
		"of nothing":    {ecs.Commit{Tick: 6}, nil},
		"a frame's own": {ecs.Commit{Tick: 5}, []string{"old"}},
	} {
		state := ecs.State{Tick: 5}
		state.Set("old", "N", "1")
		test.base.Kind = ecs.KindBase
		state.Apply(test.base)
		if got := state.IDs(); !slices.Equal(got, test.want) {
			t.Errorf("%s: entities = %v; want %v", name, got, test.want)
		}
	}
}
