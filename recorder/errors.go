package recorder

import (
	"errors"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/errkind"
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
