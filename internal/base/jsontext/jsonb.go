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
	if !MayOffendJSONB(v) {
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

// MayOffendJSONB is a quick test of any text that has JSON values in it: if it
// is false, [ForJSONB] changes none of them. Only an escape, an exponent of
// four digits or a very long number can offend.
func MayOffendJSONB(text string) bool {
	if strings.Contains(text, `\u0000`) {
		return true
	}
	// A run of four digits holds every fourth byte, so most bytes need no look.
	for i := 3; i < len(text); i += 4 {
		if !isDigit(text[i]) {
			continue
		}
		start := i
		for start > 0 && isDigit(text[start-1]) {
			start--
		}
		for i < len(text) && isDigit(text[i]) {
			i++
		}
		if i-start < 4 {
			continue
		}
		if before := strings.TrimRight(text[:start], "+-"); i-start > maxFractionDigits-1000 || before != "" && before[len(before)-1]|0x20 == 'e' {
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
