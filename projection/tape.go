package projection

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// A tape reads a little at first, so that one step is cheap, and more with each
// read, up to a multiple of the state, so that a long run is efficient. Going
// backward costs one load per read, which that multiple spreads thin.
const (
	firstReadBytes     = 16 << 10
	maxReadBytes       = 4 << 20
	readBytesPerEntity = 1 << 10
)

// tape is a window of consecutive as-written commits that slides either way.
// Events hold no old values, so to go back it reads a run of commits forward
// from the state before them and notes what each event replaces.
type tape struct {
	reader      *reader
	first, last ecs.Tick // the commits that the tape cannot pass
	entities    int      // the size of the state, which scales the window

	base  ecs.Commit // the commit before steps[0], without its events
	steps []step
	at    int // how many steps are behind the position

	budget int      // bytes that the next read aims at
	span   ecs.Tick // ticks expected to hold them
}

type step struct {
	commit   ecs.Commit
	replaced []ecs.Value // for each event; known for steps behind the position
	bytes    int
}

func newStep(c ecs.Commit) step {
	const perCommit, perEvent = 200, 80
	s := step{commit: c, bytes: perCommit + len(c.Inputs) + len(c.Meta)}
	for _, e := range c.Events {
		s.bytes += perEvent + len(e.Entity) + len(e.Data)
	}
	return s
}

// reset empties the window and puts it at a commit.
func (t *tape) reset(at ecs.Commit) {
	t.base, t.steps, t.at = at, nil, 0
	t.budget, t.span = firstReadBytes, 1
}

// here returns the commit at the position, without its events.
func (t *tape) here() ecs.Commit {
	c := t.base
	if t.at > 0 {
		c = t.steps[t.at-1].commit
	}
	c.Events = nil
	return c
}

// find returns the tick of the commit at or before a tick, if the window has it.
func (t *tape) find(tick ecs.Tick) (ecs.Tick, bool) {
	i, exact := slices.BinarySearchFunc(t.steps, tick, func(s step, tick ecs.Tick) int { return cmp.Compare(s.commit.Tick, tick) })
	switch {
	case exact || tick == t.base.Tick:
		return tick, true
	case tick < t.base.Tick || i == len(t.steps):
		return 0, false
	case i == 0:
		return t.base.Tick, true
	}
	return t.steps[i-1].commit.Tick, true
}

// peek returns the step after the position, or nil at the last commit. Whoever
// applies it fills in replaced and moves the position.
func (t *tape) peek(ctx context.Context) (*step, error) {
	if t.at == len(t.steps) {
		if t.here().Tick >= t.last {
			return nil, nil
		}
		if err := t.readForward(ctx); err != nil {
			return nil, err
		}
	}
	return &t.steps[t.at], nil
}

// back moves to the previous commit, and returns it with the events that lead
// there from here. It returns false at the first commit.
func (t *tape) back(ctx context.Context) (ecs.Commit, bool, error) {
	if t.at == 0 {
		if t.base.Tick <= t.first {
			return ecs.Commit{}, false, nil
		}
		if err := t.readBackward(ctx); err != nil {
			return ecs.Commit{}, false, err
		}
	}
	t.at--
	undone, c := t.steps[t.at], t.here()
	c.Events = make([]ecs.Event, 0, len(undone.replaced))
	for i, e := range slices.Backward(undone.commit.Events) {
		c.Events = append(c.Events, ecs.Event{Entity: e.Entity, Component: e.Component, Data: undone.replaced[i]})
	}
	return c, true, nil
}

// read returns the commits of a range, stopping early at twice the budget.
func (t *tape) read(ctx context.Context, from, to ecs.Tick) (steps []step, bytes int, err error) {
	for c, err := range t.reader.commits(ctx, from, to) {
		if err != nil {
			return nil, 0, err
		}
		s := newStep(c)
		steps, bytes = append(steps, s), bytes+s.bytes
		if bytes > 2*t.budget {
			break
		}
	}
	return steps, bytes, nil
}

func (t *tape) readForward(ctx context.Context) error {
	after := t.here().Tick
	for span := t.span; ; span = scale(span, 16) {
		to := after + min(span, t.last-after)
		steps, bytes, err := t.read(ctx, after+1, to)
		if err != nil {
			return err
		}
		if len(steps) == 0 {
			if to == t.last {
				return t.missing(to)
			}
			continue
		}
		drop := len(t.steps) - t.worthKeeping(slices.Backward(t.steps))
		if drop > 0 {
			t.base = t.steps[drop-1].commit
			t.base.Events = nil
		}
		t.steps, t.at = slices.Concat(t.steps[drop:], steps), t.at-drop
		t.adapt(steps[len(steps)-1].commit.Tick-after, bytes)
		return nil
	}
}

func (t *tape) readBackward(ctx context.Context) error {
	upTo := t.base.Tick
	t.steps = slices.Clone(t.steps[:t.worthKeeping(slices.All(t.steps))])
	for span := t.span; ; {
		after := upTo - min(span, upTo-t.first)
		steps, bytes, err := t.read(ctx, after+1, upTo)
		if err != nil {
			return err
		}
		if len(steps) == 0 {
			return t.missing(upTo)
		}
		if reached := steps[len(steps)-1].commit.Tick; reached < upTo {
			if bytes <= 2*t.budget {
				return t.missing(upTo)
			}
			// Busier than expected. Start again from closer by.
			span = max(1, min(reached-after, upTo-reached)/2)
			continue
		}
		base, err := t.reader.log.Resolve(ctx, ecs.AtTick(after))
		if err != nil {
			return err
		}
		if err := t.findReplaced(ctx, base.Tick, steps); err != nil {
			return err
		}
		t.base, t.steps, t.at = commitOf(base), append(steps, t.steps...), len(steps)
		t.adapt(upTo-base.Tick, bytes)
		return nil
	}
}

// findReplaced fills in what each event of the steps replaces, given the tick
// before them.
func (t *tape) findReplaced(ctx context.Context, base ecs.Tick, steps []step) error {
	filter, events := t.reader.streamFilter(), 0
	for _, s := range steps {
		events += len(s.commit.Events)
	}
	if events == 0 {
		return nil
	}
	if ids, few := entitiesOf(steps, min(t.entities/8, maxFilterEntities)); few {
		filter.Entities = ids
	}
	state, err := t.reader.log.State(ctx, ecs.AtTick(base), filter)
	if err != nil {
		return err
	}
	replaced := make([]ecs.Value, events)
	for i := range steps {
		s := &steps[i]
		s.replaced, replaced = replaced[:len(s.commit.Events)], replaced[len(s.commit.Events):]
		for j, e := range s.commit.Events {
			s.replaced[j] = state.Set(e.Entity, e.Component, e.Data)
		}
	}
	return nil
}

// entitiesOf lists the entities that the steps touch, unless there are more
// than limit.
func entitiesOf(steps []step, limit int) (ids []string, few bool) {
	seen := map[string]struct{}{}
	for _, s := range steps {
		for _, e := range s.commit.Events {
			if seen[e.Entity] = struct{}{}; len(seen) > limit {
				return nil, false
			}
		}
	}
	return slices.Collect(maps.Keys(seen)), true
}

// worthKeeping counts the steps, nearest first, that stay when the window
// slides, so that turning round needs no read.
func (t *tape) worthKeeping(steps iter.Seq2[int, step]) (count int) {
	bytes := 0
	for _, s := range steps {
		if bytes >= maxReadBytes/4 {
			break
		}
		count, bytes = count+1, bytes+s.bytes
	}
	return count
}

// adapt plans the next read from how many bytes the last found in how many ticks.
func (t *tape) adapt(ticks ecs.Tick, bytes int) {
	t.budget = min(4*max(t.budget, bytes), maxReadBytes+readBytesPerEntity*t.entities)
	t.span = scale(ticks, min(8, float64(t.budget)/float64(bytes)))
}

// scale multiplies a number of ticks, without overflowing or reaching zero.
func scale(ticks ecs.Tick, by float64) ecs.Tick {
	if scaled := float64(ticks) * by; scaled < math.MaxInt64 {
		return max(1, ecs.Tick(scaled))
	}
	return math.MaxInt64
}

// missing is the error for a commit that was there earlier and is not now,
// which takes a failover to a standby that was behind.
func (t *tape) missing(tick ecs.Tick) error {
	return fmt.Errorf("%w: world %q no longer has tick %d", eventstore.ErrLostTicks, t.reader.world.Name, tick)
}
