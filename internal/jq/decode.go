package jq

import (
	"encoding/json"
	"reflect"
	"unsafe"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// source is a program's input as gojq wants it, with what Go's maps forget.
// gojq never modifies its input, so a map that turns up in a result is unchanged.
type source struct {
	root    any
	objects []origin
	byMap   map[unsafe.Pointer]*origin // built on first use
	rank    map[string]int             // each key's place by first appearance; built on first use
}

// origin is how one object was written.
type origin struct {
	object map[string]any
	text   string
	keys   []string
}

func (s *source) originOf(object map[string]any) *origin {
	if s.byMap == nil {
		s.byMap = make(map[unsafe.Pointer]*origin, len(s.objects))
		for i := range s.objects {
			s.byMap[reflect.ValueOf(s.objects[i].object).UnsafePointer()] = &s.objects[i]
		}
	}
	return s.byMap[reflect.ValueOf(object).UnsafePointer()]
}

// rankOf orders keys as the input first mentions them, and unknown ones last.
func (s *source) rankOf(key string) int {
	if s.rank == nil {
		s.rank = map[string]int{}
		for _, o := range s.objects {
			for _, k := range o.keys {
				if _, seen := s.rank[k]; !seen {
					s.rank[k] = len(s.rank)
				}
			}
		}
	}
	if rank, ok := s.rank[key]; ok {
		return rank
	}
	return len(s.rank)
}

// decode reads valid compact JSON. Numbers stay text, so they keep their digits.
func decode(text ecs.Value) *source {
	s := &source{}
	s.root = s.value(string(text))
	return s
}

func (s *source) value(text string) any {
	switch {
	case text == "" || text == "null":
		return nil
	case text == "true" || text == "false":
		return text == "true"
	case text[0] == '"':
		return jsontext.Unquote(text)
	case text[0] == '[':
		array := []any{}
		for element := range jsontext.Elements(text) {
			array = append(array, s.value(element))
		}
		return array
	case text[0] == '{':
		o, slot := origin{object: map[string]any{}, text: text}, len(s.objects)
		s.objects = append(s.objects, o) // before those inside it, for rankOf
		for key, member := range jsontext.Members(text) {
			o.object[key], o.keys = s.value(member), append(o.keys, key)
		}
		s.objects[slot] = o
		return o.object
	}
	return json.Number(text)
}
