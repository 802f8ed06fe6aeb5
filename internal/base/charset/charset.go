// Package charset turns the bytes of a user's file into UTF-8. Recordings,
// tables, schemas and jq programs all pass through it.
package charset

import (
	"bytes"
	"errors"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// BOM is the byte-order mark as UTF-8.
const BOM = "\xef\xbb\xbf"

// ErrDamaged is matched when text is not in the encoding that it claims.
var ErrDamaged = errors.New("the UTF-16 text is damaged")

// Decoder returns the decoder for text that begins with start, its first four
// bytes. A byte-order mark decides, and else unmarked does, which may be nil.
//
// For UTF-8 it returns nil: the library's decoder would replace bad bytes,
// which the parsers must see to refuse. The caller drops a leading [BOM].
func Decoder(start []byte, unmarked encoding.Encoding) transform.Transformer {
	marked := func(mark string) bool { return bytes.HasPrefix(start, []byte(mark)) }
	switch {
	case marked("\xff\xfe\x00\x00"), marked("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM).NewDecoder()
	case marked("\xff\xfe"):
		return littleEndian.NewDecoder()
	case marked("\xfe\xff"):
		return bigEndian.NewDecoder()
	case marked(BOM), unmarked == nil, unmarked == unicode.UTF8:
		return nil
	}
	return unmarked.NewDecoder()
}

// Guess recognises UTF-16 with no mark in text that starts with two ASCII
// characters, as recordings and tables do, or returns nil. It is the only guess
// that is made: any other encoding must be marked or named.
func Guess(start []byte) encoding.Encoding {
	switch {
	case len(start) < 4:
	case start[0] != 0 && start[1]|start[3] == 0:
		return littleEndian
	case start[1] != 0 && start[0]|start[2] == 0:
		return bigEndian
	}
	return nil
}

// Decode returns a whole file as UTF-8, going by its byte-order mark.
func Decode(data []byte) ([]byte, error) {
	decoder := Decoder(data, nil)
	if decoder == nil {
		return bytes.TrimPrefix(data, []byte(BOM)), nil
	}
	text, _, err := transform.Bytes(decoder, data)
	return text, err
}
