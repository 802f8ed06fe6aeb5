package ecs

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	tokens "github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// ErrUnknownField is matched when a stored value has a field that the Go type
// lacks, or a list of another length than its array.
var ErrUnknownField = errors.New("the Go type lacks a stored field")

// The codec follows encoding/json, whose tags and interfaces games already use.
// That package offers no hook for NaN or nil slices; its successor does.
var (
	plainEncoding = json.JoinOptions(jsonv1.DefaultOptionsV1(),
		json.FormatNilSliceAsNull(false), json.FormatNilMapAsNull(false),
		tokens.EscapeForHTML(false), tokens.EscapeForJS(false), jsonv1.ReportErrorsWithLegacySemantics(false))
	plainDecoding = json.JoinOptions(jsonv1.DefaultOptionsV1(),
		json.RejectUnknownMembers(true), jsonv1.UnmarshalArrayFromAnyLength(false), jsonv1.ReportErrorsWithLegacySemantics(false))

	// The hooks visit every value, so they are tried only after the plain codec fails.
	nonFiniteEncoding = json.JoinOptions(plainEncoding, json.WithMarshalers(json.MarshalToFunc(encodeNonFinite)))
	nonFiniteDecoding = json.JoinOptions(plainDecoding, json.WithUnmarshalers(json.UnmarshalFromFunc(decodeNonFinite)))

	// The successor refuses types that encoding/json makes the best of, such as one
	// with a space in a tag. These take them, but their errors say less.
	lenientEncoding = json.JoinOptions(nonFiniteEncoding, jsonv1.ReportErrorsWithLegacySemantics(true))
	lenientDecoding = json.JoinOptions(nonFiniteDecoding, jsonv1.ReportErrorsWithLegacySemantics(true))
)

// Encode returns x as a Value, by the rules of encoding/json with these
// differences: NaN and the infinities become the strings "NaN", "Infinity" and
// "-Infinity", a nil slice is [] and a nil map is {}. Bytes that are not UTF-8
// become U+FFFD. What encodes to null gives the absent Value. A struct whose
// fields are all unexported is refused, as it would be saved as {}, unless it is
// one of package sync's.
func Encode[T any](x T) (Value, error) {
	text, err := json.Marshal(&x, plainEncoding)
	if err != nil {
		text, err = json.Marshal(&x, nonFiniteEncoding)
	}
	if err != nil && !hidesItsData(err) {
		text, err = json.Marshal(&x, lenientEncoding)
	}
	if err != nil {
		return "", invalidf("encode %T: %w", x, err)
	}
	return ParseValue(text)
}

// hidesItsData reports whether err is about a struct with nothing exported that is not a lock.
func hidesItsData(err error) bool {
	semantic, ok := errors.AsType[*json.SemanticError](err)
	return ok && semantic.GoType != nil && semantic.GoType.PkgPath() != "sync" && strings.Contains(err.Error(), "no exported fields")
}

// Decode is the inverse of [Encode]. The absent Value gives the zero T. A field
// that T lacks is an error matching [ErrUnknownField], because saving the
// result would silently drop that data. So is a list that is longer or shorter
// than the array that it is stored in.
func Decode[T any](v Value) (T, error) {
	var x, zero T
	if v == "" || json.Unmarshal([]byte(v), &x, plainDecoding) == nil {
		return x, nil
	}
	x = zero
	err := json.Unmarshal([]byte(v), &x, nonFiniteDecoding)
	if err == nil {
		return x, nil
	}
	semantic, _ := errors.AsType[*json.SemanticError](err)
	var field string
	if errors.Is(err, json.ErrUnknownName) {
		field = string(semantic.JSONPointer)[1:]
	} else if !hidesItsData(err) {
		x = zero
		if err = json.Unmarshal([]byte(v), &x, lenientDecoding); err == nil {
			return x, nil
		}
		_, _ = fmt.Sscanf(err.Error(), "json: unknown field %q", &field) // it has no type of its own
	}
	if field != "" || errors.Is(err, json.ErrUnknownName) {
		return zero, invalidf("%w: %v has no field %q; add it, or raise the version with a rename_field or drop_field step",
			ErrUnknownField, reflect.TypeFor[T](), field)
	}
	if wrong, ok := errors.AsType[*jsonv1.UnmarshalTypeError](err); ok && wrong.Type.Kind() == reflect.Array && wrong.Value == "array" {
		return zero, invalidf("%w: the list at %q does not have the length of %v (%w); use a slice, or raise the version with a jq step",
			ErrUnknownField, "."+wrong.Field, wrong.Type, wrong.Err)
	}
	return zero, invalidf("decode %v: %w", reflect.TypeFor[T](), err)
}

// Get returns one component of an entity as a T, by [Decode], and whether it is present.
func Get[T any](s *State, entity, component string) (T, bool, error) {
	v := s.Value(entity, component)
	x, err := Decode[T](v)
	if err != nil {
		return x, true, fmt.Errorf("component %q of entity %q: %w", component, entity, err)
	}
	return x, v != "", nil
}

// floatAt returns the float that pointer points at.
func floatAt(pointer any) (reflect.Value, bool) {
	v := reflect.Indirect(reflect.ValueOf(pointer))
	return v, v.IsValid() && v.CanFloat()
}

func encodeNonFinite(enc *tokens.Encoder, x any) error {
	switch x.(type) {
	case json.Marshaler, encoding.TextMarshaler:
		return errors.ErrUnsupported
	}
	switch v, ok := floatAt(x); {
	case ok && math.IsNaN(v.Float()):
		return enc.WriteToken(tokens.String("NaN"))
	case ok && math.IsInf(v.Float(), 1):
		return enc.WriteToken(tokens.String("Infinity"))
	case ok && math.IsInf(v.Float(), -1):
		return enc.WriteToken(tokens.String("-Infinity"))
	}
	return errors.ErrUnsupported
}

func decodeNonFinite(dec *tokens.Decoder, x any) error {
	switch x.(type) {
	case json.Unmarshaler, encoding.TextUnmarshaler:
		return errors.ErrUnsupported
	}
	v, ok := floatAt(x)
	if !ok || dec.PeekKind() != '"' {
		return errors.ErrUnsupported
	}
	for word, f := range map[string]float64{`"NaN"`: math.NaN(), `"Infinity"`: math.Inf(1), `"-Infinity"`: math.Inf(-1)} {
		if bytes.HasPrefix(bytes.TrimLeft(dec.UnreadBuffer(), ":,"), []byte(word)) {
			v.SetFloat(f)
			return dec.SkipValue()
		}
	}
	return errors.ErrUnsupported
}
