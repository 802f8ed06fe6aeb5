package display

import (
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgress(t *testing.T) {
	t.Parallel()
	erased := `[^\x1b]*` + regexp.QuoteMeta(eraseLine)
	for _, c := range []struct {
		name     string
		terminal bool
		status   Status
		takes    time.Duration
		want     string
	}{
		{"bar", true, Status{"Importing", 1, 4}, 450 * time.Millisecond, `(Importing +25% \|█{5} {15}\|` + erased + `){2}`},
		{"no total", true, Status{Text: "a\x1b"}, 1350 * time.Millisecond, `.*\S a\\u001b +\[1s\]` + erased},
		{"all read, but not over", true, Status{"Importing", 4, 4}, 350 * time.Millisecond, `\S Importing +\[0s\]` + erased},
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
			if !regexp.MustCompile("^" + c.want + "$").MatchString(got) {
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
		if !strings.HasSuffix(got, "Working  [0s]"+eraseLine+"a notice\n") {
			t.Errorf("drew %q", got)
		}
	})
}
