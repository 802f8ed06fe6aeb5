package pages

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// StatePage is the values of one component for a run of entities.
type StatePage struct {
	Bounds
	Component      string
	Entities, Data string // joined by fieldMark
}

// Sum returns the checksum of the page in the snapshot of a tick.
func (p StatePage) Sum(tick int64) int64 {
	return sum(tick, p.From, p.Until, p.Component, p.Entities, p.Data)
}

// ForSQL returns the copy of the data that SQL reads in its place, or "" if it needs none.
func (p StatePage) ForSQL() string {
	if !jsontext.MayOffendJSONB(p.Data) {
		return ""
	}
	values := strings.Split(p.Data, string(fieldMark))
	changed := false
	for i, value := range values {
		if cleaned := ForSQL(value); cleaned != "" {
			values[i], changed = cleaned, true
		}
	}
	if !changed {
		return ""
	}
	return strings.Join(values, string(fieldMark))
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

// Snapshot is a state kept as its pages, which is the smallest that it can be
// in memory and makes the next snapshot one merge away. The zero value is empty.
type Snapshot struct {
	columns map[string]*column // by unescaped component
}

type column struct {
	pages   []StatePage
	values  int
	size    int64
	changes []change // since the pages were laid out
}

// keptChanges bounds the list that a column keeps for next time, as after the commit that fills a large world.
const keptChanges = 1 << 16

type change struct {
	entity string // stored form
	value  ecs.Value
}

// Set notes a new value, or a removal if it is "".
func (s *Snapshot) Set(entity, component string, value ecs.Value) {
	c := s.columns[component]
	if c == nil {
		if s.columns == nil {
			s.columns = make(map[string]*column)
		}
		c = new(column)
		s.columns[strings.Clone(component)] = c
	}
	c.changes = append(c.changes, change{Escape(entity), value})
}

// SnapshotOf returns the snapshot of a state.
func SnapshotOf(state *ecs.State) *Snapshot {
	s := new(Snapshot)
	for id, components := range state.All() {
		for _, c := range components {
			s.Set(id, c.Name, c.Value)
		}
	}
	return s
}

// Pages merges what was set and returns the pages of each component, in order of name.
func (s *Snapshot) Pages() (Header, [][]StatePage) {
	var header Header
	var names []string
	var parts [][]StatePage
	for _, name := range slices.Sorted(maps.Keys(s.columns)) {
		c, stored := s.columns[name], Escape(name)
		if c.merge(stored); c.values == 0 {
			delete(s.columns, name)
			continue
		}
		names, parts = append(names, stored), append(parts, c.pages)
		header.Pages += len(c.pages)
		header.Entities = max(header.Entities, c.values)
		header.Size += c.size
	}
	header.Components = strings.Join(names, string(fieldMark))
	return header, parts
}

// latestOf returns the last change of each entity, in order of id.
func latestOf(changes []change) []change {
	latest := make([]change, 0, len(changes))
	for _, r := range order(len(changes), func(i int32) string { return changes[i].entity }) {
		if next := changes[r.index]; len(latest) > 0 && latest[len(latest)-1].entity == next.entity {
			latest[len(latest)-1] = next
		} else {
			latest = append(latest, next)
		}
	}
	return latest
}

func (c *column) merge(component string) {
	if len(c.changes) == 0 {
		return
	}
	changes := latestOf(c.changes)

	out := columnWriter{component: component}
	for old := (cursor{pages: c.pages}); old.next(); {
		for len(changes) > 0 && changes[0].entity < old.entity {
			out.add(changes[0].entity, string(changes[0].value))
			changes = changes[1:]
		}
		if len(changes) == 0 || changes[0].entity != old.entity {
			out.add(old.entity, old.value)
		}
	}
	for _, change := range changes {
		out.add(change.entity, string(change.value))
	}
	out.closePage("")
	if cap(c.changes) <= keptChanges {
		clear(c.changes)
		out.changes = c.changes[:0]
	}
	*c = out.column
}

type columnWriter struct {
	column
	component, from string
	entities, data  []byte
}

func (w *columnWriter) add(entity, value string) {
	if value == "" {
		return
	}
	if len(w.entities)+len(w.data) >= pageBytes {
		w.closePage(strings.Clone(entity))
	}
	w.entities = append(append(w.entities, entity...), fieldMark)
	w.data = append(append(w.data, value...), fieldMark)
	w.values++
	w.size += int64(Overhead + len(entity) + len(w.component) + len(value))
}

func (w *columnWriter) closePage(until string) {
	if len(w.data) == 0 {
		return
	}
	w.pages = append(w.pages, StatePage{
		Bounds: Bounds{w.from, until}, Component: w.component,
		Entities: string(w.entities[:len(w.entities)-1]), Data: string(w.data[:len(w.data)-1]),
	})
	w.entities, w.data, w.from = w.entities[:0], w.data[:0], until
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
