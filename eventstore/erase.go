package eventstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/dbsqlc"
	"github.com/worldstore/worldstore/internal/erase"
)

// An erase goes through these stages.
//
//  1. It plans, and looks through the history, so that a refusal changes nothing.
//  2. It becomes the writer of each world whose head is to change.
//  3. It stores its plan, raises the family's generation and takes a lease. While that lasts,
//     nothing else copies history: compact, prune, thin and fork wait. Snapshots are skipped until stage 6.
//  4. It rewrites the history in bounded steps, each world's oldest ticks first. So a load in
//     between never has an entity whose removal is gone and whose values are not.
//  5. It raises the generation again, and has the projected tables rebuilt.
//  6. It writes the audit and deletes the plan.
//
// The next erase of the family takes on a plan that it finds, from stage 1.

// eraseLease is how long a killed erase holds other work up. It doubles if a step outlasts it.
const eraseLease = 10 * time.Second

// errEraseAgain starts an erase over: its lease ran out, another took it, or a world changed before it began.
var errEraseAgain = errors.New("the family changed while it was being erased")

// erasure is one call of [privateLog.Erase].
type erasure struct {
	log   *Log
	job   erase.Job
	lease time.Duration
	found map[string]*erase.Found // by name

	// The rest belongs to one attempt.
	plan       erase.Plan
	stored     *string // the plan as JSON
	generation int64
	renewed    time.Time
	worlds     []familyWorld
	claimed    map[int32]*Writer
}

func (l privateLog) Erase(ctx context.Context, job erase.Job) (found []erase.Found, err error) {
	if err := l.store.needFormat2(ctx, l.store.queries, "erase"); err != nil {
		return nil, err
	}
	e := erasure{log: l.Log, job: job, lease: eraseLease, found: map[string]*erase.Found{}}
	for err = e.attempt(ctx); errors.Is(err, errEraseAgain); {
		// Only a first attempt takes another's lease, or two would take turns for ever.
		if err = l.read(ctx, (*view).checkNotErasing); err == nil {
			e.lease = min(2*e.lease, time.Hour)
			err = e.attempt(ctx)
		}
	}
	if err != nil && e.stored != nil {
		return nil, fmt.Errorf("the erase is not finished; run it again: %w", err)
	} else if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(e.found)) {
		found = append(found, *e.found[name])
	}
	return found, nil
}

func (e *erasure) foundIn(world string) *erase.Found {
	if e.found[world] == nil {
		e.found[world] = &erase.Found{World: world}
	}
	return e.found[world]
}

func (e *erasure) attempt(ctx context.Context) error {
	store, family := e.log.store, e.log.id.family
	if !e.job.DryRun {
		if err := store.sweepFamily(ctx, family); err != nil { // what no world reads is in no plan
			return err
		}
	}
	unfinished, err := e.makePlan(ctx)
	if err != nil {
		return err
	}
	needed, err := e.survey(ctx, unfinished)
	if err != nil || e.job.DryRun || !needed {
		return err
	}
	e.claimed = map[int32]*Writer{}
	defer e.release(ctx)
	if err := e.claimHeads(ctx); err != nil {
		return err
	}
	for _, stage := range []func(context.Context) error{e.begin, e.rewriteTransfers, e.rewriteHistory, e.clearDigests, e.rewriteCrossings, e.end} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	if err := store.sweepFamily(ctx, family); err != nil { // of a world that was dropped meanwhile
		return err
	}
	names := make([]string, len(e.worlds))
	for i, w := range e.worlds {
		names[i] = w.log.name
	}
	if err := e.job.Cleaned(ctx, e.plan, names); err != nil {
		return err
	}
	return e.finish(ctx)
}

// makePlan returns the plan of an unfinished erase, if there is one.
func (e *erasure) makePlan(ctx context.Context) (unfinished *erase.Plan, err error) {
	err = e.log.read(ctx, func(v *view) (err error) {
		e.generation = v.world.Generation
		if unfinished, err = v.unfinishedErase(ctx); err == nil {
			e.worlds, err = v.familyWorlds(ctx, v.family)
		}
		return err
	})
	old := orZero(unfinished)
	plan := e.job.Plan
	plan.Stretches = map[string][]erase.Stretch{}
	resumed := unfinished != nil && e.stored == nil || e.foundIn(e.log.name).Resumed
	e.foundIn(e.log.name).Resumed = resumed
	for i := 0; i < len(e.worlds) && err == nil; i++ {
		log := e.worlds[i].log
		e.foundIn(log.name).Resumed = resumed
		plan.Stretches[log.id.String()], err = e.job.Stretches(ctx, log.name, nil, old.Stretches[log.id.String()])
	}
	for log, ids := range aliases(e.worlds, plan) {
		if err == nil {
			plan.Stretches[log.id.String()], err = e.job.Stretches(ctx, log.name, ids, old.Stretches[log.id.String()])
		}
	}
	e.plan = plan.Join(old)
	return unfinished, e.againIfMoved(ctx, err)
}

// againIfMoved starts over after a read that failed because a relative was dropped, rewound or pruned, or another erase began.
func (e *erasure) againIfMoved(ctx context.Context, err error) error {
	if !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrRewound) && !errors.Is(err, ErrPruned) {
		return err
	}
	_, err = e.log.World(ctx)
	return cmp.Or(err, errEraseAgain)
}

// survey finds out, without writing, whether there is anything to do, and which heads it changes.
func (e *erasure) survey(ctx context.Context, unfinished *erase.Plan) (needed bool, err error) {
	names := erase.NewNames(orZero(unfinished))
	thorough := e.job.DryRun || len(e.plan.Texts) > 0 // any tick may hold a reason to refuse a text
	needed = unfinished != nil
	counts := map[string]*erase.Count{}
	for _, w := range e.worlds {
		counts[w.log.name] = &erase.Count{}
	}
	for seen, left := e.worlds, pieces(e.worlds); len(left) > 0; {
		p := left[0]
		editor := e.editor(p)
		editor.Names = names
		for more := true; more && (thorough || !needed); {
			var step layout.Erased
			err := e.log.store.transact(ctx, beginRead, func(t transaction) (err error) {
				step, err = t.tablesOf(e.log.id.family).Erase(ctx, p.Span, editor, false)
				return err
			})
			if err != nil {
				return false, fmt.Errorf("world %q: %w", p.worlds[0].name, err)
			}
			for _, w := range p.worlds {
				counts[w.name].Add(step.Count)
			}
			needed, more, p.From = needed || step.Commits > 0, step.Reached < p.To, step.Reached+1
		}
		// A prune or a thinning may have moved some ticks out of the source in which they were looked for.
		if left = left[1:]; len(left) == 0 {
			now, err := fetch(ctx, e.log, func(v *view) ([]familyWorld, error) { return v.familyWorlds(ctx, v.family) })
			if err != nil {
				return false, err
			}
			left = pieces(movedSince(seen, now))
			seen = slices.DeleteFunc(now, func(w familyWorld) bool { return counts[w.log.name] == nil }) // begin notices a new world
		}
	}
	for _, w := range e.worlds {
		found := e.foundIn(w.log.name)
		if e.job.DryRun {
			found.Count = *counts[w.log.name]
		}
		if found.InHead, err = e.changesHead(ctx, w); err != nil {
			return false, err
		}
		needed = needed || found.InHead
	}
	e.foundIn(e.log.name).Renamed = names.Renamed()
	underWay, err := e.transfers(ctx, false)
	if err != nil {
		return false, err
	}
	err = e.log.store.transact(ctx, beginRead, func(t transaction) error {
		audited, err := e.rewordAudit(ctx, t, false)
		needed = needed || audited || len(underWay) > 0
		return err
	})
	return needed, err
}

func (e *erasure) changesHead(ctx context.Context, w familyWorld) (bool, error) {
	editor := e.plan.Editor(w.log.id.String())
	state, err := w.log.State(ctx, ecs.AtTick(w.head), Filter{Entities: editor.Entities()})
	return err == nil && editor.State(w.head, state), e.againIfMoved(ctx, err)
}

// claimHeads keeps writers from the worlds whose heads change, since a writer holds its head in memory.
func (e *erasure) claimHeads(ctx context.Context) error {
	for _, w := range e.worlds {
		name := w.log.name
		if !e.found[name].InHead || name == e.job.Own {
			continue
		}
		writer, err := e.log.store.OpenWriter(ctx, name, WriterConfig{Takeover: e.job.Takeover, SnapshotShare: -1})
		if errors.Is(err, ErrBusy) {
			return errorf(ErrBusy, "the data is in the head of world %q, which has a live writer; have that writer erase it, or stop it", name)
		} else if err != nil {
			return e.againIfMoved(ctx, err)
		}
		if e.claimed[w.log.id.world] = writer; writer.World().ID != w.log.id || writer.World().Head != w.head {
			return errEraseAgain
		}
	}
	return nil
}

// release gives up the leases, which would otherwise run out by themselves.
func (e *erasure) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), defaultLease)
	defer cancel()
	if !e.renewed.IsZero() {
		_ = e.locked(ctx, lockFamily, func(t transaction, _ dbsqlc.GetErasureRow) error { return e.put(ctx, t, e.generation, e.stored, 0) })
		e.renewed = time.Time{}
	}
	for _, writer := range e.claimed {
		_ = writer.Close(ctx)
	}
}

// locked runs work under one of the family's locks, unless another erase has begun.
func (e *erasure) locked(ctx context.Context, lock familyLock, work func(transaction, dbsqlc.GetErasureRow) error) error {
	return e.log.store.locked(ctx, beginChange, lock, e.log.id.family, func(t transaction) error {
		row, err := t.q.GetErasure(ctx, e.log.id.family)
		if isNoRows(err) || err == nil && row.Generation != e.generation {
			return errEraseAgain
		} else if err != nil {
			return err
		}
		return work(t, row)
	})
}

func (e *erasure) put(ctx context.Context, t transaction, generation int64, plan *string, lease time.Duration) error {
	return t.q.PutErasure(ctx, generation, plan, lease.Microseconds(), e.log.id.family)
}

func (e *erasure) begin(ctx context.Context) error {
	planned, overtaken, first := e.worlds, false, e.stored == nil
	err := e.locked(ctx, lockFamily, func(t transaction, _ dbsqlc.GetErasureRow) (err error) {
		if e.worlds, err = t.familyWorlds(ctx, e.log.id.family); err != nil {
			return err
		}
		if !slices.EqualFunc(planned, e.worlds, func(a, b familyWorld) bool { return a.log.id == b.log.id && a.log.name == b.log.name }) {
			return errEraseAgain
		}
		plan := e.plan
		if overtaken = e.overtaken(planned); overtaken {
			plan.Stretches = nil // storing the rest holds thinning back while they are found again
		}
		text, err := json.Marshal(plan)
		if err != nil {
			return err
		}
		for _, w := range e.worlds {
			// Each frame that was imported since the data came held it, although only the first has an event.
			if e.found[w.log.name].InHead {
				if err := t.q.WidenErased(ctx, int64(w.head), int64(w.head), w.log.id.family); err != nil {
					return err
				}
			}
		}
		e.stored = new(string(text)) // before the commit, whose answer may be lost
		if e.job.Begun != nil && !overtaken {
			e.job.Begun(e.plan)
		}
		return e.put(ctx, t, e.generation+1, e.stored, e.lease)
	})
	if err != nil {
		return err
	}
	if e.generation, e.renewed = e.generation+1, time.Now(); overtaken {
		return errEraseAgain
	}
	for i, w := range e.worlds {
		if w.head == planned[i].head {
			continue
		}
		if changes, err := e.changesHead(ctx, w); err != nil || changes {
			return cmp.Or(err, errEraseAgain)
		}
		// A restore or a merge may have brought back a descendant that the plan lacks. From now on they are refused.
		for h, err := range w.log.Headers(ctx, planned[i].head+1, w.head) {
			if err != nil || first && (h.Kind == ecs.KindRestore || h.Kind == ecs.KindMerge) {
				return cmp.Or(e.againIfMoved(ctx, err), errEraseAgain)
			}
		}
	}
	return nil
}

// overtaken reports whether thinning may have taken a commit that the plan adds events to, since the worlds were as planned.
func (e *erasure) overtaken(planned []familyWorld) bool {
	return slices.ContainsFunc(pieces(movedSince(planned, e.worlds)), func(p piece) bool {
		edge, found := e.editor(p).NextEdge(ecs.Tick(p.From))
		return found && int64(edge) <= p.To
	})
}

// step runs one bounded change of the history. The lease is renewed under the
// lock that excludes snapshots, so none can find it ended just before it goes on.
func (e *erasure) step(ctx context.Context, work func(transaction, dbsqlc.GetErasureRow) error) error {
	if time.Since(e.renewed) > e.lease/8 {
		err := e.locked(ctx, lockFamily, func(t transaction, row dbsqlc.GetErasureRow) error {
			if !row.Erasing {
				return errEraseAgain
			}
			return e.put(ctx, t, e.generation, e.stored, e.lease)
		})
		if e.renewed = time.Now(); err != nil {
			return err
		}
	}
	return e.locked(ctx, lockStorage, work)
}

// end tells every reader that what it holds is out of date.
func (e *erasure) end(ctx context.Context) error {
	err := e.step(ctx, func(t transaction, _ dbsqlc.GetErasureRow) error {
		_, err := e.rewordAudit(ctx, t, true)
		return err
	})
	if err != nil {
		return err
	}
	err = e.locked(ctx, lockFamily, func(t transaction, row dbsqlc.GetErasureRow) error {
		worlds, err := t.familyWorlds(ctx, e.log.id.family)
		if err != nil {
			return err
		} else if !row.Erasing {
			return errEraseAgain
		}
		for _, w := range worlds {
			if writer := e.claimed[w.log.id.world]; writer != nil && writer.epoch != w.epoch {
				return errorf(ErrBusy, "another writer took over world %q, and may have loaded the data", w.log.name)
			}
		}
		return e.put(ctx, t, e.generation+1, e.stored, 0)
	})
	if err != nil {
		return err
	}
	e.generation, e.renewed = e.generation+1, time.Time{}
	for _, w := range e.worlds {
		w.log.announce()
	}
	return nil
}

// finish audits the erase for each world that it changed, or else for the one that it was asked of.
func (e *erasure) finish(ctx context.Context) error {
	var changed []*Log
	for _, w := range e.worlds {
		if e.found[w.log.name].Commits > 0 {
			changed = append(changed, w.log)
		}
	}
	if len(changed) == 0 {
		changed = append(changed, e.log)
	}
	action, editor := NewAction(ctx, "erase"), e.plan.Editor()
	action.Who, action.Reason = editor.Sentence(action.Who), editor.Sentence(action.Reason)
	return e.locked(ctx, lockFamily, func(t transaction, _ dbsqlc.GetErasureRow) error {
		for _, log := range changed {
			if err := log.addAudit(ctx, t, action, nil); err != nil {
				return err
			}
		}
		return e.put(ctx, t, e.generation, nil, 0)
	})
}
