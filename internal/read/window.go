package read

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
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// A window reads a little at first, so that one step is cheap, and more with each
// read, up to a multiple of the state, so that a long run is efficient. Going
// backward costs one load per read, which that multiple spreads thin.
const (
	firstReadBytes     = 16 << 10
	maxReadBytes       = 4 << 20
	readBytesPerEntity = 1 << 10
)

// Window is a run of consecutive as-written commits around a position, which slides either way.
// Events hold no old values, so to go back it reads some commits forward from the state before
// them, and notes what each event replaces.
type Window struct {
	First, Last ecs.Tick // the commits that it cannot pass

	reader   *Reader
	entities int // the size of the state, which scales the window

	base    ecs.Commit // the commit before entries[0], without its events
	entries []entry
	at      int // how many entries are behind the position

	budget int      // bytes that the next read aims at
	span   ecs.Tick // ticks expected to hold them
}

// entry is a commit in a window.
type entry struct {
	header ecs.Commit  // without its events
	change delta.Delta // its events; what they replaced is known only behind the position
	bytes  int
}

// Window returns a window at the commit where the pipeline is.
func (p *Pipeline) Window(at ecs.Commit, first, last ecs.Tick) *Window {
	w := &Window{First: first, Last: last, reader: p.reader, entities: p.view.Written().Len()}
	w.Reset(at)
	return w
}

// Reset empties the window and puts it at a commit.
func (w *Window) Reset(at ecs.Commit) {
	w.base, w.entries, w.at = at, nil, 0
	w.budget, w.span = firstReadBytes, 1
}

// Here returns the commit at the position, without its events.
func (w *Window) Here() ecs.Commit { return w.header(w.at) }

func (w *Window) header(position int) ecs.Commit {
	if position == 0 {
		return w.base
	}
	return w.entries[position-1].header
}

// Near reports whether stepping to a tick costs less than loading the state there.
func (w *Window) Near(ctx context.Context, p *Pipeline, to ecs.Tick) (bool, error) {
	return w.reader.near(ctx, w.Here().Tick, to, 256+p.view.Written().Len())
}

// Find returns the tick of the commit at or before a tick, if the window has it.
func (w *Window) Find(tick ecs.Tick) (ecs.Tick, bool) {
	i, exact := slices.BinarySearchFunc(w.entries, tick, func(s entry, tick ecs.Tick) int { return cmp.Compare(s.header.Tick, tick) })
	switch {
	case exact || tick == w.base.Tick:
		return tick, true
	case tick < w.base.Tick || i == len(w.entries):
		return 0, false
	}
	return w.header(i).Tick, true
}

// NextTick returns the tick of the commit after the position, which must not be the last.
func (w *Window) NextTick(ctx context.Context) (ecs.Tick, error) {
	if w.at == len(w.entries) {
		if err := w.readForward(ctx); err != nil {
			return 0, err
		}
	}
	return w.entries[w.at].header.Tick, nil
}

// Forward moves the position and a pipeline that keeps its state to the next commit. At the last it stays.
func (w *Window) Forward(ctx context.Context, p *Pipeline) (out selector.Output, moved bool, err error) {
	if w.Here().Tick >= w.Last {
		return out, false, nil
	}
	w.entities = p.view.Written().Len()
	if _, err := w.NextTick(ctx); err != nil {
		return out, false, err
	}
	next := &w.entries[w.at]
	c := next.header
	c.Events = next.change.Events
	if out, err = p.Apply(ctx, c); err == nil {
		next.change, w.at = out.Written, w.at+1
	}
	return out, err == nil, err
}

// Back moves the position and a pipeline to the previous commit. At the first it stays.
func (w *Window) Back(ctx context.Context, p *Pipeline) (out selector.Output, moved bool, err error) {
	if w.Here().Tick <= w.First {
		return out, false, nil
	}
	if p.view != nil {
		w.entities = p.view.Written().Len()
	}
	if w.at == 0 {
		if err := w.readBackward(ctx); err != nil {
			return out, false, err
		}
	}
	c := w.header(w.at - 1)
	c.Events = w.entries[w.at-1].change.Inverse().Events
	if out, err = p.Apply(ctx, c); err == nil {
		w.at--
	}
	return out, err == nil, err
}

// read returns the commits after one tick, up to another, stopping early at twice the budget.
func (w *Window) read(ctx context.Context, after, to ecs.Tick) (entries []entry, bytes int, err error) {
	for c, err := range w.reader.Commits(ctx, after, to) {
		if err != nil {
			return nil, 0, err
		}
		s := entry{header: c.Commit, change: delta.Delta{Events: c.Events}, bytes: delta.Size(&c.Commit)}
		s.header.Events = nil
		entries, bytes = append(entries, s), bytes+s.bytes
		if bytes > 2*w.budget {
			break
		}
	}
	return entries, bytes, nil
}

func (w *Window) readForward(ctx context.Context) error {
	after := w.Here().Tick
	for span := w.span; ; span = scale(span, 16) {
		to := after + min(span, w.Last-after)
		entries, bytes, err := w.read(ctx, after, to)
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			if to == w.Last {
				return w.Missing(to)
			}
			continue
		}
		drop := len(w.entries) - w.worthKeeping(slices.Backward(w.entries))
		w.base = w.header(drop)
		w.entries, w.at = slices.Concat(w.entries[drop:], entries), w.at-drop
		w.adapt(entries[len(entries)-1].header.Tick-after, bytes)
		return nil
	}
}

func (w *Window) readBackward(ctx context.Context) error {
	upTo := w.base.Tick
	w.entries = slices.Clone(w.entries[:w.worthKeeping(slices.All(w.entries))])
	for span := w.span; ; {
		after := upTo - min(span, upTo-w.First)
		entries, bytes, err := w.read(ctx, after, upTo)
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			return w.Missing(upTo)
		}
		if reached := entries[len(entries)-1].header.Tick; reached < upTo {
			if bytes <= 2*w.budget {
				return w.Missing(upTo)
			}
			// Busier than expected. Start again from closer by.
			span = max(1, min(reached-after, upTo-reached)/2)
			continue
		}
		base, err := w.reader.Log.Resolve(ctx, ecs.AtTick(after))
		if err != nil {
			return err
		}
		if err := w.findReplaced(ctx, base.Tick, entries); err != nil {
			return err
		}
		w.base, w.entries, w.at = CommitOf(base).Commit, append(entries, w.entries...), len(entries)
		w.adapt(upTo-base.Tick, bytes)
		return nil
	}
}

// findReplaced fills in what each event of the entries replaces, given the tick
// before them.
func (w *Window) findReplaced(ctx context.Context, base ecs.Tick, entries []entry) error {
	filter, touched, few := w.reader.streamFilter(), map[string]bool{}, min(w.entities/8, maxFilterEntities)
	for _, s := range entries {
		for i := 0; i < len(s.change.Events) && len(touched) <= few; i++ {
			touched[s.change.Events[i].Entity] = true
		}
	}
	if len(touched) == 0 {
		return nil
	} else if len(touched) <= few {
		filter.Entities, filter.Prefixes = slices.Collect(maps.Keys(touched)), nil
	}
	state, err := w.reader.Log.State(ctx, ecs.AtTick(base), filter)
	if err != nil {
		return err
	}
	for i := range entries {
		change := &entries[i].change
		change.Before = make([]ecs.Value, len(change.Events))
		for j, e := range change.Events {
			change.Before[j] = state.Set(e.Entity, e.Component, e.Data)
		}
	}
	return nil
}

// worthKeeping counts the entries, nearest first, that stay when the window
// slides, so that turning round needs no read.
func (w *Window) worthKeeping(entries iter.Seq2[int, entry]) (count int) {
	bytes := 0
	for _, s := range entries {
		if bytes >= maxReadBytes/4 {
			break
		}
		count, bytes = count+1, bytes+s.bytes
	}
	return count
}

// adapt plans the next read from how many bytes the last found in how many ticks.
func (w *Window) adapt(ticks ecs.Tick, bytes int) {
	w.budget = min(4*max(w.budget, bytes), maxReadBytes+readBytesPerEntity*w.entities)
	w.span = scale(ticks, min(8, float64(w.budget)/float64(bytes)))
}

// scale multiplies a number of ticks, without overflowing or reaching zero.
func scale(ticks ecs.Tick, by float64) ecs.Tick {
	if scaled := float64(ticks) * by; scaled < math.MaxInt64 {
		return max(1, ecs.Tick(scaled))
	}
	return math.MaxInt64
}

// Missing is the error for a commit that was there earlier and is not now,
// which takes a failover to a standby that was behind.
func (w *Window) Missing(tick ecs.Tick) error {
	return fmt.Errorf("%w: world %q no longer has tick %d", eventstore.ErrLostTicks, w.reader.World.Name, tick)
}
