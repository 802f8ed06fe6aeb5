package eventstore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// ThinOptions holds the settings of [Log.Thin].
type ThinOptions struct {
	// Every is the interval for which one state is kept. Required.
	Every Step
	// KeepComponents keep every event. A resource's name counts too.
	KeepComponents []string
	// DryRun only reports what would go.
	DryRun bool
}

// ThinReport says what [Log.Thin] removed, or would.
type ThinReport struct {
	Commits, Events int64
	HeldBy          string // the name of the read model whose checkpoint stopped it short, or ""
}

// Stretch is a range of thinned ticks.
type Stretch struct {
	From, To       ecs.Tick
	Every          Step // zero where a policy has left only tagged states
	KeepComponents []string
}

// Thin keeps one state for each interval that ends before a position. The interval's net change lands
// on its last commit, as [ecs.KindThinned], each value credited to its last actor. The first commit,
// tagged ones, each that is not a plain tick and the one before it stay exact too. Thin stops at
// read-model checkpoints, and forks keep what they inherit. It works in bounded steps beside a writer
// and readers, and can be interrupted and run again. It refuses the zero Position.
func (l *Log) Thin(ctx context.Context, before ecs.Position, options ThinOptions) (ThinReport, error) {
	keep, err := checkKept(options.KeepComponents)
	switch {
	case err != nil:
		return ThinReport{}, err
	case before == ecs.Position{}:
		return ThinReport{}, errorf(ecs.ErrInvalid, "Thin needs a position; to thin all of the history, give ecs.Head()")
	case !options.Every.valid():
		return ThinReport{}, errorf(ecs.ErrInvalid, "ThinOptions.Every needs either Ticks or a Duration in whole milliseconds, above 0")
	}
	job := thinning{step: options.Every, keep: keep, dryRun: options.DryRun, action: "thin"}
	err = l.read(ctx, func(v *view) error {
		if err := l.store.needFormat2(ctx, v.q, "thin"); err != nil {
			return err
		}
		found, err := v.resolve(ctx, before)
		job.end = moment{v.tickOf(before, found.Tick), found.Time}
		if at, ok := before.Time(); ok {
			job.end.time = at
		}
		return err
	})
	if startsLater(err) {
		return ThinReport{}, nil
	} else if err == nil {
		err = l.thin(ctx, &job)
	}
	if err == nil && !options.DryRun { // a run that was interrupted may have left some
		err = l.store.sweep(ctx, l.id.family, false)
	}
	return job.report, err
}

// checkKept returns the names of components in order, each once, and never nil.
func checkKept(components []string) ([]string, error) {
	for _, name := range components {
		if err := checkLabel("kept component", name); err != nil {
			return nil, err
		}
	}
	return append([]string{}, slices.Compact(slices.Sorted(slices.Values(components)))...), nil
}

// moment is a point of a history that need not have a commit.
type moment struct {
	tick int64
	time time.Time
}

// thinning is one run of thin steps, and how far it has got.
type thinning struct {
	step   Step // zero keeps only the tagged states, and the one at the end
	keep   []string
	end    moment
	dryRun bool

	coarser  []Step    // a policy's later tiers, whose stretches are left alone
	mark     bool      // also copy what loses nothing, so that no later pass reads it again
	deadline time.Time // if set, no step starts after it
	action   string    // to be audited with the first step that removes anything; then ""

	reached int64 // the ticks up to here need no more
	changed bool
	report  ThinReport
}

// errOutOfTime ends a maintainer's turn on a world.
var errOutOfTime = errors.New("the turn is over")

func (l *Log) thin(ctx context.Context, job *thinning) error {
	for {
		var c *ownCopy
		var published bool
		err := rewrite(ctx, l, func(v *view) (_ *ownCopy, err error) {
			c, err = v.planThin(ctx, job)
			if published = err == nil && c != nil && !job.dryRun && (c.thinned.loses || job.mark || c.thinned.extends != 0); !published {
				return nil, err
			} else if c.thinned.loses {
				c.action = job.action
			}
			return c, nil
		}, l.publishOwnCopy)
		if err != nil || c == nil {
			return err
		}
		job.reached = c.last.Tick
		job.report.Commits += c.thinned.commits
		job.report.Events += c.thinned.events
		if !published {
			continue
		}
		if job.changed = true; c.thinned.loses {
			job.action = ""
		}
		if err := l.snapshotIfDue(ctx, c.last.Tick); err != nil {
			return err
		}
		if err := l.store.sweep(ctx, l.id.family, false); err != nil {
			return fmt.Errorf("world %q is thinned up to tick %d, but not all the space is freed yet: %w", l.name, c.last.Tick, err)
		}
		if !job.deadline.IsZero() && time.Now().After(job.deadline) {
			return errOutOfTime
		}
	}
}

// snapshotIfDue spaces snapshots in thinned history as compaction does elsewhere.
func (l *Log) snapshotIfDue(ctx context.Context, tick int64) error {
	var due bool
	err := l.read(ctx, func(v *view) error {
		at, err := v.resolve(ctx, ecs.AtTick(ecs.Tick(tick)))
		if err != nil {
			return err
		}
		last, found, err := v.lastSnapshot(ctx, tick)
		if err == nil && !found {
			var first layout.Header
			first, err = v.resolve(ctx, ecs.First())
			last.TotalSize, last.Size = first.TotalSize, first.Size
		}
		due = at.TotalSize-last.TotalSize >= layout.SegmentStates*max(last.Size, 4*layout.LeastStateSize)
		return err
	})
	if err == nil && due {
		_, _, err = l.snapshotAt(ctx, ecs.AtTick(ecs.Tick(tick)))
	}
	if errors.Is(err, ErrPruned) {
		return nil
	}
	return err
}

// thinnedCopy is what an [ownCopy] has to know if thinning made it.
type thinnedCopy struct {
	step    Step
	keep    []string
	extends int32   // the thinned source that ends just before it, or 0
	tagged  []int64 // the ticks in its range that had tags

	loses           bool  // it differs from the original
	commits, events int64 // by so many
}

// noteThinning records what a source holds. Of two who extend the same source, the second gets [layout.ErrStale].
func (t transaction) noteThinning(ctx context.Context, family, source int32, c ownCopy) error {
	if c.thinned.extends == 0 {
		return t.q.AddThinning(ctx, dbsqlc.AddThinningParams{Family: family, World: source, ToTick: c.last.Tick, Step: c.thinned.step.String(), Keep: c.thinned.keep})
	}
	extended, err := t.q.ExtendThinning(ctx, c.last.Tick, family, source, c.from-1)
	return needRow(extended, err, layout.ErrStale)
}

// checkThinnable fails with [layout.ErrStale] if a tag or a checkpoint has come into a thinned copy's range since its plan.
func (v *view) checkThinnable(ctx context.Context, c ownCopy) error {
	if c.thinned == nil {
		return nil
	}
	tagged, err := v.taggedTicks(ctx, c.from, c.last.Tick)
	if err != nil {
		return err
	}
	held, _, err := v.oldestCheckpoint(ctx)
	if err == nil && (held <= c.last.Tick || !slices.Equal(tagged, c.thinned.tagged)) {
		return layout.ErrStale
	}
	return err
}

func (v *view) taggedTicks(ctx context.Context, from, to int64) (ticks []int64, err error) {
	tags, err := v.tags(ctx)
	for _, tag := range tags {
		if tick := int64(tag.Tick); tick >= from && tick <= to {
			ticks = append(ticks, tick)
		}
	}
	return ticks, err
}

// oldestCheckpoint returns the greatest tick there is if the world has none.
func (v *view) oldestCheckpoint(ctx context.Context) (tick int64, name string, err error) {
	rows, err := v.q.ListCheckpoints(ctx, v.family, v.row.World)
	tick = math.MaxInt64
	for _, row := range rows {
		if row.Tick < tick {
			tick, name = row.Tick, row.Name
		}
	}
	return tick, name, err
}

// thinnedSpan is a span whose source was filled by thinning.
type thinnedSpan struct {
	Stretch
	source     int32
	extensible bool // the source has nothing after it
}

func (v *view) thinnedSpans(ctx context.Context) (found []thinnedSpan, err error) {
	if len(v.spans) == 1 {
		return nil, nil
	}
	sources, _, _ := layout.Columns(v.spans)
	rows, err := v.q.ListThinnings(ctx, v.family, sources)
	for _, s := range v.spans {
		if i := slices.IndexFunc(rows, func(t dbsqlc.WorldstoreThinning) bool { return t.World == s.Source }); i >= 0 {
			step, _ := ParseStep(rows[i].Step) // "" is the zero Step
			found = append(found, thinnedSpan{Stretch{ecs.Tick(s.From), ecs.Tick(s.To), step, rows[i].Keep}, s.Source, rows[i].ToTick == s.To})
		}
	}
	return found, err
}

func (v *view) stretches(ctx context.Context) (stretches []Stretch, err error) {
	spans, err := v.thinnedSpans(ctx)
	for _, s := range spans {
		if n := len(stretches) - 1; n >= 0 && stretches[n].To+1 == s.From && stretches[n].Every == s.Every && slices.Equal(stretches[n].KeepComponents, s.KeepComponents) {
			stretches[n].To = s.To
		} else {
			stretches = append(stretches, s.Stretch)
		}
	}
	return stretches, err
}
