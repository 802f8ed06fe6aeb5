package shape

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Change is a difference between two builds that calls for a version.
type Change struct {
	What  string
	Steps []string // as a schema file has them
}

// Advice says what has changed, and gives the lines of the version that would mend it.
func (c Change) Advice(version int) string {
	return fmt.Sprintf("%s; if that is meant, raise the schema's version: {version: %d, steps: [%s]}", c.What, version+1, strings.Join(c.Steps, ", "))
}

var lastSegment = regexp.MustCompile(`(?:\[\]|\.\w+|\."(?:[^"\\]|\\.)*")$`)

// split returns the parent of a path other than the root, and the name, as spelt, or [] that leads on from it.
func split(path string) (parent, last string) {
	last = lastSegment.FindString(path)
	return cmp.Or(strings.TrimSuffix(path, last), root), strings.TrimPrefix(last, ".")
}

// Compare returns how a component's or a resource's shape has changed, if it has.
func Compare(what, name string, was, now Shape) (Change, bool) {
	if maps.Equal(was, now) {
		return Change{}, false
	}
	var faults, steps []string
	jq := func(format string, args ...any) {
		program := strings.ReplaceAll(fmt.Sprintf(format, args...), "'", "''")
		steps = append(steps, fmt.Sprintf("jq: {component: %s, program: '%s'}", spell(name), program))
	}
	// Only the outermost differences count: those whose parents are alike in both.
	var alike func(path string) bool
	alike = func(path string) bool {
		parent, _ := split(path)
		return path == root || was[parent] == now[parent] && alike(parent)
	}
	only := func(in, other Shape) []string {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(in)), func(path string) bool { return other[path] != "" || !alike(path) })
	}
	gone, added := only(was, now), only(now, was)
	for _, path := range gone {
		parent, from := split(path)
		siblings := func(paths []string, in Shape) []string {
			return slices.DeleteFunc(slices.Clone(paths), func(other string) bool {
				otherParent, _ := split(other)
				return otherParent != parent || in[other] != was[path]
			})
		}
		// A field that goes while one of its kind comes has most likely been renamed.
		if candidates := siblings(added, now); len(candidates) == 1 && len(siblings(gone, was)) == 1 {
			_, to := split(candidates[0])
			added, faults = slices.DeleteFunc(added, func(other string) bool { return other == candidates[0] }), append(faults, path+" has become "+candidates[0])
			if parent == root {
				steps = append(steps, fmt.Sprintf("rename_field: {component: %s, from: %s, to: %s}", spell(name), from, to))
			} else {
				jq("(%s | objects) |= (.%s = .%s | del(.%[3]s))", optional(parent), to, from)
			}
		} else if faults = append(faults, path+" is gone"); parent == root {
			steps = append(steps, fmt.Sprintf("drop_field: {component: %s, field: %s}", spell(name), from))
		} else {
			jq("del((%s | objects).%s)", optional(parent), from)
		}
	}
	for _, path := range added {
		faults = append(faults, path+" is new")
		if parent, field := split(path); parent == root {
			steps = append(steps, fmt.Sprintf("default_field: {component: %s, field: %s, value: %s}", spell(name), field, zero(now[path])))
		} else {
			jq("(%s | objects).%s //= %s", optional(parent), field, zero(now[path]))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(was)) {
		if kind := now[path]; kind != "" && kind != was[path] && alike(path) {
			faults = append(faults, fmt.Sprintf("%s has gone from %s to %s", path, was[path], kind))
			unknown := fmt.Sprintf(`error("write the way from %s to %s here")`, was[path], kind)
			jq("(%s | values) |= (%s)", optional(path), cmp.Or(conversions[kind], unknown))
		}
	}
	return Change{fmt.Sprintf("the type of %s %q has changed without a version: %s", what, name, strings.Join(faults, ", ")), steps}, true
}

var conversions = map[string]string{"string": "tostring", "integer": "tonumber | round", "number": "tonumber", "any": "."}

// optional lets a path pass over a nil pointer to a list.
func optional(path string) string { return strings.ReplaceAll(path, "[]", "[]?") }

func zero(kind string) string {
	return cmp.Or(map[string]string{
		"string": `""`, "bytes": `""`, "boolean": "false", "integer": "0", "number": "0", "list": "[]", "map": "{}", "object": "{}",
	}[kind], "null")
}

// Renamed guesses which of the names that have appeared each lost one has become: that of the same shape, if any.
func Renamed(what string, lost, appeared map[string]Shape) (changes []Change) {
	left := slices.Sorted(maps.Keys(appeared))
	for _, sameShape := range []bool{true, false} {
		for _, from := range slices.Sorted(maps.Keys(lost)) {
			i := slices.IndexFunc(left, func(to string) bool { return maps.Equal(lost[from], appeared[to]) == sameShape })
			step := fmt.Sprintf("rename_component: {from: %s, to: ", spell(from))
			if i < 0 || slices.ContainsFunc(changes, func(c Change) bool { return strings.HasPrefix(c.Steps[0], step) }) {
				continue
			}
			changes = append(changes, Change{
				fmt.Sprintf("the stored %s %q has no handle, and %q has appeared", what, from, left[i]),
				[]string{step + spell(left[i]) + "}"},
			})
			left = slices.Delete(left, i, i+1)
		}
	}
	return changes
}
