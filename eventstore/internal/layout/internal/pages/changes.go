package pages

import (
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
)

// Change is a component's new value for the entity with a stored id, or a removal if the value is "".
type Change struct{ Entity, Value string }

// Changes collects what has happened to a state. The zero value is empty.
type Changes struct {
	columns map[string]*changeList // by unescaped component
}

type changeList struct {
	list   []Change
	sorted int // how many at its start are in order, and of different entities
}

// spareChanges is how many more than the latest a short list may hold.
const spareChanges = 1 << 14

// Set notes a new value, or a removal if it is "".
func (c *Changes) Set(entity, component string, value ecs.Value) {
	l := c.columns[component]
	if l == nil {
		if c.columns == nil {
			c.columns = make(map[string]*changeList)
		}
		l = new(changeList)
		c.columns[strings.Clone(component)] = l
	}
	if l.list = append(l.list, Change{Escape(entity), string(value)}); len(l.list) > 4*l.sorted+spareChanges {
		l.sort()
	}
}

// Add is [Changes.Set] for each of some events.
func (c *Changes) Add(events []ecs.Event) {
	for i := range events {
		c.Set(events[i].Entity, events[i].Component, events[i].Data)
	}
}

func (l *changeList) sort() {
	if l.sorted < len(l.list) {
		l.list = Latest(l.list)
		l.sorted = len(l.list)
	}
}

// Latest returns the last change of each entity, in order of id, by stored component.
func (c *Changes) Latest() map[string][]Change {
	latest := make(map[string][]Change, len(c.columns))
	for component, l := range c.columns {
		l.sort()
		latest[Escape(component)] = l.list
	}
	return latest
}

// Latest returns the last change of each entity, in order of id.
func Latest(changes []Change) []Change {
	latest := make([]Change, 0, len(changes))
	for _, r := range order(len(changes), func(i int32) string { return changes[i].Entity }) {
		if next := changes[r.index]; len(latest) > 0 && latest[len(latest)-1].Entity == next.Entity {
			latest[len(latest)-1] = next
		} else {
			latest = append(latest, next)
		}
	}
	return latest
}

// Cut divides sorted changes into those that lie before the end of some bounds, and the rest.
func (b Bounds) Cut(changes []Change) (before, rest []Change) {
	if b.Until == "" {
		return changes, nil
	}
	n, _ := slices.BinarySearchFunc(changes, b.Until, func(c Change, id string) int { return strings.Compare(c.Entity, id) })
	return changes[:n], changes[n:]
}

// Touched returns the places of those pages of a component that sorted changes fall in.
// It adds a small page that follows one of them, so that the two become one.
func Touched(pages []StatePage, changes []Change) (places []int) {
	for i, page := range pages {
		var own []Change
		own, changes = page.Cut(changes)
		if len(own) > 0 || len(places) > 0 && places[len(places)-1] == i-1 && page.Size < pageBytes/4 {
			places = append(places, i)
		}
	}
	return places
}

// Merge applies sorted changes to consecutive pages of a component, and returns the pages that
// take their place, which have no bounds yet. If replaced is not nil, it is told of each value that goes.
func Merge(component string, pages []StatePage, changes []Change, replaced func(Change)) []StatePage {
	out := pageWriter{component: component}
	for old := range Values(pages) {
		for ; len(changes) > 0 && changes[0].Entity < old.Entity; changes = changes[1:] {
			out.add(changes[0])
		}
		if len(changes) == 0 || changes[0].Entity != old.Entity {
			out.add(old)
		} else if replaced != nil {
			replaced(old)
		}
	}
	for _, change := range changes {
		out.add(change)
	}
	out.closePage()
	// A full page that gains one value must not leave a tiny page behind.
	if n := len(out.pages); n > 1 && len(out.pages[n-1].Entities)+len(out.pages[n-1].Data) < pageBytes/4 {
		return append(out.pages[:n-2], Join(out.pages[n-2:]))
	}
	return out.pages
}

// Join returns one page with the values of some consecutive ones.
func Join(pages []StatePage) StatePage {
	all := pages[0]
	for _, next := range pages[1:] {
		all.Entities, all.Data = all.Entities+string(fieldMark)+next.Entities, all.Data+string(fieldMark)+next.Data
		all.Count, all.Size = all.Count+next.Count, all.Size+next.Size
	}
	return all
}

// Divide sets the bounds of a component's pages so that they share out every id.
// Each but the first starts at its first entity, so no bound names one that is gone.
func Divide(pages []StatePage) {
	until := ""
	for i := range slices.Backward(pages) {
		page := &pages[i]
		if i == 0 {
			page.From = ""
		} else if page.Shared == 0 {
			page.From, _ = cut(page.Entities, fieldMark)
		}
		page.Until, until = until, page.From
	}
}

type pageWriter struct {
	component      string
	pages          []StatePage
	entities, data []byte
	count          int
}

func (w *pageWriter) add(c Change) {
	if c.Value == "" {
		return
	}
	if len(w.entities)+len(w.data) >= pageBytes {
		w.closePage()
	}
	w.entities = append(append(w.entities, c.Entity...), fieldMark)
	w.data = append(append(w.data, c.Value...), fieldMark)
	w.count++
}

func (w *pageWriter) closePage() {
	if w.count == 0 {
		return
	}
	w.pages = append(w.pages, StatePage{
		Component: w.component, Entities: string(w.entities[:len(w.entities)-1]), Data: string(w.data[:len(w.data)-1]),
		Count: w.count, Size: int64(w.count*(Overhead+len(w.component)-2) + len(w.entities) + len(w.data)),
	})
	w.entities, w.data, w.count = w.entities[:0], w.data[:0], 0
}
