package pages

import (
	"slices"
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
	Body string
}

// Sum returns the checksum that the page should have.
func (p EventPage) Sum(segment Segment) int64 {
	return sum(segment.To, strconv.FormatInt(segment.From, 10), p.From, p.Until, p.Body)
}

// PackEvents lays out the events of consecutive commits, of which the first and the last have some.
func PackEvents(commits []ecs.Commit) (pages []EventPage) {
	body := make([]byte, 0, pageBytes+pageBytes/4)
	from := ""
	places := placesOf(commits)
	var last *ecs.Event
	for _, r := range order(len(places), func(i int32) string { return places[i].entity }) {
		at := places[r.index]
		e := &commits[at.commit].Events[at.seq]
		if last == nil || e.Entity != last.Entity {
			if len(body) >= pageBytes {
				pages, body, from = append(pages, EventPage{Bounds{from, at.entity}, string(body)}), body[:0], at.entity
			}
			body = append(append(body, blockMark), at.entity...)
		}
		body = append(append(body, eventMark), Escape(e.Actor)...)
		body = append(append(body, fieldMark), Escape(e.Component)...)
		body = append(append(body, fieldMark), e.Data...)
		body = appendNumber(append(body, fieldMark), int64(commits[at.commit].Tick-commits[0].Tick))
		body = appendNumber(append(body, fieldMark), int64(at.seq))
		last = e
	}
	return append(pages, EventPage{Bounds{From: from}, string(body)})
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

// Placed is an event with its place in history.
type Placed struct {
	ecs.Event
	Tick int64
	Seq  int
}

// Read visits the chosen events of the page, each valid until the next, and counts them with those that it leaves out as replaced.
func (p EventPage) Read(segment Segment, c Choice, visit func(*Placed)) (count int) {
	var e Placed
	var held []Placed // the latest so far of some of an entity's components
	flush := func() {
		for i := range held {
			visit(&held[i])
		}
		held = held[:0]
	}
	for _, blocks := cut(p.Body, blockMark); blocks != ""; {
		var block string
		block, blocks = cut(blocks, blockMark)
		entity, events := cut(block, eventMark)
		if e.Entity = Unescape(entity); c.Entities != nil && !c.Entities(e.Entity) {
			continue
		}
		for events != "" {
			events = cutEvent(events, segment, &e)
			if e.Tick < c.From || e.Tick > c.To || c.Components != nil && !c.Components[e.Component] || c.Actors != nil && !c.Actors[e.Actor] {
				continue
			}
			if count++; !c.Latest {
				visit(&e)
			} else if i := slices.IndexFunc(held, func(h Placed) bool { return h.Component == e.Component }); i >= 0 {
				held[i] = e
			} else if held = append(held, e); len(held) > 16 {
				flush() // keeps the search short
			}
		}
		flush()
	}
	return count
}

// cutEvent reads the first event of a block into e, but for its entity.
func cutEvent(events string, segment Segment, e *Placed) (rest string) {
	actor, rest := cut(events, fieldMark)
	component, rest := cut(rest, fieldMark)
	data, rest := cut(rest, fieldMark)
	offset, rest := cutNumber(rest)
	seq, rest := cutNumber(rest)
	e.Actor, e.Component, e.Data = Unescape(actor), Unescape(component), ecs.Value(data)
	e.Tick, e.Seq = segment.From+offset, int(seq)
	return rest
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
