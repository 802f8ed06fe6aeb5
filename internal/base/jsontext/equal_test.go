package jsontext

import (
	"bytes"
	"testing"
)

func TestEqualsShortcutsAgreeWithTheCanonicalSpelling(t *testing.T) {
	var numbers []string
	for _, whole := range []string{"0", "-0", "1", "10", "12", "-12", "120"} {
		for _, fraction := range []string{"", ".0", ".1", ".10", ".12", ".2"} {
			for _, exponent := range []string{"", "e1", "E2", "e-1"} {
				numbers = append(numbers, whole+fraction+exponent)
			}
		}
	}
	for _, around := range [][2]string{{"", ""}, {`{"e":[1,`, `]}`}} {
		for _, x := range numbers {
			for _, y := range numbers {
				a, b := around[0]+x+around[1], around[0]+y+around[1]
				if want := bytes.Equal(AppendCanonical(nil, a), AppendCanonical(nil, b)); Equal(a, b) != want {
					t.Fatalf("Equal(%s, %s) is not %t", a, b, want)
				}
			}
		}
	}
}

func TestEqualTakesNoNumberFromInsideAString(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{`["10:30 hello"]`, `["10:30 hello","bye"]`, false},
		{`["a,1"]`, `["a,1",2]`, false},
		{`{"at":"[1","n":1}`, `{"at":"[1"}`, false},
		{`{"at":"9:15","n":1.0}`, `{"at":"9:15","n":1}`, true},
	} {
		if Equal(c.a, c.b) != c.want || Equal(c.b, c.a) != c.want {
			t.Errorf("Equal(%s, %s) is not %t", c.a, c.b, c.want)
		}
	}
}
