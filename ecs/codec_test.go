package ecs_test

import (
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/worldstore/worldstore/ecs"
)

func refuses[T any](t *testing.T, v ecs.Value, want string) {
	t.Helper()
	if _, err := ecs.Decode[T](v); !errors.Is(err, ecs.ErrUnknownField) || !errors.Is(err, ecs.ErrInvalid) || !strings.Contains(err.Error(), want) {
		t.Errorf("%s as %v: got %v, want ErrUnknownField with %q", v, reflect.TypeFor[T](), err, want)
	}
}

type locked struct {
	sync.Mutex
	Slots [2]string
	Speed float64
}

func TestDecodeRefusesAListOfAnotherLength(t *testing.T) {
	refuses[[2]string](t, `["a","b","c"]`, "too many")
	refuses[[2]string](t, `["a"]`, "too few")
	refuses[[2]byte](t, `[1,2,3]`, "[2]uint8")
	refuses[map[string][]*struct{ At [2]float64 }](t, `{"a":[{"At":["NaN",2,3]}]}`, "At")
	refuses[locked](t, `{"Slots":["a","b","c"]}`, ".Slots")
	refuses[locked](t, `{"mana":1}`, `"mana"`)
}

// sameAsEncodingJSON checks that a type is written and read as encoding/json does it.
func sameAsEncodingJSON[T any](t *testing.T, x *T) {
	t.Helper()
	want, _ := json.Marshal(x)
	got, err := ecs.Encode(x)
	back, backErr := ecs.Decode[*T](got)
	if err != nil || backErr != nil || string(got) != string(want) || !reflect.DeepEqual(back, x) {
		t.Errorf("%T: got %s, %v and back %+v, %v; want %s", x, got, err, back, backErr, want)
	}
}

type Level int

//nolint:staticcheck // the tags are malformed on purpose
func TestTypesThatEncodingJSONTakes(t *testing.T) {
	sameAsEncodingJSON(t, &locked{Speed: 1})
	sameAsEncodingJSON(t, &struct {
		Mu sync.RWMutex
		Level
	}{Level: 3})
	sameAsEncodingJSON(t, &struct {
		V int   `json:"v,\tomitempty"`
		W int   `json:"w,"`
		X int   `json:"x,omitEmpty"`
		L []int `json:"l,string"`
	}{L: []int{1}})
	spaced := reflect.StructOf([]reflect.StructField{{Name: "V", Type: reflect.TypeFor[int](), Tag: `json:"v, omitempty"`}}) // go vet forbids the literal
	if got, err := ecs.Encode(reflect.New(spaced).Interface()); err != nil || got != `{"v":0}` {
		t.Errorf("a space in a tag gave %s, %v", got, err)
	}
	if got, err := ecs.Encode(&locked{Speed: math.Inf(1)}); err != nil || got != `{"Slots":["",""],"Speed":"Infinity"}` {
		t.Errorf("got %s, %v", got, err)
	}
	if got, err := ecs.Encode(struct{ At struct{ x, y int } }{}); !errors.Is(err, ecs.ErrInvalid) {
		t.Errorf("a struct that exports nothing gave %s, %v", got, err)
	}
}
