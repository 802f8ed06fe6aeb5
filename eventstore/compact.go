package eventstore

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

// CompactReport says what [Log.Compact] did.
type CompactReport struct {
	Before    ecs.Tick // the commit that the position meant
	Commits   int64    // packed, or merged into larger pages, by this call
	Events    int64    // in those commits
	Snapshots int64    // discarded
}

// Compact packs the commits before a position into compressed pages, merges
// small pages, and thins out the snapshots among them. Nothing is lost, and
// every read gives the same answer afterwards. It works in bounded steps beside
// a writer and readers, and can be interrupted and run again. History that the
// world shares with its forks or its parent is packed for them too.
func (l *Log) Compact(ctx context.Context, before ecs.Position) (report CompactReport, err error) {
	limit, err := l.Resolve(ctx, before)
	if err != nil {
		return report, err
	}
	report.Before = limit.Tick
	for from := int64(0); from < int64(limit.Tick); {
		var r layout.Replacement
		err := rewrite(ctx, l, func(v *view) (_ *layout.Replacement, err error) {
			r = layout.Replacement{}
			r.To = int64(limit.Tick) - 1
			if spans := v.spansOf(from, r.To); len(spans) > 0 {
				r, err = v.tables.Compact(ctx, spans[0], v.spansOf)
			}
			if len(r.Headers) == 0 {
				return nil, err
			}
			return &r, err
		}, l.publishInPlace)
		if err != nil {
			return report, err
		}
		report.Commits += r.Commits
		report.Events += r.Events
		report.Snapshots += int64(len(r.Snapshots))
		from = r.To + 1
	}
	headers, err := l.packHeaders(ctx, int64(limit.Tick)-1)
	report.Commits = max(report.Commits, headers) // they are the same commits, with those that have no events
	return report, err
}

// packHeaders moves the headers up to a tick into pages, and counts them. A step
// is so quick that it is worked out under the lock.
func (l *Log) packHeaders(ctx context.Context, to int64) (packed int64, err error) {
	for from := int64(0); from <= to; {
		count, reached := 0, to
		err := l.within(ctx, beginChange, lockStorage, func(v *view) (err error) {
			if spans := v.spansOf(from, to); len(spans) > 0 {
				count, reached, err = v.tables.PackHeaders(ctx, spans[0])
			}
			return err
		})
		if err != nil {
			return packed, err
		}
		packed, from = packed+int64(count), reached+1
	}
	return packed, nil
}
