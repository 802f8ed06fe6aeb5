package ops

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/errkind"
	"github.com/worldstore/worldstore/projection"
)

// State loads a world as a frame.
func (s *Session) State(ctx context.Context, world string, at ecs.Position, options projection.Options) (ecs.Line, error) {
	state, err := projection.Load(ctx, s.Store, world, at, options)
	if err != nil {
		return ecs.Line{}, err
	}
	s.NoteThinned(ctx, world, at)
	s.CheckSelection(ctx, options, Range{world, ecs.AtTick(state.Tick), ecs.AtTick(state.Tick)})
	return ecs.Line{Commit: ecs.Commit{Tick: state.Tick, Version: state.Version}, Frame: state}, nil
}

// Diff returns the net change between two ticks or two worlds.
func (s *Session) Diff(ctx context.Context, world string, options projection.DiffOptions) ([]ecs.Change, error) {
	changes, err := projection.Diff(ctx, s.Store, world, options)
	if err == nil {
		s.NoteThinned(ctx, world, options.From)
		s.NoteThinned(ctx, cmp.Or(options.Other, world), options.To)
		s.CheckSelection(ctx, options.Options, Range{world, options.From, options.From}, Range{cmp.Or(options.Other, world), options.To, options.To})
	}
	return changes, err
}

// History yields who changed what, and when. Unless asWritten, it follows entities across renames and splits.
func (s *Session) History(ctx context.Context, r Range, query eventstore.HistoryQuery, asWritten bool) iter.Seq2[eventstore.HistoryEvent, error] {
	return func(yield func(eventstore.HistoryEvent, error) bool) {
		log, first, last, err := s.window(ctx, r)
		if err != nil {
			yield(eventstore.HistoryEvent{}, err)
			return
		}
		if first > last { // nothing happened in the window
			return
		}
		s.noteThinnedTicks(ctx, log, first, last)
		unseen := setOf([]string{query.Actor}, query.Actors)
		events, followed := log.History(ctx, first, last, query), false
		if asWritten = asWritten || len(query.Entities) == 0; !asWritten {
			events = projection.History(ctx, s.Store, r.World, first, last, query)
		}
		for event, err := range events {
			if errors.Is(err, ecs.ErrInvalid) && !asWritten { // a fault of the schema, which comes before any event
				s.warnf("the entities are not followed across versions: %v", err)
				s.History(ctx, r, query, true)(yield)
				return
			}
			followed = followed || event.Entity != "" && !slices.Contains(query.Entities, event.Entity)
			if delete(unseen, event.Actor); !yield(event, err) || err != nil {
				return
			}
		}
		if followed {
			query.Entities = nil // an old id is no misspelling
		}
		if s.CheckReads {
			chosen := ecs.Selection{Entities: query.Entities, Only: query.Components}
			s.CheckSelection(ctx, projection.Options{Selection: chosen, AsWritten: true}, Range{r.World, ecs.AtTick(first), ecs.AtTick(last)})
			s.checkActors(ctx, log, first, last, unseen)
		}
	}
}

// window resolves a range for a list of events. A time to start from is no moment
// to be shown, as it is elsewhere, so the commit before it is left out, and it may
// be earlier than the world, unless that history was pruned.
func (s *Session) window(ctx context.Context, r Range) (log *eventstore.Log, first, last ecs.Tick, err error) {
	if log, err = s.Store.Log(ctx, r.World); err != nil {
		return nil, 0, 0, err
	}
	since, timed := r.From.Time()
	if until, ok := r.To.Time(); ok && timed && until.Before(since) {
		return nil, 0, 0, errkind.Errorf(ecs.ErrInvalid, "%sfrom is %s, which is after %[1]sto, %[3]s", s.Dashes, r.From, r.To)
	}
	end, err := log.Resolve(ctx, r.To)
	if _, ok := r.To.Time(); ok && timed && beforeTheWorld(err) {
		return log, 1, 0, nil
	}
	if err != nil {
		return nil, 0, 0, err
	}
	if timed {
		// The last commit before the window, since several can share the time at which it opens.
		before, err := log.Resolve(ctx, ecs.AtTime(since.Add(-time.Microsecond)))
		if err == nil {
			return log, before.Tick + 1, end.Tick, nil
		}
		if beforeTheWorld(err) {
			r.From = ecs.First()
		}
	}
	start, err := log.Resolve(ctx, r.From)
	if err == nil && start.Tick > end.Tick {
		err = errkind.Errorf(ecs.ErrInvalid, "%sfrom is tick %d, which is after %[1]sto, tick %[3]d", s.Dashes, start.Tick, end.Tick)
	}
	return log, start.Tick, end.Tick, err
}

// beforeTheWorld reports whether a time failed to resolve only because nothing had happened yet.
func beforeTheWorld(err error) bool {
	outside, ok := errors.AsType[*eventstore.RangeError](err)
	return ok && !outside.Empty && !outside.Pruned
}

// Range is a part of a world's history, with both ends included.
type Range struct {
	World    string
	From, To ecs.Position
}

func (s *Session) resolve(ctx context.Context, r Range) (log *eventstore.Log, from, to ecs.Tick, err error) {
	if log, err = s.Store.Log(ctx, r.World); err != nil {
		return nil, 0, 0, err
	}
	start, err := log.Resolve(ctx, r.From)
	if err != nil {
		return nil, 0, 0, err
	}
	end, err := log.Resolve(ctx, r.To)
	return log, start.Tick, end.Tick, err
}

// Info describes a world in full.
func Info(ctx context.Context, log *eventstore.Log) (report.Info, error) {
	info, err := log.Info(ctx)
	if err != nil {
		return report.Info{}, err
	}
	health, err := log.Health(ctx)
	return report.NewInfo(info, health), err
}

// Find returns the first commit at which a condition holds.
func (s *Session) Find(ctx context.Context, world string, options projection.FindOptions) (commit ecs.Commit, found bool, err error) {
	if commit, found, err = projection.Find(ctx, s.Store, world, options); err == nil {
		s.CheckSelection(ctx, options.Options, Range{world, options.From, options.To})
		if found {
			options.To = ecs.AtTick(commit.Tick)
		}
		s.NoteThinnedWithin(ctx, Range{world, options.From, options.To})
	}
	return commit, found, err
}
