package eventstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// view is a world as one transaction sees it.
type view struct {
	transaction
	tables layout.Tables
	log    *Log
	family int32
	row    dbsqlc.WorldstoreWorld
	world  World
	spans  []layout.Span

	erasedFrom, erasedTo *int64 // nil until an erase has changed a tick
	eraseAtWork          bool   // an erase holds its lease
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
	if err := cmp.Or(l.checkName(first.WorldstoreWorld.Name), l.checkGeneration(first.Generation)); err != nil {
		return nil, err
	}
	v := &view{transaction: t, tables: t.tablesOf(l.id.family), log: l, family: l.id.family, row: first.WorldstoreWorld}
	v.world = describe(v.row, first.ParentName, first.Live)
	v.world.Generation, v.world.Erasing = first.Generation, first.Unfinished
	v.erasedFrom, v.erasedTo, v.eraseAtWork = first.ErasedFrom, first.ErasedTo, first.Erasing
	for _, row := range rows {
		v.spans = append(v.spans, layout.Span{Source: row.Source, From: row.FromTick, To: row.ToTick})
	}
	return v, nil
}

func (t transaction) tablesOf(family int32) layout.Tables {
	return layout.In(t.tx, unnamed{t.tx}, family, func(ctx context.Context) (int, error) { return t.store.formatIn(ctx, t.q) })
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

// fetch is [Log.read] for work with a result, which is zero if it fails.
func fetch[T any](ctx context.Context, l *Log, work func(*view) (T, error)) (result T, err error) {
	err = l.read(ctx, func(v *view) (err error) {
		result, err = work(v)
		return err
	})
	if err != nil {
		return *new(T), err
	}
	return result, nil
}

// change runs work under the family's lock, which keeps every span and segment as work finds it.
func (l *Log) change(ctx context.Context, work func(*view) error) error {
	return l.within(ctx, beginChange, lockFamily, work)
}

// A familyLock locks a family's row until the transaction ends.
type familyLock func(*dbsqlc.Queries, context.Context, int32) error

// lockStorage is for work that changes how ticks are stored, and not which are kept. It holds up no snapshot.
var lockStorage familyLock = (*dbsqlc.Queries).LockFamilyStorage

// lockFamily is for a few short statements. The family's snapshots, and then its appends,
// wait for this lock, so the server soon ends a transaction whose process stalls with it.
func lockFamily(q *dbsqlc.Queries, ctx context.Context, family int32) error {
	if err := q.LimitIdle(ctx, "5s"); err != nil {
		return err
	}
	return q.LockFamily(ctx, family)
}

// locked runs work in a transaction that first takes a lock on a family, unless that is nil.
func (s *Store) locked(ctx context.Context, begin string, lock familyLock, family int32, work func(transaction) error) error {
	return s.transact(ctx, begin, func(t transaction) error {
		if lock != nil {
			if err := lock(t.q, ctx, family); err != nil {
				return err
			}
		}
		return work(t)
	})
}

// within is [Store.locked] for work on a view. It waits out an erase that is in work's way.
func (l *Log) within(ctx context.Context, begin string, lock familyLock, work func(*view) error) error {
	try := func(t transaction) error {
		v, err := l.view(ctx, t)
		if err != nil {
			return err
		}
		return work(v)
	}
	err := l.store.locked(ctx, begin, lock, l.id.family, try)
	for errors.Is(err, errErasing) {
		if err = retry.Sleep(ctx, erasingPause); err == nil {
			err = l.store.locked(ctx, begin, lock, l.id.family, try)
		}
	}
	if errors.Is(err, ErrCorrupt) {
		return fmt.Errorf("world %q: %w", l.name, err)
	}
	return err
}

// spansOf returns the parts of the spans that lie in a range, oldest first.
func (v *view) spansOf(from, to int64) []layout.Span {
	var spans []layout.Span
	for _, s := range v.spans {
		if s.From, s.To = max(s.From, from), min(s.To, to); s.From <= s.To {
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
		if s.From > next {
			break
		}
		if s.To == math.MaxInt64 {
			return nil
		}
		next = s.To + 1
	}
	return layout.Damagef(next, "the record of where this tick is stored is missing")
}

func (v *view) outOfRange(position ecs.Position, early bool) error {
	w := v.world
	return &RangeError{World: w.Name, Position: position, First: w.First, Head: w.Head, Empty: w.Empty, Pruned: early && v.row.Pruned}
}

func (t transaction) addSpans(ctx context.Context, id WorldID, spans []layout.Span) error {
	sources, from, to := layout.Columns(spans)
	return t.q.AddSpans(ctx, dbsqlc.AddSpansParams{Family: id.family, World: id.world, Sources: sources, FromTicks: from, ToTicks: to})
}

// stillHas reports whether a commit that was read earlier is still part of the history. A
// prune may have discarded it, and after a failover it may have been written again.
func (v *view) stillHas(ctx context.Context, read layout.Header) (bool, error) {
	spans := v.spansOf(read.Tick, read.Tick)
	if len(spans) == 0 || spans[0].Source != read.Source {
		return false, nil
	}
	now, found, err := v.tables.LastHeader(ctx, spans[0])
	return found && now.Epoch == read.Epoch, err
}
