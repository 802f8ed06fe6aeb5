package display

import (
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Number formats a count with thousands separators. Ticks are not counts:
// people copy them into commands.
func Number[T ~int | ~int64](n T) string { return humanize.Comma(int64(n)) }

// Count formats a count with its noun.
func Count[T ~int | ~int64](n T, noun string) string {
	return Number(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// Bytes formats a size.
func Bytes(n int64) string { return humanize.SIWithDigits(float64(n), 1, "B") }

// Time formats a time to the second, in a form that is also a position.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }
