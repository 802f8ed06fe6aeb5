package recorder

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/errkind"
	"github.com/worldstore/worldstore/internal/base/panics"
)

var (
	// ErrClosed reports a call on a recorder that has been closed.
	ErrClosed = errors.New("the recorder is closed")
	// ErrBufferFull reports that a tick was not committed because the database is
	// [Config.BufferBytes] behind and [Config.FailWhenFull] is set.
	ErrBufferFull = errors.New("the recorder's buffer is full")
	// ErrUnconfirmed reports a call that cannot go ahead until earlier ticks are
	// confirmed or rolled back.
	ErrUnconfirmed = errors.New("earlier ticks are not confirmed")
)

func invalid(format string, args ...any) error {
	return errkind.Errorf(ecs.ErrInvalid, format, args...)
}

// wrap is deferred to say, in front of any error, what the call was doing.
func wrap(err *error, format string, args ...any) {
	if *err != nil {
		*err = fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), *err)
	}
}

// stopOnPanic is deferred by calls that take data from outside on the game's goroutine.
// A panic may leave the state half changed, so it stops the recorder instead of the game.
func (r *Recorder) stopOnPanic(err *error) {
	if value := recover(); value != nil {
		*err = &panics.Error{Value: value, Stack: debug.Stack()}
		r.out.fail(*err)
	}
}
