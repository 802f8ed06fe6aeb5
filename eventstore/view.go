package eventstore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// commitRow is a commit as stored, without its events.
type commitRow = dbsqlc.WorldstoreCommit

// span is a range of ticks, and the number that their rows are stored under.
type span struct {
	source   int32
	from, to int64
}

// view is a world as one transaction sees it.
type view struct {
	transaction
	log    *Log
	family int32
	row    dbsqlc.WorldstoreWorld
	world  World
	spans  []span
}

func (l *Log) view(ctx context.Context, t transaction) (*view, error) {
	rows, err := t.q.GetWorld(ctx, l.id.family, l.id.world)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, l.checkName(nil)
	}
	first := rows[0]
	if err := l.checkName(first.WorldstoreWorld.Name); err != nil {
		return nil, err
	}
	v := &view{transaction: t, log: l, family: l.id.family, row: first.WorldstoreWorld}
	v.world = describe(v.row, first.ParentName, first.Live)
	for _, row := range rows {
		v.spans = append(v.spans, span{row.Source, row.FromTick, row.ToTick})
	}
	return v, nil
}

// checkName checks that the handle's world still goes by its name.
func (l *Log) checkName(stored *string) error {
	switch {
	case stored == nil:
		return noWorld(l.name)
	case *stored != l.name:
		return errorf(ErrRewound, "world %q was rewound; the history that was being used is now %q", l.name, *stored)
	}
	return nil
}

// read runs work on one consistent view.
func (l *Log) read(ctx context.Context, work func(*view) error) error {
	return l.within(ctx, beginRead, nil, work)
}

// change runs work under the family's lock, which keeps every span and segment as work finds it.
func (l *Log) change(ctx context.Context, work func(*view) error) error {
	return l.within(ctx, beginChange, (*dbsqlc.Queries).LockFamily, work)
}

func (l *Log) within(ctx context.Context, begin string, lock func(*dbsqlc.Queries, context.Context, int32) error, work func(*view) error) error {
	err := l.store.transact(ctx, begin, func(t transaction) error {
		if lock != nil {
			if err := lock(t.q, ctx, l.id.family); err != nil {
				return err
			}
		}
		v, err := l.view(ctx, t)
		if err != nil {
			return err
		}
		return work(v)
	})
	if errors.Is(err, ErrCorrupt) {
		return fmt.Errorf("world %q: %w", l.name, err)
	}
	return err
}

// spansOf returns the parts of the spans that lie in a range, oldest first.
func (v *view) spansOf(from, to int64) []span {
	var spans []span
	for _, s := range v.spans {
		if s.from, s.to = max(s.from, from), min(s.to, to); s.from <= s.to {
			spans = append(spans, s)
		}
	}
	return spans
}

// checkSpans checks that the spans leave out no tick, from the first on. A read
// would otherwise pass over what a fork inherits and give a wrong state.
func (v *view) checkSpans() error {
	next := int64(v.world.First)
	for _, s := range v.spans {
		if s.from > next {
			break
		}
		if s.to == math.MaxInt64 {
			return nil
		}
		next = s.to + 1
	}
	return damagef(next, "the record of where this tick is stored is missing")
}

func (v *view) outOfRange(position ecs.Position, early bool) error {
	w := v.world
	return &RangeError{World: w.Name, Position: position, First: w.First, Head: w.Head, Empty: w.Empty, Pruned: early && v.row.Pruned}
}

// resolve returns the commit that a position means.
func (v *view) resolve(ctx context.Context, position ecs.Position) (commitRow, error) {
	if v.world.Empty {
		return commitRow{}, v.outOfRange(position, false)
	}
	if err := v.checkSpans(); err != nil {
		return commitRow{}, err
	}
	first, head := int64(v.world.First), int64(v.world.Head)
	tick := first
	var err error
	if n, ok := position.Tick(); ok {
		tick = int64(n)
	} else if n, ok := position.BeforeHead(); ok {
		tick = head - int64(n)
	} else if at, ok := position.Time(); ok {
		tick, err = v.q.FindTime(ctx, dbsqlc.FindTimeParams{Family: v.family, World: v.row.World, Low: first, High: head, Wanted: at})
	} else if name, ok := position.Tag(); ok {
		tick, err = v.tag(ctx, name)
	}
	if err != nil {
		return commitRow{}, err
	}
	if tick < first || tick > head {
		return commitRow{}, v.outOfRange(position, tick < first)
	}
	return v.commitAt(ctx, tick)
}

// commitAt returns the last commit at or before a tick that is in range.
func (v *view) commitAt(ctx context.Context, tick int64) (commitRow, error) {
	for _, s := range slices.Backward(v.spansOf(0, tick)) {
		row, err := v.q.LastCommit(ctx, v.family, s.source, s.from, s.to)
		if isNoRows(err) {
			continue
		}
		if err != nil || row.Tick == tick {
			return row, err
		}
		return row, v.checkGap(ctx, row.Tick, tick)
	}
	return commitRow{}, damagef(int64(v.world.First), "the commit is missing")
}

// checkGap tells a gap that the game left from a commit that has gone missing.
func (v *view) checkGap(ctx context.Context, found, tick int64) error {
	missing := int64(v.world.Head)
	for _, s := range v.spansOf(tick, missing) {
		next, err := v.listCommits(ctx, s, 1)
		if err != nil {
			return err
		}
		if len(next) > 0 {
			missing = next[0].Previous
			break
		}
	}
	if missing != found {
		return damagef(missing, "the commit is missing")
	}
	return nil
}

func (v *view) listCommits(ctx context.Context, s span, most int32) ([]commitRow, error) {
	return v.q.ListCommits(ctx, dbsqlc.ListCommitsParams{Family: v.family, World: s.source, FromTick: s.from, ToTick: s.to, Most: most})
}
