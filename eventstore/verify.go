package eventstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

// VerifyOptions holds the settings of [Log.Verify].
type VerifyOptions struct {
	// Repair rebuilds damaged snapshots from the log. Nothing can rebuild the log but a backup.
	Repair bool
}

// VerifyReport says what [Log.Verify] checked and found.
type VerifyReport struct {
	Commits, Events, Snapshots int64
	Problems                   []Problem // at most 1,000
	// Warnings are not damage. Each names the start of a run of commits whose times cannot be right:
	// over an hour after the database's clock, or over an hour before an earlier commit. At most 1,000.
	Warnings []Problem
}

// Problem is one fault in what is stored.
type Problem struct {
	Tick     ecs.Tick
	Message  string
	Repaired bool
}

const mostProblems = 1000

// Verify reads the world's whole history. It checks the chain of commits, each
// commit's events against its checksum, each page, the copies that SQL reads,
// and each snapshot against a replay of the log. Damage is reported as
// problems; an error means that the check could not be finished. It works in
// short transactions beside a writer, up to the head that it first finds.
func (l *Log) Verify(ctx context.Context, options VerifyOptions) (VerifyReport, error) {
	c := verification{state: new(ecs.State), sound: true}
	var world World
	err := l.read(ctx, func(v *view) (err error) {
		world = v.world
		if c.now, err = v.q.Now(ctx); err != nil {
			return err
		}
		if v.world.Erasing {
			c.report.Warnings = append(c.report.Warnings, Problem{Tick: world.First, Message: "an erase is not finished; unless it is still at work, run it again"})
		}
		_ = c.note(v.checkSpans()) // damage is never passed on
		return c.checkEdges(ctx, v)
	})
	if err != nil || world.Empty || !c.sound {
		return c.report, err
	}
	step := func(v *view, from, to int64) ([]rebuilt, int64, error) {
		c.mixed = c.mixed || v.world.Erasing || v.world.Generation != world.Generation
		return c.step(ctx, v, from, to)
	}
	for snapshot, err := range walk(ctx, l, world.First, world.Head, step) {
		if err == nil && options.Repair {
			c.report.Problems[snapshot.problem].Repaired, err = l.repair(ctx, snapshot, world.Generation)
		}
		if err != nil {
			return c.report, err
		}
	}
	slices.SortStableFunc(c.report.Problems, func(a, b Problem) int { return cmp.Compare(a.Tick, b.Tick) })
	return c.report, nil
}

type verification struct {
	report   VerifyReport
	state    *ecs.State // the replay so far
	sound    bool       // the log has been whole so far, so the replay can be trusted
	mixed    bool       // the replay has ticks from before and after an erase, so it matches no snapshot
	previous *layout.Header
	thinned  bool // some of the world is, or was

	now       time.Time     // by the database's clock
	latest    layout.Header // the commit with the latest time that is not in the future
	wrongTime string        // what was wrong with the previous commit's time
}

// rebuilt is what a damaged snapshot should have held.
type rebuilt struct {
	problem int
	damaged layout.Snapshot
	at      layout.Header // the first commit at or after it
	state   *ecs.State
}

// repair mends a snapshot's shared pages, for all who share them. If that is
// not enough it deletes the snapshot, and stores it anew if its tick has a commit.
func (l *Log) repair(ctx context.Context, r rebuilt, generation int64) (repaired bool, err error) {
	l = &Log{store: l.store, id: l.id, name: l.name, generation: &generation} // the state may hold what an erase has taken since
	if r.damaged.Tick == r.at.Tick {
		if mended, err := l.mend(ctx, r); err != nil || mended {
			return mended, err
		}
	}
	err = l.within(ctx, beginChange, lockStorage, func(v *view) error { return v.tables.DeleteDamaged(ctx, r.damaged) })
	if err != nil || r.damaged.Tick != r.at.Tick {
		return err == nil, err
	}
	return l.publish(ctx, beginChange, r.at, generation, layout.SnapshotBuilderOf(r.state))
}

// mend replaces the damaged pages that a snapshot shares, and reports whether it is sound then.
func (l *Log) mend(ctx context.Context, r rebuilt) (sound bool, err error) {
	mended, err := fetch(ctx, l, func(v *view) (layout.SharedPages, error) { return v.tables.MendSharedPages(ctx, r.damaged, r.state) })
	if err != nil {
		return false, err
	}
	err = l.within(ctx, beginChange, lockStorage, func(v *view) error { return v.tables.ReplaceSharedPages(ctx, mended) })
	if err != nil {
		return false, err
	}
	return fetch(ctx, l, func(v *view) (bool, error) {
		fault, err := (&verification{state: r.state, sound: true}).checkSnapshot(ctx, v, r.damaged, r.at)
		return fault == "", err
	})
}

func (c *verification) problem(tick int64, message string) bool {
	p := Problem{Tick: ecs.Tick(tick), Message: message}
	if len(c.report.Problems) == mostProblems || slices.Contains(c.report.Problems, p) {
		return false
	}
	c.report.Problems = append(c.report.Problems, p)
	return true
}

// note records damage to the log, and passes any other error on.
func (c *verification) note(err error) error {
	if d, ok := errors.AsType[*layout.Damage](err); ok {
		c.problem(d.Tick, d.Reason)
		c.sound = false
		return nil
	}
	return err
}

// checkEdges looks for rows outside the history, which the SQL views would show.
func (c *verification) checkEdges(ctx context.Context, v *view) error {
	outside := v.spans
	if !v.world.Empty {
		outside = v.spansOf(0, int64(v.world.First)-1)
		if v.world.Head < math.MaxInt64 {
			outside = append(outside, v.spansOf(int64(v.world.Head)+1, math.MaxInt64)...)
		}
	}
	for _, s := range outside {
		ticks, err := v.tables.StoredTicks(ctx, s)
		if err != nil {
			return err
		}
		for _, tick := range ticks {
			c.problem(tick, "there is an extra commit or event, outside the world's history")
		}
	}
	return nil
}

func (c *verification) step(ctx context.Context, v *view, from, to int64) (repairs []rebuilt, reached int64, err error) {
	b, err := v.nextBatch(ctx, from, to)
	if err := c.note(err); err != nil {
		return nil, 0, err
	}
	stretches, err := v.stretches(ctx)
	if err != nil {
		return nil, 0, err
	}
	c.thinned = c.thinned || len(stretches) > 0 || v.row.Pruned
	commits, damages, err := v.tables.Inspect(ctx, b)
	if err != nil {
		return nil, 0, err
	}
	for _, d := range damages {
		_ = c.note(d) // damage is never passed on
	}
	altered, err := v.tables.AlteredCopies(ctx, b)
	if err != nil {
		return nil, 0, err
	}
	for _, tick := range altered {
		c.problem(tick, "the copy of a value that SQL reads was altered")
	}
	snapshots, err := v.tables.Snapshots(ctx, b.Span)
	if err != nil {
		return nil, 0, err
	}
	for i, commit := range commits {
		c.checkTime(b.Headers[i])
		c.checkTotals(&b.Headers[i], &commit, v.erased(b.Headers[i].Tick))
		c.state.Apply(commit)
		c.report.Commits++
		c.report.Events += int64(len(commit.Events))
		for ; len(snapshots) > 0 && snapshots[0].Tick <= b.Headers[i].Tick; snapshots = snapshots[1:] {
			fault, err := c.checkSnapshot(ctx, v, snapshots[0], b.Headers[i])
			if err != nil {
				return nil, 0, err
			}
			if fault != "" && c.problem(snapshots[0].Tick, "the snapshot is damaged: "+fault) && c.sound && !c.mixed {
				repairs = append(repairs, rebuilt{len(c.report.Problems) - 1, snapshots[0], b.Headers[i], c.state.Clone()})
			}
		}
	}
	return repairs, b.To, nil
}

// checkTotals checks the columns that are derived from earlier commits, and so lie outside the checksum.
func (c *verification) checkTotals(row *layout.Header, commit *ecs.Commit, erased bool) {
	previous := c.previous
	c.previous = row
	if previous == nil || !c.sound {
		return
	}
	if row.Previous != previous.Tick {
		_ = c.note(layout.Damagef(previous.Tick, "the commit is not part of the chain")) // damage is never passed on
		return
	}
	latest := row.Time
	if previous.MaxTime.After(latest) {
		latest = previous.MaxTime
	}
	// Thinning keeps the latest time of the commits that it removes, and starts totals of its own.
	timed := row.MaxTime.Equal(latest) || row.Kind.Thinned() && row.MaxTime.After(latest)
	_, size := layout.Measure(commit)
	summed := row.TotalEvents == previous.TotalEvents+int64(row.Events) && row.TotalSize == previous.TotalSize+size ||
		c.thinned && row.Source != previous.Source || erased
	if row.Size != size || !timed || !summed || row.LastID < previous.LastID {
		c.problem(row.Tick, "the commit's running totals were altered")
	}
}

// checkTime warns of the first commit of each run whose times cannot be right.
func (c *verification) checkTime(h layout.Header) {
	wrong := ""
	switch started := c.latest.Kind != ""; {
	case h.Time.After(c.now.Add(clockSlack)):
		wrong = "which is in the future; a position such as \"1m ago\" passes over it"
	case started && h.Time.Before(c.latest.Time.Add(-clockSlack)):
		wrong = fmt.Sprintf("but the earlier %s; no time leads to it until the clock has caught up", dated(c.latest))
	case !started || h.Time.After(c.latest.Time):
		c.latest = h
	}
	if wrong != "" && wrong != c.wrongTime && len(c.report.Warnings) < mostProblems {
		c.report.Warnings = append(c.report.Warnings, Problem{Tick: ecs.Tick(h.Tick), Message: dated(h) + ", " + wrong})
	}
	c.wrongTime = wrong
}

// checkSnapshot says what is wrong with a snapshot, if anything, given the commit that the replay has reached.
func (c *verification) checkSnapshot(ctx context.Context, v *view, snapshot layout.Snapshot, at layout.Header) (fault string, err error) {
	c.report.Snapshots++
	if snapshot.Tick != at.Tick {
		return "it has no commit", nil
	}
	state, err := v.tables.InspectSnapshot(ctx, snapshot)
	if fault, ok := errors.AsType[layout.SnapshotFault](err); ok {
		return fault.Error(), nil
	} else if err != nil || !c.sound || c.mixed {
		return "", err
	}
	if changes := ecs.Diff(c.state, state); len(changes) > 0 {
		return fmt.Sprintf("it differs from the log in component %q of entity %q", changes[0].Component, changes[0].Entity), nil
	}
	return "", nil
}
