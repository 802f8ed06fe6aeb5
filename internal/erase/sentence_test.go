package erase

import "testing"

func TestSentenceLosesOverlappingNamesWhole(t *testing.T) {
	plan := Plan{IDs: []string{"ann", "lee-7"}, Actors: map[string]string{"smith": "x"}, Texts: []string{"ann.smith@example.com", "lee"}}
	got := plan.Editor().Sentence("ann (ann.smith@example.com) and smith asked, as did lee-7, but not anna")
	if want := "[erased] ([erased]) and [erased] asked, as did [erased], but not anna"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
