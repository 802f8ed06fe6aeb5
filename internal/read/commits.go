package read

import (
	"context"
	"iter"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
)

// Commit is a commit as written, perhaps less some of its events.
type Commit struct {
	ecs.Commit
	// Checksum is that of the whole commit. Only [Subscription] is sure to set it.
	Checksum uint64
}

// CommitOf is a header as a commit with no events.
func CommitOf(h eventstore.Header) Commit {
	return Commit{ecs.Commit{Tick: h.Tick, Time: h.Time, Version: h.Version, Kind: h.Kind, Inputs: h.Inputs, Meta: h.Meta}, h.Checksum}
}

// ID identifies a commit of the reader's world.
func (r *Reader) ID(c Commit) eventstore.CommitID {
	return eventstore.CommitID{World: r.World.ID, Tick: c.Tick, Checksum: c.Checksum, Generation: r.World.Generation}
}

// Commits yields every commit after one tick, up to another, less the events that
// cannot affect the selection. They are deltas to the state at the first tick.
func (r *Reader) Commits(ctx context.Context, after, to ecs.Tick) iter.Seq2[Commit, error] {
	return r.commits(ctx, after, to, r.streamFilter(), false)
}

// commits is behind every stream of commits.
func (r *Reader) commits(ctx context.Context, after, to ecs.Tick, f eventstore.Filter, withChecksums bool) iter.Seq2[Commit, error] {
	return func(yield func(Commit, error) bool) {
		for after := after; after < to; {
			last, commits := to, r.scanned(ctx, after+1, to, f, withChecksums)
			if f.Entities != nil {
				log, _, err := r.Log.Pin(ctx) // so that the events are those of the headers
				if err != nil {
					yield(Commit{}, err)
					return
				}
				headers, events, err := r.headers(ctx, after+1, to)
				if err != nil {
					yield(Commit{}, err)
				}
				if len(headers) == 0 {
					return
				}
				// The index by entity pays only where it skips most of the events.
				if last = headers[len(headers)-1].Tick; events > 1000+20*len(f.Entities) {
					commits = indexed(ctx, log, headers, f)
				} else {
					commits = r.scanned(ctx, after+1, last, f, withChecksums)
				}
			}
			for c, err := range commits {
				if err == nil {
					err = r.checkDelta(c.Commit)
				}
				if !yield(c, err) || err != nil {
					return
				}
			}
			after = last
		}
	}
}

// checkDelta refuses a commit that cannot be applied to the state before it. A prune that overtakes
// a read leaves a base commit, which holds a whole state and no longer says what its tick removed.
func (r *Reader) checkDelta(c ecs.Commit) error {
	if c.Kind != ecs.KindBase {
		return nil
	}
	return &eventstore.RangeError{World: r.World.Name, Position: ecs.AtTick(c.Tick - 1), First: c.Tick, Head: max(c.Tick, r.World.Head), Pruned: true}
}

// headers returns the first commits of a range, without their events, and how
// many events they have.
func (r *Reader) headers(ctx context.Context, from, to ecs.Tick) (commits []Commit, events int, err error) {
	const maxCommits, maxBytes = 1000, 8 << 20
	bytes := 0
	for h, err := range r.Log.Headers(ctx, from, to) {
		if err != nil {
			return nil, 0, err
		}
		commits, events = append(commits, CommitOf(h)), events+h.NumEvents
		if bytes += len(h.Inputs) + len(h.Meta); len(commits) == maxCommits || bytes > maxBytes {
			break
		}
	}
	return commits, events, nil
}

// indexed yields the commits with the events that the index by entity finds.
func indexed(ctx context.Context, log *eventstore.Log, commits []Commit, f eventstore.Filter) iter.Seq2[Commit, error] {
	return func(yield func(Commit, error) bool) {
		// Starting a tick early makes a prune up to the first commit an error.
		from, to := commits[0].Tick-1, commits[len(commits)-1].Tick
		open, rest := commits[0], commits[1:]
		for record, err := range log.History(ctx, from, to, eventstore.HistoryQuery{Filter: f}) {
			if err != nil {
				yield(Commit{}, err)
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

// scanned reads whole commits, and yields them less the events that the filter does not ask for.
func (r *Reader) scanned(ctx context.Context, from, to ecs.Tick, f eventstore.Filter, withChecksums bool) iter.Seq2[Commit, error] {
	return func(yield func(Commit, error) bool) {
		pass := testOf(f)
		for whole, err := range r.Log.Commits(ctx, from, to) {
			c := Commit{Commit: whole}
			if withChecksums {
				c.Checksum = eventstore.Checksum(whole)
			}
			if c.Events = pass.events(c.Events); pass != nil {
				for i, e := range c.Events {
					c.Events[i] = detach(e)
				}
			}
			if !yield(c, err) {
				return
			}
		}
	}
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

// near reports whether the commits between two ticks hold fewer events than
// limit. It reads their headers only.
func (r *Reader) near(ctx context.Context, a, b ecs.Tick, limit int) (bool, error) {
	if a == b {
		return true, nil
	}
	for h, err := range r.Log.Headers(ctx, min(a, b)+1, max(a, b)) {
		if limit -= 1 + h.NumEvents; err != nil || limit < 0 {
			return false, err
		}
	}
	return true, nil
}

// batchBytes bounds the commits that one follower holds, or a read model applies, at a time.
const batchBytes = 2 << 20

// Batched groups commits into batches of about batchBytes. Commits read before an error come before it.
func Batched(commits iter.Seq2[Commit, error]) iter.Seq2[[]Commit, error] {
	return func(yield func([]Commit, error) bool) {
		var batch []Commit
		bytes := 0
		for c, err := range commits {
			if err != nil {
				if len(batch) == 0 || yield(batch, nil) {
					yield(nil, err)
				}
				return
			}
			batch = append(batch, c)
			if bytes += delta.Size(&c.Commit); bytes >= batchBytes {
				if !yield(batch, nil) {
					return
				}
				batch, bytes = nil, 0
			}
		}
		if len(batch) > 0 {
			yield(batch, nil)
		}
	}
}
