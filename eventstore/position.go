package eventstore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

// clockSlack is how far a commit's time may be after the database's clock, or
// before an earlier commit's, and still be believed. SQL's find_time and bisect_time agree.
const clockSlack = time.Hour

// Resolve returns the commit that a position means. It fails with a
// [*RangeError] outside the history, and with [ErrNotFound] for an unknown tag.
func (l *Log) Resolve(ctx context.Context, position ecs.Position) (Header, error) {
	row, err := fetch(ctx, l, func(v *view) (layout.Header, error) { return v.resolve(ctx, position) })
	return headerOf(row), err
}

// resolve returns the commit that a position means, and logs any doubt about a time.
func (v *view) resolve(ctx context.Context, position ecs.Position) (layout.Header, error) {
	if v.world.Empty {
		return layout.Header{}, v.outOfRange(position, false)
	}
	if err := v.checkSpans(); err != nil {
		return layout.Header{}, err
	}
	first, head := int64(v.world.First), int64(v.world.Head)
	tick := v.tickOf(position, first)
	var err error
	if at, ok := position.Time(); ok {
		tick, err = v.tables.FindTime(ctx, v.row.World, first, head, at)
	} else if name, ok := position.Tag(); ok {
		tick, err = v.tag(ctx, name)
	}
	if err != nil {
		return layout.Header{}, err
	}
	if tick < first || tick > head {
		return layout.Header{}, v.outOfRange(position, tick < first)
	}
	found, err := v.commitAt(ctx, tick)
	if err != nil {
		return found, err
	}
	warning, err := v.timeWarning(ctx, position, found)
	if warning != "" {
		v.log.store.logger.WarnContext(ctx, warning, "world", v.world.Name)
	}
	return found, err
}

// tickOf returns the tick of a position that counts ticks, which need not have a commit, or else another.
func (v *view) tickOf(position ecs.Position, otherwise int64) int64 {
	if n, ok := position.Tick(); ok {
		return int64(n)
	} else if n, ok := position.BeforeHead(); ok {
		return int64(v.world.Head - n)
	}
	return otherwise
}

// commitAt returns the last commit at or before a tick that is in range.
func (v *view) commitAt(ctx context.Context, tick int64) (layout.Header, error) {
	for _, s := range slices.Backward(v.spansOf(0, tick)) {
		row, found, err := v.tables.LastHeader(ctx, s)
		if err == nil && !found {
			continue
		}
		if err != nil || row.Tick == tick {
			return row, err
		}
		// The next commit tells a gap that the game left from a commit that has gone missing.
		expected := int64(v.world.Head)
		next, err := v.commitsAfter(ctx, tick, 1)
		if len(next) > 0 {
			expected = next[0].Previous
		}
		if err == nil && expected != row.Tick {
			err = layout.Damagef(expected, "the commit is missing")
		}
		return row, err
	}
	return layout.Header{}, layout.Damagef(int64(v.world.First), "the commit is missing")
}

// commitsAfter returns the first commits after a tick.
func (v *view) commitsAfter(ctx context.Context, tick int64, most int) (found []layout.Header, err error) {
	if tick >= int64(v.world.Head) {
		return nil, nil
	}
	for _, s := range v.spansOf(tick+1, int64(v.world.Head)) {
		next, err := v.tables.Headers(ctx, s, int32(most-len(found)))
		if found = append(found, next...); err != nil || len(found) == most {
			return found, err
		}
	}
	return found, nil
}

// firstWhere bisects for the first commit from a tick on that passes a test, given one that does.
func (v *view) firstWhere(ctx context.Context, low int64, passing layout.Header, test func(layout.Header) bool) (layout.Header, error) {
	for passing.Previous >= low {
		middle := low + (passing.Previous-low)/2
		if c, err := v.commitAt(ctx, middle); err != nil {
			return c, err
		} else if test(c) {
			passing = c
		} else {
			low = middle + 1
		}
	}
	return passing, nil
}

// lastWhere bisects for the last commit from a tick on that passes a test, or returns -1.
func (v *view) lastWhere(ctx context.Context, low int64, test func(layout.Header) (bool, error)) (int64, error) {
	best := int64(-1)
	for high, probe := int64(v.world.Head), low; low <= high; probe = low + (high-low)/2 {
		c, err := v.commitAt(ctx, probe)
		passes := false
		if err == nil {
			passes, err = test(c)
		}
		switch {
		case err != nil:
			return -1, err
		case !passes:
			high = c.Tick - 1
		case probe == high:
			return c.Tick, nil
		default:
			best, low = c.Tick, probe+1
		}
	}
	return best, nil
}

// timeWarning says why a position that is a time may not mean the commit that
// its user has in mind, or returns "". That is so if the world's clock ran back
// across it, or if it passes over a commit dated more than an hour into the future.
func (v *view) timeWarning(ctx context.Context, position ecs.Position, found layout.Header) (string, error) {
	at, ok := position.Time()
	if !ok {
		return "", nil
	}
	meaning := fmt.Sprintf("%v is taken to mean tick %d", position, found.Tick)
	if found.MaxTime.After(at) {
		// MaxTime never falls, so the commit that raised it can be found by bisection.
		culprit, err := v.firstWhere(ctx, int64(v.world.First), found, func(c layout.Header) bool { return c.MaxTime.Equal(found.MaxTime) })
		if err != nil || !culprit.Time.Equal(found.MaxTime) { // then it has been pruned
			return "", err
		}
		return fmt.Sprintf("%s, which is in the future, and was passed over: %s", dated(culprit), meaning), nil
	}

	later, err := v.commitsAfter(ctx, found.Tick, 2)
	if err != nil || len(later) == 0 {
		return "", err
	}
	head, err := v.commitAt(ctx, int64(v.world.Head))
	if err != nil {
		return "", err
	}
	for _, c := range append(later[1:], head) {
		if !c.Time.After(at) {
			return fmt.Sprintf("%s, but the later %s: %s", dated(later[0]), dated(c), meaning), nil
		}
	}
	now, err := v.q.Now(ctx)
	if horizon := now.Add(clockSlack); err == nil && later[0].Time.After(horizon) && !at.After(horizon) {
		return fmt.Sprintf("%s, which is in the future: %s", dated(later[0]), meaning), nil
	}
	return "", err
}

func dated(c layout.Header) string {
	return fmt.Sprintf("tick %d is dated %s", c.Tick, c.Time.Format(time.RFC3339Nano))
}
