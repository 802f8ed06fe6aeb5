package recorder

import (
	"reflect"
	"strconv"
	"unsafe"

	"github.com/worldstore/worldstore/recorder/internal/shadow"
)

// Key is a game's own type of entity id. An integer is stored as its decimal digits.
type Key interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr | ~string
}

// formatKey ignores any String method of K, which is for people and may change.
func formatKey[K Key](key K) string {
	switch v := reflect.ValueOf(key); {
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10)
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10)
	default:
		return v.String()
	}
}

// parseKey is the inverse of formatKey, so "007" is no integer.
func parseKey[K Key](id string) (key K, ok bool) {
	switch v := reflect.ValueOf(&key).Elem(); {
	case v.CanInt():
		n, _ := strconv.ParseInt(id, 10, 64) // any failure shows in the round trip
		v.SetInt(n)
	case v.CanUint():
		n, _ := strconv.ParseUint(id, 10, 64)
		v.SetUint(n)
	default:
		v.SetString(id)
	}
	return key, formatKey(key) == id
}

// spread returns a number whose low bits differ between ids that count up: an
// integer itself, or the end of a string read as digits. Any result is safe.
func spread[K Key](key K, textual bool) (n uint) {
	if !textual {
		return uint(shadow.BitsAt(unsafe.Pointer(&key), unsafe.Sizeof(key)))
	}
	id := *(*string)(unsafe.Pointer(&key))
	for i := max(0, len(id)-8); i < len(id); i++ {
		n = 10*n + uint(id[i]-'0')
	}
	return n
}
