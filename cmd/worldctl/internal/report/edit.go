package report

import (
	"maps"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

// Edit opens the answers of restore, merge and upgrade. After a dry run Head is
// unchanged, and Events is what would be written.
type Edit struct {
	World  string   `json:"world"`
	Head   ecs.Tick `json:"head"`
	Events int      `json:"events"`
}

// Plan closes those answers after a dry run, and only then.
type Plan struct {
	DryRun  bool     `json:"dry_run"`
	Changes []Change `json:"changes"`
}

func newPlan(o recorder.Outcome, dryRun bool) *Plan {
	if !dryRun {
		return nil
	}
	return &Plan{DryRun: true, Changes: list(o.Changes, NewChange)}
}

// Warning is a reason to look again at an edit.
type Warning struct {
	Kind string `json:"kind"`
	Ref
	Actor   string   `json:"actor,omitempty"`
	Tick    ecs.Tick `json:"tick,omitzero"`
	Message string   `json:"message"`
}

func newWarning(w recorder.Warning) Warning {
	return Warning{Kind: string(w.Kind), Ref: Ref{text(w.Entity), w.Component, w.Target}, Actor: w.Actor, Tick: w.Tick, Message: w.String()}
}

// Restore is the answer of restore.
type Restore struct {
	Edit
	Skipped  []Skip    `json:"skipped"`
	Warnings []Warning `json:"warnings"`
	*Plan
}

// Skip is a value that a restore by actor left, since another has changed it.
type Skip struct {
	Entity    *string `json:"entity"`
	Component string  `json:"component"`
}

// NewRestore converts the result of a restore.
func NewRestore(world string, r recorder.RestoreResult, dryRun bool) Restore {
	return Restore{
		Edit:     Edit{world, r.Head, r.Events},
		Skipped:  list(r.Skipped, func(s recorder.Skip) Skip { return Skip{text(s.Entity), s.Component} }),
		Warnings: list(r.Warnings, newWarning),
		Plan:     newPlan(r.Outcome, dryRun),
	}
}

// Merge is the answer of merge.
type Merge struct {
	Edit
	IDs      map[string]string `json:"ids"`
	Warnings []Warning         `json:"warnings"`
	*Plan
}

// NewMerge converts the result of a merge.
func NewMerge(world string, r recorder.MergeResult, dryRun bool) Merge {
	ids := map[string]string{}
	maps.Copy(ids, r.IDs)
	return Merge{Edit: Edit{world, r.Head, r.Events}, IDs: ids, Warnings: list(r.Warnings, newWarning), Plan: newPlan(r.Outcome, dryRun)}
}

// Upgrade is the answer of upgrade. Only a dry run has the last two keys.
type Upgrade struct {
	Edit
	Version  int       `json:"version"`
	Warnings []Warning `json:"warnings,omitempty"`
	DryRun   bool      `json:"dry_run,omitzero"`
	Steps    []Step    `json:"steps,omitzero"`
}

// Step is what one step of an upgrade would do.
type Step struct {
	Version   int       `json:"version"`
	Step      string    `json:"step"`
	Changed   int       `json:"changed"`
	Spawned   int       `json:"spawned,omitzero"`
	Renamed   int       `json:"renamed,omitzero"`
	Despawned int       `json:"despawned,omitzero"`
	Example   []Change  `json:"example"`
	Failures  []Failure `json:"failures"`
}

// Failure is a value on which a step fails.
type Failure struct {
	Entity    *string   `json:"entity"`
	Component *string   `json:"component"`
	Value     ecs.Value `json:"value"`
	Message   string    `json:"message"`
}

// NewUpgrade converts the result of an upgrade.
func NewUpgrade(world string, r recorder.UpgradeResult, dryRun bool) Upgrade {
	u := Upgrade{Edit: Edit{world, r.Head, r.Events}, Version: r.Version, Warnings: list(r.Warnings, newWarning), DryRun: dryRun}
	if dryRun {
		u.Steps = list(r.Report.Steps, func(s upcast.StepReport) Step {
			return Step{s.Version, s.Step, s.Changed, s.Spawned, s.Renamed, s.Despawned, list(s.Example, NewChange), list(s.Failures, newFailure)}
		})
	}
	return u
}

func newFailure(e *upcast.StepError) Failure {
	return Failure{text(e.Entity), text(e.Component), e.Value, e.Err.Error()}
}
