package report

import (
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

// Verify is the answer of verify.
type Verify struct {
	World     string    `json:"world"`
	OK        bool      `json:"ok"`
	Commits   int64     `json:"commits"`
	Events    int64     `json:"events"`
	Snapshots int64     `json:"snapshots"`
	Problems  []Problem `json:"problems"`
	Dangling  []Ref     `json:"dangling"`
	Warnings  []Problem `json:"warnings,omitempty"`
}

// Problem is one fault in what is stored.
type Problem struct {
	Tick     ecs.Tick `json:"tick"`
	Message  string   `json:"message"`
	Repaired bool     `json:"repaired"`
}

// Ref is a reference from a component to an entity.
type Ref struct {
	Entity    *string `json:"entity"`
	Component string  `json:"component"`
	Target    string  `json:"target"`
}

// NewVerify converts what a check of the log and of references found.
func NewVerify(world string, r eventstore.VerifyReport, dangling []projection.DanglingRef) Verify {
	problem := func(p eventstore.Problem) Problem { return Problem{p.Tick, p.Message, p.Repaired} }
	v := Verify{
		World: world, Commits: r.Commits, Events: r.Events, Snapshots: r.Snapshots,
		Problems: list(r.Problems, problem), Warnings: list(r.Warnings, problem),
		Dangling: list(dangling, func(r projection.DanglingRef) Ref { return Ref{text(r.Entity), r.Component, r.Target} }),
	}
	v.OK = v.Remaining() == 0
	return v
}

// Remaining counts the faults that were not repaired.
func (v Verify) Remaining() int {
	n := len(v.Dangling)
	for _, p := range v.Problems {
		if !p.Repaired {
			n++
		}
	}
	return n
}
