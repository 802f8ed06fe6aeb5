package upcast_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

func documentWithStep(step string) string {
	return `{"versions":[{"version":2,"steps":[` + step + `]}],"refs":{}}`
}

func TestANewSchemaIsRefusedWhereAStoredOneWarns(t *testing.T) {
	t.Parallel()
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for document, want := range map[string]string{
		documentWithStep(`{"add_component":{"component":"B","value":"` + strings.Repeat("x", upcast.MaxSchemaBytes) + `"}}`): "1 MiB",
		documentWithStep(`{"add_component":{"component":"B","value":` + nested(ecs.MaxDepth) + `}}`):                         "512 levels",
		documentWithStep(`{"jq":{"component":"B","program":"` + nested(10_000) + `"}}`):                                      "too deep",
		`{"versions":[],"refs":{"A":[".a | length"]}}`:                                                                       "names no place",
	} {
		_, err := upcast.Parse("schema.json", []byte(document))
		wantInvalid(t, err, want)
		stored, err := upcast.FromDocument(ecs.Value(document))
		if err != nil || string(stored.Document()) != document {
			t.Fatalf("stored, with %q: %v", want, err)
		}
		report, err := stored.DryRun(t.Context(), stateOf(`{"1":{"A":{"a":[2]}}}`), stored.Version())
		if err != nil || len(stored.Warnings()) != 1 || !strings.Contains(stored.Warnings()[0], want) || !slices.Contains(report.Warnings, stored.Warnings()[0]) {
			t.Errorf("the warnings are %q and %q, %v; want one with %q", stored.Warnings(), report.Warnings, err, want)
		}
	}
}

func TestAHugeSchemaFileIsRefused(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "schema.yaml")
	if err := os.WriteFile(path, []byte("versions: []\n#"+strings.Repeat(" ", 2*upcast.MaxSchemaBytes)), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := upcast.ReadFile(path)
	wantInvalid(t, err, "schema.yaml", "1 MiB")
}

func TestAStepCannotFillTheMemoryAValueAtATime(t *testing.T) {
	t.Parallel()
	_, err := schemaOf(t, upcast.JQ("H", `"x" * 1e6`)).State(t.Context(), crowd(5000), 2)
	wantInvalid(t, err, "256 MiB")
}
