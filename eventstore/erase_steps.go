package eventstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/dbsqlc"
	"github.com/worldstore/worldstore/internal/erase"
)

// familyWorld is a world that has commits, with its spans up to its head.
type familyWorld struct {
	log   *Log
	head  ecs.Tick
	epoch int64
	spans []layout.Span
}

func (t transaction) familyWorlds(ctx context.Context, family int32) (worlds []familyWorld, err error) {
	rows, err := t.q.FamilySpans(ctx, family)
	for i, row := range rows {
		if i == 0 || row.World != rows[i-1].World {
			worlds = append(worlds, familyWorld{log: &Log{store: t.store, id: WorldID{family, row.World}, name: row.Name}, head: ecs.Tick(row.Head), epoch: row.Epoch})
		}
		w := &worlds[len(worlds)-1]
		w.spans = append(w.spans, layout.Span{Source: row.Source, From: row.FromTick, To: row.ToTick})
	}
	return worlds, err
}

// movedSince returns the earlier worlds, each with only those of its ticks that are now in another source.
func movedSince(earlier, now []familyWorld) (moved []familyWorld) {
	for _, w := range earlier {
		i := slices.IndexFunc(now, func(n familyWorld) bool { return n.log.id == w.log.id })
		if i < 0 {
			continue
		}
		var spans []layout.Span
		for _, s := range now[i].spans {
			for _, was := range w.spans {
				if from, to := max(s.From, was.From), min(s.To, was.To); from <= to && s.Source != was.Source {
					spans = append(spans, layout.Span{Source: s.Source, From: from, To: to})
				}
			}
		}
		w.spans = spans
		moved = append(moved, w)
	}
	return moved
}

// piece is ticks of one source that the same worlds read.
type piece struct {
	layout.Span
	worlds []*Log
}

// pieces divides up what some worlds read, so that each world's ticks come in order.
func pieces(worlds []familyWorld) (all []piece) {
	bySource := map[int32][]piece{}
	for _, w := range worlds {
		for _, s := range w.spans {
			bySource[s.Source] = append(bySource[s.Source], piece{s, []*Log{w.log}})
		}
	}
	for source, spans := range bySource {
		var ends []int64
		for _, s := range spans {
			ends = append(ends, s.From-1, s.To)
		}
		slices.Sort(ends)
		ends = slices.Compact(ends)
		for i := 1; i < len(ends); i++ {
			p := piece{Span: layout.Span{Source: source, From: ends[i-1] + 1, To: ends[i]}}
			for _, s := range spans {
				if s.From <= p.From && p.To <= s.To {
					p.worlds = append(p.worlds, s.worlds...)
				}
			}
			if len(p.worlds) > 0 {
				all = append(all, p)
			}
		}
	}
	slices.SortFunc(all, func(a, b piece) int { return cmp.Or(cmp.Compare(a.To, b.To), cmp.Compare(a.Source, b.Source)) })
	return all
}

// aliases returns, for each world, the ids that only a relative's plan erases from the ticks that they share.
// A world that lacks the upgrade which renamed an entity does not know it by its later id.
func aliases(worlds []familyWorld, plan erase.Plan) map[*Log][]string {
	found := map[*Log][]string{}
	for _, p := range pieces(worlds) {
		named, all := map[*Log][]string{}, map[string]bool{}
		for _, w := range p.worlds {
			for _, s := range plan.Stretches[w.id.String()] {
				if s.Named && int64(s.From) <= p.To && p.From <= int64(s.To) {
					named[w], all[s.Entity] = append(named[w], s.Entity), true
				}
			}
		}
		for _, w := range p.worlds {
			for id := range all {
				if !slices.Contains(named[w], id) && !slices.Contains(found[w], id) {
					found[w] = append(found[w], id)
				}
			}
		}
	}
	return found
}

func (e *erasure) editor(p piece) *erase.Editor {
	ids := make([]string, len(p.worlds))
	for i, w := range p.worlds {
		ids[i] = w.id.String()
	}
	return e.plan.Editor(ids...)
}

func (e *erasure) rewriteHistory(ctx context.Context) error {
	family := e.log.id.family
	for _, p := range pieces(e.worlds) {
		editor := e.editor(p)
		for more := true; more; {
			var step layout.Erased
			err := e.step(ctx, func(t transaction, _ dbsqlc.GetErasureRow) (err error) {
				if step, err = t.tablesOf(family).Erase(ctx, p.Span, editor, true); err != nil || step.Commits == 0 {
					return err
				}
				return t.q.WidenErased(ctx, int64(step.First), int64(step.Last), family)
			})
			if err != nil {
				return fmt.Errorf("world %q: %w", p.worlds[0].name, err)
			}
			for _, w := range p.worlds {
				e.foundIn(w.name).Add(step.Count)
			}
			more, p.From = step.Reached < p.To, step.Reached+1
		}
	}
	return nil
}

// clearDigests covers the whole erased range, since the digest of a frame is of all its values, changed or not.
func (e *erasure) clearDigests(ctx context.Context) error {
	for _, p := range pieces(e.worlds) {
		for more := true; more; {
			err := e.step(ctx, func(t transaction, row dbsqlc.GetErasureRow) error {
				s := layout.Span{Source: p.Source, From: max(p.From, orZero(row.ErasedFrom)), To: min(p.To, orZero(row.ErasedTo))}
				if more = row.ErasedFrom != nil && s.From <= s.To; !more {
					return nil
				}
				reached, err := t.tablesOf(e.log.id.family).ClearDigests(ctx, s)
				more, p.From = reached < s.To, reached+1
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// rewordAudit edits the family's entries or, without write, only counts. It reports whether any holds the data.
func (e *erasure) rewordAudit(ctx context.Context, t transaction, write bool) (bool, error) {
	for _, found := range e.found {
		found.Audit = 0
	}
	worlds, err := t.eraseFromAudit(ctx, e.log.id.family, e.plan.Editor(), write)
	for _, name := range worlds {
		cmp.Or(e.found[name], e.foundIn(e.log.name)).Audit++
	}
	return len(worlds) > 0, err
}

// eraseFromAudit returns the world of each entry that holds the data.
func (t transaction) eraseFromAudit(ctx context.Context, family int32, editor *erase.Editor, write bool) (worlds []string, err error) {
	rows, err := t.q.FamilyAudit(ctx, family)
	for i := 0; i < len(rows) && err == nil; i++ {
		who, reason := editor.Sentence(rows[i].Who), editor.Sentence(rows[i].Reason)
		if who == rows[i].Who && reason == rows[i].Reason {
			continue
		}
		if worlds = append(worlds, rows[i].Name); write {
			err = t.q.RewordAudit(ctx, who, reason, family, rows[i].ID)
		}
	}
	return worlds, err
}

func (s *Store) eraseDropped(ctx context.Context, job erase.Job) (found []erase.Found, err error) {
	if err := s.needFormat2(ctx, s.queries, "erase"); err != nil {
		return nil, err
	}
	families, err := s.queries.EndedFamilies(ctx)
	if err == nil && !job.DryRun {
		err = s.sweep(ctx, 0, true) // no family has that number
	}
	for i := 0; i < len(families) && err == nil; i++ {
		var underWay []dbsqlc.WorldstoreTransfer
		if underWay, err = s.eraseFromTransfers(ctx, families[i], nil, job.Plan, !job.DryRun); err != nil {
			break
		} else if len(underWay) > 0 {
			found = append(found, erase.Found{World: underWay[0].FromName, Transfers: len(underWay)})
		}
		err = s.transact(ctx, beginWrite(stepIdleLimit), func(t transaction) error {
			worlds, err := t.eraseFromAudit(ctx, families[i], job.Plan.Editor(), !job.DryRun)
			if len(worlds) > 0 {
				found = append(found, erase.Found{World: worlds[0], Audit: len(worlds)})
			}
			return err
		})
	}
	return found, classify(ctx, err)
}
