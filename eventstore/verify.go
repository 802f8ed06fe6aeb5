package eventstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/pages"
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
	err := l.read(ctx, func(v *view) error {
		world = v.world
		_ = c.note(v.checkSpans()) // damage is never passed on
		return c.checkEdges(ctx, v)
	})
	if err != nil || world.Empty || !c.sound {
		return c.report, err
	}
	step := func(v *view, from, to int64) ([]rebuilt, int64, error) { return c.step(ctx, v, from, to) }
	for snapshot, err := range walk(ctx, l, world.First, world.Head, step) {
		if err == nil && options.Repair {
			c.report.Problems[snapshot.problem].Repaired, err = l.repair(ctx, snapshot)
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
	previous *commitRow
}

// rebuilt is what a damaged snapshot should have held.
type rebuilt struct {
	problem int
	damaged snapshotRow
	at      commitRow // the first commit at or after it
	state   *pages.Snapshot
}

// repair stores a snapshot anew, or deletes it if its tick has no commit.
func (l *Log) repair(ctx context.Context, r rebuilt) (repaired bool, err error) {
	if tick := r.damaged.Tick; tick != r.at.Tick {
		err := l.change(ctx, func(v *view) error { return v.deleteSnapshots(ctx, span{r.damaged.World, tick, tick}) })
		return err == nil, err
	}
	header, parts := r.state.Pages()
	return l.publish(ctx, r.at, header, parts, true)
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
	if d, ok := errors.AsType[*damage](err); ok {
		c.problem(d.tick, d.reason)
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
		ticks, err := v.q.StoredTicks(ctx, v.family, s.source, s.from, s.to)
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
	commits, damages, err := v.inspectBatch(ctx, b)
	if err != nil {
		return nil, 0, err
	}
	for _, d := range damages {
		_ = c.note(d) // damage is never passed on
	}
	if err := c.checkCopies(ctx, v, b, commits); err != nil {
		return nil, 0, err
	}
	snapshots, err := v.q.ListSnapshots(ctx, v.family, b.source, b.from, b.to)
	if err != nil {
		return nil, 0, err
	}
	for i, commit := range commits {
		c.checkTotals(&b.rows[i], &commit)
		c.state.Apply(commit)
		c.report.Commits++
		c.report.Events += int64(len(commit.Events))
		for ; len(snapshots) > 0 && snapshots[0].Tick <= b.rows[i].Tick; snapshots = snapshots[1:] {
			fault, err := c.checkSnapshot(ctx, v, snapshots[0], b.rows[i])
			if err != nil {
				return nil, 0, err
			}
			if fault != "" && c.problem(snapshots[0].Tick, "the snapshot is damaged: "+fault) && c.sound {
				repairs = append(repairs, rebuilt{len(c.report.Problems) - 1, snapshots[0], b.rows[i], pages.SnapshotOf(c.state)})
			}
		}
	}
	return repairs, b.to, nil
}

// checkTotals checks the columns that are derived from earlier commits, and so lie outside the checksum.
func (c *verification) checkTotals(row *commitRow, commit *ecs.Commit) {
	previous := c.previous
	c.previous = row
	if previous == nil || !c.sound {
		return
	}
	if row.Previous != previous.Tick {
		_ = c.note(damagef(previous.Tick, "the commit is not part of the chain")) // damage is never passed on
		return
	}
	latest := row.Time
	if previous.MaxTime.After(latest) {
		latest = previous.MaxTime
	}
	if _, size := measure(commit); row.Size != size || !row.MaxTime.Equal(latest) || row.LastID < previous.LastID ||
		row.TotalEvents != previous.TotalEvents+int64(row.Events) || row.TotalSize != previous.TotalSize+size {
		c.problem(row.Tick, "the commit's running totals were altered")
	}
}

// checkCopies checks the stand-ins that SQL reads for values that jsonb refuses.
func (c *verification) checkCopies(ctx context.Context, v *view, b batch, commits []ecs.Commit) error {
	const altered = "the copy of a value that SQL reads was altered"
	for i, row := range b.rows {
		if !isCopy(row.InputsSql, pages.ForSQL(string(commits[i].Inputs))) || !isCopy(row.MetaSql, pages.ForSQL(string(commits[i].Meta))) {
			c.problem(row.Tick, altered)
		}
	}
	rows, err := v.q.EventCopies(ctx, v.family, b.source, b.from, b.to)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if !isCopy(row.DataSql, pages.ForSQL(orZero(row.Data))) {
			c.problem(row.Tick, altered)
		}
	}
	for _, segment := range b.segments {
		copies, err := v.q.EventPageCopies(ctx, v.family, b.source, segment.ToTick)
		if err != nil {
			return err
		}
		for _, page := range copies {
			if !isCopy(page.BodySql, pages.EventPage{Body: page.Body}.ForSQL()) {
				c.problem(segment.FromTick, altered)
			}
		}
	}
	return nil
}

// isCopy reports whether a stored copy is the one wanted, which is NULL in place of "".
func isCopy(stored *string, want string) bool {
	return orZero(stored) == want && (stored == nil) == (want == "")
}

// checkSnapshot says what is wrong with a snapshot, if anything, given the commit that the replay has reached.
func (c *verification) checkSnapshot(ctx context.Context, v *view, row snapshotRow, at commitRow) (fault string, err error) {
	c.report.Snapshots++
	if row.Tick != at.Tick {
		return "it has no commit", nil
	}
	parts, err := v.readSnapshotPages(ctx, row, sieve{})
	if errors.Is(err, pages.ErrAltered) || errors.Is(err, pages.ErrMissing) {
		return err.Error(), nil
	} else if err != nil {
		return "", err
	}
	copies, err := v.q.SnapshotPageCopies(ctx, v.family, row.World, row.Tick)
	if err != nil {
		return "", err
	}
	if !slices.EqualFunc(slices.Concat(parts...), copies, func(page pages.StatePage, stored *string) bool { return isCopy(stored, page.ForSQL()) }) {
		return "there is an extra page, or the copy that SQL reads was altered", nil
	}
	if c.sound {
		state := ecs.NewState(int(row.Entities))
		pages.Fill(state, parts, nil)
		if changes := ecs.Diff(c.state, state); len(changes) > 0 {
			return fmt.Sprintf("it differs from the log in component %q of entity %q", changes[0].Component, changes[0].Entity), nil
		}
	}
	return "", nil
}
