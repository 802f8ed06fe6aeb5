package eventstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

// PruneOptions holds the settings of [Log.Prune].
type PruneOptions struct {
	// DryRun only reports what would go.
	DryRun bool
}

// PruneReport says what [Log.Prune] discarded, or would.
type PruneReport struct {
	First           ecs.Tick // the oldest commit that is kept
	Commits, Events int64    // before it
	HeldBy          string   // the tag or read model that stopped the prune short of its position, in words; or ""
}

// Prune discards the history before a position. The commit there becomes a base
// commit that holds every live value, and earlier ticks fail with [ErrPruned].
// It stops at the oldest tag or read-model checkpoint, and forks keep what they
// inherit. The change is atomic, and safe beside a writer and readers; the space
// is then freed in bounded steps, which running it again will finish.
func (l *Log) Prune(ctx context.Context, before ecs.Position, options PruneOptions) (PruneReport, error) {
	return l.prune(ctx, before, options, "prune")
}

func (l *Log) prune(ctx context.Context, before ecs.Position, options PruneOptions, action string) (report PruneReport, err error) {
	err = rewrite(ctx, l, func(v *view) (_ *ownCopy, err error) {
		var base layout.Header
		if base, report, err = v.planPrune(ctx, before); err != nil || options.DryRun || report.Commits == 0 {
			return nil, err
		}
		return v.baseCommit(ctx, base, action)
	}, l.publishOwnCopy)
	if err != nil || options.DryRun {
		return report, err
	}
	if err := l.store.sweep(ctx, l.id.family, l.store.leftoversDue()); err != nil {
		return report, fmt.Errorf("world %q is pruned, but not all the space is freed yet: %w", l.name, err)
	}
	return report, nil
}

func (v *view) planPrune(ctx context.Context, before ecs.Position) (base layout.Header, report PruneReport, err error) {
	first, err := v.resolve(ctx, ecs.First())
	if err != nil {
		return base, report, err
	}
	// A retention policy that reaches back before the first commit has nothing to do yet.
	_, byTime := before.Time()
	_, byDistance := before.BeforeHead()
	if base, err = v.resolve(ctx, before); errors.Is(err, ErrOutOfRange) && (byTime || byDistance) {
		base = first
	} else if err != nil {
		return base, report, err
	}

	holds, err := v.q.OldestHold(ctx, v.family, v.row.World)
	if err != nil {
		return base, report, err
	}
	if len(holds) > 0 && holds[0].Tick < base.Tick {
		report.HeldBy = fmt.Sprintf("%s %q", holds[0].Kind, holds[0].Name)
		if base, err = v.commitAt(ctx, max(holds[0].Tick, first.Tick)); err != nil {
			return base, report, err
		}
	}
	if base, err = v.exactAtOrBefore(ctx, base); err != nil {
		return base, report, err
	}
	report.First = ecs.Tick(base.Tick)
	if report.Events, err = v.countEvents(ctx, 0, base.Tick-1); err != nil {
		return base, report, err
	}
	for _, s := range v.spansOf(0, base.Tick-1) {
		commits, err := v.tables.CountCommits(ctx, s)
		if err != nil {
			return base, report, err
		}
		report.Commits += commits
	}
	return base, report, nil
}

// baseCommit returns what takes the place of the history up to a commit: that commit, holding every live value.
func (v *view) baseCommit(ctx context.Context, last layout.Header, action string) (*ownCopy, error) {
	// A load may not read the commit itself, and the base must not give a new checksum to a damaged one.
	if _, _, err := v.readBatch(ctx, last.Tick, last.Tick); err != nil {
		return nil, err
	}
	state, err := v.load(ctx, last, layout.Filter{})
	if err != nil {
		return nil, err
	}
	header := last
	header.Previous, header.Kind = -1, ecs.KindBase
	base := header.Commit()
	base.Events = eventsOf(state)
	header.Events = int32(len(base.Events))
	header.Checksum, header.Size = layout.Measure(&base)
	return &ownCopy{from: int64(v.world.First), last: last, headers: []layout.Header{header}, commits: []ecs.Commit{base}, action: action}, nil
}

// eventsOf returns an event for each value of a state, in order.
func eventsOf(state *ecs.State) []ecs.Event {
	events := make([]ecs.Event, 0, state.NumValues())
	for _, id := range append([]string{""}, state.IDs()...) {
		for _, c := range state.Components(id) {
			events = append(events, ecs.Event{Entity: id, Component: c.Name, Data: c.Value})
		}
	}
	return events
}
