package ops

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/age"
	"github.com/worldstore/worldstore/internal/base/errkind"
	"github.com/worldstore/worldstore/internal/base/glob"
	"github.com/worldstore/worldstore/internal/base/suggest"
	"github.com/worldstore/worldstore/internal/private"
)

// NoteThinned warns of each position at which a read gets no exact state. Like the checks of names, it only gives advice.
func (s *Session) NoteThinned(ctx context.Context, world string, positions ...ecs.Position) {
	for _, at := range slices.Compact(positions) {
		if n, ok := at.BeforeHead(); ok && n == 0 || at == ecs.First() {
			continue
		}
		log, err := s.Store.Log(ctx, world)
		if err != nil {
			return
		}
		exact, err := log.ResolveExact(ctx, at)
		if _, byTime := at.Time(); byTime && err == nil {
			if shown, _ := log.Resolve(ctx, at); shown.Tick > exact.Tick {
				_, err = log.ResolveExact(ctx, ecs.AtTick(shown.Tick))
			}
		}
		if errors.Is(err, eventstore.ErrThinned) {
			s.Warn(err.Error())
		}
	}
}

// NoteThinnedWithin warns if a range lacks events that thinning removed. It only gives advice.
func (s *Session) NoteThinnedWithin(ctx context.Context, r Range) {
	r.From = cmp.Or(r.From, ecs.First())
	if log, first, last, err := s.window(ctx, r); err == nil && first <= last {
		s.noteThinnedTicks(ctx, log, first, last)
	}
}

func (s *Session) noteThinnedTicks(ctx context.Context, log *eventstore.Log, first, last ecs.Tick) {
	if errors.Is(private.LogOf(log).CheckUnthinned(ctx, first-1, last), eventstore.ErrThinned) {
		s.warnf("some of this history was thinned, and has only each interval's net change and the events of kept components")
	}
}

// Thin thins a world's history before a position, or only says what would go.
func (s *Session) Thin(ctx context.Context, log *eventstore.Log, before ecs.Position, every string, keep []string, dryRun bool) (report.Thin, error) {
	step, err := eventstore.ParseStep(every)
	if err != nil {
		return report.Thin{}, err
	}
	// A misspelt name would lose the very events that were meant to stay.
	if missing, hint, err := unknownComponent(ctx, log, keep); err != nil {
		return report.Thin{}, err
	} else if missing != "" {
		return report.Thin{}, errkind.Errorf(ecs.ErrInvalid, "%skeep-component %q matches nothing in world %q%s", s.Dashes, missing, log.Name(), hint)
	}
	r, err := log.Thin(ctx, before, eventstore.ThinOptions{Every: step, KeepComponents: keep, DryRun: dryRun})
	return report.NewThin(log.Name(), r, dryRun), err
}

// unknownComponent returns the first of some names of which a world has no event, with a hint at what was meant.
func unknownComponent(ctx context.Context, log *eventstore.Log, components []string) (missing, hint string, err error) {
	w, err := log.World(ctx)
	if err != nil || w.Empty {
		return "", "", err
	}
next:
	for _, name := range components {
		for _, err := range log.History(ctx, w.First, w.Head, eventstore.HistoryQuery{Filter: eventstore.Filter{Components: []string{name}}}) {
			if err != nil {
				return "", "", err
			}
			continue next
		}
		state, err := log.State(ctx, ecs.Head(), eventstore.Filter{})
		if err != nil {
			return "", "", err
		}
		known := names{nameSet{}, nameSet{}, nameSet{}}
		known.markState(state, add)
		return name, suggest.Hint(name, maps.Keys(known.components)), nil
	}
	return "", "", nil
}

// Retain stores a policy, given as users write it. It warns if no world fits, or if the first that does lacks a kept component.
func (s *Session) Retain(ctx context.Context, pattern, tiers, compactAfter string, keep []string) (_ report.Policy, err error) {
	policy := eventstore.Policy{Pattern: pattern, KeepComponents: keep}
	if policy.Tiers, err = eventstore.ParseTiers(tiers); err != nil {
		return report.Policy{}, err
	}
	if after, ok := age.Parse(compactAfter); ok && after > 0 {
		policy.CompactAfter = after
	} else if compactAfter != "" {
		return report.Policy{}, errkind.Errorf(ecs.ErrInvalid, "%scompact-after is %.40q; write an age above 0, as in 90s, 10m or 1d", s.Dashes, compactAfter)
	}
	worlds, err := s.Store.Worlds(ctx)
	if err != nil {
		return report.Policy{}, err
	}
	if _, err := s.Pattern(ctx, pattern); err != nil {
		return report.Policy{}, err
	}
	if policy, err = s.Store.SetPolicy(ctx, policy); err != nil {
		return report.Policy{}, err
	}
	if i := slices.IndexFunc(worlds, func(w eventstore.World) bool { return glob.Match(policy.Pattern, w.Name) }); i < 0 {
		s.warnf("no world fits %q yet", pattern)
	} else if log, err := s.Store.Log(ctx, worlds[i].Name); err == nil {
		if missing, hint, _ := unknownComponent(ctx, log, keep); missing != "" {
			s.warnf("the component %q matches nothing in world %q yet%s", missing, log.Name(), hint)
		}
	}
	return report.NewPolicy(policy), nil
}
