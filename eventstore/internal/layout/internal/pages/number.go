package pages

import (
	"strconv"
	"strings"
)

// numberMark stands in a shape for a number that was taken out.
const numberMark = '\x01'

const (
	mostDigits = 18 // keeps within bitpack.Limit
	mostScale  = 31
	// mostWaste is how many needless digits cost as much as a change of style.
	mostWaste = 32
)

var powersOfTen = func() (powers [mostDigits + 1]int64) {
	for i, power := 0, int64(1); i < len(powers); i, power = i+1, power*10 {
		powers[i] = power
	}
	return powers
}()

// number is a decimal as it was written. The zero value is a place that its event leaves empty.
type number struct {
	digits  int64
	scale   int8 // how many of the digits follow the point
	room    int8 // the largest scale at which they still fit
	zero    bool // a 0 ends the fraction
	present bool
}

// appendShape appends a value to shape with marks in place of its first numbers, which
// it puts in numbers, and says how many those are. A number stays in the shape
// unless its digits and scale tell how it is spelled: 1e5 and -0 do.
func appendShape(shape []byte, value string, numbers []number) (_ []byte, found int) {
	copied := 0
	for i := 0; i < len(value) && found < len(numbers); {
		switch c := value[i]; {
		case c == '"':
			for i++; i < len(value) && value[i] != '"'; i++ {
				if value[i] == '\\' {
					i++
				}
			}
			i++
		case c == '-' || c-'0' <= 9:
			n, end := scanNumber(value, i)
			if n.present {
				shape = append(append(shape, value[copied:i]...), numberMark)
				numbers[found], copied = n, end
				found++
			}
			i = end
		default:
			i++
		}
	}
	return append(shape, value[copied:]...), found
}

// scanNumber reads the JSON number that starts at a place, and says where it ends.
func scanNumber(s string, start int) (n number, end int) {
	negative := s[start] == '-'
	if end = start; negative {
		end++
	}
	point, length := 0, 0
	for ; end < len(s); end++ {
		if digit := s[end] - '0'; digit <= 9 {
			if n.digits = n.digits*10 + int64(digit); n.digits != 0 || length > 0 {
				length++
			}
		} else if s[end] == '.' {
			point = end
		} else {
			break
		}
	}
	scale := 0
	if point > 0 {
		scale = end - point - 1
	}
	if end < len(s) && s[end]|0x20 == 'e' {
		for end++; end < len(s) && (s[end]-'0' <= 9 || s[end] == '+' || s[end] == '-'); {
			end++
		}
		return number{}, end
	}
	if length > mostDigits || scale > mostScale || negative && length == 0 {
		return number{}, end
	}
	if negative {
		n.digits = -n.digits
	}
	return number{n.digits, int8(scale), int8(min(scale+mostDigits-length, mostScale)), scale > 0 && s[end-1] == '0', true}, end
}

// rescale brings stretches of numbers to one scale, so that their differences
// are small. It gives each its digits at that scale, and a style: 32 times the
// scale, plus the fewest decimals to leave when zeros are cut from the end.
func rescale(numbers []number, digits, styles []int64) {
	var last int64
	for len(numbers) > 0 {
		count, scale, least := firstStretch(numbers)
		for i, n := range numbers[:count] {
			if n.present {
				last = n.digits * powersOfTen[scale-n.scale]
			}
			digits[i], styles[i] = last, int64(scale)<<5|int64(least)
		}
		numbers, digits, styles = numbers[count:], digits[count:], styles[count:]
	}
}

// firstStretch says how many of the first numbers can share a style, and do well by it.
func firstStretch(numbers []number) (count int, scale, least int8) {
	least, room := int8(mostScale), int8(mostScale)
	var zeros int8 // the scale of those that end in a zero, which must be the least
	var shorter int8
	seen, shorterFrom := 0, 0 // those from shorterFrom on need a scale of only shorter
	for i, n := range numbers {
		if !n.present {
			continue
		}
		if n.zero {
			zeros = max(zeros, n.scale)
		}
		if room = min(room, n.room); zeros > min(least, n.scale) || max(scale, n.scale) > room || int(n.scale-scale)*seen > mostWaste {
			return i, scale, least
		}
		scale, least, seen = max(scale, n.scale), min(least, n.scale), seen+1
		if n.scale == scale || n.digits == 0 {
			shorterFrom, shorter = i+1, 0
		} else if shorter = max(shorter, n.scale); int(scale-shorter)*(i+1-shorterFrom) > mostWaste {
			return shorterFrom, scale, least
		}
	}
	return len(numbers), scale, min(least, scale)
}

// appendDecimal spells a number that [rescale] gave.
func appendDecimal(out []byte, digits, style int64) []byte {
	scale, least := int(style>>5&mostScale), int(style&mostScale)
	for ; scale > least && digits%10 == 0; scale-- {
		digits /= 10
	}
	if scale == 0 {
		return strconv.AppendInt(out, digits, 10)
	}
	var space [mostScale + 3]byte
	at, rest := len(space), uint64(max(digits, -digits))
	for ; rest > 0 || scale >= 0; scale-- {
		if scale == 0 {
			at--
			space[at] = '.'
		}
		at--
		space[at], rest = '0'+byte(rest%10), rest/10
	}
	if digits < 0 {
		out = append(out, '-')
	}
	return append(out, space[at:]...)
}

// Arena makes many small strings with few allocations. Its blocks are small,
// because one string that lives on keeps its whole block.
type Arena struct{ block strings.Builder }

// Keep returns text as a string.
func (a *Arena) Keep(text []byte) string {
	const blockBytes = 2048
	if len(text) == 0 || len(text) > blockBytes/8 {
		return string(text)
	}
	if a.block.Cap()-a.block.Len() < len(text) {
		a.block.Reset()
		a.block.Grow(blockBytes)
	}
	a.block.Write(text)
	return a.block.String()[a.block.Len()-len(text):]
}
