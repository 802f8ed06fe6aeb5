// Package spelling reads numbers, ticks and times in the ways that people and
// programs write them.
package spelling

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// Number rewrites text as a JSON number with the same digits. decimal is the
// decimal mark, '.' or ','; the other of the two, an apostrophe or a no-break
// space may separate thousands, which grouped reports. Text with a leading
// zero, such as 007, is not a number.
func Number(text string, decimal byte) (number string, grouped, ok bool) {
	sign, rest := cutSign(text)
	whole, rest := cutDigits(rest)
	if len(whole) > 1 && whole[0] == '0' {
		return "", false, false
	}
	if mark := groupMark(rest, decimal); mark != "" {
		if whole == "" || whole == "0" || len(whole) > 3 {
			return "", false, false
		}
		var all strings.Builder
		all.WriteString(whole)
		for strings.HasPrefix(rest, mark) {
			var group string
			if group, rest = cutDigits(rest[len(mark):]); len(group) != 3 {
				return "", false, false
			}
			all.WriteString(group)
		}
		whole, grouped = all.String(), true
	}
	var fraction string
	hasMark := rest != "" && rest[0] == decimal
	if hasMark {
		fraction, rest = cutDigits(rest[1:])
	}
	if whole == "" && fraction == "" || rest != "" && (grouped || !isExponent(rest)) {
		return "", false, false
	}
	if !grouped && whole != "" && text[0] <= '9' && text[0] != '+' && (!hasMark || decimal == '.' && fraction != "") {
		return text, false, true
	}
	if whole == "" {
		whole = "0"
	}
	if fraction != "" {
		fraction = "." + fraction
	}
	return sign + whole + fraction + rest, grouped, true
}

func cutSign(text string) (sign, rest string) {
	if rest, ok := strings.CutPrefix(text, "-"); ok {
		return "-", rest
	}
	if rest, ok := strings.CutPrefix(text, "\u2212"); ok {
		return "-", rest
	}
	return "", strings.TrimPrefix(text, "+")
}

func cutDigits(text string) (digits, rest string) {
	i := 0
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	return text[:i], text[i:]
}

// groupMark returns the thousands separator that text starts with, if any.
func groupMark(text string, decimal byte) string {
	if text == "" || text[0] == decimal {
		return ""
	}
	for _, mark := range [...]string{",", ".", "'", "\u2019", "\u00a0", "\u202f"} {
		if strings.HasPrefix(text, mark) {
			return mark
		}
	}
	return ""
}

func isExponent(text string) bool {
	if len(text) < 2 || text[0]|0x20 != 'e' {
		return false
	}
	if text = text[1:]; text[0] == '+' || text[0] == '-' {
		text = text[1:]
	}
	digits, rest := cutDigits(text)
	return digits != "" && rest == ""
}

// Unpad drops the leading zeros of a counter such as 0012.
func Unpad(text string) string {
	for len(text) > 1 && text[0] == '0' && text[1]-'0' <= 9 {
		text = text[1:]
	}
	return text
}

// NonFinite returns "NaN", "Infinity" or "-Infinity" for the spellings that C,
// Python, R, Java and JavaScript print, and "" for anything else.
func NonFinite(text string) string {
	switch sign, rest := cutSign(text); rest {
	case "NaN", "nan", "NAN":
		return "NaN"
	case "inf", "Inf", "INF", "Infinity", "infinity", "INFINITY", "∞":
		return sign + "Infinity"
	}
	return ""
}

// exact returns the value of a JSON number, unless it is so long or its
// exponent so large that the arithmetic would be costly.
func exact(number string) (*big.Rat, bool) {
	if len(number) > 400 {
		return nil, false
	}
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		if exponent, err := strconv.Atoi(number[i+1:]); err != nil || exponent < -400 || exponent > 400 {
			return nil, false
		}
	}
	return new(big.Rat).SetString(number)
}

// Whole returns the digits of a JSON number that is whole: 12 for 12.0 or 1.2e1.
func Whole(number string) (digits string, ok bool) {
	if !strings.ContainsAny(number, ".eE") {
		return number, true
	}
	value, ok := exact(number)
	if !ok || !value.IsInt() {
		return "", false
	}
	return value.Num().String(), true
}

// ErrFraction is wrapped by [Count] for a number that is not whole.
var ErrFraction = errors.New("is not a whole number")

var (
	errNegative   = errors.New("is negative")
	errOutOfRange = errors.New("is out of range (the limit is 2^63-1)")
)

// AdviseOffset adds the remedy to an error about a tick, if the tick is negative.
func AdviseOffset(err error) error {
	if errors.Is(err, errNegative) {
		return fmt.Errorf("%w; ticks count from 0, and --tick-offset N adds N to each", err)
	}
	return err
}

// Count reads a whole JSON number and adds offset, which must give a number from
// 0 to the largest int64. Its error is a sentence that starts with the number.
func Count(number string, offset int64) (int64, error) {
	digits, whole := Whole(number)
	if n, err := strconv.ParseInt(digits, 10, 64); err == nil && n >= 0 && offset == 0 {
		return n, nil
	}
	if _, ok := exact(number); ok && !whole {
		return 0, fmt.Errorf("%.40s %w", number, ErrFraction)
	}
	return Scale(number, big.NewRat(1, 1), offset)
}

// Scale multiplies a JSON number by factor, adds offset and rounds to the nearest
// whole number, a half upwards. It is exact, where floats would put 0.145 × 100 at 14.
func Scale(number string, factor *big.Rat, offset int64) (int64, error) {
	fault := errOutOfRange
	if value, ok := exact(number); ok {
		value.Add(value.Mul(value, factor), big.NewRat(1, 2))
		if value.Add(value, big.NewRat(offset, 1)).Sign() < 0 {
			fault = errNegative
		} else if n := new(big.Int).Quo(value.Num(), value.Denom()); n.IsInt64() {
			return n.Int64(), nil
		}
	}
	if offset != 0 {
		return 0, fmt.Errorf("%.40s with the offset %d %w", number, offset, fault)
	}
	return 0, fmt.Errorf("%.40s %w", number, fault)
}
