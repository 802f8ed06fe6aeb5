package jsontext_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/internal/base/jsontext"
)

func FuzzCompact(f *testing.F) {
	for _, seed := range []string{
		` {"a" : [1, 2.50e+3, true], "b\n":"\ud83d\ude00\u0000"} `, `[1e200000]`, `{"a":1,"a":2}`, `"\ud83d"`, `[1,`, `-`, `"é"`,
	} {
		f.Add(seed, `{"a":[1.0]}`)
	}
	f.Fuzz(func(t *testing.T, text, other string) {
		got, n, err := jsontext.Compact(text, jsontext.Options{})
		if err != nil {
			stricter := strings.Contains(err.Error(), "UTF-8") || strings.Contains(err.Error(), "surrogate") ||
				strings.Contains(err.Error(), "repeated") || strings.Contains(err.Error(), "nesting")
			if json.Valid([]byte(text)) && !stricter {
				t.Fatalf("refused valid JSON: %v", err)
			}
			return
		}
		var want bytes.Buffer
		if err := json.Compact(&want, []byte(text[:n])); err != nil || want.String() != got || jsontext.End(got, 0) != len(got) {
			t.Fatalf("got %q; encoding/json gives %q, %v", got, want.String(), err)
		}
		if cleaned, _ := jsontext.ForJSONB(got); !json.Valid([]byte(cleaned)) {
			t.Fatalf("ForJSONB gave %q", cleaned)
		}
		var decoded string
		if got[0] == '"' && (json.Unmarshal([]byte(got), &decoded) != nil || jsontext.Unquote(got) != decoded || !jsontext.Equal(got, jsontext.Quote(decoded))) {
			t.Fatalf("Unquote(%s) = %q; want %q", got, jsontext.Unquote(got), decoded)
		}
		if other, _, err := jsontext.Compact(other, jsontext.Options{}); err == nil {
			same := bytes.Equal(jsontext.AppendCanonical(nil, got), jsontext.AppendCanonical(nil, other))
			if jsontext.Equal(got, other) != same {
				t.Fatalf("Equal(%s, %s) disagrees with the canonical spellings", got, other)
			}
		}
	})
}

func TestEveryCutIsReportedAsTruncated(t *testing.T) {
	const text = `{"é\ud83d\ude00": [true, -1.5e3, NaN, "\n"]}`
	for n := range len(text) {
		_, _, err := jsontext.Compact(text[:n], jsontext.Options{NonFinite: true})
		if syntax, ok := errors.AsType[*jsontext.SyntaxError](err); !ok || !syntax.Truncated {
			t.Errorf("Compact(%q) = %v; want a truncation", text[:n], err)
		}
	}
}

func TestForJSONB(t *testing.T) {
	for text, want := range map[string]string{
		`{"\u0000":"a\u0000"}`:            `{"\ufffd":"a\ufffd"}`,
		`"\\u0000"`:                       `"\\u0000"`,
		`[1e200000,"1e200000",1e-16384]`:  `["1e200000","1e200000","1e-16384"]`,
		`[1e131071,1e-16383,5e-324,true]`: `[1e131071,1e-16383,5e-324,true]`,
	} {
		if got, changed := jsontext.ForJSONB(text); got != want || changed != (want != text) {
			t.Errorf("ForJSONB(%s) = %s, %v; want %s", text, got, changed, want)
		}
	}
}
