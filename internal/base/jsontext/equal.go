package jsontext

import (
	"bytes"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// Equal reports whether two compact values are the same JSON: key order and
// the spelling of strings are ignored, and numbers compare by exact decimal
// value, except that -0 is not 0.
func Equal(a, b string) bool {
	if a == b {
		return true
	}
	if a == "" || b == "" || plainlyDiffer(a, b) {
		return false
	}
	var x, y [128]byte
	return bytes.Equal(AppendCanonical(x[:0], a), AppendCanonical(y[:0], b))
}

// plainlyDiffer settles the usual case, a changed number, without parsing. The
// texts agree up to their first differing byte, so a number that holds that
// byte sits at the same path in both; if the two are unequal, so are the values.
func plainlyDiffer(a, b string) bool {
	i, token, inString := 0, 0, false
	for ; i < len(a) && i < len(b) && a[i] == b[i]; i++ {
		switch a[i] {
		case '\\':
			return false
		case '"':
			inString = !inString
		case ':', ',', '[':
			if !inString {
				token = i + 1
			}
		}
	}
	if inString {
		return false
	}
	digitsDiffer := i < len(a) && i < len(b) && isDigit(a[i]) && isDigit(b[i])
	i = token
	if !startsNumber(a[i]) || !startsNumber(b[i]) {
		return false
	}
	if digitsDiffer && !hasExponent(a[i:]) && !hasExponent(b[i:]) {
		return true // the digits are in the same place, or the magnitudes differ
	}
	var x, y [48]byte
	return !bytes.Equal(appendNumber(x[:0], a[i:End(a, i)]), appendNumber(y[:0], b[i:End(b, i)]))
}

// hasExponent reports whether the number that starts a text has one.
func hasExponent(text string) bool {
	for i := 1; i < len(text); i++ {
		if !isDigit(text[i]) && text[i] != '.' {
			return text[i]|0x20 == 'e'
		}
	}
	return false
}

func startsNumber(b byte) bool { return b == '-' || isDigit(b) }

// AppendCanonical appends a spelling of v that is the same for exactly those values that are [Equal].
func AppendCanonical(dst []byte, v string) []byte {
	if v == "" {
		return dst
	}
	dst, _ = appendCanonical(dst, v, 0)
	return dst
}

func appendCanonical(dst []byte, v string, i int) ([]byte, int) {
	switch v[i] {
	case '{':
		return appendObject(dst, v, i)
	case '[':
		dst = append(dst, '[')
		for i++; v[i] != ']'; {
			dst, i = appendCanonical(dst, v, i)
			dst = append(dst, ',')
			if v[i] == ',' {
				i++
			}
		}
		return append(dst, ']'), i + 1
	}
	end := End(v, i)
	switch token := v[i:end]; {
	case startsNumber(token[0]):
		return appendNumber(dst, token), end
	case strings.IndexByte(token, '\\') >= 0:
		return AppendQuote(dst, Unquote(token)), end
	default:
		return append(dst, token...), end
	}
}

func appendObject(dst []byte, v string, i int) ([]byte, int) {
	type span struct{ from, to int }
	members := make([]span, 0, 8)
	dst = append(dst, '{')
	start := len(dst)
	for i++; v[i] != '}'; {
		from := len(dst)
		dst, i = appendCanonical(dst, v, i)
		dst, i = appendCanonical(append(dst, ':'), v, i+1)
		dst = append(dst, ',')
		members = append(members, span{from, len(dst)})
		if v[i] == ',' {
			i++
		}
	}
	// Keys are unique, so ordering whole members orders them by key.
	order := func(a, b span) int { return bytes.Compare(dst[a.from:a.to], dst[b.from:b.to]) }
	if !slices.IsSortedFunc(members, order) {
		slices.SortFunc(members, order)
		end := len(dst)
		for _, m := range members {
			dst = append(dst, dst[m.from:m.to]...)
		}
		dst = append(dst[:start], dst[end:]...)
	}
	return append(dst, '}'), i + 1
}

// number is a JSON number taken apart.
type number struct {
	negative                  bool
	whole, fraction, exponent string
}

func splitNumber(token string) number {
	var n number
	token, n.negative = strings.CutPrefix(token, "-")
	for i := range len(token) {
		if token[i]|0x20 == 'e' {
			token, n.exponent = token[:i], token[i+1:]
			break
		}
	}
	n.whole, n.fraction, _ = strings.Cut(token, ".")
	return n
}

// appendNumber spells a number as its significant digits and a power of ten.
func appendNumber(dst []byte, token string) []byte {
	n := splitNumber(token)
	if n.negative {
		dst = append(dst, '-')
	}
	whole, fraction := strings.TrimLeft(n.whole, "0"), strings.TrimRight(n.fraction, "0")
	shift := -len(fraction)
	switch {
	case whole == "" && fraction == "":
		return append(dst, '0')
	case whole == "":
		fraction = strings.TrimLeft(fraction, "0")
	case fraction == "":
		trimmed := strings.TrimRight(whole, "0")
		whole, shift = trimmed, len(whole)-len(trimmed)
	}
	dst = append(append(append(dst, whole...), fraction...), 'e')
	if n.exponent == "" {
		return strconv.AppendInt(dst, int64(shift), 10)
	}
	if exponent, err := strconv.ParseInt(n.exponent, 10, 32); err == nil {
		return strconv.AppendInt(dst, exponent+int64(shift), 10)
	}
	exponent, _ := new(big.Int).SetString(n.exponent, 10)
	return append(dst, exponent.Add(exponent, big.NewInt(int64(shift))).String()...)
}
