// Package suggest finds the name that a misspelt one was meant to be.
package suggest

import (
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// longest bounds the names that are compared, in bytes, as the cost of a
// comparison is the product of the two lengths.
const longest = 256

// Nearest returns the known name that the fewest edits turn name into, or ""
// if none is close. Close is two edits, fewer in a very short name, or a third
// of a long one. Case and surrounding spaces count for nothing. Of equals it
// returns the first in sorted order, and it never returns name itself.
func Nearest(name string, known iter.Seq[string]) string {
	if len(name) > longest {
		return ""
	}
	fold := func(s string) string { return strings.ToLower(strings.TrimSpace(s)) }
	folded := fold(name)
	letters := utf8.RuneCountInString(folded)
	best, least := "", max(letters/3, min(2, letters/2))
	for candidate := range known {
		if candidate == name || len(candidate) > longest {
			continue
		}
		edits := levenshtein.ComputeDistance(folded, fold(candidate))
		if edits < least || edits == least && (best == "" || candidate < best) {
			best, least = candidate, edits
		}
	}
	return best
}

// Hint returns `; did you mean "Health"?` for the [Nearest] name, to end a
// message with, or "" if there is none.
func Hint(name string, known iter.Seq[string]) string {
	if nearest := Nearest(name, known); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}
