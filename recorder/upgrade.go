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
	if err := r.quiesce(ctx); err != nil {
		return result, fmt.Errorf("upgrade: %w", err)
	}
	if err := checkUpgradable(r.schema, r.head.tick); err != nil {
		return result, err
	}
	t := r.line
	old, known := t.state, len(t.upgrade)
	if err := r.upgradeHead(ctx); err != nil {
		return result, err
	}
	result.From, result.Head, result.Version = t.stored.version, r.head.tick, r.head.version
	for _, e := range t.upgrade[known:] {
		change := ecs.Change{Entity: e.Entity, Component: e.Component, Before: old.Value(e.Entity, e.Component), After: e.Data}
		result.Changes = append(result.Changes, change)
	}
	if result.From != result.Version {
		result.Outcome, err = r.commitRequest(ctx, result.Outcome, ecs.KindUpgrade, nil, upgradeRequest{result.From, result.Version})
	} else if t.schema != "" {
		if err = r.Log().SetSchema(ctx, t.schema); err == nil {
			r.storedWith, t.schema = r.schema, ""
		}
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
	s, err := d.load(ctx)
	if err == nil {
		err = checkUpgradable(s.schema, s.head)
	}
	if err != nil {
		return UpgradeResult{}, err
	}
	result := UpgradeResult{Outcome: Outcome{Head: s.head, Version: s.schema.Version()}, From: s.state.Version}
	if result.Report, err = s.schema.DryRun(ctx, s.state, result.Version); err != nil {
		return UpgradeResult{}, err
	}
	if result.Report.Err() != nil {
		return result, nil
	}
	upgraded, err := s.schema.State(ctx, s.state, result.Version)
	if err != nil {
		return UpgradeResult{}, err
	}
	result.Changes = ecs.Diff(s.state, upgraded)
	result.Events = len(result.Changes)
	return result, nil
}
