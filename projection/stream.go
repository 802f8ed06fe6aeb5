package projection

import (
	"context"
	"iter"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// streamFilter is the part of the log that can affect the selection at any tick.
func (r *reader) streamFilter() eventstore.Filter {
	entities := r.sel.Named()
	if r.sel.Widens() {
		entities = selector.Every()
	}
	return r.filter(entities, r.needed(), 1, r.version)
}

// written returns the as-written state that [reader.commits] continues from.
func (r *reader) written(ctx context.Context, tick ecs.Tick) (*ecs.State, error) {
	return r.log.State(ctx, ecs.AtTick(tick), r.streamFilter())
}

// view returns a view at a tick, to be fed from [reader.commits].
func (r *reader) view(ctx context.Context, tick ecs.Tick) (*selector.View, error) {
	written, err := r.written(ctx, tick)
	if err != nil {
		return nil, err
	}
	if err := r.checkVersion(written.Tick, written.Version); err != nil {
		return nil, err
	}
	return selector.NewView(ctx, written, r.sel, r.version)
}

// commits yields every commit from one tick to another, as written, less the
// events that cannot affect the selection. They are deltas to the state before
// from, so from must be after the world's first commit.
func (r *reader) commits(ctx context.Context, from, to ecs.Tick) iter.Seq2[ecs.Commit, error] {
	f := r.streamFilter()
	if f.Entities == nil {
		return r.scanned(ctx, from, to, f)
	}
	return func(yield func(ecs.Commit, error) bool) {
		for from := from; from <= to; {
			headers, events, err := r.headers(ctx, from, to)
			if err != nil {
				yield(ecs.Commit{}, err)
				return
			}
			if len(headers) == 0 {
				return
			}
			last := headers[len(headers)-1].Tick
			// The index by entity pays only where it skips most of the events.
			commits := r.scanned(ctx, from, last, f)
			if events > 1000+20*len(f.Entities) {
				commits = r.indexed(ctx, headers, f)
			}
			for c, err := range commits {
				if !yield(c, err) || err != nil {
					return
				}
			}
			if last == to {
				return
			}
			from = last + 1
		}
	}
}

// headers returns the first commits of a range, without their events, and how
// many events they have.
func (r *reader) headers(ctx context.Context, from, to ecs.Tick) (commits []ecs.Commit, events int, err error) {
	const maxCommits, maxBytes = 1000, 8 << 20
	bytes := 0
	for h, err := range r.log.Headers(ctx, from, to) {
		if err != nil {
			return nil, 0, err
		}
		if h.Kind == ecs.KindBase {
			return nil, 0, r.overtaken(h.Tick)
		}
		commits, events = append(commits, commitOf(h)), events+h.NumEvents
		if bytes += len(h.Inputs) + len(h.Meta); len(commits) == maxCommits || bytes > maxBytes {
			break
		}
	}
	return commits, events, nil
}

// indexed yields the commits with the events that the index by entity finds.
func (r *reader) indexed(ctx context.Context, commits []ecs.Commit, f eventstore.Filter) iter.Seq2[ecs.Commit, error] {
	return func(yield func(ecs.Commit, error) bool) {
		// Starting a tick early makes a prune up to the first commit an error.
		from, to := commits[0].Tick-1, commits[len(commits)-1].Tick
		open, rest := commits[0], commits[1:]
		for record, err := range r.log.History(ctx, from, to, eventstore.HistoryQuery{Filter: f}) {
			if err != nil {
				yield(ecs.Commit{}, err)
				return
			}
			for ; open.Tick < record.Tick; open, rest = rest[0], rest[1:] {
				if !yield(open, nil) {
					return
				}
			}
			if record.Tick == open.Tick {
				open.Events = append(open.Events, record.Event)
			}
		}
		for yield(open, nil) && len(rest) > 0 {
			open, rest = rest[0], rest[1:]
		}
	}
}

// scanned yields whole commits, less the events that the filter does not ask for.
func (r *reader) scanned(ctx context.Context, from, to ecs.Tick, f eventstore.Filter) iter.Seq2[ecs.Commit, error] {
	entities, components := selector.SetOf(f.Entities...), selector.SetOf(f.Components...)
	return func(yield func(ecs.Commit, error) bool) {
		for c, err := range r.log.Commits(ctx, from, to) {
			if c.Kind == ecs.KindBase {
				yield(ecs.Commit{}, r.overtaken(c.Tick))
				return
			}
			if f.Entities != nil || f.Components != nil {
				var kept []ecs.Event
				for _, e := range c.Events {
					if (f.Entities == nil || entities.Has(e.Entity)) && (f.Components == nil || components.Has(e.Component)) {
						kept = append(kept, detach(e))
					}
				}
				c.Events = kept
			}
			if !yield(c, err) {
				return
			}
		}
	}
}

// overtaken is the error for meeting a base commit where a delta should be. It
// holds a whole state, and no longer says what its tick removed.
func (r *reader) overtaken(first ecs.Tick) error {
	return &eventstore.RangeError{World: r.world.Name, Position: ecs.AtTick(first - 1), First: first, Head: max(first, r.world.Head), Pruned: true}
}

// detach copies an event's strings out of the buffer that it shares with the
// rest of its commit, so that keeping a few events does not keep them all.
func detach(e ecs.Event) ecs.Event {
	text := e.Entity + e.Component + e.Actor + string(e.Data) // one allocation for all four
	cut := func(n int) (head string) {
		head, text = text[:n], text[n:]
		return head
	}
	return ecs.Event{Entity: cut(len(e.Entity)), Component: cut(len(e.Component)), Actor: cut(len(e.Actor)), Data: ecs.Value(text)}
}

// commitOf is a header as a commit with no events.
func commitOf(h eventstore.Header) ecs.Commit {
	return ecs.Commit{Tick: h.Tick, Time: h.Time, Version: h.Version, Kind: h.Kind, Inputs: h.Inputs, Meta: h.Meta}
}

// near reports whether the commits after one tick, up to another, hold fewer
// events than limit. It reads their headers only.
func (r *reader) near(ctx context.Context, a, b ecs.Tick, limit int) (bool, error) {
	if a == b {
		return true, nil
	}
	for h, err := range r.log.Headers(ctx, min(a, b)+1, max(a, b)) {
		if err != nil {
			return false, err
		}
		if limit -= 1 + h.NumEvents; limit < 0 {
			return false, nil
		}
	}
	return true, nil
}
