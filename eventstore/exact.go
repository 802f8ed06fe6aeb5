package eventstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

// ThinnedError reports ticks at which thinning has left no exact state. It matches [ErrThinned].
type ThinnedError struct {
	World   string
	Tick    ecs.Tick // the first that was needed
	Inexact bool     // it has a commit, of [ecs.KindInexact]
	// Before and After are the nearest exact ticks. One is -1 only if a recording was cut at an inexact tick.
	Before, After ecs.Tick
}

// Error names the exact ticks on either side.
func (e *ThinnedError) Error() string {
	what := "was thinned away"
	if e.Inexact {
		what = "is inexact, since thinning left only some of its components"
	}
	nearest := fmt.Sprintf("ticks are %d and %d", e.Before, e.After)
	if e.Before < 0 && e.After < 0 {
		nearest = "tick is yet to be written"
	} else if e.Before < 0 || e.After < 0 {
		nearest = fmt.Sprintf("tick is %d", max(e.Before, e.After))
	}
	return fmt.Sprintf("tick %d of world %q %s; the nearest exact %s", e.Tick, e.World, what, nearest)
}

// Unwrap returns [ErrThinned].
func (e *ThinnedError) Unwrap() error { return ErrThinned }

// ResolveExact is [Log.Resolve] for whoever needs a state that the game really had. A time means the last exact
// commit by then. Any other position fails with a [*ThinnedError] if its tick was thinned away or is inexact.
func (l *Log) ResolveExact(ctx context.Context, position ecs.Position) (Header, error) {
	row, err := fetch(ctx, l, func(v *view) (layout.Header, error) { return v.resolveExact(ctx, position) })
	return headerOf(row), err
}

func (v *view) resolveExact(ctx context.Context, position ecs.Position) (layout.Header, error) {
	found, err := v.resolve(ctx, position)
	if err != nil {
		return found, err
	}
	if _, ok := position.Time(); ok {
		if found, err = v.exactAtOrBefore(ctx, found); err != nil {
			return found, err
		}
	}
	return found, v.checkExact(ctx, v.tickOf(position, found.Tick), found)
}

// checkExact fails with a [*ThinnedError] unless the commit found for a tick has that tick's state.
func (v *view) checkExact(ctx context.Context, tick int64, found layout.Header) error {
	if found.Kind != ecs.KindInexact {
		if found.Tick == tick {
			return nil
		}
		if next, err := v.commitsAfter(ctx, tick, 1); len(next) == 0 || !next[0].Kind.Thinned() {
			return err
		}
	}
	thinned := &ThinnedError{World: v.world.Name, Tick: ecs.Tick(tick), Inexact: found.Tick == tick, Before: -1, After: -1}
	before, err := v.exactAtOrBefore(ctx, found)
	if err != nil {
		return err
	} else if isExact(before) {
		thinned.Before = ecs.Tick(before.Tick)
	}
	after, ok, err := v.firstAfter(ctx, tick, int64(v.world.Head), isExact)
	if err != nil {
		return err
	} else if ok {
		thinned.After = ecs.Tick(after.Tick)
	}
	return thinned
}

func isExact(h layout.Header) bool { return h.Kind != ecs.KindInexact }

// exactAtOrBefore goes back from a commit to one that is exact, or else to the first.
func (v *view) exactAtOrBefore(ctx context.Context, at layout.Header) (layout.Header, error) {
	for width := int64(16); !isExact(at) && at.Tick > int64(v.world.First); width = min(2*width, layout.BatchCommits) {
		spans := v.spansOf(at.Previous-width+1, at.Previous)
		if len(spans) == 0 {
			break
		}
		earlier, err := v.tables.Headers(ctx, spans[len(spans)-1], layout.BatchCommits)
		if err != nil {
			return at, err
		} else if len(earlier) == 0 {
			return at, layout.Damagef(at.Previous, "the commit is missing")
		}
		for _, at = range slices.Backward(earlier) {
			if isExact(at) {
				break
			}
		}
	}
	return at, nil
}

// firstAfter returns the first commit after one tick, up to another, that passes a test.
func (v *view) firstAfter(ctx context.Context, after, to int64, test func(layout.Header) bool) (layout.Header, bool, error) {
	for most := 2; after < to; most = min(8*most, layout.BatchCommits) {
		later, err := v.commitsAfter(ctx, after, most)
		if err != nil || len(later) == 0 {
			return layout.Header{}, false, err
		}
		if i := slices.IndexFunc(later, test); i >= 0 {
			return later[i], later[i].Tick <= to, nil
		}
		after = later[len(later)-1].Tick
	}
	return layout.Header{}, false, nil
}

func (l privateLog) CheckUnthinned(ctx context.Context, after, to ecs.Tick) error {
	return l.read(ctx, func(v *view) error {
		stretches, err := v.stretches(ctx)
		if err != nil {
			return err
		}
		// A world that was imported has its thinned commits, oldest first, but no stretches.
		next, err := v.commitsAfter(ctx, int64(after), 1)
		if err != nil || len(next) == 0 {
			return err
		}
		for _, s := range append([]Stretch{{From: after, To: ecs.Tick(next[0].Tick)}}, stretches...) {
			c, found, err := v.firstAfter(ctx, int64(max(after, s.From-1)), int64(min(to, s.To)), func(h layout.Header) bool { return h.Kind.Thinned() })
			if found {
				whole := ""
				if len(stretches) > 0 {
					whole = fmt.Sprintf(", and the history is whole from tick %d on", stretches[len(stretches)-1].To)
				}
				err = v.checkExact(ctx, c.Previous+1, c)
				if thinned, ok := errors.AsType[*ThinnedError](err); ok {
					c.Tick = int64(thinned.After)
				} else if err != nil {
					return err
				}
				return errorf(ErrThinned, "this needs every event after tick %d, but world %q was thinned between the exact ticks %d and %d%s",
					after, v.world.Name, c.Previous, c.Tick, whole)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

// Pin returns the world as it is now, and a handle for a reader that keeps a state between
// calls. Where thinning has since taken the tick that a read of that handle starts after, or
// ends at, it fails with [ErrPruned], rather than give a net change that does not fit the state.
// After an erase its methods fail with [ErrRewound], so that a reader never mixes what that left with what it took.
func (l *Log) Pin(ctx context.Context) (*Log, World, error) {
	v, err := l.view(ctx, transaction{q: l.store.queries})
	if err != nil {
		return nil, World{}, classify(ctx, err)
	}
	return &Log{store: l.store, id: l.id, name: l.name, seen: &v.spans, generation: &v.world.Generation}, v.world, nil
}

// checkOvertaken fails with [ErrPruned] if a tick has lost its state since the world had the spans seen, unless those are nil.
func (v *view) checkOvertaken(ctx context.Context, seen *[]layout.Span, tick int64) error {
	now := v.spansOf(tick, tick)
	if seen == nil || len(now) == 0 || tick > int64(v.world.Head) || covers(*seen, now[0]) {
		return nil
	}
	found, err := v.commitAt(ctx, tick)
	if err == nil {
		err = v.checkExact(ctx, tick, found)
	}
	if errors.Is(err, ErrThinned) {
		return errorf(ErrPruned, "thinning overtook this read: %v", err)
	}
	return err
}

// checkNotThinnedSince is checkOvertaken for a whole range, however exact its ends still are.
func (v *view) checkNotThinnedSince(ctx context.Context, seen []layout.Span, from, to int64) error {
	for _, s := range v.spansOf(from+1, to) {
		if covers(seen, s) {
			continue
		}
		if thinnings, err := v.q.ListThinnings(ctx, v.family, []int32{s.Source}); err != nil {
			return err
		} else if len(thinnings) > 0 {
			return errorf(ErrPruned, "thinning overtook this read of ticks %d to %d of world %q", from, to, v.world.Name)
		}
	}
	return nil
}

func covers(spans []layout.Span, part layout.Span) bool {
	return slices.ContainsFunc(spans, func(s layout.Span) bool { return s.Source == part.Source && s.From <= part.From && part.To <= s.To })
}
