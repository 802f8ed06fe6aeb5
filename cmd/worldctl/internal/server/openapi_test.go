package server

import (
	"bytes"
	"encoding/json"
	"mime"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/go-cmp/cmp"
)

// description is openapi.yaml, with every object closed that does not say
// otherwise. The file leaves them open so that clients survive new keys, but here
// a key that it lacks must fail.
var description = sync.OnceValues(func() (*openapi3.T, error) {
	document, err := openapi3.NewLoader().LoadFromData(openAPI)
	if err != nil {
		return nil, err
	}
	var closeObjects func(*openapi3.SchemaRef)
	closeObjects = func(ref *openapi3.SchemaRef) {
		if ref == nil {
			return
		}
		schema := ref.Value
		if extra := &schema.AdditionalProperties; len(schema.Properties) > 0 && extra.Has == nil && extra.Schema == nil {
			extra.Has = new(false)
		}
		closeObjects(schema.Items)
		for _, property := range schema.Properties {
			closeObjects(property)
		}
	}
	for _, schema := range document.Components.Schemas {
		closeObjects(schema)
	}
	return document, nil
})

var pathVariable = regexp.MustCompile(`\{\w+\}`)

// checkAgainstOpenAPI fails unless openapi.yaml describes an answer's status, type and every line.
func checkAgainstOpenAPI(t *testing.T, r *http.Request, response *http.Response, body []byte) {
	t.Helper()
	document, err := description()
	must(t, err)
	described := document.Components.Responses["Error"]
	if response.StatusCode == http.StatusOK {
		described = nil
		for path, item := range document.Paths.Map() {
			if regexp.MustCompile("^" + pathVariable.ReplaceAllString(path, "[^/]+") + "$").MatchString(r.URL.EscapedPath()) {
				described = item.GetOperation(r.Method).Responses.Status(http.StatusOK)
			}
		}
	}
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	if described == nil || described.Value.Content[mediaType] == nil {
		t.Fatalf("%s %s: openapi.yaml has no answer %d of type %q", r.Method, r.URL.Path, response.StatusCode, mediaType)
	}
	if !strings.HasSuffix(mediaType, "json") {
		return
	}
	for line := range bytes.Lines(body) {
		var value any
		must(t, json.Unmarshal(line, &value))
		if err := described.Value.Content[mediaType].Schema.Value.VisitJSON(value); err != nil {
			t.Errorf("%s %s: %s does not fit openapi.yaml: %v", r.Method, r.URL.Path, line, err)
		}
	}
	if response.StatusCode != http.StatusOK {
		var answer errorBody
		must(t, json.Unmarshal(body, &answer))
		listed := regexp.MustCompile(response.Status[:3] + ` [a-z_, ]*\b` + answer.Error.Code + `\b`)
		if !listed.MatchString(*described.Value.Description) {
			t.Errorf("openapi.yaml does not list the error %d %s", response.StatusCode, answer.Error.Code)
		}
	}
}

func TestOpenAPIDescribesEveryRouteAndParameter(t *testing.T) {
	t.Parallel()
	document, err := description()
	must(t, err)
	must(t, document.Validate(t.Context()))

	type operation struct {
		Parameters   []string
		Body, Public bool
	}
	described, served := map[string]operation{}, map[string]operation{}
	for path, item := range document.Paths.Map() {
		for method, o := range item.Operations() {
			var names []string
			for _, parameter := range o.Parameters {
				if parameter.Value.In == openapi3.ParameterInQuery {
					names = append(names, parameter.Value.Name)
				}
			}
			if o.RequestBody != nil {
				if body := o.RequestBody.Value.Content[typeJSON]; body != nil && body.Schema.Ref == "" {
					for name := range body.Schema.Value.Properties {
						names = append(names, name)
					}
				}
			}
			slices.Sort(names)
			described[method+" "+path] = operation{names, o.RequestBody != nil, o.Security != nil}
		}
	}
	for _, r := range new(Server).routes() {
		served[r.method+" "+r.path] = operation{slices.Sorted(slices.Values(r.parameters)), r.body != noBody, r.right == public}
	}
	if diff := cmp.Diff(described, served); diff != "" {
		t.Errorf("-openapi.yaml +routes:\n%s", diff)
	}
}

// A parameter that is described and accepted, but that no handler reads, would not notice being empty or nonsense.
func TestHandlersReadEveryParameter(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{})
	needs := map[string]struct{ query, body string }{
		"restore": {query: "&to=0"},
		"merge":   {body: `{"tick":0,"entities":{}}`},
		"move":    {query: "&to=arena"},
		"find":    {query: "&when=true"},
		"thin":    {query: "&before=0&every=10"},
		"prune":   {query: "&before=0"},
		"compact": {query: "&before=0"},
		"{world}": {query: "&yes=true"},
		"schema":  {body: goldToPurse},
	}
	for _, r := range new(Server).routes() {
		need := needs[r.path[strings.LastIndex(r.path, "/")+1:]]
		for _, name := range r.parameters {
			line := r.method + " " + pathVariable.ReplaceAllString(r.path, "arena") + "?" + name + "=&" + name + "=" + need.query
			s.refuses(line, need.body, "400 invalid: "+name+" is empty")
		}
	}
}

func TestTheManualListsEveryParameter(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../../docs/http.md")
	must(t, err)
	const selection = "`entity` `prefix` `descendants` `with-refs` `with` `where` `only` `without` `resource`"
	table := strings.ReplaceAll(string(page), "`SEL`", selection)
	for _, r := range new(Server).routes() {
		row := regexp.MustCompile(`(?m)^\| .*` + regexp.QuoteMeta(strings.Replace(r.path, "/v1/worlds/", "/", 1)) + "`.*").FindString(table)
		if !strings.Contains(row, r.method) {
			t.Errorf("docs/http.md lacks %s %s", r.method, r.path)
		}
		for _, name := range r.parameters {
			if !strings.Contains(row, "`"+name+"`") {
				t.Errorf("docs/http.md lacks %s for %s %s", name, r.method, r.path)
			}
		}
	}
}

func TestOpenAPIIsServed(t *testing.T) {
	t.Parallel()
	start(t, Config{}).expect("GET /openapi.yaml", "", strings.TrimSuffix(string(openAPI), "\n"))
}
