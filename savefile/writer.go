package savefile

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/savefile/internal/jsonline"
)

// Compression is how a recording is packed when written. Readers need not be told.
type Compression int

// The kinds of compression.
const (
	Plain Compression = iota
	Gzip
	Zstd
)

// CompressionOf returns what a file's name asks for: Gzip for .gz, Zstd for .zst, else Plain.
func CompressionOf(path string) Compression {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".gz":
		return Gzip
	case ".zst", ".zstd":
		return Zstd
	}
	return Plain
}

// compressor is what gzip and zstd writers share.
type compressor interface {
	io.WriteCloser
	Flush() error
}

// Writer writes a recording as JSON Lines. It buffers, and repeats its first
// error. It is not safe for concurrent use.
type Writer struct {
	out        *bufio.Writer
	compressor compressor
	line       []byte
	started    bool
}

// NewWriter returns a Writer to w. Only [Writer.Close] completes the recording.
func NewWriter(w io.Writer, compression Compression) *Writer {
	var writer Writer
	switch compression {
	case Gzip:
		writer.compressor = gzip.NewWriter(w)
		w = writer.compressor
	case Zstd:
		// Only an invalid option fails. One goroutine means that an abandoned Writer leaks nothing.
		writer.compressor, _ = zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))
		w = writer.compressor
	}
	writer.out = bufio.NewWriterSize(w, 64<<10)
	return &writer
}

// WriteHeader writes the header, which must come before any line.
func (w *Writer) WriteHeader(header Header) error {
	if w.started {
		return fmt.Errorf("%w: a header may only be the first line", ecs.ErrInvalid)
	}
	return w.put(appendHeader(w.line[:0], header))
}

// Write writes one line, as [AppendLine] spells it.
func (w *Writer) Write(line ecs.Line) error { return w.put(AppendLine(w.line[:0], line)) }

func (w *Writer) put(text []byte) error {
	w.line, w.started = append(text, '\n'), true
	_, err := w.out.Write(w.line)
	return err
}

// Flush hands on every line so far, in a form that a reader can unpack at once.
func (w *Writer) Flush() error {
	if err := w.out.Flush(); err != nil || w.compressor == nil {
		return err
	}
	return w.compressor.Flush()
}

// Close flushes and ends the recording. It does not close the underlying writer.
func (w *Writer) Close() error {
	if err := w.out.Flush(); err != nil || w.compressor == nil {
		return err
	}
	return w.compressor.Close()
}

// AppendLine appends a line as compact JSON, with no newline. A frame always has
// entities and resources, in order of id and name. What the line does not state
// is left out, and so is the kind "tick". Values keep their bytes.
func AppendLine(dst []byte, line ecs.Line) []byte {
	dst = strconv.AppendInt(append(dst, `{"tick":`...), int64(line.Tick), 10)
	if !line.Time.IsZero() {
		dst = append(line.Time.UTC().AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano), '"')
	}
	if line.Version == 0 && line.Frame != nil {
		line.Version = line.Frame.Version
	}
	if line.Version != 0 {
		dst = strconv.AppendInt(append(dst, `,"version":`...), int64(line.Version), 10)
	}
	if line.Kind != "" && line.Kind != ecs.KindTick {
		dst = jsontext.AppendQuote(append(dst, `,"kind":`...), string(line.Kind))
	}
	dst = appendStated(dst, `,"inputs":`, line.Inputs)
	dst = appendStated(dst, `,"meta":`, line.Meta)
	if line.Frame == nil {
		if line.Upgraded {
			dst = append(dst, `,"upgraded":true`...)
		}
		return append(appendEvents(append(dst, `,"events":`...), line.Events), '}')
	}
	if len(line.Actors) > 0 {
		dst = append(dst, `,"actors":{`...)
		for i, id := range slices.SortedFunc(maps.Keys(line.Actors), ecs.CompareIDs) {
			dst = jsontext.AppendQuote(appendKey(dst, i, id), line.Actors[id])
		}
		dst = append(dst, '}')
	}
	dst = append(dst, `,"entities":{`...)
	for i, id := range line.Frame.IDs() {
		dst = appendComponents(appendKey(dst, i, id), line.Frame.Components(id))
	}
	return append(appendComponents(append(dst, `},"resources":`...), line.Frame.Components("")), '}')
}

func appendStated(dst []byte, prefix string, value ecs.Value) []byte {
	if value == "" {
		return dst
	}
	return append(append(dst, prefix...), value...)
}

// appendKey starts the i-th member of an object.
func appendKey(dst []byte, i int, key string) []byte {
	if i > 0 {
		dst = append(dst, ',')
	}
	return append(jsontext.AppendQuote(dst, key), ':')
}

func appendComponents(dst []byte, components []ecs.Component) []byte {
	dst = append(dst, '{')
	for i, c := range components {
		dst = append(appendKey(dst, i, c.Name), c.Value...)
	}
	return append(dst, '}')
}

func appendEvents(dst []byte, events []ecs.Event) []byte {
	dst = append(dst, '[')
	for i, e := range events {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(dst, '{')
		if e.Entity != "" {
			dst = append(jsontext.AppendQuote(append(dst, `"entity":`...), e.Entity), ',')
		}
		if e.Component == "" {
			dst = append(dst, `"despawn":true`...)
		} else {
			if e.Data == "" {
				e.Data = "null"
			}
			dst = appendStated(jsontext.AppendQuote(append(dst, `"component":`...), e.Component), `,"data":`, e.Data)
		}
		if e.Actor != "" {
			dst = jsontext.AppendQuote(append(dst, `,"actor":`...), e.Actor)
		}
		dst = append(dst, '}')
	}
	return append(dst, ']')
}

func appendHeader(dst []byte, h Header) []byte {
	dst = append(dst, `{"format":"`+jsonline.Format+`"`...)
	if h.Partial {
		dst = append(dst, `,"partial":true`...)
	}
	dst = append(appendStated(dst, `,"schema":`, h.Schema), `,"tags":{`...)
	for i, name := range slices.Sorted(maps.Keys(h.Tags)) {
		dst = strconv.AppendInt(appendKey(dst, i, name), int64(h.Tags[name]), 10)
	}
	dst = append(dst, '}')
	if h.LastID != 0 {
		dst = strconv.AppendInt(append(dst, `,"last_id":`...), h.LastID, 10)
	}
	if len(h.FirstEvents) > 0 {
		dst = appendEvents(append(dst, `,"first_events":`...), h.FirstEvents)
	}
	return append(dst, '}')
}
