package display

import (
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/worldstore/worldstore/internal/base/panics"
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
	stop := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		defer p.redraw("")
		// The work goes on without its line of progress.
		_ = panics.Log(slog.Default(), panics.Catch(func() error { return p.draw(status, stop) }))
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

// draw has the library render the line, and leaves writing it to the printer, which
// must erase it before any other output.
func (p *Printer) draw(status func() Status, stop <-chan struct{}) error {
	const unknown = -1
	bar := progressbar.NewOptions64(unknown, progressbar.OptionSetWriter(io.Discard), progressbar.OptionSetWidth(barWidth),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetSpinnerChangeInterval(0))
	bar.StartWithoutRender()
	for wait := progressDelay; ; wait = progressInterval {
		select {
		case <-stop:
			return nil
		case <-time.After(wait):
		}
		s := status()
		if s.Text == "" {
			continue
		}
		if s.Done >= s.Total {
			s.Done, s.Total = 0, unknown
		}
		_ = bar.Set64(0) // it fails only past the total
		bar.ChangeMax64(s.Total)
		_ = bar.Set64(max(s.Done, 0))
		bar.Describe(Escape(s.Text))
		p.redraw(strings.Trim(bar.String(), "\r "))
	}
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
