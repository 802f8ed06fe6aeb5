package eventstore

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/pgcopy"
	"github.com/worldstore/worldstore/internal/dbsqlc"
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
func (l *Log) Prune(ctx context.Context, before ecs.Position, options PruneOptions) (report PruneReport, err error) {
	run := l.change
	if options.DryRun {
		run = l.read
	}
	err = run(ctx, func(v *view) error {
		var base commitRow
		var err error
		if base, report, err = v.planPrune(ctx, before); err != nil || options.DryRun || report.Commits == 0 {
			return err
		}
		return v.rebase(ctx, base)
	})
	if err != nil || options.DryRun {
		return report, err
	}
	if err := l.store.sweep(ctx, l.id.family); err != nil {
		return report, fmt.Errorf("world %q is pruned, but not all the space is freed yet: %w", l.name, err)
	}
	return report, nil
}

func (v *view) planPrune(ctx context.Context, before ecs.Position) (base commitRow, report PruneReport, err error) {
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
	report.First = ecs.Tick(base.Tick)
	if base.Tick > first.Tick {
		report.Events = base.TotalEvents - int64(base.Events) - first.TotalEvents + int64(first.Events)
	}
	for _, s := range v.spansOf(0, base.Tick-1) {
		commits, err := v.q.CountCommits(ctx, v.family, s.source, s.from, s.to)
		if err != nil {
			return base, report, err
		}
		report.Commits += commits
	}
	return base, report, nil
}

// rebase makes a commit the world's first. The base is stored under a number of
// its own, because a fork may still read the commit that it stands in for.
func (v *view) rebase(ctx context.Context, row commitRow) error {
	// A load may not read the commit itself, and the base must not give a new checksum to a damaged one.
	b, err := v.nextBatch(ctx, row.Tick, row.Tick)
	if err == nil {
		_, err = v.readBatch(ctx, b)
	}
	if err != nil {
		return err
	}
	state, err := v.load(ctx, row, sieve{})
	if err != nil {
		return err
	}
	base := commitOf(row)
	base.Kind, base.Events = ecs.KindBase, make([]ecs.Event, 0, state.NumValues())
	for _, id := range append([]string{""}, state.IDs()...) {
		for _, c := range state.Components(id) {
			base.Events = append(base.Events, ecs.Event{Entity: id, Component: c.Name, Data: c.Value})
		}
	}
	if row.World, err = v.q.NewWorldID(ctx); err != nil {
		return err
	}
	row.Previous, row.Kind, row.Events = -1, string(base.Kind), int32(len(base.Events))
	row.Checksum, row.Size = measure(&base)

	tables := []*pgcopy.Table{encodeCommits([]commitRow{row})}
	if row.Size > maxPackedSize {
		tables = append(tables, encodeRows(v.family, row.World, []ecs.Commit{base}, row.Size))
	} else {
		tables = append(tables, encodeSegment(v.family, row.World, []ecs.Commit{base}, true)...)
	}
	if err := v.copyAll(ctx, tables); err != nil {
		return err
	}
	if err := v.q.AddWorld(ctx, dbsqlc.AddWorldParams{Family: v.family, World: row.World, Version: row.Version}); err != nil {
		return err
	}

	spans := []span{{row.World, row.Tick, row.Tick}}
	if row.Tick < math.MaxInt64 {
		spans = append(spans, v.spansOf(row.Tick+1, math.MaxInt64)...)
	}
	if err := v.q.DeleteSpans(ctx, v.family, v.row.World); err != nil {
		return err
	}
	if err := v.addSpans(ctx, v.log.id, spans); err != nil {
		return err
	}
	// Last, because the writer waits for this row.
	return v.q.SetFirst(ctx, row.Tick, v.family, v.row.World)
}
