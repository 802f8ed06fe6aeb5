package eventstore

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// WriterConfig holds a [Writer]'s settings. The zero value works.
type WriterConfig struct {
	// Create makes the world if there is none of that name.
	Create bool
	// Takeover fences a live writer, where otherwise opening fails with [ErrBusy].
	Takeover bool
	// Packed writes events as compressed pages instead of one row each. It is
	// several times faster and smaller, and no reader can tell the difference.
	Packed bool
	// Lease is how long the next writer waits for this one if it crashes. Default 5 s; from 10 ms to 24 h.
	Lease time.Duration
	// Patience is how long an append keeps trying to reach the database before
	// it fails with [ErrUnavailable]. Default: until its context ends.
	Patience time.Duration
	// SnapshotShare sets when a snapshot is due: when the log has grown by this
	// share of the part of the state that it would store again: the pages with
	// changes, or in format 1 all. Default 0.5, or 4 if Packed. Negative means never.
	SnapshotShare float64
	// OnRetry, if set, is told of each failure that an append will try again after.
	OnRetry func(error)
	// OnStall, if set, is told why an append has been kept waiting for seconds, by a
	// lock or the pool, say. It is called once for each stall, on another goroutine.
	OnStall func(reason string)
	// Logger receives warnings of stalls and of snapshots that failed. Default: the store's.
	Logger *slog.Logger
}

func (c WriterConfig) withDefaults() (WriterConfig, error) {
	c.Lease = cmp.Or(c.Lease, defaultLease)
	switch {
	case c.Lease < 10*time.Millisecond || c.Lease > 24*time.Hour:
		return c, errorf(ecs.ErrInvalid, "Lease is %v; it must be from 10ms to 24h", c.Lease)
	case c.Patience < 0:
		return c, errorf(ecs.ErrInvalid, "Patience is negative")
	case math.IsNaN(c.SnapshotShare) || math.IsInf(c.SnapshotShare, 1):
		return c, errorf(ecs.ErrInvalid, "SnapshotShare is %v; for no snapshots, make it negative", c.SnapshotShare)
	case c.SnapshotShare == 0 && c.Packed:
		c.SnapshotShare = layout.SegmentStates
	case c.SnapshotShare == 0:
		c.SnapshotShare = 0.5
	}
	return c, nil
}

// Writer appends to one world, and takes its snapshots in the background. It
// stores events as they are given; to store only what changed, use package
// recorder. It is safe for concurrent use, and appends take turns.
type Writer struct {
	log       *Log
	config    WriterConfig
	parsed    bool // the caller has parsed the values of its plain ticks
	epoch     int64
	created   bool
	snapshots *snapshotter // nil if there are to be none

	stopLease func()
	abandoned context.Context // ends when Close can wait no longer
	abandon   context.CancelFunc

	turn    chan struct{} // held while appending or closing; guards the fields below
	durable layout.Header // the last durable commit; its Tick is -1 if there is none
	pending []staged      // sent, and not known to have landed
	failed  error         // permanent

	receives atomic.Bool // it has looked for transfers
	stalled  atomic.Bool // a stall has been reported, and nothing has become durable since

	mu    sync.Mutex
	world World
	head  CommitID
}

var errWriterClosed = errors.New("the writer is closed")

// OpenWriter becomes a world's one writer. It waits out the lease of a writer
// that crashed, and fails with [ErrBusy] if that writer turns out to be alive.
func (s *Store) OpenWriter(ctx context.Context, name string, config WriterConfig) (*Writer, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	config.Logger = cmp.Or(config.Logger, s.logger.With("world", name))
	w := &Writer{config: config, parsed: jsontext.IsPromised(ctx), turn: make(chan struct{}, 1)}
	var v *view
	for tries := 1; ; tries++ {
		if w.log, err = s.Log(ctx, name); errors.Is(err, ErrNotFound) && config.Create {
			w.log, err = s.create(ctx, name)
			w.created = err == nil
		}
		if err == nil {
			v, err = w.log.claim(ctx, config.Lease, config.Takeover)
		}
		if err == nil {
			break
		}
		// The name changed hands between finding it and claiming it.
		raced := errors.Is(err, ErrExists) || errors.Is(err, ErrRewound) || errors.Is(err, ErrNotFound) && config.Create
		if w.created = false; !raced || tries == 5 {
			return nil, err
		}
	}
	w.epoch, w.world = v.row.Epoch, v.world

	w.durable = layout.Header{Tick: -1, Version: 1, LastID: v.row.LastID}
	var last layout.Snapshot // if there is none, the log is measured from its start
	if !w.world.Empty {
		err = w.log.read(ctx, func(v *view) (err error) {
			if w.durable, err = v.resolve(ctx, ecs.AtTick(w.world.Head)); err == nil {
				last, _, err = v.lastSnapshot(ctx, w.durable.Tick)
			}
			return err
		})
		if err != nil {
			return nil, errors.Join(err, w.log.release(ctx, w.epoch))
		}
	}
	w.head = w.log.commitID(w.durable, w.world.Generation)
	if config.SnapshotShare > 0 {
		w.snapshots = startSnapshotter(ctx, w.log, config, last)
	}
	w.abandoned, w.abandon = context.WithCancel(context.WithoutCancel(ctx))
	w.stopLease = inBackground(w.abandoned, w.keepLease)
	return w, nil
}

// create makes an empty world, as the root of a new family.
func (s *Store) create(ctx context.Context, name string) (*Log, error) {
	if err := checkLabel("world", name); err != nil {
		return nil, err
	}
	log := &Log{store: s, name: name}
	return log, s.transact(ctx, beginChange, func(t transaction) error {
		id, err := t.q.NewWorldID(ctx)
		if err != nil {
			return err
		}
		log.id = WorldID{id, id}
		if err := t.addName(ctx, name, log.id); err != nil {
			return err
		}
		if err := t.q.AddFamily(ctx, id); err != nil {
			return err
		}
		if err := t.q.AddWorld(ctx, dbsqlc.AddWorldParams{Family: id, World: id, Name: &name, Version: 1}); err != nil {
			return err
		}
		return t.addSpans(ctx, log.id, spansAfter(id, -1))
	})
}

func (t transaction) addName(ctx context.Context, name string, id WorldID) error {
	added, err := t.q.AddName(ctx, name, id.family, id.world)
	if err != nil {
		return err
	} else if added == 0 {
		return errorf(ErrExists, "there is already a world named %q", name)
	}
	return t.q.AddFirstOfName(ctx, name, id.family)
}

// World describes the world as of the writer's last durable append, without asking the database.
func (w *Writer) World() World {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.world
}

// Head identifies the world's newest commit, as of the writer's last durable
// append. Its Tick is -1 while the world is empty.
func (w *Writer) Head() CommitID {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.head
}

// Log returns the handle for reading the writer's world.
func (w *Writer) Log() *Log { return w.log }

// takeTurn takes a turn that is free even if ctx has ended, so that Close can always stop the goroutines.
func (w *Writer) takeTurn(ctx context.Context) error {
	select {
	case w.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case w.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close finishes the snapshots that are due, as far as ctx allows, and releases
// the lease. A world that this writer created and left with no commit and no
// schema is removed. An error loses nothing: the lease runs out by itself.
// Closing again does nothing.
func (w *Writer) Close(ctx context.Context) error {
	defer context.AfterFunc(ctx, w.abandon)()
	if err := w.takeTurn(ctx); err != nil {
		return err
	}
	defer func() { <-w.turn }()
	if errors.Is(w.failed, errWriterClosed) {
		return nil
	}
	w.failed = errWriterClosed
	if w.snapshots != nil {
		w.snapshots.stop(ctx)
	}
	if w.receives.Load() {
		_ = w.settleTransfers(ctx) // or else the next receiver does
	}
	w.stopLease()
	w.abandon()

	if w.created && w.durable.Tick < 0 {
		if err := w.log.dropIfUnused(ctx, w.epoch); err != nil {
			return err
		}
	}
	return w.log.release(ctx, w.epoch)
}
