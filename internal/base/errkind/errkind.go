// Package errkind makes errors that match a sentinel without repeating its text.
package errkind

import "fmt"

type marked struct {
	error
	kind error
}

func (e marked) Unwrap() []error { return []error{e.error, e.kind} }

// Errorf is [fmt.Errorf] for an error that also matches kind.
func Errorf(kind error, format string, args ...any) error {
	return marked{fmt.Errorf(format, args...), kind}
}
