package shadow

import (
	"reflect"
	"unicode/utf8"
	"unsafe"
)

// layout lists where the data of a type lies. Nested structs are flattened into
// it, so most components come down to one comparison of memory.
type layout struct {
	spans []span    // numbers and booleans
	texts []uintptr // offsets of strings
	parts []part    // arrays, slices, maps and pointers
}

type span struct{ offset, size uintptr }

type part struct {
	offset uintptr
	typ    reflect.Type
	elem   *layout
}

func (l *layout) addSpan(offset, size uintptr) {
	if n := len(l.spans); n > 0 && l.spans[n-1].offset+l.spans[n-1].size == offset {
		l.spans[n-1].size += size
	} else if size > 0 {
		l.spans = append(l.spans, span{offset, size})
	}
}

// solid reports whether a value of the given size is nothing but numbers, without padding.
func (l *layout) solid(size uintptr) bool {
	return len(l.spans) == 1 && l.spans[0].size == size
}

func sameBytes(a, b unsafe.Pointer, size uintptr) bool {
	return unsafe.String((*byte)(a), size) == unsafe.String((*byte)(b), size)
}

func (l *layout) equal(a, b unsafe.Pointer) bool {
	for _, s := range l.spans {
		if !sameBytes(unsafe.Add(a, s.offset), unsafe.Add(b, s.offset), s.size) {
			return false
		}
	}
	for _, offset := range l.texts {
		if *(*string)(unsafe.Add(a, offset)) != *(*string)(unsafe.Add(b, offset)) {
			return false
		}
	}
	for i := range l.parts {
		p := &l.parts[i]
		if !p.equal(unsafe.Add(a, p.offset), unsafe.Add(b, p.offset)) {
			return false
		}
	}
	return true
}

func (l *layout) detach(v unsafe.Pointer, c *Contents) {
	for _, offset := range l.texts {
		c.Bytes += len(*(*string)(unsafe.Add(v, offset)))
	}
	for i := range l.parts {
		p := &l.parts[i]
		p.detach(unsafe.Add(v, p.offset), c)
	}
}

func (l *layout) fill(at unsafe.Pointer) {
	for _, p := range l.parts {
		v, elem := reflect.NewAt(p.typ, unsafe.Add(at, p.offset)).Elem(), reflect.New(p.typ.Elem())
		p.elem.fill(elem.UnsafePointer())
		switch p.typ.Kind() {
		case reflect.Array:
			if v.Len() > 0 {
				v.Index(0).Set(elem.Elem())
			}
		case reflect.Slice:
			v.Set(reflect.Append(v, elem.Elem()))
		case reflect.Pointer:
			v.Set(elem)
		default:
			v.Set(reflect.MakeMap(p.typ))
			v.SetMapIndex(reflect.Zero(p.typ.Key()), elem.Elem())
		}
	}
}

// sliceHeader is the layout of any slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func (p *part) equal(a, b unsafe.Pointer) bool {
	switch p.typ.Kind() {
	case reflect.Array:
		return p.equalRun(a, b, p.typ.Len())
	case reflect.Slice:
		x, y := (*sliceHeader)(a), (*sliceHeader)(b)
		// "omitzero" tells nil from empty.
		return x.len == y.len && (x.data == nil) == (y.data == nil) && p.equalRun(x.data, y.data, x.len)
	case reflect.Pointer:
		x, y := *(*unsafe.Pointer)(a), *(*unsafe.Pointer)(b)
		return x == y || x != nil && y != nil && p.elem.equal(x, y)
	default:
		return p.equalMaps(reflect.NewAt(p.typ, a).Elem(), reflect.NewAt(p.typ, b).Elem())
	}
}

func (p *part) equalRun(a, b unsafe.Pointer, n int) bool {
	size := p.typ.Elem().Size()
	if p.elem.solid(size) {
		return sameBytes(a, b, size*uintptr(n))
	}
	for i := range uintptr(n) {
		if !p.elem.equal(unsafe.Add(a, i*size), unsafe.Add(b, i*size)) {
			return false
		}
	}
	return true
}

func (p *part) equalMaps(a, b reflect.Value) bool {
	if a.Len() != b.Len() || a.IsNil() != b.IsNil() {
		return false
	}
	if a.Len() == 0 {
		return true
	}
	key := reflect.New(p.typ.Key()).Elem()
	x, y := reflect.New(p.typ.Elem()), reflect.New(p.typ.Elem())
	for entry := a.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		other := b.MapIndex(key)
		if !other.IsValid() {
			return false
		}
		x.Elem().SetIterValue(entry)
		y.Elem().Set(other)
		if !p.elem.equal(x.UnsafePointer(), y.UnsafePointer()) {
			return false
		}
	}
	return true
}

func (p *part) detach(at unsafe.Pointer, c *Contents) {
	if p.typ.Kind() == reflect.Array {
		p.detachRun(at, p.typ.Len(), c)
		return
	}
	v := reflect.NewAt(p.typ, at).Elem()
	if v.IsNil() {
		return
	}
	var fresh reflect.Value
	count := 1
	switch p.typ.Kind() {
	case reflect.Slice:
		count = v.Len()
		fresh = reflect.MakeSlice(p.typ, count, count)
		reflect.Copy(fresh, v)
		p.detachRun(fresh.UnsafePointer(), count, c)
	case reflect.Pointer:
		fresh = reflect.New(p.typ.Elem())
		fresh.Elem().Set(v.Elem())
		p.elem.detach(fresh.UnsafePointer(), c)
	default:
		count = v.Len()
		fresh = p.copyMap(v, c)
	}
	c.Bytes += count * max(int(p.typ.Elem().Size()), 1)
	v.Set(fresh)
}

func (p *part) copyMap(v reflect.Value, c *Contents) reflect.Value {
	fresh := reflect.MakeMapWithSize(p.typ, v.Len())
	key, elem := reflect.New(p.typ.Key()).Elem(), reflect.New(p.typ.Elem())
	for entry := v.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		c.Bytes += int(key.Type().Size())
		if key.Kind() == reflect.String {
			c.Bytes += key.Len()
			c.BadKey = c.BadKey || !utf8.ValidString(key.String())
		}
		elem.Elem().SetIterValue(entry)
		p.elem.detach(elem.UnsafePointer(), c)
		fresh.SetMapIndex(key, elem.Elem())
	}
	return fresh
}

func (p *part) detachRun(v unsafe.Pointer, n int, c *Contents) {
	if len(p.elem.texts)+len(p.elem.parts) == 0 {
		return
	}
	for i := range uintptr(n) {
		p.elem.detach(unsafe.Add(v, i*p.typ.Elem().Size()), c)
	}
}
