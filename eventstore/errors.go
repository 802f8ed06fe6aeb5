package eventstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/base/errkind"
	"github.com/worldstore/worldstore/internal/postgres/sqlstate"
)

// Errors that callers act on, to be matched with [errors.Is]. Bad input matches [ecs.ErrInvalid].
var (
	// ErrNotMigrated means that the database lacks some of this release's tables. See migrations.Up.
	ErrNotMigrated = errors.New("the database is not migrated; run `worldctl db migrate`")
	// ErrNotFinalized means that a feature needs format 2, and the database is in format 1. See migrations.Finalize.
	ErrNotFinalized = errors.New("the database is in format 1; once no program of the first release uses it, run `worldctl db finalize`")
	// ErrTooNew means that a later release has changed the database in a way that this one cannot use.
	ErrTooNew = errors.New("the database needs a newer worldstore")
	// ErrUnavailable means that the database could not be reached or gave up for now. Trying again may work.
	ErrUnavailable = errors.New("the database is unavailable")

	// ErrNotFound means that there is no world, or no tag, of that name.
	ErrNotFound = errors.New("not found")
	// ErrExists means that the name of a world or a tag is taken.
	ErrExists = errors.New("already exists")
	// ErrRewound means that the world was rewound, so its name now stands for another history.
	ErrRewound = errors.New("the world was rewound")

	// ErrBusy means that the world has a live writer.
	ErrBusy = errors.New("the world has a live writer")
	// ErrFenced means that another writer took the world over, or that it was rewound or dropped. It is permanent.
	ErrFenced = errors.New("this writer was fenced")
	// ErrConflict means that a tick is not after the head, and is not what was stored.
	ErrConflict = errors.New("conflict")
	// ErrLostTicks means that ticks already reported durable are gone, as after
	// a failover to a standby that lagged. It is permanent.
	ErrLostTicks = errors.New("durable ticks were lost")

	// ErrOutOfRange is matched by every [*RangeError].
	ErrOutOfRange = errors.New("out of range")
	// ErrPruned is matched by a [*RangeError] for history that was discarded.
	ErrPruned = errors.New("pruned")
	// ErrThinned is matched by a [*ThinnedError].
	ErrThinned = errors.New("thinned")
	// ErrCorrupt means that the stored log is not what was written. See [Log.Verify].
	ErrCorrupt = layout.ErrCorrupt
)

// RangeError reports a position outside a world's history.
type RangeError struct {
	World       string
	Position    ecs.Position
	First, Head ecs.Tick
	Empty       bool // the world has no commits, so First and Head mean nothing
	Pruned      bool // the position is before First, and earlier history was discarded
}

// Error names the position and the ticks that the world has.
func (e *RangeError) Error() string {
	if e.Empty {
		return fmt.Sprintf("world %q has no ticks yet", e.World)
	}
	what, why := "position", "is out of range"
	if _, ok := e.Position.Tick(); ok {
		what = "tick"
	}
	if e.Pruned {
		why = "was pruned"
	}
	return fmt.Sprintf("%s %v %s: world %q has ticks %d to %d", what, e.Position, why, e.World, e.First, e.Head)
}

// Is matches [ErrOutOfRange], and [ErrPruned] if the history was discarded.
func (e *RangeError) Is(target error) bool {
	return target == ErrOutOfRange || target == ErrPruned && e.Pruned
}

func errorf(kind error, format string, args ...any) error {
	return errkind.Errorf(kind, format, args...)
}

// classify is the one place where the driver's errors become ours.
func classify(ctx context.Context, err error) error {
	switch {
	case err == nil || errors.Is(err, ErrUnavailable):
		return err
	case slices.Contains(undefinedObject, sqlstate.Of(err)) && !errors.Is(err, ErrNotMigrated):
		return fmt.Errorf("%w: %w", ErrNotMigrated, err)
	case ctx.Err() != nil && transient(err) && !errors.Is(err, ctx.Err()):
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	case ctx.Err() == nil && transient(err):
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

const readOnlyTransaction = "25006"

// undefinedObject lists the errors for a schema, table, column or function that a migration would have made.
var undefinedObject = []string{"3F000", "42P01", "42703", "42883"}

// transient reports whether the same request might succeed later, or on another connection.
func transient(err error) bool { return sqlstate.Transient(err) || errors.Is(err, errNotReplicated) }
