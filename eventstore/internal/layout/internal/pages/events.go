package pages

import (
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// Segment is the range of ticks whose events a set of pages holds.
type Segment struct{ From, To int64 }

// EventPage is every event of some entities in one segment.
type EventPage struct {
	Bounds
	Body     string
	Checksum int64
}

// Sum returns the checksum that the page should have.
func (p EventPage) Sum(segment Segment) int64 {
	return sum(segment.To, strconv.FormatInt(segment.From, 10), p.From, p.Until, p.Body)
}

// PackEvents lays out the events of consecutive commits, of which the first and the last have some.
func PackEvents(commits []ecs.Commit) (Segment, []EventPage) {
	segment := Segment{int64(commits[0].Tick), int64(commits[len(commits)-1].Tick)}
	var pages []EventPage
	body := make([]byte, 0, pageBytes+pageBytes/4)
	from := ""
	closePage := func(until string) {
		page := EventPage{Bounds: Bounds{from, until}, Body: string(body)}
		page.Checksum = page.Sum(segment)
		pages, body, from = append(pages, page), body[:0], until
	}
	places := placesOf(commits)
	var last *ecs.Event
	for _, r := range order(len(places), func(i int32) string { return places[i].entity }) {
		at := places[r.index]
		e := &commits[at.commit].Events[at.seq]
		if last == nil || e.Entity != last.Entity {
			if len(body) >= pageBytes {
				closePage(at.entity)
			}
			body = append(append(body, blockMark), at.entity...)
		}
		body = append(append(body, eventMark), Escape(e.Actor)...)
		body = append(append(body, fieldMark), Escape(e.Component)...)
		body = append(append(body, fieldMark), e.Data...)
		body = appendNumber(append(body, fieldMark), int64(commits[at.commit].Tick)-segment.From)
		body = appendNumber(append(body, fieldMark), int64(at.seq))
		last = e
	}
	closePage("")
	return segment, pages
}

// place is where an event of the entity with a stored id is.
type place struct {
	entity      string
	commit, seq int32
}

func placesOf(commits []ecs.Commit) []place {
	places := make([]place, 0, CountEvents(commits))
	for i := range commits {
		for seq := range commits[i].Events {
			places = append(places, place{Escape(commits[i].Events[seq].Entity), int32(i), int32(seq)})
		}
	}
	return places
}

// CountEvents counts the events of commits.
func CountEvents(commits []ecs.Commit) (events int) {
	for i := range commits {
		events += len(commits[i].Events)
	}
	return events
}

// Block is the events of one entity in one segment, oldest first.
type Block struct {
	Entity string // unescaped
	events string
}

// Blocks yields the page's entities.
func (p EventPage) Blocks() iter.Seq[Block] {
	return func(yield func(Block) bool) {
		for _, rest := cut(p.Body, blockMark); rest != ""; {
			var block string
			block, rest = cut(rest, blockMark)
			entity, events := cut(block, eventMark)
			if !yield(Block{Unescape(entity), events}) {
				return
			}
		}
	}
}

// Placed is an event with its place in history.
type Placed struct {
	ecs.Event
	Tick int64
	Seq  int
}

// Events yields the block's events. The pointer is valid until the next one.
func (b Block) Events(segment Segment) iter.Seq[*Placed] {
	return func(yield func(*Placed) bool) {
		e := Placed{Event: ecs.Event{Entity: b.Entity}}
		for rest := b.events; rest != ""; {
			var actor, component, data string
			var offset, seq int64
			actor, rest = cut(rest, fieldMark)
			component, rest = cut(rest, fieldMark)
			data, rest = cut(rest, fieldMark)
			offset, rest = cutNumber(rest)
			seq, rest = cutNumber(rest)
			e.Actor, e.Component, e.Data = Unescape(actor), Unescape(component), ecs.Value(data)
			e.Tick, e.Seq = segment.From+offset, int(seq)
			if !yield(&e) {
				return
			}
		}
	}
}

// appendNumber spells a small number as one character. Ticks and places do not
// compress, and in digits they would be a third of a page.
func appendNumber(body []byte, n int64) []byte {
	if n < 50_000 { // short of the surrogates
		return utf8.AppendRune(body, rune(n)+' ')
	}
	return strconv.AppendInt(body, n, 10)
}

// cutNumber reads a number and the mark after it.
func cutNumber(s string) (n int64, rest string) {
	if r, size := utf8.DecodeRuneInString(s); size == len(s) {
		return int64(r - ' '), ""
	} else if s[size] < ' ' {
		return int64(r - ' '), s[size+1:]
	}
	for i := range len(s) {
		if s[i] < '0' {
			return n, s[i+1:]
		}
		n = n*10 + int64(s[i]-'0')
	}
	return n, ""
}

// ForSQL returns the copy of the body that SQL reads in its place, or "" if it needs none.
func (p EventPage) ForSQL() string {
	if !jsontext.MayOffendJSONB(p.Body) {
		return ""
	}
	events := strings.Split(p.Body, string(eventMark))
	changed := false
	for i, event := range events {
		if fields := strings.SplitN(event, string(fieldMark), 4); len(fields) == 4 {
			if fields[2] = ForSQL(fields[2]); fields[2] != "" {
				events[i], changed = strings.Join(fields, string(fieldMark)), true
			}
		}
	}
	if !changed {
		return ""
	}
	return strings.Join(events, string(eventMark))
}
