package report

import (
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/age"
)

// Thin is the answer of thin, for one world.
type Thin struct {
	World   string  `json:"world"`
	Commits int64   `json:"commits"`
	Events  int64   `json:"events"`
	HeldBy  *string `json:"held_by"`
	DryRun  bool    `json:"dry_run"`
}

// NewThin converts the report of a thinning.
func NewThin(world string, r eventstore.ThinReport, dryRun bool) Thin {
	return Thin{world, r.Commits, r.Events, text(r.HeldBy), dryRun}
}

// Stretch is a thinned range of ticks.
type Stretch struct {
	From  ecs.Tick `json:"from"`
	To    ecs.Tick `json:"to"`
	Every *string  `json:"every"` // null where only tagged states are left
	Keep  []string `json:"keep_components"`
}

// NewStretches converts a world's stretches.
func NewStretches(stretches []eventstore.Stretch) []Stretch {
	return list(stretches, func(s eventstore.Stretch) Stretch {
		return Stretch{s.From, s.To, text(s.Every.String()), s.KeepComponents}
	})
}

// Policy is a line of retain.
type Policy struct {
	Pattern      string   `json:"pattern"`
	Tiers        string   `json:"tiers"`
	CompactAfter string   `json:"compact_after"`
	Keep         []string `json:"keep_components"`
}

// NewPolicy converts a policy.
func NewPolicy(p eventstore.Policy) Policy {
	return Policy{p.Pattern, p.Tiers.String(), age.Format(p.CompactAfter), p.KeepComponents}
}

// DeletedPolicy is the answer of retain --delete.
type DeletedPolicy struct {
	Pattern string `json:"pattern"`
	Deleted bool   `json:"deleted"`
}

// Maintain is a line of maintain.
type Maintain struct {
	Thin
	Policy      string `json:"policy"`
	Packed      int64  `json:"packed_events"`
	SteadyBytes *int64 `json:"steady_bytes,omitempty"`
	BytesPerDay *int64 `json:"bytes_per_day,omitempty"`
	Failure     string `json:"failure,omitempty"`
}

// NewMaintain converts the report of a pass over one world.
func NewMaintain(r eventstore.MaintainReport, dryRun bool) Maintain {
	shape := Maintain{Thin: Thin{r.World, r.Commits, r.Events, text(r.HeldBy), dryRun}, Policy: r.Policy.Pattern, Packed: r.Packed}
	if r.Estimate != nil {
		shape.SteadyBytes, shape.BytesPerDay = &r.Estimate.Bytes, &r.Estimate.BytesPerDay
	}
	if r.Err != nil {
		shape.Failure = r.Err.Error()
	}
	return shape
}
