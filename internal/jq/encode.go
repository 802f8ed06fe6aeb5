package jq

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// literals holds the keys of each object that a program spells out, in order.
type literals [][]string

func findLiterals(query *gojq.Query) literals {
	var found literals
	visit(query, func(object *gojq.Object) {
		var keys []string
		for _, member := range object.KeyVals {
			key := strings.TrimPrefix(member.Key, "$")
			if member.KeyString != nil {
				key = member.KeyString.Str
			}
			if key == "" || slices.Contains(keys, key) {
				return
			}
			keys = append(keys, key)
		}
		found = append(found, keys)
	})
	return found
}

// encoder writes results as compact JSON.
type encoder struct {
	source   *source
	literals literals
	maxBytes int64
	buf      []byte
}

func (p *Program) encoder(input *source, limits Limits) *encoder {
	return &encoder{source: input, literals: p.literals, maxBytes: limits.Memory / 2}
}

func (e *encoder) encode(result any) (ecs.Value, error) {
	if result == nil {
		return "", nil
	}
	e.buf = e.buf[:0]
	if err := e.value(result, e.source.root, 0); err != nil {
		return "", err
	}
	return ecs.Value(e.buf), nil
}

// value appends v. The part of the input that stood in the same place is was.
func (e *encoder) value(v, was any, depth int) error {
	if int64(len(e.buf)) > e.maxBytes || depth > 2*ecs.MaxDepth {
		return failf("%w", errTooLarge)
	}
	switch v := v.(type) {
	case json.Number:
		e.buf = append(e.buf, v...)
	case int:
		e.buf = strconv.AppendInt(e.buf, int64(v), 10)
	case string:
		e.buf = jsontext.AppendQuote(e.buf, v)
	case []any:
		return e.array(v, was, depth+1)
	case map[string]any:
		return e.object(v, was, depth+1)
	default:
		return e.scalar(v)
	}
	return nil
}

func (e *encoder) scalar(v any) error {
	switch f, _ := v.(float64); {
	case math.IsNaN(f):
		v = "NaN"
	case math.IsInf(f, 1):
		v = "Infinity"
	case math.IsInf(f, -1):
		v = "-Infinity"
	}
	text, err := gojq.Marshal(v)
	e.buf = append(e.buf, text...)
	return err
}

func (e *encoder) array(array []any, was any, depth int) error {
	old, _ := was.([]any)
	e.buf = append(e.buf, '[')
	for i, element := range array {
		if i > 0 {
			e.buf = append(e.buf, ',')
		}
		was = nil
		if i < len(old) {
			was = old[i]
		}
		if err := e.value(element, was, depth); err != nil {
			return err
		}
	}
	e.buf = append(e.buf, ']')
	return nil
}

func (e *encoder) object(object map[string]any, was any, depth int) error {
	if o := e.source.originOf(object); o != nil {
		e.buf = append(e.buf, o.text...)
		return nil
	}
	old, _ := was.(map[string]any)
	e.buf = append(e.buf, '{')
	for i, key := range e.keyOrder(object, old) {
		if i > 0 {
			e.buf = append(e.buf, ',')
		}
		e.buf = append(jsontext.AppendQuote(e.buf, key), ':')
		if err := e.value(object[key], old[key], depth); err != nil {
			return err
		}
	}
	e.buf = append(e.buf, '}')
	return nil
}

// keyOrder recovers the order that jq would give an object which the program
// built or changed: that of a literal with the same keys, or else the order of
// the object it replaces, followed by the new keys.
func (e *encoder) keyOrder(object, old map[string]any) []string {
	lacks := func(key string) bool {
		_, ok := object[key]
		return !ok
	}
	for _, keys := range e.literals {
		if len(keys) == len(object) && !slices.ContainsFunc(keys, lacks) {
			return keys
		}
	}
	var kept []string
	// Walking a far larger object for each of many small results would be quadratic.
	if o := e.source.originOf(old); o != nil && len(old) <= 4*len(object)+64 {
		kept = slices.DeleteFunc(slices.Clone(o.keys), lacks)
	} else {
		old = nil
	}
	added := slices.DeleteFunc(slices.Collect(maps.Keys(object)), func(key string) bool {
		_, ok := old[key]
		return ok
	})
	slices.SortFunc(added, func(a, b string) int {
		return cmp.Or(cmp.Compare(e.source.rankOf(a), e.source.rankOf(b)), strings.Compare(a, b))
	})
	return append(kept, added...)
}
