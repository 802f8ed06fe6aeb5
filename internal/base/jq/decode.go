package jq

import (
	"encoding/json"
	"reflect"
	"strings"
	"unsafe"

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
func decode(text string) *source {
	d := decoder{text: text, source: &source{}}
	d.source.root = d.value()
	return d.source
}

type decoder struct {
	text   string
	at     int
	source *source
}

// peek returns 0 at the end, so that no text, however malformed, is read past it.
func (d *decoder) peek() byte {
	if d.at >= len(d.text) {
		return 0
	}
	return d.text[d.at]
}

// more steps over a bracket or a comma, and reports whether an item follows.
func (d *decoder) more(closer byte) bool {
	if d.peek() != closer {
		d.at++
	}
	if c := d.peek(); c != closer && c != 0 {
		return true
	}
	d.at = min(d.at+1, len(d.text))
	return false
}

func (d *decoder) value() any {
	switch d.peek() {
	case 0:
		return nil
	case '"':
		return d.string()
	case '{':
		return d.object()
	case '[':
		array := []any{}
		for d.more(']') {
			array = append(array, d.value())
		}
		return array
	}
	word := d.text[d.at:]
	if end := strings.IndexAny(word, ",]}"); end >= 0 {
		word = word[:end]
	}
	d.at += len(word)
	switch word {
	case "null":
		return nil
	case "true", "false":
		return word == "true"
	}
	return json.Number(word)
}

func (d *decoder) object() map[string]any {
	start, slot := d.at, len(d.source.objects)
	d.source.objects = append(d.source.objects, origin{})
	object := map[string]any{}
	var keys []string
	for d.more('}') {
		key := d.string()
		d.at++
		object[key] = d.value()
		keys = append(keys, key)
	}
	d.source.objects[slot] = origin{object: object, text: d.text[start:d.at], keys: keys}
	return object
}

func (d *decoder) string() string {
	start := d.at
	for d.at++; d.at < len(d.text) && d.text[d.at] != '"'; d.at++ {
		if d.text[d.at] == '\\' {
			d.at++
		}
	}
	if d.at >= len(d.text) {
		return ""
	}
	d.at++
	return jsontext.Unquote(d.text[start:d.at])
}
