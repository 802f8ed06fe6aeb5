package layout

import (
	"cmp"
	"context"
	"slices"
)

const (
	// One step of packing takes on that many rows, and pages among them.
	packedRows  = 16 * headerPageCommits
	packedPages = 64
	// mostPackedText bounds the inputs and meta of a packed commit. PostgreSQL compresses a longer row by itself.
	mostPackedText = 2000
)

// addPacked merges the first rows of a span with its first packed commits.
// It passes over damaged pages, and then returns the first damage.
func (t Tables) addPacked(ctx context.Context, s Span, rows []Header, most int) (packed []Header, damage error) {
	if isWhole(s, rows, most) {
		return rows, nil
	}
	var p headerPage
	for len(packed) < most {
		limit := (most-len(packed))/headerPageCommits + 2
		stored, err := t.q.ListHeaderPages(ctx, t.family, s.Source, s.To, s.From, int32(limit))
		if err != nil {
			return nil, err
		}
		packed = slices.Grow(packed, int(min(int64(len(stored)*headerPageCommits), s.To-s.From))+1)
		for _, page := range stored {
			if page.ToTick < s.From || len(packed) == most {
				continue
			} else if err := p.open(page); err != nil {
				damage = cmp.Or(damage, err)
				continue
			}
			for i, end := p.upTo(s.From-1), p.upTo(s.To); i < end && len(packed) < most; i++ {
				packed = append(packed, p.header(i))
			}
		}
		if len(stored) < limit {
			break
		}
		last := stored[limit-1]
		reached := max(last.FromTick, last.ToTick) // a damaged page may end before it starts
		if reached >= s.To {
			break
		}
		s.From = reached + 1
	}
	if packed = append(packed, rows...); len(rows) > 0 {
		slices.SortFunc(packed, byTick)
	}
	return packed[:min(len(packed), most)], damage
}

// isWhole reports whether rows are the first commits of a span with none left out, so that no page need be looked for.
func isWhole(s Span, rows []Header, most int) bool {
	last := s.From - 1
	for i := range rows {
		if rows[i].Previous > last {
			return false
		}
		last = rows[i].Tick
	}
	return last == s.To || len(rows) == most
}

// pagesAt visits, in order and once each, the last page that starts at or before each of some ticks.
func (t Tables) pagesAt(ctx context.Context, source int32, ticks []int64, visit func(*headerPage)) error {
	stored, err := t.q.FindHeaderPages(ctx, t.family, source, ticks)
	var p headerPage
	for i := 0; i < len(stored) && err == nil; i++ {
		if err = p.open(stored[i]); err == nil {
			visit(&p)
		}
	}
	return err
}

// lastPacked returns, in order, the last packed commit at or before each of some sorted ticks, if it is not before a span.
func (t Tables) lastPacked(ctx context.Context, s Span, ticks []int64) (found []Header, err error) {
	stored, err := t.q.FindHeaderPages(ctx, t.family, s.Source, ticks)
	var p headerPage
	for n, page := range stored {
		if page.ToTick < s.From {
			continue
		} else if err := p.open(page); err != nil {
			return nil, err
		}
		for ; len(ticks) > 0 && (n+1 == len(stored) || ticks[0] < stored[n+1].FromTick); ticks = ticks[1:] {
			if i := p.upTo(ticks[0]) - 1; i >= 0 && p.columns[tickColumn][i] >= s.From {
				found = append(found, p.header(i))
			}
		}
	}
	return found, err
}

// PackHeaders moves a bounded start of a span's headers from rows into pages, if the format has them.
// It says how many it moved and how far it got. The caller keeps others from changing headers meanwhile.
func (t Tables) PackHeaders(ctx context.Context, s Span) (moved int, reached int64, err error) {
	if format, err := t.format(ctx); err != nil || format < 2 {
		return 0, s.To, err
	}
	rows, err := t.q.ListLooseCommits(ctx, t.family, s.Source, s.From, s.To, packedKinds, mostPackedText, packedRows)
	if err != nil || len(rows) == 0 {
		return 0, s.To, err
	}
	headers := convert(rows, headerOf)
	first, last := headers[0].Tick, headers[len(headers)-1].Tick
	if len(headers) == packedRows {
		s.To = last
	}
	// The pages among the rows are made anew, and so is the one just before them if it has room.
	stored, err := t.q.ListHeaderPages(ctx, t.family, s.Source, last, first, packedPages)
	if err != nil {
		return 0, 0, err
	}
	if len(stored) == packedPages {
		s.To = stored[packedPages-1].FromTick
		headers = slices.DeleteFunc(headers, func(h Header) bool { return h.Tick > s.To })
	}
	ticks := convert(headers, func(h Header) int64 { return h.Tick })
	var p headerPage
	var starts []int64
	for _, page := range stored {
		if page.ToTick < headers[0].Previous || page.ToTick < first && page.Commits == headerPageCommits {
			continue
		} else if err := p.open(page); err != nil {
			return 0, 0, err
		}
		starts, headers = append(starts, p.FromTick), append(headers, p.headers()...)
	}
	slices.SortFunc(headers, byTick)
	if err := t.q.DeleteChosenCommits(ctx, t.family, s.Source, ticks, starts); err != nil {
		return 0, 0, err
	}
	return len(ticks), s.To, t.Write(ctx, encodeHeaderPages(t.family, headers))
}

// ReplaceHeaders stores sorted headers of one source in place of those at their ticks, in rows or
// in pages as they were. The caller keeps others from changing headers meanwhile.
func (t Tables) ReplaceHeaders(ctx context.Context, changed []Header) error {
	if len(changed) == 0 {
		return nil
	}
	source, ticks := changed[0].Source, convert(changed, func(h Header) int64 { return h.Tick })
	packed := map[int64]bool{}
	var encoded Encoded
	var starts []int64
	err := t.pagesAt(ctx, source, ticks, func(p *headerPage) {
		headers := p.headers()
		for i, h := range headers {
			if n, found := slices.BinarySearch(ticks, h.Tick); found {
				headers[i], packed[h.Tick] = changed[n], true
			}
		}
		starts, encoded = append(starts, p.FromTick), append(encoded, encodeHeaderPages(t.family, headers)...)
	})
	if err == nil {
		err = t.q.DeleteChosenCommits(ctx, t.family, source, ticks, starts)
	}
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(slices.Clone(changed), func(h Header) bool { return packed[h.Tick] })
	return t.Write(ctx, append(encoded, EncodeHeaders(t.family, rows)...))
}

// deleteHeaders deletes the headers of a span. A page that reaches outside it is made anew.
func (t Tables) deleteHeaders(ctx context.Context, s Span) error {
	if err := t.q.DeleteCommits(ctx, t.family, s.Source, s.From, s.To); err != nil {
		return err
	}
	stored, err := t.q.FindHeaderPages(ctx, t.family, s.Source, []int64{s.From, s.To})
	var p headerPage
	for _, page := range stored {
		if page.ToTick < s.From {
			continue
		} else if err := p.open(page); err != nil {
			return err
		} else if err := t.q.DeleteChosenCommits(ctx, t.family, s.Source, nil, []int64{p.FromTick}); err != nil {
			return err
		}
		headers := p.headers()
		before, after := encodeHeaderPages(t.family, headers[:p.upTo(s.From-1)]), encodeHeaderPages(t.family, headers[p.upTo(s.To):])
		if err := t.Write(ctx, append(before, after...)); err != nil {
			return err
		}
	}
	return err
}
