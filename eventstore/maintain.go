package eventstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// Maintainers that follow share the worlds by claiming each for a turn. A claim only saves work:
// every step is safe beside any other, so one that runs out, or whose holder is killed, harms nothing.
const (
	maintainTurn  = 10 * time.Second // after which a world with a backlog lets the others go
	maintainClaim = 3 * maintainTurn
	maintainPoll  = 2 * time.Second
)

// MaintainOptions holds the settings of [Store.Maintain].
type MaintainOptions struct {
	// Follow goes on until ctx ends, and shares the worlds with other maintainers that do.
	Follow bool
	// DryRun only reports what would go, and estimates each world's steady size. It excludes Follow.
	DryRun bool
	// Only, if set, chooses the worlds by name.
	Only func(world string) bool
}

// MaintainReport says what one pass did to a world, or would.
type MaintainReport struct {
	World  string
	Policy Policy

	Commits, Events int64 // discarded, by thinning and pruning
	Packed          int64 // events; a dry run does not count them
	// HeldBy names the read model whose checkpoint keeps more than the policy does, or is "".
	HeldBy string
	// Estimate is set by a dry run, if the world has recorded enough to judge its pace.
	Estimate *SizeEstimate
	// Err is this world's failure, which does not keep the others from their turn.
	Err error
}

// Maintain applies the policies: it compacts, thins and prunes each world that has one, as the loop goes, and
// yields a report for each. It works in bounded steps, stops no append, and may be interrupted at any moment.
// Ages are measured by the database's clock. The iterator's own error ends it: the policies could not be read,
// or ctx has ended. With Follow it waits out an outage, and logs a failure or a read model that is in the way.
func (s *Store) Maintain(ctx context.Context, options MaintainOptions) iter.Seq2[MaintainReport, error] {
	return func(yield func(MaintainReport, error) bool) {
		if options.Follow && options.DryRun {
			yield(MaintainReport{}, errorf(ecs.ErrInvalid, "a dry run is made once, and cannot follow"))
			return
		}
		for lastFailure := ""; ; {
			pause, more, err := s.maintainAll(ctx, options, yield)
			if !more {
				return
			}
			if options.Follow && errors.Is(err, ErrUnavailable) {
				if err.Error() != lastFailure {
					s.logger.WarnContext(ctx, "maintenance was interrupted; trying again until it works", "error", err)
				}
				lastFailure, err = err.Error(), nil
			}
			if err == nil && options.Follow {
				err = retry.Sleep(ctx, pause)
			}
			if err != nil {
				yield(MaintainReport{}, err)
			}
			if err != nil || !options.Follow {
				return
			}
		}
	}
}

// StartMaintainer runs [Store.Maintain] with Follow on a goroutine of its own, as a game or a server would.
// Failures go to the store's logger. Call stop, which waits for it, before closing the store.
func (s *Store) StartMaintainer(ctx context.Context) (stop func()) {
	return inBackground(ctx, func(ctx context.Context) {
		for wait := time.Duration(0); retry.Sleep(ctx, wait) == nil; wait = time.Minute {
			err := panics.Catch(func() (err error) {
				for _, err = range s.Maintain(ctx, MaintainOptions{Follow: true}) {
					continue
				}
				return err
			})
			if ctx.Err() == nil {
				s.logger.ErrorContext(ctx, "maintenance failed; trying again in a minute", "error", err)
			}
		}
	})
}

// maintainAll gives each world one turn. It says how long to wait before the next, and whether the caller wants more.
func (s *Store) maintainAll(ctx context.Context, options MaintainOptions, yield func(MaintainReport, error) bool) (pause time.Duration, more bool, err error) {
	pause = maintainPoll
	var policies []storedPolicy
	var worlds []dbsqlc.ListMaintenanceRow
	err = s.transact(ctx, beginRead, func(t transaction) (err error) {
		if policies, err = listPolicies(ctx, t.q); err != nil || len(policies) == 0 {
			return err
		}
		if standby, err := t.q.IsStandby(ctx); err != nil || standby && options.Follow {
			return err
		}
		now, err := t.q.Now(ctx)
		if err == nil {
			worlds, err = t.q.ListMaintenance(ctx, now)
		}
		return err
	})
	for i := 0; i < len(worlds) && err == nil; i++ {
		w := worlds[i]
		policy, found := policyFor(policies, *w.Name)
		if !found || options.Only != nil && !options.Only(*w.Name) {
			continue
		}
		if pause = min(pause, policy.period()/2); options.Follow && orZero(w.Policy).Equal(policy.stored) {
			continue
		}
		p := maintenance{log: &Log{store: s, id: WorldID{w.Family, w.World}, name: *w.Name}, options: options}
		ran, failure := p.run(ctx)
		switch {
		case ctx.Err() != nil:
			return pause, true, ctx.Err()
		case options.Follow && errors.Is(failure, ErrUnavailable):
			err = failure
		case errors.Is(failure, ErrNotFound), errors.Is(failure, ErrRewound), !ran && failure == nil:
		default:
			if errors.Is(failure, errOutOfTime) {
				pause, failure = 0, nil
			} else if failure != nil && options.Follow {
				s.logger.WarnContext(ctx, "maintenance failed", "world", *w.Name, "error", failure)
			}
			if p.report.World, p.report.Err = *w.Name, failure; !yield(p.report, nil) {
				return pause, false, nil
			}
		}
	}
	return pause, true, err
}

// maintenance is one pass over one world.
type maintenance struct {
	log     *Log
	options MaintainOptions

	policy  storedPolicy
	now     time.Time
	last    dbsqlc.WorldstoreMaintenance // as the previous pass left it
	audited []string                     // the actions that need no other row today
	report  MaintainReport
}

// run takes the world's turn, unless another maintainer has it or its policy has gone.
func (p *maintenance) run(ctx context.Context) (ran bool, err error) {
	l, id := p.log, p.log.id
	err = l.read(ctx, func(v *view) (err error) {
		if p.policy, p.last, p.now, ran, err = v.maintenanceOf(ctx); err == nil && ran && p.options.Follow {
			p.audited, err = v.q.AuditedActions(ctx, id.family, l.name, p.now.Add(-24*time.Hour), p.reason())
		}
		return err
	})
	if err == nil && ran && p.options.Follow {
		err = l.store.transact(ctx, beginChange, func(t transaction) error {
			claimed, err := t.q.ClaimMaintenance(ctx, dbsqlc.ClaimMaintenanceParams{
				Family: id.family, World: id.world, Policy: p.policy.stored, Now: p.now, Until: p.now.Add(maintainClaim),
			})
			ran = claimed > 0
			return err
		})
	}
	if err != nil || !ran {
		return false, err
	}
	p.report.Policy = p.policy.Policy
	given, _ := ctx.Value(actionKey{}).(Action)
	ctx = context.WithValue(ctx, actionKey{}, Action{Who: cmp.Or(given.Who, "maintain"), Reason: cmp.Or(given.Reason, p.reason())})
	began := time.Now()
	if err = p.apply(ctx); p.options.DryRun || ctx.Err() != nil {
		return true, err
	}

	ended := p.now.Add(time.Since(began))
	row := dbsqlc.PutMaintenanceParams{
		Family: id.family, World: id.world, Policy: p.policy.stored, Due: p.now.Add(p.policy.period()), Compacted: p.last.Compacted, HeldBy: p.report.HeldBy,
	}
	switch {
	case errors.Is(err, errOutOfTime):
		row.Due = p.now
	case err != nil && !errors.Is(err, ErrUnavailable):
		row.Due = ended.Add(time.Minute)
	case err == nil && row.HeldBy == "":
		row.CaughtUp = &ended
	}
	if p.options.Follow && row.HeldBy != "" && (row.HeldBy != p.last.HeldBy || p.last.Due.Hour() != row.Due.Hour()) {
		l.store.logger.WarnContext(ctx, "a read model holds retention back; run it, or delete its checkpoint", "world", l.name, "read_model", row.HeldBy)
	}
	return true, cmp.Or(l.store.transact(ctx, beginChange, func(t transaction) error { return t.q.PutMaintenance(ctx, row) }), err)
}

func (p *maintenance) reason() string {
	return fmt.Sprintf("policy %s for %.200s", p.policy.Tiers, p.policy.Pattern)
}

// maintenanceOf returns the world's policy if it has one, what the last pass left, and the database's time.
func (v *view) maintenanceOf(ctx context.Context) (policy storedPolicy, last dbsqlc.WorldstoreMaintenance, now time.Time, found bool, err error) {
	policies, err := listPolicies(ctx, v.q)
	if policy, found = policyFor(policies, v.world.Name); !found {
		return policy, last, now, false, err
	}
	rows, err := v.q.GetMaintenance(ctx, v.family, v.row.World)
	if len(rows) > 0 {
		last = rows[0]
	}
	if err == nil {
		now, err = v.q.Now(ctx)
	}
	return policy, last, now, true, err
}

func (v *view) maintenanceHealth(ctx context.Context, health *Health) error {
	policy, last, now, found, err := v.maintenanceOf(ctx)
	if found {
		health.HasPolicy, health.HeldBy, health.MaintenanceLag = true, last.HeldBy, max(0, now.Sub(*cmp.Or(last.CaughtUp, &policy.stored)))
	}
	return err
}
