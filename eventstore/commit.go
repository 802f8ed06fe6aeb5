package eventstore

import (
	"context"
	"encoding/binary"
	"iter"
	"math"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/pages"
)

// Header is a commit without its events.
type Header struct {
	Tick         ecs.Tick
	Time         time.Time
	Version      int
	Kind         ecs.Kind
	Inputs, Meta ecs.Value
	NumEvents    int
	Checksum     uint64 // of its logical content, events included; compaction leaves it unchanged
	Digest       uint64 // see [Entry]
	LastID       int64  // see [Entry]
}

func headerOf(row commitRow) Header {
	c := commitOf(row)
	return Header{
		Tick: c.Tick, Time: c.Time, Version: c.Version, Kind: c.Kind, Inputs: c.Inputs, Meta: c.Meta,
		NumEvents: int(row.Events), Checksum: uint64(row.Checksum), Digest: uint64(row.Digest), LastID: row.LastID,
	}
}

func commitOf(row commitRow) ecs.Commit {
	return ecs.Commit{
		Tick: ecs.Tick(row.Tick), Time: row.Time.UTC(), Version: int(row.Version), Kind: ecs.Kind(row.Kind),
		Inputs: ecs.Value(orZero(row.Inputs)), Meta: ecs.Value(orZero(row.Meta)),
	}
}

// commitOverhead makes even an empty commit count toward the next snapshot, since a load reads its row.
const commitOverhead = 4 * pages.Overhead

// measure returns a commit's checksum and its size. The checksum is the XXH3-64
// of its tick, time in microseconds and version as varints, then its kind,
// inputs and meta and each event's entity, component, data and actor, every
// text after its length as a uvarint.
func measure(c *ecs.Commit) (checksum, size int64) {
	var space [4096]byte
	var long *xxh3.Hasher
	text := func(buf []byte, s string) []byte { return append(binary.AppendUvarint(buf, uint64(len(s))), s...) }

	buf := binary.AppendVarint(space[:0], int64(c.Tick))
	buf = binary.AppendVarint(buf, c.Time.UnixMicro())
	buf = binary.AppendVarint(buf, int64(c.Version))
	buf = text(text(text(buf, string(c.Kind)), string(c.Inputs)), string(c.Meta))
	size = int64(commitOverhead + len(c.Inputs) + len(c.Meta))
	for i := range c.Events {
		if len(buf) > len(space)-512 {
			if long == nil {
				long = xxh3.New()
			}
			_, _ = long.Write(buf) // hashing cannot fail
			buf = buf[:0]
		}
		e := &c.Events[i]
		buf = text(text(text(text(buf, e.Entity), e.Component), string(e.Data)), e.Actor)
		size += int64(pages.Overhead + len(e.Entity) + len(e.Component) + len(e.Data) + len(e.Actor))
	}
	if long == nil {
		return int64(xxh3.Hash(buf)), size
	}
	_, _ = long.Write(buf)
	return int64(long.Sum64()), size
}

// Resolve returns the commit that a position means. It fails with a
// [*RangeError] outside the history, and with [ErrNotFound] for an unknown tag.
func (l *Log) Resolve(ctx context.Context, position ecs.Position) (header Header, err error) {
	err = l.read(ctx, func(v *view) error {
		row, err := v.resolve(ctx, position)
		header = headerOf(row)
		return err
	})
	return header, err
}

// Commits yields the commits from one tick to another, both included, as
// written and checked against their checksums. It stops at the head that it
// finds when the loop starts. It holds no connection while it yields, and fails
// with [ErrPruned] if the range has been discarded, even midway.
//
// A base commit, which only a world's first can be, holds a whole state.
func (l *Log) Commits(ctx context.Context, from, to ecs.Tick) iter.Seq2[ecs.Commit, error] {
	return walk(ctx, l, from, to, func(v *view, from, to int64) ([]ecs.Commit, int64, error) {
		b, err := v.nextBatch(ctx, from, to)
		if err != nil {
			return nil, 0, err
		}
		commits, err := v.readBatch(ctx, b)
		return commits, b.to, err
	})
}

// Headers is [Log.Commits] without the events.
func (l *Log) Headers(ctx context.Context, from, to ecs.Tick) iter.Seq2[Header, error] {
	return walk(ctx, l, from, to, func(v *view, from, to int64) ([]Header, int64, error) {
		s := v.spansOf(from, to)[0]
		rows, err := v.listCommits(ctx, s, batchCommits)
		if err != nil {
			return nil, 0, err
		}
		headers := make([]Header, len(rows))
		for i, row := range rows {
			headers[i] = headerOf(row)
		}
		if len(rows) == batchCommits {
			s.to = rows[len(rows)-1].Tick
		}
		return headers, s.to, v.checkChain(ctx, s, rows)
	})
}

// walk covers a range in short transactions. Each call of step reads from the
// start of what is left, and says how far it got.
func walk[T any](ctx context.Context, l *Log, first, last ecs.Tick, step func(v *view, from, to int64) ([]T, int64, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		from, to := int64(first), int64(last)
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
					items, reached, err = step(v, from, to)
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
