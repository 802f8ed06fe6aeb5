package savefile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/jq"
	"github.com/worldstore/worldstore/savefile/internal/jsonline"
	"github.com/worldstore/worldstore/savefile/internal/source"
	"github.com/worldstore/worldstore/savefile/internal/spelling"
	"github.com/worldstore/worldstore/savefile/internal/table"
)

// ErrTooLarge is matched when an input passes [ReadOptions.MaxBytes]. So is [ecs.ErrInvalid].
var ErrTooLarge = source.ErrTooLarge

// Header is the optional first line of a recording.
type Header struct {
	// Schema is the world's schema in its stored form, or "".
	Schema ecs.Value
	// Tags names ticks of the recording.
	Tags map[string]ecs.Tick
	// LastID is the highest numeric entity id that the world has ever used.
	LastID int64
	// Partial marks a recording of a selection, whose frames lack the rest of the world.
	Partial bool
	// FirstEvents holds the events of the opening frame's tick, if any of them
	// names an actor.
	FirstEvents []ecs.Event
}

// Error says where in a recording something went wrong. When the recording is
// at fault it matches [ecs.ErrInvalid].
type Error struct {
	// Name is [ReadOptions.Name].
	Name string
	// Line counts from 1. It is 0 if no one line is the cause.
	Line int64
	Err  error
}

// Error gives the file, the line and the cause.
func (e *Error) Error() string {
	var where string
	if e.Name != "" {
		where = e.Name + ": "
	}
	if e.Line != 0 {
		where += fmt.Sprintf("line %d: ", e.Line)
	}
	return where + e.Err.Error()
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Reader reads the lines of one recording, once. It is not safe for concurrent use.
type Reader struct {
	name    string
	header  Header
	version int
	// next gives the next record, or io.EOF.
	next func() (jsonline.Record, error)
	// ahead is the first record, if it was read in search of a header.
	ahead *jsonline.Record
	// at is where the line last returned starts.
	at       int64
	finished bool
	cleanup  []func()
}

// NewReader recognises the format of r and reads its header. It waits for the
// first line, and for the whole of a table, whose rows may come in any order. An
// input with nothing in it is an error.
//
// ctx covers the life of the Reader. If it ends while a Read of r is blocked,
// the Reader stops waiting and discards what that Read later returns.
func NewReader(ctx context.Context, r io.Reader, opts ReadOptions) (*Reader, error) {
	reader := &Reader{name: opts.Name, version: opts.DataVersion}
	if err := reader.open(ctx, r, opts); err != nil {
		reader.Close()
		return nil, reader.locate(err)
	}
	return reader, nil
}

func (r *Reader) open(ctx context.Context, in io.Reader, opts ReadOptions) (err error) {
	if err := opts.validate(); err != nil {
		return err
	}
	times := &spelling.Times{Zone: opts.TimeZone, DateOrder: opts.DateOrder, Notice: opts.notify}
	var program *jq.Program
	if opts.JQ != "" {
		if program, err = jq.Compile(opts.JQ); err != nil {
			return err
		}
	}
	text, err := source.Open(ctx, in, opts.Encoding, opts.MaxBytes)
	if err != nil {
		return err
	}
	r.cleanup = append(r.cleanup, text.Close)

	decoder := jsonline.NewDecoder(text.Reader, opts.forJSON(times))
	r.cleanup = append(r.cleanup, decoder.Close)
	isJSON := opts.OnlyJSON || program != nil || looksLikeJSON(text, opts.Name)
	misplacedTable := isJSON && isTableLine(text)
	switch {
	case program != nil:
		r.pull(func(yield func(jsonline.Record) bool) error {
			return throughJQ(ctx, program, decoder, jsonline.NewDecoder(nil, opts.forJSON(times)), yield)
		})
	case isJSON:
		r.next = decoder.Next
	case opts.NullAsMarker:
		return source.Errorf(0, "the input is read as a table, so --null-as-marker does not apply")
	default:
		rows, err := table.Read(ctx, text, opts.forTable(times))
		if err != nil {
			return err
		}
		r.cleanup = append(r.cleanup, rows.Close)
		r.pull(func(yield func(jsonline.Record) bool) error {
			return rows.Each(ctx, func(line ecs.Line, at int64) bool { return yield(jsonline.Record{Line: line, At: at}) })
		})
	}

	first, err := r.next()
	if err == nil && first.Header != nil {
		r.header = Header(*first.Header)
		first, err = r.next()
	}
	switch {
	case errors.Is(err, io.EOF):
		return source.Errorf(0, "the input is empty: it holds no ticks")
	case misplacedTable && errors.Is(err, ecs.ErrInvalid):
		return fmt.Errorf("%w; the input looks like a table, where JSON is needed", err)
	case isJSON && !opts.CSV.isZero():
		return source.Errorf(0, "the input is read as JSON, so the options for CSV, such as --tick-column, do not apply")
	}
	r.ahead = &first
	return err
}

// pull takes the records from a function that yields them all, and then says why it stopped.
func (r *Reader) pull(each func(yield func(jsonline.Record) bool) error) {
	var failure error
	next, stop := iter.Pull(func(yield func(jsonline.Record) bool) { failure = each(yield) })
	r.cleanup = append(r.cleanup, stop)
	r.next = func() (jsonline.Record, error) {
		record, ok := next()
		if !ok {
			return record, cmp.Or(failure, io.EOF)
		}
		return record, nil
	}
}

// looksLikeJSON decides by the first line that is neither blank nor a comment.
// It reads no further than it must, since the input may be a slow pipe.
func looksLikeJSON(text *source.Text, name string) bool {
	name = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(name), ".gz"), ".zst")
	namedJSON := strings.Contains(path.Ext(name), "json")
	var inComment, inArray bool
	for n := 1; ; n++ {
		peeked, _ := text.Peek(n)
		if len(peeked) < n {
			// The JSON reader has the words for an empty or unreadable input.
			return namedJSON || inArray || len(bytes.TrimSpace(peeked)) == 0
		}
		switch c := peeked[n-1]; {
		case c == '\n' || c == '\r':
			inComment = false
		case inComment || c == ' ' || c == '\t':
		case c == '{':
			return true
		case inArray:
			// A title may be in brackets.
			return c == ']' || c == '[' || namedJSON
		case c == '[':
			inArray = true
		case c == '#' || c == '/' || c == '`':
			inComment = true
		default:
			return namedJSON && !isTableLine(text)
		}
	}
}

// isTableLine reports whether the first line is plainly a table's, whatever the file is called.
func isTableLine(text *source.Text) bool {
	peeked, _ := text.Peek(text.Buffered())
	line, _, _ := bytes.Cut(peeked, []byte("\n"))
	return bytes.ContainsAny(line, ",;\t") && !bytes.ContainsAny(line, "{}[]/#")
}

// Header returns the recording's header, which is zero if it has none.
func (r *Reader) Header() Header { return r.header }

// Lines yields the lines in order, each as soon as it has arrived. A line that
// states no version has the previous line's, else [ReadOptions.DataVersion]. An
// error is an [*Error], and ends the sequence.
//
// A line is the caller's to keep. Its strings may share memory with the text
// around them, so clone those that are to outlive the rest for long.
func (r *Reader) Lines() iter.Seq2[ecs.Line, error] {
	return func(yield func(ecs.Line, error) bool) {
		for !r.finished {
			line, err := r.read()
			r.finished = err != nil
			if errors.Is(err, io.EOF) || !yield(line, r.locate(err)) {
				return
			}
		}
	}
}

func (r *Reader) read() (line ecs.Line, err error) {
	var record jsonline.Record
	if r.ahead != nil {
		record, r.ahead = *r.ahead, nil
	} else if record, err = r.next(); err != nil {
		return ecs.Line{}, err
	}
	if r.at = record.At; record.Header != nil {
		return ecs.Line{}, source.Errorf(r.at, "a header may only be the first line; import joined files one by one")
	}
	r.version = cmp.Or(record.Version, r.version)
	if record.Version = r.version; record.Frame != nil {
		record.Frame.Version = r.version
	}
	return record.Line, nil
}

// Close releases the Reader's memory and temporary files. It does not close the input.
func (r *Reader) Close() {
	for _, release := range slices.Backward(r.cleanup) {
		release()
	}
	r.cleanup, r.finished = nil, true
}

func (r *Reader) locate(err error) error {
	if err == nil {
		return nil
	}
	located := &Error{Name: r.name, Err: err}
	if fault, ok := errors.AsType[*source.Error](err); ok {
		located.Line = fault.Line
	}
	return located
}

// ReadSave reads a recording that is one frame. The state's Version is 0 if
// neither the file nor opts states one.
func ReadSave(ctx context.Context, r io.Reader, opts ReadOptions) (*ecs.State, Header, error) {
	reader, err := NewReader(ctx, r, opts)
	if err != nil {
		return nil, Header{}, err
	}
	defer reader.Close()
	var save *ecs.State
	for line, err := range reader.Lines() {
		switch {
		case err != nil:
		case save != nil:
			err = reader.locate(source.Errorf(reader.at, "a save is one frame, but tick %d follows it; export one tick, with --from and --to the same", line.Tick))
		case line.Frame == nil:
			err = reader.locate(source.Errorf(reader.at, `a save is a frame, with "entities", but this line is a delta`))
		}
		if err != nil {
			return nil, Header{}, err
		}
		save = line.Frame
	}
	return save, reader.header, nil
}
