package display

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgress(t *testing.T) {
	t.Parallel()
	const bar = "█████░░░░░░░░░░░░░░░ 25% Importing (0s)"
	for _, c := range []struct {
		name     string
		terminal bool
		status   Status
		takes    time.Duration
		want     string
	}{
		{"bar", true, Status{"Importing", 1, 4}, 450 * time.Millisecond, bar + eraseLine + bar + eraseLine},
		{"no total", true, Status{Text: "a\x1b"}, 350 * time.Millisecond, `\ a\u001b (0s)` + eraseLine},
		{"all read, but not over", true, Status{"Importing", 4, 4}, 350 * time.Millisecond, `\ Importing (0s)` + eraseLine},
		{"quick work", true, Status{"Importing", 1, 4}, 250 * time.Millisecond, ""},
		{"nothing to say", true, Status{}, time.Second, ""},
		{"no terminal", false, Status{"Importing", 1, 4}, time.Second, ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			got := printed(t, false, func(p *Printer) {
				p.redraws = c.terminal
				defer p.Progress(func() Status { return c.status })()
				time.Sleep(c.takes)
			})
			if got != c.want {
				t.Errorf("%s: drew %q, want %q", c.name, got, c.want)
			}
		})
	}
}

func TestANoticeReplacesTheProgressLine(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		got := printed(t, false, func(p *Printer) {
			p.redraws = true
			defer p.Busy("Working")()
			time.Sleep(350 * time.Millisecond)
			p.Linef("a notice")
		})
		if !strings.HasSuffix(got, "Working (0s)"+eraseLine+"a notice\n") {
			t.Errorf("drew %q", got)
		}
	})
}
