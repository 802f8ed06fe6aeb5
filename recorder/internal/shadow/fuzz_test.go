package shadow_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder/internal/shadow"
)

// padded has gaps between its fields, and words is compared by [shadow.SameWords].
type (
	padded struct {
		On    bool
		Count int64
		Slots [3]struct {
			Kind  byte
			Count int32
		}
		Bags map[string]*bag
	}
	words struct {
		X, Y float32
		Z    int64
	}
)

// editor changes values in place, at the places that its bytes choose.
type editor struct{ choices []byte }

func (e *editor) choose(n int) int {
	if len(e.choices) == 0 {
		return 0
	}
	choice := int(e.choices[0]) % n
	e.choices = e.choices[1:]
	return choice
}

func (e *editor) edit(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		e.edit(v.Field(e.choose(v.NumField())))
	case !v.CanSet():
	case kind == reflect.Array:
		e.edit(v.Index(e.choose(v.Len())))
	case e.choose(8) == 7:
		v.SetZero()
	case kind == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		e.edit(v.Elem())
	case kind == reflect.Slice:
		i := e.choose(v.Len() + 1)
		if i == v.Len() {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		}
		e.edit(v.Index(i))
	case kind == reflect.Map:
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if e.edit(key); v.MapIndex(key).IsValid() {
			elem.Set(v.MapIndex(key))
		}
		if e.edit(elem); e.choose(4) == 3 {
			elem = reflect.Value{} // which deletes the key
		}
		v.SetMapIndex(key, elem)
	case kind == reflect.String:
		v.SetString([]string{"a", `10:30 "[`, `10:30 "]`}[e.choose(3)])
	case kind == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.CanFloat():
		v.SetFloat([]float64{1, math.Copysign(0, -1), 0.1}[e.choose(3)])
	case v.CanInt():
		v.SetInt(1 << e.choose(v.Type().Bits()))
	default:
		v.SetUint(1 << e.choose(v.Type().Bits()))
	}
}

// agreeWithJSON checks a plan against its plain twin: encoding each value and comparing the texts.
func agreeWithJSON[T any](t *testing.T, choices []byte) {
	plan, err := shadow.For[T]()
	if err != nil {
		t.Fatal(err)
	}
	encode := func(v T) string {
		data, err := json.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	var v T
	for e := (editor{choices}); len(e.choices) > 0; {
		kept, before := v, encode(v)
		plan.Detach(&kept)
		e.edit(reflect.ValueOf(&v).Elem())
		if got := encode(kept); got != before {
			t.Fatalf("an edit reached the copy: %s, was %s", got, before)
		}
		if got, want := plan.Equal(&kept, &v), encode(v) == before; got != want {
			t.Fatalf("Equal = %v for %s and %s", got, before, encode(v))
		}
	}
}

func FuzzEqualAndDetach(f *testing.F) {
	for seed := range byte(20) {
		choices := make([]byte, 600)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(choices) // it cannot fail
		f.Add(choices)
	}
	f.Fuzz(func(t *testing.T, choices []byte) {
		agreeWithJSON[bag](t, choices)
		agreeWithJSON[padded](t, choices)
		agreeWithJSON[words](t, choices)
	})
}

// encodesAlike checks the short cut for numbers against ecs.Encode, and reports whether it was taken.
func encodesAlike[T any](t *testing.T, v T) bool {
	t.Helper()
	plan, err := shadow.For[T]()
	if err != nil {
		t.Fatal(err)
	}
	got := plan.Encode(&v)
	if want, err := ecs.Encode(v); got != "" && (err != nil || got != string(want)) {
		t.Errorf("%#v is %s, want %s (%v)", v, got, want, err)
	}
	return got != ""
}

func FuzzEncodeNumbers(f *testing.F) {
	for _, x := range []float64{0, math.Copysign(0, -1), 0.1, -123.456, 1e-6, 3e-6, 9e-7, 9e19, 1e21, math.NaN(), math.Inf(-1)} {
		f.Add(x, float32(x), int64(math.Float64bits(x)))
	}
	f.Add(1.0, float32(1), int64(-1))
	f.Fuzz(func(t *testing.T, x float64, y float32, n int64) {
		type integers struct {
			On    bool
			Small [2]int8 `json:"small_2"`
			Bytes [2]byte
			Inner struct{ A int16 }
			B     int32
			C     uint64
			D     time.Duration
		}
		if !encodesAlike(t, integers{n%2 == 0, [2]int8{1, int8(n)}, [2]byte{byte(n)}, struct{ A int16 }{int16(n)}, int32(n), uint64(n), time.Duration(n)}) {
			t.Error("integers take the long way")
		}
		encodesAlike(t, x)
		encodesAlike(t, [1][2]float32{{y, 1}})
		encodesAlike(t, struct {
			X float64 `json:"x,omitempty"`
		}{x})
		encodesAlike(t, struct {
			X float64 `json:"Y"`
			Y float32
		}{x, y})
		encodesAlike(t, struct {
			base
			N int64 `json:"-"`
		}{base{int16(n)}, n})
	})
}
