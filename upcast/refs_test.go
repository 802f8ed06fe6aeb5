package upcast_test

import (
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

func withRefs(paths ...string) (*upcast.Schema, error) {
	return upcast.New(upcast.Definition{Refs: map[string][]string{"C": paths}})
}

func TestRefsNameKeysAndPlacesFromTheEnd(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		path        string
		value, want ecs.Value
	}{
		{`keys[]`, `{"2":10,"1":5}`, `{"n2":10,"n1":5}`},
		{`. | keys[]`, `{"2":{"3":1.0}}`, `{"n2":{"3":1.0}}`},
		{`keys[]`, `["1"]`, `["1"]`},
		{`.threat | keys[]`, `{"threat":{"\u0031":1},"a":{"1":1}}`, `{"threat":{"n1":1},"a":{"1":1}}`},
		{`.[] | keys[]?`, `[{"1":1},7,{"2":1}]`, `[{"n1":1},7,{"n2":1}]`},
		{`.t | keys | .[]`, `{"t":{"1":1}}`, `{"t":{"n1":1}}`},
		{`.t | to_entries[] | .key`, `{"t":{"1":1}}`, `{"t":{"n1":1}}`},
		{`.t | (keys[], .[])`, `{"t":{"1":2}}`, `{"t":{"n1":"n2"}}`},
		{`.[] | select(keys | length > 1) | keys[]`, `[{"1":0},{"2":0,"3":0}]`, `[{"1":0},{"n2":0,"n3":0}]`},
		{`.keys[]`, `{"keys":["1"]}`, `{"keys":["n1"]}`},
		{`.[-1]`, `["1","2"]`, `["1","n2"]`},
		{`.kind as $k | if $k == "a" then .a else first(.b[]) end`, `{"kind":"b","a":"1","b":["2","3"]}`, `{"kind":"b","a":"1","b":["n2","3"]}`},
	} {
		schema, err := withRefs(c.path)
		if err != nil {
			t.Errorf("%s: %v", c.path, err)
		} else if got := schema.RewriteRefs("C", c.value, func(id string) string { return "n" + id }); got != c.want {
			t.Errorf("%s on %s gives %s, want %s", c.path, c.value, got, c.want)
		}
	}
}

func TestAPathThatNamesNoPlaceIsRefused(t *testing.T) {
	t.Parallel()
	for _, path := range []string{
		`.a | tostring`, `.a + 1`, `.a | map(.id)`, `.a | map(.id)[]`, `. | to_entries[].value`, `.a, "b"`, `.a | [.b]`, `.a | {b}`,
		`. | keys[] | select(. != "x")`, `.a | keys[0]`, `.[1:][]`, `.a | first(keys[])`, `.a | if . then 1 else .b end`, `.a = 1`,
	} {
		_, err := withRefs(path)
		wantInvalid(t, err, `refs of "C"`, "names no place")
	}
}

func TestKeysAreTracedBackThroughARename(t *testing.T) {
	t.Parallel()
	schema := parse(t, "versions: [{version: 2, steps: [rename_field: {component: C, from: hate, to: threat}]}]\nrefs: {C: '.threat | keys[]'}")
	if got := schema.Until(1).Refs("C", `{"hate":{"7":1}}`); len(got) != 1 || got[0] != "7" {
		t.Errorf("got %q", got)
	}
}
