package upcast

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/jq"
)

// Document returns the form in which a schema is stored with a world: a schema
// file in JSON, with Go steps by name. It is empty for a nil schema.
func (s *Schema) Document() ecs.Value {
	if s == nil {
		return ""
	}
	var versions []string
	for version := 2; version <= s.version; version++ {
		var steps []string
		for _, step := range s.between(version-1, version) {
			steps = append(steps, step.document(false))
		}
		own := ""
		if refs, ok := s.versionRefs[version]; ok {
			own = `,"refs":` + refs.document(false)
		}
		versions = append(versions, fmt.Sprintf(`{"version":%d,"steps":[%s]%s}`, version, strings.Join(steps, ","), own))
	}
	return ecs.Value(fmt.Sprintf(`{"versions":[%s],"refs":%s}`, strings.Join(versions, ","), s.refs.document(false)))
}

// document returns the refs as JSON. The canonical form hides the order and spelling of paths.
func (refs refPaths) document(canonical bool) string {
	var members []string
	for _, component := range slices.Sorted(maps.Keys(refs)) {
		var paths []string
		for _, path := range refs[component] {
			switch {
			case !canonical:
				paths = append(paths, path.text)
			case path.finder == nil:
				paths = append(paths, fmt.Sprint(path.segments))
			default:
				paths = append(paths, jq.Canonical(path.text))
			}
		}
		if canonical {
			slices.Sort(paths)
		}
		members = append(members, quote(component)+":"+quoteList(paths))
	}
	return "{" + strings.Join(members, ",") + "}"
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
// the layout and comments of a program, and the order of lists.
func (s Step) document(canonical bool) string {
	if canonical {
		s.with, s.reads, s.program = slices.Sorted(slices.Values(s.with)), slices.Sorted(slices.Values(s.reads)), jq.Canonical(s.program)
	}
	var members []string
	for _, key := range stepKeys[s.kind] {
		switch name := quote(key) + ":"; {
		case key == "value":
			members = append(members, name+string(s.value))
		case s.list(key) == nil:
			members = append(members, name+quote(*s.text(key)))
		case len(*s.list(key)) > 0:
			members = append(members, name+quoteList(*s.list(key)))
		}
	}
	return fmt.Sprintf(`{"%s":{%s}}`, s.kind, strings.Join(members, ","))
}

func quoteList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return "[" + strings.Join(quoted, ",") + "]"
}
