package pages

import (
	"iter"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// StatePage is the values of one component for a run of entities.
type StatePage struct {
	Bounds
	Component      string
	Entities, Data string // joined by fieldMark
	Shared         int64  // the number of the shared page that holds those two, or 0
	Count          int    // of its values
	Size           int64  // see [Overhead]
}

// Sum returns the checksum of the page's row in the snapshot of a tick.
func (p StatePage) Sum(tick int64) int64 {
	return sum(tick^p.Shared, p.From, p.Until, p.Component, p.Entities, p.Data)
}

// SharedSum returns the checksum of the shared page.
func (p StatePage) SharedSum() int64 { return sum(p.Shared, p.Component, p.Entities, p.Data) }

// Key is the same for pages with the same values.
func (p StatePage) Key() [16]byte {
	hash := xxh3.New()
	for _, text := range [...]string{p.Component, "\x1d", p.Entities, "\x1d", p.Data} {
		_, _ = hash.WriteString(text) // it cannot fail
	}
	return hash.Sum128().Bytes()
}

// ForSQL returns the copy of the data that SQL reads in its place, or "" if it needs none.
func (p StatePage) ForSQL() string {
	if !jsontext.MayOffendJSONB(p.Data) {
		return ""
	}
	return strings.Join(allForSQL(strings.Split(p.Data, string(fieldMark))), string(fieldMark))
}

// Header describes a snapshot.
type Header struct {
	Components string // in order, joined by fieldMark
	Pages      int
	Entities   int   // the most that any one component has
	Size       int64 // see [Overhead]
}

// Sum returns the checksum of the header of the snapshot of a tick.
func (h Header) Sum(tick int64) int64 {
	return sum(tick, h.Components, strconv.Itoa(h.Pages), strconv.Itoa(h.Entities))
}

// Names returns the stored names of the components.
func (h Header) Names() []string {
	if h.Components == "" {
		return nil
	}
	return strings.Split(h.Components, string(fieldMark))
}

// HeaderOf describes the snapshot that has the pages of some components, in order of name.
func HeaderOf(parts [][]StatePage) (header Header) {
	var names []string
	for _, pages := range parts {
		count := 0
		for _, page := range pages {
			count, header.Size = count+page.Count, header.Size+page.Size
		}
		names, header.Pages, header.Entities = append(names, pages[0].Component), header.Pages+len(pages), max(header.Entities, count)
	}
	header.Components = strings.Join(names, string(fieldMark))
	return header
}

// Values yields the values in some pages of one component.
func Values(pages []StatePage) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for c := (cursor{pages: pages}); c.next(); {
			if !yield(Change{c.entity, c.value}) {
				return
			}
		}
	}
}

// cursor walks the values of one component.
type cursor struct {
	pages          []StatePage
	entities, data string // the rest of the current page
	entity, value  string
}

func (c *cursor) next() bool {
	for c.data == "" {
		if len(c.pages) == 0 {
			return false
		}
		c.entities, c.data, c.pages = c.pages[0].Entities, c.pages[0].Data, c.pages[1:]
	}
	c.entity, c.entities = cut(c.entities, fieldMark)
	c.value, c.data = cut(c.data, fieldMark)
	return true
}
