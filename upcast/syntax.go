package upcast

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/charset"
	"github.com/worldstore/worldstore/internal/jq"
)

// decodeText returns a file as UTF-8 with \n line ends.
func decodeText(data []byte) ([]byte, error) {
	text, err := charset.Decode(data)
	if err != nil {
		return nil, invalidf(0, "%w; save the file as UTF-8", err)
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, invalidf(number, "the text is not UTF-8; save the file as UTF-8")
		}
	}
	return text, nil
}

// indentation matches the blanks and list dashes at the start of a line. Text
// copied from a web page has no-break spaces among them.
var indentation = regexp.MustCompile(`(?m)^(?:-?[ \t\x{A0}])+`)

func expandIndent(text []byte, tabWidth int) []byte {
	return indentation.ReplaceAllFunc(text, func(indent []byte) (spaced []byte) {
		for _, r := range string(indent) {
			switch r {
			case '-':
				spaced = append(spaced, '-')
			case '\t':
				spaced = append(spaced, strings.Repeat(" ", tabWidth-len(spaced)%tabWidth)...)
			default:
				spaced = append(spaced, ' ')
			}
		}
		return spaced
	})
}

// Neither kind of line can be part of a value in the format that it is removed from.
var (
	codeFence    = regexp.MustCompile("(?m)^```[a-z]*[ \t]*$")
	slashComment = regexp.MustCompile(`(?m)^[ \t]*//.*`)
)

// parseTree reads the one document in a file. JSON gets its own reader because
// the YAML parser refuses some of it, such as an escaped surrogate pair.
func parseTree(text []byte) (*yaml.Node, error) {
	text = codeFence.ReplaceAll(text, nil)
	if plain := slashComment.ReplaceAll(text, nil); json.Valid(plain) {
		text = plain
		reader := jsonReader{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
		reader.decoder.UseNumber()
		return reader.node()
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, invalidf(0, `the schema is empty; one with no versions yet is "versions: []"`)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(text, err)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, invalidf(document.Line, "a second document starts here; a schema is one")
		default:
			root = document.Content[0]
		}
	}
}

func syntaxError(text []byte, yamlErr error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(any))); ok && bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return invalidf(1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), "%w", syntax)
	}
	if at := bytes.Index(text, []byte(":\u00a0")); at >= 0 {
		return invalidf(1+bytes.Count(text[:at], []byte("\n")), "a no-break space follows the colon; retype it as a plain space")
	}
	message := strings.TrimPrefix(yamlErr.Error(), "yaml: ")
	if !strings.HasPrefix(message, "line ") && !strings.Contains(message, "anchor") && !strings.Contains(message, "characters are") {
		message = "line 1: " + message // the parser names every line but the first
	}
	if strings.Contains(message, "expected ','") || strings.Contains(message, "mapping values") {
		message += "; a program or path that holds a bracket, a comma or a colon needs quotes"
	}
	return invalidf(0, "%s", message)
}

// checkSize refuses a tree past the limits, as when aliases contain themselves or multiply.
func checkSize(node *yaml.Node, size *int, depth int) error {
	if *size += 1 + len(node.Value); *size > MaxSchemaBytes {
		return errTooLarge
	}
	if depth > ecs.MaxDepth {
		return invalidf(node.Line, "the schema is too large or too deep: it nests more than %d levels, with its aliases expanded", ecs.MaxDepth)
	}
	for _, child := range node.Content {
		if err := checkSize(resolve(child), size, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// jsonReader builds the tree that the YAML parser would, with lines.
type jsonReader struct {
	decoder *json.Decoder
	text    []byte
	offset  int64
	line    int
	parts   int
}

func (r *jsonReader) node() (*yaml.Node, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, invalidf(r.line, "%w", err)
	}
	if r.parts++; r.parts > maxStoredParts {
		return nil, errTooLarge
	}
	r.line += bytes.Count(r.text[r.offset:r.decoder.InputOffset()], []byte("\n"))
	r.offset = r.decoder.InputOffset()
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line, Value: fmt.Sprint(token)}
	switch token {
	case nil:
		node.Tag, node.Value = "!!null", ""
	case json.Delim('{'):
		node.Kind = yaml.MappingNode
	case json.Delim('['):
		node.Kind = yaml.SequenceNode
	}
	if _, ok := token.(string); ok {
		node.Style = yaml.DoubleQuotedStyle
	}
	if node.Kind == yaml.ScalarNode {
		return node, nil
	}
	for r.decoder.More() {
		child, err := r.node()
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = r.decoder.Token()
	return node, err
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node == nil || node.ShortTag() == "!!null" }

func shapeOf(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	}
	return fmt.Sprintf("%q", abridge(node.Value, 40))
}

// toJSON converts a step's value. Keys keep their order and numbers their digits.
func toJSON(node *yaml.Node) (ecs.Value, error) {
	switch node.Kind {
	case yaml.MappingNode:
		entries, err := members(node, "a value")
		if err != nil {
			return "", err
		}
		components := make([]ecs.Component, len(entries))
		for i, entry := range entries {
			components[i].Name = entry.key
			if components[i].Value, err = toJSON(entry.value); err != nil {
				return "", err
			}
		}
		return jq.Object(components), nil
	case yaml.SequenceNode:
		items, err := each(node, "a value", func(item *yaml.Node) (string, error) {
			value, err := toJSON(item)
			return string(value), err
		})
		return ecs.Value("[" + strings.Join(items, ",") + "]"), err
	}
	value, err := scalarJSON(node)
	return ecs.Value(value), err
}

var (
	decimalNumber = regexp.MustCompile(`^(?:\+|(-))?([0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]+)?$`)
	jsonNumber    = regexp.MustCompile(`^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?$`)
)

func scalarJSON(node *yaml.Node) (string, error) {
	if node.Style == 0 && jsonNumber.MatchString(node.Value) {
		return node.Value, nil
	}
	switch node.ShortTag() {
	case "!!null":
		return "null", nil
	case "!!bool":
		if word := strings.ToLower(node.Value); word == "true" || word == "false" {
			return word, nil
		}
	case "!!str", "!!timestamp":
		return quote(node.Value), nil
	case "!!int", "!!float":
		return numberJSON(node)
	}
	return "", invalidf(node.Line, "%s %q has no JSON form", node.ShortTag(), node.Value)
}

// numberJSON converts the spellings that YAML has and JSON lacks.
func numberJSON(node *yaml.Node) (string, error) {
	spelling := strings.ToLower(strings.ReplaceAll(node.Value, "_", ""))
	switch strings.TrimPrefix(spelling, "+") {
	case ".nan":
		return `"NaN"`, nil
	case ".inf":
		return `"Infinity"`, nil
	case "-.inf":
		return `"-Infinity"`, nil
	}
	if parts := decimalNumber.FindStringSubmatch(spelling); parts != nil {
		if parts[2] == "" {
			parts[2] = "0"
		}
		if number := parts[1] + parts[2] + strings.TrimSuffix(parts[3], ".") + parts[4]; jsonNumber.MatchString(number) {
			return number, nil
		}
	} else if number, ok := new(big.Int).SetString(spelling, 0); ok {
		return number.String(), nil
	}
	return "", invalidf(node.Line, "%s could be decimal, octal or text; drop the leading zeros, or put it in quotes", node.Value)
}
