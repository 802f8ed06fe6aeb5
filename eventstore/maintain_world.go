package eventstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

// expiriesPerAge bounds how often a maintainer that follows moves the start of a history, since each time writes the whole state.
const expiriesPerAge = 100

// apply works from the oldest history to the newest, so that nothing is rewritten only to be discarded.
func (p *maintenance) apply(ctx context.Context) error {
	tiers := p.policy.Tiers
	job := thinning{keep: []string{}, dryRun: p.options.DryRun, mark: true, action: p.action("thin")}
	if p.options.Follow {
		job.deadline = time.Now().Add(maintainTurn)
	}
	err := p.expire(ctx, &job, tiers[len(tiers)-1].Until)
	for i := len(tiers) - 1; i >= 0 && tiers[i].Every != (Step{}) && err == nil; i-- {
		cutoff := p.now
		if i > 0 {
			cutoff = cutoff.Add(-tiers[i-1].Until)
		}
		if job.step, job.keep = tiers[i].Every, p.policy.KeepComponents; job.step.Duration > 0 {
			cutoff = time.UnixMilli(job.step.interval(0, cutoff) * job.step.Duration.Milliseconds())
		}
		var last int64
		if last, err = p.lastBefore(ctx, cutoff); err == nil && last >= 0 {
			if job.end = (moment{last, cutoff}); job.step.Ticks > 0 {
				job.end.tick = max(last, last+1)
			}
			err = p.thin(ctx, &job)
		}
		job.coarser = append(job.coarser, job.step)
	}
	if err != nil {
		return err
	}
	if p.options.DryRun {
		p.report.Estimate, err = fetch(ctx, p.log, func(v *view) (*SizeEstimate, error) { return v.estimate(ctx, p.policy.Policy) })
		return err
	}
	if err := p.compact(ctx, job.changed); err != nil {
		return err
	}
	return p.log.store.sweep(ctx, p.log.id.family, p.log.store.leftoversDue())
}

// action is what to audit. A maintainer that follows leaves one row a day for each kind of action.
func (p *maintenance) action(name string) string {
	if slices.Contains(p.audited, name) {
		return ""
	}
	return name
}

func (p *maintenance) thin(ctx context.Context, job *thinning) error {
	job.report = ThinReport{}
	err := p.log.thin(ctx, job)
	p.report.Commits += job.report.Commits
	p.report.Events += job.report.Events
	p.report.HeldBy = cmp.Or(p.report.HeldBy, job.report.HeldBy)
	return err
}

// expire discards what is older than an age. It prunes up to the oldest tag, and from there on keeps only the tagged states.
func (p *maintenance) expire(ctx context.Context, job *thinning, age time.Duration) error {
	if age == Forever {
		return nil
	}
	cutoff := p.now.Add(-age)
	if p.options.Follow {
		cutoff = cutoff.Truncate(age / expiriesPerAge)
	}
	last, err := p.lastBefore(ctx, cutoff)
	if err != nil || last < 0 {
		return err
	}
	pruned, err := p.log.prune(ctx, ecs.AtTick(ecs.Tick(last)), PruneOptions{DryRun: p.options.DryRun}, p.action("prune"))
	if errors.Is(err, ErrPruned) { // another maintainer has gone further
		return nil
	}
	p.report.Commits, p.report.Events, job.reached = pruned.Commits, pruned.Events, int64(pruned.First)
	if err != nil || pruned.HeldBy == "" {
		return err
	}
	job.end.tick = last
	return p.thin(ctx, job)
}

func (p *maintenance) compact(ctx context.Context, thinned bool) error {
	last, err := p.lastBefore(ctx, p.now.Add(-p.policy.CompactAfter))
	if err != nil || last < 0 || last == p.last.Compacted && !thinned {
		return err
	}
	packed, err := p.log.Compact(ctx, ecs.AtTick(ecs.Tick(last)))
	if p.report.Packed = packed.Events; err != nil && !errors.Is(err, ErrPruned) {
		return err
	}
	p.last.Compacted = last
	return nil
}

func (p *maintenance) lastBefore(ctx context.Context, cutoff time.Time) (int64, error) {
	return fetch(ctx, p.log, func(v *view) (int64, error) { return v.lastBefore(ctx, cutoff) })
}

// lastBefore returns the last tick that is older than a time, or -1. It goes by the latest time so far, which no
// clock that runs behind can lower. But one commit from a clock that ran ahead raises that until its date
// has come. Where that has happened, it goes by the times of three commits in a row, of which two must be old.
func (v *view) lastBefore(ctx context.Context, cutoff time.Time) (int64, error) {
	if v.world.Empty {
		return -1, nil
	}
	last, err := v.lastWhere(ctx, int64(v.world.First), func(c layout.Header) (bool, error) { return c.MaxTime.Before(cutoff), nil })
	if err != nil {
		return -1, err
	}
	// twoOld looks at a commit and the two after it.
	twoOld := func(c layout.Header) (bool, error) {
		later, err := v.commitsAfter(ctx, c.Tick, 2)
		run, old := append(later, c), 0
		for _, c := range run {
			if c.Time.Before(cutoff) {
				old++
			}
		}
		return old >= 2, err
	}
	next, err := v.commitsAfter(ctx, last, 1)
	if err != nil || len(next) == 0 {
		return last, err
	}
	further, err := v.lastWhere(ctx, next[0].Tick, twoOld)
	if err != nil || further < 0 {
		return last, err
	}
	if rest, err := v.commitsAfter(ctx, further, 1); err != nil {
		return -1, err
	} else if len(rest) > 0 && rest[0].Time.Before(cutoff) {
		further = rest[0].Tick
	}
	return further, nil
}
