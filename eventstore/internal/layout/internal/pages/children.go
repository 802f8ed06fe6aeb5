package pages

import (
	"strings"

	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// ChildOf is the component whose value names an entity's parent.
//
// A snapshot with many such values holds them a second time, as the index of children:
// pages like any others, in which the place of the id is taken by a key,
//
//	parent U+001E child
//
// The parent is "" if it takes a schema to find it in the value, or if it is too long for a key.
const ChildOf = "ChildOf"

const longestParent = 256

// ChildKey returns the key of a value of [ChildOf], or "" for a removal.
func ChildKey(c Change) string {
	if c.Value == "" {
		return ""
	}
	parent := ""
	if c.Value[0] == '"' {
		parent = Escape(jsontext.Unquote(c.Value))
	} else if c.Value[0] != '{' && c.Value[0] != '[' {
		parent, _ = cut(c.Value, '.') // 7.0 is the id 7
	}
	if len(parent) > longestParent {
		parent = ""
	}
	return ChildKeyPrefix(strings.ToValidUTF8(parent, "\ufffd")) + c.Entity
}

// ChildKeyPrefix returns what the keys of a parent's children start with.
func ChildKeyPrefix(parent string) string { return parent + string(eventMark) }

// ChildIn returns the child that a key names.
func ChildIn(key string) string {
	_, child := cut(key, eventMark)
	return child
}

// IndexChanges returns what it does to the index of children that some values of [ChildOf] go, and others come.
func IndexChanges(gone, come []Change) []Change {
	var changes []Change
	for _, c := range gone {
		if key := ChildKey(c); key != "" {
			changes = append(changes, Change{Entity: key})
		}
	}
	for _, c := range come {
		if key := ChildKey(c); key != "" {
			changes = append(changes, Change{key, c.Value})
		}
	}
	return Latest(changes)
}
