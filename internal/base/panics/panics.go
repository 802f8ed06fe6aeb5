// Package panics keeps a panic on one of our goroutines from ending the host program.
package panics

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

// Error is a panic that was caught.
type Error struct {
	Value any
	Stack []byte
}

func (e *Error) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Catch runs work and returns its error, or an [*Error] if it panics. The
// owner of the goroutine fails with that error, and passes it to [Log].
func Catch(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Error{Value: value, Stack: debug.Stack()}
		}
	}()
	return work()
}

// Log logs the stack of the panic behind err, if there is one, and returns err.
func Log(logger *slog.Logger, err error) error {
	if caught, ok := errors.AsType[*Error](err); ok {
		logger.Error("recovered from a panic", "error", err, "stack", string(caught.Stack))
	}
	return err
}
