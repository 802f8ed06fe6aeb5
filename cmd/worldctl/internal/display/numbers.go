package display

import (
	"fmt"
	"strconv"
	"time"
)

// Number formats a count with thousands separators. Ticks are not counts:
// people copy them into commands.
func Number[T ~int | ~int64](n T) string {
	s := strconv.FormatInt(int64(n), 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Count formats a count with its noun, whose plural must be regular.
func Count[T ~int | ~int64](n T, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case noun == "entity":
		return Number(n) + " entities"
	}
	return Number(n) + " " + noun + "s"
}

// Bytes formats a size.
func Bytes(n int64) string {
	if n < 1000 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/1000, "kMGTPE"
	for size >= 999.95 {
		size, units = size/1000, units[1:]
	}
	return fmt.Sprintf("%.1f %cB", size, units[0])
}

// Time formats a time to the second, in a form that is also a position.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }
