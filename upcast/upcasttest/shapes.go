package upcasttest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/worldstore/worldstore/internal/base/shape"
	"github.com/worldstore/worldstore/upcast"
)

// Types has a value of each type that a game saves, by the name of its component or resource.
type Types map[string]any

// shapeFile is what [Shapes] keeps.
type shapeFile struct {
	Version int                    `json:"version"`
	Shapes  map[string]shape.Shape `json:"shapes"`
}

// Shapes fails the test if [CompareShapes] returns an error.
func Shapes(t testing.TB, schema *upcast.Schema, path string, types Types, opts Options) {
	t.Helper()
	if err := CompareShapes(schema, path, types, opts); err != nil {
		t.Error(err)
	}
}

// CompareShapes catches a forgotten migration. It compares the types with a file that has
// their shapes and the schema's version. If a type has changed, or a name has been replaced,
// in the same version, the error gives the steps that would mend it, and Options.Update does
// not silence that: raise the version or, if it was never released, delete the file.
func CompareShapes(schema *upcast.Schema, path string, types Types, opts Options) error {
	now := shapeFile{schema.Version(), map[string]shape.Shape{}}
	for name, value := range types {
		if value == nil {
			return fmt.Errorf("the type of %q is nil; give a value of it", name)
		}
		now.Shapes[name], _ = shape.Of(reflect.TypeOf(value))
	}
	var was shapeFile
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &was)
	}
	switch {
	case len(types) == 0:
		return errors.New("there are no types to check")
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("read the shapes in %s: %w", path, err)
	case was.Version > now.Version:
		return fmt.Errorf("%s is of version %d, but the schema only goes up to version %d", path, was.Version, now.Version)
	case was.Version == now.Version:
		if err := unversionedChanges(was, now); err != nil || maps.EqualFunc(was.Shapes, now.Shapes, maps.Equal) {
			return err
		}
	}
	if !opts.Update {
		return fmt.Errorf("%s does not list the types of version %d; run once with Options.Update to write it", path, now.Version)
	}
	text, err = json.MarshalIndent(now, "", "  ")
	return errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, append(text, '\n'), 0o644))
}

func unversionedChanges(was, now shapeFile) (err error) {
	var changes []shape.Change
	lost, appeared := maps.Clone(was.Shapes), maps.Clone(now.Shapes)
	for _, name := range slices.Sorted(maps.Keys(was.Shapes)) {
		if now.Shapes[name] == nil {
			continue
		}
		delete(lost, name)
		delete(appeared, name)
		if change, changed := shape.Compare("component", name, was.Shapes[name], now.Shapes[name]); changed {
			changes = append(changes, change)
		}
	}
	for _, change := range append(changes, shape.Renamed("component", lost, appeared)...) {
		err = errors.Join(err, errors.New(change.Advice(now.Version)))
	}
	return err
}
