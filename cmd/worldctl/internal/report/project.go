package report

import (
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/projection"
)

// Project is the answer of project.
type Project struct {
	World   string    `json:"world"`
	Into    string    `json:"into"`
	Tick    *ecs.Tick `json:"tick"`
	Version *int      `json:"version"`
	Rebuilt bool      `json:"rebuilt"`
	Tables  []Table   `json:"tables"`
}

// Table names the two tables of one component.
type Table struct {
	Component string `json:"component"`
	Present   string `json:"present"`
	History   string `json:"history"`
}

// NewProject converts the result of a projection.
func NewProject(world, into string, r projection.ProjectResult) Project {
	return Project{
		World: world, Into: into, Tick: when(r.Tick >= 0, r.Tick), Version: when(r.Tick >= 0, r.Version), Rebuilt: r.Rebuilt,
		Tables: list(r.Tables, func(t projection.Table) Table { return Table{t.Component, t.Present, t.History} }),
	}
}

// Forget is the answer of project --forget.
type Forget struct {
	World     string `json:"world"`
	Into      string `json:"into"`
	Forgotten bool   `json:"forgotten"`
}
