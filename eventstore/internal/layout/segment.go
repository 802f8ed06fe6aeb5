package layout

import (
	"context"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/layoutsql"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pgcopy"
)

type segment = layoutsql.WorldstoreSegment

const (
	// maxPackedSize is the largest commit that goes into pages. One entity's
	// events share a page, and PostgreSQL holds at most 1 GB in a field.
	maxPackedSize = 512 << 20
	// fewEntities is how many are worth finding page by page; more would touch most pages anyway.
	fewEntities = 128
)

// Packing says how events are to be stored.
type Packing int

// The ways to store events.
const (
	AsRows   Packing = iota
	Packed           // in pages that are quick to make, which compaction packs again
	Unsealed         // in pages that compaction may merge with their neighbours
	Sealed           // in pages that compaction leaves as they are
)

func compacted(sealed bool) Packing {
	if sealed {
		return Sealed
	}
	return Unsealed
}

// EncodeEvents encodes the events of consecutive commits, whose sizes add up to size, for a database of a format.
func EncodeEvents(format int, family, source int32, commits []ecs.Commit, size int64, packing Packing) (encoded Encoded) {
	if packing == AsRows || size > maxPackedSize {
		return Encoded{encodeRows(family, source, commits, size)}
	}
	for start, end := 0, 1; end <= len(commits); end++ {
		if end == len(commits) || commits[end].Version != commits[start].Version {
			encoded = append(encoded, encodeSegment(format, family, source, commits[start:end], packing)...)
			start = end
		}
	}
	return encoded
}

// encodeSegment returns the tables that store consecutive commits of one version as a segment.
func encodeSegment(format int, family, source int32, commits []ecs.Commit, packing Packing) Encoded {
	for len(commits) > 0 && len(commits[0].Events) == 0 {
		commits = commits[1:]
	}
	if len(commits) == 0 {
		return nil
	}
	for len(commits[len(commits)-1].Events) == 0 {
		commits = commits[:len(commits)-1]
	}
	g := segment{
		Family: family, World: source, FromTick: int64(commits[0].Tick), ToTick: int64(commits[len(commits)-1].Tick),
		Version: int32(commits[0].Version), Sealed: packing == Sealed,
	}
	var body *pgcopy.Table
	if format == 1 {
		body = encodeTextPages(g, commits)
	} else {
		g.Quick = packing == Packed
		body, g.Pages = encodeColumnPages(g, commits)
	}
	header := pgcopy.New("worldstore.segment (family, world, from_tick, to_tick, version, sealed, pages, quick)", 96)
	header.Add(g.Family, g.World, g.FromTick, g.ToTick, g.Version, g.Sealed, g.Pages, g.Quick)
	return Encoded{header, body}
}

func (t Tables) listSegments(ctx context.Context, s Span, most int32) ([]segment, error) {
	return t.q.ListSegments(ctx, t.family, s.Source, s.From, s.To, most)
}

func ticksOf(g segment) pages.Segment { return pages.Segment{From: g.FromTick, To: g.ToTick} }

func damaged(g segment, cause error) *Damage {
	return Damagef(g.FromTick, "%v in the packed ticks %d to %d", cause, g.FromTick, g.ToTick)
}

// scan is a read of the events of some segments.
type scan struct {
	Span
	filter Filter
	// latest allows an event to be left out if a later one has the same entity and component.
	latest bool
	// mostBytes stops a scan for a few entities after the segment that takes it past them.
	mostBytes int64
	// visit is given each key's events oldest first. The event is valid until the next.
	visit func(e *pages.Placed, version int32)

	bytes  int64
	events int // in the span, whether visited or left out; only if the filter chooses all
}

// ids returns the entities whose pages are to be found, or nil if all pages are to be read.
func (s *scan) ids() []string { return s.filter.entities.few() }

func (s *scan) choice() pages.Choice {
	f := s.filter
	return pages.Choice{From: s.From, To: s.To, Entities: f.entities.test(), Components: f.components.set, Actors: f.actors.set, Latest: s.latest}
}

func (s *scan) full() bool { return s.ids() != nil && s.bytes > s.mostBytes }

// scanSegments checks and reads the pages of consecutive segments, and returns how many segments it has read.
func (t Tables) scanSegments(ctx context.Context, segments []segment, s *scan) (read int, err error) {
	for read < len(segments) && err == nil && !s.full() {
		alike, scanAlike := segments[read:], t.scanColumnPages
		if other := slices.IndexFunc(alike, func(g segment) bool { return (g.Pages == 0) != (alike[0].Pages == 0) }); other >= 0 {
			alike = alike[:other]
		}
		if alike[0].Pages == 0 {
			scanAlike = t.scanTextPages
		}
		var n int
		n, err = scanAlike(ctx, alike, s)
		read += n
	}
	return read, err
}
