package projection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/postgres/sqlstate"
	"github.com/worldstore/worldstore/internal/read"
	"github.com/worldstore/worldstore/projection/internal/tables"
)

// standbyPause is how long a following model stands back when another process has moved its checkpoint.
const standbyPause = time.Second

// sink is what a read model writes to. Any method may ask for a rebuild with [tables.ErrStale].
type sink interface {
	// Check says whether the sink can go on from the state at its checkpoint.
	Check(ctx context.Context, tx pgx.Tx, state *ecs.State) error
	Rebuild(ctx context.Context, tx pgx.Tx, history iter.Seq2[[]tables.Update, error]) error
	Apply(ctx context.Context, tx pgx.Tx, updates []tables.Update) error
}

// modelRun is one run of a read model. After any trouble it trusts nothing but the checkpoint.
type modelRun struct {
	loop    read.Loop
	sink    sink
	options RunOptions
	status  Status
}

func runModel(ctx context.Context, store *eventstore.Store, world, name string, reading Options, to sink, options RunOptions) (Status, error) {
	m := modelRun{
		loop: read.Loop{Store: store, World: world, Options: read.Options(reading), Follow: options.Follow},
		sink: to, options: options, status: Status{Name: name, Tick: -1, Head: -1},
	}
	err := ecs.CheckName(name)
	if err == nil {
		err = m.loop.Run(ctx, func(ctx context.Context, r *read.Reader) error {
			return m.judge(ctx, panics.Log(store.Logger(), panics.Catch(func() error { return m.attempt(ctx, r) })))
		})
	}
	if err != nil {
		err = fmt.Errorf("read model %q of world %q: %w", name, world, err)
	}
	return m.status, err
}

// judge tells the loop what to do about the errors that only a read model meets.
func (m *modelRun) judge(ctx context.Context, err error) error {
	const deadlock, lockTimeout = "40P01", "55P03"
	_, fromHandler := errors.AsType[read.Final](err)
	switch state := sqlstate.Of(err); {
	case state == deadlock, state == lockTimeout && m.options.Follow:
		return read.TryLater(err)
	case fromHandler:
	case errors.Is(err, eventstore.ErrPruned):
		return read.TryLater(err)
	case errors.Is(err, tables.ErrStale):
		m.options.Rebuild = true
		return read.ErrRestart
	case errors.Is(err, eventstore.ErrConflict) && m.options.Follow:
		// Another process runs the model too. Racing it for every tick would mean a load for each one lost.
		return cmp.Or(retry.Sleep(ctx, standbyPause/2+rand.N(standbyPause/2)), read.ErrRestart)
	case errors.Is(err, eventstore.ErrConflict):
		return read.ErrRestart
	}
	return err
}

func (m *modelRun) attempt(ctx context.Context, r *read.Reader) error {
	if r.World.Empty && m.options.Follow {
		return r.AwaitFirstCommit(ctx)
	} else if r.World.Empty {
		return nil
	}
	m.status.Head = r.World.Head
	p, at, err := m.open(ctx, r)
	if err != nil {
		return err
	}
	m.report(at)

	batches := read.Batched(r.Commits(ctx, at.Tick, r.World.Head))
	if m.options.Follow {
		live, err := r.Subscribe(ctx)
		if err != nil {
			return err
		}
		defer live.Close()
		batches = live.After(ctx, r, at.Tick)
	}
	for batch, err := range batches {
		updates, err := updatesOf(ctx, r, p, batch, err)
		if err != nil {
			return err
		}
		last, next := batch[len(batch)-1], at
		next.Tick = last.Tick
		move := eventstore.CheckpointMove{From: &at, To: next, Time: last.Time, Checksum: last.Checksum}
		if err := r.Log.MoveCheckpoint(ctx, move, func(ctx context.Context, tx pgx.Tx) error { return m.sink.Apply(ctx, tx, updates) }); err != nil {
			return err
		}
		at = next
		m.report(at)
	}
	return nil
}

// open returns the checkpoint and a pipeline at it, after a rebuild if there is none to go on from.
func (m *modelRun) open(ctx context.Context, r *read.Reader) (*read.Pipeline, eventstore.Checkpoint, error) {
	checkpoints, err := r.Log.Checkpoints(ctx)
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
	case found.Tick > r.World.Head:
		// Another process has moved it since the world was read, perhaps to a newer version.
		now, err := r.Log.World(ctx)
		if err == nil && now.Head >= found.Tick {
			err = read.ErrRestart
		}
		if err != nil {
			return nil, *found, err
		}
	case r.Version != 0 && found.Version > r.Version:
		// Rebuilding by itself would have two builds of a game undo each other's work for ever.
		return nil, *found, fmt.Errorf("%w: it was built in version %d, which is newer than the version %d being read; use that schema, or rebuild",
			ecs.ErrInvalid, found.Version, r.Version)
	case found.Version == r.Version && found.Tick >= r.World.First:
		p, err := r.Pipeline(ctx, found.Tick)
		if err == nil {
			stay := eventstore.CheckpointMove{From: found, To: *found}
			err = r.Log.MoveCheckpoint(ctx, stay, func(ctx context.Context, tx pgx.Tx) error { return m.sink.Check(ctx, tx, p.State()) })
		}
		return p, *found, err
	}
	return m.rebuild(ctx, r, found)
}

// rebuild gives the sink all history up to the head, in one transaction.
func (m *modelRun) rebuild(ctx context.Context, r *read.Reader, old *eventstore.Checkpoint) (*read.Pipeline, eventstore.Checkpoint, error) {
	at := eventstore.Checkpoint{Name: m.status.Name, Tick: r.World.Head, Version: r.Version}
	if err := r.CheckVersion(r.World.Head, r.World.Version); err != nil {
		return nil, at, err
	}
	first, err := r.Log.Resolve(ctx, ecs.AtTick(r.World.First))
	if err != nil {
		return nil, at, err
	}
	p, err := r.PipelineFrom(ctx, &ecs.State{Version: first.Version})
	if err != nil {
		return nil, at, err
	}
	commits := func(yield func(read.Commit, error) bool) {
		// Only the first commit can stand on its own, and so be a base.
		for c, err := range r.Log.Commits(ctx, first.Tick, first.Tick) {
			if !yield(read.Commit{Commit: c}, err) || err != nil {
				return
			}
		}
		r.Commits(ctx, first.Tick, at.Tick)(yield)
	}
	history := func(yield func([]tables.Update, error) bool) {
		for batch, err := range read.Batched(commits) {
			if updates, err := updatesOf(ctx, r, p, batch, err); !yield(updates, err) || err != nil {
				return
			}
		}
	}
	// A rebuild replaces whatever is there, so one that was asked for need not race a running model.
	move := eventstore.CheckpointMove{From: old, Force: m.options.Rebuild, To: at, Rebuild: true}
	err = r.Log.MoveCheckpoint(ctx, move, func(ctx context.Context, tx pgx.Tx) error { return m.sink.Rebuild(ctx, tx, history) })
	if err == nil {
		m.options.Rebuild, m.status.Rebuilt = false, true
	}
	return p, at, err
}

// updatesOf passes a batch of commits through a pipeline, unless reading the batch failed.
func updatesOf(ctx context.Context, r *read.Reader, p *read.Pipeline, batch []read.Commit, failed error) ([]tables.Update, error) {
	updates := make([]tables.Update, len(batch))
	for i, c := range batch {
		if c.Version > r.World.Version {
			return nil, read.ErrRestart
		}
		out, err := p.Apply(ctx, c.Commit)
		if err != nil {
			return nil, err
		}
		updates[i] = tables.Update{Commit: out.Commit, Changes: out.Shown.Changes()}
	}
	return updates, failed
}

func (m *modelRun) report(at eventstore.Checkpoint) {
	m.loop.Progressed()
	m.status.Tick, m.status.Head, m.status.Version = at.Tick, max(m.status.Head, at.Tick), at.Version
	if m.options.Progress != nil {
		m.options.Progress(m.status)
	}
}
