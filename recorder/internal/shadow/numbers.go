package shadow

import (
	"cmp"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unsafe"
)

// maxNumbers bounds a template, since a long array gains nothing from one.
const maxNumbers = 64

// template is the JSON of a type that holds only numbers, with a gap for each.
// What a game changes at every tick is mostly such, and filling the gaps is several
// times faster than a general encoder whose output must then be checked.
type template struct {
	gaps []gap
	text string // after the last gap
}

type gap struct {
	before string
	offset uintptr
	kind   reflect.Kind
	size   uintptr
}

var plainName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)

// add appends a value of type t at offset. It reports false for anything that one of JSON's finer rules applies to.
func (p *template) add(t reflect.Type, offset uintptr) bool {
	switch kind := t.Kind(); {
	case marshals(t) || len(p.gaps) == maxNumbers:
		return false
	case isNumeric(kind):
		p.gaps, p.text = append(p.gaps, gap{p.text, offset, kind, t.Size()}), ""
		return true
	case kind == reflect.Array && t.Len() > 0:
		for i, separator := 0, "["; i < t.Len(); i, separator = i+1, "," {
			if p.text += separator; !p.add(t.Elem(), offset+uintptr(i)*t.Elem().Size()) {
				return false
			}
		}
		p.text += "]"
		return true
	case kind == reflect.Struct && t.NumField() > 0:
		separator, seen := "{", map[string]bool{}
		for f := range t.Fields() {
			name := cmp.Or(f.Tag.Get("json"), f.Name)
			if f.Anonymous || !f.IsExported() || !plainName.MatchString(name) || seen[strings.ToLower(name)] {
				return false
			}
			if p.text += separator + `"` + name + `":`; !p.add(f.Type, offset+f.Offset) {
				return false
			}
			separator, seen[strings.ToLower(name)] = ",", true
		}
		p.text += "}"
		return true
	}
	return false
}

// Encode returns what ecs.Encode would, or "" unless v is a few ordinary numbers.
func (p *Plan[T]) Encode(v *T) string {
	if p.numbers == nil {
		return ""
	}
	text := make([]byte, 0, 256)
	for _, g := range p.numbers.gaps {
		text = append(text, g.before...)
		switch at := unsafe.Add(unsafe.Pointer(v), g.offset); {
		case g.kind == reflect.Bool:
			text = strconv.AppendBool(text, *(*bool)(at))
		case g.kind <= reflect.Int64:
			unused := 64 - 8*g.size
			text = strconv.AppendInt(text, int64(BitsAt(at, g.size)<<unused)>>unused, 10)
		case g.kind <= reflect.Uintptr:
			text = strconv.AppendUint(text, BitsAt(at, g.size), 10)
		default:
			var f float64
			if g.kind == reflect.Float32 {
				f = float64(*(*float32)(at))
			} else {
				f = *(*float64)(at)
			}
			if size := math.Abs(f); f != 0 && !(size > 2e-6 && size < 1e20) {
				return "" // it may need an exponent, or is not finite
			}
			text = strconv.AppendFloat(text, f, 'f', -1, 8*int(g.size))
		}
	}
	return string(append(text, p.numbers.text...))
}

// BitsAt reads an unsigned integer of 1, 2, 4 or 8 bytes.
func BitsAt(at unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 1:
		return uint64(*(*uint8)(at))
	case 2:
		return uint64(*(*uint16)(at))
	case 4:
		return uint64(*(*uint32)(at))
	}
	return *(*uint64)(at)
}
