package pages

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/bitpack"
)

// The columns of a page of format 2. Each slot for a number adds two: its digits and its style.
const (
	startColumn = iota
	tickColumn
	seqColumn
	actorColumn
	shapeColumn
	firstSlotColumn
)

const (
	// A page is closed, between two entities, at about this many events or bytes of values.
	pageEvents     = 2048
	pageValueBytes = 256 << 10
	// Components with fewer events than ownPageEvents in a segment share pages.
	ownPageEvents = 512

	mostSlots = 256
	// mostShapedBytes is the longest value whose numbers are taken out. Edits serve longer ones.
	mostShapedBytes = 4 << 10
)

// ColumnPage is a page of format 2: the events of some entities in one segment, for
// one component or for a few rare ones. It is described beside the table column_page.
type ColumnPage struct {
	Number                  int32
	Size                    int64 // of its values
	FirstEntity, LastEntity string
	Components              string
	Runs, Slots             []int32
	Actors, Entities        string
	Shapes                  string
	Bits                    []byte
	ShapesForSQL            string // see [ShapesForSQL]; it is set only in a page that has just been made
}

// Sum returns the checksum that the page should have.
func (p *ColumnPage) Sum(segment Segment) int64 {
	numbers := fmt.Sprint(segment.From, p.Number, p.Size, p.Runs, p.Slots, xxh3.Hash(p.Bits))
	return sum(segment.To, numbers, p.FirstEntity, p.LastEntity, p.Components, p.Actors, p.Entities, p.Shapes)
}

// ShapesForSQL returns the copy of a page's shapes that SQL reads in their place, or "" if it needs none.
func ShapesForSQL(joined string) string {
	shapes, _ := splitEdited(nil, joined) // a malformed page fails when it is read
	return joinEdited(allForSQL(shapes))
}

// source is an event on its way into a page.
type source struct {
	commit, seq, size int32
	startsRun         bool
}

// part is events of one component, in order of stored id and then as they happened.
type part struct {
	component string
	events    []source
}

// PackColumns lays out the events of consecutive commits, of which the first and the last
// have some. It yields each page, valid until the next.
// Quick spends less time on making them small.
func PackColumns(commits []ecs.Commit, quick bool, yield func(*ColumnPage)) {
	e := encoders.Get().(*encoder)
	defer func() {
		if e.shapes = (dictionary{}); len(e.sorted) <= 1<<18 { // what a huge commit needed is not kept
			encoders.Put(e)
		}
	}()
	e.packer.Quick = quick

	var parts []part // of the page to come
	var number int32
	events, bytes := 0, 0
	closePage := func() {
		if len(parts) > 0 {
			e.gather(commits, parts)
			page := e.encode(parts)
			page.Number, page.Size = number, int64(bytes)
			yield(page)
			parts, number, events, bytes = parts[:0], number+1, 0, 0
		}
	}
	for _, all := range e.byComponent(commits) {
		most := pageEvents
		if n := len(all.events); n >= ownPageEvents {
			closePage()
			most = n/((n-1)/pageEvents+1) + 1 // leaves no small page at the end
		}
		start := 0
		for i, s := range all.events {
			events, bytes = events+1, bytes+int(s.size)
			full, last := events >= most || bytes >= pageValueBytes, i+1 == len(all.events)
			if last || full && all.events[i+1].startsRun {
				if parts, start = append(parts, part{all.component, all.events[start : i+1]}), i+1; full {
					closePage()
				}
			}
		}
	}
	closePage()
}

// byComponent sorts the events of commits into a part for each component, the rare ones first.
func (e *encoder) byComponent(commits []ecs.Commit) (parts []part) {
	var names dictionary
	var counts []int
	numbers := e.componentOf[:0]
	for i := range commits {
		for seq := range commits[i].Events {
			n := names.add(commits[i].Events[seq].Component)
			if n == len(counts) {
				counts = append(counts, 0)
			}
			numbers, counts[n] = append(numbers, int32(n)), counts[n]+1
		}
	}
	total := len(numbers)
	e.componentOf, e.ids, e.unsorted, e.sorted = numbers, sized(e.ids, total), sized(e.unsorted, total), sized(e.sorted, total)
	next, start := make([]int, len(counts)), 0
	for n, count := range counts {
		next[n], start = start, start+count
	}
	for i := range commits {
		for seq := range commits[i].Events {
			event, at := &commits[i].Events[seq], &next[numbers[0]]
			e.ids[*at], e.unsorted[*at] = Escape(event.Entity), source{commit: int32(i), seq: int32(seq), size: int32(len(event.Data))}
			*at, numbers = *at+1, numbers[1:]
		}
	}
	for n, end := range next {
		ids, unsorted, sorted := e.ids[end-counts[n]:end], e.unsorted[end-counts[n]:end], e.sorted[end-counts[n]:end]
		ranks := order(len(ids), func(i int32) string { return ids[i] })
		for i, r := range ranks {
			sorted[i] = unsorted[r.index]
			sorted[i].startsRun = i == 0 || r.key != ranks[i-1].key || ids[r.index] != ids[ranks[i-1].index]
		}
		parts = append(parts, part{Escape(names.list[n]), sorted})
	}
	clear(e.ids)
	slices.SortFunc(parts, func(a, b part) int {
		return cmp.Or(min(len(a.events)/ownPageEvents, 1)-min(len(b.events)/ownPageEvents, 1), strings.Compare(a.component, b.component))
	})
	return parts
}

// dictionary numbers texts from 0, as they are first met.
type dictionary struct {
	list    []string
	numbers map[string]int // once the list is too long to search
}

const shortDictionary = 8

func (d *dictionary) add(text string) int {
	if d.numbers == nil {
		if n := slices.Index(d.list, text); n >= 0 {
			return n
		}
	} else if n, ok := d.numbers[text]; ok {
		return n
	}
	if d.list = append(d.list, text); len(d.list) > shortDictionary {
		if d.numbers == nil {
			d.numbers = map[string]int{}
		}
		for n := len(d.numbers); n < len(d.list); n++ {
			d.numbers[d.list[n]] = n
		}
	}
	return len(d.list) - 1
}

// encoder holds the buffers that one page after another is made in.
type encoder struct {
	componentOf      []int32
	ids              []string
	unsorted, sorted []source

	events         []ecs.Event // of the page
	touched        byte
	packer         bitpack.Packer
	columns        [firstSlotColumn][]int64
	numbers        []number // slot by slot
	digits, styles []int64
	shapes         dictionary
	lastShape      int
	entities       []byte
	shape          []byte
	found          [mostSlots]number
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// encode makes a page of the events that have been gathered, with their column of ticks.
func (e *encoder) encode(parts []part) *ColumnPage {
	defer clear(e.events)
	events := len(e.events)
	page := &ColumnPage{Runs: []int32{0}, FirstEntity: Escape(e.events[0].Entity)}
	var components []string
	rest := e.events
	for _, p := range parts {
		own := rest[:len(p.events)]
		components, page.Slots, rest = append(components, p.component), append(page.Slots, int32(e.countSlots(own))), rest[len(own):]
		page.FirstEntity, page.LastEntity = min(page.FirstEntity, Escape(own[0].Entity)), max(page.LastEntity, Escape(own[len(own)-1].Entity))
	}
	slots := int(slices.Max(page.Slots))
	e.numbers, e.digits, e.styles = sized(e.numbers, slots*events), sized(e.digits, events), sized(e.styles, events)
	clear(e.numbers)
	for c := seqColumn; c < firstSlotColumn; c++ {
		e.columns[c] = sized(e.columns[c], events)
	}
	e.shapes, e.entities = dictionary{}, e.entities[:0]
	actors := dictionary{list: []string{""}}

	starts, at := e.columns[startColumn][:0], 0
	for n, p := range parts {
		for _, s := range p.events {
			event := &e.events[at]
			if s.startsRun {
				starts, e.entities = append(starts, int64(at)), append(append(e.entities, Escape(event.Entity)...), fieldMark)
			}
			e.columns[seqColumn][at] = int64(s.seq)
			e.columns[actorColumn][at] = int64(actors.add(event.Actor))
			shape, numbers := e.split(string(event.Data), int(page.Slots[n]))
			e.columns[shapeColumn][at] = int64(shape)
			for slot, found := range numbers {
				e.numbers[slot*events+at] = found
			}
			at++
		}
		page.Runs = append(page.Runs, int32(len(starts)))
	}
	e.columns[startColumn] = append(starts, int64(at))

	e.packer.Start(firstSlotColumn + 2*slots)
	for _, column := range e.columns {
		e.packer.Add(column)
	}
	for numbers := range slices.Chunk(e.numbers, events) {
		rescale(numbers, e.digits, e.styles)
		e.packer.Add(e.digits)
		e.packer.Add(e.styles)
	}
	for n, actor := range actors.list {
		actors.list[n] = Escape(actor)
	}
	page.Components, page.Actors = strings.Join(components, string(fieldMark)), strings.Join(actors.list[1:], string(fieldMark))
	page.Entities, page.Shapes, page.Bits = string(e.entities), joinEdited(e.shapes.list), e.packer.Bytes()
	page.ShapesForSQL = joinEdited(allForSQL(e.shapes.list))
	return page
}

// gather copies a page's events out of their commits. Each event and each value misses
// the cache. Touched first in tight loops, several of them wait for memory at once.
func (e *encoder) gather(commits []ecs.Commit, parts []part) {
	events, ticks, touched := e.events[:0], e.columns[tickColumn][:0], e.touched
	for _, p := range parts {
		for _, s := range p.events {
			events = append(events, commits[s.commit].Events[s.seq])
			ticks = append(ticks, int64(commits[s.commit].Tick-commits[0].Tick))
		}
	}
	for i := range events {
		if value := events[i].Data; value != "" {
			touched += value[0] + value[len(value)-1]
		}
	}
	e.events, e.columns[tickColumn], e.touched = events, ticks, touched
}

// split returns the number of a value's shape, and the numbers that it leaves out, valid until the next call.
func (e *encoder) split(value string, slots int) (shape int, numbers []number) {
	if slots == 0 || len(value) > mostShapedBytes {
		return e.shapes.add(value), nil
	}
	var count int
	e.shape, count = appendShape(e.shape[:0], value, e.found[:slots])
	if e.lastShape >= len(e.shapes.list) || e.shapes.list[e.lastShape] != string(e.shape) {
		e.lastShape = e.shapes.add(string(e.shape))
	}
	return e.lastShape, e.found[:count]
}

// countSlots chooses, from a sample, how many numbers to take out of each value.
// Every event pays for every slot, so a few values with unusually many keep the rest in their shapes.
func (e *encoder) countSlots(events []ecs.Event) int {
	const samples = 16
	var counts []int
	total := 0
	for i := range min(samples, len(events)) {
		if value := string(events[i*len(events)/min(samples, len(events))].Data); value != "" {
			_, count := appendShape(e.shape[:0], value[:min(len(value), mostShapedBytes)], e.found[:])
			if len(value) > mostShapedBytes {
				count = 0
			}
			counts, total = append(counts, count), total+count
		}
	}
	if len(counts) == 0 {
		return 0
	}
	slices.Sort(counts)
	return min(counts[len(counts)-1-len(counts)/10], 3*total/min(samples, len(events))+4)
}

// sized returns a slice of a length, in the space of another if that is enough.
func sized[T any](space []T, length int) []T { return slices.Grow(space[:0], length)[:length] }
