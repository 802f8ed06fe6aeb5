package report

import (
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
)

// Erase is what an erase took from one world, or would.
type Erase struct {
	World      string    `json:"world"`
	Commits    int64     `json:"commits"`
	Events     int64     `json:"events"`
	First      *ecs.Tick `json:"first"`
	Last       *ecs.Tick `json:"last"`
	InHead     bool      `json:"in_head"`
	Audit      int       `json:"audit"`
	Transfers  int       `json:"transfers"`
	Resumed    bool      `json:"resumed"`
	Projected  []string  `json:"projected"`
	ReadModels []string  `json:"read_models"`
	Warnings   []string  `json:"warnings"`
	DryRun     bool      `json:"dry_run"`
}

// NewErase describes a result.
func NewErase(r recorder.EraseResult, dryRun bool) Erase {
	return Erase{
		World: r.World, Commits: r.Commits, Events: r.Events, First: when(r.Commits > 0, r.First), Last: when(r.Commits > 0, r.Last),
		InHead: r.InHead, Audit: r.Audit, Transfers: r.Transfers, Resumed: r.Resumed,
		Projected: append([]string{}, r.Projected...), ReadModels: append([]string{}, r.ReadModels...), Warnings: append([]string{}, r.Warnings...),
		DryRun: dryRun,
	}
}
