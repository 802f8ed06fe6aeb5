package layout

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
)

// deleteSize bounds what one call of [Tables.DeleteStart] deletes.
const deleteSize = 16 << 20

// ErrStale means that what a replacement was made from is no longer what is stored.
var ErrStale = errors.New("the history changed while it was being rewritten")

// Replacement is a change, in place, of how the events of a span are stored. It
// is made in one transaction, with no lock, and applied in another.
type Replacement struct {
	Batch                   // as it was read; with no headers, there is nothing to apply
	Commits, Events int64   // that are stored anew
	Snapshots       []int64 // the ticks of those that go

	encoded Encoded     // takes the place of the batch's rows and segments, if it is not nil
	packed  SharedPages // of a snapshot that stays
	seal    bool        // the batch's one segment is to be sealed as it is
}

// encodeInPlace encodes commits as the events of a batch. A segment that reaches outside
// the batch is to be deleted too, so its other ticks are packed again. The result is never nil.
func (t Tables) encodeInPlace(ctx context.Context, b Batch, commits []ecs.Commit, sealed bool) (Encoded, error) {
	format, err := t.format(ctx)
	if err != nil {
		return nil, err
	}
	var size int64
	for _, h := range b.Headers {
		size = max(size, h.Size) // only a commit that is too large by itself stays in rows
	}
	encoded := append(Encoded{}, EncodeEvents(format, t.family, b.Source, commits, size, compacted(sealed))...)
	for _, g := range b.segments {
		var outside []Span
		if g.FromTick < b.From {
			outside = append(outside, Span{b.Source, g.FromTick, b.From - 1})
		}
		if g.ToTick > b.To {
			outside = append(outside, Span{b.Source, b.To + 1, g.ToTick})
		}
		for _, s := range outside {
			headers, err := t.Headers(ctx, s, math.MaxInt32)
			if err != nil {
				return nil, err
			}
			kept, err := t.Read(ctx, Batch{s, headers, []segment{g}})
			if err != nil {
				return nil, err
			}
			encoded = append(encoded, encodeSegment(format, t.family, b.Source, kept, compacted(g.Sealed))...)
		}
	}
	return encoded, nil
}

// replace stores commits as the events of a batch that was read in the same transaction, on the terms of [Tables.Apply].
func (t Tables) replace(ctx context.Context, b Batch, commits []ecs.Commit, sealed bool) error {
	encoded, err := t.encodeInPlace(ctx, b, commits, sealed)
	if err != nil {
		return err
	}
	return t.Apply(ctx, Replacement{Batch: b, encoded: encoded})
}

// Apply makes a replacement, or fails with [ErrStale]. The caller keeps others from doing so at the same time.
func (t Tables) Apply(ctx context.Context, r Replacement) error {
	segments, err := t.listSegments(ctx, r.Span, math.MaxInt32)
	if err != nil {
		return err
	}
	if !slices.Equal(segments, r.segments) {
		return ErrStale
	}
	for _, tick := range r.Snapshots {
		if err := t.DeleteSnapshots(ctx, Span{r.Source, tick, tick}); err != nil {
			return err
		}
	}
	if err := t.ReplaceSharedPages(ctx, r.packed); err != nil {
		return err
	}
	if r.seal {
		return t.q.SealSegment(ctx, t.family, r.Source, segments[0].ToTick)
	} else if r.encoded == nil {
		return nil
	}
	reach := r.To
	if len(segments) > 0 {
		reach = max(reach, segments[len(segments)-1].ToTick)
	}
	if err := t.q.DeleteEvents(ctx, t.family, r.Source, r.From, r.To, reach); err != nil {
		return err
	}
	return t.Write(ctx, r.encoded)
}

// DeleteStart deletes all that is stored for a bounded start of a span, and says how far it got.
func (t Tables) DeleteStart(ctx context.Context, s Span) (reached int64, err error) {
	b, err := t.firstStep(ctx, s, 8*BatchCommits, deleteSize)
	if err != nil {
		return 0, err
	}
	if err := t.replace(ctx, b, nil, false); err != nil {
		return 0, err
	}
	if err := t.DeleteSnapshots(ctx, b.Span); err != nil {
		return 0, err
	}
	return b.To, t.deleteHeaders(ctx, b.Span)
}
