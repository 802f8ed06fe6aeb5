package pages

import (
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/jsontext"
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
	for entity, places := range byEntity(commits) {
		if len(body) >= pageBytes {
			closePage(entity)
		}
		body = append(append(body, blockMark), entity...)
		for _, at := range places {
			commit := &commits[at.commit]
			e := &commit.Events[at.seq]
			body = append(append(body, eventMark), Escape(e.Actor)...)
			body = append(append(body, fieldMark), Escape(e.Component)...)
			body = append(append(body, fieldMark), e.Data...)
			body = appendNumber(append(body, fieldMark), int64(commit.Tick)-segment.From)
			body = appendNumber(append(body, fieldMark), int64(at.seq))
		}
	}
	closePage("")
	return segment, pages
}

type place struct{ commit, seq int32 }

// byEntity yields each stored id, in order, with where its events are. It is a
// counting sort, so that only the distinct ids are ever compared.
func byEntity(commits []ecs.Commit) iter.Seq2[string, []place] {
	type group struct {
		entity string
		number int32
	}
	total := 0
	for i := range commits {
		total += len(commits[i].Events)
	}
	var groups []group
	var counts []int32
	numbers := make(map[string]int32, min(total, 1<<14))
	owner := make([]int32, 0, total)
	for i := range commits {
		for j := range commits[i].Events {
			entity := commits[i].Events[j].Entity
			n, ok := numbers[entity]
			if !ok {
				n = int32(len(groups))
				numbers[entity] = n
				groups, counts = append(groups, group{Escape(entity), n}), append(counts, 0)
			}
			counts[n]++
			owner = append(owner, n)
		}
	}
	slices.SortFunc(groups, func(a, b group) int { return strings.Compare(a.entity, b.entity) })

	ends, end := make([]int32, len(groups)), int32(0)
	for _, g := range groups {
		ends[g.number] = end
		end += counts[g.number]
	}
	places := make([]place, total)
	for i := range commits {
		for j := range commits[i].Events {
			places[ends[owner[0]]] = place{int32(i), int32(j)}
			ends[owner[0]]++
			owner = owner[1:]
		}
	}
	return func(yield func(string, []place) bool) {
		for _, g := range groups {
			if !yield(g.entity, places[ends[g.number]-counts[g.number]:ends[g.number]]) {
				return
			}
		}
	}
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
