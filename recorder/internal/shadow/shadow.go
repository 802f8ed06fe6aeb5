// Package shadow compares and copies a game's values without encoding them, so
// that the game thread can find what changed and leave JSON to another goroutine.
//
// A [Plan] looks only at what JSON would show: padding, unexported fields and
// fields tagged "-" never count as a change. Floats compare by their bits, so a
// constant NaN is unchanged and -0 differs from 0.
package shadow

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
	"unsafe"
)

// Class says how much of the work on a type can be done without encoding it.
type Class int

const (
	// Plain values can be compared, copied, and encoded later on any goroutine.
	Plain Class = iota
	// Custom values can be compared and copied, but encoding them runs the
	// game's own code or may fail, so it has to be done at once.
	Custom
	// Opaque values can only be compared by encoding them: they hold an
	// interface, refer to their own type, or hide memory behind a marshaler.
	Opaque
)

// maxWordsBytes is the size past which the runtime compares memory faster than [SameWords].
const maxWordsBytes = 64

// Plan compares and copies values of type T. It is safe for concurrent use.
type Plan[T any] struct {
	// Class says whether Equal and Detach may be used: not when it is Opaque.
	Class Class
	// Words says that a T is a few 32-bit words of numbers, so that [SameWords] may stand in for Equal.
	Words   bool
	root    layout
	numbers *template // nil unless a T is nothing but numbers
}

// For returns the plan for T, or an error if JSON cannot hold a T.
func For[T any]() (*Plan[T], error) {
	c := compiler{open: map[reflect.Type]bool{}}
	p := &Plan[T]{}
	t := reflect.TypeFor[T]()
	if err := c.add(&p.root, t, 0, t.String()); err != nil {
		return nil, err
	}
	if t.Kind() == reflect.Pointer {
		c.raise(Custom) // it may encode to null
	}
	p.Class = c.class
	p.Words = p.Class == Plain && p.root.solid(t.Size()) && t.Align() >= 4 && t.Size() <= maxWordsBytes
	if numbers := new(template); numbers.add(t, 0) {
		p.numbers = numbers
	}
	return p, nil
}

// Equal reports whether a and b are sure to encode alike.
func (p *Plan[T]) Equal(a, b *T) bool {
	if p.Words {
		return SameWords(a, b)
	}
	return p.root.equal(unsafe.Pointer(a), unsafe.Pointer(b))
}

// SameWords is [Plan.Equal] for a type with [Plan.Words]. It is small enough to be inlined.
func SameWords[T any](a, b *T) bool {
	var differ uint32
	for at := uintptr(0); at < unsafe.Sizeof(*a); at += 4 {
		differ |= *(*uint32)(unsafe.Add(unsafe.Pointer(a), at)) ^ *(*uint32)(unsafe.Add(unsafe.Pointer(b), at))
	}
	return differ == 0
}

// Detach replaces the slices, maps and pointers in v by copies that nothing
// else refers to.
func (p *Plan[T]) Detach(v *T) Contents {
	c := Contents{Bytes: int(unsafe.Sizeof(*v))}
	p.root.detach(unsafe.Pointer(v), &c)
	return c
}

// Contents is what [Plan.Detach] learns of a value.
type Contents struct {
	// Bytes is roughly the memory that the value refers to.
	Bytes int
	// BadKey is set by a map key that is not UTF-8. Two such keys can encode alike.
	BadKey bool
}

// Specimen returns a value with one element in each slice, map and pointer.
// If that of a [Plain] type encodes, so does any other of a sane size.
func (p *Plan[T]) Specimen() *T {
	v := new(T)
	p.root.fill(unsafe.Pointer(v))
	return v
}

// compiler flattens a type into a layout.
type compiler struct {
	class Class
	open  map[reflect.Type]bool // the types being compiled, to notice recursion
}

var (
	jsonMarshaler = reflect.TypeFor[json.Marshaler]()
	textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()
	textAppender  = reflect.TypeFor[encoding.TextAppender]()
	zeroer        = reflect.TypeFor[interface{ IsZero() bool }]()
)

func marshals(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	_, streams := p.MethodByName("MarshalJSONTo")
	return streams || p.Implements(jsonMarshaler) || p.Implements(textMarshaler) || p.Implements(textAppender)
}

func (c *compiler) raise(class Class) { c.class = max(c.class, class) }

// add describes, in l, a value of type t that starts at offset.
func (c *compiler) add(l *layout, t reflect.Type, offset uintptr, path string) error {
	if marshals(t) || t == reflect.TypeFor[json.Number]() {
		c.addWhole(l, t, offset)
		return nil
	}
	if c.open[t] {
		c.raise(Opaque)
		return nil
	}
	c.open[t] = true
	defer delete(c.open, t)

	switch t.Kind() {
	case reflect.String:
		l.texts = append(l.texts, offset)
	case reflect.Struct:
		if shown, err := c.addFields(l, t, offset, path); err != nil {
			return err
		} else if shown == 0 && hidesData(t) {
			return fmt.Errorf("%s has no exported fields, so nothing of it would be saved: export them or implement json.Marshaler", path)
		}
	case reflect.Array, reflect.Slice, reflect.Pointer, reflect.Map:
		return c.addContainer(l, t, offset, path)
	case reflect.Interface:
		c.raise(Opaque)
	default:
		if !isNumeric(t.Kind()) {
			return fmt.Errorf("%s is a %s, which JSON cannot hold: tag the field `json:\"-\"`", path, t.Kind())
		}
		l.addSpan(offset, t.Size())
	}
	return nil
}

// addFields adds the fields that JSON shows, and returns how many there are.
func (c *compiler) addFields(l *layout, t reflect.Type, offset uintptr, path string) (shown int, err error) {
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		if tag == "-" || !f.IsExported() && !embedsStruct(f) {
			continue
		}
		at, name := offset+f.Offset, path+"."+f.Name
		switch {
		case strings.Contains(tag, ",omitzero") && (f.Type.Implements(zeroer) || reflect.PointerTo(f.Type).Implements(zeroer)):
			c.addWhole(l, f.Type, at)
		case f.Anonymous && f.Type.Kind() == reflect.Struct && tag == "" && !marshals(f.Type):
			// Embedding something like a mutex is fine beside other fields.
			n, err := c.addFields(l, f.Type, at, name)
			if err != nil {
				return 0, err
			}
			shown += n - 1
		default:
			if err := c.add(l, f.Type, at, name); err != nil {
				return 0, err
			}
		}
		shown++
	}
	return shown, nil
}

func (c *compiler) addContainer(l *layout, t reflect.Type, offset uintptr, path string) error {
	if t.Kind() == reflect.Map {
		if err := c.checkKey(t.Key()); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	elem := &layout{}
	if err := c.add(elem, t.Elem(), 0, path); err != nil {
		return err
	}
	if t.Kind() == reflect.Array && elem.solid(t.Elem().Size()) {
		l.addSpan(offset, t.Size())
		return nil
	}
	l.parts = append(l.parts, part{offset: offset, typ: t, elem: elem})
	return nil
}

func (c *compiler) checkKey(key reflect.Type) error {
	switch kind := key.Kind(); {
	case marshals(key):
		c.addWhole(&layout{}, key, 0)
	case kind != reflect.String && (kind < reflect.Int || kind > reflect.Uintptr):
		return errors.New("JSON cannot hold a map with keys of type " + key.String())
	}
	return nil
}

// addWhole adds a value that the game's own code looks at. That code may read
// any field, exported or not.
func (c *compiler) addWhole(l *layout, t reflect.Type, offset uintptr) {
	c.raise(Custom)
	switch {
	case isNumeric(t.Kind()), t == reflect.TypeFor[time.Time](): // a time's pointer is to an immutable zone
		l.addSpan(offset, t.Size())
	case t.Kind() == reflect.String:
		l.texts = append(l.texts, offset)
	case t.Kind() == reflect.Struct:
		for f := range t.Fields() {
			c.addWhole(l, f.Type, offset+f.Offset)
		}
	case t.Kind() == reflect.Array:
		for i := range uintptr(t.Len()) {
			c.addWhole(l, t.Elem(), offset+i*t.Elem().Size())
		}
	default:
		c.raise(Opaque)
	}
}

func isNumeric(k reflect.Kind) bool { return k >= reflect.Bool && k <= reflect.Float64 }

func embedsStruct(f reflect.StructField) bool {
	t := f.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return f.Anonymous && t.Kind() == reflect.Struct
}

// hidesData reports whether t has a field that takes space and was not left out on purpose.
func hidesData(t reflect.Type) bool {
	for f := range t.Fields() {
		if f.Type.Size() > 0 && f.Name != "_" && f.Tag.Get("json") != "-" {
			return true
		}
	}
	return false
}
