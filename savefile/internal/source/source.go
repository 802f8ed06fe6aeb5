// Package source turns the bytes of an input file into UTF-8 text, and words
// the errors found in it.
package source

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/transform"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/charset"
)

// BufferSize is how far [Text] can peek.
const BufferSize = 64 << 10

// maxWindow is the largest zstd window accepted, the same as the zstd command's.
const maxWindow = 128 << 20

// Error is a fault in the input. It matches [ecs.ErrInvalid].
type Error struct {
	// Line counts from 1. It is 0 for a fault of the whole file.
	Line int64
	Err  error
}

func (e *Error) Error() string   { return e.Err.Error() }
func (e *Error) Unwrap() []error { return []error{e.Err, ecs.ErrInvalid} }

// Errorf returns an [*Error] at a line.
func Errorf(line int64, format string, args ...any) error {
	return &Error{Line: line, Err: fmt.Errorf(format, args...)}
}

// NotUTF8 is the error for a line in some other encoding.
func NotUTF8(line int64) error {
	return Errorf(line, "the text is not valid UTF-8; name its encoding, for example with --encoding windows-1252")
}

// CountLines counts line ends, whether LF, CR LF or CR.
func CountLines(text string) int64 {
	n := strings.Count(text, "\n")
	if returns := strings.Count(text, "\r"); returns > 0 {
		n += returns - strings.Count(text, "\r\n")
	}
	return int64(n)
}

// Text is an input, decompressed and decoded.
type Text struct {
	*bufio.Reader
	release func()
}

// Close releases the decompressor. It does not close the underlying reader.
func (t *Text) Close() { t.release() }

// Open recognises compression and Unicode encodings by their content. encodingName
// names the encoding of text that has no byte-order mark; "" is UTF-8. Reads
// fail once ctx ends, even if r is blocked, and after maxBytes, if that is not 0.
func Open(ctx context.Context, r io.Reader, encodingName string, maxBytes int64) (*Text, error) {
	var named encoding.Encoding
	if encodingName != "" {
		var err error
		if named, err = htmlindex.Get(encodingName); err != nil {
			return nil, Errorf(0, "unknown encoding %q; try windows-1252, shift_jis, gbk, euc-kr or utf-16le", encodingName)
		}
	}
	in := &interruptible{ctx: ctx, r: r, buf: make([]byte, BufferSize)}
	t := &Text{Reader: bufio.NewReaderSize(in, BufferSize), release: func() {}}
	if err := t.decompress(in); err != nil {
		return nil, err
	}
	if maxBytes > 0 {
		t.Reader = bufio.NewReaderSize(&capped{r: t.Reader, limit: maxBytes}, BufferSize)
	}
	if err := t.decode(named); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// magic returns the first bytes. No valid line is shorter, so this never holds one back.
func (t *Text) magic() ([]byte, error) {
	magic, err := t.Peek(4)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return magic, err
}

func (t *Text) decompress(in *interruptible) error {
	magic, err := t.magic()
	if err != nil {
		return err
	}
	plain := &decompressed{in: in}
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		plain.format, plain.r = "gzip", &gzipMembers{in: t.Reader}
	case string(magic) == "\x28\xb5\x2f\xfd", len(magic) == 4 && magic[0]>>4 == 5 && string(magic[1:]) == "\x2a\x4d\x18":
		var d *zstd.Decoder
		d, err = zstd.NewReader(t.Reader, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		plain.format, plain.r, t.release = "zstd", d, d.Close
	default:
		return nil
	}
	t.Reader = bufio.NewReaderSize(plain, BufferSize)
	return plain.explain(err)
}

// foreign says what to do with the binary files that people mistake for recordings.
var foreign = map[string]string{
	"PK\x03\x04":       "a zip archive or a spreadsheet workbook; unpack it, or save the sheet as CSV",
	"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
	"\xfd7zX":          "compressed with xz; pipe it through xz -dc",
	"BZh9":             "compressed with bzip2; pipe it through bzip2 -dc",
	"\x04\x22\x4d\x18": "compressed with lz4; pipe it through lz4 -dc",
	"7z\xbc\xaf":       "a 7-Zip archive; unpack it",
}

func (t *Text) decode(named encoding.Encoding) error {
	magic, err := t.magic()
	if err != nil {
		return err
	}
	// A table may begin with the word PAR1, but not with Parquet's next byte.
	if start, _ := t.Peek(min(5, t.Buffered())); string(start) == "PAR1\x15" {
		return Errorf(0, "the file is Parquet; convert it to CSV, or export the world as JSON Lines")
	}
	if advice, ok := foreign[string(magic)]; ok {
		return Errorf(0, "the file is %s", advice)
	}
	if named == nil {
		named = charset.Guess(magic)
	}
	if decoder := charset.Decoder(magic, named); decoder != nil {
		t.Reader = bufio.NewReaderSize(decoded{transform.NewReader(t.Reader, decoder)}, BufferSize)
	} else if bytes.HasPrefix(magic, []byte(charset.BOM)) {
		_, err = t.Discard(len(charset.BOM))
	}
	return err
}

// QuoteAll lists names for a message, briefly.
func QuoteAll(names []string, separator string) string {
	const most = 20
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.40q", name))
	}
	if len(names) > most {
		quoted = append(quoted, "and "+strconv.Itoa(len(names)-most)+" more")
	}
	return strings.Join(quoted, separator)
}
