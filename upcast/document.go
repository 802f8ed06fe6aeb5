package upcast

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jq"
)

// Document returns the form in which a schema is stored with a world: a schema
// file in JSON, with Go steps by name. It is empty for a nil schema.
func (s *Schema) Document() ecs.Value {
	if s == nil {
		return ""
	}
	var versions, refs []string
	for version := 2; version <= s.version; version++ {
		var steps []string
		for _, step := range s.between(version-1, version) {
			steps = append(steps, step.document(false))
		}
		versions = append(versions, fmt.Sprintf(`{"version":%d,"steps":[%s]}`, version, strings.Join(steps, ",")))
	}
	for _, component := range slices.Sorted(maps.Keys(s.refs)) {
		var paths []string
		for _, path := range s.refs[component] {
			paths = append(paths, path.text)
		}
		refs = append(refs, quote(component)+":"+quoteList(paths))
	}
	return ecs.Value(fmt.Sprintf(`{"versions":[%s],"refs":{%s}}`, strings.Join(versions, ","), strings.Join(refs, ",")))
}

// FromDocument reads what [Schema.Document] returned; an empty value gives nil.
// Go steps are looked up among those given to [Register] when a value needs one.
// See [Schema.Warnings] for what it takes that [Parse] refuses.
func FromDocument(document ecs.Value) (*Schema, error) {
	if document == "" {
		return nil, nil
	}
	return parse("the stored schema", []byte(document), json.Valid([]byte(document)))
}

// document returns the step as JSON. The canonical form is for comparing: it hides
// the layout and comments of a program, and the order of with.
func (s Step) document(canonical bool) string {
	if canonical {
		s.with, s.program = slices.Sorted(slices.Values(s.with)), jq.Canonical(s.program)
	}
	var fields []field
	for _, key := range stepKeys[s.kind] {
		f := field{quotedKey: quote(key)}
		switch {
		case key == "value":
			f.value = string(s.value)
		case key != "with":
			f.value = quote(*s.text(key))
		case len(s.with) > 0:
			f.value = quoteList(s.with)
		default:
			continue
		}
		fields = append(fields, f)
	}
	return fmt.Sprintf(`{"%s":%s}`, s.kind, appendFields(nil, fields))
}

func quoteList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return "[" + strings.Join(quoted, ",") + "]"
}
