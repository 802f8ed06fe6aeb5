package display

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

const (
	// progressDelay keeps quick work from flashing a bar.
	progressDelay    = 300 * time.Millisecond
	progressInterval = 100 * time.Millisecond
	barWidth         = 20
	eraseLine        = "\r\x1b[2K"
)

// Status is how far some work has got.
type Status struct {
	// Text says so in a few words. While it is empty nothing is drawn.
	Text string
	// Done out of Total fills a bar. A spinner takes its place if Total is 0, and
	// once Done has reached it, since the work evidently goes on.
	Done, Total int64
}

// Progress keeps a line up to date with status, which it calls from another
// goroutine, until done is called. It draws only on a terminal, and by the
// clock, so that work which has no news is still seen to be alive.
func (p *Printer) Progress(status func() Status) (done func()) {
	if !p.redraws {
		return func() {}
	}
	start, stop := time.Now(), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for wait := progressDelay; ; wait = progressInterval {
			select {
			case <-stop:
				p.redraw("")
				return
			case <-time.After(wait):
				p.redraw(status().line(time.Since(start)))
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stop)
		drawing.Wait()
	})
}

// Busy is [Printer.Progress] for work that does not say how far it has got.
func (p *Printer) Busy(text string) (done func()) {
	return p.Progress(func() Status { return Status{Text: text} })
}

func (s Status) line(elapsed time.Duration) string {
	if s.Text == "" {
		return ""
	}
	gauge := string(`|/-\`[elapsed/progressInterval%4])
	if s.Done < s.Total {
		share := float64(max(s.Done, 0)) / float64(s.Total)
		filled := int(share * barWidth)
		gauge = fmt.Sprintf("%s%s %2d%%", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), int(share*100))
	}
	return fmt.Sprintf("%s %s (%v)", gauge, Escape(s.Text), elapsed.Truncate(time.Second))
}

// redraw replaces the line of progress.
func (p *Printer) redraw(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eraseProgress()
	p.progressShown = line != ""
	_, _ = p.buf.WriteString(line) // the buffer keeps the error
	_ = p.buf.Flush()
}

func (p *Printer) eraseProgress() {
	if p.progressShown {
		p.progressShown = false
		_, _ = p.buf.WriteString(eraseLine) // the buffer keeps the error
	}
}
