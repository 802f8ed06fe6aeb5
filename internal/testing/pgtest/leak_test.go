package pgtest

import (
	"strings"
	"testing"
)

func TestALeakedGoroutineIsNamed(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	go func() { <-release }()
	if err := findLeaks(0); err == nil || !strings.Contains(err.Error(), t.Name()+".func1") {
		t.Fatalf("got %v, want the goroutine's stack", err)
	}
}
