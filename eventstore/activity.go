package eventstore

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

const (
	defaultBuckets = 200
	maxBuckets     = 2000
	maxMarks       = 500
)

// ActivityQuery chooses what [Log.Activity] summarises.
type ActivityQuery struct {
	// From and To are both included, and default to the whole history.
	From, To ecs.Position
	// Buckets is the most that the range is divided into. Default 200; at most 2,000.
	Buckets int
}

// Activity is the outline of a range of history, as a timeline would draw it.
type Activity struct {
	// From and To are the ticks of the range's first and last commits.
	From, To ecs.Tick
	// Spacing is the usual number of ticks from one commit to the next, judged from a sample.
	Spacing ecs.Tick
	// Buckets cover the range in order. All but the last are equally long, a multiple of Spacing.
	Buckets []ActivityBucket
	// Marks are oldest first. Of more than 500, only the newest are given.
	Marks []ActivityMark
	// Thinned are the thinned stretches that overlap the range.
	Thinned []Stretch
}

// ActivityBucket counts the events of the ticks From to To.
type ActivityBucket struct {
	From, To ecs.Tick
	Events   int64
}

// ActivityMark is a commit that is more than a tick of the game. A game's own tick that
// raises the version is marked [ecs.KindUpgrade].
type ActivityMark struct {
	Tick    ecs.Tick
	Kind    ecs.Kind
	Version int
	// World, Who and Reason come from the audit, and are empty for a commit that it
	// does not know. World is the ancestor's name if the commit is inherited.
	World, Who, Reason string
}

// Activity summarises a range. It reads one commit for each bucket and no events, so its cost does
// not grow with the history. Its counts are exact, except that they may include events that were erased.
func (l *Log) Activity(ctx context.Context, query ActivityQuery) (Activity, error) {
	if query.Buckets < 0 || query.Buckets > maxBuckets {
		return Activity{}, errorf(ecs.ErrInvalid, "Buckets is %d; it must be from 1 to %d", query.Buckets, maxBuckets)
	}
	return fetch(ctx, l, func(v *view) (Activity, error) {
		first, err := v.resolve(ctx, cmp.Or(query.From, ecs.First()))
		if err != nil {
			return Activity{}, err
		}
		last, err := v.resolve(ctx, query.To)
		if err != nil {
			return Activity{}, err
		}
		if last.Tick < first.Tick {
			return Activity{}, errorf(ecs.ErrInvalid, "the range starts at tick %d, which is after its end, tick %d", first.Tick, last.Tick)
		}
		return v.activity(ctx, first, last.Tick, int64(cmp.Or(query.Buckets, defaultBuckets)))
	})
}

func (v *view) activity(ctx context.Context, first layout.Header, last, most int64) (Activity, error) {
	beyond := (last - first.Tick) / most
	buckets := divide(first.Tick, last, beyond)
	samples, err := v.sampleEnds(ctx, buckets)
	if err != nil {
		return Activity{}, err
	}
	// Buckets that held one commit and two by turns would show a rhythm that the game does not have.
	gap := int64(spacing(samples))
	if short := gap - 1 - beyond%gap; short > 0 {
		buckets = divide(first.Tick, last, beyond+min(short, last-first.Tick-beyond))
		if samples, err = v.sampleEnds(ctx, buckets); err != nil {
			return Activity{}, err
		}
	}
	// Commits carry a running count, so a bucket's events are the difference between two.
	counted, countedTo, rest := int64(0), int64(-1), samples
	for i := range buckets {
		for ; len(rest) > 0 && rest[0].Tick <= int64(buckets[i].To); rest = rest[1:] {
			if rest[0].Tick > countedTo { // each span has a count of its own
				spans := v.spansOf(first.Tick, last)
				s := spans[slices.IndexFunc(spans, func(s layout.Span) bool { return s.To >= rest[0].Tick })]
				if counted, _, err = v.totalBefore(ctx, s); err != nil {
					return Activity{}, err
				}
				countedTo = s.To
			}
			buckets[i].Events += rest[0].TotalEvents - counted
			counted = rest[0].TotalEvents
		}
	}
	marks, err := v.marks(ctx, first, samples)
	if err != nil {
		return Activity{}, err
	}
	thinned, err := v.stretches(ctx)
	thinned = slices.DeleteFunc(thinned, func(s Stretch) bool { return int64(s.To) < first.Tick || int64(s.From) > last })
	return Activity{From: ecs.Tick(first.Tick), To: ecs.Tick(last), Spacing: ecs.Tick(gap), Buckets: buckets, Marks: marks, Thinned: thinned}, err
}

// divide cuts a range into buckets that reach so far beyond their first tick, without overflowing on the widest.
func divide(first, last, beyond int64) []ActivityBucket {
	var buckets []ActivityBucket
	for from := first; ; {
		to := from + min(beyond, last-from)
		buckets = append(buckets, ActivityBucket{From: ecs.Tick(from), To: ecs.Tick(to)})
		if to == last {
			return buckets
		}
		from = to + 1
	}
}

// sampleEnds returns, in order, the last commit of every bucket and of every span.
func (v *view) sampleEnds(ctx context.Context, buckets []ActivityBucket) (samples []layout.Header, err error) {
	for _, s := range v.spansOf(int64(buckets[0].From), int64(buckets[len(buckets)-1].To)) {
		ends := []int64{s.To}
		for _, b := range buckets {
			if end := int64(b.To); end >= s.From && end < s.To {
				ends = append(ends, end)
			}
		}
		found, err := v.tables.Samples(ctx, s, ends)
		if err != nil {
			return nil, err
		}
		samples = append(samples, found...)
	}
	return samples, nil
}

// spacing is the lower median of the gaps before some commits.
func spacing(samples []layout.Header) ecs.Tick {
	var gaps []int64
	for _, s := range samples {
		if s.Previous >= 0 {
			gaps = append(gaps, s.Tick-s.Previous)
		}
	}
	if len(gaps) == 0 {
		return 1
	}
	slices.Sort(gaps)
	return ecs.Tick(gaps[(len(gaps)-1)/2])
}

// marks finds the commits of another kind than tick by their index, and rises of version between the samples.
func (v *view) marks(ctx context.Context, first layout.Header, samples []layout.Header) ([]ActivityMark, error) {
	marks := map[int64]ActivityMark{}
	before := first
	var err error
	if first.Tick > int64(v.world.First) {
		if before, err = v.commitAt(ctx, first.Previous); err != nil {
			return nil, err
		}
	}
	low, version := before.Tick, before.Version
	for _, high := range samples {
		for version < high.Version {
			rise, err := v.firstWhere(ctx, low+1, high, func(c layout.Header) bool { return c.Version > version })
			if err != nil {
				return nil, err
			}
			marks[rise.Tick] = ActivityMark{Tick: ecs.Tick(rise.Tick), Kind: ecs.KindUpgrade, Version: int(rise.Version)}
			low, version = rise.Tick, rise.Version
		}
		low = high.Tick
	}

	for _, s := range v.spansOf(first.Tick, low) {
		rows, err := v.tables.Marks(ctx, s, maxMarks)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			marks[row.Tick] = ActivityMark{Tick: ecs.Tick(row.Tick), Kind: ecs.Kind(row.Kind), Version: int(row.Version)}
		}
	}
	sorted := slices.SortedFunc(maps.Values(marks), func(a, b ActivityMark) int { return cmp.Compare(a.Tick, b.Tick) })
	sorted = sorted[max(0, len(sorted)-maxMarks):]
	return sorted, v.explainMarks(ctx, sorted)
}
