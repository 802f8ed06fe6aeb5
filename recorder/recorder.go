package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/jsontext"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/upcast"
)

// releaseTimeout bounds the attempt to give up the lease when the caller's context has ended.
const releaseTimeout = 250 * time.Millisecond

// Recorder is the writer of one world.
//
// It and its handles belong to one goroutine at a time, the game's. Only
// [Recorder.Flush], [Recorder.Wait], [Recorder.Stats], [Recorder.Err] and
// [Recorder.Clip] may be called from others.
type Recorder struct {
	name   string
	cfg    Config
	store  *eventstore.Store
	writer *eventstore.Writer // nil during a replay that stores nothing

	timeline *timeline
	encoder  *encoder
	out      *outbox
	inbox    *inbox

	background     context.Context // of the recorder's own goroutines; Close ends it
	stopBackground context.CancelFunc
	running        sync.WaitGroup // the sender and the loads
	generation     atomic.Int64   // of the family, as last seen

	// The rest is touched only by the game's goroutine.
	head        savepoint     // as of the newest commit, but for lastID, which is always current
	unconfirmed []pendingTick // oldest first
	confirmed   ecs.Tick
	reservedIDs int64 // a floor for lastID that no rollback lowers
	schema      *upcast.Schema
	draft       *draft
	queue       []anyTable // one for each queued call of Set
	inputs      ecs.Value
	meta        ecs.Value
	sql         []txFunc // for the next commit
	crossings   crossings
	lastLoad    <-chan struct{} // closed once it has been read
	tables      []anyTable
	tracked     map[tableName]anyTable
	names       map[string]string   // component names and actors seen lately
	headers     []eventstore.Header // read ahead for lines that are sent again
	headersFrom ecs.Tick            // the tick from which they were fetched
	replaying   bool
	closed      bool
	left        *closedHead // after a clean Close

	shapes          shapes
	upgradeWarnings []Warning // of the upgrade that is pending
}

// Open becomes the writer of a world, creating it if need be, and loads its
// head. It waits out the lease of a writer that has crashed, and fails with
// [eventstore.ErrBusy] beside one that lives. Nothing is added to the history
// until the first commit. The context covers opening only; call
// [Recorder.Close] when done.
func Open(ctx context.Context, store *eventstore.Store, world string, cfg Config) (*Recorder, error) {
	return open(ctx, store, world, cfg, nil)
}

// Reopen is [Open] on the world of a recorder that has been closed. If the head
// is still the one that it left, the new recorder takes its state over instead
// of loading it. That lets a server give a world up between requests.
func (r *Recorder) Reopen(ctx context.Context, cfg Config) (*Recorder, error) {
	if !r.closed {
		return nil, invalid("reopen world %q: the recorder is still open", r.name)
	}
	left := r.left
	r.left = nil
	return open(ctx, r.store, r.name, cfg, left)
}

// closedHead is the head as a recorder left it.
type closedHead struct {
	commit eventstore.CommitID
	state  *ecs.State
}

func open(ctx context.Context, store *eventstore.Store, world string, cfg Config, left *closedHead) (*Recorder, error) {
	cfg, err := cfg.withDefaults(store.Logger())
	if err != nil {
		return nil, err
	}
	r := newRecorder(store, world, cfg)
	// A build that is going to be refused must not first fence the one that is running.
	if err := r.checkWorldSchema(ctx); err != nil {
		return nil, err
	}
	r.writer, err = store.OpenWriter(jsontext.Promise(ctx), world, eventstore.WriterConfig{
		Create:        !cfg.MustExist,
		Takeover:      cfg.Takeover,
		Packed:        cfg.Packed,
		Lease:         cfg.Lease,
		Patience:      cfg.Patience,
		SnapshotShare: cfg.SnapshotShare,
		OnRetry:       r.out.retried,
		OnStall:       r.out.stalled,
		Logger:        r.cfg.Logger,
	})
	if err != nil {
		return nil, err
	}
	if err = r.loadHead(ctx, left); err == nil {
		err = cmp.Or(r.passPrefixedIDs(ctx), r.loadShapes(ctx))
	}
	if err != nil {
		r.release(ctx)
		return nil, err
	}
	r.startSending(r.append)
	return r, nil
}

func newRecorder(store *eventstore.Store, world string, cfg Config) *Recorder {
	cfg.Logger = cfg.Logger.With(slog.String("world", world))
	t := &timeline{uncommitted: delta.Net{}, sampler: sampler{}, window: cfg.Window}
	out := newOutbox(cfg)
	background, stop := context.WithCancel(context.Background())
	r := &Recorder{
		background: background, stopBackground: stop,
		name:     world,
		cfg:      cfg,
		store:    store,
		timeline: t,
		out:      out,
		inbox:    newInbox(),
		encoder:  newEncoder(background, t, out),
		draft:    &draft{},
		tracked:  map[tableName]anyTable{},
		names:    map[string]string{},
	}
	if cfg.Partial {
		t.residents = &residents{
			entities: map[string]*resident{}, once: map[string]bool{}, forgotten: noTick,
			fetch: r.fetch, durable: func() ecs.Tick { return r.Stats().Durable },
		}
	}
	return r
}

func (r *Recorder) checkWorldSchema(ctx context.Context) error {
	if err := checkFormat(ctx, r.store, r.cfg.Schema); err != nil {
		return err
	}
	log, err := r.store.Log(ctx, r.name)
	if errors.Is(err, eventstore.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	world, err := log.World(ctx)
	if err != nil {
		return err
	}
	_, _, err = schemaFor(world, r.cfg)
	return err
}

func (r *Recorder) loadHead(ctx context.Context, left *closedHead) (err error) {
	world := r.writer.World()
	r.generation.Store(world.Generation)
	if r.schema, r.timeline.schema, err = schemaFor(world, r.cfg); err != nil {
		return err
	}
	if world.Empty {
		r.startAt(&ecs.State{Tick: noTick, Version: 1}, world.LastID)
		return nil
	}
	var filter eventstore.Filter
	if r.cfg.Partial {
		filter.Entities = []string{""}
	} else if left != nil && left.commit == r.writer.Head() {
		r.startAt(left.state, world.LastID)
		return nil
	}
	state, err := r.asErased(ctx, func() (*ecs.State, error) { return r.Log().State(ctx, ecs.AtTick(world.Head), filter) })
	if err != nil {
		return err
	} else if r.cfg.Partial {
		state = resourcesOf(state)
	}
	r.startAt(state, world.LastID)
	return nil
}

func resourcesOf(state *ecs.State) *ecs.State {
	resources := &ecs.State{Tick: state.Tick, Version: state.Version}
	resources.SetComponents("", slices.Clone(state.Components("")))
	return resources
}

func (r *Recorder) startAt(state *ecs.State, lastID int64) {
	r.head = savepoint{state.Tick, state.Version, lastID}
	r.confirmed = state.Tick
	r.timeline.state, r.timeline.stored = state, r.head
	r.out.stats.Head, r.out.stats.Durable = state.Tick, state.Tick
}

func (r *Recorder) startSending(write storeFunc) {
	r.running.Go(func() {
		if err := panics.Catch(func() error { return r.out.send(r.background, write) }); err != nil {
			r.out.fail(err)
		}
	})
}

// goAfter runs work in the background once previous, which may be nil, is closed. Its result is closed in turn.
func (r *Recorder) goAfter(previous <-chan struct{}, work func()) <-chan struct{} {
	done := make(chan struct{})
	r.running.Go(func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		work()
	})
	return done
}

// append is the [storeFunc] of a recorder that has a writer.
func (r *Recorder) append(ctx context.Context, batch []eventstore.Entry, sql []txFunc) (durable ecs.Tick, err error) {
	if len(sql) > 0 {
		err = r.writer.AppendTx(ctx, batch, inOrder(sql))
	} else {
		err = r.writer.Append(ctx, batch)
	}
	return r.writer.Head().Tick, err
}

// Log returns the history of the world, which holds the ticks that are durable.
// It is nil during a [Replay] that stores nothing.
func (r *Recorder) Log() *eventstore.Log {
	if r.writer == nil {
		return nil
	}
	return r.writer.Log()
}

// NextTick returns the lowest tick that can be committed: 0 in an empty world.
// A game resumes from it, since a restore, a merge and an upgrade each use a tick up.
func (r *Recorder) NextTick() ecs.Tick { return r.head.tick + 1 }

// Stats returns the counters. It is cheap enough to call every tick.
func (r *Recorder) Stats() Stats { return r.out.read() }

// Err returns nil while the recorder works, and afterwards the reason that it
// stopped, such as [eventstore.ErrFenced] or [ErrClosed]. Every commit returns the same.
// To go on, close it, open another and load the game from that.
func (r *Recorder) Err() error { return r.out.failure() }

// Wait returns once tick, or a later one, is durable. It does not sit out the flush interval.
func (r *Recorder) Wait(ctx context.Context, tick ecs.Tick) (err error) {
	defer wrap(&err, "wait for tick %d of world %q", tick, r.name)
	return r.out.wait(ctx, tick)
}

// Flush returns once every tick that has been confirmed so far is durable.
func (r *Recorder) Flush(ctx context.Context) (err error) {
	defer wrap(&err, "flush world %q", r.name)
	return r.out.flush(ctx)
}

// State returns a copy of the world as the recorder has it, in this build's
// version, with the changes that are not yet committed or durable. Its tick is
// -1 in an empty world. A partial recorder gives the resources and what is loaded.
func (r *Recorder) State() (*ecs.State, error) {
	if err := r.upgradeHead(context.Background()); err != nil {
		return nil, err
	}
	return r.timeline.view(math.MaxInt64), nil
}

// Close makes every confirmed tick durable and lets go of the world. Changes
// that were never committed, and ticks that were never confirmed, are dropped.
// If sampled values are still held back, they are stored first in a tick of
// their own, whose meta is {"worldstore":"samples"}.
//
// When ctx ends first, Close gives up and its error names the last durable
// tick. Closing again does nothing.
func (r *Recorder) Close(ctx context.Context) error {
	if r.closed {
		return nil
	}
	r.closed = true
	r.runQueuedSets()
	r.draft = &draft{}
	if err := r.encoder.drain(ctx); err != nil {
		r.out.stop(err)
	}
	healthy := r.Err() == nil
	if healthy {
		if r.rewind(r.confirmed); r.head.tick < math.MaxInt64 && len(r.timeline.sampler.withHeld(nil)) > 0 {
			r.commitPending(eventstore.Entry{Commit: ecs.Commit{Meta: samplesMeta}})
		}
	}
	err, failure := r.out.flush(ctx), r.Err()
	r.out.stop(ErrClosed)
	r.awaitShapes(ctx)
	r.stopBackground()
	r.running.Wait()
	r.encoder.wait()
	r.release(ctx)
	if err == nil && !healthy && len(r.timeline.sampler.withHeld(nil)) > 0 {
		return fmt.Errorf("close world %q: the latest sampled values are not stored: %w", r.name, failure)
	}
	if err == nil {
		if t := r.timeline; healthy && r.writer != nil && !r.cfg.Partial && t.state.Version == t.stored.version {
			t.mu.Lock()
			r.left = &closedHead{r.writer.Head(), t.state}
			t.state, t.recent = &ecs.State{Tick: noTick}, nil
			t.mu.Unlock()
		}
		return nil
	}
	s := r.Stats()
	if s.Durable == noTick {
		return fmt.Errorf("close world %q: none of its %d ticks is known to be stored: %w", r.name, s.BufferedTicks, err)
	}
	return fmt.Errorf("close world %q: %d ticks after tick %d are not known to be stored: %w", r.name, s.BufferedTicks, s.Durable, err)
}

// release gives up the lease. Failing to loses nothing: the next writer waits for it to run out.
func (r *Recorder) release(ctx context.Context) {
	if r.writer == nil {
		return
	}
	if ctx.Err() != nil {
		var cancel func()
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
	}
	if err := r.writer.Close(ctx); err != nil {
		r.cfg.Logger.Warn("could not release the world; its lease will run out", "error", err)
	}
}
