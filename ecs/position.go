package ecs

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/worldstore/worldstore/internal/base/age"
)

// Position names a moment in a world's history. The zero Position is the
// default: the head, except that a range starts at the first commit.
//
// A tick in a gap means the commit before it, and a time means the last commit
// at or before it. A tick after the head, or anything before the first commit,
// is out of range. Positions are comparable.
type Position struct {
	kind positionKind
	n    int64 // a tick, a distance from the head, or microseconds since 1970
	tag  string
}

type positionKind uint8

const (
	byDefault positionKind = iota
	fromHead
	atFirst
	atTick
	atTime
	atTag
)

// Head is the newest commit.
func Head() Position { return Position{kind: fromHead} }

// BeforeHead is the tick n less than the head's.
func BeforeHead(n Tick) Position { return Position{kind: fromHead, n: int64(n)} }

// First is the oldest commit.
func First() Position { return Position{kind: atFirst} }

// AtTick is the last commit at or before a tick.
func AtTick(tick Tick) Position { return Position{kind: atTick, n: int64(tick)} }

// AtTime is the last commit by which the world's clock had not passed t.
func AtTime(t time.Time) Position { return Position{kind: atTime, n: t.UnixMicro()} }

// AtTag is the commit that a tag names.
func AtTag(name string) Position { return Position{kind: atTag, tag: name} }

// Tick returns the tick of a position made by [AtTick].
func (p Position) Tick() (Tick, bool) { return Tick(p.n), p.kind == atTick }

// BeforeHead returns the distance of a position made by [BeforeHead], which is 0
// for [Head] and for the zero Position.
func (p Position) BeforeHead() (Tick, bool) {
	return Tick(p.n), p.kind == fromHead || p.kind == byDefault
}

// Time returns the time of a position made by [AtTime].
func (p Position) Time() (time.Time, bool) { return time.UnixMicro(p.n).UTC(), p.kind == atTime }

// Tag returns the name of a position made by [AtTag].
func (p Position) Tag() (string, bool) { return p.tag, p.kind == atTag }

// String returns the position as [ParsePosition] reads it.
func (p Position) String() string {
	switch p.kind {
	case atFirst:
		return "first"
	case atTick:
		return strconv.FormatInt(p.n, 10)
	case atTime:
		return time.UnixMicro(p.n).UTC().Format(time.RFC3339Nano)
	case atTag:
		return p.tag
	}
	if p.n == 0 {
		return "head"
	}
	return fmt.Sprintf("head-%d", p.n)
}

var (
	numberLike = regexp.MustCompile(`^[-+]?[0-9]+(\.[0-9]+)?$`)
	headLike   = regexp.MustCompile(`^head *([-+~^]) *([0-9]+)$`)
	timeLike   = regexp.MustCompile(`^[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ][0-9]{2}:`)
	capitalM   = regexp.MustCompile(`[0-9] *M(?:[^A-Za-z]|$)`)

	// RFC 3339, and the spellings of psql, date and Go that are as certain. A time
	// with no zone, or with an abbreviation such as CST, could be any of several.
	timeLayouts = []string{
		time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05Z0700",
		"2006-01-02T15:04:05 Z07:00", "2006-01-02T15:04:05 Z0700", "2006-01-02T15:04:05 UTC",
	}
)

// ParsePosition reads a tick, "first", "head", "head-N", an RFC 3339 time, or
// an age such as "10m ago" or "2 days ago", counted back from now. Text that
// resembles none of those is a tag. Empty text is the head.
func ParsePosition(text string) (Position, error) {
	text = strings.TrimSpace(text)
	lower := strings.ToLower(text)
	switch {
	case lower == "" || lower == "head":
		return Head(), nil
	case lower == "first":
		return First(), nil
	case numberLike.MatchString(text):
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < 0 {
			return Position{}, invalidf("position %q: a tick is a whole number from 0 to %d", text, int64(math.MaxInt64))
		}
		return AtTick(Tick(n)), nil
	case headLike.MatchString(lower):
		parts := headLike.FindStringSubmatch(lower)
		n, err := strconv.ParseInt(parts[2], 10, 64)
		if err != nil || parts[1] != "-" {
			return Position{}, invalidf("position %q: write head-N for N ticks before the head", text)
		}
		return BeforeHead(Tick(n)), nil
	case timeLike.MatchString(text):
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, strings.ToUpper(text[:10]+"T"+text[11:])); err == nil {
				return AtTime(t), nil
			}
		}
		return Position{}, invalidf("position %q: write a time in RFC 3339, with its zone, as in 2026-01-05T10:00:00Z "+
			"or 2026-01-05T11:00:00+01:00 (in a URL, + is %%2B)", text)
	case strings.HasSuffix(lower, " ago") && capitalM.MatchString(text):
		return Position{}, invalidf("position %q: M could be minutes or months; write m for minutes, or a number of days, as in 30d", text)
	case strings.HasSuffix(lower, " ago"):
		back, ok := age.Parse(strings.TrimSuffix(lower, " ago"))
		if !ok {
			return Position{}, invalidf(`position %q: write an age as in "90s ago", "1h30m ago" or "7d ago"`, text)
		}
		return AtTime(time.Now().Add(-back)), nil
	}
	return AtTag(text), nil
}
