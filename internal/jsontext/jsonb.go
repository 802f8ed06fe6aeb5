package jsontext

import (
	"strconv"
	"strings"
)

// The range of PostgreSQL's numeric type, in digits on either side of the point.
const (
	maxWholeDigits    = 131072
	maxFractionDigits = 16383
)

// ForJSONB returns the nearest thing to v that PostgreSQL's jsonb can hold, and
// whether that differs from v: U+FFFD stands for NUL, and a string for a number
// out of numeric's range.
func ForJSONB(v string) (string, bool) {
	if !suspect(v) {
		return v, false
	}
	var out []byte
	copied := 0
	for i := 0; i < len(v); {
		switch {
		case v[i] == '"':
			for i++; i < len(v) && v[i] != '"'; i++ {
				if strings.HasPrefix(v[i:], `\u0000`) {
					out = append(append(out, v[copied:i]...), `\ufffd`...)
					copied = i + 6
				}
				if v[i] == '\\' {
					i++
				}
			}
			i++
		case startsNumber(v[i]):
			end := End(v, i)
			if !fitsNumeric(v[i:end]) {
				out = AppendQuote(append(out, v[copied:i]...), v[i:end])
				copied = end
			}
			i = end
		default:
			i++
		}
	}
	if out == nil {
		return v, false
	}
	return string(append(out, v[copied:]...)), true
}

// suspect is a quick filter: only a long number, an exponent or an escape can offend.
func suspect(v string) bool {
	if len(v) > maxFractionDigits {
		return true
	}
	for i := 1; i < len(v); i++ {
		if b := v[i]; b == '\\' || b|0x20 == 'e' && isDigit(v[i-1]) {
			return true
		}
	}
	return false
}

func fitsNumeric(token string) bool {
	n := splitNumber(token)
	exponent := 0
	if n.exponent != "" {
		var err error
		if exponent, err = strconv.Atoi(n.exponent); err != nil || exponent >= maxWholeDigits || exponent <= -maxWholeDigits {
			return false
		}
	}
	return len(n.whole)+exponent <= maxWholeDigits && len(n.fraction)-exponent <= maxFractionDigits
}
