package upcasttest_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/upcast"
	"github.com/worldstore/worldstore/upcast/upcasttest"
)

func TestATypeCannotChangeWithoutAVersion(t *testing.T) {
	path := filepath.Join(t.TempDir(), "testdata", "shapes.json")
	second, err := upcast.New(upcast.Definition{Versions: []upcast.Version{{Number: 2}}})
	if err != nil {
		t.Fatal(err)
	}
	old, grown := upcasttest.Types{"Health": struct{ HP int }{}}, upcasttest.Types{"Health": struct{ HP, Max int }{}}
	for i, c := range []struct {
		schema *upcast.Schema
		types  upcasttest.Types
		update bool
		want   string
	}{
		{nil, old, false, "Options.Update"},
		{nil, old, true, "<nil>"},
		{nil, upcasttest.Types{"Health": &struct{ HP int64 }{}}, false, "<nil>"},
		{nil, grown, true, "default_field: {component: Health, field: Max, value: 0}"},
		{nil, upcasttest.Types{"Life": old["Health"]}, true, "rename_component: {from: Health, to: Life}"},
		{nil, upcasttest.Types{"Health": old["Health"], "Mana": 0}, false, "Options.Update"},
		{second, grown, false, "Options.Update"},
		{second, grown, true, "<nil>"},
		{nil, old, true, "only goes up to version 1"},
	} {
		if err := upcasttest.CompareShapes(c.schema, path, c.types, upcasttest.Options{Update: c.update}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("check %d gave %v, want %q", i, err, c.want)
		}
	}
}
