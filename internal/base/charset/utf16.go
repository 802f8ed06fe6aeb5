package charset

import (
	"encoding/binary"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// strictUTF16 refuses a lone surrogate, which the library's decoder alone would silently replace.
type strictUTF16 struct {
	encoding.Encoding
	order binary.ByteOrder
}

var (
	littleEndian = strictUTF16{unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), binary.LittleEndian}
	bigEndian    = strictUTF16{unicode.UTF16(unicode.BigEndian, unicode.UseBOM), binary.BigEndian}
)

func (s strictUTF16) NewDecoder() *encoding.Decoder {
	return &encoding.Decoder{Transformer: transform.Chain(pairCheck{order: s.order}, s.Encoding.NewDecoder())}
}

// pairCheck copies whole, valid UTF-16 characters.
type pairCheck struct {
	transform.NopResetter
	order binary.ByteOrder
}

func (c pairCheck) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) && err == nil {
		rest, size := src[read:], 2
		if len(rest) >= 2 && utf16.IsSurrogate(rune(c.order.Uint16(rest))) {
			size = 4
		}
		switch {
		case len(rest) < size && !atEOF:
			err = transform.ErrShortSrc
		case len(rest) < size:
			err = fmt.Errorf("%w: it ends inside a character", ErrDamaged)
		case size == 4 && utf16.DecodeRune(rune(c.order.Uint16(rest)), rune(c.order.Uint16(rest[2:]))) == utf8.RuneError:
			err = fmt.Errorf("%w: it has a lone surrogate", ErrDamaged)
		case read+size > len(dst):
			err = transform.ErrShortDst
		default:
			read += size
		}
	}
	return copy(dst, src[:read]), read, err
}
