package jsontext_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/big"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	tokens "github.com/go-json-experiment/json/jsontext"

	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// scalars has strings that look like structure, and several spellings of one value.
var scalars = []string{
	`"10:30 hello"`, `"a,1"`, `"[1"`, `"\"]"`, `"\\"`, `"},{"`, `"é"`, `"\u00e9"`, `"1"`, `""`,
	`1`, `1.0`, `10e-1`, `10`, `1E1`, `12`, `0`, `-0`, `-0.0`, `0.10`, `0.1`, `true`, `null`,
}

// randomJSON builds a value whose structure comes from one source and some of whose scalars come from another.
func randomJSON(shape, noise *rand.Rand, depth int) string {
	kind, scalar := shape.IntN(2+depth), scalars[shape.IntN(len(scalars))]
	if noise.IntN(6) == 0 {
		scalar = scalars[noise.IntN(len(scalars))]
	}
	if kind >= 2 {
		return scalar
	}
	var parts []string
	for _, key := range []string{`"1:":`, `"[":`, `"a":`}[:shape.IntN(4)] {
		parts = append(parts, key[:kind*len(key)]+randomJSON(shape, noise, depth+2))
	}
	if noise.IntN(6) == 0 {
		slices.Reverse(parts)
		parts = parts[:noise.IntN(len(parts)+1)]
	}
	return "[{"[kind:kind+1] + strings.Join(parts, ",") + "]}"[kind:kind+1]
}

func addPairs(f *testing.F) {
	f.Add(`["10:30 hello"]`, `["10:30 hello","bye"]`)
	f.Add(` {"a" : [2.50e+3], "\u0061":"\ud83d\ude00\u0000"} `, `["\ud83d", 01, -]`)
	for seed := range uint64(300) {
		value := func(noise uint64) string {
			return randomJSON(rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, noise)), 0)
		}
		f.Add(value(1), value(2))
	}
}

func FuzzValidatorAgreesWithALibrary(f *testing.F) {
	addPairs(f)
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, text := range []string{a, b, a[:len(a)/2] + b[len(b)/2:]} {
			if strings.Count(text, "[")+strings.Count(text, "{") > jsontext.MaxDepth {
				continue
			}
			got, n, err := jsontext.Compact(text, jsontext.Options{})
			// This library too refuses repeated keys, lone surrogates and invalid UTF-8.
			if valid := err == nil && jsontext.SkipSpace(text, n) == len(text); valid != tokens.Value(text).IsValid() {
				t.Fatalf("Compact(%q) = %q, %v; the library disagrees", text, got, err)
			} else if want := new(bytes.Buffer); valid && (json.Compact(want, []byte(text)) != nil || want.String() != got) {
				t.Fatalf("Compact(%q) = %q; want %q", text, got, want)
			}
		}
	})
}

// plainlyEqual compares decoded values, and numbers as fractions.
func plainlyEqual(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, plainlyEqual)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, plainlyEqual)
	case json.Number:
		b, ok := b.(json.Number)
		x, _ := new(big.Rat).SetString(string(a))
		y, _ := new(big.Rat).SetString(string(b))
		return ok && x.Cmp(y) == 0 && (a[0] == '-') == (b[0] == '-')
	}
	return a == b
}

func FuzzEqualAgreesWithDecodedValues(f *testing.F) {
	addPairs(f)
	hugeExponent := regexp.MustCompile(`[eE][-+]?[0-9]{5}`) // which a fraction cannot hold
	f.Fuzz(func(t *testing.T, a, b string) {
		var decoded [2]any
		for i, text := range []*string{&a, &b} {
			var err error
			if *text, _, err = jsontext.Compact(*text, jsontext.Options{}); err != nil || hugeExponent.MatchString(*text) {
				return
			}
			decoder := json.NewDecoder(strings.NewReader(*text))
			decoder.UseNumber()
			if err := decoder.Decode(&decoded[i]); err != nil {
				t.Fatal(err)
			}
		}
		if want := plainlyEqual(decoded[0], decoded[1]); jsontext.Equal(a, b) != want || jsontext.Equal(b, a) != want {
			t.Fatalf("Equal(%s, %s) is not %t", a, b, want)
		}
	})
}
