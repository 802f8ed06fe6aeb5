package recorder

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/worldstore/worldstore/upcast"
)

const (
	defaultFlushInterval = 100 * time.Millisecond
	defaultBufferBytes   = 64 << 20
)

// Config holds the settings of a [Recorder]. The zero value suits a game at version 1.
type Config struct {
	// Schema describes the versions that this build knows; nil means version 1
	// only. A world at a newer version is refused. The schema is stored with the
	// next commit.
	Schema *upcast.Schema
	// UseStoredSchema makes a nil Schema mean the one stored with the world. It is
	// for tools, which have no version of their own.
	UseStoredSchema bool
	// CorrectSchema allows Schema to rewrite a version that the world has
	// already gone through, which is otherwise refused.
	CorrectSchema bool
	// StrictShapes makes a forgotten migration an error, [ErrShapeChanged], instead of a
	// warning in the log: from [Track] if a type has changed within its version, and from
	// the first commit if a stored component has lost its handle while another has appeared.
	StrictShapes bool
	// AllowUnexported silences the warning that a tracked type has unexported fields,
	// which are not saved. The tag `json:"-"` does so for one field.
	AllowUnexported bool

	// Partial opens the world with only its resources in memory. The game brings
	// entities in with [Recorder.Load], and lets them go with [Recorder.Unload].
	// Those that it spawns count as loaded.
	Partial bool
	// IDPrefix goes in front of the numbers that [Recorder.NewID] and a merge give
	// out, to keep the ids of several worlds apart. It must not end in a digit.
	IDPrefix string

	// MustExist makes Open fail with [eventstore.ErrNotFound] instead of creating the world.
	MustExist bool
	// Takeover fences a live writer instead of failing with [eventstore.ErrBusy].
	Takeover bool
	// Packed writes events as compressed pages instead of one row each, which is
	// faster and smaller. Readers see no difference.
	Packed bool
	// Lease is how long the world stays busy after this process dies. Default 5 s.
	Lease time.Duration
	// SnapshotShare sets when a snapshot is due: when the log has grown by this
	// share of the part of the state that it would store again. The default is
	// [eventstore.WriterConfig]'s, and negative means never.
	SnapshotShare float64

	// FlushInterval is the longest that a tick waits for others to share its
	// transaction. With the time that a write takes, it bounds what a crash loses
	// while the database is up. Default 100 ms.
	FlushInterval time.Duration
	// BufferBytes bounds the memory held by ticks that are not yet durable. A tick
	// is accepted while any room is left, so the bound can be passed by one tick.
	// An event counts as its text plus about 100 bytes. Default 64 MiB.
	BufferBytes int
	// FailWhenFull makes a commit return [ErrBufferFull] instead of waiting for room.
	FailWhenFull bool
	// Patience is how long an outage may last before the recorder gives up for good
	// with [eventstore.ErrUnavailable]. Zero means no limit.
	Patience time.Duration

	// MaxUnconfirmed turns on rollback: a tick is stored only after
	// [Recorder.Confirm], and up to this many may be unconfirmed at once. Zero
	// confirms each tick as it is committed.
	MaxUnconfirmed int
	// Window is how many confirmed ticks stay in memory for [Recorder.Clip]. Default none.
	Window int

	// Logger hears of outages, recoveries and failures. Default: the store's. If
	// that has none, warnings about tracked types still go to [slog.Default].
	Logger *slog.Logger

	noLogger bool // neither here nor in the store
}

func (c Config) withDefaults(logger *slog.Logger) (Config, error) {
	for _, field := range []struct {
		name     string
		negative bool
	}{
		{"Lease", c.Lease < 0},
		{"FlushInterval", c.FlushInterval < 0},
		{"BufferBytes", c.BufferBytes < 0},
		{"Patience", c.Patience < 0},
		{"MaxUnconfirmed", c.MaxUnconfirmed < 0},
		{"Window", c.Window < 0},
	} {
		if field.negative {
			return c, invalid("Config.%s is negative", field.name)
		}
	}
	if err := checkIDPrefix(c.IDPrefix); err != nil {
		return c, err
	}
	c.FlushInterval = cmp.Or(c.FlushInterval, defaultFlushInterval)
	c.BufferBytes = cmp.Or(c.BufferBytes, defaultBufferBytes)
	if c.Logger == nil {
		c.Logger, c.noLogger = logger, logger.Handler() == slog.DiscardHandler
	}
	return c, nil
}
