package upcast

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jq"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// childOf is the component whose value is always a reference, to the parent.
const childOf = "ChildOf"

// refPath is one place where ids sit in a component's values. A plain path, made
// of fields and [], is followed directly. Any other is run by jq to find the
// plain paths that it stands for in each value.
type refPath struct {
	text     string
	segments []segment
	finder   *jq.Program
}

// segment leads from a value to some of its members or elements.
type segment struct {
	all   bool
	key   string
	index int // or -1, where key applies
}

var (
	plainSegment = regexp.MustCompile(`^(?:\.([A-Za-z_]\w*)|\.("(?:[^"\\]|\\["\\])*")|\.?\[\])\??`)
	wholeNumber  = regexp.MustCompile(`^(?:0|-?[1-9][0-9]*)$`)
	childOfPaths = []refPath{{text: "."}}
)

func parseRefPath(text string) (path refPath, err error) {
	path.text = strings.TrimSpace(text)
	if path.text == "." {
		return path, nil
	}
	if !strings.HasPrefix(strings.TrimLeft(path.text, "( "), ".") {
		return path, invalidf(0, "a path starts with a dot, as in .target, .items[] or . for the whole value")
	}
	for rest := path.text; rest != ""; {
		match := plainSegment.FindStringSubmatch(rest)
		if match == nil {
			path.segments = nil
			if _, err := jq.Compile(path.text, jq.Limits{}); err != nil {
				return path, err
			}
			path.finder, err = jq.Compile("[path("+path.text+"\n)?]", jq.Limits{})
			return path, err
		}
		next := segment{key: match[1], index: -1, all: match[1]+match[2] == ""}
		if match[2] != "" {
			next.key = jsontext.Unquote(match[2])
		}
		path.segments, rest = append(path.segments, next), rest[len(match[0]):]
	}
	return path, nil
}

func (s *Schema) addRefs(component string, paths []string, line int) error {
	if err := ecs.CheckName(component); err != nil {
		return invalidf(line, "refs: %w", err)
	}
	for _, text := range paths {
		path, err := parseRefPath(text)
		if err != nil {
			return invalidf(line, "refs of %q: %q: %w", component, text, err)
		}
		s.refs[component] = append(s.refs[component], path)
	}
	return nil
}

// unrenameRefs turns the refs after a step into those before it.
func (s *Schema) unrenameRefs(step *Step) {
	switch {
	case step.kind == renameComponent && s.HasRefs(step.to):
		s.refs[step.from] = s.pathsOf(step.to)
		delete(s.refs, step.to)
	case step.kind == renameField && len(s.refs[step.component]) > 0:
		paths := slices.Clone(s.refs[step.component])
		for i, path := range paths {
			if len(path.segments) == 0 || path.segments[0].key != step.to {
				continue
			}
			text := "." + quote(step.from) + path.text[len(plainSegment.FindString(path.text)):]
			if renamed, err := parseRefPath(text); err == nil {
				paths[i] = renamed
			}
		}
		s.refs[step.component] = paths
	}
}

func (s *Schema) pathsOf(component string) []refPath {
	var paths []refPath
	if s != nil {
		paths = s.refs[component]
	}
	if component != childOf {
		return paths
	}
	if len(paths) == 0 {
		return childOfPaths
	}
	return slices.Concat(childOfPaths, paths)
}

// HasRefs reports whether a component's values can refer to entities.
func (s *Schema) HasRefs(component string) bool { return len(s.pathsOf(component)) > 0 }

// RefComponents returns, sorted, the components whose values can refer to
// entities. ChildOf is always among them.
func (s *Schema) RefComponents() []string {
	components := []string{childOf}
	if s != nil {
		components = slices.AppendSeq(components, maps.Keys(s.refs))
	}
	slices.Sort(components)
	return slices.Compact(components)
}

// Refs returns the ids that a value in the newest version refers to, in the order
// in which it holds them, repeats included. An id is a non-empty string or a whole
// number at one of the component's paths, or in a list there. Anything else, and a
// path that the value lacks, is passed over.
func (s *Schema) Refs(component string, value ecs.Value) []string {
	var ids []string
	s.RewriteRefs(component, value, func(id string) string {
		ids = append(ids, id)
		return id
	})
	return ids
}

// RewriteRefs returns the value with each id that [Schema.Refs] finds replaced
// by rename's result. An id written as a number stays one if the new id can be.
// All other bytes are kept.
func (s *Schema) RewriteRefs(component string, value ecs.Value, rename func(id string) string) ecs.Value {
	var routes [][]segment
	for _, path := range s.pathsOf(component) {
		if path.finder == nil {
			routes = append(routes, path.segments)
		} else {
			routes = append(routes, path.find(value)...)
		}
	}
	return ecs.Value(rewrite(string(value), routes, rename))
}

// find returns the plain paths that a jq path stands for in the value. A path that
// fails on a value finds nothing there, like one that the value lacks.
func (p refPath) find(value ecs.Value) [][]segment {
	found, err := p.finder.One(context.Background(), value)
	var paths [][]any
	if err != nil || json.Unmarshal([]byte(found), &paths) != nil {
		return nil
	}
	routes := make([][]segment, len(paths))
	for i, path := range paths {
		for _, part := range path {
			next := segment{index: -1}
			switch part := part.(type) {
			case string:
				next.key = part
			case float64:
				next.index = int(part)
			}
			routes[i] = append(routes[i], next)
		}
	}
	return routes
}

// rewrite follows all routes in one pass, so that an id which two of them reach
// is still renamed once.
func rewrite(value string, routes [][]segment, rename func(string) string) string {
	if value == "" || len(routes) == 0 {
		return value
	}
	arrived := slices.ContainsFunc(routes, func(route []segment) bool { return len(route) == 0 })
	var onward [][]segment
	follow := func(part string, taken segment) string {
		onward = onward[:0]
		for _, route := range routes {
			if len(route) == 0 && value[0] == '[' {
				onward = append(onward, nil)
			} else if len(route) > 0 && (route[0].all || route[0] == taken) {
				onward = append(onward, route[1:])
			}
		}
		return rewrite(part, onward, rename)
	}
	changed := false
	switch {
	case value[0] == '{':
		fields := splitFields(nil, value)
		for i, f := range fields {
			fields[i].value = follow(f.value, segment{key: f.key, index: -1})
			changed = changed || fields[i].value != f.value
		}
		if changed {
			return string(appendFields(nil, fields))
		}
	case value[0] == '[':
		elements := slices.Collect(jsontext.Elements(value))
		for i, element := range elements {
			elements[i] = follow(element, segment{index: i})
			changed = changed || elements[i] != element
		}
		if changed {
			return "[" + strings.Join(elements, ",") + "]"
		}
	case arrived:
		return rewriteID(value, rename)
	}
	return value
}

func rewriteID(value string, rename func(string) string) string {
	id, quoted := value, value[0] == '"'
	if quoted {
		id = jsontext.Unquote(value)
	} else if whole, fraction, _ := strings.Cut(value, "."); strings.Trim(fraction, "0") == "" {
		id = whole // pandas and Lua write 7 as 7.0
	}
	if id == "" || !quoted && !wholeNumber.MatchString(id) {
		return value
	}
	switch renamed := rename(id); {
	case renamed == id:
		return value
	case !quoted && wholeNumber.MatchString(renamed):
		return renamed
	default:
		return quote(renamed)
	}
}
