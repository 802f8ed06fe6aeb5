package upcast

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/jq"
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
	stops    *atomic.Int32 // how often the finder had to be stopped
}

// segment leads from a value to some of its members or elements, or to its keys.
type segment struct {
	kind  segmentKind
	key   string
	index int // from the end, if negative
}

type segmentKind int

const (
	toAll segmentKind = iota
	toMember
	toElement
	toKeys
)

// The finder has no context to end it and no way to report, so it gets less time
// than a step, and one that keeps running away is given up.
const maxStops = 3

var finderLimits = jq.Limits{Steps: 1e6, Time: 5 * time.Second, Memory: 256 << 20}

var (
	plainSegment = regexp.MustCompile(`^(?:\.([A-Za-z_]\w*)|\.("(?:[^"\\]|\\["\\])*")|\.?\[\])\??`)
	plainEscapes = strings.NewReplacer(`\"`, `"`, `\\`, `\`) // unlike JSON, jq allows raw control characters
	plainKeys    = regexp.MustCompile(`^\s*\|\s*keys\[\]$`)
	wholeNumber  = regexp.MustCompile(`^(?:0|-?[1-9][0-9]*)$`)
	childOfPaths = []refPath{{text: "."}}
)

func parseRefPath(text string) (path refPath, err error) {
	path.text = strings.TrimSpace(text)
	if path.text == "." {
		return path, nil
	}
	if !path.startsWith(".") && !path.startsWith("keys") {
		return path, invalidf(0, "a path starts with a dot, as in .target, .items[] or . for the whole value, or is keys[]")
	}
	for rest := path.text; rest != ""; {
		match := plainSegment.FindStringSubmatch(rest)
		switch {
		case rest == "keys[]" && rest == path.text || plainKeys.MatchString(rest):
			path.segments = append(path.segments, segment{kind: toKeys})
			return path, nil
		case match == nil:
			path.segments, path.stops = nil, new(atomic.Int32)
			path.finder, err = jq.PathFinder(path.text)
			return path, err
		case match[2] != "":
			path.segments = append(path.segments, segment{kind: toMember, key: plainEscapes.Replace(match[2][1 : len(match[2])-1])})
		case match[1] != "":
			path.segments = append(path.segments, segment{kind: toMember, key: match[1]})
		default:
			path.segments = append(path.segments, segment{kind: toAll})
		}
		rest = rest[len(match[0]):]
	}
	return path, nil
}

func (p refPath) startsWith(text string) bool {
	return strings.HasPrefix(strings.TrimLeft(p.text, "( "), text)
}

func (p refPath) stopped() bool { return p.stops != nil && p.stops.Load() > 0 }

// refPaths has the paths of each component. It never changes once made.
type refPaths map[string][]refPath

func (s *Schema) compileRefs(given map[string][]string, lines map[string]int) (refPaths, error) {
	refs := refPaths{}
	for _, component := range slices.Sorted(maps.Keys(given)) {
		if err := ecs.CheckName(component); err != nil {
			return nil, invalidf(lines[component], "refs: %w", err)
		}
		for _, text := range given[component] {
			path, err := parseRefPath(text)
			if err != nil {
				if err := s.tolerate(invalidf(lines[component], "refs of %q: %.200q: %w", component, text, err)); err != nil {
					return nil, err
				}
				if path.finder == nil {
					path.segments = []segment{{kind: toElement, index: math.MaxInt}} // kept for Document, and finds nothing
				}
			}
			refs[component] = append(refs[component], path)
		}
	}
	return refs, nil
}

// traceRefs goes back from the newest version and returns the refs of an earlier one. It
// gives visit, unless nil, each step on the way with the refs after it and after its version.
func (s *Schema) traceRefs(to int, visit func(step *Step, refs, atEnd refPaths)) refPaths {
	refs := s.refs
	for version := s.version; ; version-- {
		if own, ok := s.versionRefs[version]; ok {
			refs = own
		}
		if version <= to {
			return refs
		}
		steps, atEnd := s.between(version-1, version), refs
		for i := len(steps) - 1; i >= 0; i-- {
			if visit != nil {
				visit(&steps[i], refs, atEnd)
			}
			refs = refs.before(&steps[i])
		}
	}
}

// before turns the refs after a step into those before it.
func (refs refPaths) before(step *Step) refPaths {
	switch {
	case step.kind == renameComponent && len(refs.of(step.to)) > 0:
		refs = maps.Clone(refs)
		refs[step.from] = refs.of(step.to)
		delete(refs, step.to)
	case step.kind == renameField && len(refs[step.component]) > 0:
		paths := slices.Clone(refs[step.component])
		for i, path := range paths {
			if len(path.segments) == 0 || path.segments[0].key != step.to {
				continue
			}
			text := "." + quote(step.from) + path.text[len(plainSegment.FindString(path.text)):]
			if renamed, err := parseRefPath(text); err == nil {
				paths[i] = renamed
			}
		}
		refs = maps.Clone(refs)
		refs[step.component] = paths
	}
	return refs
}

func (refs refPaths) of(component string) []refPath {
	paths := refs[component]
	if component != childOf {
		return paths
	}
	if len(paths) == 0 {
		return childOfPaths
	}
	return slices.Concat(childOfPaths, paths)
}

func (s *Schema) newestRefs() refPaths {
	if s == nil {
		return nil
	}
	return s.refs
}

// HasRefs reports whether a component's values can refer to entities.
func (s *Schema) HasRefs(component string) bool { return len(s.newestRefs().of(component)) > 0 }

// RefComponents returns, sorted, the components whose values can refer to
// entities. ChildOf is always among them.
func (s *Schema) RefComponents() []string {
	components := slices.AppendSeq([]string{childOf}, maps.Keys(s.newestRefs()))
	slices.Sort(components)
	return slices.Compact(components)
}

// Refs returns the ids that a value in the newest version refers to, in the order
// in which it holds them, repeats included. An id is a non-empty string or a whole
// number at one of the component's paths, or in a list there, or a key that a path
// names with keys[]. Anything else, and a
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
	return s.newestRefs().rewrite(component, value, rename)
}

func (refs refPaths) rewrite(component string, value ecs.Value, rename func(id string) string) ecs.Value {
	var routes [][]segment
	for _, path := range refs.of(component) {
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
	if p.stops.Load() >= maxStops {
		return nil
	}
	found, err := p.finder.One(jq.WithLimits(context.Background(), finderLimits), value)
	if errors.Is(err, jq.ErrLimit) {
		p.stops.Add(1)
	}
	var paths [][]any
	if err != nil || json.Unmarshal([]byte(found), &paths) != nil {
		return nil
	}
	routes := make([][]segment, len(paths))
	for i, path := range paths {
		for _, part := range path {
			next := segment{kind: toElement, index: math.MaxInt}
			switch part := part.(type) {
			case string:
				if next = (segment{kind: toMember, key: part}); part == jq.Keys {
					next = segment{kind: toKeys}
				}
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
	follow := func(part string, taken ...segment) string {
		onward = onward[:0]
		for _, route := range routes {
			if len(route) == 0 && value[0] == '[' {
				onward = append(onward, nil)
			} else if len(route) > 0 && slices.Contains(taken, route[0]) {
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
			fields[i].quotedKey = follow(f.quotedKey, segment{kind: toKeys})
			fields[i].value = follow(f.value, segment{kind: toAll}, segment{kind: toMember, key: f.key})
			changed = changed || fields[i] != f
		}
		if changed {
			return string(appendFields(nil, fields))
		}
	case value[0] == '[':
		elements := slices.Collect(jsontext.Elements(value))
		for i, element := range elements {
			elements[i] = follow(element, segment{kind: toAll}, segment{kind: toElement, index: i}, segment{kind: toElement, index: i - len(elements)})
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
