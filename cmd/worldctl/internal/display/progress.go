package display

import (
	"time"

	"github.com/schollz/progressbar/v3"
)

// progressDelay keeps quick work from flashing a bar.
const progressDelay = 300 * time.Millisecond

// Progress is a bar that is drawn only on a terminal, and only for work that
// takes a while. One goroutine at a time may use it.
type Progress struct {
	p     *Printer
	label string
	bytes bool
	next  time.Time // before which nothing is drawn
	bar   *progressbar.ProgressBar
}

// Progress starts a bar that counts ticks or, if bytes is set, bytes.
func (p *Printer) Progress(label string, bytes bool) *Progress {
	return &Progress{p: p, label: Escape(label), bytes: bytes, next: time.Now().Add(progressDelay)}
}

// Set moves the bar. A total of 0 is unknown, and shows a spinner.
func (g *Progress) Set(done, total int64) {
	if !g.p.redraws || time.Now().Before(g.next) {
		return
	}
	g.next = time.Now().Add(progressDelay / 3)
	if total <= 0 {
		total = -1
	} else {
		done = min(done, total-1) // a full bar stops drawing, though the work goes on
	}
	if g.bar == nil {
		g.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(g.p),
			progressbar.OptionSetDescription(g.label),
			progressbar.OptionShowBytes(g.bytes),
			progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(20),
			progressbar.OptionSetSpinnerChangeInterval(0), // no goroutine of its own
		)
	}
	if total > 0 && total != g.bar.GetMax64() {
		g.bar.ChangeMax64(total)
	}
	g.p.barShown.Store(true)
	_ = g.bar.Set64(done) // a bar that cannot be drawn is no reason to stop
}

// Done erases the bar.
func (g *Progress) Done() {
	g.p.eraseBar()
	_ = g.p.Flush() // the buffer keeps the error
}

func (p *Printer) eraseBar() {
	if p.barShown.Swap(false) {
		_, _ = p.Write([]byte("\r\x1b[2K")) // the buffer keeps the error
	}
}
