// Package shape describes the JSON that a Go type is saved as, and words the
// steps that lead from one such description to another.
package shape

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// Shape has the kind of value at each jq path, such as "list" at .items and "string" at .items[].
// It leaves out what does not show in JSON: Go's names, pointers, order and the widths of numbers.
type Shape map[string]string

const (
	root     = "."
	maxPaths = 5000 // types that refer to each other can have very many
)

// Of returns a type's shape, and the unexported fields that are left out of it without a `json:"-"` to say so.
func Of(t reflect.Type) (shape Shape, unsaved []string) {
	w := walker{shape: Shape{}}
	w.walk(root, t, false)
	slices.Sort(w.unsaved)
	return w.shape, slices.Compact(w.unsaved)
}

type walker struct {
	shape   Shape
	unsaved []string
	inside  []reflect.Type
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func (w *walker) walk(path string, t reflect.Type, quoted bool) {
	if slices.Contains(w.inside, t) || len(w.shape) > maxPaths {
		w.shape[path] = "recursive"
		return
	}
	w.inside = append(w.inside, t)
	defer func() { w.inside = w.inside[:len(w.inside)-1] }()
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		w.walk(path, t.Elem(), quoted)
	case kind == reflect.Interface || implements[json.Marshaler](t) || implements[json.MarshalerTo](t):
		w.shape[path] = "any"
	case kind == reflect.String || implements[encoding.TextMarshaler](t) || quoted && kind <= reflect.Float64:
		w.shape[path] = "string"
	case kind == reflect.Bool:
		w.shape[path] = "boolean"
	case kind <= reflect.Uintptr:
		w.shape[path] = "integer"
	case kind <= reflect.Float64:
		w.shape[path] = "number"
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		w.shape[path] = "bytes"
	case kind == reflect.Slice || kind == reflect.Map || kind == reflect.Array:
		if w.shape[path] = "list"; kind == reflect.Map {
			w.shape[path] = "map"
		} else if kind == reflect.Array {
			w.shape[path] = fmt.Sprint("list of ", t.Len())
		}
		w.walk(path+"[]", t.Elem(), false)
	case kind == reflect.Struct:
		w.shape[path] = "object"
		for _, f := range w.fields(t) {
			w.walk(member(path, f.name), f.typ, f.quoted)
		}
	}
}

type field struct {
	name   string
	typ    reflect.Type
	quoted bool
	rank   int // of two fields with one name the lower is saved: the shallower, or else the one with a tag
}

// fields lists what encoding/json saves of a struct, embedded ones included.
func (w *walker) fields(t reflect.Type) []field {
	var all []field
	var collect func(within []reflect.Type)
	collect = func(within []reflect.Type) {
		for f := range within[len(within)-1].Fields() {
			name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
			target := f.Type
			if target.Kind() == reflect.Pointer {
				target = target.Elem()
			}
			switch embedded := f.Anonymous && target.Kind() == reflect.Struct; {
			case f.Tag.Get("json") == "-" || f.Name == "_" || target.PkgPath() == "sync" || target.Kind() == reflect.Struct && target.Size() == 0 && !f.IsExported():
			case embedded && name == "":
				if !slices.Contains(within, target) {
					collect(append(within, target))
				}
			case !f.IsExported() && !embedded:
				w.unsaved = append(w.unsaved, cmp.Or(within[len(within)-1].Name(), "struct")+"."+f.Name)
			default:
				rank := 2*len(within) - min(len(name), 1)
				all = append(all, field{cmp.Or(name, f.Name), f.Type, slices.Contains(strings.Split(options, ","), "string"), rank})
			}
		}
	}
	collect([]reflect.Type{t})
	var saved []field
	for i, f := range all {
		if !slices.ContainsFunc(slices.Concat(all[:i], all[i+1:]), func(other field) bool { return other.name == f.name && other.rank <= f.rank }) {
			saved = append(saved, f)
		}
	}
	return saved
}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// spell quotes a name unless jq and YAML both take it bare.
func spell(name string) string {
	if identifier.MatchString(name) && !strings.EqualFold(name, "null") {
		return name
	}
	return jsontext.Quote(name)
}

func member(path, name string) string { return strings.TrimSuffix(path, root) + "." + spell(name) }
