// Package pages lays events and states out as text that both Go and SQL can
// take apart and that PostgreSQL compresses. The layouts are described beside
// the tables that hold them. Names inside pages are in their stored form.
package pages

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// The separators, none of which can occur in compact JSON or in a stored name.
const (
	blockMark = '\x1d'
	eventMark = '\x1e'
	fieldMark = '\x1f'
)

// pageBytes is where a page is closed, before compression. It bounds what
// reading one entity costs, and is about the window that lz4 looks back over.
const pageBytes = 48 << 10

// Overhead is what an event or a value counts for beyond its text, in the one
// measure of size that paces snapshots and bounds reads.
const Overhead = 32

// The ways in which pages can be damaged.
var (
	ErrAltered = errors.New("a page fails its checksum")
	ErrMissing = errors.New("a page is missing")
)

var (
	toStored   = strings.NewReplacer("\x00", "\ufdd0", "\x1d", "\ufdd1", "\x1e", "\ufdd2", "\x1f", "\ufdd3")
	fromStored = strings.NewReplacer("\ufdd0", "\x00", "\ufdd1", "\x1d", "\ufdd2", "\x1e", "\ufdd3", "\x1f")
)

// Escape returns the stored form of a name.
func Escape(name string) string {
	for i := range len(name) {
		if name[i] < ' ' {
			return toStored.Replace(name)
		}
	}
	return name
}

// Unescape returns the name that a stored form stands for.
func Unescape(stored string) string {
	for i := range len(stored) {
		if stored[i] == "\ufdd0"[0] {
			return fromStored.Replace(stored)
		}
	}
	return stored
}

// Bounds are the ids that a page answers for: From <= id < Until. The first
// page has no From and the last no Until, so a reader can tell a page that is
// missing from an entity that is absent.
type Bounds struct{ From, Until string }

func (b Bounds) bounds() Bounds { return b }

// Page is a page of either kind.
type Page interface{ bounds() Bounds }

// Ranges are sorted runs of stored ids that do not overlap, both ends included. The zero value is every id.
type Ranges struct{ Lows, Highs []string }

// Has reports whether an id lies in one of the listed ranges.
func (r Ranges) Has(id string) bool {
	i, _ := slices.BinarySearch(r.Highs, id)
	return i < len(r.Lows) && r.Lows[i] <= id
}

// Cover checks that pages, in order, answer for some ranges of ids.
func Cover[P Page](pages []P, r Ranges) error {
	if r.Lows == nil {
		next := ""
		for _, page := range pages {
			if page.bounds().From != next {
				return ErrMissing
			}
			next = page.bounds().Until
		}
		if len(pages) == 0 || next != "" {
			return ErrMissing
		}
	}
	for i, next := range r.Lows {
		for ; ; pages = pages[1:] {
			if len(pages) == 0 || pages[0].bounds().From > next {
				return ErrMissing
			}
			until := pages[0].bounds().Until
			if until == "" || until > r.Highs[i] {
				break
			}
			next = max(next, until)
		}
	}
	return nil
}

// sum is the XXH3-64 of the XXH3-64 of each part, seeded with the tick that they are stored under.
func sum(tick int64, parts ...string) int64 {
	sums := make([]byte, 0, 64)
	for _, part := range parts {
		sums = binary.LittleEndian.AppendUint64(sums, xxh3.HashString(part))
	}
	return int64(xxh3.HashSeed(sums, uint64(tick)))
}

// ForSQL returns the copy of a value that SQL reads in its place, or "" if it needs none.
func ForSQL(value string) string {
	if cleaned, changed := jsontext.ForJSONB(value); changed {
		return cleaned
	}
	return ""
}

// allForSQL is [ForSQL] for a list. It returns nil if none needs a copy.
func allForSQL(values []string) (cleaned []string) {
	for i, value := range values {
		if value = ForSQL(value); value != "" {
			if cleaned == nil {
				cleaned = slices.Clone(values)
			}
			cleaned[i] = value
		}
	}
	return cleaned
}

func cut(s string, mark byte) (before, after string) {
	if i := strings.IndexByte(s, mark); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, ""
}
