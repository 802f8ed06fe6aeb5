package pages

import (
	"strings"

	"github.com/worldstore/worldstore/ecs"
)

// Fill puts the values in the pages of some components into an empty state. If
// keep is not nil it chooses the entities. The components are merged by id, so
// that each entity is built once, in a slab shared with its neighbours.
func Fill(state *ecs.State, parts [][]StatePage, keep func(entity string) bool) {
	var queue readers
	for i, pages := range parts {
		if r := (&reader{cursor: cursor{pages: pages}, part: i}); r.next() {
			r.component = Unescape(pages[0].Component)
			queue = append(queue, r)
		}
	}
	for i := len(queue)/2 - 1; i >= 0; i-- {
		queue.sink(i)
	}

	// Each entity of a large state misses the cache on its way in. Looked up
	// first in a tight loop, several of them wait for memory at once.
	type entity struct {
		id         string
		components []ecs.Component
	}
	batch := make([]entity, 0, 128)
	flush := func() {
		for _, e := range batch {
			_ = state.Components(e.id)
		}
		for _, e := range batch {
			state.SetComponents(e.id, e.components)
		}
		batch = batch[:0]
	}
	defer flush()

	var slab, components []ecs.Component
	slabSize := 16
	for len(queue) > 0 {
		stored := queue[0].entity
		components = components[:0]
		for len(queue) > 0 && queue[0].entity == stored {
			r := queue[0]
			components = append(components, ecs.Component{Name: r.component, Value: ecs.Value(r.value)})
			if !r.next() {
				queue[0], queue = queue[len(queue)-1], queue[:len(queue)-1]
			}
			queue.sink(0)
		}
		if id := Unescape(stored); keep == nil || keep(id) {
			if keep != nil { // a few values must not keep their whole pages in memory
				id = strings.Clone(id)
				for i, c := range components {
					components[i].Value = ecs.Value(strings.Clone(string(c.Value)))
				}
			}
			if cap(slab)-len(slab) < len(components) {
				slabSize = min(2*slabSize, 4096)
				slab = make([]ecs.Component, 0, max(slabSize, len(components)))
			}
			slab = append(slab, components...)
			if batch = append(batch, entity{id, slab[len(slab)-len(components):]}); len(batch) == cap(batch) {
				flush()
			}
		}
	}
}

// Pick is [Fill] for a few entities, given by their stored ids. It searches each
// page instead of taking it apart.
func Pick(state *ecs.State, parts [][]StatePage, ids []string) {
	for _, pages := range parts {
		for _, page := range pages {
			entities := string(fieldMark) + page.Entities + string(fieldMark)
			for _, id := range ids {
				if id < page.From || page.Until != "" && id >= page.Until {
					continue
				}
				if at := strings.Index(entities, string(fieldMark)+id+string(fieldMark)); at >= 0 {
					value := field(page.Data, strings.Count(entities[:at], string(fieldMark)))
					state.Set(Unescape(id), Unescape(page.Component), ecs.Value(strings.Clone(value)))
				}
			}
		}
	}
}

// field returns the field of a joined list that has n others before it.
func field(list string, n int) (value string) {
	const stride = 1024
	for len(list) > stride {
		marks := strings.Count(list[:stride], string(fieldMark))
		if marks >= n {
			break
		}
		list, n = list[stride:], n-marks
	}
	for range n + 1 {
		value, list = cut(list, fieldMark)
	}
	return value
}

type reader struct {
	cursor
	component string
	part      int
}

// readers is a heap by entity, then component. container/heap's calls through
// an interface would be a good part of a load.
type readers []*reader

func (q readers) less(i, j int) bool {
	if q[i].entity == q[j].entity {
		return q[i].part < q[j].part
	}
	return q[i].entity < q[j].entity
}

func (q readers) sink(i int) {
	for child := 2*i + 1; child < len(q); i, child = child, 2*child+1 {
		if child+1 < len(q) && q.less(child+1, child) {
			child++
		}
		if !q.less(child, i) {
			return
		}
		q[i], q[child] = q[child], q[i]
	}
}
