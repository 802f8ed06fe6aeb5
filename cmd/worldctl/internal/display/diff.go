package display

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// Entity is the name under which an entity, or the world's resources, is shown.
func Entity(id string) string {
	if id == "" {
		return "(world)"
	}
	return id
}

// Changes prints changes under their entities, field by field: + for what
// appeared, - for what went and ~ for what has another value.
func (p *Printer) Changes(indent string, changes []ecs.Change) {
	for i, c := range changes {
		if i == 0 || c.Entity != changes[i-1].Entity {
			p.Linef("%s%s", indent, Bold.Of(Entity(c.Entity)))
		}
		p.difference(indent+"  ", c.Component, string(c.Before), string(c.After))
	}
}

// difference prints how two JSON values differ, either of which may be absent.
func (p *Printer) difference(indent, path, before, after string) {
	switch {
	case before == "":
		p.Linef("%s%s", indent, Green.Of("+ "+path+": "+after))
	case after == "":
		p.Linef("%s%s", indent, Red.Of("- "+path+": "+before))
	case jsontext.Equal(before, after):
	case before[0] == '{' && after[0] == '{':
		p.objectDifference(indent, path, before, after)
	case before[0] == '[' && after[0] == '[':
		p.arrayDifference(indent, path, slices.Collect(jsontext.Elements(before)), slices.Collect(jsontext.Elements(after)))
	default:
		p.Linef("%s%s %s → %s", indent, Yellow.Of("~ "+path+":"), Red.Of(before), Green.Of(after))
	}
}

var identifier = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

func (p *Printer) objectDifference(indent, path, before, after string) {
	field := func(key string) string {
		if identifier.MatchString(key) {
			return path + "." + key
		}
		return path + "[" + jsontext.Quote(key) + "]"
	}
	unmatched := map[string]string{}
	for key, value := range jsontext.Members(after) {
		unmatched[key] = value
	}
	for key, value := range jsontext.Members(before) {
		p.difference(indent, field(key), value, unmatched[key])
		delete(unmatched, key)
	}
	for key, value := range jsontext.Members(after) {
		if _, added := unmatched[key]; added {
			p.difference(indent, field(key), "", value)
		}
	}
}

// arrayDifference skips the common tail first, so that one item taken from the
// front of a list is one line and does not shift all the others.
func (p *Printer) arrayDifference(indent, path string, before, after []string) {
	for len(before) > 0 && len(after) > 0 && jsontext.Equal(before[len(before)-1], after[len(after)-1]) {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	at := func(elements []string, i int) string {
		if i < len(elements) {
			return elements[i]
		}
		return ""
	}
	for i := range max(len(before), len(after)) {
		p.difference(indent, fmt.Sprintf("%s[%d]", path, i), at(before, i), at(after, i))
	}
}
