package jsontext

import "iter"

// End returns the index just past the value that starts at v[i], in compact text.
func End(v string, i int) int {
	switch v[i] {
	case '"':
		return stringEnd(v, i)
	case '{', '[':
		for depth := 0; i < len(v); i++ {
			switch v[i] {
			case '"':
				i = stringEnd(v, i) - 1
			case '{', '[':
				depth++
			case '}', ']':
				if depth--; depth == 0 {
					return i + 1
				}
			}
		}
		return len(v)
	}
	for i++; i < len(v) && v[i] != ',' && v[i] != '}' && v[i] != ']'; {
		i++
	}
	return i
}

func stringEnd(v string, i int) int {
	for i++; i < len(v); i++ {
		switch v[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(v)
}

// Members yields the unquoted keys and the values of a compact object, in
// order. It yields nothing for any other value.
func Members(object string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		if len(object) < 2 || object[0] != '{' {
			return
		}
		for i := 1; i < len(object)-1; {
			colon := stringEnd(object, i)
			end := End(object, colon+1)
			if !yield(Unquote(object[i:colon]), object[colon+1:end]) {
				return
			}
			i = end + 1
		}
	}
}

// Elements yields the values of a compact array. It yields nothing for any other value.
func Elements(array string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if len(array) < 2 || array[0] != '[' {
			return
		}
		for i := 1; i < len(array)-1; {
			end := End(array, i)
			if !yield(array[i:end]) {
				return
			}
			i = end + 1
		}
	}
}

// Member returns the value of one key of a compact object, or "".
func Member(object, key string) string {
	for name, value := range Members(object) {
		if name == key {
			return value
		}
	}
	return ""
}
