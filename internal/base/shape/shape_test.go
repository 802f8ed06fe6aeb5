package shape_test

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/shape"
	"github.com/worldstore/worldstore/upcast"
)

type inner struct {
	Hidden, Shown int
	secret        bool //nolint:unused // the test is about it
}

type tree struct {
	inner
	sync.Mutex
	Hidden  string
	ID      int64 `json:"an id,string"`
	Born    time.Time
	Slots   map[string][2]*float32
	Picture []byte
	Next    *tree
	Skipped int `json:"-"`
	cache   int `json:"-"` //nolint:unused // likewise
}

func TestAShapeIsWhatJSONShows(t *testing.T) {
	got, unsaved := shape.Of(reflect.TypeFor[*tree]())
	want := shape.Shape{
		".": "object", ".Hidden": "string", ".Shown": "integer", `."an id"`: "string", ".Born": "any", ".Picture": "bytes",
		".Slots": "map", ".Slots[]": "list of 2", ".Slots[][]": "number", ".Next": "recursive",
	}
	if !maps.Equal(got, want) || !slices.Equal(unsaved, []string{"inner.secret"}) {
		t.Errorf("got %v, and %v unsaved", got, unsaved)
	}
}

func TestTheAdvisedStepsLeadToTheNewType(t *testing.T) {
	type oldItem struct {
		Name string
		Worn bool
	}
	type newItem struct {
		Title string `json:"the title"`
		Count int
	}
	was, _ := shape.Of(reflect.TypeFor[struct {
		HP    int
		Level string
		Old   struct{ X int }
		Items []oldItem
	}]())
	now, _ := shape.Of(reflect.TypeFor[struct {
		Life  int
		Level int8
		Tags  []string
		Items []*newItem
	}]())
	change, _ := shape.Compare("component", "My: unit", was, now)
	_, version, _ := strings.Cut(change.Advice(1), "schema's version: ")
	schema, err := upcast.Parse("advice", []byte("versions: ["+version+"]"))
	if err != nil {
		t.Fatal(err, version)
	}
	got, err := schema.Entity(t.Context(), "1", []ecs.Component{{Name: "My: unit", Value: `{"HP":7,"Level":"3","Old":{"X":1},"Items":[{"Name":"axe","Worn":true}]}`}}, 1, 2)
	if err != nil || !got[0].Value.Equal(`{"Life":7,"Level":3,"Tags":[],"Items":[{"the title":"axe","Count":0}]}`) {
		t.Errorf("%s gives %v, %v", version, got, err)
	}
	if _, changed := shape.Compare("component", "A", now, now); changed {
		t.Error("a shape differs from itself")
	}
}
