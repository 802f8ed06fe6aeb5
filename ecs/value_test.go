package ecs_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
)

func TestParseValueKeepsSpelling(t *testing.T) {
	for text, want := range map[string]ecs.Value{
		` { "b" : 1.10 , "a" : [ -0, 18446744073709551615, "x y" ] } `: `{"b":1.10,"a":[-0,18446744073709551615,"x y"]}`,
		`"\u0000\ud83d\ude00"`: `"\u0000\ud83d\ude00"`,
		"null":                 "",
		"5e-324\n":             "5e-324",
	} {
		if got, err := ecs.ParseValue([]byte(text)); err != nil || got != want {
			t.Errorf("ParseValue(%s) = %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestParseValueNamesTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		``:                                  "ends",
		`{"a":1,"\u0061":2}`:                `repeated key "a"`,
		`"\ud83d"`:                          "lone surrogate",
		"\"\xff\"":                          "invalid UTF-8",
		`01`:                                "leading zero",
		`1 2`:                               "more text",
		`NaN`:                               "expected a value",
		`[1,]`:                              "expected a value",
		strings.Repeat("[", ecs.MaxDepth+1): "nesting",
		`"` + strings.Repeat("x", ecs.MaxValueBytes) + `"`: "over the limit",
	} {
		_, err := ecs.ParseValue([]byte(text))
		if !errors.Is(err, ecs.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("ParseValue(%.40s) = %v; want ErrInvalid naming %q", text, err, cause)
		}
	}
}

func TestEqualValues(t *testing.T) {
	classes := [][]ecs.Value{
		{""},
		{"0", "0.0", "0e5"},
		{"-0", "-0.00"},
		{"100", "1e2", "1.0E+2", "0.001e5", "1000e-1"},
		{"9007199254740992"},
		{"9007199254740993"},
		{"1e99999999999999999999", "10e99999999999999999998"},
		{`"100"`, `"\u003100"`},
		{`{"a":1,"b":[2,{"c":3,"d":4}]}`, `{"b":[2.0,{"d":4,"\u0063":3}],"a":1}`},
		{`{"a":1,"b":[{"c":3,"d":4},2]}`},
		{`{"a":"x:1"}`},
		{`{"a":"x:1.0"}`},
		{`{"a":10}`, `{"a":1e1}`},
		{`{"a":1}`},
		{`{}`},
		{`[]`},
		{`[1]`},
		{`[1,1]`},
	}
	hash := func(v ecs.Value) ecs.Hash {
		var s ecs.State
		s.Set("1", "C", v)
		return s.Hash()
	}
	for i, left := range classes {
		for j, right := range classes {
			for _, a := range left {
				for _, b := range right {
					if a.Equal(b) != (i == j) || (hash(a) == hash(b)) != (i == j) {
						t.Errorf("%s and %s: Equal = %v, same hash = %v; want %v", a, b, a.Equal(b), hash(a) == hash(b), i == j)
					}
				}
			}
		}
	}
}

type speed float32

type body struct {
	X     float64
	Limit speed `json:"limit"`
	Low   *float64
	Tags  []string
	Wait  time.Duration
	Name  string
	Extra ecs.Value `json:",omitempty"`
}

func TestEncodeAndDecodeAwkwardValues(t *testing.T) {
	in := body{X: math.NaN(), Limit: speed(math.Inf(1)), Low: new(math.Inf(-1)), Wait: 5, Name: "<\xff>", Extra: `{"n":1.10}`}
	const want = `{"X":"NaN","limit":"Infinity","Low":"-Infinity","Tags":[],"Wait":5,"Name":"<` + "\ufffd" + `>","Extra":{"n":1.10}}`
	got, err := ecs.Encode(in)
	if err != nil || !got.Equal(want) || !strings.Contains(string(got), "1.10") {
		t.Fatalf("Encode = %s, %v; want %s", got, err, want)
	}
	out, err := ecs.Decode[body](got)
	if err != nil || !math.IsNaN(out.X) || out.Limit != in.Limit || *out.Low != *in.Low || out.Extra != in.Extra {
		t.Fatalf("Decode = %+v, %v", out, err)
	}
	if got, err := ecs.Encode([]float64{math.Copysign(0, -1), 5e-324}); err != nil || got != "[-0,5e-324]" {
		t.Errorf("Encode = %s, %v", got, err)
	}
	if _, err := ecs.Decode[body](`{"X":"fast"}`); !errors.Is(err, ecs.ErrInvalid) {
		t.Errorf("decoding a word into a float: %v", err)
	}
}

func TestDecodeRefusesToDropAField(t *testing.T) {
	_, err := ecs.Decode[body](`{"X":"NaN","regen":2}`)
	if !errors.Is(err, ecs.ErrUnknownField) || !strings.Contains(err.Error(), `"regen"`) || !strings.Contains(err.Error(), "drop_field") {
		t.Fatalf("got %v; want ErrUnknownField naming the field and a step", err)
	}
}

func TestCheckName(t *testing.T) {
	for name, valid := range map[string]bool{
		"'; drop table x; --": true, "a\x00b": true, "世界": true, strings.Repeat("x", ecs.MaxNameBytes): true,
		"": false, "\xff": false, "é\ufdd1": false, strings.Repeat("x", ecs.MaxNameBytes+1): false,
	} {
		if err := ecs.CheckName(name); (err == nil) != valid {
			t.Errorf("CheckName(%.40q) = %v; want valid = %v", name, err, valid)
		}
	}
}
