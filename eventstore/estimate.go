package eventstore

import (
	"context"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

// SizeEstimate is the space that a world would settle at under a policy, if it went on as it has
// lately. It is worked out from its newest history, and leaves out dead rows, WAL and tagged states.
type SizeEstimate struct {
	Bytes       int64 // once every tier that ends is full
	BytesPerDay int64 // added from then on, by a tier that lasts for ever
}

// estimateSample is how much of the newest history an estimate reads.
const estimateSample = 16 << 20

// estimate returns nil if the newest history takes no time.
func (v *view) estimate(ctx context.Context, policy Policy) (*SizeEstimate, error) {
	if v.world.Empty {
		return nil, nil
	}
	head, err := v.resolve(ctx, ecs.Head())
	if err != nil {
		return nil, err
	}
	from, err := v.lastWhere(ctx, int64(v.world.First), func(c layout.Header) (bool, error) { return head.TotalSize-c.TotalSize >= estimateSample, nil })
	if err != nil {
		return nil, err
	}
	start, err := v.commitAt(ctx, max(from, int64(v.world.First)))
	lasted := head.Time.Sub(start.Time)
	if err != nil || lasted <= 0 {
		return nil, err
	}
	state, err := v.load(ctx, head, layout.Filter{})
	if err != nil {
		return nil, err
	}
	whole := ecs.Commit{Version: state.Version, Events: eventsOf(state)}
	_, stateSize := layout.Measure(&whole)
	packedState := float64(layout.EncodeEvents(newestFormat, 0, 0, []ecs.Commit{whole}, 0, layout.Sealed).Size())

	// pace is the bytes a second of the sample, once thinned by a step and packed, with its share of snapshots.
	pace := func(step Step) (float64, error) {
		if step == (Step{}) {
			step.Ticks = 1
		}
		t := newThinner(step, policy.KeepComponents, nil, start)
		if err := v.feed(ctx, t, head.Tick, true); err != nil || t.whole.commits == 0 {
			return 0, err
		}
		c, err := v.finishThin(ctx, t)
		if err != nil {
			return 0, err
		}
		bytes := float64(layout.EncodeHeaders(0, c.headers).Size() + layout.EncodeEvents(newestFormat, 0, 0, c.commits, 0, layout.Sealed).Size())
		bytes += packedState * float64(t.keptSize) / float64(layout.SegmentStates*max(stateSize, 4*layout.LeastStateSize))
		var all, inexact, states float64
		for _, h := range c.headers {
			if all += float64(h.Size); !isExact(h) {
				inexact += float64(h.Size)
			} else {
				states++
			}
		}
		// Intervals come at their own pace, however the sample's ends cut them.
		read := max(c.last.Time.Sub(start.Time), time.Microsecond).Seconds()
		interval := step.Duration.Seconds() + float64(step.Ticks)*lasted.Seconds()/float64(head.Tick-start.Tick)
		return bytes * (inexact/all/read + (1-inexact/all)/max(read, states*interval)), nil
	}

	var written int64 // as the sample is stored now, which stands for history that is not yet compacted
	for _, s := range v.spansOf(start.Tick+1, head.Tick) {
		_, bytes, err := v.tables.Usage(ctx, s)
		if written += bytes; err != nil {
			return nil, err
		}
	}
	var estimate SizeEstimate
	var reached time.Duration
	if policy.Tiers[0].Every == (Step{}) {
		reached = min(policy.CompactAfter, policy.Tiers[0].Until)
	}
	bytes := packedState + float64(written)/lasted.Seconds()*reached.Seconds()
	for _, tier := range policy.Tiers {
		perSecond, err := pace(tier.Every)
		if err != nil {
			return nil, err
		}
		if tier.Until == Forever {
			estimate.BytesPerDay = int64(min(perSecond*(24*time.Hour).Seconds(), 1e18))
		} else {
			bytes, reached = bytes+perSecond*(tier.Until-reached).Seconds(), tier.Until
		}
	}
	estimate.Bytes = int64(min(bytes, 1e18))
	return &estimate, nil
}
