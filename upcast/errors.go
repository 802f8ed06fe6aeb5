package upcast

import (
	"errors"
	"fmt"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/errkind"
)

var (
	// ErrTooOld means that data is in a newer version than the schema knows, as
	// when an old build opens a newer world. The error is a [*VersionError].
	ErrTooOld = errors.New("the schema is older than the data")
	// ErrRewritten means that a schema gives other steps for a version that a
	// world has already been through.
	ErrRewritten = errors.New("the schema rewrites a version that was already applied")
	// ErrMissingStep means that a value needs a Go step which this program has
	// not given to [Register].
	ErrMissingStep = errors.New("this program lacks the Go step")
	// ErrPartial means that a part of a world lacks something that a step reads.
	ErrPartial = errors.New("the data is only a part of a world")
)

// VersionError reports data that is newer than the schema. It matches [ErrTooOld].
type VersionError struct {
	Data   int // the version that was needed
	Schema int // the schema's newest
}

// Error names both versions.
func (e *VersionError) Error() string {
	return fmt.Sprintf("the data is in version %d, but the schema only goes up to version %d; use a schema or build that knows version %[1]d",
		e.Data, e.Schema)
}

// Unwrap returns [ErrTooOld] and [ecs.ErrInvalid].
func (e *VersionError) Unwrap() []error { return []error{ErrTooOld, ecs.ErrInvalid} }

// StepError reports a value on which a step failed.
type StepError struct {
	Version   int       // the version that the step leads to
	Index     int       // the step's place in that version, from 1
	Step      string    // as [Step.String] gives it
	Entity    string    // empty for a resource, and for a step on the whole world
	Component string    // empty for a step on the whole entity
	Value     ecs.Value // what the step was given; for a whole entity, an object of its components
	Err       error     // the cause
}

// Error names the version, step, entity, component and value, and then the cause.
func (e *StepError) Error() string {
	if e.Entity == "" && e.Component == "" {
		return fmt.Sprintf("version %d, step %d (%s) failed: %v", e.Version, e.Index, e.Step, e.Err)
	}
	subject := fmt.Sprintf("entity %q, component %q", e.Entity, e.Component)
	if e.Entity == "" {
		subject = fmt.Sprintf("resource %q", e.Component)
	} else if e.Component == "" {
		subject = fmt.Sprintf("entity %q", e.Entity)
	}
	return fmt.Sprintf("version %d, step %d (%s) failed on %s, value %s: %v",
		e.Version, e.Index, e.Step, subject, abridge(string(e.Value), 300), e.Err)
}

// Unwrap returns the cause and [ecs.ErrInvalid].
func (e *StepError) Unwrap() []error { return []error{e.Err, ecs.ErrInvalid} }

// invalidf describes bad input. Line is where it stands in a file, or 0.
func invalidf(line int, format string, args ...any) error {
	if line > 0 {
		format = fmt.Sprintf("line %d: %s", line, format)
	}
	return errkind.Errorf(ecs.ErrInvalid, format, args...)
}

func abridge(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
