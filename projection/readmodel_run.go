package projection

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/postgres/sqlstate"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/projection/internal/tables"
)

// standbyPause is how long a following model stands back when another process has moved its checkpoint.
const standbyPause = time.Second

// sink is what a read model writes to. Any method may ask for a rebuild with [tables.ErrStale].
type sink interface {
	// check says whether the sink can go on from the state at its checkpoint.
	check(ctx context.Context, tx pgx.Tx, state *ecs.State) error
	rebuild(ctx context.Context, tx pgx.Tx, history iter.Seq2[[]Update, error]) error
	apply(ctx context.Context, tx pgx.Tx, updates []Update) error
}

// modelRun is one run of a read model. After any trouble it trusts nothing but the checkpoint.
type modelRun struct {
	store   *eventstore.Store
	world   string
	reading Options
	sink    sink
	options RunOptions
	retry   backoff
	opened  bool
	status  Status
}

func runModel(ctx context.Context, store *eventstore.Store, world, name string, reading Options, to sink, options RunOptions) (Status, error) {
	m := modelRun{
		store: store, world: world, reading: reading, sink: to, options: options,
		retry: backoff{log: store.Logger(), world: world}, status: Status{Name: name, Tick: -1, Head: -1},
	}
	err := m.run(ctx)
	if err != nil {
		err = fmt.Errorf("read model %q of world %q: %w", name, world, err)
	}
	return m.status, err
}

func (m *modelRun) run(ctx context.Context) error {
	if err := ecs.CheckName(m.status.Name); err != nil {
		return err
	}
	for {
		err := m.attempt(ctx)
		_, fromHandler := errors.AsType[handlerError](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case isDeadlock(err):
		case fromHandler:
			return err
		case errors.Is(err, tables.ErrStale):
			m.options.Rebuild = true
			continue
		case errors.Is(err, eventstore.ErrConflict):
			// Another process runs the model too. Racing it for every tick would mean a load for each one lost.
			if m.options.Follow && !slept(ctx, standbyPause) {
				return ctx.Err()
			}
			continue
		case errors.Is(err, errAgain), errors.Is(err, errOutdated),
			errors.Is(err, eventstore.ErrRewound), errors.Is(err, eventstore.ErrLostTicks):
			continue
		case errors.Is(err, eventstore.ErrPruned), errors.Is(err, eventstore.ErrUnavailable) && m.opened && m.options.Follow:
		default:
			return err
		}
		if err := m.retry.pause(ctx, err); err != nil {
			return err
		}
	}
}

func isDeadlock(err error) bool { return sqlstate.Of(err) == "40P01" }

func (m *modelRun) attempt(ctx context.Context) error {
	r, err := newReader(ctx, m.store, m.world, m.reading)
	if err != nil {
		return err
	}
	m.opened = true
	if r.world.Empty {
		if !m.options.Follow {
			return nil
		}
		if _, err := r.log.Wait(ctx, -1); err != nil {
			return err
		}
		return errAgain
	}
	m.status.Head = r.world.Head
	view, at, err := m.open(ctx, r)
	if err != nil {
		return err
	}
	m.report(at)

	batches := batched(r.commitsAfter(ctx, at.Tick, r.world.Head))
	if m.options.Follow {
		head, err := r.log.Resolve(ctx, ecs.Head())
		if err != nil {
			return err
		}
		feed := joinFeed(m.store, r, head)
		defer feed.leave()
		batches = feed.after(ctx, at.Tick, r.commits)
	}
	for updates, err := range m.updates(ctx, r, view, batches) {
		if err != nil {
			return err
		}
		next := at
		next.Tick = updates[len(updates)-1].Tick
		move := eventstore.CheckpointMove{From: &at, To: next, Time: updates[len(updates)-1].Time}
		if err := r.log.MoveCheckpoint(ctx, move, func(ctx context.Context, tx pgx.Tx) error { return m.sink.apply(ctx, tx, updates) }); err != nil {
			return err
		}
		at = next
		m.report(at)
	}
	return nil
}

// open returns the checkpoint and a view at it, after a rebuild if there is none to go on from.
func (m *modelRun) open(ctx context.Context, r *reader) (*selector.View, eventstore.Checkpoint, error) {
	checkpoints, err := r.log.Checkpoints(ctx)
	if err != nil {
		return nil, eventstore.Checkpoint{}, err
	}
	var found *eventstore.Checkpoint
	for i, c := range checkpoints {
		if c.Name == m.status.Name {
			found = &checkpoints[i]
			m.status.Tick, m.status.Version = c.Tick, c.Version
		}
	}
	switch {
	case found == nil || m.options.Rebuild:
	case found.Tick > r.world.Head:
		// Another process has moved it since the world was read, perhaps to a newer version.
		now, err := r.log.World(ctx)
		if err == nil && now.Head >= found.Tick {
			err = errAgain
		}
		if err != nil {
			return nil, *found, err
		}
	case r.version != 0 && found.Version > r.version:
		// Rebuilding by itself would have two builds of a game undo each other's work for ever.
		return nil, *found, fmt.Errorf("%w: it was built in version %d, which is newer than the version %d being read; use that schema, or rebuild",
			ecs.ErrInvalid, found.Version, r.version)
	case found.Version == r.version && found.Tick >= r.world.First:
		view, err := r.view(ctx, found.Tick)
		if err == nil {
			stay := eventstore.CheckpointMove{From: found, To: *found}
			err = r.log.MoveCheckpoint(ctx, stay, func(ctx context.Context, tx pgx.Tx) error { return m.sink.check(ctx, tx, view.State()) })
		}
		return view, *found, err
	}
	return m.rebuild(ctx, r, found)
}

// rebuild gives the sink all history up to the head, in one transaction.
func (m *modelRun) rebuild(ctx context.Context, r *reader, old *eventstore.Checkpoint) (*selector.View, eventstore.Checkpoint, error) {
	at := eventstore.Checkpoint{Name: m.status.Name, Tick: r.world.Head, Version: r.version}
	if err := r.checkVersion(r.world.Head, r.world.Version); err != nil {
		return nil, at, err
	}
	first, err := r.log.Resolve(ctx, ecs.AtTick(r.world.First))
	if err != nil {
		return nil, at, err
	}
	view, err := selector.NewView(ctx, &ecs.State{Version: first.Version}, r.sel, r.version)
	if err != nil {
		return nil, at, err
	}
	history := func(yield func(ecs.Commit, error) bool) {
		// Only the first commit can stand on its own, and so be a base.
		for c, err := range r.log.Commits(ctx, first.Tick, first.Tick) {
			if !yield(c, err) || err != nil {
				return
			}
		}
		r.commitsAfter(ctx, first.Tick, at.Tick)(yield)
	}
	// A rebuild replaces whatever is there, so one that was asked for need not race a running model.
	move := eventstore.CheckpointMove{From: old, Force: m.options.Rebuild, To: at, Rebuild: true}
	err = r.log.MoveCheckpoint(ctx, move, func(ctx context.Context, tx pgx.Tx) error {
		return m.sink.rebuild(ctx, tx, m.updates(ctx, r, view, batched(history)))
	})
	if err == nil {
		m.options.Rebuild, m.status.Rebuilt = false, true
	}
	return view, at, err
}

// updates passes batches of as-written commits through a view.
func (m *modelRun) updates(ctx context.Context, r *reader, view *selector.View, batches iter.Seq2[[]ecs.Commit, error]) iter.Seq2[[]Update, error] {
	affects := r.affecting()
	convert := func(batch []ecs.Commit) ([]Update, error) {
		updates := make([]Update, len(batch))
		for i, c := range batch {
			if c.Version > r.world.Version {
				return nil, errOutdated
			}
			if err := r.checkVersion(c.Tick, c.Version); err != nil {
				return nil, err
			}
			c.Events = keepEvents(c.Events, affects)
			delta, err := view.Apply(ctx, c)
			if err != nil {
				return nil, fmt.Errorf("tick %d: %w", c.Tick, err)
			}
			updates[i] = Update{Commit: delta.Commit, Changes: delta.Changes()}
		}
		return updates, nil
	}
	return func(yield func([]Update, error) bool) {
		for batch, err := range batches {
			var updates []Update
			if err == nil {
				updates, err = convert(batch)
			}
			if !yield(updates, err) || err != nil {
				return
			}
		}
	}
}

func (m *modelRun) report(at eventstore.Checkpoint) {
	m.retry.reset()
	m.status.Tick, m.status.Head, m.status.Version = at.Tick, max(m.status.Head, at.Tick), at.Version
	if m.options.Progress != nil {
		m.options.Progress(m.status)
	}
}
