package source

import (
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// strictUTF16 returns a UTF-16 decoder that refuses a lone surrogate, which the
// library's alone would silently replace.
func strictUTF16(bigEndian bool) transform.Transformer {
	if bigEndian {
		return transform.Chain(pairCheck{order: binary.BigEndian}, unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder())
	}
	return transform.Chain(pairCheck{order: binary.LittleEndian}, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder())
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
			err = Errorf(0, "the UTF-16 text ends inside a character")
		case size == 4 && utf16.DecodeRune(rune(c.order.Uint16(rest)), rune(c.order.Uint16(rest[2:]))) == utf8.RuneError:
			err = Errorf(0, "the UTF-16 text has a lone surrogate")
		case read+size > len(dst):
			err = transform.ErrShortDst
		default:
			read += size
		}
	}
	return copy(dst, src[:read]), read, err
}
