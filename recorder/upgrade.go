package recorder

import (
	"context"
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

// UpgradeResult says what an upgrade changed.
type UpgradeResult struct {
	Outcome
	// From is the version that the head was in.
	From int
	// Report is filled in by a dry run only.
	Report upcast.Report
	// Warnings lists the references that the upgrade leaves dangling, and the steps that match nothing.
	Warnings []Warning
}

// upgradeRequest is the meta of an upgrade.
type upgradeRequest struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// Upgrade moves the head to the schema's newest version, as one commit of kind
// upgrade, and stores the schema with it. If a step fails, nothing is written. A
// world in that version already gets no commit, but a changed schema is stored.
//
// A game need not call it, since its first commit carries the upgrade. If it has
// tracked components before the call, it has seen the new values already, and the
// result lists no Changes.
func (r *Recorder) Upgrade(ctx context.Context) (result UpgradeResult, err error) {
	if err := r.flushAll(ctx); err != nil {
		return result, fmt.Errorf("upgrade: %w", err)
	}
	if err := checkUpgradable(r.schema, r.head.tick); err != nil {
		return result, err
	}
	t := r.timeline
	plan, err := r.raiseVersion(ctx)
	if err != nil {
		return result, err
	}
	result.From, result.Outcome = t.stored.version, Outcome{Head: r.head.tick, Version: r.head.version, Changes: t.loadedChanges(plan.Changes)}
	if result.From != result.Version {
		result.Warnings = r.upgradeWarnings
		err = r.commitEdit(ctx, ecs.KindUpgrade, nil, upgradeRequest{result.From, result.Version}, nil, &result.Outcome)
	} else if t.schema != "" {
		err = r.storeSchema(ctx, r.schema)
	}
	return result, err
}

func checkUpgradable(schema *upcast.Schema, head ecs.Tick) error {
	if head == noTick {
		return invalid("the world has no ticks yet, so there is nothing to upgrade")
	}
	if schema == nil {
		return invalid("there is no schema to upgrade to: none is stored with the world, so give one (--schema)")
	}
	return nil
}

// Upgrade is [Recorder.Upgrade] without the writing, and with a report on each
// step. Values that fail are in the report, not in the error, so check
// [upcast.Report.Err] too; with any, the result has no Changes.
func (d *DryRun) Upgrade(ctx context.Context) (UpgradeResult, error) {
	h, err := d.head(ctx)
	if err == nil {
		err = checkUpgradable(h.Schema, h.Tick)
	}
	if err != nil {
		return UpgradeResult{}, err
	}
	result := UpgradeResult{Outcome: Outcome{Head: h.Tick, Version: h.Schema.Version()}, From: h.State.Version}
	if result.Report, err = h.Schema.DryRun(ctx, h.State, result.Version); err != nil {
		return UpgradeResult{}, err
	}
	if result.Report.Err() != nil {
		return result, nil
	}
	_, plan, err := h.Upgrade(ctx, result.Version)
	if err != nil {
		return UpgradeResult{}, err
	}
	result.Changes, result.Events, result.Warnings = plan.Changes, len(plan.Changes), warningsOf(plan)
	return result, nil
}
