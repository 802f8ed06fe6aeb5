package projection

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/read"
	"github.com/worldstore/worldstore/projection/internal/tables"
)

// Update is one tick as a read model sees it: upcast and selected.
type Update struct {
	// Commit has the tick's events in order, with their actors. They must not be changed.
	ecs.Commit
	// Changes is their net effect, with the value before and after, ordered like [ecs.Diff].
	Changes []ecs.Change
}

// ReadModel keeps tables of the application's own, in the store's database, up to date with a world.
// Its handlers run in a transaction that also moves its checkpoint, so each tick takes effect exactly
// once, whatever crashes and however many processes run the model.
//
// A transaction can be rolled back and its ticks given again, so handlers should have no effect
// outside it. They must not commit it or roll it back. A panic in one is the run's error.
type ReadModel struct {
	// Name identifies the checkpoint within a world. Names that start with "project:" are [Project]'s.
	Name string

	// Reset empties the tables, creating them if need be. It runs before the first tick: when the
	// model is new, when the world has been rewound, when the version being read rises, and on
	// request. Use DELETE rather than TRUNCATE or DROP, and readers see the old rows meanwhile.
	Reset func(ctx context.Context, tx pgx.Tx) error

	// Apply is called for every commit in order, even one that changes nothing. The first holds all
	// that exists at the world's first tick. Several calls may share a transaction. An error ends the run.
	Apply func(ctx context.Context, tx pgx.Tx, update Update) error

	// Options say what the model sees. After changing the selection or the handlers, rebuild.
	Options
}

// RunOptions say how to run a read model. The zero value catches up with the head and returns.
type RunOptions struct {
	// Follow goes on with each new commit until the context ends, and waits out database outages.
	Follow bool
	// Rebuild starts from nothing, although there is a checkpoint.
	Rebuild bool
	// Progress, if set, is called when the checkpoint has been found and each time that it has moved.
	Progress func(Status)
}

// Status says how far a read model has got.
type Status struct {
	Name string
	// Tick is the last tick applied, and Head the world's newest that is known. Either is -1 if there is none.
	Tick, Head ecs.Tick
	// Version is that of the data applied, or 0 for as written.
	Version int
	// Rebuilt reports that this run has built the model from nothing.
	Rebuilt bool
}

// Run applies the ticks of a world that the model has not had yet, and returns how far it got, also
// with an error. When following, it returns the context's error once that ends.
//
// Reset and all the ticks up to the head share one transaction, so readers see the whole old model or
// the whole new one, and an interrupted rebuild changes nothing. That transaction has a connection
// of its own, beyond the pool's. Later transactions use the pool.
//
// The checkpoint holds [eventstore.Log.Prune] back until [Forget] removes it. A model that was built
// in a newer version than it is now run with is refused, unless options ask for a rebuild.
func (m ReadModel) Run(ctx context.Context, store *eventstore.Store, world string, options RunOptions) (Status, error) {
	if m.Reset == nil || m.Apply == nil {
		return Status{Name: m.Name, Tick: -1, Head: -1}, fmt.Errorf("%w: read model %q needs both Reset and Apply", ecs.ErrInvalid, m.Name)
	}
	if strings.HasPrefix(m.Name, projectPrefix) {
		return Status{Name: m.Name, Tick: -1, Head: -1}, fmt.Errorf("%w: read model names that start with %q are kept for Project", ecs.ErrInvalid, projectPrefix)
	}
	return runModel(ctx, store, world, m.Name, m.Options, handlers{m}, options)
}

// Statuses lists the read models of a world, those of [Project] included, by name.
func Statuses(ctx context.Context, store *eventstore.Store, world string) ([]Status, error) {
	return read.Consistently(func() ([]Status, error) {
		log, err := store.Log(ctx, world)
		if err != nil {
			return nil, err
		}
		checkpoints, err := log.Checkpoints(ctx)
		if err != nil {
			return nil, err
		}
		w, err := log.World(ctx) // second, so that no checkpoint is past the head
		if err != nil {
			return nil, err
		}
		statuses := make([]Status, len(checkpoints))
		for i, c := range checkpoints {
			statuses[i] = Status{Name: c.Name, Tick: c.Tick, Head: w.Head, Version: c.Version}
		}
		return statuses, nil
	})
}

// Forget removes a read model's checkpoint, so that it no longer holds pruning back, and its next
// run is a rebuild. Its tables stay. An unknown name is [eventstore.ErrNotFound].
func Forget(ctx context.Context, store *eventstore.Store, world, name string) error {
	log, err := store.Log(ctx, world)
	if err != nil {
		return err
	}
	return log.DeleteCheckpoint(ctx, name)
}

// handlers is a [ReadModel] as a [sink]. Its errors are marked as final, so that one from the
// application's own use of a store is not taken for news of the world being read.
type handlers struct{ model ReadModel }

func (handlers) Check(context.Context, pgx.Tx, *ecs.State) error { return nil }

func (h handlers) Rebuild(ctx context.Context, tx pgx.Tx, history iter.Seq2[[]tables.Update, error]) error {
	if err := panics.Catch(func() error { return h.model.Reset(ctx, tx) }); err != nil {
		return read.GiveUp(fmt.Errorf("reset: %w", err))
	}
	for updates, err := range history {
		if err == nil {
			err = h.Apply(ctx, tx, updates)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (h handlers) Apply(ctx context.Context, tx pgx.Tx, updates []tables.Update) error {
	for _, update := range updates {
		if err := panics.Catch(func() error { return h.model.Apply(ctx, tx, Update(update)) }); err != nil {
			return read.GiveUp(fmt.Errorf("tick %d: %w", update.Tick, err))
		}
	}
	return nil
}
