package ecs

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/worldstore/worldstore/internal/base/errkind"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// The limits of what a world can hold.
const (
	MaxValueBytes = 32 << 20          // of one value, without whitespace
	MaxDepth      = jsontext.MaxDepth // of arrays and objects inside one value
	MaxNameBytes  = 1024              // of any id or name
)

// ErrInvalid is matched by every error, in every worldstore package, whose cause is the caller's input.
var ErrInvalid = errors.New("invalid input")

func invalidf(format string, args ...any) error { return errkind.Errorf(ErrInvalid, format, args...) }

// Value is one JSON value, without whitespace. The zero Value means absent, as
// JSON null does. Convert a string to a Value only if it is such JSON already;
// otherwise use [ParseValue] or [Encode].
type Value string

// ParseValue checks JSON text and removes its whitespace. It refuses invalid
// UTF-8, lone surrogates, repeated keys and anything past the limits.
func ParseValue(text []byte) (Value, error) {
	src := string(text)
	compact, n, err := jsontext.Compact(src, jsontext.Options{})
	switch {
	case err != nil:
		return "", invalidf("invalid JSON: %w", err)
	case jsontext.SkipSpace(src, n) < len(src):
		return "", invalidf("invalid JSON: more text after the value, at byte %d", n)
	case len(compact) > MaxValueBytes:
		return "", invalidf("a value of %d bytes is over the limit of %d MiB", len(compact), MaxValueBytes>>20)
	case compact == "null":
		return "", nil
	}
	return Value(compact), nil
}

// Equal reports whether v and w are the same as JSON. Key order is ignored and
// numbers compare by exact decimal value: 0.0 is 0, but -0 is not.
func (v Value) Equal(w Value) bool { return jsontext.Equal(string(v), string(w)) }

// MarshalJSON returns the value itself, or null if it is absent.
func (v Value) MarshalJSON() ([]byte, error) {
	if v == "" {
		return []byte("null"), nil
	}
	return []byte(v), nil
}

// UnmarshalJSON is [ParseValue].
func (v *Value) UnmarshalJSON(text []byte) (err error) {
	*v, err = ParseValue(text)
	return err
}

// CheckName reports why name cannot be an entity id or the name of a component
// or an actor. Any UTF-8 text of 1 to [MaxNameBytes] bytes can, unless it holds
// one of the Unicode noncharacters U+FDD0 to U+FDD3, which the store reserves.
func CheckName(name string) error {
	if name == "" {
		return invalidf("the name is empty")
	}
	if len(name) > MaxNameBytes {
		return invalidf("the name %.40q… has %d bytes, over the limit of %d", name, len(name), MaxNameBytes)
	}
	for i := range len(name) {
		if name[i] < utf8.RuneSelf {
			continue
		}
		if !utf8.ValidString(name) {
			return invalidf("the name %q is not valid UTF-8", name)
		}
		if strings.ContainsAny(name, "\ufdd0\ufdd1\ufdd2\ufdd3") {
			return invalidf("the name %q holds a reserved noncharacter (U+FDD0 to U+FDD3)", name)
		}
		break
	}
	return nil
}
