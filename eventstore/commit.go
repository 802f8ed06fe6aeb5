package eventstore

import (
	"cmp"
	"context"
	"iter"
	"math"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

// Header is a commit without its events.
type Header struct {
	Tick         ecs.Tick
	Time         time.Time
	Version      int
	Kind         ecs.Kind
	Inputs, Meta ecs.Value
	NumEvents    int
	Checksum     uint64 // of its logical content, events included; compaction leaves it unchanged, and an erase may leave 0
	Digest       uint64 // see [Entry]
	LastID       int64  // see [Entry]
	// Erased, which only [Log.Headers] sets, says that the tick is in the range that erases have changed.
	Erased bool
}

func headerOf(row layout.Header) Header {
	return Header{
		Tick: ecs.Tick(row.Tick), Time: row.Time, Version: int(row.Version), Kind: row.Kind, Inputs: row.Inputs, Meta: row.Meta,
		NumEvents: int(row.Events), Checksum: uint64(row.Checksum), Digest: uint64(row.Digest), LastID: row.LastID,
	}
}

// Commits yields the commits from one tick to another, both included, as
// written and checked against their checksums. It stops at the head that it
// finds when the loop starts. It holds no connection while it yields, and fails
// with [ErrPruned] if the range has been discarded, even midway.
//
// A base commit, which only a world's first can be, holds a whole state. A thinned
// commit holds the change since the commit before it: see [Log.Pin].
func (l *Log) Commits(ctx context.Context, from, to ecs.Tick) iter.Seq2[ecs.Commit, error] {
	return walk(ctx, l, from, to, func(v *view, from, to int64) ([]ecs.Commit, int64, error) {
		b, commits, err := v.readBatch(ctx, from, to)
		return commits, b.To, err
	})
}

// Headers is [Log.Commits] without the events.
func (l *Log) Headers(ctx context.Context, from, to ecs.Tick) iter.Seq2[Header, error] {
	return walk(ctx, l, from, to, func(v *view, from, to int64) ([]Header, int64, error) {
		s := v.spansOf(from, to)[0]
		rows, err := v.tables.Headers(ctx, s, layout.BatchCommits)
		if err != nil {
			return nil, 0, err
		}
		headers := make([]Header, len(rows))
		for i, row := range rows {
			headers[i] = headerOf(row)
			headers[i].Erased = v.erased(row.Tick)
		}
		if len(rows) == layout.BatchCommits {
			s.To = rows[len(rows)-1].Tick
		}
		return headers, s.To, v.checkChain(ctx, s, rows)
	})
}

// walk covers a range in short transactions. Each call of step reads from the
// start of what is left, and says how far it got.
func walk[T any](ctx context.Context, l *Log, first, last ecs.Tick, step func(v *view, from, to int64) ([]T, int64, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		from, to, seen := int64(first), int64(last), l.seen
		for started := false; from <= to; started = true {
			var items []T
			reached := int64(math.MaxInt64)
			err := l.read(ctx, func(v *view) (err error) {
				if err := v.checkSpans(); err != nil {
					return err
				}
				// Midway, even the first tick is lost: its own events have given way to a whole state.
				if oldest := int64(v.world.First); v.row.Pruned && (from < oldest || started && from == oldest) {
					return v.outOfRange(ecs.AtTick(ecs.Tick(min(from, oldest-1))), true)
				}
				if from, to = max(from, int64(v.world.First)), min(to, int64(v.world.Head)); !v.world.Empty && from <= to {
					if err := cmp.Or(v.checkOvertaken(ctx, seen, from-1), v.checkOvertaken(ctx, seen, to)); err != nil {
						return err
					}
					items, reached, err = step(v, from, to)
					seen = &v.spans
				}
				return err
			})
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if reached >= to {
				return
			}
			from = reached + 1
		}
	}
}

// nextBatch returns the first batch of a range, with its chain checked. If the
// chain is broken, the batch is returned along with the damage.
func (v *view) nextBatch(ctx context.Context, from, to int64) (layout.Batch, error) {
	b, err := v.tables.FirstBatch(ctx, v.spansOf(from, to)[0])
	if err != nil {
		return b, err
	}
	return b, v.checkChain(ctx, b.Span, b.Headers)
}

// readBatch returns the first batch of a range and its commits, checked against their checksums.
func (v *view) readBatch(ctx context.Context, from, to int64) (b layout.Batch, commits []ecs.Commit, err error) {
	if b, err = v.nextBatch(ctx, from, to); err == nil {
		commits, err = v.tables.Read(ctx, b)
	}
	return b, commits, err
}

// checkChain checks that rows are all the commits of a span.
func (v *view) checkChain(ctx context.Context, s layout.Span, rows []layout.Header) error {
	for i, row := range rows {
		switch {
		case row.Previous >= s.From && (i == 0 || row.Previous > rows[i-1].Tick):
			return layout.Damagef(row.Previous, "the commit is missing")
		case i > 0 && row.Previous < rows[i-1].Tick:
			return layout.Damagef(rows[i-1].Tick, "the commit is not part of the chain")
		}
	}
	if len(rows) > 0 && rows[len(rows)-1].Tick == s.To {
		return nil
	}
	_, err := v.commitAt(ctx, s.To)
	return err
}
