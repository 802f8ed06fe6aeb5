package suggest_test

import (
	"slices"
	"testing"

	"github.com/worldstore/worldstore/internal/base/suggest"
)

func TestNearest(t *testing.T) {
	known := slices.Values([]string{"mal", "eve", "Health", "Wealth", "Position", "b"})
	for name, want := range map[string]string{
		"Mal": "mal", " mal ": "mal", "mall": "mal", "HEALTH": "Health", "Helath": "Health", "Zealth": "Health",
		"Postion": "Position", "B": "b", "a": "", "bob": "", "Velocity": "", "eve": "", "": "",
	} {
		if got := suggest.Nearest(name, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", name, got, want)
		}
	}
	if got, want := suggest.Hint("Mal", known)+suggest.Hint("bob", known), `; did you mean "mal"?`; got != want {
		t.Errorf("the hints are %q, want %q", got, want)
	}
}
