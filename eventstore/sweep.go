package eventstore

import (
	"context"
	"time"

	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// sweep deletes what no world of a family reads any more. With leftovers, it
// also finishes the sweeps of other families that were cut short.
func (s *Store) sweep(ctx context.Context, family int32, leftovers bool) error {
	var others []int32
	err := s.sweepFamily(ctx, family)
	if err == nil && leftovers {
		err = s.transact(ctx, beginRead, func(t transaction) (err error) {
			others, err = t.q.UnsweptFamilies(ctx)
			return err
		})
	}
	for i := 0; i < len(others) && err == nil; i++ {
		err = s.sweepFamily(ctx, others[i])
	}
	if err != nil {
		s.leftoversSought.Store(0)
	}
	return err
}

// leftoversDue is true once a minute, or after a sweep has failed. Looking for
// leftovers reads every family, so doing it for each of many prunes would be quadratic.
func (s *Store) leftoversDue() bool {
	minute := time.Now().Unix() / 60
	return s.leftoversSought.Swap(minute) != minute
}

// sweepFamily needs no lock to plan: forks only copy spans that exist, so a
// tick that no span covers will never be covered again.
func (s *Store) sweepFamily(ctx context.Context, family int32) error {
	var gaps []layout.Span
	var unread []int32
	err := s.transact(ctx, beginRead, func(t transaction) error {
		covered, err := t.q.SweepableSources(ctx, family)
		if gaps, unread = uncovered(covered); err == nil && len(gaps) > 0 {
			gaps, err = t.tablesOf(family).Occupied(ctx, gaps)
		}
		return err
	})
	for err == nil && len(gaps) > 0 {
		err = s.locked(ctx, beginChange, lockStorage, family, func(t transaction) error {
			reached, err := t.tablesOf(family).DeleteStart(ctx, gaps[0])
			if reached == gaps[0].To {
				gaps = gaps[1:]
			} else {
				gaps[0].From = reached + 1
			}
			return err
		})
	}
	if err == nil {
		err = classify(ctx, s.queries.SweepCrossings(ctx, family))
	}
	if err != nil || len(unread) == 0 {
		return err
	}
	// These rows go last, since they are how a later sweep finds an unfinished one.
	return s.locked(ctx, beginChange, lockStorage, family, func(t transaction) error {
		if err := t.q.DeleteWorlds(ctx, family, unread); err != nil {
			return err
		}
		return t.q.DeleteEmptyFamily(ctx, family)
	})
}

// uncovered returns the ranges that lie between the covered ones, and the sources of which nothing is covered.
func uncovered(covered []dbsqlc.SweepableSourcesRow) (gaps []layout.Span, unread []int32) {
	reached := int64(-1) // the last covered tick of this source so far
	for i, c := range covered {
		if c.FromTick == nil {
			unread = append(unread, c.World)
		} else {
			if *c.FromTick-1 > reached {
				gaps = append(gaps, layout.Span{Source: c.World, From: reached + 1, To: *c.FromTick - 1})
			}
			reached = max(reached, *c.ToTick)
		}
		if i+1 == len(covered) || covered[i+1].World != c.World {
			gaps, reached = append(gaps, spansAfter(c.World, reached)...), -1
		}
	}
	return gaps, unread
}
