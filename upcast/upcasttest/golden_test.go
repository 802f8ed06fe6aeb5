package upcasttest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
	"github.com/worldstore/worldstore/upcast/upcasttest"
)

func renaming(to string) *upcast.Schema {
	schema, err := upcast.New(upcast.Definition{Versions: []upcast.Version{
		{Number: 2, Steps: []upcast.Step{upcast.RenameField("Health", "hp", to)}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	return schema
}

func Example() {
	ctx := context.Background()
	fmt.Println(upcasttest.Compare(ctx, renaming("current"), "testdata/saves", upcasttest.Options{}))
	fmt.Println(upcasttest.Compare(ctx, renaming("curent"), "testdata/saves", upcasttest.Options{}))
	// Output:
	// <nil>
	// testdata/saves/release-1.json, in version 2, differs from its golden file, of version 2:
	//   entity "ann", component "Health": got {"curent":80,"regen":0.50}, want {"current":80,"regen":0.50}
}

// spy records the failures of a test.
type spy struct {
	testing.TB
	failures string
}

func (s *spy) Error(args ...any) { s.failures += fmt.Sprint(args...) }

func TestGolden(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	expect := func(opts upcasttest.Options, want ...string) {
		t.Helper()
		s := &spy{TB: t}
		upcasttest.Golden(s, renaming("current"), dir, opts)
		if len(want) == 0 && s.failures != "" {
			t.Errorf("unexpected failure: %s", s.failures)
		}
		for _, part := range want {
			if !strings.Contains(s.failures, part) {
				t.Errorf("the failures %q lack %q", s.failures, part)
			}
		}
	}
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	write("README.md", "One save from each release.")
	write(".DS_Store", "\x00")
	expect(upcasttest.Options{}, "no saves")

	if err := os.CopyFS(filepath.Join(dir, "old"), os.DirFS("testdata/saves")); err != nil {
		t.Fatal(err)
	}
	write("new.jsonl", `{"tick":1,"version":2,"entities":{"1":{"Health":{"hp":1}}}}`)
	expect(upcasttest.Options{}, "new.jsonl has no golden file")
	expect(upcasttest.Options{Update: true})
	expect(upcasttest.Options{})
	written, errWritten := os.ReadFile(filepath.Join(dir, "old/release-1.json.golden"))
	want, errWant := os.ReadFile("testdata/saves/release-1.json.golden")
	if err := errors.Join(errWritten, errWant); err != nil || string(written) != string(want) {
		t.Errorf("Update wrote\n%s\n%v", written, err)
	}
	expect(upcasttest.Options{Check: func(*ecs.State) error { return errors.New("unplayable") }}, "new.jsonl: unplayable")

	write("clash.json", `{"tick":1,"entities":{"1":{"Health":{"hp":1,"current":2}}}}`)
	write("future.json", `{"tick":1,"version":3,"entities":{}}`)
	expect(upcasttest.Options{Update: true}, "clash.json: version 2, step 1", "future.json: the data is in version 3")
}
