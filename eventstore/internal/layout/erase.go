package layout

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout/internal/pages"
	"github.com/worldstore/worldstore/internal/erase"
)

// Unchecked is the checksum of a commit that lost events while the rest stayed unread, in their
// pages. Those pages' own checksums guard them, and the events' numbers may have holes.
const Unchecked = 0

// pageStepSize bounds a step that reads only the pages of a few entities.
const pageStepSize = 16 * batchSize

// Erased is what one step of an erase found.
type Erased struct {
	erase.Count
	Reached int64
}

// Erase edits the commits and the snapshots of a bounded start of a span or, without write, only
// counts. The caller keeps others from changing how they are stored. Running totals stay as they
// were written, because every later commit, of every fork and of a live writer, builds on them.
func (t Tables) Erase(ctx context.Context, s Span, e *erase.Editor, write bool) (step Erased, err error) {
	done := false
	if e.OnlyRemoves() {
		step, done, err = t.eraseFromPages(ctx, s, e, write)
	}
	if err == nil && !done {
		step, err = t.eraseFromBatch(ctx, s, e, write)
	}
	if err != nil || !write {
		return step, err
	}
	return step, t.eraseFromSnapshots(ctx, Span{s.Source, s.From, step.Reached}, e)
}

// eraseFromBatch reads whole commits and, if any changes, packs them all again.
func (t Tables) eraseFromBatch(ctx context.Context, s Span, e *erase.Editor, write bool) (step Erased, err error) {
	b, err := t.FirstBatch(ctx, s)
	if err != nil {
		return step, err
	}
	commits, err := t.Read(ctx, b)
	if err != nil {
		return step, err
	}
	var changed []Header
	sameEvents := true
	for i, was := range commits {
		now, count := e.Commit(was)
		if e.Err != nil {
			return step, fmt.Errorf("tick %d: %w", was.Tick, e.Err)
		} else if count.Commits == 0 {
			continue
		}
		h := b.Headers[i]
		h.Inputs, h.Meta, h.Events, h.Digest = now.Inputs, now.Meta, int32(len(now.Events)), 0
		h.Checksum, h.Size = Measure(&now)
		// A commit with a checksum has no holes, so one that had them is numbered anew.
		sameEvents = sameEvents && b.Headers[i].Checksum != Unchecked && slices.Equal(was.Events, now.Events)
		commits[i], changed = now, append(changed, h)
		step.Add(count)
	}
	if step.Reached = b.To; !write || len(changed) == 0 {
		return step, nil
	}
	if !sameEvents {
		sealed := len(b.segments) > 0 && !slices.ContainsFunc(b.segments, func(g segment) bool { return !g.Sealed })
		if err := t.replace(ctx, b, commits, sealed); err != nil {
			return step, err
		}
	}
	return step, t.ReplaceHeaders(ctx, changed)
}

// eraseFromPages reads and replaces only the pages that hold the entities. It stops before whatever
// takes whole commits, and is not done if that is at the start: an edge, a row, a segment of
// format 1, or a page that would be left empty.
func (t Tables) eraseFromPages(ctx context.Context, s Span, e *erase.Editor, write bool) (step Erased, done bool, err error) {
	if edge, found := e.NextEdge(ecs.Tick(s.From)); found {
		s.To = min(s.To, int64(edge)-1)
	}
	if s.To < s.From {
		return step, false, nil
	}
	b, err := t.firstStep(ctx, s, 4*BatchCommits, pageStepSize)
	if err != nil {
		return step, false, err
	}
	f := NewFilter(e.Entities(), nil)
	rows, err := t.findRows(ctx, b.Span, f, unlimited)
	if err != nil {
		return step, false, err
	}
	for _, row := range rows {
		if e.Removes(ecs.Tick(row.Tick), pages.Unescape(text(row.Entity)), pages.Unescape(row.Component)) {
			b.To = min(b.To, row.Tick-1)
		}
	}
	lost := map[int64][]ecs.Event{}
	for _, g := range b.segments {
		if g.FromTick > b.To || b.To < b.From {
			break
		}
		if done, err := t.eraseFromSegment(ctx, g, b.Span, f, e, lost, write); err != nil {
			return step, false, err
		} else if !done {
			b.To = g.FromTick - 1
		}
	}
	if b.To < b.From {
		return step, false, nil
	}
	headers, err := t.Headers(ctx, b.Span, math.MaxInt32)
	if err != nil {
		return step, false, err
	}
	var changed []Header
	for _, h := range headers {
		was := h.Commit()
		now := e.Header(was)
		if was.Events = lost[h.Tick]; len(was.Events) == 0 && now.Meta == was.Meta {
			continue
		}
		step.Add(erase.Count{Commits: 1, Events: int64(len(was.Events)), First: was.Tick, Last: was.Tick})
		_, before := Measure(&was)
		checksum, after := Measure(&now)
		h.Meta, h.Events, h.Size, h.Digest = now.Meta, h.Events-int32(len(was.Events)), h.Size-before+after, 0
		if h.Checksum = Unchecked; h.Events == 0 {
			h.Checksum = checksum
		}
		changed = append(changed, h)
	}
	if step.Reached = b.To; write {
		err = t.ReplaceHeaders(ctx, changed)
	}
	return step, true, err
}

// eraseFromSegment adds to lost, by tick, the events of a span that go from a segment's pages.
func (t Tables) eraseFromSegment(ctx context.Context, g segment, s Span, f Filter, e *erase.Editor, lost map[int64][]ecs.Event, write bool) (done bool, err error) {
	if g.Pages == 0 {
		return false, nil
	}
	rows, err := t.q.ListColumnPages(ctx, t.family, g.World, g.ToTick, g.ToTick, f.entities.ranges.Lows, f.entities.ranges.Highs, nil, nil)
	if err != nil {
		return false, err
	}
	reader := columnReaders.Get().(*pages.ColumnReader)
	defer columnReaders.Put(reader)
	goes := func(p pages.Placed) bool {
		return s.From <= p.Tick && p.Tick <= s.To && e.Removes(ecs.Tick(p.Tick), p.Entity, p.Component)
	}
	var gone, kept []pages.Placed
	var numbers []int32
	repacked := newColumnPages(0)
	for i := range rows {
		page, err := checkedColumnPage(&rows[i], g)
		if err != nil {
			return false, err
		}
		before := len(gone)
		_, err = reader.Read(page, ticksOf(g), pages.Choice{From: s.From, To: s.To, Entities: f.entities.test()}, func(p *pages.Placed) {
			if goes(*p) {
				gone = append(gone, *p)
			}
		})
		if kept = kept[:0]; err == nil && write && len(gone) > before {
			_, err = reader.Read(page, ticksOf(g), pages.Choice{From: g.FromTick, To: g.ToTick}, func(p *pages.Placed) { kept = append(kept, *p) })
			if kept = slices.DeleteFunc(kept, goes); len(kept) == 0 && err == nil {
				return false, nil
			}
		}
		if err != nil {
			return false, damaged(g, err)
		} else if len(kept) > 0 {
			addColumnPage(repacked, g, pages.Repack(page.Number, ticksOf(g), kept))
			numbers = append(numbers, page.Number)
		}
	}
	for _, p := range gone {
		lost[p.Tick] = append(lost[p.Tick], p.Event)
	}
	if len(numbers) == 0 {
		return true, nil
	}
	if err := t.q.DeleteColumnPages(ctx, t.family, g.World, g.ToTick, numbers); err != nil {
		return false, err
	}
	return true, repacked.Copy(ctx, t.tx)
}

// ClearDigests clears those of a bounded start of a span, and says how far it got.
func (t Tables) ClearDigests(ctx context.Context, s Span) (reached int64, err error) {
	headers, err := t.Headers(ctx, s, 4*BatchCommits)
	if err != nil {
		return 0, err
	}
	if len(headers) == 4*BatchCommits {
		s.To = headers[len(headers)-1].Tick
	}
	headers = slices.DeleteFunc(headers, func(h Header) bool { return h.Digest == 0 })
	for i := range headers {
		headers[i].Digest = 0
	}
	return s.To, t.ReplaceHeaders(ctx, headers)
}
