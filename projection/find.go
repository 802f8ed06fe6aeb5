package projection

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/jq"
	"github.com/worldstore/worldstore/internal/read"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// FindOptions say what [Find] looks for, and where.
type FindOptions struct {
	// When is a jq program. It is given the selected state of a tick as {"tick","entities","resources"},
	// and holds if any of its results is neither false nor null.
	When string

	// From and To are both included, and default to the whole history.
	From, To ecs.Position

	// Bisect assumes that When stays true once it is. It costs a logarithmic number of loads.
	// If the assumption fails, it may find a later tick at which When became true, or none.
	Bisect bool

	// Progress, if set, is told often how many of the range's ticks have been ruled out.
	Progress func(done, total ecs.Tick)

	Options
}

// Find returns the first commit at which a condition holds, with what that commit changed
// in the selection as its events. They keep their actors, and are upcast as the state is.
// An entity is selected at the ticks at which it matches, as in [Load]. Inexact commits are passed over.
//
// A scan costs a load and then the changes of the selection. The program runs at each
// commit that changes it, or at every commit if it may read the tick. A program that
// fails ends the search, with an error that names the tick and matches [ecs.ErrInvalid].
func Find(ctx context.Context, store *eventstore.Store, world string, options FindOptions) (commit ecs.Commit, found bool, err error) {
	program, err := jq.Compile(options.When)
	if err != nil {
		return commit, false, fmt.Errorf("when: %w", err)
	}
	var s search
	commit, err = read.Consistently(func() (ecs.Commit, error) {
		r, start, end, err := read.OpenRange(ctx, store, world, options.From, options.To, read.Options(options.Options))
		s = search{store: store, reader: r, program: program, from: start.Tick, to: end.Tick, progress: options.Progress}
		if err == nil && start.Kind == ecs.KindInexact {
			s.from, err = exactFrom(ctx, r.Log, start.Tick, true)
		}
		switch {
		case err != nil, s.from > s.to && start.Kind == ecs.KindInexact:
		case s.from > s.to:
			err = fmt.Errorf("%w: the search would start at tick %d, after its end at tick %d", ecs.ErrInvalid, s.from, s.to)
		case options.Bisect:
			err = s.bisect(ctx)
		default:
			err = s.scan(ctx)
		}
		if err != nil || !s.found {
			return ecs.Commit{}, err
		}
		return s.shownCommit(ctx)
	})
	return commit, s.found && err == nil, err
}

// search is one attempt of a [Find].
type search struct {
	store    *eventstore.Store
	reader   *read.Reader
	program  *jq.Program
	from, to ecs.Tick
	progress func(done, total ecs.Tick)

	found bool
	tick  ecs.Tick // the earliest at which the program is known to hold
}

func (s *search) report(done ecs.Tick) {
	if s.progress != nil {
		s.progress(done, s.to-s.from)
	}
}

// trials are ticks at which to run the program: a state, and the edits that lead to each from the one before.
type trials struct {
	frame ecs.Value
	ticks []ecs.Tick
	steps [][]jq.Edit
}

func (t *trials) add(tick ecs.Tick, events []ecs.Event, after *ecs.State) {
	edits := append(make([]jq.Edit, 0, 1+len(events)), jq.Edit{Path: []string{"tick"}, Value: ecs.Value(strconv.FormatInt(int64(tick), 10))})
	for _, e := range events {
		path := []string{"entities", e.Entity, e.Component}
		if e.Entity == "" {
			path = []string{"resources", e.Component}
		} else if e.Data == "" && len(after.Components(e.Entity)) == 0 {
			path = path[:2]
		}
		edits = append(edits, jq.Edit{Path: path, Value: e.Data})
	}
	t.ticks, t.steps = append(t.ticks, tick), append(t.steps, edits)
}

// try runs the program at each tick until it holds, and calls passed for those before.
func (s *search) try(ctx context.Context, t trials, passed func(ecs.Tick)) error {
	return s.program.MatchEdited(ctx, t.frame, t.steps, func(step int, holds bool, err error) error {
		if err != nil {
			return fmt.Errorf("when, at tick %d: %w", t.ticks[step], err)
		} else if holds {
			s.found, s.tick = true, t.ticks[step]
		} else {
			passed(t.ticks[step])
		}
		return nil
	})
}

// A scan hands the program a whole frame with each batch of ticks, so a batch is made to outweigh its frame.
const (
	minBatchBytes  = 64 << 10
	framesPerBatch = 8
)

func (s *search) scan(ctx context.Context) error {
	p, err := s.reader.Pipeline(ctx, s.from)
	if err != nil {
		return err
	}
	passed := func(tick ecs.Tick) { s.report(tick - s.from) }
	batch, bytes := trials{frame: jq.World(p.State())}, 0
	batch.add(s.from, nil, nil)
	everyTick := !s.program.Ignores("tick")
	var inexact []ecs.Event // since the last exact commit
	for commit, err := range s.reader.Commits(ctx, s.from, s.to) {
		if len(batch.ticks) > 0 && inexact == nil && bytes > minBatchBytes+framesPerBatch*len(batch.frame) {
			if err := s.try(ctx, batch, passed); err != nil || s.found {
				return err
			}
			batch, bytes = trials{frame: jq.World(p.State())}, 0
		}
		var shown selector.Output
		if err == nil {
			shown, err = p.Apply(ctx, commit.Commit)
		}
		if err != nil {
			// What cannot be read does not matter if the answer lies before it.
			if failure := s.try(ctx, batch, passed); failure != nil || s.found {
				return failure
			}
			return err
		}
		if commit.Kind == ecs.KindInexact {
			inexact = append(inexact, shown.Events...)
			continue
		} else if inexact != nil {
			shown.Events, inexact = append(inexact, shown.Events...), nil
		}
		if bytes += delta.Size(&shown.Commit); everyTick || len(shown.Events) > 0 {
			batch.add(shown.Tick, shown.Events, p.State())
		} else if len(batch.ticks) == 0 {
			passed(shown.Tick)
		}
	}
	return s.try(ctx, batch, passed)
}

func (s *search) bisect(ctx context.Context) error {
	options := s.reader.Options
	options.Version = s.reader.Version // an upgrade meanwhile must not change what the program sees
	// The answer lies from low up to the tick found so far.
	for low, probe := s.from, s.to; ; {
		exact, err := exactFrom(ctx, s.reader.Log, probe, false)
		if err != nil {
			return err
		}
		state, err := read.Load(ctx, s.store, s.reader.World.Name, ecs.AtTick(exact), options)
		if err != nil {
			return err
		}
		one := trials{frame: jq.World(state)}
		one.add(state.Tick, nil, nil)
		if err := s.try(ctx, one, func(ecs.Tick) { low = probe + 1 }); err != nil || !s.found || low >= s.tick {
			return err
		}
		s.report(s.to - s.from - (s.tick - low))
		probe = low + (s.tick-low)/2
	}
}

// exactFrom returns a tick itself unless it is thinned away or inexact, and then the nearest exact one before or after it.
func exactFrom(ctx context.Context, log *eventstore.Log, tick ecs.Tick, after bool) (ecs.Tick, error) {
	_, err := log.ResolveExact(ctx, ecs.AtTick(tick))
	if thinned, ok := errors.AsType[*eventstore.ThinnedError](err); ok && after && thinned.After >= 0 {
		return thinned.After, nil
	} else if ok && !after && thinned.Before >= 0 {
		return thinned.Before, nil
	}
	return tick, err
}

// shownCommit reads the commit that was found, over the state before it.
func (s *search) shownCommit(ctx context.Context) (ecs.Commit, error) {
	for commit, err := range s.reader.Log.Commits(ctx, s.tick, s.tick) {
		if err != nil {
			return ecs.Commit{}, err
		}
		var p *read.Pipeline
		if s.tick == s.reader.World.First {
			p, err = s.reader.PipelineFrom(ctx, &ecs.State{Tick: s.tick, Version: commit.Version})
		} else {
			p, err = s.reader.Pipeline(ctx, s.tick-1)
		}
		if err != nil {
			return ecs.Commit{}, err
		}
		out, err := p.Apply(ctx, commit)
		return out.Commit, err
	}
	return ecs.Commit{}, read.ErrRestart
}
