package display

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

// Style is a colour or weight, as the parameters of its escape sequence.
type Style string

// The styles in use.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Styled is text with a style. A [Printer] that has no colour prints the text.
type Styled struct {
	Style Style
	Text  string
}

// Of gives text the style.
func (s Style) Of(text string) Styled { return Styled{s, text} }

// flushDelay is the longest that output waits in the buffer, so that a slow
// stream is seen as it comes while a fast one costs few system calls.
const flushDelay = 20 * time.Millisecond

// Printer is a buffered output stream. It is safe for concurrent use. After a
// write has failed, every later one returns the same error, so a caller may
// leave the check to [Printer.Flush].
type Printer struct {
	terminal, redraws, colour bool

	mu            sync.Mutex
	buf           *bufio.Writer
	pending       *time.Timer
	progressShown bool
}

// NewPrinter returns a printer on w. It uses colour if w is a terminal, unless
// NO_COLOR is set or TERM is dumb.
func NewPrinter(w io.Writer) *Printer {
	p := &Printer{buf: bufio.NewWriterSize(w, 64<<10)}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		p.terminal = true
		p.redraws = os.Getenv("TERM") != "dumb" && understandsEscapes(f)
		p.colour = p.redraws && os.Getenv("NO_COLOR") == ""
	}
	return p
}

// Terminal reports whether the output goes straight to a terminal.
func (p *Printer) Terminal() bool { return p.terminal }

// Write writes b as it is. The caller answers for its control characters.
func (p *Printer) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending == nil {
		p.pending = time.AfterFunc(flushDelay, func() { _ = p.Flush() }) // the buffer keeps the error
	}
	p.eraseProgress()
	return p.buf.Write(b)
}

// Flush writes out what is buffered, and returns the first error of any write.
func (p *Printer) Flush() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending != nil {
		p.pending.Stop()
		p.pending = nil
	}
	return p.buf.Flush()
}

// Err returns the first error of any write so far.
func (p *Printer) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err := p.buf.Write(nil)
	return err
}

// Linef prints one line. The format is trusted; arguments that are strings,
// errors or [Styled] are escaped.
func (p *Printer) Linef(format string, args ...any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		safe[i] = arg
		switch arg := arg.(type) {
		case Styled:
			safe[i] = p.paint(arg.Style, Escape(arg.Text))
		case error:
			safe[i] = EscapeLines(arg.Error())
		case fmt.Stringer:
			safe[i] = Escape(arg.String())
		default:
			if v := reflect.ValueOf(arg); v.Kind() == reflect.String {
				safe[i] = Escape(v.String())
			}
		}
	}
	p.line(fmt.Sprintf(format, safe...))
}

func (p *Printer) line(escaped string) {
	_, _ = p.Write([]byte(strings.TrimRight(escaped, " ") + "\n")) // the buffer keeps the error
}

func (p *Printer) paint(style Style, escaped string) string {
	if !p.colour || style == Plain || escaped == "" {
		return escaped
	}
	return "\x1b[" + string(style) + "m" + escaped + "\x1b[0m"
}
