package layout

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/layoutsql"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pgcopy"
)

// Header is a commit as stored, without its events.
type Header struct {
	Source         int32
	Tick, Previous int64     // Previous is -1 for the first
	Time, MaxTime  time.Time // MaxTime is the latest so far, since times may run backwards
	Epoch          int64     // of the writer
	Checksum, Size int64     // see [Measure]
	Digest, LastID int64

	TotalEvents, TotalSize int64 // running sums, this commit included

	Events, Version int32
	Kind            ecs.Kind
	Inputs, Meta    ecs.Value
}

func headerOf(r layoutsql.WorldstoreCommit) Header {
	return Header{
		Source: r.World, Tick: r.Tick, Previous: r.Previous, Time: r.Time.UTC(), MaxTime: r.MaxTime.UTC(), Epoch: r.Epoch,
		Checksum: r.Checksum, Size: r.Size, Digest: r.Digest, LastID: r.LastID, TotalEvents: r.TotalEvents, TotalSize: r.TotalSize,
		Events: r.Events, Version: r.Version, Kind: ecs.Kind(r.Kind), Inputs: ecs.Value(text(r.Inputs)), Meta: ecs.Value(text(r.Meta)),
	}
}

func byTick(a, b Header) int { return cmp.Compare(a.Tick, b.Tick) }

// Commit returns the commit without its events.
func (h Header) Commit() ecs.Commit {
	return ecs.Commit{Tick: ecs.Tick(h.Tick), Time: h.Time, Version: int(h.Version), Kind: h.Kind, Inputs: h.Inputs, Meta: h.Meta}
}

// EncodeHeaders encodes consecutive headers.
func EncodeHeaders(family int32, rows []Header) Encoded {
	// The columns go in the table's order and unnamed, because finalizing renames one.
	t := pgcopy.New("worldstore.commit", 200*len(rows))
	for _, h := range rows {
		inputs, meta := string(h.Inputs), string(h.Meta)
		t.Add(family, h.Source, h.Tick, h.Previous, h.Time, h.MaxTime, h.Epoch, h.Checksum, h.Digest, h.LastID,
			h.TotalEvents, h.TotalSize, h.Size, h.Events, h.Version, string(h.Kind),
			pgcopy.OrNull(inputs), pgcopy.OrNull(meta), pgcopy.OrNull(pages.ForSQL(inputs)), pgcopy.OrNull(pages.ForSQL(meta)))
	}
	return Encoded{t}
}

// Each read below takes rows before pages. A commit that is being packed is
// then found even in a transaction whose every query sees a later state.

// LastHeader returns the header of a span's last commit, if it has any.
func (t Tables) LastHeader(ctx context.Context, s Span) (header Header, found bool, err error) {
	row, err := t.q.LastCommit(ctx, t.family, s.Source, s.From, s.To)
	if found = err == nil; found {
		if header, s.From = headerOf(row), row.Tick; row.Tick == s.To {
			return header, true, nil
		}
	} else if !errors.Is(err, pgx.ErrNoRows) {
		return header, false, err
	}
	packed, err := t.lastPacked(ctx, s, []int64{s.To})
	if len(packed) > 0 {
		return packed[0], true, nil
	}
	return header, found && err == nil, err
}

// Headers returns the headers of a span's first commits. If a page is damaged, it returns the others too.
func (t Tables) Headers(ctx context.Context, s Span, most int32) ([]Header, error) {
	rows, err := t.q.ListCommits(ctx, t.family, s.Source, s.From, s.To, most)
	if err != nil {
		return nil, err
	}
	return t.addPacked(ctx, s, convert(rows, headerOf), int(most))
}

// listSizes is [Tables.Headers] for bounding a step before fetching anything large: a header may have only its ticks,
// size and version. It passes over a damaged page. With complete, they are all the span's headers, and have every field.
func (t Tables) listSizes(ctx context.Context, s Span, most int32) (sizes []Header, complete bool, err error) {
	rows, err := t.q.ListCommitSizes(ctx, t.family, s.Source, s.From, s.To, most)
	if err != nil {
		return nil, false, err
	}
	sizes, err = t.addPacked(ctx, s, convert(rows, func(r layoutsql.ListCommitSizesRow) Header {
		return Header{Tick: r.Tick, Previous: r.Previous, Size: r.Size, Version: r.Version}
	}), int(most))
	if errors.Is(err, ErrCorrupt) {
		return sizes, false, nil
	}
	return sizes, len(rows) == 0 && s.To-s.From < int64(most), err
}

// CountCommits counts the commits of a span.
func (t Tables) CountCommits(ctx context.Context, s Span) (int64, error) {
	count, err := t.q.CountCommits(ctx, t.family, s.Source, s.From, s.To)
	if err != nil {
		return 0, err
	}
	err = t.pagesAt(ctx, s.Source, []int64{s.From, s.To}, func(p *headerPage) {
		if count += int64(p.upTo(s.To) - p.upTo(s.From-1)); p.FromTick >= s.From {
			count -= int64(p.Commits)
		}
	})
	return count, err
}

// FindTime returns the tick that a time means among some ticks of a world, or -1 if it is before them all.
func (t Tables) FindTime(ctx context.Context, world int32, from, to int64, at time.Time) (int64, error) {
	return t.q.FindTime(ctx, t.family, world, from, to, at)
}

// Samples returns, in order, a span's last commit at or before each of some ticks.
// A header may have only its ticks, version and total of events.
func (t Tables) Samples(ctx context.Context, s Span, ticks []int64) (samples []Header, err error) {
	ticks = slices.Sorted(slices.Values(ticks))
	rows, err := t.q.SampleCommits(ctx, ticks, t.family, s.Source, s.From)
	if err != nil {
		return nil, err
	}
	found, err := t.lastPacked(ctx, s, ticks)
	for _, r := range rows {
		found = append(found, Header{Tick: r.Tick, Previous: r.Previous, TotalEvents: r.TotalEvents, Version: r.Version})
	}
	slices.SortFunc(found, byTick)
	for _, tick := range ticks {
		if n := sort.Search(len(found), func(i int) bool { return found[i].Tick > tick }); n > 0 {
			samples, found = append(samples, found[n-1]), found[n:]
		}
	}
	return samples, err
}

// times returns the times of a source's commits at some sorted ticks.
func (t Tables) times(ctx context.Context, source int32, ticks []int64) (map[int64]time.Time, error) {
	rows, err := t.q.CommitTimes(ctx, t.family, source, ticks)
	times := make(map[int64]time.Time, len(ticks))
	for _, row := range rows {
		times[row.Tick] = row.Time.UTC()
	}
	if err != nil || len(rows) == len(ticks) {
		return times, err
	}
	packed, err := t.lastPacked(ctx, Span{Source: source}, ticks)
	for _, h := range packed {
		times[h.Tick] = h.Time
	}
	return times, err
}

// Mark is a commit of another kind than a tick.
type Mark = layoutsql.ListMarksRow

// Marks returns a span's last marks, newest first.
func (t Tables) Marks(ctx context.Context, s Span, most int32) ([]Mark, error) {
	return t.q.ListMarks(ctx, t.family, s.Source, s.From, s.To, most)
}

// commitOverhead makes even an empty commit count toward the next snapshot, since a load reads its row.
const commitOverhead = 4 * pages.Overhead

// Measure returns a commit's checksum and its size. The checksum is the XXH3-64
// of its tick, time in microseconds and version as varints, then its kind,
// inputs and meta and each event's entity, component, data and actor, every
// text after its length as a uvarint.
func Measure(c *ecs.Commit) (checksum, size int64) {
	var space [4096]byte
	var long *xxh3.Hasher
	field := func(buf []byte, s string) []byte { return append(binary.AppendUvarint(buf, uint64(len(s))), s...) }

	buf := binary.AppendVarint(space[:0], int64(c.Tick))
	buf = binary.AppendVarint(buf, c.Time.UnixMicro())
	buf = binary.AppendVarint(buf, int64(c.Version))
	buf = field(field(field(buf, string(c.Kind)), string(c.Inputs)), string(c.Meta))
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
		buf = field(field(field(field(buf, e.Entity), e.Component), string(e.Data)), e.Actor)
		size += int64(pages.Overhead + len(e.Entity) + len(e.Component) + len(e.Data) + len(e.Actor))
	}
	if long == nil {
		return int64(xxh3.Hash(buf)), size
	}
	_, _ = long.Write(buf)
	return int64(long.Sum64()), size
}
