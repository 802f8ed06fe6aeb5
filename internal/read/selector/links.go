package selector

import (
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

// links widens named entities through a state that may change. It remembers
// enough to tell cheaply whether a change can alter the result.
type links struct {
	sel    *Selector
	state  *ecs.State
	schema *upcast.Schema // as of the state's version, since references move with it

	parents  map[string]string              // child → parent, of every entity
	children map[string]map[string]struct{} // the reverse
	refs     map[string][]string            // what each reached entity refers to
	reached  Set
}

func newLinks(sel *Selector, state *ecs.State) *links {
	l := &links{sel: sel, state: state, reached: sel.named}
	if !sel.Widens() {
		return l
	}
	l.schema = sel.schema.Until(state.Version)
	if sel.sel.Descendants {
		l.parents, l.children = map[string]string{}, map[string]map[string]struct{}{}
		for id, components := range members(state, Set{all: true}) {
			if value := valueOf(components, ChildOf); value != "" {
				l.setParent(id, value)
			}
		}
	}
	l.reach()
	return l
}

// setParent records an entity's ChildOf value and returns the parent it names.
func (l *links) setParent(id string, value ecs.Value) string {
	if old, ok := l.parents[id]; ok {
		delete(l.parents, id)
		if delete(l.children[old], id); len(l.children[old]) == 0 {
			delete(l.children, old)
		}
	}
	named := l.schema.Refs(ChildOf, value)
	if len(named) == 0 {
		return ""
	}
	id, parent := strings.Clone(id), strings.Clone(named[0])
	l.parents[id] = parent
	if l.children[parent] == nil {
		l.children[parent] = map[string]struct{}{}
	}
	l.children[parent][id] = struct{}{}
	return parent
}

// reach takes the named entities, then their descendants, then whatever those
// refer to, directly or not. It does not descend from a referenced entity,
// because ChildOf is itself a reference and that would select the whole tree.
// The walk uses a queue, so neither a cycle nor any depth troubles it.
func (l *links) reach() {
	queue := l.sel.named.IDs()
	reached := SetOf(queue...)
	if reached.prefixes = l.sel.named.prefixes; len(reached.prefixes) > 0 {
		for id := range members(l.state, Set{prefixes: reached.prefixes}) {
			queue = append(queue, id)
		}
		for parent := range l.children {
			if reached.hasPrefixOf(parent) && l.state.Components(parent) == nil {
				queue = append(queue, parent)
			}
		}
	}
	visit := func(id string) {
		if !reached.Has(id) {
			reached.ids[id] = struct{}{}
			queue = append(queue, id)
		}
	}
	for i := 0; i < len(queue); i++ {
		for child := range l.children[queue[i]] {
			visit(child)
		}
	}
	if l.sel.sel.WithRefs {
		l.refs = make(map[string][]string, len(queue))
		for i := 0; i < len(queue); i++ {
			targets := l.refsOf(queue[i])
			l.refs[queue[i]] = targets
			for _, target := range targets {
				visit(target)
			}
		}
	}
	l.reached = reached
}

// refsOf lists the ids that an entity refers to.
func (l *links) refsOf(id string) (targets []string) {
	for _, c := range l.state.Components(id) {
		targets = append(targets, l.schema.Refs(c.Name, c.Value)...)
	}
	return targets
}

// update takes note of events already applied to the state, and returns the
// entities that they brought into reach or took out of it.
func (l *links) update(events []ecs.Event, newVersion bool) (moved []string) {
	if !l.sel.Widens() {
		return nil
	}
	stale := newVersion
	if newVersion {
		l.schema = l.sel.schema.Until(l.state.Version)
	}
	for _, e := range events {
		if l.parents != nil && e.Entity != "" && e.Component == ChildOf {
			parent := l.setParent(e.Entity, e.Data)
			stale = stale || l.reached.Has(e.Entity) || l.reached.Has(parent)
		}
		if l.refs != nil && !stale && l.reached.Has(e.Entity) && l.schema.HasRefs(e.Component) {
			stale = !slices.Equal(l.refs[e.Entity], l.refsOf(e.Entity))
		}
	}
	if !stale {
		return nil
	}
	before := l.reached
	l.reach()
	for id := range before.Union(l.reached).ids {
		if before.Has(id) != l.reached.Has(id) {
			moved = append(moved, id)
		}
	}
	return moved
}
