package tables

import (
	"slices"
	"strings"

	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// maxFields is the most columns a component gets. An object with more keys than this over its
// history is a map, not a record, and its rows could outgrow a PostgreSQL page.
const maxFields = 250

// kinds is the set of JSON types seen in one place. Table comments store it, so the bits never change.
type kinds uint8

const (
	kindNumber    kinds = 1 << iota
	kindNonFinite       // "NaN", "Infinity" or "-Infinity": a number among numbers, text among text
	kindText
	kindBool
	kindNested
)

func kindOf(value string) kinds {
	switch value[0] {
	case 'n':
		return 0
	case 't', 'f':
		return kindBool
	case '{', '[':
		return kindNested
	case '"':
		if value == `"NaN"` || value == `"Infinity"` || value == `"-Infinity"` {
			return kindNonFinite
		}
		return kindText
	default:
		return kindNumber
	}
}

func (k kinds) sqlType() string {
	switch k {
	case kindNumber, kindNumber | kindNonFinite:
		return "numeric"
	case kindText, kindNonFinite, kindText | kindNonFinite:
		return "text"
	case kindBool:
		return "boolean"
	default:
		return "jsonb"
	}
}

// shape is what a component's values have looked like. It only ever widens.
type shape struct {
	// Record is set while every value has been an object. Fields are then its keys, in order of appearance.
	Record bool    `json:"record,omitempty"`
	Fields []field `json:"fields,omitempty"`
	// Value is set otherwise: the component is kept whole, in one column.
	Value kinds `json:"value,omitempty"`
	// WithWorld is set in tables that worlds share, where no field may take the name of the world column.
	WithWorld bool `json:"with_world,omitempty"`
}

type field struct {
	Key   string `json:"key"`
	Kinds kinds  `json:"kinds"`
}

func (s shape) clone() shape {
	s.Fields = slices.Clone(s.Fields)
	return s
}

func (s shape) equal(other shape) bool {
	return s.Record == other.Record && s.Value == other.Value && slices.Equal(s.Fields, other.Fields)
}

// observe widens the shape to hold value, which is compact JSON other than null.
func (s *shape) observe(value string) {
	switch {
	case s.Value == 0 && value[0] == '{':
		s.observeFields(value)
	case s.Record:
		*s = shape{Value: kindNested}
	default:
		s.Value |= kindOf(value)
	}
}

func (s *shape) observeFields(object string) {
	s.Record = true
	next := 0 // keys nearly always come in the order of the last value
	for key, value := range jsontext.Members(object) {
		if next >= len(s.Fields) || s.Fields[next].Key != key {
			next = slices.IndexFunc(s.Fields, func(f field) bool { return f.Key == key })
		}
		if next < 0 {
			if len(s.Fields) == maxFields {
				*s = shape{Value: kindNested}
				return
			}
			next = len(s.Fields)
			s.Fields = append(s.Fields, field{Key: strings.Clone(key)})
		}
		s.Fields[next].Kinds |= kindOf(value)
		next++
	}
}

// column is a column other than entity and the ticks.
type column struct {
	name, sqlType string
	// source is the SQL that takes the column's value out of a jsonb column called data.
	source string
}

func (c column) sameName(other column) bool { return c.name == other.name }

func (s shape) columns() []column {
	if !s.Record {
		return []column{newColumn(valueColumn, s.Value, "data", "data #>> '{}'")}
	}
	used := reservedColumns()
	used["world"] = s.WithWorld
	columns := make([]column, len(s.Fields))
	for i, f := range s.Fields {
		key := literal(f.Key)
		columns[i] = newColumn(used.claim(f.Key, ""), f.Kinds, "NULLIF(data -> "+key+", 'null')", "data ->> "+key)
	}
	return columns
}

func newColumn(name string, k kinds, asJSON, asText string) column {
	c := column{name: name, sqlType: k.sqlType(), source: asJSON}
	if c.sqlType != "jsonb" {
		c.source = "(" + asText + ")::" + c.sqlType
	}
	return c
}
