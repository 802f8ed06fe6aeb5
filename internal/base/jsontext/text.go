package jsontext

import (
	"strings"
	"unicode/utf8"

	tokens "github.com/go-json-experiment/json/jsontext"
)

// Unquote returns the text of a JSON string: a substring of quoted, unless it holds escapes.
func Unquote(quoted string) string {
	s := quoted[1 : len(quoted)-1]
	if strings.IndexByte(s, '\\') < 0 {
		return s
	}
	text, _ := tokens.AppendUnquote(make([]byte, 0, len(s)), quoted) // Compact has checked it
	return string(text)
}

// hex4 reads up to four hexadecimal digits and says how many there were.
func hex4(s string) (r rune, n int) {
	for ; n < 4 && n < len(s); n++ {
		switch b := s[n]; {
		case isDigit(b):
			r = r<<4 | rune(b-'0')
		case b|0x20 >= 'a' && b|0x20 <= 'f':
			r = r<<4 | rune(b|0x20-'a'+10)
		default:
			return r, n
		}
	}
	return r, n
}

// AppendQuote appends s as a JSON string, escaping only what JSON requires.
// Bytes that are not UTF-8 become U+FFFD.
func AppendQuote(dst []byte, s string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(s); i++ {
		b := s[i]
		if b >= utf8.RuneSelf {
			if _, size := utf8.DecodeRuneInString(s[i:]); size > 1 {
				i += size - 1
				continue
			}
		} else if b >= ' ' && b != '"' && b != '\\' {
			continue
		}
		dst = append(dst, s[start:i]...)
		start = i + 1
		if short := strings.IndexByte("\"\\\n\r\t", b); short >= 0 {
			dst = append(dst, '\\', `"\nrt`[short])
		} else if b < ' ' {
			dst = append(dst, '\\', 'u', '0', '0', hex[b>>4], hex[b&15])
		} else {
			dst = utf8.AppendRune(dst, utf8.RuneError)
		}
	}
	return append(append(dst, s[start:]...), '"')
}

// Quote returns s as a JSON string.
func Quote(s string) string { return string(AppendQuote(make([]byte, 0, len(s)+2), s)) }
