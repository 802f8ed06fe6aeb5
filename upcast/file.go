package upcast

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxSchemaBytes is the limit of a schema file, also once its aliases are expanded.
const MaxSchemaBytes = 1 << 20

// maxStoredParts bounds the keys and values of a stored schema, which may be
// older than MaxSchemaBytes. Parsing takes a few hundred bytes for each.
const maxStoredParts = 1 << 20

// ReadFile reads a schema file with [Parse].
func ReadFile(path string) (*Schema, error) {
	file, err := os.Open(path)
	var data []byte
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(file, MaxSchemaBytes+1))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return nil, invalidf(0, "read the schema: %w", err)
	}
	return Parse(path, data)
}

// Parse reads a schema file: YAML or JSON, in UTF-8 or in UTF-16 with a byte order
// mark, with any line ends, indented with spaces or tabs. An error starts with
// name and gives the line. A Go step, such as go: {name, component} or
// entity_go: {name, with}, finds its function through [Register]. A schema
// may have [MaxSchemaBytes], and nest [ecs.MaxDepth] levels deep.
func Parse(name string, data []byte) (*Schema, error) { return parse(name, data, false) }

var errTooLarge = invalidf(0, "the schema is too large: the limit is %d MiB, with its aliases expanded", MaxSchemaBytes>>20)

func parse(name string, data []byte, stored bool) (schema *Schema, err error) {
	switch {
	case stored:
		schema, err = parseSchema(data, true)
	case len(data) > MaxSchemaBytes:
		err = errTooLarge
	default:
		if data, err = decodeText(data); err == nil {
			schema, err = parseText(data)
		}
	}
	if err != nil && name != "" {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return schema, err
}

// parseText tries the text as it is, and then, since YAML forbids tabs for
// indentation, under each usual tab width. The widths that work must agree.
func parseText(text []byte) (*Schema, error) {
	schema, err := parseSchema(text, false)
	if err == nil || bytes.Equal(expandIndent(text, 2), text) {
		return schema, err
	}
	var firstErr error
	for _, width := range []int{2, 4, 8} {
		candidate, err := parseSchema(expandIndent(text, width), false)
		switch {
		case err != nil && firstErr == nil:
			firstErr = err
		case err != nil:
		case schema == nil:
			schema = candidate
		case candidate.Check(schema, schema.version) != nil:
			return nil, invalidf(0, "the indentation mixes tabs and spaces, and its meaning depends on the width of a tab; indent with spaces")
		}
	}
	if schema == nil {
		return nil, firstErr
	}
	return schema, nil
}

func parseSchema(text []byte, stored bool) (*Schema, error) {
	root, err := parseTree(text)
	if err != nil {
		return nil, err
	}
	schema := &Schema{stored: stored}
	if err := schema.tolerate(checkSize(root, new(int), 0)); err != nil { // a stored one is JSON, which has no aliases
		return nil, err
	}
	top, err := keyed(root, "a schema", "versions", "refs")
	if err != nil {
		return nil, err
	}
	var definition Definition
	if definition.Versions, err = each(top["versions"], "versions", parseVersion); err != nil {
		return nil, err
	}
	refs, lines, err := parseRefs(top["refs"])
	if err != nil {
		return nil, err
	}
	definition.Refs = refs
	return schema.define(definition, lines)
}

func parseVersion(node *yaml.Node) (Version, error) {
	keys, err := keyed(node, "a version", "version", "steps", "refs")
	if err != nil {
		return Version{}, err
	}
	number := keys["version"]
	if number == nil {
		return Version{}, invalidf(node.Line, `this version lacks its number, as in "version: 2"`)
	}
	version := Version{line: number.Line}
	digits := strings.TrimSuffix(strings.TrimSpace(number.Value), ".0")
	if version.Number, err = strconv.Atoi(digits); err != nil {
		return Version{}, invalidf(number.Line, "a version is a whole number, not %q", number.Value)
	}
	if version.Steps, err = each(keys["steps"], "steps", parseStep); err != nil {
		return Version{}, err
	}
	version.Refs, version.refLines, err = parseRefs(keys["refs"])
	return version, err
}

// parseRefs returns the paths and the line of each component, or nil if there is no mapping.
func parseRefs(node *yaml.Node) (map[string][]string, map[string]int, error) {
	entries, err := members(node, "refs")
	if err != nil || isNull(node) {
		return nil, nil, err
	}
	refs, lines := map[string][]string{}, map[string]int{}
	for _, entry := range entries {
		if refs[entry.key], err = texts(entry.value, "the refs of "+entry.key); err != nil {
			return nil, nil, err
		}
		lines[entry.key] = entry.line
	}
	return refs, lines, nil
}

func parseStep(node *yaml.Node) (Step, error) {
	entries, err := members(node, "a step")
	if err != nil {
		return Step{}, err
	}
	if len(entries) == 0 {
		return Step{}, invalidf(node.Line, "this step is empty")
	}
	step := Step{kind: kind(entries[0].key), line: entries[0].line}
	keys, ok := stepKeys[step.kind]
	if !ok {
		return Step{}, invalidf(step.line, "unknown step %q; the steps are %s", step.kind, list(slices.Sorted(maps.Keys(stepKeys))))
	}
	if len(entries) > 1 {
		return Step{}, invalidf(entries[1].line, "unknown key %q beside %s: indent it if it belongs to that step, or start a new step with a dash",
			entries[1].key, step.kind)
	}
	given, err := keyed(entries[0].value, string(step.kind), keys...)
	if err != nil {
		return Step{}, err
	}
	for _, key := range keys {
		switch value := given[key]; {
		case step.list(key) != nil:
			*step.list(key), err = texts(value, key)
		case value == nil:
			err = invalidf(step.line, "%s lacks %q; it takes %s", step.kind, key, list(keys))
		case key == "value":
			step.value, err = toJSON(value)
		default:
			*step.text(key), err = text(value, key)
		}
		if err != nil {
			return Step{}, err
		}
	}
	return step, nil
}

// member is one entry of a mapping.
type member struct {
	key   string
	value *yaml.Node
	line  int
}

// members returns the entries of a mapping, of which an absent one has none.
func members(node *yaml.Node, what string) ([]member, error) {
	if isNull(node) {
		return nil, nil
	}
	if node.Kind != yaml.MappingNode {
		return nil, invalidf(node.Line, "%s must be a mapping, written as key: value, not %s", what, shapeOf(node))
	}
	var entries []member
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, invalidf(key.Line, "a key must be text, not %s", shapeOf(key))
		case key.ShortTag() == "!!merge":
			return nil, invalidf(key.Line, "merge keys (<<) are not supported; write the keys out")
		case seen[key.Value]:
			return nil, invalidf(key.Line, "the key %q appears twice", key.Value)
		case key.Style == 0 && strings.Contains(key.Value, ":") && isNull(value):
			return nil, invalidf(key.Line, "YAML reads %q as one key; put a space after the colon", key.Value)
		}
		seen[key.Value] = true
		entries = append(entries, member{key.Value, value, key.Line})
	}
	return entries, nil
}

// keyed returns the entries of a mapping that may hold only the known keys.
func keyed(node *yaml.Node, what string, known ...string) (map[string]*yaml.Node, error) {
	entries, err := members(node, what)
	values := map[string]*yaml.Node{}
	for _, entry := range entries {
		if !slices.Contains(known, entry.key) {
			return nil, invalidf(entry.line, "unknown key %q; %s takes %s", entry.key, what, list(known))
		}
		values[entry.key] = entry.value
	}
	return values, err
}

// each parses the items of a list, of which an absent one has none.
func each[T any](node *yaml.Node, what string, parse func(*yaml.Node) (T, error)) ([]T, error) {
	if isNull(node) {
		return nil, nil
	}
	if node.Kind != yaml.SequenceNode {
		return nil, invalidf(node.Line, "%s must be a list, each item after a dash, not %s", what, shapeOf(node))
	}
	items := make([]T, len(node.Content))
	for i, child := range node.Content {
		var err error
		if items[i], err = parse(resolve(child)); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func text(node *yaml.Node, what string) (string, error) {
	if node.Kind != yaml.ScalarNode {
		return "", invalidf(node.Line, "%s must be text, not %s; put it in quotes if it starts with a bracket", what, shapeOf(node))
	}
	return node.Value, nil
}

// texts reads a list of strings, or one string in its place.
func texts(node *yaml.Node, what string) ([]string, error) {
	if !isNull(node) && node.Kind == yaml.ScalarNode {
		return []string{node.Value}, nil
	}
	return each(node, what, func(item *yaml.Node) (string, error) { return text(item, "an item of "+what) })
}

func list[S ~string](words []S) string {
	var b strings.Builder
	for i, word := range words {
		if i > 0 && i == len(words)-1 {
			b.WriteString(" and ")
		} else if i > 0 {
			b.WriteString(", ")
		}
		b.WriteString(string(word))
	}
	return b.String()
}
